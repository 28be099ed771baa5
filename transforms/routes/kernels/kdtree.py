"""A k-d tree that finds the nearest points, in any direction or within one quadrant.

SciPy's tree has no search by quadrant, which is what links one cluster to the next.
"""

from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, inner, no_alloc_kernel, non_literal
from tidyverbs.core.kernels.structs import Struct

LEAF = 8
QUADRANTS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


@dataclass(frozen=True)
class KdTree(Struct):
    """Points in nested halves. The root is node 1; node i holds 2i and 2i + 1."""

    points: Floats
    """The points, leaf after leaf."""
    ids: Ints
    """The number that each of them came with."""
    spans: Ints
    """Where each node's points start and stop."""
    boxes: Floats
    """Each node's lowest and highest corner."""

    def nearest(
        self, queries: Floats, count: int, quadrant: tuple[int, int] = (0, 0)
    ) -> Ints:
        """List the `count` points nearest each query, and -1 where they run out.

        `quadrant` gives the signs that the first two coordinates' offsets must have.
        """
        found = np.full((len(queries), count), -1)
        squares = np.full(found.shape, np.inf)
        stack = np.empty(64, np.int64)
        _search(self, _Queries(queries, *quadrant, found, squares, stack))
        return found


@dataclass(frozen=True)
class _Queries(Struct):
    points: Floats
    east: int
    north: int
    found: Ints
    squares: Floats
    """The squared distances to those found."""
    stack: Ints


def build_kdtree(points: Floats) -> KdTree:
    """Build the tree of one or more points with three coordinates."""
    nodes = 2 << ((len(points) - 1) // LEAF).bit_length()
    spans = np.full((nodes, 2), (0, len(points)))
    tree = KdTree(points.copy(), np.arange(len(points)), spans, np.empty((nodes, 2, 3)))
    _split(tree)
    return tree


@no_alloc_kernel
def _split(tree: KdTree) -> None:
    points, spans, boxes = tree.points, tree.spans, tree.boxes
    for node in range(1, len(spans)):
        start, stop = spans[node, 0], spans[node, 1]
        widest, width = 0, -1.0
        for axis in range(3):
            low, high = np.inf, -np.inf
            for i in range(start, stop):
                low, high = min(low, points[i, axis]), max(high, points[i, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
            if high - low > width:
                widest, width = axis, high - low
        if 2 * node < len(spans):
            middle = (start + stop) // 2
            _select(tree, start, middle, stop - 1, non_literal(widest))
            spans[2 * node, 0], spans[2 * node, 1] = start, middle
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, stop


@inner
def _select(tree: KdTree, low: int, middle: int, high: int, axis: int) -> None:
    """Move the smaller points to before `middle`, by quickselect."""
    points, ids = tree.points, tree.ids
    while low < high:
        # A scattered pivot keeps this linear for points that rise and then fall.
        pivot = points[low + (high * 2654435761 + low) % (high - low + 1), axis]
        i, j = low, high
        while i <= j:
            while points[i, axis] < pivot:
                i += 1
            while points[j, axis] > pivot:
                j -= 1
            if i <= j:
                ids[i], ids[j] = ids[j], ids[i]
                for k in range(3):
                    points[i, k], points[j, k] = points[j, k], points[i, k]
                i, j = i + 1, j - 1
        if j < middle:
            low = i
        if middle < i:
            high = j


@inlined
def _gap(boxes: Floats, node: int, query: Floats) -> float:
    """Give the squared distance from a point to a node's box."""
    square = 0.0
    for axis in range(3):
        below, above = boxes[node, 0, axis], boxes[node, 1, axis]
        gap = max(max(below - query[axis], query[axis] - above), 0.0)
        square += gap * gap
    return square


@inlined
def _outside(x: float, y: float, east: int, north: int) -> bool:
    return east != 0 and (east * x <= 0 or north * y <= 0)


@no_alloc_kernel
def _search(tree: KdTree, queries: _Queries) -> None:
    points, ids, spans, boxes = tree.points, tree.ids, tree.spans, tree.boxes
    found, squares, stack = queries.found, queries.squares, queries.stack
    east, north = queries.east, queries.north
    last = found.shape[1] - 1
    for q in range(len(found)):
        query = queries.points[q]
        stack[0], size = 1, 1
        while size:
            size -= 1
            node = stack[size]
            x = boxes[node, int(east > 0), 0] - query[0]
            y = boxes[node, int(north > 0), 1] - query[1]
            too_far = _gap(boxes, node, query) >= squares[q, last]
            if too_far or _outside(x, y, east, north):
                continue
            if 2 * node < len(spans):
                left = 2 * node
                nearer = left + (
                    _gap(boxes, left + 1, query) < _gap(boxes, left, query)
                )
                stack[size], stack[size + 1] = nearer ^ 1, nearer
                size += 2
                continue
            for i in range(spans[node, 0], spans[node, 1]):
                x, y = points[i, 0] - query[0], points[i, 1] - query[1]
                z = points[i, 2] - query[2]
                square, k = x * x + y * y + z * z, last
                if square < squares[q, last] and not _outside(x, y, east, north):
                    while k and squares[q, k - 1] > square:
                        squares[q, k], found[q, k] = squares[q, k - 1], found[q, k - 1]
                        k -= 1
                    squares[q, k], found[q, k] = square, ids[i]
