"""What all searches share: from a frame to a trip, and from its route back to rows."""

from collections.abc import Callable
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.arrays import Floats, Ints, frozen
from tidyverbs.core.frames import Frame, collected, like, read
from tidyverbs.core.progress import Progress
from tidyverbs.routes.distances import EUCLIDEAN, MATRIX, Space, locate
from tidyverbs.routes.effort import Effort
from tidyverbs.routes.stops import Stops
from tidyverbs.routes.trip import Trip, turned

Row: TypeAlias = int | pl.Expr
"""A row's number, or a condition that holds in that row alone."""

Solver: TypeAlias = Callable[[Trip, Effort, np.random.Generator], Ints]

HANDFUL = 6
"""Up to this many places, every route is measured."""
MAX_STOPS = 1_000_000
MAX_MATRIX_STOPS = 10_000


class Search:
    """The checked arguments of one search."""

    def __init__(
        self,
        stops: Stops,
        start: Row | None,
        end: Row | None,
        steps: int | None,
        seed: int,
        time_limit: float | None,
        name: str | None,
    ) -> None:
        self.stops, check = stops, stops.check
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
        self.name = stops.leg_name(name)

    def run(
        self,
        frame: Frame,
        solve: Solver,
        *,
        most: int = MAX_STOPS,
        improves: bool = False,
    ) -> Frame:
        """Put the rows in the order that `solve` finds, and measure their legs.

        With `improves`, the present order stays unless the new one is shorter.
        """
        rows = collected(self.check.guarded(frame))
        self._limit(len(rows), most)
        data = read(rows, self.stops.names)
        space, order = self.stops.space(data), np.arange(len(rows))
        start, end = self._fixed_ends(rows)
        if len(rows) > 1:
            # A round trip with one end fixed is any round trip, begun at the right row.
            asked = Trip(space, self.stops.closed and None in (start, end), start, end)
            present = asked.opened(order) if asked.closed else asked.pinned(order)
            columns = self.stops.columns(data)
            order = self._solve(asked, columns, present, solve, improves)
            if improves and not asked.is_shorter(order, present):
                order = present
        tour = rows[order]
        legs = self.stops.legs(read(tour, self.stops.names))
        return like(frame, tour.with_columns(legs.alias(self.name)))

    def _solve(
        self,
        asked: Trip,
        columns: list[Floats],
        present: Ints,
        solve: Solver,
        improves: bool,
    ) -> Ints:
        """Search among the distinct places, sorted so that row order does not matter.

        Rows at one place would be each other's only neighbours, so they go as one.
        With `improves`, the places keep their present order.
        """
        trip = Trip(asked.space, closed=True) if asked.closed else asked
        role = np.zeros(trip.size)  # a path's fixed end is a place of its own
        role[0], role[-1] = -(trip.start is not None), trip.end is not None
        keys = np.array([*(column[present] for column in columns), role])
        ranks = np.lexsort(keys)
        is_first = np.append(True, np.diff(keys[:, ranks]).any(axis=0))
        firsts = ranks[is_first]
        places = np.sort(firsts) if improves else firsts
        trip = trip.part(present[places])
        trip = trip._replace(space=trip.space.normalized())
        route = trip.best_of_all() if trip.size <= HANDFUL else self._spend(trip, solve)
        visit = np.empty_like(ranks)
        visit[places[route]] = np.arange(len(route))
        visit[ranks] = visit[firsts][is_first.cumsum() - 1]
        order = present[np.argsort(visit, kind="stable")]
        return asked.opened(turned(order, 0)) if asked.closed else order

    def _spend(self, trip: Trip, solve: Solver) -> Ints:
        if self.time_limit:  # compile first, or a first call would have no time left
            _rehearse(solve, trip.space.has_points)
        with Progress(self.check.verb, 1) as progress:
            effort = Effort(self.steps, self.time_limit, progress)
            return solve(trip, effort, np.random.default_rng(self.seed))

    def _limit(self, count: int, most: int) -> None:
        matrix = self.stops.rule == MATRIX and most > MAX_MATRIX_STOPS
        if count > (most := MAX_MATRIX_STOPS if matrix else most):
            raise self.check.error(
                f"`frame` has {count:,} rows, and the limit is {most:,}"
                + " with a matrix" * matrix
                + f". `shortest_tour` takes {MAX_STOPS:,} with coordinates."
            )

    def _fixed_ends(self, rows: pl.DataFrame) -> tuple[int | None, int | None]:
        start, end = (self._row(rows, arg, row) for arg, row in self.ends.items())
        if start is None or start != end:
            return start, end
        if not self.stops.closed and len(rows) > 1:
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


def _rehearse(solve: Solver, has_points: bool) -> None:
    """Solve a tiny problem of the same kind."""
    rng = np.random.default_rng(0)
    table = frozen(rng.random((2 * HANDFUL, 2 * HANDFUL)))
    space = locate(table[:, :2], EUCLIDEAN) if has_points else Space(table, MATRIX)
    solve(Trip(space, closed=True), Effort(1, None, Progress(None, 1)), rng)
