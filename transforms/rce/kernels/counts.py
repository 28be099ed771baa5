"""Counted hits: the spheres of each class that hold a point, and the vote on them."""

import math
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined, single_use
from tidyverbs.core.kernels.simd import Vector, store, where
from tidyverbs.rce.kernels.bvh import Lanes
from tidyverbs.rce.kernels.float32_filter import CLIP
from tidyverbs.rce.kernels.tiles import WIDTH, Singles, corner_squares, load, splat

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


@single_use
def add_enclosing(
    lanes: Lanes, leaf: int, near: int, box: Singles, shared: Codes
) -> int:
    """Count the spheres that hold the tile's whole box, and give the others."""
    inner, labels = load(lanes.inner, leaf), lanes.labels
    whole: int = near & (
        corner_squares(lanes.lows[leaf], box[0], box[1]) < inner * inner
    )
    near ^= whole
    while whole:  # one class at a time
        label = labels[leaf, trailing_zeros(whole)]
        others = whole & (load(labels, leaf) != splat(label))
        shared[int(label)] += popcount(whole ^ others)
        whole = others
    return near


@single_use
def add_counts(codes: Codes, leaf: int, hit: int, held: Ints, sums: Codes) -> None:
    """Count each `hit` sphere of a leaf for the points that it holds."""
    while hit:
        lane, hit = trailing_zeros(hit), hit & (hit - 1)
        code = codes[leaf * WIDTH + lane]
        before = load(sums, code)
        store(sums, code, where(held[lane], before + splat(1), before))


@single_use
def write_counts(points: Floats, rows: Ints, norms: Singles, counts: Counts) -> None:
    """Move the tile's counts to their rows, and decide each row."""
    exclusive, hits, decisions, sums, shared, spare = counts
    classes, adjacent = len(hits), _adjacent(rows)
    most = second = leader = splat(0)
    for code in range(classes):
        count = load(sums, code) + splat(shared[code])
        _put(count, hits[code], rows, adjacent, spare)
        leader = where(most < count, splat(code), leader)
        most, second = max(most, count), max(second, min(most, count))
        store(sums, code, splat(0))
        shared[code] = 0
    clear = second < (splat(1) if exclusive else most)
    chosen = where(clear, leader, splat(classes + AMBIGUOUS))
    chosen = where(most < splat(1), splat(classes + UNKNOWN), chosen)
    _put(chosen, decisions, rows, adjacent, spare)

    clipped = (splat(CLIP * CLIP / 2) < load(norms, 0)) & ((1 << len(rows)) - 1)
    while clipped:
        row, clipped = rows[trailing_zeros(clipped)], clipped & (clipped - 1)
        for axis in range(points.shape[1]):
            if not math.isfinite(points[row, axis]):
                decisions[row] = classes + MISSING


@single_use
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
