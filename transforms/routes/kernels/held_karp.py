"""Held-Karp penalties by subgradient ascent, and Helsgaun's alpha-nearness.

A node's penalty is added to each of its edges. Every tour pays it twice, so no ranking
changes. They are set so that the minimum spanning tree resembles a tour. An edge's
alpha is how much that tree would lengthen if it had to hold the edge, and the edges of
a good tour nearly all have a small one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.core.kernels.union_find import find

FIRST_STEP, DECAY, MOMENTUM = 0.4, 0.05, 0.3
"""A step as a share of the spacing around its node, and what is left of it last."""


@dataclass(frozen=True)
class SpanningTree(Struct):
    """What Kruskal's algorithm leaves: degrees, and the history of its unions."""

    degrees: Ints
    parents: Ints
    """The root under which each root was put, by size: few steps lead to the top."""
    weights: Floats
    """The edge at which that happened, or infinity."""


@dataclass(frozen=True)
class Ascent(Struct):
    """The edges from which trees are made, the penalties, and room for union-find."""

    origins: Codes
    targets: Codes
    lengths: Floats
    steps: Floats
    penalties: Floats
    sets: Ints
    sizes: Ints


def new_ascent(near: Codes, costs: Floats) -> Ascent:
    """Take each pair of neighbours once."""
    steps = FIRST_STEP * np.minimum(costs[:, 4] - costs[:, 0], costs[:, 1])
    # On a lattice, ties end most moves at once; with penalties each runs to full depth.
    steps[costs[:, 2] <= costs[:, 0] * 1.001] = 0
    stops = np.arange(len(near), dtype=np.int32)
    listed = np.where(np.isfinite(costs), near, -1)
    once = listed >= 0
    for column, ends in zip(once.T, near.T, strict=True):
        column &= (stops < ends) | (listed[ends] != stops[:, None]).all(axis=1)
    edges = stops.repeat(once.sum(axis=1)), near[once], costs[once]
    sets, sizes = np.empty((2, len(near)), np.int64)
    return Ascent(*edges, steps, np.zeros(len(near)), sets, sizes)


def ascend(
    ascent: Ascent, rounds: int, has_time: Callable[[], bool]
) -> tuple[Floats, SpanningTree]:
    """Raise the penalty of a node with over two tree edges, and lower a leaf's."""
    penalties, size = ascent.penalties, len(ascent.penalties)
    degrees, parents = np.empty((2, size), np.int64)
    tree, direction = SpanningTree(degrees, parents, np.empty(size)), np.zeros(size)
    for done in range(rounds + 1):
        weights = ascent.lengths + penalties[ascent.origins]
        weights += penalties[ascent.targets]
        _kruskal(ascent, _ranked(weights), tree)
        if done == rounds or not has_time():
            break
        direction = MOMENTUM * direction + (1 - MOMENTUM) * (degrees - 2)
        penalties += DECAY ** (done / rounds) * ascent.steps * direction
    return penalties, tree


def _ranked(weights: Floats) -> Ints:
    """Do as `argsort`, in place and in a third of the time.

    Each weight's place is written over its last bits, which then count for nothing.
    """
    keys, places = weights.view(np.int64), (1 << len(weights).bit_length()) - 1
    keys[keys < 0] ^= 2**63 - 1  # as integers, negative floats run backwards
    keys &= ~places
    keys |= np.arange(len(keys), dtype=np.int32)
    keys.sort()
    keys &= places
    return keys


@no_alloc_kernel
def _kruskal(ascent: Ascent, ranks: Ints, tree: SpanningTree) -> None:
    """Take in rank order each edge that closes no cycle, by union-find."""
    sets, sizes, penalties = ascent.sets, ascent.sizes, ascent.penalties
    for i in range(len(sets)):
        sets[i], sizes[i], tree.degrees[i], tree.weights[i] = i, 1, 0, np.inf
    for rank in range(len(ranks)):
        i = ranks[rank]
        u, v = ascent.origins[i], ascent.targets[i]
        a, b = find(sets, u), find(sets, v)
        if a != b:
            a, b = (a, b) if sizes[a] < sizes[b] else (b, a)
            sets[a], tree.parents[a] = b, b
            tree.weights[a] = ascent.lengths[i] + penalties[u] + penalties[v]
            sizes[b] += sizes[a]
            tree.degrees[u] += 1
            tree.degrees[v] += 1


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
