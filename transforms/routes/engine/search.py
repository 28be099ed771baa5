"""What all searches share: from a frame to an instance, and from its route to rows."""

from collections.abc import Callable
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.frames import Frame, collected, match_laziness, read
from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.progress import Progress
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.instance import Instance, rotated
from tidyverbs.routes.engine.spec import RouteSpec
from tidyverbs.routes.kernels.metric import EUCLIDEAN, MATRIX, Metric, locate

Row: TypeAlias = int | pl.Expr
"""A row's number, or a condition that holds in that row alone."""

Solver: TypeAlias = Callable[[Instance, TourBudget, np.random.Generator], Ints]

MAX_BRUTE_FORCE = 6
"""Up to this many places, every route is measured."""
MAX_STOPS = 1_000_000
MAX_MATRIX_STOPS = 10_000


class TourSearch:
    """The checked arguments of one search."""

    improves = False
    """Whether it starts from the rows' order, and keeps that unless it can beat it."""

    def __init__(
        self,
        spec: RouteSpec,
        start: Row | None,
        end: Row | None,
        steps: int | None,
        seed: int,
        time_limit: float | None,
        name: str | None,
    ) -> None:
        self.spec, check = spec, spec.check
        self.check, self.ends = check, {"start": start, "end": end}
        for arg, row in self.ends.items():
            if isinstance(row, bool) or not isinstance(row, Integral | pl.Expr | None):
                raise check.type_error(
                    f"`{arg}` must be a row's number or a condition such as "
                    f'`pl.col("stop") == "depot"`, not {row!r}.'
                )
        self.steps = None if steps is None else check.integer("steps", steps, 0, 10**15)
        self.seed = check.integer("seed", seed, 0)
        self.time_limit = (
            None if time_limit is None else check.positive("time_limit", time_limit)
        )
        self.name = spec.leg_name(name)

    def run(self, frame: Frame, solve: Solver, limit: int = MAX_STOPS) -> Frame:
        """Put the rows in the order that `solve` finds, and measure their legs."""
        rows = collected(self.check.guarded(frame))
        self._limit(len(rows), limit)
        columns = self.spec.columns(read(rows, self.spec.names))
        metric, order = self.spec.metric_of(columns), np.arange(len(rows))
        start, end = self._fixed_ends(rows)
        if len(rows) > 1:
            # A round trip with one end fixed is any round trip, begun at the right row.
            asked = Instance(
                metric, self.spec.closed and None in (start, end), start, end
            )
            present = asked.opened(order) if asked.closed else asked.pinned(order)
            order = self._solve(asked, columns, present, solve)
            if self.improves and not asked.is_shorter(order, present):
                order = present
        tour = rows[order]
        legs = self.spec.legs(read(tour, self.spec.names))
        return match_laziness(frame, tour.with_columns(legs.alias(self.name)))

    def _solve(
        self, asked: Instance, columns: list[Floats], present: Ints, solve: Solver
    ) -> Ints:
        """Search among the distinct places, sorted so that row order does not matter.

        Rows at one place would be each other's only neighbours, so they go as one.
        """
        instance = Instance(asked.metric, closed=True) if asked.closed else asked
        role = np.zeros(instance.size)  # a path's fixed end is a place of its own
        role[0], role[-1] = -(instance.start is not None), instance.end is not None
        keys = np.array([*(column[present] for column in columns), role])
        ranks = np.lexsort(keys)
        is_first = np.append(True, np.diff(keys[:, ranks]).any(axis=0))
        firsts = ranks[is_first]
        places = np.sort(firsts) if self.improves else firsts
        instance = instance.normalized(present[places])
        route = (
            instance.brute_force()
            if instance.size <= MAX_BRUTE_FORCE
            else self._search(instance, solve)
        )
        visit = np.empty_like(ranks)
        visit[places[route]] = np.arange(len(route))
        visit[ranks] = visit[firsts][is_first.cumsum() - 1]
        order = present[np.argsort(visit, kind="stable")]
        return asked.opened(rotated(order, 0)) if asked.closed else order

    def _search(self, instance: Instance, solve: Solver) -> Ints:
        if self.time_limit:  # compile first, or a first call would have no time left
            _warm_up(solve, instance.metric.has_points)
        with Progress(self.check.verb, 1) as progress:
            budget = TourBudget(self.steps, self.time_limit, progress)
            return solve(instance, budget, np.random.default_rng(self.seed))

    def _limit(self, count: int, max_stops: int) -> None:
        matrix = self.spec.rule == MATRIX and max_stops > MAX_MATRIX_STOPS
        if count > (max_stops := MAX_MATRIX_STOPS if matrix else max_stops):
            raise self.check.error(
                f"`frame` has {count:,} rows, and the limit is {max_stops:,}"
                + " with a matrix" * matrix
                + f". `shortest_tour` takes {MAX_STOPS:,} with coordinates."
            )

    def _fixed_ends(self, rows: pl.DataFrame) -> tuple[int | None, int | None]:
        start, end = (self._row(rows, arg, row) for arg, row in self.ends.items())
        if start is None or start != end:
            return start, end
        if not self.spec.closed and len(rows) > 1:
            raise self.check.error(
                f"`start` and `end` are both row {start}. "
                "Pass `closed=True` for a round trip."
            )
        return start, None

    def _row(self, rows: pl.DataFrame, arg: str, row: Row | None) -> int | None:
        if row is None:
            return None
        if not isinstance(row, pl.Expr):
            if not -len(rows) <= row < len(rows):
                raise self.check.error(
                    f"`{arg}` is row {row:,}, but there are {len(rows):,}, from 0."
                )
            return int(row) % len(rows)
        try:
            found = rows.select(pl.int_range(pl.len()).filter(row)).to_series()
        except pl.exceptions.PolarsError as error:
            missing = isinstance(error, pl.exceptions.ColumnNotFoundError)
            kind = type(error) if missing else TypeError
            raise kind(f"{self.check.verb}: in `{arg}`, {error}") from None
        if len(found) != 1:
            which = f": rows {found[0]} and {found[1]} both do" if len(found) else ""
            raise self.check.error(
                f"`{arg}` must match one row, not {len(found):,}{which}."
            )
        return int(found.item())


def _warm_up(solve: Solver, has_points: bool) -> None:
    """Compile, by solving a tiny problem of the same kind."""
    rng = np.random.default_rng(0)
    table = readonly(rng.random((2 * MAX_BRUTE_FORCE, 2 * MAX_BRUTE_FORCE)))
    metric = locate(table[:, :2], EUCLIDEAN) if has_points else Metric(table, MATRIX)
    solve(Instance(metric, closed=True), TourBudget(1, None, Progress(None, 1)), rng)
