"""Counted hits: the spheres of each class that hold a point, and the vote on them."""

from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, aligned_zeros
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, where
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.rce.kernels.bvh import BVH
from tidyverbs.rce.kernels.tiles import WIDTH, CodeLanes, FloatLanes, Tile, splat

AMBIGUOUS, UNKNOWN, MISSING = range(3)
"""A decision is a class's code, or the number of classes plus one of these."""


@dataclass(frozen=True)
class Counts(Struct):
    """The results for all points, and one tile's counts so far."""

    exclusive: bool
    """Whether any hit of a second class makes a point ambiguous."""
    results: Codes
    """Each class's hits and then the decision, x points. One not finite has no hit."""
    sums: CodeLanes
    """The same, for the tile."""
    shared: Codes
    """For each class, the spheres that hold the tile's whole box."""


def new_counts(exclusive: bool, results: Codes) -> Counts:
    """Allocate one task's counts."""
    sums = aligned_zeros(len(results), WIDTH, dtype=np.int32)
    return Counts(exclusive, results, sums, np.zeros(len(results) - 1, np.int32))


@inlined
def add_counts(
    tree: BVH, leaf: int, hit: int, whole: int, tile: Tile, counts: Counts
) -> None:
    """Count a leaf's spheres that `hit` some points, or hold the `whole` tile."""
    while whole:  # one class at a time
        code = tree.codes[leaf, trailing_zeros(whole)]
        others = whole & (tree.codes[leaf] != code)
        counts.shared[code] += popcount(whole ^ others)
        whole = others
    while hit:
        lane, hit = trailing_zeros(hit), hit & (hit - 1)
        counts.sums[tree.codes[leaf, lane]] += where(
            tile.held[lane], splat(1), splat(0)
        )


@inlined
def write_counts(tile: Tile, count: int, counts: Counts) -> None:
    """Decide the tile's points, and move its counts to their rows."""
    sums, classes = counts.sums, len(counts.shared)
    most = second = leader = splat(0)
    for code in range(classes):
        sums[code] = hits = sums[code] + counts.shared[code]
        leader = where(most < hits, splat(code), leader)
        most, second = max(most, hits), max(second, min(most, hits))
        counts.shared[code] = 0
    clear = second < (splat(1) if counts.exclusive else most)
    chosen = where(clear, leader, splat(classes + AMBIGUOUS))
    chosen = where(most < 1, splat(classes + UNKNOWN), chosen)
    sums[classes] = where(_finite(tile.points), chosen, splat(classes + MISSING))

    for code in range(classes + 1):
        results = counts.results[code]
        for lane in range(count):
            results[tile.rows[lane]] = sums[code, lane]
        sums[code] = 0


@inlined
def _finite(points: FloatLanes) -> int:
    zeros: Vector = 0.0  # but NaN after an infinity
    for axis in range(len(points)):
        zeros = zeros + points[axis] * 0.0
    finite: int = zeros < 1.0
    return finite
