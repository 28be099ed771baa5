"""A tour as an array with its inverse, changed by reversals that can be undone."""

from typing import Any, NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.kernels.jit import inlined, inner

MAX_LOGGED, MAX_DEPTH = 1024, 50
IDLE, BOTH = -1, -2

# One record is one pointer to a kernel, which compiles sooner than several arrays.
_WORKSPACE = np.dtype(
    [
        ("log", np.int64, (MAX_LOGGED, 2)),  # each reversal's first position and length
        ("logged", np.int64),
        ("head", np.int64),  # of the queue
        ("waiting", np.int64),  # nodes in the queue
        ("exchanges", np.int64, (MAX_DEPTH, 5)),  # t2 to t6 of each, in this move
        ("cuts", np.int64, 4),  # a kick's positions: rising, and up to a lap off
        ("excess", np.float64),  # the length over that of the best tour so far
    ]
)


class Tour(NamedTuple):
    """A cycle, with the working memory of a search."""

    order: Ints
    """The node at each position."""
    position: Ints
    """The position of each node."""
    queue: Ints
    """A ring buffer of the active nodes, whose "don't look" bits are off."""
    pending: Ints
    """The neighbour whose edge a move from each node is to cut, or BOTH, or IDLE."""
    work: Any


def new_tour(order: Ints, active: bool = True) -> Tour:
    """Start from a copy of this cycle, with every node in the queue or none."""
    work = np.zeros(1, _WORKSPACE)[0]
    pending = np.full(len(order), BOTH if active else IDLE)
    work["waiting"] = active * len(order)
    return Tour(order.copy(), order.argsort(), order.copy(), pending, work)


@inlined
def wrap(position: int, size: int) -> int:
    """Reduce a position that is less than one lap off, without dividing."""
    position = position + size if position < 0 else position
    return position - size if position >= size else position


@inlined
def adjacent(tour: Tour, node: int, way: int) -> int:
    """Give the node after this one if `way` is 1, or before it if -1."""
    return int(tour.order[wrap(tour.position[node] + way, len(tour.order))])


@inlined
def direction_to(tour: Tour, node: int, neighbor: int) -> int:
    """Give 1 if `neighbor` comes after `node`, and -1 if before."""
    steps = tour.position[neighbor] - tour.position[node]
    return 1 if steps == 1 or steps < -1 else -1


@inlined
def offset(tour: Tour, origin: int, node: int, way: int) -> int:
    """Count the steps from `origin` to `node`, going that way."""
    steps: int = (tour.position[node] - tour.position[origin]) * way
    return steps + len(tour.order) if steps < 0 else steps


@inner
def _flip(order: Ints, position: Ints, first: int, count: int) -> None:
    size = len(order)
    i, j, swaps = first, wrap(first + count - 1, size), count // 2
    while swaps:
        run = min(swaps, min(size - i, j + 1))  # as far as the array's ends allow
        for k in range(run):
            # Unsigned indices spare numba its test for negative ones.
            left, right = np.uint64(i + k), np.uint64(j - k)
            a, b = order[left], order[right]
            order[left], order[right] = b, a
            position[np.uint64(a)], position[np.uint64(b)] = j - k, i + k
        i, j, swaps = wrap(i + run, size), wrap(j - run, size), swaps - run


@inlined
def reverse(tour: Tour, first: int, count: int) -> None:
    """Reverse `count` nodes from position `first`, and log it."""
    _flip(tour.order, tour.position, first, count)
    entry = tour.work.logged
    tour.work.log[entry, 0], tour.work.log[entry, 1] = first, count
    tour.work.logged += 1


@inner
def reverse_path(tour: Tour, before: int, first: int, last: int) -> None:
    """Reverse the path from `first` to `last` that leads away from `before`."""
    size = len(tour.order)
    if direction_to(tour, before, first) < 0:
        first, last = last, first
    start = tour.position[first]
    count = wrap(tour.position[last] - start, size) + 1
    if 2 * count > size:  # reversing the complement gives the same cycle
        start, count = wrap(start + count, size), size - count
    reverse(tour, start, count)


@inlined
def undo(tour: Tour, kept: int) -> None:
    """Take back all but the first `kept` logged reversals."""
    for entry in range(tour.work.logged - 1, kept - 1, -1):
        _flip(
            tour.order, tour.position, tour.work.log[entry, 0], tour.work.log[entry, 1]
        )
    tour.work.logged = kept


@inlined
def enqueue(tour: Tour, node: int, neighbor: int) -> None:
    """Make a node active, for its new edge to this neighbour."""
    if tour.pending[node] == IDLE:
        tail = wrap(tour.work.head + tour.work.waiting, len(tour.queue))
        tour.queue[tail], tour.pending[node] = node, neighbor
        tour.work.waiting += 1
    elif tour.pending[node] != neighbor:
        tour.pending[node] = BOTH


@inlined
def dequeue(tour: Tour) -> tuple[int, int]:
    """Take the node that has waited longest, and what was pending for it."""
    node = tour.queue[tour.work.head]
    pending, tour.pending[node] = tour.pending[node], IDLE
    tour.work.head = wrap(tour.work.head + 1, len(tour.queue))
    tour.work.waiting -= 1
    return node, pending
