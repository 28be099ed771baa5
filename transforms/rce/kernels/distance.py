"""Euclidean distance in Float64: it sets every radius and decides every hit."""

import math

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import inlined, inner, non_literal

MAX_DOUBTS = 256
"""The exact distances that a tile may waste before it tests nodes by `box_distance`.

Float32 cannot tell apart the rows of a small cluster that is far from the origin, or
from the points that search it. Without that test, all their pairs would be measured.
"""


@inlined
def distance(a: Floats, i: int, b: Floats, j: int) -> float:
    """Give the Euclidean distance from `a[i]` to `b[j]`, the same in both directions.

    The squares are added in order and never fused, so every machine gives these bits.
    """
    unit = 1.0
    while True:
        total = 0.0
        for axis in range(a.shape[1]):
            step = (a[i, axis] - b[j, axis]) * unit
            total += step * step
        if unit != 1.0 or 1e-280 < total < math.inf:
            return math.sqrt(total) / unit
        unit = 2.0**600 if total < 1.0 else 2.0**-600  # underflow, or overflow


@inner
def box_distance(box: Floats, points: Floats, row: int, spot: Floats) -> float:
    """Give the distance to the nearest `spot` of a box.

    Rounding is monotonic, so no point in the box has a smaller `distance`.
    """
    for axis in range(points.shape[1]):
        value = points[row, axis]
        low, high = box[0, axis], box[1, axis]
        value = value if value > low else low
        spot[0, axis] = value if value < high else high
    return distance(points, row, spot, non_literal(0))
