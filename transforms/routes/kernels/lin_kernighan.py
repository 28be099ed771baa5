"""Lin and Kernighan's local search, with a 3-opt exchange as its step.

A move cuts the edge (t1, t2), links t2 to a neighbour t3, cuts (t3, t4), links t4 to a
neighbour t5, cuts (t5, t6) and closes with (t6, t1). That covers 2-opt, Or-opt and the
exchange of two segments. If no such exchange shortens the tour, the most promising one
is made anyway and its closing edge is cut in turn, for as long as the edges cut
outweigh those added. Penalties count in that, and cancel in a closed tour.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import inlined, non_literal
from tidyverbs.routes.kernels.metric import DIRECTED, Metric, distance
from tidyverbs.routes.kernels.tour import (
    BOTH,
    MAX_DEPTH,
    MAX_LOGGED,
    Tour,
    adjacent,
    dequeue,
    direction_to,
    enqueue,
    offset,
    reverse_path,
    undo,
)

NOISE = 1e-10
"""A gain below this share of the edges cut may be only rounding, and is none."""
CLOSING = 0.2
"""The weight of the closing edge in choosing the exchange to go on from. Without it,
a move that has cut a long edge wanders off and never closes."""


@dataclass(frozen=True)
class CandidateGraph(Metric):
    """A symmetric problem, and the edges that a move may add."""

    fixed_edge: Ints
    """The node from which each may never be cut, or -1."""
    near: Codes
    """Each node's candidates, by rising distance plus penalty. `non_literal` widens
    them, or each callee would be compiled for 32 bits too."""
    costs: Floats
    """The distances to those."""
    penalties: Floats


class MoveLimits(NamedTuple):
    """How far a move may go."""

    depth: int
    """Exchanges in one move."""
    reach: int
    """How far apart along the tour the cuts of an exchange may lie, unless it is known
    to gain. Reversals take time in proportion, and most trials are undone."""
    nodes: int = 2**62
    """Active nodes to try before returning, so that Ctrl-C need not wait."""
    new_edges_only: bool = False
    """Whether a move must begin by cutting an edge that a kick or a move has added."""


@inlined
def descend(
    graph: CandidateGraph, tour: Tour, limits: MoveLimits, change: float
) -> float:
    """Improve around the active nodes, and add the effect to `change`.

    While `change` is not negative, everything stays in the log and can be undone.
    """
    noise = NOISE * abs(change)
    for _ in range(limits.nodes):
        if not tour.state[0].waiting:
            break
        t1, pending = dequeue(tour)
        if abs(change) < noise:  # the kick is undone: this is the old local optimum
            continue
        if change < 0:
            tour.state[0].logged = 0
        for way in range(-1, 2, 2):
            t2 = adjacent(tour, t1, way)
            if (
                (t2 == pending or pending == BOTH or not limits.new_edges_only)
                and graph.fixed_edge[t1] != t2
                and tour.state[0].logged < MAX_LOGGED - 3 * MAX_DEPTH
            ):
                gain = _move(graph, tour, limits, t1, t2)
                change -= gain
                if gain:
                    break
    return change


@inlined
def _move(
    graph: CandidateGraph, tour: Tour, limits: MoveLimits, t1: int, t2: int
) -> float:
    """Make a chain of exchanges that starts by cutting (t1, t2), if one gains."""
    logged = tour.state[0].logged
    credit = cut = distance(graph, t1, t2)
    for level in range(limits.depth):
        credit, cut, gain = _choose(graph, tour, limits, level, t1, t2, credit, cut)
        if not credit:
            break
        t2 = _exchange(tour, level, t1)
        if gain:
            enqueue(tour, t1, t2)
            enqueue(tour, t2, t1)
            for done in range(level + 1):
                for i in range(4):  # the edges added are (t2, t3) and (t4, t5)
                    added = tour.exchanges[done]
                    enqueue(tour, added[i], added[i ^ 1])
            return gain
    undo(tour, logged)
    return 0.0


@inlined
def _choose(
    graph: CandidateGraph,
    tour: Tour,
    limits: MoveLimits,
    level: int,
    t1: int,
    t2: int,
    credit: float,
    cut: float,
) -> tuple[float, float, float]:
    """Record the first exchange that gains, or else the most promising.

    `cut` is the length cut so far, and `credit` that less the length linked. Gives
    both after the exchange, and the gain, if any. No credit means no exchange.
    """
    fixed_edge, near, costs = graph.fixed_edge, graph.near, graph.costs
    penalties = graph.penalties
    way = direction_to(tour, t1, t2)
    size, penalty = len(tour.order), penalties[t1]
    best_score, best, best_cut = -math.inf, 0.0, 0.0
    # A dummy node is at distance 0 from all, so trials through it are not pursued.
    stops = size if graph.rule == DIRECTED else len(graph.table)
    for i in range(near.shape[1]):
        t3, g1 = non_literal(near[t2, i]), credit - costs[t2, i]
        if g1 + penalty <= penalties[t3]:
            break
        at3 = offset(tour, t2, t3, way)
        if at3 == 1 or t3 == t1:
            continue
        for side4 in range(-1, 2, 2):
            t4 = adjacent(tour, t3, side4 * way)
            if fixed_edge[t3] == t4:
                continue
            d34 = distance(graph, t3, t4)
            g2 = g1 + d34
            if side4 < 0:
                gain = g2 - distance(graph, t4, t1)
                if gain > NOISE * (cut + d34):
                    _record(tour, level, t2, t3, t4, t4, t4)
                    return g2, cut, gain
            for j in range(near.shape[1]):
                t5, g3 = non_literal(near[t4, j]), g2 - costs[t4, j]
                if g3 + penalty <= penalties[t5]:
                    break
                at5 = offset(tour, t2, t5, way)
                if abs(at5 - at3 - side4) == 1 or t5 == t1:  # adjacent t4 already
                    continue
                # Cutting after t3 leaves a loop from t2 to t3, which may be opened on
                # either side of t5. Cutting before it leaves a path, and no choice.
                inside = at5 < at3
                for side6 in range(-1, 2, 2):
                    if not (inside if side4 > 0 else inside == (side6 > 0)):
                        continue
                    t6 = adjacent(tour, t5, side6 * way)
                    if fixed_edge[t5] == t6 or t6 == t1:
                        continue
                    d56 = distance(graph, t5, t6)
                    g4 = g3 + d56
                    cheapest = costs[t6, 0] + penalties[near[t6, 0]]
                    if g4 + penalty <= cheapest and t6 < stops:  # no edge can follow
                        continue
                    gain = g4 - distance(graph, t6, t1)
                    if gain > NOISE * (cut + d34 + d56):
                        _record(tour, level, t2, t3, t4, t5, t6)
                        return g4, cut, gain
                    score = g4 + penalties[t6]
                    score += CLOSING * (gain - score)
                    if (
                        score > best_score
                        and level + 1 < limits.depth
                        and max(t3, t5) < stops
                        and min(at3, size - at3) + min(at5, size - at5) < limits.reach
                        and not _was_added(tour, level, t3, t4)
                        and not _was_added(tour, level, t5, t6)
                    ):
                        best_score, best, best_cut = (
                            score,
                            g4,
                            cut + d34 + d56,
                        )
                        _record(tour, level, t2, t3, t4, t5, t6)
    return best, best_cut, 0.0


@inlined
def _record(
    tour: Tour, level: int, t2: int, t3: int, t4: int, t5: int, t6: int
) -> None:
    row = tour.exchanges[level]
    row[0], row[1], row[2], row[3], row[4] = t2, t3, t4, t5, t6


@inlined
def _was_added(tour: Tour, level: int, a: int, b: int) -> bool:
    """Tell whether this move has added the edge, which it then may not cut."""
    for done in range(level):
        for i in range(0, 4, 2):
            c, d = tour.exchanges[done, i], tour.exchanges[done, i + 1]
            if (a == c and b == d) or (a == d and b == c):
                return True
    return False


@inlined
def _exchange(tour: Tour, level: int, t1: int) -> int:
    """Make the exchange recorded at `level`, and give the node that closes to t1."""
    row = tour.exchanges[level]
    t2, t3, t4, t5, t6 = row[0], row[1], row[2], row[3], row[4]
    way = direction_to(tour, t1, t2)
    if adjacent(tour, t3, way) != t4:  # one 2-opt exchange, or two
        count, paths = 2, ((t1, t2, t4), (t1, t4, t6), (t1, t1, t1))
    elif adjacent(tour, t5, way) == t6:  # two segments change places
        count, paths = 3, ((t1, t2, t5), (t2, t6, t3), (t1, t5, t6))
    else:  # two segments are each reversed
        count, paths = 2, ((t1, t2, t6), (t2, t5, t3), (t1, t1, t1))
    for i in range(count):  # one call compiles sooner than seven
        before, first, last = paths[i]
        reverse_path(tour, before, first, last)
    return int(t6)
