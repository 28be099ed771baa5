"""Soft hits: the sum of `(1 - distance / radius) ** 2` for each class, in Float64.

For leave-one-out, a sphere has several levels: concentric radii from the largest down,
each with one value for points of its own class and another for its enemies.
"""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.intrinsics import trailing_zeros
from tidyverbs.core.kernels.jit import single_use
from tidyverbs.core.kernels.simd import loader, sqrt, store, where
from tidyverbs.rce.kernels.bvh import Spheres
from tidyverbs.rce.kernels.tiles import WIDTH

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


@single_use
def start_weights(points: Floats, rows: Ints, weights: Weights) -> None:
    """Put the rows into lanes."""
    _, codes, _, tile, own, _ = weights
    for lane in range(len(rows)):
        own[lane] = codes[rows[lane]] if len(codes) else 0
        for axis in range(len(tile)):
            tile[axis, lane] = points[rows[lane], axis]


@single_use
def add_weights(
    spheres: Spheres, leaf: int, hit: int, holds: Ints, weights: Weights
) -> None:
    """Weigh each `hit` sphere of a leaf for the points that it holds."""
    (centres, radii, codes), (ratios, _, _, tile, own, sums) = spheres, weights
    levels = sums.shape[1]
    while hit:
        lane, hit = trailing_zeros(hit), hit & (hit - 1)
        sphere, held = leaf * WIDTH + lane, holds[lane]
        # In units of the radius, no square overflows and none that matters underflows.
        centre, unit, code = centres[sphere], 1 / radii[sphere], codes[sphere]
        while held:
            group = trailing_zeros(held) >> 3
            shift, square = group * _GROUP, 0.0
            for axis in range(len(centre)):
                step = (_load_group(tile, axis * _GROUPS + group) - centre[axis]) * unit
                square = square + step * step
            share = whole = sqrt(square)
            for level in range(levels):
                if len(ratios):
                    enemies = _load_group(own, group) != code
                    friendly, hostile = (
                        ratios[sphere, level, 0],
                        ratios[sphere, level, 1],
                    )
                    share = where(enemies, whole * hostile, whole * friendly)
                inside = (share < 1.0) & (held >> shift)
                if not inside:
                    break
                slot = (code * levels + level) * _GROUPS + group
                before, depth = _load_group(sums, slot), 1.0 - share
                store(sums, slot, where(inside, before + depth * depth, before))
            held &= -1 << (shift + _GROUP)


@single_use
def write_weights(rows: Ints, sums: Floats, hits: Floats) -> None:
    """Move the tile's sums to their rows."""
    for code in range(len(sums)):
        for level in range(sums.shape[1]):
            for lane in range(WIDTH):
                if lane < len(rows):
                    hits[code, level, rows[lane]] = sums[code, level, lane]
                sums[code, level, lane] = 0
