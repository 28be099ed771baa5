"""Stabbing queries: find the spheres that hold each point, 32 points at a time."""

from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, non_literal
from tidyverbs.rce.kernels.bvh import BVH, Wide, enter_frame, highs_of
from tidyverbs.rce.kernels.counts import Counts, add_counts, write_counts
from tidyverbs.rce.kernels.distance import distances, nearly_within
from tidyverbs.rce.kernels.int16_filter import multiply, quantize, square_bounds
from tidyverbs.rce.kernels.tiles import (
    WIDTH,
    Batch,
    Tile,
    box_squares,
    corner_squares,
    enclose,
    fill_tile,
    squares,
)
from tidyverbs.rce.kernels.weights import (
    Weights,
    add_dense_weights,
    add_weights,
    start_weights,
    write_weights,
)


@no_alloc_kernel
def stab(
    tree: BVH,
    wide: Wide,
    batch: Batch,
    first: int,
    stop: int,
    tile: Tile,
    counts: Counts | None,
    weights: Weights | None,
) -> None:
    """Count the hits in some tiles of a batch, or weigh them. The other is None."""
    for start in range(first, stop, WIDTH):
        count = fill_tile(tile, batch, start)
        if weights is not None:
            start_weights(tile, count, weights)
        tile.stack[0], depth, frame = len(tree.masks) - 1, 1, -1
        while depth:
            depth -= 1
            node = tile.stack[depth]
            if node >= tree.leaves:
                near = _near_children(tree, node, tile)
                while near:
                    tile.stack[depth] = tree.children[node] + trailing_zeros(near)
                    depth, near = depth + 1, near & (near - 1)
                continue
            if tree.frames[node] != frame:
                frame, points = tree.frames[node], tile.projected
                norms = enter_frame(tree, node, tile.points, points)
                if wide is not None:
                    quantize(points, norms, tile.pairs, tile.sizes)
                else:
                    enclose(
                        points,
                        points,
                        tile.projected_low,
                        tile.projected_high,
                        non_literal(0),
                    )
            if wide is not None:
                whole, (hit, doubtful) = (
                    non_literal(0),
                    _test_by_products(tree, node, tile),
                )
            else:
                hit, (whole, doubtful) = 0, _test_by_box(tree, node, tile)
            hit |= _test_pairs(tree, node, doubtful, tile)
            if counts is not None:
                add_counts(tree, node, hit, whole, tile, counts)
            if weights is not None:
                if wide is None and not len(weights.ratios):
                    add_dense_weights(tree, node, hit | whole, whole, tile, weights)
                else:
                    add_weights(tree, node, hit | whole, whole, tile, weights)
        if counts is not None:
            write_counts(tile, count, counts)
        if weights is not None:
            write_weights(tile, count, weights)


@inlined
def _near_children(tree: BVH, node: int, tile: Tile) -> int:
    """Give the children whose spheres could hold a point of the tile's box."""
    lows, highs, radii = tree.corners[node], highs_of(tree, node), tree.radii[node]
    gaps = box_squares(lows, highs, tile.low, tile.high, non_literal(0), 1.0)
    near: int = tree.masks[node] & nearly_within(gaps, radii, len(lows))
    if near & ~(gaps < radii * radii * 0.999):  # a tie, as from a fill value, is no hit
        near &= distances(lows, highs, tile.low, tile.high, non_literal(0)) < radii
    return near


@inlined
def _test_by_box(tree: BVH, leaf: int, tile: Tile) -> tuple[int, int]:
    """Give the spheres that hold the tile's whole box, and those that may hold part."""
    centres, low, high = tree.projected[leaf], tile.projected_low, tile.projected_high
    inner, outer = tree.inner[leaf], tree.outer[leaf]
    gaps = box_squares(centres, centres, low, high, non_literal(0), 1.0)
    near = tree.masks[leaf] & (gaps < outer * outer)
    whole = near & (corner_squares(centres, low, high) < inner * inner)
    return whole, near ^ whole


@inlined
def _test_by_products(tree: BVH, leaf: int, tile: Tile) -> tuple[int, int]:
    """Give the spheres whose `held` points dot products settle, and those in doubt."""
    multiply(tile, tree.pairs[leaf])
    hit = doubtful = 0
    for lane in range(popcount(tree.masks[leaf])):
        least, most = square_bounds(tile, tree.sizes[leaf], lane)
        outer = tree.outer[leaf, lane]
        possible = least < outer * outer
        if possible:
            inner = tree.inner[leaf, lane]
            tile.held[lane] = certain = most < inner * inner
            hit |= (certain == possible) << lane
            doubtful |= (certain != possible) << lane
    return hit, doubtful


@inlined
def _test_pairs(tree: BVH, leaf: int, doubtful: int, tile: Tile) -> int:
    """Find the points that each `doubtful` sphere holds. Give those that hold any."""
    hit, centres = 0, tree.corners[leaf]
    while doubtful:
        lane, doubtful = trailing_zeros(doubtful), doubtful & (doubtful - 1)
        square = squares(tile.projected, tree.projected[leaf], lane)
        inner, outer = tree.inner[leaf, lane], tree.outer[leaf, lane]
        held = square < inner * inner
        if held != (square < outer * outer):
            exact = distances(tile.points, tile.points, centres, centres, lane)
            held = exact < tree.radii[leaf, lane]
        tile.held[lane] = held
        hit |= (held != 0) << lane
    return hit
