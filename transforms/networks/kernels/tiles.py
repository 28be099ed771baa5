"""Cache blocking: a tile holds as many rows of the data as stay in the cache.

A tile is transposed, with a line for each feature or unit, so that every inner loop
runs along the rows and vectorises however narrow a layer is. Its type, Float64 or
Float32, is that of the products taken on it.
"""

import itertools
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tidyverbs.core.kernels.arrays import Floats, Ints, aligned_zeros
from tidyverbs.core.kernels.jit import inlined, inner, no_alloc_kernel
from tidyverbs.core.kernels.pointers import floats_at, prefetch, singles_at
from tidyverbs.networks.kernels.gemm import PANEL_SIZE, Lines, padded

MAX_TILE_ROWS = 240
"""In Float64. No power of two, at which lines would evict each other from the cache."""


class Source(NamedTuple):
    """Columns where they lie, to be read as `(value - scales[0]) * scales[1]`."""

    addresses: Ints
    itemsize: int
    scales: Floats


class Tile(NamedTuple):
    """The room in which a kernel works."""

    values: Lines
    """The inputs and each hidden layer's units, each followed by a line of ones."""
    scores: Lines
    """A line for each class. A single output is scored against a line of zeros."""
    shares: Lines
    tops: Lines
    totals: Lines
    spare: Lines
    panel: Lines


def new_tile(
    sizes: Sequence[int], rows: int, spare: int = 0, dtype: DTypeLike = np.float64
) -> Tile:
    """Make a tile for layers of these sizes, which takes `rows` in even turns."""
    itemsize, classes = np.dtype(dtype).itemsize, max(sizes[-1], 2)
    width = padded(rows / math.ceil(rows * itemsize / 8 / MAX_TILE_ROWS), itemsize)
    ends = list(itertools.accumulate(size + 1 for size in sizes[:-1]))
    room = aligned_zeros(ends[-1] + 2 * classes + 2 + spare, width, dtype=dtype)
    for end in ends:
        room[end - 1] = 1
    values, rest = room[: ends[-1]], room[ends[-1] :]
    scores, shares, spares = (
        rest[:classes],
        rest[classes : 2 * classes],
        rest[2 * classes : -2],
    )
    panel = np.empty(PANEL_SIZE, dtype)
    return Tile(values, scores, shares, rest[-2], rest[-1], spares, panel)


class ThreadTiles(threading.local):
    """A `new_tile` for each thread, kept from block to block: new pages are slow."""

    def __init__(self, *arguments: Any) -> None:
        self.own = new_tile(*arguments)


@inner
def read(source: Source, start: int, count: int, out: Lines) -> None:
    """Fill a line from each column, scaled, and then a line of ones for the biases.

    An infinity becomes NaN, which no tanh hides. Past `count` rows all is zero.
    """
    addresses, itemsize, scales = source
    for i in range(len(addresses)):
        if i + 1 < len(addresses):  # runs are too short for the processor to foresee
            for offset in range(itemsize * start, itemsize * (start + count), 64):
                prefetch(addresses[i + 1] + offset)
        address, line = addresses[i] + itemsize * start, out[i]
        if itemsize == 4:
            _scale(singles_at(address), count, scales[0, i], scales[1, i], line)
        else:
            _scale(floats_at(address), count, scales[0, i], scales[1, i], line)
        for r in range(np.uint64(count), np.uint64(len(line))):
            line[r] = 0.0
    for r in range(out.shape[1]):
        out[len(addresses), r] = r < count


@inlined
def _scale(column: Lines, count: int, center: float, factor: float, out: Lines) -> None:
    for r in range(count):
        out[r] = (column[r] - center) * factor + (column[r] - column[r])


@no_alloc_kernel
def gather(addresses: Ints, itemsize: int, rows: Ints, start: int, out: Floats) -> None:
    """Copy the chosen rows of each column to a line of `out`, from `start` on."""
    for i in range(len(addresses)):
        singles, doubles = singles_at(addresses[i]), floats_at(addresses[i])
        line = out[i, start:]
        for r in range(len(rows)):
            line[r] = singles[rows[r]] if itemsize == 4 else doubles[rows[r]]
