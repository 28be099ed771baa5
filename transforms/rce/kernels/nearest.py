"""Nearest-neighbour search by branch and bound, to the surfaces of spheres."""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import (
    Codes,
    Flags,
    Floats,
    Ints,
)
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, non_literal
from tidyverbs.core.kernels.simd import Vector, store
from tidyverbs.rce.kernels.bvh import BVH
from tidyverbs.rce.kernels.distance import distance
from tidyverbs.rce.kernels.float32_filter import (
    MAX_NARROW_AXES,
    MAX_RADIUS,
    MIN_MARGIN,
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


class NearestQuery(NamedTuple):
    """The points, what each may match, and the best match so far."""

    points: Floats
    projected: Singles
    slack: Floats
    own: Codes
    """The class to pass over."""
    allowed: Flags
    """Points x classes, or empty to allow all."""
    gap: Floats
    code: Codes


class Frontier(NamedTuple):
    """What a tile's points still look for."""

    own: Singles
    bound: Singles
    """The projected gap within which each might still do better, before slack."""
    branch_gaps: Singles


@no_alloc_kernel
def find_nearest(
    tree: BVH, query: NearestQuery, order: Ints, tile: Tile, front: Frontier
) -> None:
    """Search for the points in `order`. The stack holds `32 * node + lane`."""
    for start in range(0, len(order), WIDTH):
        rows = order[start : start + WIDTH]
        fill_tile(tree.projection, query.points, rows, tile)
        for lane in range(len(rows)):
            front.own[lane] = query.own[rows[lane]]
            front.bound[lane] = _bound(tree, query, rows[lane])
        in_use = (1 << len(rows)) - 1
        node, active = len(tree.masks) - 1, in_use
        depth = non_literal(0)
        while active:
            if node < len(tree.inner):
                _try_leaf(tree, node, active, query, rows, tile, front)
            else:
                depth = _push_branches(tree, node, active, tile, front, depth)
            active = 0
            while depth and not active:  # the next branch that can help some point
                depth -= 1
                parent, lane = tile.stack[depth] >> 5, tile.stack[depth] & 31
                node = tree.children[parent] + lane
                low, high = tree.lows[parent, :, lane], tree.highs[parent, :, lane]
                reach = load(front.bound, 0) + splat(tree.outer[parent, lane])
                active = _within(
                    box_squares(tile.points, tile.points, low, high), reach
                )
                active &= load(front.own, 0) != splat(tree.labels[parent, lane])
                active &= in_use


@inlined
def _push_branches(
    tree: BVH, node: int, active: int, tile: Tile, front: Frontier, depth: int
) -> int:
    """Stack the branches that the `active` points may need, the nearest on top."""
    widest = front.bound[trailing_zeros(active)]
    while active:
        bound, active = front.bound[trailing_zeros(active)], active & (active - 1)
        widest = bound if bound > widest else widest
    gap = box_squares(tree.lows[node], tree.highs[node], tile.box[0], tile.box[1])
    near = _within(gap, splat(widest) + load(tree.outer, node)) & tree.masks[node]
    store(front.branch_gaps, 0, gap)
    left, top = near, depth
    while left:
        lane, left = trailing_zeros(left), left & (left - 1)
        this = splat(front.branch_gaps[lane])
        earlier_ties = ~(gap != this) & ((1 << lane) - 1)
        rank = popcount(near & ((this < gap) | earlier_ties))
        tile.stack[depth + rank], top = node * WIDTH + lane, top + 1
    return top


@inlined
def _try_leaf(
    tree: BVH,
    leaf: int,
    active: int,
    query: NearestQuery,
    rows: Ints,
    tile: Tile,
    front: Frontier,
) -> None:
    wide = query.points.shape[1] > MAX_NARROW_AXES
    if wide:
        fill_products(tree.lows[leaf], query.projected, rows, active, tile.products)
    while active:
        lane, active = trailing_zeros(active), active & (active - 1)
        row, left = int(rows[lane]), tree.masks[leaf]
        reach = load(tree.outer, leaf) + splat(query.slack[row])
        if wide:
            norms = load(tree.norms, leaf) + splat(tile.norms[lane])
            least, _ = square_bounds(tree.projection, load(tile.products, lane), norms)
            if not _within(least, splat(front.bound[lane]) + reach):
                continue
        square = squares(tree.lows, leaf, query.projected, row)
        while True:
            left &= _within(square, splat(front.bound[lane]) + reach)
            if left:
                left &= load(tree.labels, leaf) != splat(front.own[lane])
            if not left:
                break
            sphere, left = leaf * WIDTH + trailing_zeros(left), left & (left - 1)
            code = tree.codes[sphere]
            if len(query.allowed) and not query.allowed[row, code]:
                continue
            gap = distance(query.points, row, tree.centres, sphere) - tree.radii[sphere]
            if gap < query.gap[row] or (
                gap == query.gap[row] and code < query.code[row]
            ):
                query.gap[row], query.code[row] = gap, code
                front.bound[lane] = _bound(tree, query, row)


@inlined
def _bound(tree: BVH, query: NearestQuery, row: int) -> float:
    gap: float = query.gap[row] * tree.projection.scale
    gap = (
        gap if gap > -MAX_RADIUS / 10 else -MAX_RADIUS / 10
    )  # so it cannot cancel MAX_RADIUS
    bound: float = gap + abs(gap) * tree.projection.error + MIN_MARGIN
    return bound


@inlined
def _within(square: Vector, reach: Vector) -> int:
    bits: int = square < reach * max(reach, splat(0.0))
    return bits
