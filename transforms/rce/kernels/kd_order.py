"""k-d tree order, by quickselect: every aligned run of 32, 64... points is compact.

Only speed depends on the order: boxes are drawn round whatever a run holds.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, single_use

_ROW = 2**32 - 1
_SAMPLE = 16
_LIMIT = 1e30


@no_alloc_kernel
def halve(points: Floats, scale: float, order: Ints, size: int, stop: int) -> None:
    """Split runs of `size` at their widest axis's median, down to runs of `stop`."""
    while size > stop:
        for start in range(0, len(order) - size // 2, size):
            run = order[start : start + size]
            axis = _widest_axis(points, scale, run)
            origin = points[run[0], axis]
            origin = origin if origin - origin == 0 else 0.0  # if it is not finite
            # The offset goes above the row's number, as an integer of equal rank: one
            # word to move, and no two are equal.
            for i in range(len(run)):
                offset = (points[np.uint64(run[i]), axis] - origin) * scale
                bits = np.float32(offset).view(np.int32)
                run[i] |= (bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32
            _select(run, size // 2)
            for i in range(len(run)):
                run[i] &= _ROW
        size //= 2


@single_use
def _widest_axis(points: Floats, scale: float, run: Ints) -> int:
    widest, most, stride = 0, -1.0, len(run) // _SAMPLE
    for axis in range(points.shape[1]):
        total = square = 0.0
        first = _clipped(points[run[0], axis] * scale)
        for i in range(_SAMPLE):
            value = _clipped(points[np.uint64(run[i * stride]), axis] * scale) - first
            total, square = total + value, square + value * value
        spread = square - total * total / _SAMPLE
        if spread > most:
            widest, most = axis, spread
    return widest


@inlined
def _clipped(value: float) -> float:
    """Keep squares finite, and put NaN far from all else."""
    value = value if value < _LIMIT else _LIMIT
    return value if value > -_LIMIT else -_LIMIT


@single_use
def _select(keys: Ints, count: int) -> None:
    """Move the `count` smallest keys to the front: quickselect without branches."""
    low, high, random = 0, len(keys), 1
    while low < count < high:
        random = (random * 1664525 + 1013904223) & _ROW
        pivot = keys[low + (random * (high - low) >> 32)]
        cut = low
        for i in range(low, high):
            key = keys[np.uint64(i)]  # unsigned, to spare the test for a negative index
            keys[np.uint64(i)] = keys[np.uint64(cut)]
            keys[np.uint64(cut)] = key
            cut += key <= pivot
        low, high = (cut, high) if cut <= count else (low, cut)
