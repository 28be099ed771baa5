"""Tiles of 32 points, one to a SIMD lane, and squared distances to them.

Points, and the corners of boxes, are held as axes x lanes. One of them is named by such
an array and a lane. A point is a box of no size.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints, aligned_zeros
from tidyverbs.core.kernels.jit import inlined, non_literal
from tidyverbs.core.kernels.simd import (
    Vector,
    reduce_max,
    reduce_min,
    splatter,
    unfused_square,
)
from tidyverbs.core.kernels.structs import Struct

WIDTH = 32
splat = splatter(WIDTH)

Lanes: TypeAlias = NDArray[Any]
FloatLanes: TypeAlias = Annotated[Floats, WIDTH]
SingleLanes: TypeAlias = Annotated[NDArray[np.float32], WIDTH]
CodeLanes: TypeAlias = Annotated[Codes, WIDTH]


@dataclass(frozen=True)
class Batch(Struct):
    """The points to search for."""

    table: Floats
    """Rows x axes."""
    order: Ints


@dataclass(frozen=True)
class Tile(Struct):
    """Up to 32 points that traverse the tree together."""

    rows: Ints
    points: FloatLanes
    low: FloatLanes
    """The box round the points, in lane 0."""
    high: FloatLanes
    projected: SingleLanes
    """The points in the frame of the last leaf that they entered."""
    projected_low: SingleLanes
    projected_high: SingleLanes
    pairs: CodeLanes
    """If they are wide, the same in 16 bits. See `quantize`."""
    sizes: SingleLanes
    products: CodeLanes
    """Of those, with each centre of a leaf."""
    held: Ints
    """For each sphere of a leaf, a bit for each point that it holds."""
    stack: Ints
    """The nodes that are yet to be visited."""


def new_tile(axes: int) -> Tile:
    """Allocate a tile, with a stack that is deep enough for any tree."""
    points, low, high = aligned_zeros(3, axes, WIDTH)
    singles = aligned_zeros(4, axes, WIDTH, dtype=np.float32)
    return Tile(
        np.empty(WIDTH, np.int64),
        points,
        low,
        high,
        singles[0],
        singles[1],
        singles[2],
        singles[3, : (axes + 1) // 2].view(np.int32),
        np.empty((2, WIDTH), np.float32),
        np.empty((WIDTH, WIDTH), np.int32),
        np.empty(WIDTH, np.int64),
        np.empty(8 * WIDTH, np.int64),
    )


@inlined
def fill_tile(tile: Tile, batch: Batch, start: int) -> int:
    """Put a batch's points from `start` into the tile, and count those that fit."""
    count = gather(batch.table, batch.order, start, tile.points)
    for lane in range(count):
        tile.rows[lane] = batch.order[start + lane]
    enclose(tile.points, tile.points, tile.low, tile.high, non_literal(0))
    return count


@inlined
def gather(table: Floats, order: Ints, start: int, points: FloatLanes) -> int:
    """Put up to 32 rows into lanes. Spare lanes repeat the first, and NaN is inf."""
    count = len(order) - start if len(order) - start < WIDTH else WIDTH
    for axis in range(len(points)):
        for lane in range(count):
            points[axis, lane] = table[order[start + lane], axis]
        for lane in range(count, WIDTH):
            points[axis, lane] = points[axis, 0]
    for axis in range(len(points)):
        points[axis] = min(points[axis], math.inf) + 0.0  # or LLVM masks the store
    return count


@inlined
def enclose(lows: Lanes, highs: Lanes, low: Lanes, high: Lanes, lane: int) -> None:
    """Draw one box round 32."""
    for axis in range(len(lows)):
        low[axis, lane], high[axis, lane] = (
            reduce_min(lows[axis]),
            reduce_max(highs[axis]),
        )


@inlined
def squares(points: SingleLanes, others: SingleLanes, lane: int) -> Vector:
    """Give the squared distances from 32 points to one of the `others`."""
    axes = len(points)
    even = odd = splat(0.0)  # two sums, so that neither waits for the other
    for pair in range(axes >> 1):
        a = others[2 * pair, lane] - points[2 * pair]
        b = others[2 * pair + 1, lane] - points[2 * pair + 1]
        even, odd = even + a * a, odd + b * b
    if axes & 1:
        a = others[axes - 1, lane] - points[axes - 1]
        even = even + a * a
    return even + odd


@inlined
def box_squares(
    lows: Lanes, highs: Lanes, low: Lanes, high: Lanes, lane: int, scale: float
) -> Vector:
    """Give the squares of the gaps between 32 boxes and one, each gap times `scale`."""
    total = 0.0
    for axis in range(len(lows)):
        gap = max(lows[axis] - high[axis, lane], low[axis, lane] - highs[axis])
        total = total + unfused_square(max(gap, 0.0) * scale)
    return total


@inlined
def corner_squares(points: Lanes, low: Lanes, high: Lanes) -> Vector:
    """Give the squared distances from 32 points to the farthest corner of a box."""
    total = 0.0
    for axis in range(len(points)):
        span = max(points[axis] - low[axis, 0], high[axis, 0] - points[axis])
        total = total + span * span
    return total
