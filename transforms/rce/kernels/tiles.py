"""Tiles of 32 points in Float32, one to a SIMD lane, and distances to them."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Floats, Ints, aligned_zeros
from tidyverbs.core.kernels.dot_products import tile_dots
from tidyverbs.core.kernels.intrinsics import trailing_zeros
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, loader, splatter, store

Singles: TypeAlias = NDArray[np.float32]

WIDTH = 32
load, splat, dots = loader(WIDTH), splatter(WIDTH), tile_dots(WIDTH)


class Tile(NamedTuple):
    """Up to 32 points that traverse the tree together."""

    points: Singles
    """Axes x lanes."""
    box: Singles
    """The low corner, and the high one."""
    norms: Singles
    products: Singles
    """Dot products with one leaf."""
    held: Ints
    """For each sphere of that leaf, a bit for each point that it holds."""
    spot: Floats
    """Working space for `box_distance`."""
    stack: Ints
    """The nodes that are yet to be visited."""


def new_tile(axes: int) -> Tile:
    """Allocate a tile, with a stack that is deep enough for any tree."""
    shapes = (axes, WIDTH), (2, axes), (WIDTH,), (WIDTH, WIDTH)
    points, box, norms, products = (aligned_zeros(*s, dtype=np.float32) for s in shapes)
    held, stack = np.empty(WIDTH, np.int64), np.empty(8 * WIDTH, np.int64)
    return Tile(points, box, norms, products, held, np.empty((1, axes)), stack)


@inlined
def squares(tiles: Singles, tile: int, points: Singles, point: int) -> Vector:
    """Give the squared distances from one point to the 32 of a tile."""
    axes, at = points.shape[1], points[point]
    even = odd = splat(0.0)  # two sums, so that neither waits for the other
    for pair in range(axes >> 1):
        a = splat(at[2 * pair]) - load(tiles, tile * axes + 2 * pair)
        b = splat(at[2 * pair + 1]) - load(tiles, tile * axes + 2 * pair + 1)
        even, odd = even + a * a, odd + b * b
    if axes & 1:
        a = splat(at[axes - 1]) - load(tiles, tile * axes + axes - 1)
        even = even + a * a
    return even + odd


@inlined
def fill_products(
    tile: Singles, points: Singles, rows: Ints, chosen: int, out: Singles
) -> None:
    """Multiply a tile by `points[rows[i]]` into `out[i]`, for each bit i `chosen`."""
    while chosen:
        i, chosen = trailing_zeros(chosen), chosen & (chosen - 1)
        j, chosen = trailing_zeros(chosen) if chosen else i, chosen & (chosen - 1)
        k, chosen = trailing_zeros(chosen) if chosen else i, chosen & (chosen - 1)
        first, second, third = dots(
            tile, points[rows[i]], points[rows[j]], points[rows[k]]
        )
        store(out, i, first)
        store(out, j, second)
        store(out, k, third)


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
