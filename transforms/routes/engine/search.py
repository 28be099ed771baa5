"""What all searches share: a tour for each group, on one clock and one progress bar."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.frames import Frame, add_columns, collected, match_laziness, read
from tidyverbs.core.kernels import clock
from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel, thread_count
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.engine.places import visiting_order
from tidyverbs.routes.engine.spec import RouteSpec
from tidyverbs.routes.engine.tour_rows import Row, TourRows, checked_row
from tidyverbs.routes.kernels.metric import MATRIX

Solver: TypeAlias = Callable[[Instance, TourBudget, np.random.Generator], Ints]

MAX_STOPS, MAX_MATRIX_STOPS = 1_000_000, 10_000
MAX_SIDE_BY_SIDE = 2_000
"""Larger tours are searched one at a time: each has work for several threads."""


class TourSearch:
    """The checked arguments of one search."""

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
        self.ends = checked_row(check, "start", start), checked_row(check, "end", end)
        self.steps = None if steps is None else check.integer("steps", steps, 0, 10**15)
        self.seed = check.integer("seed", seed, 0)
        self.seconds = (
            math.inf if time_limit is None else check.positive("time_limit", time_limit)
        )
        self.name = spec.leg_name(name)

    def run(
        self,
        frame: Frame,
        solve: Solver,
        limit: int = MAX_STOPS,
        improves: bool = False,
    ) -> Frame:
        """Put each group's rows in the order that `solve` finds, and add their legs."""
        spec, rows = self.spec, collected(self.spec.check.guarded(frame))
        data = read(rows, spec.inputs)
        tours = TourRows(spec, data)
        self._refuse_over(limit, tours)
        metric, stops = spec.located(spec.columns(data, tours.groups))
        ends, order = tours.ends(rows, *self.ends), tours.rows.copy()

        def arrange(tour: int, budget: TourBudget) -> None:
            def search(instance: Instance) -> Ints:
                return solve(instance, budget, np.random.default_rng(self.seed))

            own = order[tours.starts[tour] : tours.starts[tour + 1]]
            asked = Instance(metric, spec.closed, *ends[tour])
            own[:] = own[visiting_order(asked, stops[own], search, improves)]

        if len(rows):
            self._for_each(arrange, tours.sizes)
        following, lasts = np.roll(order, -1), (tours.starts[1:] - 1)[: len(rows)]
        following[lasts] = order[tours.starts[: len(lasts)]]
        legs = spec.ended(metric.between(stops[order], stops[following]), lasts)
        ordered = add_columns(
            rows[order], [], lambda _: [legs], {self.name: pl.Float64}
        )
        return match_laziness(frame, ordered)

    def _for_each(
        self, arrange: Callable[[int, TourBudget], None], sizes: Ints
    ) -> None:
        """Arrange the tours, largest first, each in its share of the time left."""
        queue = np.argsort(-sizes, kind="stable")
        rows_left = sizes[queue][::-1].cumsum()[::-1]
        threads = thread_count() if sizes.max() <= MAX_SIDE_BY_SIDE else 1
        deadline, interrupted = clock.now() + self.seconds, threading.Event()

        def work(turn: int) -> None:
            size, now = int(sizes[queue[turn]]), clock.now()
            share = min(threads * size / rows_left[turn], 1)
            seconds, shown = max(share * (deadline - now), 1e-9), 0.0

            def report(done: float) -> None:
                nonlocal shown
                if interrupted.is_set():  # Ctrl-C itself reaches only the main thread
                    raise KeyboardInterrupt
                done = min(max(shown, done, (clock.now() - now) / seconds), 1)
                more, shown = done - shown, done
                progress.advance(more * size)

            with _noting_interrupt(interrupted):
                arrange(queue[turn], TourBudget(self.steps, seconds, now, report))

        with (
            Progress(self.spec.check.verb, sizes.sum()) as progress,
            _noting_interrupt(interrupted),
        ):
            if threads > 1:
                in_parallel(work, range(len(sizes)))
            else:
                for turn in range(len(sizes)):
                    work(turn)

    def _refuse_over(self, limit: int, tours: TourRows) -> None:
        matrix = self.spec.rule == MATRIX and limit > MAX_MATRIX_STOPS
        if tours.sizes.max(initial=0) > (
            limit := MAX_MATRIX_STOPS if matrix else limit
        ):
            largest = int(tours.sizes.argmax())
            raise self.spec.check.error(
                f"`frame` has {tours.sizes[largest]:,} rows{tours.name(largest)}, "
                f"and the limit is {limit:,}{' with a matrix' * matrix}. "
                f"`shortest_tour` takes {MAX_STOPS:,} with coordinates."
            )


@contextlib.contextmanager
def _noting_interrupt(interrupted: threading.Event) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        interrupted.set()
        raise
