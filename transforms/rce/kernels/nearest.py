"""k-nearest-neighbour search by branch and bound, to the surfaces of spheres.

A gap is the distance to a sphere's centre, less its radius.
"""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.core.kernels.intrinsics import trailing_zeros
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, non_literal, single_use
from tidyverbs.core.kernels.simd import Vector
from tidyverbs.rce.kernels.bvh import BVH
from tidyverbs.rce.kernels.distance import MAX_DOUBTS, box_distance, distance
from tidyverbs.rce.kernels.float32_filter import (
    MAX_NARROW_AXES,
    MAX_RADIUS,
    MIN_MARGIN,
    Projection,
    fill_tile,
    square_bounds,
)
from tidyverbs.rce.kernels.tiles import (
    WIDTH,
    Singles,
    Tile,
    box_squares,
    fill_products,
    load,
    splat,
    squares,
)

_MIN_GAP = -MAX_RADIUS / 10
"""Added to `MAX_RADIUS`, it still leaves a radius that holds all points."""


class NearestQuery(NamedTuple):
    """Points in k-d order, what each may match, and its best matches so far."""

    points: Floats
    projected: Singles
    slack: Floats
    own: Singles
    """The class to skip, padded to whole tiles."""
    allowed: Flags
    """Points x classes, or empty to allow all."""
    gaps: Floats
    """Points x k: a max-heap of the least gaps."""
    codes: Codes
    """With `allowed`, the nearest sphere's class, and the first of any that tie."""
    bounds: Singles
    """The projected gap that a sphere must beat, before slack. Padded like `own`."""
    keys: Floats
    """Working space: the gaps by which a node's children are sorted."""


@no_alloc_kernel
def find_nearest(tree: BVH, query: NearestQuery, order: Ints, tile: Tile) -> None:
    """Search for the points in `order`, which counts up from 0.

    The stack holds `32 * parent + lane`.
    """
    for start in range(0, len(order), WIDTH):
        rows = order[start : start + WIDTH]
        fill_tile(tree.projection, query.points, rows, tile)
        for row in range(start, start + len(rows)):
            query.bounds[row] = _bound(tree.projection, query.gaps[row, 0])
        in_use = (1 << len(rows)) - 1
        node, active = len(tree.masks) - 1, in_use
        depth = doubts = non_literal(0)
        while active:
            if node < len(tree.inner):
                doubts += _search_leaf(tree, node, active, query, rows, tile)
            else:
                depth = _push_children(tree, node, active, query, start, tile, depth)
            active = 0
            while depth and not active:  # the next node that can help some point
                depth -= 1
                parent, lane = tile.stack[depth] >> 5, tile.stack[depth] & 31
                node = tree.children[parent] + lane
                low, high = tree.lows[parent, :, lane], tree.highs[parent, :, lane]
                reach = load(query.bounds, start >> 5) + splat(tree.outer[parent, lane])
                active = _within(
                    box_squares(tile.points, tile.points, low, high), reach
                )
                active &= load(query.own, start >> 5) != splat(
                    tree.labels[parent, lane]
                )
                active &= in_use
                if doubts > MAX_DOUBTS:
                    label = tree.labels[parent, lane]
                    active = _still_active(
                        tree, node, label, active, query, start, tile
                    )


@inlined
def _still_active(
    tree: BVH,
    node: int,
    label: float,
    active: int,
    query: NearestQuery,
    start: int,
    tile: Tile,
) -> int:
    """Keep the points that a node could help, judged in Float64."""
    left, least_code = active, label if label > 0 else 0.0
    while left:
        lane, left = trailing_zeros(left), left & (left - 1)
        row = start + lane
        gap = (
            box_distance(tree, node, query.points, row, tile.spot)
            - tree.max_radii[node]
        )
        active ^= (not _improves(query, row, gap, int(least_code))) << lane
    return active


@inlined
def _push_children(
    tree: BVH,
    node: int,
    active: int,
    query: NearestQuery,
    start: int,
    tile: Tile,
    depth: int,
) -> int:
    """Stack the children that the `active` points may need, the nearest on top."""
    row = start + trailing_zeros(active)
    widest = query.bounds[row]
    while active:
        bound, active = (
            query.bounds[start + trailing_zeros(active)],
            active & (active - 1),
        )
        widest = bound if bound > widest else widest
    gap = box_squares(tree.lows[node], tree.highs[node], tile.box[0], tile.box[1])
    near = _within(gap, splat(widest) + load(tree.outer, node)) & tree.masks[node]
    stack, keys, count = tile.stack[depth:], query.keys, 0
    while near:  # an insertion sort, by the gap from the first active point
        lane, near = trailing_zeros(near), near & (near - 1)
        child, place = tree.children[node] + lane, count
        key = (
            box_distance(tree, child, query.points, row, tile.spot)
            - tree.max_radii[child]
        )
        while place and keys[place - 1] < key:
            keys[place], stack[place] = keys[place - 1], stack[place - 1]
            place -= 1
        keys[place], stack[place], count = key, node * WIDTH + lane, count + 1
    return depth + count


@inlined
def _search_leaf(
    tree: BVH, leaf: int, active: int, query: NearestQuery, rows: Ints, tile: Tile
) -> int:
    """Try a leaf's spheres, and count the exact distances that improved nothing."""
    wide, wasted = query.points.shape[1] > MAX_NARROW_AXES, 0
    if wide:
        fill_products(tree.lows[leaf], query.projected, rows, active, tile.products)
    while active:
        lane, active = trailing_zeros(active), active & (active - 1)
        row, left = rows[lane], tree.masks[leaf]
        outer = load(tree.outer, leaf) + splat(query.slack[row])
        if wide:
            norms = load(tree.norms, leaf) + splat(tile.norms[lane])
            least, _ = square_bounds(tree.projection, load(tile.products, lane), norms)
            if not _within(least, splat(query.bounds[row]) + outer):
                continue
        square = squares(tree.lows, leaf, query.projected, row)
        while True:
            left &= _within(square, splat(query.bounds[row]) + outer)
            if left:
                left &= load(tree.labels, leaf) != splat(query.own[row])
            if not left:
                break
            sphere, left = leaf * WIDTH + trailing_zeros(left), left & (left - 1)
            code = tree.codes[sphere]
            if len(query.allowed) and not query.allowed[row, code]:
                continue
            gap = distance(query.points, row, tree.centres, sphere) - tree.radii[sphere]
            if _improves(query, row, gap, int(code)):
                _replace_top(query.gaps[row], gap)
                query.codes[row] = code if len(query.allowed) else 0
                query.bounds[row] = _bound(tree.projection, query.gaps[row, 0])
            else:
                wasted += 1
    return wasted


@inlined
def _improves(query: NearestQuery, row: int, gap: float, code: int) -> bool:
    worst = query.gaps[row, 0]
    return gap < worst or (gap == worst and code < query.codes[row])  # type: ignore[no-any-return]


@single_use
def _replace_top(heap: Floats, value: float) -> None:
    """Put a value in place of a max-heap's greatest, and sift it down."""
    place, child = 0, 1
    while child < len(heap):
        child += heap[child + (child + 1 < len(heap))] > heap[child]
        if heap[child] <= value:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = value


@inlined
def _bound(projection: Projection, gap: float) -> float:
    gap *= projection.scale
    gap = gap if gap > _MIN_GAP else _MIN_GAP
    return gap + abs(gap) * projection.error + MIN_MARGIN


@inlined
def _within(square: Vector, reach: Vector) -> int:
    bits: int = square < reach * max(reach, splat(0.0))
    return bits
