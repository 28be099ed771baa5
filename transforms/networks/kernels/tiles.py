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
"""No power of two, at which the lines would evict each other from the cache."""

MAX_FLOAT32_INPUT = 1e30
"""Sums of larger ones, such as a raster's "no data" value, may overflow Float32."""

_MAX_FLOAT64 = float(np.finfo(np.float64).max)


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
    shares: Floats
    """Like the tops and totals of the softmax, always Float64: they sum to 1."""
    tops: Floats
    totals: Floats
    spare: Lines
    panel: Lines


def new_tile(
    sizes: Sequence[int],
    rows: int,
    spare: int = 0,
    dtype: DTypeLike = np.float64,
    most: int = MAX_TILE_ROWS,
) -> Tile:
    """Make a tile for layers of these sizes, which takes `rows` in even turns.

    A turn has at `most` so many rows in Float64, and twice as many in Float32.
    """
    itemsize, classes = np.dtype(dtype).itemsize, max(sizes[-1], 2)
    width = padded(rows / math.ceil(rows * itemsize / 8 / most), itemsize)
    ends = list(itertools.accumulate(size + 1 for size in sizes[:-1]))
    room = aligned_zeros(ends[-1] + classes + spare, width, dtype=dtype)
    for end in ends:
        room[end - 1] = 1
    values, rest = room[: ends[-1]], room[ends[-1] :]
    softmax, panel = aligned_zeros(classes + 2, width), np.empty(PANEL_SIZE, dtype)
    shares, tops, totals = softmax[2:], softmax[0], softmax[1]
    return Tile(values, rest[:classes], shares, tops, totals, rest[classes:], panel)


class ThreadTiles(threading.local):
    """A `new_tile` for each thread, kept from block to block: new pages are slow."""

    def __init__(self, *arguments: Any) -> None:
        self.own = new_tile(*arguments)


@inner
def read(source: Source, start: int, count: int, out: Lines) -> None:
    """Fill a line from each column, scaled, and then a line of ones for the biases.

    A value too large for the lines' type becomes NaN, which no tanh hides. Past `count`
    rows all is zero.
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
    most = MAX_FLOAT32_INPUT if out.itemsize == 4 else _MAX_FLOAT64
    for r in range(count):
        value = (column[r] - center) * factor
        out[r] = value if abs(value) <= most else np.nan


@inner
def read_sum(
    source: Source, start: int, count: int, weights: Floats, out: Lines
) -> None:
    """Write the bias plus the weighted sum of the raw columns, copying none."""
    addresses, itemsize, _ = source
    for r in range(len(out)):
        out[r] = weights[len(addresses)]
    if itemsize == 4:
        _add_weighted(singles_at, addresses, 4 * start, count, weights, out)
    else:
        _add_weighted(floats_at, addresses, 8 * start, count, weights, out)
    for r in range(count):
        out[r] += out[r] - out[r]  # an infinity becomes NaN


@inner.fused
def _add_weighted(
    at: Any, addresses: Ints, offset: int, count: int, weights: Floats, out: Lines
) -> None:
    """Take four columns at once, so that their waits for memory overlap."""
    last = len(addresses) - 1
    for i in range(0, last + 1, 4):  # the last column may be repeated, with no weight
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        w, x = at(addresses[i] + offset), at(addresses[j] + offset)
        y, z = at(addresses[k] + offset), at(addresses[m] + offset)
        a, b = weights[i], weights[j] * (j > i)
        c, d = weights[k] * (k > j), weights[m] * (m > k)
        for r in range(count):
            out[r] = out[r] + a * w[r] + b * x[r] + c * y[r] + d * z[r]


@no_alloc_kernel
def gather(addresses: Ints, itemsize: int, rows: Ints, start: int, out: Lines) -> None:
    """Copy the chosen rows of each column to a line of `out`, from `start` on."""
    for i in range(len(addresses)):
        singles, doubles = singles_at(addresses[i]), floats_at(addresses[i])
        line = out[i, start:]
        for r in range(len(rows)):
            line[r] = singles[rows[r]] if itemsize == 4 else doubles[rows[r]]
