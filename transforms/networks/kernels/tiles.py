"""Cache blocking: a tile holds as many rows of the data as stay in the cache.

A tile is transposed, with a line for each feature or unit, so that every inner loop
runs along the rows and vectorises however narrow a layer is. Columns come as the
addresses and scales of `FeatureColumns`.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inner, kernel, no_alloc_kernel
from tidyverbs.core.kernels.pointers import floats_at, prefetch

MAX_TILE_ROWS = 240
"""No power of two, at which the lines would evict each other from the cache."""

WIDTH_STEP = 16
"""A tile's width is a multiple of this, and so of any vector's."""


@kernel
def new_tile(lines: int, rows: int) -> Floats:
    """Make a tile that takes `rows` in even turns, with its lines on cache lines."""
    turns = (rows + MAX_TILE_ROWS - 1) // MAX_TILE_ROWS
    width = (rows + WIDTH_STEP * turns - 1) // (WIDTH_STEP * turns) * WIDTH_STEP
    room = np.empty(lines * width + 8)
    start = -np.int64(room.ctypes.data) // 8 % 8
    return room[start : start + lines * width].reshape(lines, width)


@inner
def read(addresses: Ints, scales: Floats, start: int, count: int, out: Floats) -> None:
    """Fill a line from each column, scaled, and then a line of ones for the biases.

    An infinity becomes NaN, which no tanh hides. Past `count` rows all is zero.
    """
    for i in range(len(addresses)):
        column = floats_at(addresses[i] + 8 * start)
        center, factor = scales[0, i], scales[1, i]
        if i + 1 < len(addresses):  # runs are too short for the processor to foresee
            for r in range(0, count, 8):
                prefetch(addresses[i + 1] + 8 * (start + r))
        for r in range(count):
            out[i, r] = (column[r] - center) * factor + (column[r] - column[r])
        for r in range(np.uint64(count), np.uint64(out.shape[1])):
            out[i, r] = 0.0
    for r in range(out.shape[1]):
        out[len(addresses), r] = r < count


@no_alloc_kernel
def gather(addresses: Ints, rows: Ints, start: int, out: Floats) -> None:
    """Copy the chosen rows of each column to a line of `out`, from `start` on."""
    for i in range(len(addresses)):
        column, line = floats_at(addresses[i]), out[i, start:]
        for r in range(len(rows)):
            line[r] = column[rows[r]]
