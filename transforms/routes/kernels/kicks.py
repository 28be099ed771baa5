"""The kicks of chained Lin-Kernighan: double bridges on short segments."""

import math

import numpy as np

from tidyverbs.core.kernels.jit import inner, no_alloc_kernel, non_literal
from tidyverbs.routes.kernels.lin_kernighan import (
    NOISE,
    CandidateGraph,
    MoveLimits,
    descend,
)
from tidyverbs.routes.kernels.metric import distance
from tidyverbs.routes.kernels.tour import Tour, enqueue, reverse, undo

MAX_SEGMENT = 250
"""The most nodes in one of the segments that a kick moves."""
ENDLESS = 2**62
"""A number of nodes that lets a descent run to its end."""


@no_alloc_kernel
def kick_and_repair(
    graph: CandidateGraph,
    tour: Tour,
    limits: MoveLimits,
    temperature: float,
    count: int,
    rng: np.random.Generator,
) -> float:
    """Kick `count` times, accept by the Metropolis rule, and give the change."""
    total = 0.0
    for _ in range(count):
        choose_cuts(graph, tour, non_literal(3), non_literal(MAX_SEGMENT), rng)
        change = kick(graph, tour, non_literal(3))
        change = descend(graph, tour, limits, change, non_literal(ENDLESS))
        if change <= -temperature * math.log(1 - rng.random()):
            total += change
        else:
            undo(tour, non_literal(0))
    return total


@inner
def choose_cuts(
    graph: CandidateGraph,
    tour: Tour,
    segments: int,
    longest: int,
    rng: np.random.Generator,
) -> None:
    """Choose the cuts around some consecutive segments of up to `longest` nodes."""
    size = len(tour.order)
    longest = min(longest, (size - 1) // segments - 1)
    position = int(rng.random() * size)
    for i in range(segments + 1):
        tour.work.cuts[i] = _free_edge(graph, tour, position)
        position = tour.work.cuts[i] + 1 + int(rng.random() * longest)


@inner
def _free_edge(graph: CandidateGraph, tour: Tour, position: int) -> int:
    """Give this position, or the next if the edge that leads to it is fixed."""
    size = len(tour.order)
    node, before = tour.order[position % size], tour.order[(position - 1) % size]
    return position + int(graph.fixed_edge[node] == before)


@inner
def kick(graph: CandidateGraph, tour: Tour, segments: int) -> float:
    """Put the segments between the cuts in the opposite order, and give the change.

    Each keeps its direction. Three make a double bridge, which no single move takes
    back; two of one stop each make a swap. The log starts afresh.
    """
    cuts, size = tour.work.cuts, len(tour.order)
    tour.work.logged = 0
    removed = added = 0.0
    for i in range(segments + 1):
        removed += _activate_edge(graph, tour, cuts[i])
    for i in range(segments):
        reverse(tour, cuts[i] % size, cuts[i + 1] - cuts[i])
    reverse(tour, cuts[0] % size, cuts[segments] - cuts[0])
    for i in range(segments + 1):
        added += _activate_edge(graph, tour, cuts[0] + cuts[segments] - cuts[i])
    return added - removed if abs(added - removed) > NOISE * removed else 0.0


@inner
def _activate_edge(graph: CandidateGraph, tour: Tour, position: int) -> float:
    """Measure the edge that leads to a position, and make its nodes active."""
    size = len(tour.order)
    a, b = tour.order[(position - 1) % size], tour.order[position % size]
    enqueue(tour, a)
    enqueue(tour, b)
    return distance(graph.metric, a, b)
