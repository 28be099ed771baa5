"""Counted hits: the spheres of each class that hold a point, and the vote on them."""

import math
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, store, where
from tidyverbs.rce.kernels.bvh import BVH
from tidyverbs.rce.kernels.float32_filter import CLIP
from tidyverbs.rce.kernels.tiles import WIDTH, Tile, corner_squares, load, splat

AMBIGUOUS, UNKNOWN, MISSING = range(3)
"""A decision is a class's code, or the number of classes plus one of these."""


class Counts(NamedTuple):
    """The results for all points, and one tile's counts so far."""

    exclusive: bool
    """Whether any hit of a second class makes a point ambiguous."""
    hits: Codes
    """Classes x points. A point that is not finite has none."""
    decisions: Codes
    sums: Codes
    """Classes x lanes."""
    shared: Codes
    """For each class, the spheres that hold the tile's whole box."""
    spare: Codes


@inlined
def add_enclosing(tree: BVH, leaf: int, near: int, tile: Tile, counts: Counts) -> int:
    """Count the spheres that hold the tile's whole box, and give the others."""
    inner = load(tree.inner, leaf)
    farthest = corner_squares(tree.lows[leaf], tile.box[0], tile.box[1])
    whole: int = near & (farthest < inner * inner)
    near ^= whole
    while whole:  # one class at a time
        lane = trailing_zeros(whole)
        others = whole & (load(tree.labels, leaf) != splat(tree.labels[leaf, lane]))
        counts.shared[tree.codes[leaf * WIDTH + lane]] += popcount(whole ^ others)
        whole = others
    return near


@inlined
def add_counts(tree: BVH, leaf: int, hit: int, tile: Tile, counts: Counts) -> None:
    """Count each `hit` sphere of a leaf for the points that it holds."""
    while hit:
        lane, hit = trailing_zeros(hit), hit & (hit - 1)
        code = tree.codes[leaf * WIDTH + lane]
        sums = load(counts.sums, code)
        store(counts.sums, code, where(tile.held[lane], sums + splat(1), sums))


@inlined
def write_counts(points: Floats, rows: Ints, tile: Tile, counts: Counts) -> None:
    """Move the tile's counts to their rows, and decide each row."""
    classes, adjacent = len(counts.hits), _adjacent(rows)
    most = second = leader = splat(0)
    for code in range(classes):
        count = load(counts.sums, code) + splat(counts.shared[code])
        _put(count, counts.hits[code], rows, adjacent, counts.spare)
        leader = where(most < count, splat(code), leader)
        most, second = max(most, count), max(second, min(most, count))
        store(counts.sums, code, splat(0))
        counts.shared[code] = 0
    clear = second < (splat(1) if counts.exclusive else most)
    decisions = where(clear, leader, splat(classes + AMBIGUOUS))
    decisions = where(most < splat(1), splat(classes + UNKNOWN), decisions)
    _put(decisions, counts.decisions, rows, adjacent, counts.spare)

    clipped = (splat(CLIP * CLIP / 2) < load(tile.norms, 0)) & ((1 << len(rows)) - 1)
    while clipped:
        row, clipped = rows[trailing_zeros(clipped)], clipped & (clipped - 1)
        for axis in range(points.shape[1]):
            if not math.isfinite(points[row, axis]):
                counts.decisions[row] = classes + MISSING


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
