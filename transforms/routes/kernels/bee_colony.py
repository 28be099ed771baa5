"""A simulated bee colony: workers try nearby paths, and scouts try random ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, inner, no_alloc_kernel
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.routes.kernels.kicks import MAX_SCALE, kick
from tidyverbs.routes.kernels.lin_kernighan import CandidateGraph, MoveLimits, descend
from tidyverbs.routes.kernels.metric import DIRECTED, distance
from tidyverbs.routes.kernels.tour import Tour

BEST, SCOUT, WORKERS = range(3)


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


@dataclass(frozen=True)
class Colony(Struct):
    """The bees. The arrays have a row for BEST, one for SCOUT, and each worker's."""

    orders: Ints
    positions: Ints
    lengths: Floats
    bees: int
    accept_worse: float


@no_alloc_kernel
def take_turns(
    graph: CandidateGraph,
    colony: Colony,
    neighborhood: Neighborhood,
    trial: Tour,
    first_turn: int,
    draws: Floats,
    rng: np.random.Generator,
) -> None:
    """Let the bees take a turn for each row of `draws`. Workers work on `trial`."""
    orders, positions, lengths = colony.orders, colony.positions, colony.lengths
    segments, longest, repair, _, _ = neighborhood
    for turn in range(len(draws)):
        bee = WORKERS + (first_turn + turn) % colony.bees
        if bee < len(orders):
            _copy(orders[bee], trial.order)
            _copy(positions[bee], trial.position)
            change = kick(graph, trial, segments, longest, draws[turn])
            change = descend(graph, trial, repair, change)
            if change < 0 or draws[turn, -1] < colony.accept_worse:
                _adopt(colony, bee, trial.order, lengths[bee] + change)
        else:
            bee = WORKERS + int(draws[turn, 0] * (len(orders) - WORKERS))
            length = _shuffle(graph, orders[SCOUT], rng)
            if length < lengths[bee]:
                _adopt(colony, bee, orders[SCOUT], length)


@inlined
def _shuffle(graph: CandidateGraph, order: Ints, rng: np.random.Generator) -> float:
    """Shuffle a freshly encoded cycle, leaving fixed edges whole, and measure it."""
    width, end = 2 if graph.rule == DIRECTED else 1, len(order) - 1
    last = len(order) // width - 1 - int(graph.fixed_edge[order[0]] == order[end])
    for i in range(last, 1, -1):
        j = 1 + int(rng.random() * i)
        for k in range(width):
            a, b = width * i + k, width * j + k
            order[a], order[b] = order[b], order[a]
    length = distance(graph, order[end], order[0])
    for i in range(1, len(order)):
        length += distance(graph, order[i - 1], order[i])
    return length


@inner
def _adopt(colony: Colony, bee: int, order: Ints, length: float) -> None:
    """Make a cycle this worker's own, and the colony's best if it is the shortest."""
    colony.lengths[bee] = length
    for i in range(len(order)):
        colony.orders[bee, i], colony.positions[bee, order[i]] = order[i], i
    if length < colony.lengths[BEST]:
        colony.lengths[BEST] = length
        _copy(order, colony.orders[BEST])


@inlined
def _copy(source: Ints, target: Ints) -> None:
    for i in range(len(source)):
        target[i] = source[i]
