"""Held-Karp penalties by subgradient ascent, and Helsgaun's alpha-nearness.

A node's penalty is added to each of its edges. Every tour pays it twice, so no ranking
changes. They are set so that the minimum spanning tree resembles a tour. An edge's
alpha is how much that tree would lengthen if it had to hold the edge, and the edges of
a good tour nearly all have a small one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel
from tidyverbs.core.kernels.union_find import find
from tidyverbs.routes.kernels.metric import Metric

FIRST_STEP, DECAY, MOMENTUM = 0.4, 0.05, 0.3
"""A step as a share of the spacing around its node, and what is left of it last."""


class SpanningTree(NamedTuple):
    """What Kruskal's algorithm leaves: degrees, and the history of its unions."""

    degrees: Ints
    parents: Ints
    """The root under which each root was put, by size: few steps lead to the top."""
    weights: Floats
    """The edge at which that happened, or infinity."""


def ascend(
    metric: Metric, near: Ints, costs: Floats, rounds: int, has_time: Callable[[], bool]
) -> tuple[Floats, SpanningTree]:
    """Raise the penalty of a node with over two tree edges, and lower a leaf's."""
    size, (a, b) = len(near), _edges(near, costs)
    lengths, spread = metric.between(a, b), costs[:, 4] - costs[:, 0]
    steps = FIRST_STEP * np.minimum(spread, costs[:, 1])
    # On a lattice, ties end most moves at once; with penalties each runs to full depth.
    steps[costs[:, 2] <= costs[:, 0] * 1.001] = 0
    penalties, direction = np.zeros((2, size))
    tree = SpanningTree(
        np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    )
    sets, sizes = np.empty((2, size), np.int64)
    for done in range(rounds + 1):
        weights = lengths + penalties[a] + penalties[b]
        _kruskal(a, b, weights, weights.argsort(), sets, sizes, tree)
        if done == rounds or not has_time():
            break
        direction = MOMENTUM * direction + (1 - MOMENTUM) * (tree.degrees - 2)
        penalties += DECAY ** (done / rounds) * steps * direction
    return penalties, tree


def _edges(near: Ints, costs: Floats) -> tuple[Ints, Ints]:
    """List each pair of neighbours once."""
    stops, size = np.arange(len(near))[:, None], len(near)
    pairs = np.minimum(stops, near) * size + np.maximum(stops, near)
    pairs = np.sort(pairs[np.isfinite(costs)])
    return np.divmod(pairs[np.append(True, pairs[1:] != pairs[:-1])], size)


@no_alloc_kernel
def _kruskal(
    origins: Ints,
    targets: Ints,
    weights: Floats,
    ranks: Ints,
    sets: Ints,
    sizes: Ints,
    tree: SpanningTree,
) -> None:
    """Take in rank order each edge that closes no cycle, by union-find."""
    for i in range(len(sets)):
        sets[i], sizes[i], tree.degrees[i], tree.weights[i] = i, 1, 0, np.inf
    for rank in range(len(ranks)):
        i = ranks[rank]
        a, b = find(sets, origins[i]), find(sets, targets[i])
        if a != b:
            a, b = (a, b) if sizes[a] < sizes[b] else (b, a)
            sets[a], tree.parents[a], tree.weights[a] = b, b, weights[i]
            sizes[b] += sizes[a]
            tree.degrees[origins[i]] += 1
            tree.degrees[targets[i]] += 1


@no_alloc_kernel
def subtract_bottlenecks(
    tree: SpanningTree, first: int, near: Ints, costs: Floats
) -> None:
    """Turn costs into alphas: subtract the longest tree edge between their ends.

    The rows begin at node `first`. An edge that joins two trees ranks first.
    """
    for i in range(len(near)):
        for k in range(near.shape[1]):
            a, b, longest = first + i, near[i, k], 0.0
            while a != b and longest < np.inf:
                a, b = (a, b) if tree.weights[a] <= tree.weights[b] else (b, a)
                a, longest = tree.parents[a], tree.weights[a]
            if costs[i, k] < np.inf:
                costs[i, k] -= longest
