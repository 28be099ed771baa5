"""Weighted window sums, by direct convolution in tiles that stay in the cache."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel

_TILE = 1024


@no_alloc_kernel
def convolve(
    values: Floats, starts: Ints, own: int, back: int, weights: Floats, sums: Floats
) -> bool:
    """Sum the weighted values that begin `back` places before each, within its series.

    `sums` is for the places from `own` on. Say whether all are finite.
    """
    finite = True
    for series in range(len(starts) - 1):
        start, stop = starts[series], starts[series + 1]
        last = min(stop, own + len(sums))
        for first in range(max(start, own), last, _TILE):
            end = min(first + _TILE, last)
            tile = sums[first - own : end - own]
            tile[:] = 0.0
            lowest = max(-back, start - end + 1)
            for shift in range(lowest, min(len(weights) - back, stop - first)):
                weight = weights[shift + back]
                if weight == 0:  # times NaN or infinity, it would not be 0
                    continue
                for place in range(max(first, start - shift), min(end, stop - shift)):
                    term = weight * values[np.uint64(place + shift)]
                    tile[np.uint64(place - first)] += term
            for place in range(len(tile)):
                finite &= abs(tile[place]) < np.inf
    return finite
