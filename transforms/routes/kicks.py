"""Chained Lin-Kernighan: kick the tour, repair it, and keep the result if good."""

import copy
import math
from collections.abc import Sequence
from operator import methodcaller

import numpy as np

from tidyverbs.core.arrays import Ints
from tidyverbs.core.kernels import bare_kernel, inner, variable
from tidyverbs.core.threads import in_parallel
from tidyverbs.routes.distances import distance
from tidyverbs.routes.effort import Effort
from tidyverbs.routes.graph import Cycle, Graph
from tidyverbs.routes.lin_kernighan import NOISE, Limits, descend
from tidyverbs.routes.tour import (
    LOGGED,
    WAITING,
    Tour,
    enqueue,
    new_tour,
    reverse,
    undo,
)

FIRST_DESCENT = Limits(depth=50, reach=50_000)
REPAIR = Limits(depth=25, reach=5_000)
STRETCH = 250
"""The most nodes in one of the stretches that a kick moves."""
HEAT = 2.0
"""The worsening that a kick may typically cost at first, in usual legs."""
PLENTY = 12
"""The kicks for each stop at which the full heat is used."""
ENDLESS = 2**62
"""A number of nodes that lets a descent run to its end."""


class Chain:
    """One run of kicks, and the best cycle that it has met."""

    def __init__(self, graph: Graph, tour: Tour, rng: np.random.Generator) -> None:
        self.graph, self.tour, self.rng = graph, copy.deepcopy(tour), rng
        self.best, self._excess = tour.order.copy(), 0.0

    def kick(self, count: int, heat: float) -> None:
        """Kick and repair, accepting a worsening of about `heat`."""
        self._excess += _kick_and_repair(
            self.graph, self.tour, REPAIR, STRETCH, heat, count, self.rng
        )
        if self._excess < 0:
            self.best[:], self._excess = self.tour.order, 0.0


def chained_search(
    cycle: Cycle, order: Ints, effort: Effort, rngs: Sequence[np.random.Generator]
) -> list[Ints]:
    """Descend from a route whose ends are in place, and kick it in parallel chains.

    Gives each chain's best route. The effort's steps are each chain's.
    """
    trip, tour = cycle.trip, new_tour(cycle.encode(order))
    while tour.counts[WAITING] and effort.has_time():
        descend(cycle.graph, tour, FIRST_DESCENT, 0.0, 256)

    chains = [Chain(cycle.graph, tour, rng) for rng in rngs]
    legs = trip.space.legs(cycle.decode(tour.order), trip.closed)
    leg = float(min(legs.mean(), 3 * np.median(legs)))  # a few huge legs do not count
    # A slice ends in a wait for the other chains and a copy of the best tour.
    size, done = min(4 + trip.size // 8, 256), 0
    for count, spent in effort.slices(effort.steps(default_steps(cycle)), size):
        # Worsening pays only where there will be kicks enough to make up for it.
        plenty = min(done / spent / trip.size / PLENTY, 1.0) if spent else 0.0
        heat, done = HEAT * leg * plenty * (1 - spent), done + count
        in_parallel(methodcaller("kick", count, heat), chains)
    return [cycle.decode(chain.best) for chain in chains]


def default_steps(cycle: Cycle) -> int:
    """Choose a chain's kicks: enough to solve small problems, then in proportion."""
    size = cycle.trip.size * (2 if cycle.directed else 1)
    return min(25 + size**2 // 14, 3_000 + size // 3)


@bare_kernel
def _kick_and_repair(
    graph: Graph,
    tour: Tour,
    limits: Limits,
    longest: int,
    heat: float,
    count: int,
    rng: np.random.Generator,
) -> float:
    total = 0.0
    for _ in range(count):
        cut_along(graph, tour, variable(3), longest, rng)
        change = kick(graph, tour, variable(3))
        change = descend(graph, tour, limits, change, variable(ENDLESS))
        if change <= -heat * math.log(1 - rng.random()):
            total += change
        else:
            undo(tour, variable(0))
    return total


@inner
def cut_along(
    graph: Graph, tour: Tour, stretches: int, longest: int, rng: np.random.Generator
) -> None:
    """Choose the cuts around some consecutive stretches of up to `longest` nodes."""
    size = len(tour.order)
    longest = min(longest, (size - 1) // stretches - 1)
    position = int(rng.random() * size)
    for i in range(stretches + 1):
        tour.cuts[i] = _untied(graph, tour, position)
        position = tour.cuts[i] + 1 + int(rng.random() * longest)


@inner
def _untied(graph: Graph, tour: Tour, position: int) -> int:
    """Give this position, or the next if the edge that leads to it is tied."""
    size = len(tour.order)
    node, before = tour.order[position % size], tour.order[(position - 1) % size]
    return position + int(graph.mate[node] == before)


@inner
def kick(graph: Graph, tour: Tour, stretches: int) -> float:
    """Put the stretches between the cuts in the opposite order, and give the change.

    Each keeps its direction. Three make a double bridge, which no single move takes
    back; two of one stop each make a swap. The log starts afresh.
    """
    cuts, size = tour.cuts, len(tour.order)
    tour.counts[LOGGED] = 0
    removed = added = 0.0
    for i in range(stretches + 1):
        removed += _joint(graph, tour, cuts[i])
    for i in range(stretches):
        reverse(tour, cuts[i] % size, cuts[i + 1] - cuts[i])
    reverse(tour, cuts[0] % size, cuts[stretches] - cuts[0])
    for i in range(stretches + 1):
        added += _joint(graph, tour, cuts[0] + cuts[stretches] - cuts[i])
    return added - removed if abs(added - removed) > NOISE * removed else 0.0


@inner
def _joint(graph: Graph, tour: Tour, position: int) -> float:
    """Measure the edge that leads to a position, and have its nodes looked at."""
    size = len(tour.order)
    a, b = tour.order[(position - 1) % size], tour.order[position % size]
    enqueue(tour, a)
    enqueue(tour, b)
    return distance(graph.space, a, b)
