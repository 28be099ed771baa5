"""A problem instance: the stops, and how the route begins and ends."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.routes.engine.matrices import searchable, submatrix, unitless
from tidyverbs.routes.kernels.metric import EUCLIDEAN, FLOAT32, Metric


class Instance(NamedTuple):
    """A round trip through distinct places, or a path whose ends may be fixed."""

    metric: Metric
    closed: bool
    start: int | None = None
    end: int | None = None

    @property
    def size(self) -> int:
        """Count the stops."""
        return len(self.metric.table)

    def length(self, order: Ints) -> float:
        """Measure a route."""
        return float(self.metric.legs(order, self.closed).sum())

    def is_shorter(self, order: Ints, other: Ints) -> bool:
        """Tell whether one route is shorter than another by more than rounding."""
        legs = np.array([self.metric.legs(o, self.closed) for o in (order, other)])
        # Legs that both have cancel exactly, be they huge or infinite.
        lengths, which = np.unique(legs, return_inverse=True)
        extra = np.bincount(which.ravel(), np.repeat([1.0, -1.0], legs.shape[1]))
        if lengths[-1] == np.inf and extra[-1]:
            return bool(extra[-1] < 0)
        scaled = lengths[extra != 0] / 2**32  # so that no sum overflows
        return bool(scaled @ extra[extra != 0] < -1e-12 * abs(scaled).sum())

    def subset(self, stops: Ints) -> "Instance":
        """Keep these stops, numbered afresh. Fixed ends must be the first and last."""
        table, rule = self.metric.table, self.metric.rule
        table = (
            table[stops] if self.metric.has_points else submatrix(table, stops, stops)
        )
        return self._of(table, rule)

    def normalized(self, stops: Ints) -> "Instance":
        """Do as `subset`, and give distances that are alike in any unit.

        Euclidean ones are rounded to Float32. Their sums are then exact, so that no
        rounding error decides between equal tours.
        """
        table, rule = self.metric.table, self.metric.rule
        if not self.metric.has_points:
            return self._of(searchable(submatrix(table, stops, stops)), rule)
        if rule != EUCLIDEAN:
            return self.subset(stops)
        median = np.sort(table[stops], axis=0)[len(stops) // 2]
        return self._of(unitless(table[stops] - median), FLOAT32)

    def _of(self, table: Floats, rule: int) -> "Instance":
        start = None if self.start is None else 0
        end = None if self.end is None else len(table) - 1
        return Instance(Metric(table, rule), self.closed, start, end)

    def pinned(self, order: Ints) -> Ints:
        """Move the fixed ends to the ends of a route."""
        if self.start is not None:
            order = np.append(self.start, order[order != self.start])
        if self.end is not None:
            order = np.append(order[order != self.end], self.end)
        return order

    def opened(self, cycle: Ints) -> Ints:
        """Make a route of a round trip, by cutting it at a fixed end."""
        if self.start is not None:
            cycle = rotated(cycle, self.start)
        elif self.end is not None:
            cycle = rotated(cycle, self.end)
        return self.pinned(cycle)

    def brute_force(self) -> Ints:
        """Measure every route through a few stops, and give the shortest."""
        orders = _permutations(self.size)
        for column, stop in ((0, 0 if self.closed else self.start), (-1, self.end)):
            if stop is not None:
                orders = orders[orders[:, column] == stop]
        legs = self.metric.between(orders.ravel(), np.roll(orders, -1, axis=1).ravel())
        counted = legs.reshape(orders.shape)[:, : None if self.closed else -1]
        return np.asarray(orders[counted.sum(axis=1).argmin()])


@functools.cache
def _permutations(size: int) -> Ints:
    return np.array(list(itertools.permutations(range(size))))


def rotated(cycle: Ints, first: int) -> Ints:
    """Begin a cycle at this stop."""
    at = (cycle == first).argmax()
    return np.concatenate([cycle[at:], cycle[:at]])
