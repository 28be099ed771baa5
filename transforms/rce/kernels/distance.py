"""Euclidean distance in Float64: it sets every radius and decides every hit."""

import math

from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.core.kernels.simd import Vector, sqrt, where
from tidyverbs.rce.kernels.tiles import FloatLanes, box_squares

_LEAST, _MOST = 1e-280, 1e300
"""Outside these, a sum of squares may have underflowed or overflowed."""
_RESCALE = 2.0**600


@inlined
def distance(a: FloatLanes, i: int, b: FloatLanes, j: int) -> float:
    """Give the distance between two points, the same in both directions.

    The squares are added in order and never fused, so every machine gives these bits.
    """
    scale = 1.0
    while True:
        total = 0.0
        for axis in range(len(a)):
            step = (a[axis, i] - b[axis, j]) * scale
            total += step * step
        if scale != 1.0 or _LEAST <= total <= _MOST:
            return math.sqrt(total) / scale
        scale = _RESCALE if total < 1.0 else 1 / _RESCALE


@inner
def distances(
    lows: FloatLanes, highs: FloatLanes, low: FloatLanes, high: FloatLanes, lane: int
) -> Vector:
    """Give the `distance` from each of 32 boxes to one.

    Rounding is monotonic, so no two points are nearer than the boxes that hold them.
    """
    total = box_squares(lows, highs, low, high, lane, 1.0)
    result, small, large = sqrt(total), total < _LEAST, _MOST < total  # noqa: SIM300
    while small | large:
        lanes, scale = (small, _RESCALE) if small else (large, 1 / _RESCALE)
        total = box_squares(lows, highs, low, high, lane, scale)
        if lanes & (total != 0.0):
            result = where(lanes, sqrt(total) * (1 / scale), result)
        small, large = 0, large & ~lanes
    return result


@inlined
def nearly_within(squares: Vector, reach: Vector, axes: int) -> int:
    """Give the lanes that may be within `reach`, for all that their `squares` show."""
    reach = reach * (1 + (axes + 8) * 2.0**-52)
    near: int = min(squares, _MOST) < reach * max(reach, 1e-300) + _LEAST
    return near
