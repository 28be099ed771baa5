"""Soft hits: the sum of `(1 - distance / radius) ** 2` for each class, in Float64.

For leave-one-out, a sphere has several levels: concentric radii from the largest down,
each with one value for points of its own class and another for its enemies.
"""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.intrinsics import trailing_zeros
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import loader, sqrt, store, where
from tidyverbs.rce.kernels.bvh import BVH
from tidyverbs.rce.kernels.tiles import WIDTH, Tile, load, splat

_GROUP = 8
"""Lanes weighed together. Most spheres hold few of a tile's points."""
_GROUPS = WIDTH // _GROUP
_load_group = loader(_GROUP)


class Weights(NamedTuple):
    """The results for all points, and one tile's sums so far."""

    ratios: Floats
    """Spheres x levels x (own class, enemy): the tree's radius over the level's."""
    codes: Codes
    """Each point's class. With no ratios it is empty, and there is one level."""
    hits: Floats
    """Classes x levels x points."""
    points: Floats
    """Axes x lanes."""
    own: Codes
    sums: Floats
    """Classes x levels x lanes."""


@inlined
def start_weights(points: Floats, rows: Ints, weights: Weights) -> None:
    """Put the rows into lanes."""
    for lane in range(len(rows)):
        weights.own[lane] = weights.codes[rows[lane]] if len(weights.codes) else 0
        for axis in range(points.shape[1]):
            weights.points[axis, lane] = points[rows[lane], axis]


@inlined
def add_weights(tree: BVH, leaf: int, hit: int, tile: Tile, weights: Weights) -> None:
    """Weigh each `hit` sphere of a leaf for the points that it holds."""
    levels = weights.sums.shape[1]
    while hit:
        lane, hit = trailing_zeros(hit), hit & (hit - 1)
        sphere, held = leaf * WIDTH + lane, tile.held[lane]
        # In units of the radius, no square overflows and none that matters underflows.
        centre, unit, code = (
            tree.centres[sphere],
            1 / tree.radii[sphere],
            tree.codes[sphere],
        )
        while held:
            group = trailing_zeros(held) // _GROUP
            shift, square = group * _GROUP, 0.0
            for axis in range(len(centre)):
                step = (
                    _load_group(weights.points, axis * _GROUPS + group) - centre[axis]
                ) * unit
                square = square + step * step
            share = whole = sqrt(square)
            for level in range(levels):
                if len(weights.ratios):
                    enemies = (load(weights.own, 0) != splat(code)) >> shift
                    ratios = weights.ratios[sphere, level]
                    share = where(enemies, whole * ratios[1], whole * ratios[0])
                inside = (share < 1.0) & (held >> shift)
                if not inside:
                    break
                slot = (code * levels + level) * _GROUPS + group
                sums, depth = _load_group(weights.sums, slot), 1.0 - share
                store(weights.sums, slot, where(inside, sums + depth * depth, sums))
            held &= -1 << (shift + _GROUP)


@inlined
def write_weights(rows: Ints, weights: Weights) -> None:
    """Move the tile's sums to their rows."""
    for code in range(len(weights.sums)):
        for level in range(weights.sums.shape[1]):
            hits, sums = weights.hits[code, level], weights.sums[code, level]
            for lane in range(WIDTH):
                if lane < len(rows):
                    hits[rows[lane]] = sums[lane]
                sums[lane] = 0
