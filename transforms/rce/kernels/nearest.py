"""k-nearest-neighbour search by branch and bound, to the surfaces of spheres.

A gap is the distance to a sphere's centre, less its radius.
"""

import math
from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, non_literal
from tidyverbs.core.kernels.simd import Vector, reduce_max, reduce_min, where
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.rce.kernels.bvh import BVH, MIXED, Wide, enter_frame, highs_of
from tidyverbs.rce.kernels.distance import distance, distances, nearly_within
from tidyverbs.rce.kernels.float32_filter import gap_bound
from tidyverbs.rce.kernels.int16_filter import multiply, quantize, square_bounds
from tidyverbs.rce.kernels.tiles import (
    WIDTH,
    Batch,
    CodeLanes,
    FloatLanes,
    SingleLanes,
    Tile,
    fill_tile,
    squares,
)

_NO_CLASS = MIXED - 1
_TIE_BREAK = 0.02


@dataclass(frozen=True)
class Query(Struct):
    """What each point may match, and the results."""

    skipped: Codes
    """The class that each point may not match, or empty."""
    allowed: Flags
    """Points x classes, or empty to allow all."""
    within: float
    """The gap that a sphere must beat."""
    ranks: Ints
    gaps: Floats
    """Points x ranks."""
    codes: Codes
    """With `allowed`, the nearest sphere's class, and the first of any that tie."""


@dataclass(frozen=True)
class Matches(Struct):
    """A tile's best matches so far. All but `least` have one row of lanes."""

    least: Floats
    """Lanes x k: the least gaps, the greatest first."""
    worst: FloatLanes
    """The greatest of those."""
    bounds: SingleLanes
    """The same, projected."""
    winners: CodeLanes
    skipped: CodeLanes
    keys: FloatLanes
    """Working space to sort a node's children by."""


def new_matches(k: int) -> Matches:
    """Allocate room for each point's `k` least gaps."""
    types = np.float64, np.float32, np.int32, np.int32, np.float64
    return Matches(np.empty((WIDTH, k)), *(np.empty((1, WIDTH), t) for t in types))


@no_alloc_kernel
def find_nearest(
    tree: BVH,
    wide: Wide,
    batch: Batch,
    first: int,
    stop: int,
    tile: Tile,
    query: Query,
    best: Matches,
) -> None:
    """Search for some tiles of a batch. The stack holds `32 * parent + lane`."""
    for start in range(first, stop, WIDTH):
        count = fill_tile(tile, batch, start)
        _start_matches(tile, count, query, best)
        node, active, depth, frame = len(tree.masks) - 1, -1, non_literal(0), -1
        while active:
            if node >= tree.leaves:
                depth = _push_children(tree, node, tile, active, best, depth)
            else:
                if tree.frames[node] != frame:
                    frame = tree.frames[node]
                    norms = enter_frame(tree, node, tile.points, tile.projected)
                    if wide is not None:
                        quantize(tile.projected, norms, tile.pairs, tile.sizes)
                _set_bounds(tree.scales[node], len(tile.points), best)
                if wide is not None:
                    active &= _near_by_products(tree, node, tile, best)
                active = _near_in_float32(tree, node, tile, active, best)
                while active:
                    lane, active = trailing_zeros(active), active & (active - 1)
                    _search_leaf(tree, node, tile, lane, query.allowed, best)
            active = 0
            while depth and not active:  # the next node that can help some point
                depth -= 1
                parent, lane = tile.stack[depth] >> 5, tile.stack[depth] & 31
                node = tree.children[parent] + lane
                active = _near_points(tree, parent, lane, tile.points, best)
        _write_matches(tile, count, query, best)


@inlined
def _start_matches(tile: Tile, count: int, query: Query, best: Matches) -> None:
    best.worst[0], best.winners[0], best.skipped[0] = -math.inf, 0, _NO_CLASS
    for lane in range(count):
        for place in range(best.least.shape[1]):
            best.least[lane, place] = query.within
        best.worst[0, lane] = query.within
        if len(query.skipped):
            best.skipped[0, lane] = query.skipped[tile.rows[lane]]


@inlined
def _write_matches(tile: Tile, count: int, query: Query, best: Matches) -> None:
    for lane in range(count):
        row, least = tile.rows[lane], best.least[lane]
        query.codes[row] = best.winners[0, lane]
        for place in range(len(query.ranks)):
            query.gaps[row, place] = least[len(least) - query.ranks[place]]


@inlined
def _push_children(
    tree: BVH, node: int, tile: Tile, active: int, best: Matches, depth: int
) -> int:
    """Stack the children that are near the tile's box, the nearest on top.

    Those that it overlaps go by their distance from one of the `active` points, since
    a tile may hold the rows of two clusters. Give the stack's new depth.
    """
    lows, highs = tree.corners[node], highs_of(tree, node)
    keys = distances(lows, highs, tile.low, tile.high, non_literal(0))
    far = reduce_max(best.worst[0]) < keys - tree.radii[node]
    left = near = tree.masks[node] & ~far
    for axis in range(len(lows)):
        step = (lows[axis] + highs[axis]) * 0.5 - tile.points[
            axis, trailing_zeros(active)
        ]
        keys = keys + max(step, 0.0 - step) * _TIE_BREAK
    best.keys[0] = keys
    while left:
        lane, left = trailing_zeros(left), left & (left - 1)
        key = best.keys[0, lane]
        below = (key < keys) | ~(keys != key) & (1 << lane) - 1
        tile.stack[depth + popcount(near & below)] = node * WIDTH + lane
    deeper: int = depth + popcount(near)
    return deeper


