"""Held-Karp penalties, by subgradient ascent on the minimum spanning tree.

A node's penalty is added to each of its edges. Every tour pays it twice, so no ranking
changes. They are set so that the minimum spanning tree resembles a tour, and then the
edges that look cheapest are more often those of the best tour.
"""

from collections.abc import Callable

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel
from tidyverbs.core.kernels.union_find import find
from tidyverbs.routes.kernels.lin_kernighan import CandidateGraph

ROUNDS, MOMENTUM = 50, 0.3
FIRST_STEP, DECAY = 0.2, 0.94
"""A step, as a share of the distance to the second neighbour, and how it shrinks."""
TIED = 3
"""A stop with this many neighbours equally near is on a lattice, and has no penalty."""


def set_penalties(graph: CandidateGraph, has_time: Callable[[], bool]) -> None:
    """Raise the penalty of a node with over two tree edges, and lower a leaf's."""
    size = len(graph.metric.table)
    dummies = len(graph.near) - size  # these come first in each list, and stay there
    near, costs = graph.near[:size, dummies:], graph.costs[:size, dummies:]
    a, b = _edges(near, costs)
    lengths, steps = graph.metric.between(a, b), FIRST_STEP * costs[:, 1]
    # On a lattice, ties end most moves at once; with penalties each runs to full depth.
    steps[costs[:, TIED - 1] <= costs[:, 0] * 1.001] = 0
    penalties, direction = graph.penalties[:size], np.zeros(size)
    for done in range(ROUNDS):
        if not has_time():
            break
        ranks, excess = (
            np.argsort(lengths + penalties[a] + penalties[b]),
            np.full(size, -2),
        )
        _kruskal(a[ranks], b[ranks], np.arange(size), excess)
        direction = MOMENTUM * direction + (1 - MOMENTUM) * excess
        penalties += DECAY**done * steps * direction
    ranks = np.argsort(costs + penalties[near], kind="stable")
    for lists in (near, costs):
        lists[:] = np.take_along_axis(lists, ranks, axis=1)


def _edges(near: Ints, costs: Floats) -> tuple[Ints, Ints]:
    """List each pair of neighbours once."""
    stops, size = np.arange(len(near))[:, None], len(near)
    pairs = np.minimum(stops, near) * size + np.maximum(stops, near)
    pairs = np.sort(pairs[np.isfinite(costs)])
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size)


@no_alloc_kernel
def _kruskal(origins: Ints, targets: Ints, parents: Ints, degrees: Ints) -> None:
    """Take each edge that closes no cycle, by union-find, and count it at its ends."""
    for i in range(len(origins)):
        a, b = find(parents, origins[i]), find(parents, targets[i])
        if a != b:
            parents[a] = b
            degrees[origins[i]] += 1
            degrees[targets[i]] += 1
