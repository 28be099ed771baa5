"""A tour as an array with its inverse, changed by reversals that can be undone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.core.kernels.structs import Struct

MAX_LOGGED, MAX_DEPTH = 1024, 50
IDLE, BOTH = -1, -2

_STATE = np.dtype(
    [
        ("logged", np.int64),  # reversals in the log
        ("head", np.int64),  # of the queue
        ("waiting", np.int64),  # nodes in the queue
        ("excess", np.float64),  # the length over that of the best tour so far
    ]
)


@dataclass(frozen=True)
class Tour(Struct):
    """A cycle, with the working memory of a search."""

    order: Ints
    """The node at each position."""
    position: Ints
    """The position of each node."""
    queue: Ints
    """A ring buffer of the active nodes, whose "don't look" bits are off."""
    pending: Ints
    """The neighbour whose edge a move from each node is to cut, or BOTH, or IDLE."""
    log: Ints
    """Each reversal's first position and length."""
    exchanges: Ints
    """t2 to t6 of each exchange in this move."""
    cuts: Ints
    """A kick's positions: rising, and up to a lap off."""
    state: NDArray[Any]
    """One record of type `_STATE`."""


def new_tour(order: Ints, active: bool = True) -> Tour:
    """Start from a copy of this cycle, with every node in the queue or none."""
    return Tour(
        order=order.copy(),
        position=order.argsort(),
        queue=order.copy(),
        pending=np.full(len(order), BOTH if active else IDLE),
        log=np.empty((MAX_LOGGED, 2), np.int64),
        exchanges=np.empty((MAX_DEPTH, 5), np.int64),
        cuts=np.empty(4, np.int64),
        state=np.array([(0, 0, active * len(order), 0)], _STATE),
    )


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
def _flip(tour: Tour, first: int, count: int) -> None:
    order, position, size = tour.order, tour.position, len(tour.order)
    i, j, swaps = first, wrap(first + count - 1, size), count // 2
    while swaps:
        run = min(swaps, min(size - i, j + 1))  # as far as the array's ends allow
        for k in range(run):
            a, b = order[i + k], order[j - k]
            order[i + k], order[j - k] = b, a
            position[a], position[b] = j - k, i + k
        i, j, swaps = wrap(i + run, size), wrap(j - run, size), swaps - run


@inlined
def reverse(tour: Tour, first: int, count: int) -> None:
    """Reverse `count` nodes from position `first`, and log it."""
    _flip(tour, first, count)
    entry = tour.state[0].logged
    tour.log[entry, 0], tour.log[entry, 1] = first, count
    tour.state[0].logged += 1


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
    for entry in range(tour.state[0].logged - 1, kept - 1, -1):
        _flip(tour, tour.log[entry, 0], tour.log[entry, 1])
    tour.state[0].logged = kept


@inlined
def enqueue(tour: Tour, node: int, neighbor: int) -> None:
    """Make a node active, for its new edge to this neighbour."""
    if tour.pending[node] == IDLE:
        tail = wrap(tour.state[0].head + tour.state[0].waiting, len(tour.queue))
        tour.queue[tail], tour.pending[node] = node, neighbor
        tour.state[0].waiting += 1
    elif tour.pending[node] != neighbor:
        tour.pending[node] = BOTH


@inlined
def dequeue(tour: Tour) -> tuple[int, int]:
    """Take the node that has waited longest, and what was pending for it."""
    node = tour.queue[tour.state[0].head]
    pending, tour.pending[node] = tour.pending[node], IDLE
    tour.state[0].head = wrap(tour.state[0].head + 1, len(tour.queue))
    tour.state[0].waiting -= 1
    return node, pending
