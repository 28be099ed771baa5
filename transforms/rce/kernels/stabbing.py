"""Stabbing queries: find the spheres that hold each point, 32 points at a time."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.intrinsics import trailing_zeros
from tidyverbs.core.kernels.jit import inlined, inner, no_alloc_kernel, non_literal
from tidyverbs.rce.kernels.bvh import BVH
from tidyverbs.rce.kernels.counts import Counts, add_counts, add_enclosing, write_counts
from tidyverbs.rce.kernels.distance import MAX_DOUBTS, box_distance, distance
from tidyverbs.rce.kernels.float32_filter import (
    MAX_NARROW_AXES,
    fill_tile,
    square_bounds,
)
from tidyverbs.rce.kernels.tiles import (
    WIDTH,
    Tile,
    box_squares,
    fill_products,
    load,
    splat,
    squares,
)
from tidyverbs.rce.kernels.weights import (
    Weights,
    add_weights,
    start_weights,
    write_weights,
)

_LANES = np.arange(WIDTH)


@no_alloc_kernel
def stab(
    tree: BVH,
    points: Floats,
    order: Ints,
    tile: Tile,
    counts: Counts | None,
    weights: Weights | None,
) -> None:
    """Count the hits of the points in `order`, or weigh them.

    One of `counts` and `weights` is None, and its branches are never compiled.
    """
    stack, leaves, wide = tile.stack, len(tree.inner), points.shape[1] > MAX_NARROW_AXES
    for start in range(0, len(order), WIDTH):
        rows = order[start : start + WIDTH]
        fill_tile(tree.projection, points, rows, tile)
        if weights is not None:
            start_weights(points, rows, weights)
        stack[0], depth, doubts = len(tree.masks) - 1, 1, 0
        while depth:
            depth -= 1
            node = stack[depth]
            near = tree.masks[node]
            if node >= leaves or not wide:
                outer = load(tree.outer, node)
                highs = tree.lows[node] if node < leaves else tree.highs[node]
                gap = box_squares(tree.lows[node], highs, tile.box[0], tile.box[1])
                near &= gap < outer * outer
            if not near or (
                doubts > MAX_DOUBTS
                and not _reaches(tree, node, points, rows, tile.spot)
            ):
                continue
            if node >= leaves:
                while near:
                    stack[depth] = tree.children[node] + trailing_zeros(near)
                    depth, near = depth + 1, near & (near - 1)
                continue
            hit = 0
            if wide:
                hit, near = _test_by_products(tree, node, near, tile)
            elif counts is not None:
                near = add_enclosing(tree, node, near, tile, counts)
            more, measured = _test_each(tree, node, near, points, rows, tile)
            doubts += measured
            if counts is not None:
                add_counts(tree, node, hit | more, tile, counts)
            if weights is not None:
                add_weights(tree, node, hit | more, tile, weights)
        if counts is not None:
            write_counts(points, rows, tile, counts)
        if weights is not None:
            write_weights(rows, weights)


@inner
def _reaches(tree: BVH, node: int, points: Floats, rows: Ints, spot: Floats) -> bool:
    """Tell, in Float64, whether a sphere below the node could hold any of the rows."""
    for lane in range(len(rows)):
        if box_distance(tree, node, points, rows[lane], spot) < tree.max_radii[node]:
            return True
    return False


@inlined
def _test_by_products(tree: BVH, leaf: int, near: int, tile: Tile) -> tuple[int, int]:
    """Give the spheres whose `tile.held` dot products settle, and those in doubt."""
    first, hit, left = leaf * WIDTH, 0, 0
    fill_products(tile.points, tree.projected[first:], _LANES, near, tile.products)
    while near:
        lane, near = trailing_zeros(near), near & (near - 1)
        norms = load(tile.norms, 0) + splat(tree.norms[first + lane])
        least, most = square_bounds(tree.projection, load(tile.products, lane), norms)
        possible = least < splat(tree.outer[leaf, lane] * tree.outer[leaf, lane])
        if possible:
            certain = most < splat(tree.inner[leaf, lane] * tree.inner[leaf, lane])
            tile.held[lane] = certain
            hit |= (certain == possible) << lane
            left |= (certain != possible) << lane
    return hit, left


@inlined
def _test_each(
    tree: BVH, leaf: int, near: int, points: Floats, rows: Ints, tile: Tile
) -> tuple[int, int]:
    """Fill `tile.held`. Give the spheres that hit, and a count of exact distances."""
    hit = measured = 0
    while near:
        lane, near = trailing_zeros(near), near & (near - 1)
        sphere = leaf * WIDTH + lane
        square = squares(tile.points, non_literal(0), tree.projected, sphere)
        held = square < splat(tree.outer[leaf, lane] * tree.outer[leaf, lane])
        doubtful = held ^ (
            square < splat(tree.inner[leaf, lane] * tree.inner[leaf, lane])
        )
        doubtful &= (1 << len(rows)) - 1
        while doubtful:
            point, doubtful = trailing_zeros(doubtful), doubtful & (doubtful - 1)
            exact = distance(points, rows[point], tree.centres, sphere)
            held ^= (not exact < tree.radii[sphere]) << point
            measured += 1
        tile.held[lane] = held
        hit |= (held != 0) << lane
    return hit, measured
