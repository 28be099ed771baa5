"""Stabbing queries: count the spheres of each class that hold each point."""

import math
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import (
    Codes,
    Floats,
    Ints,
)
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.core.kernels.simd import Vector, store, where
from tidyverbs.rce.kernels.bvh import BVH
from tidyverbs.rce.kernels.distance import distance
from tidyverbs.rce.kernels.float32_filter import (
    CLIP,
    MAX_NARROW_AXES,
    fill_tile,
    square_bounds,
)
from tidyverbs.rce.kernels.tiles import (
    WIDTH,
    Tile,
    box_squares,
    corner_squares,
    fill_products,
    load,
    splat,
    squares,
)

UNDECIDED = ("ambiguous", "unknown", "missing")
"""The decisions that follow the classes' own codes."""

_LANES = np.arange(WIDTH)


class Hits(NamedTuple):
    """Some points' hits, and the decisions that follow from them."""

    hits: Codes
    """Classes x points. A point that is not finite has none."""
    decisions: Codes
    """A class's code, or the number of classes plus a place in `UNDECIDED`."""


class Tally(NamedTuple):
    """A tile's hits so far."""

    hits: Codes
    """For each class and lane."""
    shared: Codes
    """For each class, the spheres that hold the whole box."""
    spare: Codes


@no_alloc_kernel
def count_hits(
    tree: BVH,
    points: Floats,
    order: Ints,
    exclusive: bool,
    tile: Tile,
    tally: Tally,
    found: Hits,
) -> None:
    """Count and decide the points in `order`. If `exclusive`, any second class ties."""
    stack, leaves = tile.stack, len(tree.inner)
    for start in range(0, len(order), WIDTH):
        rows = order[start : start + WIDTH]
        fill_tile(tree.projection, points, rows, tile)
        stack[0], depth = len(tree.masks) - 1, 1
        while depth:
            depth -= 1
            node = stack[depth]
            near = tree.masks[node]
            if node >= leaves or points.shape[1] <= MAX_NARROW_AXES:
                reach = load(tree.outer, node)
                highs = tree.lows[node] if node < leaves else tree.highs[node]
                gap = box_squares(tree.lows[node], highs, tile.box[0], tile.box[1])
                near &= gap < reach * reach
            if near and node < leaves:
                if points.shape[1] > MAX_NARROW_AXES:
                    near = _count_by_products(tree, node, near, tile, tally)
                else:
                    near = _count_enclosing(tree, node, near, tile, tally)
                _count_each(tree, node, near, points, rows, tile, tally)
                continue
            while near:
                stack[depth] = tree.children[node] + trailing_zeros(near)
                depth, near = depth + 1, near & (near - 1)
        _write_out(tally, rows, exclusive, found)
        _mark_missing(tile, points, rows, found)


@inlined
def _write_out(tally: Tally, rows: Ints, exclusive: bool, found: Hits) -> None:
    """Move the tile's hits to their rows, and give each row its decision."""
    ambiguous, adjacent = len(found.hits), _adjacent(rows)
    most = second = leader = splat(0)
    for code in range(len(found.hits)):
        count = load(tally.hits, code) + splat(tally.shared[code])
        _put(count, found.hits[code], rows, adjacent, tally.spare)
        leader = where(most < count, splat(code), leader)
        most, second = max(most, count), max(second, min(most, count))
        store(tally.hits, code, splat(0))
        tally.shared[code] = 0
    decisions = where(
        second < (splat(1) if exclusive else most), leader, splat(ambiguous)
    )
    decisions = where(most < splat(1), splat(ambiguous + 1), decisions)
    _put(decisions, found.decisions, rows, adjacent, tally.spare)


@inlined
def _adjacent(rows: Ints) -> bool:
    """Tell whether these are 32 rows in their own order."""
    apart = len(rows) - WIDTH
    for lane in range(len(rows)):
        apart |= rows[lane] - rows[0] - lane
    return not apart


@inlined
def _put(values: Vector, out: Codes, rows: Ints, adjacent: bool, spare: Codes) -> None:
    if adjacent:
        store(out[rows[0] :], 0, values)
        return
    store(spare, 0, values)
    for lane in range(len(rows)):
        out[np.uint64(rows[lane])] = spare[lane]


@inlined
def _mark_missing(tile: Tile, points: Floats, rows: Ints, found: Hits) -> None:
    clipped = (splat(CLIP * CLIP / 2) < load(tile.norms, 0)) & ((1 << len(rows)) - 1)
    while clipped:
        row, clipped = rows[trailing_zeros(clipped)], clipped & (clipped - 1)
        for axis in range(points.shape[1]):
            if not math.isfinite(points[row, axis]):
                found.decisions[row] = len(found.hits) + 2


@inlined
def _count_by_products(
    tree: BVH, leaf: int, near: int, tile: Tile, tally: Tally
) -> int:
    """Count the spheres for which products leave no doubt, and give the others."""
    first, left = leaf * WIDTH, 0
    fill_products(tile.points, tree.projected[first:], _LANES, near, tile.products)
    while near:
        lane, near = trailing_zeros(near), near & (near - 1)
        norms = load(tile.norms, 0) + splat(tree.norms[first + lane])
        least, most = square_bounds(tree.projection, load(tile.products, lane), norms)
        possible = least < splat(tree.outer[leaf, lane] * tree.outer[leaf, lane])
        if possible:
            inner = splat(tree.inner[leaf, lane] * tree.inner[leaf, lane])
            certain = most < inner
            if certain == possible:
                _add_hits(tally, tree.codes[first + lane], certain)
            else:
                left |= 1 << lane
    return left


@inlined
def _count_enclosing(tree: BVH, leaf: int, near: int, tile: Tile, tally: Tally) -> int:
    """Count the spheres that hold the tile's whole box, and give the others."""
    sure = load(tree.inner, leaf)
    whole: int = near & (
        corner_squares(tree.lows[leaf], tile.box[0], tile.box[1]) < sure * sure
    )
    near ^= whole
    while whole:  # one class at a time
        lane = trailing_zeros(whole)
        others = whole & (load(tree.labels, leaf) != splat(tree.labels[leaf, lane]))
        tally.shared[tree.codes[leaf * WIDTH + lane]] += popcount(whole ^ others)
        whole = others
    return near


@inlined
def _count_each(
    tree: BVH,
    leaf: int,
    near: int,
    points: Floats,
    rows: Ints,
    tile: Tile,
    tally: Tally,
) -> None:
    """Count the spheres point by point, and measure exactly wherever there is doubt."""
    while near:
        lane, near = trailing_zeros(near), near & (near - 1)
        sphere = leaf * WIDTH + lane
        square = squares(tile.points, 0, tree.projected, sphere)
        inner = splat(tree.inner[leaf, lane] * tree.inner[leaf, lane])
        outer = splat(tree.outer[leaf, lane] * tree.outer[leaf, lane])
        code = tree.codes[sphere]
        _add_hits(tally, code, square < inner)
        doubtful = ((square < outer) ^ (square < inner)) & ((1 << len(rows)) - 1)
        while doubtful:
            lane, doubtful = trailing_zeros(doubtful), doubtful & (doubtful - 1)
            exact = distance(points, int(rows[lane]), tree.centres, sphere)
            tally.hits[code, lane] += exact < tree.radii[sphere]


@inlined
def _add_hits(tally: Tally, code: int, held: int) -> None:
    counts = load(tally.hits, code)
    store(tally.hits, code, where(held, counts + splat(1), counts))