@inlined
def _near_points(
    tree: BVH, parent: int, lane: int, points: FloatLanes, best: Matches
) -> int:
    """Give the points whose matches a child could improve.

    From as far as a fill value all gaps are equal, so a branch is ruled out by a tie.
    A leaf is not worth the square roots that tell one.
    """
    code, radius = tree.codes[parent, lane], tree.radii[parent, lane]
    low, high = tree.corners[parent], highs_of(tree, parent)
    near: int = best.skipped[0] != code
    if near and tree.children[parent] >= tree.leaves:
        gaps = distances(points, points, low, high, lane) - radius
        wins_ties = (code if code > 0 else 0) < best.winners[0]
        near &= _improving(gaps, best.worst[0], wins_ties)
    elif near:
        total = 0.0
        for axis in range(len(points)):
            nearest = min(max(points[axis], low[axis, lane]), high[axis, lane])
            total = total + (points[axis] - nearest) * (points[axis] - nearest)
        reach = best.worst[0] + radius * (1 + 2.0**-50)
        near &= nearly_within(total, reach, len(points))
    return near


@inlined
def _set_bounds(scale: float, axes: int, best: Matches) -> None:
    for lane in range(WIDTH):
        best.bounds[0, lane] = gap_bound(best.worst[0, lane] * scale, axes)


@inlined
def _near_by_products(tree: BVH, leaf: int, tile: Tile, best: Matches) -> int:
    """Give the points for which dot products do not rule out the whole leaf."""
    multiply(tile, tree.pairs[leaf])
    near = 0
    for sphere in range(popcount(tree.masks[leaf])):
        least, _ = square_bounds(tile, tree.sizes[leaf], sphere)
        within = _within(least, best.bounds[0] + tree.outer[leaf, sphere])
        if within:
            near |= within & (best.skipped[0] != tree.codes[leaf, sphere])
    return near


@inlined
def _near_in_float32(
    tree: BVH, leaf: int, tile: Tile, active: int, best: Matches
) -> int:
    """Keep the points for which Float32 does not. No branch depends on a distance."""
    kept = 0
    while active:
        lane, active = trailing_zeros(active), active & (active - 1)
        square = squares(tree.projected[leaf], tile.projected, lane)
        near = _within(square, tree.outer[leaf] + best.bounds[0, lane])
        kept |= (near & (tree.codes[leaf] != best.skipped[0, lane]) != 0) << lane
    return kept


@inlined
def _search_leaf(
    tree: BVH, leaf: int, tile: Tile, lane: int, allowed: Flags, best: Matches
) -> None:
    """Try a leaf's spheres for the point in one lane."""
    points, centres, wasted = tile.points, tree.corners[leaf], 0
    square = squares(tree.projected[leaf], tile.projected, lane)
    left = others = tree.masks[leaf] & (tree.codes[leaf] != best.skipped[0, lane])
    while True:
        worst, winner = best.worst[0, lane], best.winners[0, lane]
        bound = gap_bound(worst * tree.scales[leaf], len(points))
        left &= _within(square, tree.outer[leaf] + bound)
        if not left:
            return
        sphere = trailing_zeros(left)
        if left == others:  # none is ruled out, so begin with the nearest centre
            nearest = reduce_min(where(left, square, square + math.inf))
            sphere = trailing_zeros(left & ~(square != nearest))
        left, code = left ^ (1 << sphere), tree.codes[leaf, sphere]
        if len(allowed) and not allowed[tile.rows[lane], code]:
            continue
        gap = distance(points, lane, centres, sphere) - tree.radii[leaf, sphere]
        if gap < worst or (gap == worst and code < winner):
            best.worst[0, lane] = _insert(best.least[lane], gap)
            best.winners[0, lane] = code if len(allowed) else 0
            continue
        wasted += 1
        if wasted == 1 and left:  # Float32 cannot tell these apart, as from far away
            gaps = distances(centres, centres, points, points, lane) - tree.radii[leaf]
            left &= _improving(gaps, worst, tree.codes[leaf] < winner)


@inlined
def _insert(falling: Floats, value: float) -> float:
    """Put a value into a sorted array in place of its greatest, and give the new one.

    It has no branch and vectorises, so for any usual k it is quicker than a heap.
    """
    last = len(falling) - 1
    for place in range(last):
        here, after = falling[place], falling[place + 1]
        here = here if here < value else value
        falling[place] = after if after > here else here
    falling[last] = falling[last] if falling[last] < value else value
    greatest: float = falling[0]
    return greatest


@inlined
def _improving(gaps: Vector, worst: Vector, wins_ties: int) -> int:
    bits: int = (gaps < worst) | wins_ties & ~(gaps != worst)
    return bits


@inlined
def _within(square: Vector, reach: Vector) -> int:
    bits: int = square < reach * max(reach, 0.0)
    return bits
