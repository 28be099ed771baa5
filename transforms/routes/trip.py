"""What a search is asked for: the stops, and how the route begins and ends."""

import itertools
from typing import NamedTuple

import numpy as np

from tidyverbs.core.arrays import Ints
from tidyverbs.routes.distances import Space


class Trip(NamedTuple):
    """A round trip through distinct places, or a path whose ends may be fixed."""

    space: Space
    closed: bool
    start: int | None = None
    end: int | None = None

    @property
    def size(self) -> int:
        """Count the stops."""
        return len(self.space.table)

    def length(self, order: Ints) -> float:
        """Measure a route."""
        return float(self.space.legs(order, self.closed).sum())

    def is_shorter(self, order: Ints, other: Ints) -> bool:
        """Tell whether one route is shorter than another by more than rounding."""
        legs = np.array([self.space.legs(o, self.closed) for o in (order, other)])
        # Legs that both have cancel exactly, be they huge or infinite.
        lengths, which = np.unique(legs, return_inverse=True)
        extra = np.bincount(which.ravel(), np.repeat([1.0, -1.0], legs.shape[1]))
        if lengths[-1] == np.inf and extra[-1]:
            return bool(extra[-1] < 0)
        scaled = lengths[extra != 0] / 2**32  # so that no sum overflows
        return bool(scaled @ extra[extra != 0] < -1e-12 * abs(scaled).sum())

    def part(self, stops: Ints) -> "Trip":
        """Keep these stops, numbered afresh. Fixed ends must be the first and last."""
        start = None if self.start is None else 0
        end = None if self.end is None else len(stops) - 1
        return Trip(self.space.subset(stops), self.closed, start, end)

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
            cycle = turned(cycle, self.start)
        elif self.end is not None:
            cycle = turned(cycle, self.end)
        return self.pinned(cycle)

    def best_of_all(self) -> Ints:
        """Measure every route through a handful of stops, and give the shortest."""
        orders = np.array(list(itertools.permutations(range(self.size))))
        for column, stop in ((0, 0 if self.closed else self.start), (-1, self.end)):
            if stop is not None:
                orders = orders[orders[:, column] == stop]
        legs = self.space.between(orders.ravel(), np.roll(orders, -1, axis=1).ravel())
        counted = legs.reshape(orders.shape)[:, : None if self.closed else -1]
        return np.asarray(orders[counted.sum(axis=1).argmin()])


def turned(cycle: Ints, first: int) -> Ints:
    """Begin a cycle at this stop."""
    return np.roll(cycle, -int(np.argmax(cycle == first)))
