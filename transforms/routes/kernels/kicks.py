"""The kicks of chained Lin-Kernighan: double bridges, accepted as in annealing."""

import math

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, non_literal
from tidyverbs.routes.kernels.lin_kernighan import (
    NOISE,
    CandidateGraph,
    MoveLimits,
    descend,
)
from tidyverbs.routes.kernels.metric import distance
from tidyverbs.routes.kernels.tour import Tour, enqueue, reverse, undo

MIN_SCALE, MAX_SCALE = 8, 1500
"""A kick's segments are no longer than its scale, which is log-uniform between these:
short ones mend a neighbourhood, and long ones reorder clusters."""
DRAWS = 6
"""Uniform numbers for a kick: its scale, its place, three lengths, and acceptance."""


@no_alloc_kernel
def kick_and_repair(
    graph: CandidateGraph,
    tour: Tour,
    best: Ints,
    limits: MoveLimits,
    draws: Floats,
    temperatures: Floats,
) -> None:
    """Take a step at each temperature, and keep the shortest cycle met in `best`.

    A step kicks the tour, unless it has active nodes still, and then descends.
    """
    stride = 1 + len(best) // 2_000  # a copy after every kick would cost more than it
    for step in range(len(temperatures)):
        change = 0.0
        if not tour.state[0].waiting:
            change = kick(graph, tour, 3, MAX_SCALE, draws[step])
        change = descend(graph, tour, limits, change)
        if change <= -temperatures[step] * math.log(1 - draws[step, -1]):
            tour.state[0].excess += change
        else:
            undo(tour, non_literal(0))
        if tour.state[0].excess < 0 and (len(temperatures) - 1 - step) % stride == 0:
            tour.state[0].excess = 0.0
            for i in range(len(best)):
                best[i] = tour.order[i]


@inlined
def kick(
    graph: CandidateGraph, tour: Tour, segments: int, longest: int, draws: Floats
) -> float:
    """Put some consecutive segments in the opposite order, and give the change.

    Each keeps its direction. Three make a double bridge, which no single move takes
    back; two of one stop each make a swap. The log starts afresh.
    """
    cuts, size = tour.cuts, len(tour.order)
    longest = min(longest, (size - 1) // segments - 1)
    scale = longest * min(MIN_SCALE / longest, 1.0) ** draws[0]
    position, removed, added = int(draws[1] * size), 0.0, 0.0
    for i in range(segments + 1):
        a, b = _edge_at(tour, position)
        cuts[i] = position + (graph.fixed_edge[a] == b)
        a, b = _edge_at(tour, cuts[i])
        removed += distance(graph, a, b)
        position = cuts[i] + 1 + int(draws[2 + i] * scale)
    tour.state[0].logged = 0
    for i in range(segments):
        reverse(tour, cuts[i] % size, cuts[i + 1] - cuts[i])
    reverse(tour, cuts[0] % size, cuts[segments] - cuts[0])
    for i in range(segments + 1):
        a, b = _edge_at(tour, cuts[0] + cuts[segments] - cuts[i])
        added += distance(graph, a, b)
        enqueue(tour, a, b)
        enqueue(tour, b, a)
    return added - removed if abs(added - removed) > NOISE * removed else 0.0


@inlined
def _edge_at(tour: Tour, position: int) -> tuple[int, int]:
    """Give the edge that leads to a position, which may be a lap off."""
    size = len(tour.order)
    return tour.order[(position - 1) % size], tour.order[position % size]
