"""Nagata's edge assembly crossover (EAX), with one AB-cycle in each child.

Tours A and B are two ways to link the same slots. Where they differ, their edges form
AB-cycles, which take an edge of each in turn. A child is A with one cycle's edges
exchanged for B's, and with the subtours that this leaves joined again.
"""

from dataclasses import dataclass

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.routes.kernels.child import (
    Child,
    join_subtours,
    link,
    old_mate,
    restore,
    span,
    write,
)
from tidyverbs.routes.kernels.lin_kernighan import NOISE, CandidateGraph
from tidyverbs.routes.kernels.tour import wrap

CHILDREN = 30
"""The most that are tried for one pair of parents."""


@dataclass(frozen=True)
class Population(Struct):
    """Cycles, with a row for each."""

    orders: Ints
    positions: Ints
    lengths: Floats


@no_alloc_kernel
def cross(
    graph: CandidateGraph,
    old: Population,
    new: Population,
    pairs: Ints,
    child: Child,
    crowding: Floats,
) -> None:
    """For each row of A, B and random bits, put A's best child in its place in `new`.

    The best gains most for the diversity that the population loses by it. If no child
    gains, A is kept.
    """
    in_b = child.in_b
    for pair in range(len(pairs)):
        a, b, bits = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        for i in range(len(child.order)):
            child.order[i] = new.orders[a, i] = old.orders[a, i]
            child.position[i] = new.positions[a, i] = old.positions[a, i]
        new.lengths[a] = old.lengths[a]
        _link_as_in_b(child, old.orders[b], bits)
        best, left, first = 0.0, CHILDREN, bits % len(in_b)
        for step in range(len(in_b)):
            slot = wrap(first + step, len(in_b))
            if in_b[slot] == child.mate[slot]:
                continue
            gain = join_subtours(graph, child, _exchange(graph, child, slot))
            if gain:
                score = gain / max(_entropy_lost(old.positions, crowding, child), 1e-9)
                if score > best:
                    best, new.lengths[a] = score, old.lengths[a] - gain
                    write(child, new.orders[a], new.positions[a])
            restore(child)
            left -= 1
            if not left:
                break


@inlined
def _link_as_in_b(child: Child, order: Ints, bits: int) -> None:
    """Give each slot its mate in B. An edge that A has too keeps its slots."""
    in_b, size = child.in_b, len(order)
    before, here = child.position[order[size - 2]], child.position[order[size - 1]]
    first = leaving = 2 * here
    for i in range(size):
        after = child.position[order[i]]
        behind, ahead = wrap(here - 1, size), wrap(here + 1, size)
        side = (bits >> (i & 31)) & 1
        side = 0 if (before == behind) | (after == ahead) else side
        side = 1 if (before == ahead) | (after == behind) else side
        arriving = 2 * here + side
        in_b[arriving], in_b[leaving] = leaving, arriving
        first = first if i else arriving
        before, here, leaving = here, after, arriving ^ 1
    in_b[first], in_b[leaving] = leaving, first


@inlined
def _exchange(graph: CandidateGraph, child: Child, slot: int) -> float:
    """Move the AB-cycle through this slot from `in_b` to the child. Give the gain."""
    in_b, removed, added = child.in_b, 0.0, 0.0
    while in_b[slot] != old_mate(child, slot):
        other = in_b[slot]
        link(child, slot, other)
        added += span(graph, child, slot, other)
        in_b[slot], in_b[other] = old_mate(child, slot), old_mate(child, other)
        slot = in_b[other]
        removed += span(graph, child, other, slot)
    return removed - added - NOISE * removed


@inlined
def _entropy_lost(positions: Ints, crowding: Floats, child: Child) -> float:
    """Weigh each edge that the child adds or removes by the tours that have it."""
    size, lost = len(child.order), 0.0
    for i in range(child.count[0]):
        slot = child.ends[i]
        for added in range(2):
            other = child.mate[slot] if added else old_mate(child, slot)
            if slot < other and child.mate[slot] != old_mate(child, slot):
                u, v, tours = child.order[slot >> 1], child.order[other >> 1], added
                for tour in range(len(positions)):
                    apart = abs(positions[tour, u] - positions[tour, v])
                    tours += (apart == 1) | (apart == size - 1)
                lost += (2 * added - 1) * crowding[tours - 1]
    return lost
