"""A simulated bee colony: workers try nearby paths, and scouts try random ones."""

from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, non_literal
from tidyverbs.routes.kernels.kicks import MAX_SCALE, kick
from tidyverbs.routes.kernels.lin_kernighan import CandidateGraph, MoveLimits, descend
from tidyverbs.routes.kernels.metric import DIRECTED, distance
from tidyverbs.routes.kernels.tour import Tour, undo

SCOUT, BEST = -2, -1


class Neighborhood(NamedTuple):
    """How a worker finds a path near its own."""

    segments: int
    longest: int
    repair: MoveLimits
    steps: int
    max_steps: int
    """The turns that each bee takes by default: for each stop, and at most."""


NEIGHBORHOODS = {
    "bridge": Neighborhood(3, MAX_SCALE, MoveLimits(depth=1, reach=0), 5, 5_000),
    "swap": Neighborhood(2, 1, MoveLimits(depth=0, reach=0), 2_000, 200_000),
}


class Colony(NamedTuple):
    """The bees. Each worker has a row of the arrays; then come SCOUT and BEST."""

    orders: Ints
    positions: Ints
    lengths: Floats
    bees: int
    accept_worse: float
    neighborhood: Neighborhood


@no_alloc_kernel
def take_turns(
    graph: CandidateGraph,
    colony: Colony,
    scratch: Tour,
    first_turn: int,
    draws: Floats,
    rng: np.random.Generator,
) -> None:
    """Let the bees take a turn for each row of `draws`, with the queue of `scratch`."""
    orders, positions, lengths, bees, accept_worse, neighborhood = colony
    _, _, queue, pending, work = scratch
    segments, longest, repair, _, _ = neighborhood
    workers = len(orders) - 2
    for turn in range(len(draws)):
        bee = (first_turn + turn) % bees
        if bee < workers:
            tour = Tour(orders[bee], positions[bee], queue, pending, work)
            change = kick(graph, tour, segments, longest, draws[turn])
            change = descend(graph, tour, repair, change)
            if change < 0 or draws[turn, -1] < accept_worse:
                lengths[bee] += change
            else:
                undo(tour, non_literal(0))
        else:
            lengths[SCOUT] = _shuffle(graph, orders[SCOUT], rng)
            bee = int(draws[turn, 0] * workers)
            _copy_if_shorter(colony, non_literal(SCOUT), bee)
        _copy_if_shorter(colony, bee, non_literal(BEST))


@inlined
def _shuffle(graph: CandidateGraph, order: Ints, rng: np.random.Generator) -> float:
    """Shuffle a freshly encoded cycle, leaving fixed edges whole, and measure it."""
    width = 2 if graph.metric.rule == DIRECTED else 1
    last = len(order) // width - 1 - int(graph.fixed_edge[order[0]] == order[-1])
    for i in range(last, 1, -1):
        j = 1 + int(rng.random() * i)
        for k in range(width):
            a, b = width * i + k, width * j + k
            order[a], order[b] = order[b], order[a]
    length = 0.0
    for i in range(len(order)):
        length += distance(graph.metric, order[i - 1], order[i])
    return length


@inlined
def _copy_if_shorter(colony: Colony, source: int, target: int) -> None:
    """Copy one bee's cycle to another, if it is shorter than that bee's own."""
    orders, positions, lengths = colony.orders, colony.positions, colony.lengths
    if lengths[source] < lengths[target]:
        lengths[target] = lengths[source]
        for i in range(orders.shape[1]):
            orders[target, i] = orders[source, i]
            positions[target, orders[source, i]] = i
