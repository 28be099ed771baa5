"""One tour: from its rows to an instance of distinct places, and from a route back."""

from collections.abc import Callable

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Ints
from tidyverbs.routes.engine.instance import Instance, rotated

MAX_BRUTE_FORCE = 6
"""Up to this many places, every route is measured."""


def visiting_order(
    asked: Instance, stops: Ints, solve: Callable[[Instance], Ints], improves: bool
) -> Ints:
    """Order a tour's rows, which are at these stops of the metric.

    The ends of `asked` count among the rows. With `improves`, the search starts from
    their present order, and that stays unless it is beaten.
    """
    rows, (metric, closed, start, end) = np.arange(len(stops)), asked
    if len(rows) < 2:
        return rows
    if closed and None in (start, end):  # any round trip, begun at the right row
        present = asked.opened(rows)
        order = present[
            _by_place(Instance(metric, True), stops[present], solve, improves)
        ]
        order = asked.opened(rotated(order, 0))
    else:
        asked, present = asked._replace(closed=False), asked.pinned(rows)
        order = present[_by_place(asked, stops[present], solve, improves)]
    keep = improves and not asked.is_shorter(stops[order], stops[present])
    return present if keep else order


def _by_place(
    asked: Instance, stops: Ints, solve: Callable[[Instance], Ints], improves: bool
) -> Ints:
    """Search among the distinct places, sorted so that row order does not matter.

    Rows at one place would be each other's only neighbours, so they go as one.
    """
    ranks, is_first = _sorted_by_place(asked, stops)
    firsts = ranks[is_first]
    places = np.sort(firsts) if improves else firsts
    instance = asked.normalized(stops[places])
    route = (
        instance.brute_force() if len(places) <= MAX_BRUTE_FORCE else solve(instance)
    )
    visit = np.empty_like(ranks)
    visit[places[route]] = np.arange(len(route))
    visit[ranks] = visit[firsts][is_first.cumsum() - 1]
    return visit.argsort(kind="stable")


def _sorted_by_place(asked: Instance, stops: Ints) -> tuple[Ints, Flags]:
    """Sort the rows, and mark the first at each place."""
    role = np.zeros(len(stops))  # a path's fixed end is a place of its own
    role[0], role[-1] = -(asked.start is not None), asked.end is not None
    where = asked.metric.table[stops].T if asked.metric.has_points else stops
    keys = np.vstack([where, role])
    ranks = np.lexsort(keys)
    keys, is_first = keys[:, ranks], np.ones(len(stops), np.bool_)
    is_first[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
    return ranks, is_first
