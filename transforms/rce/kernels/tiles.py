"""Tiles of 32 points in Float32, one to a SIMD lane, and distances to them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Floats, Ints, aligned_zeros
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, loader, splatter

Singles: TypeAlias = NDArray[np.float32]

WIDTH = 32
load, splat = loader(WIDTH), splatter(WIDTH)


class Tile(NamedTuple):
    """Up to 32 points that traverse the tree together."""

    points: Singles
    """Axes x lanes."""
    box: Singles
    """The low corner, and the high one."""
    norms: Singles
    """Squared."""
    held: Ints
    """For each sphere of a leaf, a bit for each point that it holds."""
    spot: Floats
    """Working space for `box_distance`."""
    keys: Singles
    """Working space to sort a node's children by."""
    stack: Ints
    """The nodes that are yet to be visited."""


def new_tile(axes: int) -> Tile:
    """Allocate a tile, with a stack that is deep enough for any tree."""
    return Tile(
        aligned_zeros(axes, WIDTH, dtype=np.float32),
        np.empty((2, axes), np.float32),
        np.empty(WIDTH, np.float32),
        np.empty(WIDTH, np.int64),
        np.empty((1, axes)),
        np.empty(WIDTH, np.float32),
        np.empty(8 * WIDTH, np.int64),
    )


def in_lanes(values: NDArray[Any]) -> NDArray[Any]:
    """Group values 32 to a tile, lanes last. Spare lanes repeat the last value."""
    spare = np.repeat(values[-1:], -len(values) % WIDTH, axis=0)
    tiles = (
        np.concatenate([values, spare])
        .reshape(-1, WIDTH, *values.shape[1:])
        .swapaxes(1, -1)
    )
    result = aligned_zeros(*tiles.shape, dtype=values.dtype)
    result[...] = tiles
    return result


@inlined
def squares(tile: Singles, at: Singles) -> Vector:
    """Give the squared distances from one point to the 32 of a tile."""
    axes = len(at)
    even = odd = splat(0.0)  # two sums, so that neither waits for the other
    for pair in range(axes >> 1):
        a = splat(at[2 * pair]) - load(tile, 2 * pair)
        b = splat(at[2 * pair + 1]) - load(tile, 2 * pair + 1)
        even, odd = even + a * a, odd + b * b
    if axes & 1:
        a = splat(at[axes - 1]) - load(tile, axes - 1)
        even = even + a * a
    return even + odd


@inlined
def box_squares(lows: Singles, highs: Singles, low: Singles, high: Singles) -> Vector:
    """Give the squared gaps between one box and 32. A point is a box of no size."""
    total = zero = splat(0.0)
    for axis in range(len(low)):
        above = load(lows, axis) - splat(high[axis])
        gap = max(max(above, splat(low[axis]) - load(highs, axis)), zero)
        total = total + gap * gap
    return total


@inlined
def corner_squares(points: Singles, low: Singles, high: Singles) -> Vector:
    """Give the squared distances from 32 points to the farthest corner of a box."""
    total = splat(0.0)
    for axis in range(len(low)):
        at = load(points, axis)
        span = max(at - splat(low[axis]), splat(high[axis]) - at)
        total = total + span * span
    return total
