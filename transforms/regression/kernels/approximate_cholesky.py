"""Approximate Cholesky factorisation of a graph Laplacian, after Kyng and Sachdeva.

Eliminating a node would join its neighbours in a clique. A random tree that has the
clique as its expectation takes its place, so the graph never grows. With one or two
neighbours nothing is random: leaves and paths are eliminated exactly.
"""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel, single_use
from tidyverbs.core.kernels.simd import store
from tidyverbs.regression.kernels.schur import load


class Multigraph(NamedTuple):
    """Linked lists of half-edges. Edge e has the halves 2e and 2e + 1."""

    head: Ints
    """Each node's first half-edge, or -1."""
    degree: Ints
    following: Ints
    to: Codes
    """The node that each half-edge points to."""
    weight: Floats
    """Each edge's weight, or 0 once it is gone."""


class Star(NamedTuple):
    """Scratch for the node that is being eliminated."""

    edges: Ints
    """A half-edge to each neighbour."""
    heavier: Floats
    """The weight of the edges from each of those on."""
    place: Ints
    """Each node's place in `edges`, and -1 between eliminations."""
    uniform: Floats


class Columns(NamedTuple):
    """Some columns of the LDL' factor, in the order of elimination."""

    nodes: Ints
    pivots: Floats
    """The inverse of D, or 0 for a node that is held at 0."""
    starts: Ints
    neighbours: Codes
    shares: Floats
    """The entries of L, negated."""


@no_alloc_kernel
def link(graph: Multigraph) -> None:
    """Put each half-edge on the list of the node that its twin points to."""
    for half in range(len(graph.to)):
        node = graph.to[half ^ 1]
        graph.following[half], graph.head[node] = graph.head[node], half
        graph.degree[node] += 1


@no_alloc_kernel
def eliminate(graph: Multigraph, star: Star, columns: Columns) -> int:
    """Eliminate `columns.nodes` in order, and count those for which there was room."""
    (head, degree, following, to, weight), (edges, heavier, _, uniform) = graph, star
    at = 0
    for done, node in enumerate(columns.nodes):
        if at + degree[node] > len(columns.shares):
            return done
        count = _gather(graph, star, node)
        _sort(edges[:count], weight)
        heavier[count] = 0.0
        for i in range(count - 1, -1, -1):
            heavier[i] = heavier[i + 1] + weight[edges[i] >> 1]
        for i in range(count):
            half = edges[i]
            share = weight[half >> 1] / heavier[0]
            columns.neighbours[at], columns.shares[at] = to[half], share
            weight[half >> 1] = share * heavier[i + 1]
            at += 1
            if i == count - 1:
                degree[to[half]] -= 1
            else:  # the edge moves its end from this node to a heavier neighbour
                draw = uniform[(node + at) % len(uniform)] * heavier[i + 1]
                other = to[edges[_last_above(heavier, i + 1, count, draw)]]
                to[half ^ 1], following[half], head[other] = other, head[other], half
                degree[other] += 1
        columns.pivots[done] = 1 / heavier[0] if count else 0.0
        columns.starts[done + 1] = at
    return len(columns.nodes)


@single_use
def _gather(graph: Multigraph, star: Star, node: int) -> int:
    """List a node's edges, merging those to one neighbour, and count them."""
    count, half, weight = 0, graph.head[node], graph.weight
    while half >= 0:
        other = graph.to[half]
        if weight[half >> 1] > 0 and star.place[other] < 0:
            star.place[other], star.edges[count] = count, half
            count += 1
        elif weight[half >> 1] > 0:
            weight[star.edges[star.place[other]] >> 1] += weight[half >> 1]
            weight[half >> 1] = 0.0
            graph.degree[other] -= 1
        half = graph.following[half]
    for i in range(count):
        star.place[graph.to[star.edges[i]]] = -1
    return count


@single_use
def _sort(edges: Ints, weight: Floats) -> None:
    """Shell sort, lightest first: numba's own sorts take seconds to compile."""
    gap = len(edges)
    while gap > 1:
        gap = gap // 3 + (gap < 3)
        for i in range(gap, len(edges)):
            half, j = edges[i], i
            while j >= gap and weight[edges[j - gap] >> 1] > weight[half >> 1]:
                edges[j], j = edges[j - gap], j - gap
            edges[j] = half


@single_use
def _last_above(descending: Floats, low: int, high: int, value: float) -> int:
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if descending[middle] > value else (low, middle)
    return low


@no_alloc_kernel
def precondition(
    columns: Columns,
    levels: Codes,
    signs: Floats,
    residual: Floats,
    x: Floats,
    z: Floats,
) -> None:
    """Solve with the whole factor, and add the solution to `z`. `x` is scratch.

    Node v stands for `levels[v]` with `signs[v]`, which is 0 in the first factor.
    """
    nodes, pivots, starts, neighbours, shares = columns
    for node in range(len(levels)):
        store(x, node, load(residual, levels[node]) * signs[node])
    for k in range(len(nodes)):
        value = load(x, nodes[k])
        for i in range(starts[k], starts[k + 1]):
            store(x, neighbours[i], load(x, neighbours[i]) + value * shares[i])
    for k in range(len(nodes) - 1, -1, -1):
        node = nodes[k]
        value = load(x, node) * pivots[k]
        for i in range(starts[k], starts[k + 1]):
            value += load(x, neighbours[i]) * shares[i]
        store(x, node, value)
        store(z, levels[node], load(z, levels[node]) + value * signs[node])
