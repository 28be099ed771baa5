"""Euclidean distance in Float64: it sets every radius and decides every hit."""

import math

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import inlined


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
