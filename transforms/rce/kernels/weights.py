"""Soft hits: the sum of `(1 - distance / radius) ** 2` for each class, in Float64.

For leave-one-out, a sphere has several levels: concentric radii from the largest down,
each with one value for points of its own class and another for its enemies.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, aligned_zeros
from tidyverbs.core.kernels.intrinsics import trailing_zeros
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, sqrt, where
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.rce.kernels.bvh import BVH
from tidyverbs.rce.kernels.tiles import WIDTH, FloatLanes, Tile

_GROUP = 8
"""Lanes weighed together."""
_GROUPS = WIDTH // _GROUP


@dataclass(frozen=True)
class Weights(Struct):
    """The results for all points, and one tile's sums so far."""

    ratios: Floats
    """Spheres x levels x (own class, enemy): the tree's radius over the level's."""
    codes: Codes
    """Each point's class. With no ratios it is empty, and there is one level."""
    hits: Floats
    """Classes x levels x points."""
    points: Annotated[Floats, _GROUP]
    """The tile's own, seen as axes x groups x lanes."""
    own: Annotated[Codes, _GROUP]
    sums: Annotated[Floats, _GROUP]
    """Classes x levels x groups x lanes."""


def new_weights(ratios: Floats, codes: Codes, hits: Floats, tile: Tile) -> Weights:
    """Allocate one task's sums."""
    points = tile.points.reshape(-1, _GROUPS, _GROUP)
    sums = aligned_zeros(*hits.shape[:2], _GROUPS, _GROUP)
    return Weights(
        ratios, codes, hits, points, np.empty((_GROUPS, _GROUP), np.int32), sums
    )


@inlined
def start_weights(tile: Tile, count: int, weights: Weights) -> None:
    """Put the rows' classes into lanes."""
    for lane in range(count if len(weights.codes) else 0):
        weights.own[lane >> 3, lane & 7] = weights.codes[tile.rows[lane]]


@inlined
def add_weights(
    tree: BVH, leaf: int, hit: int, whole: int, tile: Tile, weights: Weights
) -> None:
    """Weigh each `hit` sphere of a leaf, for the groups in which it holds a point."""
    ratios = weights.ratios
    while hit:
        lane, hit = trailing_zeros(hit), hit & (hit - 1)
        sphere, code = leaf * WIDTH + lane, tree.codes[leaf, lane]
        held, unit = _held(tile, whole, lane), 1 / tree.radii[leaf, lane]
        while held:
            group = trailing_zeros(held) >> 3
            inside, held = held >> group * _GROUP, held & -1 << (group + 1) * _GROUP
            share = outmost = _shares(weights, group, tree.corners[leaf], lane, unit)
            for level in range(weights.sums.shape[1]):
                if len(ratios):
                    friend, enemy = ratios[sphere, level, 0], ratios[sphere, level, 1]
                    enemies = weights.own[group] != code
                    share = where(enemies, outmost * enemy, outmost * friend)
                inside &= share < 1.0
                if not inside:
                    break
                weights.sums[code, level, group] += _weight(inside, share)


@inlined
def add_dense_weights(
    tree: BVH, leaf: int, hit: int, whole: int, tile: Tile, weights: Weights
) -> None:
    """Weigh every group at one level: in few dimensions, to skip one costs more."""
    while hit:
        lane, hit = trailing_zeros(hit), hit & (hit - 1)
        held, unit = _held(tile, whole, lane), 1 / tree.radii[leaf, lane]
        sums = weights.sums[tree.codes[leaf, lane], 0]
        for group in range(_GROUPS):
            share = _shares(weights, group, tree.corners[leaf], lane, unit)
            sums[group] += _weight(held >> group * _GROUP, share)


@inlined
def write_weights(tile: Tile, count: int, weights: Weights) -> None:
    """Move the tile's sums to their rows."""
    for code in range(len(weights.sums)):
        for level in range(weights.sums.shape[1]):
            hits, sums = weights.hits[code, level], weights.sums[code, level]
            for lane in range(count):
                hits[tile.rows[lane]] = sums[lane >> 3, lane & 7]
            for group in range(_GROUPS):
                sums[group] = 0.0


@inlined
def _held(tile: Tile, whole: int, lane: int) -> int:
    held: int = (tile.held[lane] | -(whole >> lane & 1)) & (2**WIDTH - 1)
    return held


@inlined
def _shares(
    weights: Weights, group: int, centres: FloatLanes, lane: int, unit: float
) -> Vector:
    """Measure in radii, so no square overflows and none that matters underflows."""
    square = 0.0
    for axis in range(len(centres)):
        step = (weights.points[axis, group] - centres[axis, lane]) * unit
        square = square + step * step
    return sqrt(square)


@inlined
def _weight(inside: int, share: Vector) -> Vector:
    """Give 0 outside: to skip those sums takes a masked store, which can be slow."""
    depth = where(inside, 1.0 - share, min(share, 0.0))
    return depth * depth
