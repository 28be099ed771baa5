"""A tour with a few edges exchanged, which may have split it into subtours.

Position p of the parent has two slots: 2p faces the node before, and 2p + 1 the node
after. An edge links two slots. Between the slots that are linked anew lie whole
segments of the parent, so most of the work is in proportion to the edges exchanged.
"""

from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Ints
from tidyverbs.core.kernels.jit import inlined, inner, non_literal
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.routes.kernels.lin_kernighan import CandidateGraph
from tidyverbs.routes.kernels.metric import distance
from tidyverbs.routes.kernels.tour import wrap


@dataclass(frozen=True)
class Child(Struct):
    """A parent, and what has changed."""

    order: Ints
    position: Ints
    """The parent's, as in `Tour`."""
    mate: Ints
    """The slot to which each is linked."""
    in_b: Ints
    """The same in the other parent."""
    ends: Ints
    """The first and the last slot of every segment, in rising order."""
    count: Ints
    """One number: how many of `ends` are in use."""
    rank: Ints
    """Where each slot is in `ends`, or -1."""
    subtour: Ints
    """A label for each segment."""
    inside: Flags
    """Whether each position is in the subtour that is being joined."""


def new_child(size: int) -> Child:
    """Make room for a parent of this many nodes, with nothing changed."""
    order, position, subtour = np.empty((3, size), np.int64)
    slots = np.arange(2 * size)
    mate = np.where(slots & 1, slots + 1, slots - 1) % (2 * size)
    in_b, ends, rank = np.full((3, 2 * size), -1)
    ends[:2], rank[[0, -1]] = (0, 2 * size - 1), (0, 1)
    inside = np.empty(size, np.bool_)
    return Child(
        order, position, mate, in_b, ends, np.full(1, 2), rank, subtour, inside
    )


@inlined
def old_mate(child: Child, slot: int) -> int:
    """Give the slot to which this one is linked in the parent."""
    return wrap(slot + 2 * (slot & 1) - 1, len(child.mate))


@inner
def span(graph: CandidateGraph, child: Child, slot: int, other: int) -> float:
    """Measure between the nodes of two slots."""
    return distance(graph, child.order[slot >> 1], child.order[other >> 1])


@inner
def link(child: Child, slot: int, other: int) -> None:
    """Link two slots. The caller must link their former mates too."""
    ends = child.ends
    for _ in range(2):
        child.mate[slot] = other
        if child.rank[slot] < 0:
            i = child.rank[slot] = child.count[0]
            while ends[i - 1] > slot:
                ends[i] = ends[i - 1]
                i -= 1
            ends[i] = slot
            child.count[0] += 1
        slot, other = other, slot


@inlined
def restore(child: Child) -> None:
    """Take back every change."""
    for i in range(child.count[0]):
        slot = child.ends[i]
        child.mate[slot], child.rank[slot] = old_mate(child, slot), -1
    child.ends[1], child.count[0] = len(child.mate) - 1, 2
    child.rank[0], child.rank[child.ends[1]] = 0, 1


@inlined
def join_subtours(graph: CandidateGraph, child: Child, gain: float) -> float:
    """Join the subtours, smallest first. Give what is left of `gain`, or else 0."""
    while gain > 0:
        label = _smallest_subtour(child)
        if label < 0:
            return gain
        gain -= _join(graph, child, label, gain)
    return 0.0


@inlined
def _smallest_subtour(child: Child) -> int:
    """Label the segments. Give the smallest subtour's label, or -1 for a whole tour."""
    ends, subtour = child.ends, child.subtour
    for i in range(child.count[0]):
        child.rank[ends[i]], subtour[i >> 1] = i, -1
    smallest, least = -1, len(child.mate)
    for label in range(child.count[0] >> 1):
        i, slots = 2 * label, 0
        while subtour[i >> 1] < 0:
            subtour[i >> 1] = label
            slots += ends[i | 1] - ends[i & -2] + 1
            i = child.rank[child.mate[ends[i ^ 1]]]
        if 0 < slots < least:
            smallest, least = label, slots
    return smallest


@inlined
def _mark(child: Child, label: int) -> None:
    for i in range(child.count[0] >> 1):
        within = child.subtour[i] == label
        for p in range(child.ends[2 * i] >> 1, (child.ends[2 * i + 1] >> 1) + 1):
            child.inside[p] = within


@inlined
def _join(graph: CandidateGraph, child: Child, label: int, limit: float) -> float:
    """Join a subtour to another by the cheapest 2-opt exchange, and give its cost.

    If none costs less than `limit`, give that.
    """
    _mark(child, label)
    ours = theirs = non_literal(-1)
    for i in range(child.count[0] >> 1):
        if child.subtour[i] == label:
            for slot in range(child.ends[2 * i], child.ends[2 * i + 1] + 1):
                limit, other = _best_partner(graph, child, slot, limit)
                if other >= 0:
                    ours, theirs = slot, other
    if ours >= 0:
        link(child, child.mate[ours], child.mate[theirs])
        link(child, ours, theirs)
    return limit


@inlined
def _best_partner(
    graph: CandidateGraph, child: Child, slot: int, limit: float
) -> tuple[float, int]:
    """Find the slot outside that is cheapest to link to, if their mates are linked too.

    Gives the cost and the slot, or `limit` and -1. As in Lin-Kernighan, the first new
    edge must leave something to gain.
    """
    mate, order, best = child.mate, child.order, -1
    t1, t2 = order[mate[slot] >> 1], order[slot >> 1]
    if graph.fixed_edge[t1] == t2:
        return limit, best
    cut = distance(graph, t1, t2)
    for k in range(graph.near.shape[1]):
        t3, cost = graph.near[t2, k], graph.costs[t2, k] - cut
        if cost + graph.penalties[t3] - graph.penalties[t1] >= max(limit, 0.0):
            break
        at = child.position[t3]
        if child.inside[at]:
            continue
        for other in range(2 * at, 2 * at + 2):
            total = cost - span(graph, child, other, mate[other])
            total += span(graph, child, mate[slot], mate[other])
            if total < limit and graph.fixed_edge[t3] != order[mate[other] >> 1]:
                limit, best = total, other
    return limit, best


@inlined
def write(child: Child, order: Ints, position: Ints) -> None:
    """List a child that `join_subtours` has made whole."""
    slot = i = 0
    while i < len(order):
        end, way = child.ends[child.rank[slot] ^ 1], 1 - 2 * (slot & 1)
        for p in range(slot >> 1, (end >> 1) + way, way):
            node = child.order[p]
            order[i], position[node] = node, i
            i += 1
        slot = child.mate[end]
