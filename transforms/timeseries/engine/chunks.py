"""Ordered rows in chunks with halos, each small enough for a core's cache.

Threads read a chunk of each column in order, and write their results back to the rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints, readonly
from tidyverbs.core.kernels.permute import gather, scatter
from tidyverbs.core.memory import pooled
from tidyverbs.core.ordering import BLOCK, Order
from tidyverbs.timeseries.engine.arrow_buffers import (
    float_arrays,
    float_series,
    validity,
)
from tidyverbs.timeseries.engine.windows import RowWindow, Window
from tidyverbs.timeseries.kernels.nulls import fill_nulls

MAX_PRODUCTS = 1 << 28
"""Bounds a chunk's work under a list of weights, so that Ctrl-C is answered."""
MAX_WORKING_VALUES = 1 << 25
"""Bounds a chunk's working arrays, however long the window."""


class Nulls(NamedTuple):
    """Some rows, and which of them are null."""

    rows: slice | Ints
    flags: Flags | bool


class Chunk(NamedTuple):
    """The places from `start` to `stop`, within the halo that their windows hold."""

    low: int
    start: int
    stop: int
    part: Order
    """The halo's places, counted from `low`."""

    @property
    def own(self) -> slice:
        """The places that get results, counted from `low`."""
        return slice(self.start - self.low, self.stop - self.low)

    @property
    def size(self) -> int:
        """The number of results."""
        return self.stop - self.start

    def nulls(self, missing: Flags | None) -> Nulls | None:
        """Find the rows of the results that are `missing`, if any is."""
        if missing is None or not missing.any():
            return None
        if self.part.rows is None:
            return Nulls(slice(self.start, self.stop), missing)
        return Nulls(self.part.rows[self.own][missing], True)


class Values(NamedTuple):
    """A column's values in a chunk's halo. Those that are null are arbitrary."""

    array: Floats
    valid: Flags | None
    """Which are not null, if any is."""

    def filled(self, neutral: float) -> Floats:
        """Give the values, with this one for null."""
        if self.valid is None:
            return self.array
        out = pooled(len(self.array))
        fill_nulls(self.array, self.valid, neutral, out)
        return readonly(out)


def all_valid(masks: Sequence[Flags | None]) -> Flags | None:
    """Combine masks, where None stands for all true."""
    given = [mask for mask in masks if mask is not None]
    return readonly(np.logical_and.reduce(given)) if given else None


def cut(order: Order, windows: Sequence[Window], arrays: int = 1) -> Iterator[Chunk]:
    """Cut the places between ties, so that no chunk spends most time on its halo.

    Work that needs several `arrays` of a chunk's length gets shorter chunks.
    """
    in_place = order.rows is None and len(order.starts) == 2
    block = 2 * BLOCK if in_place else BLOCK  # little but the result is then written
    count, start, block = int(order.starts[-1]), 0, max(block // arrays, BLOCK // 32, 1)
    for window in windows:
        if isinstance(window, RowWindow) and window.weights is not None:
            block = min(block, MAX_PRODUCTS // len(window.weights))

    def end(stop: int) -> int:
        return max(window.end(order, stop - 1) for window in windows)

    while start < count:
        fresh = start == order.series_at(start)[0]
        low = start if fresh else min(window.first(order, start) for window in windows)
        length = max(block, min(2 * (start - low), MAX_WORKING_VALUES // arrays))
        stop = min(count, start + length)
        if (series_stop := order.series_at(stop - 1)[1]) - stop <= block // 2:
            stop = high = series_stop
        else:
            if len(later := order.times[stop - 1 : series_stop]):
                stop += int(later.searchsorted(later[0], "right")) - 1
            if (high := end(stop)) - stop > stop - start:
                stop, high = high, end(high)
        yield Chunk(low, start, stop, order.part(low, high))
        start = stop


class Reader:
    """A column, of which threads read chunks."""

    def __init__(self, series: pl.Series, order: Order) -> None:
        self._series = series
        if order.rows is not None:  # else a chunk at a time is converted, in the cache
            self._values, self._valid = float_arrays(series)

    def read(self, chunk: Chunk) -> Values:
        """Give the values at a chunk's places."""
        part = chunk.part
        if part.rows is None:
            rows = self._series.slice(chunk.low, int(part.starts[-1]))
            values, valid = float_arrays(rows)
        else:
            values = pooled(len(part.rows))
            gather(self._values, part.rows, part.mean_length, values)
            valid = None if self._valid is None else self._valid.take(part.rows)
        return Values(readonly(values), None if valid is None else readonly(valid))


class Writer:
    """A new column, of which threads write chunks."""

    def __init__(self, count: int) -> None:
        self.values: Floats = pooled(count)
        self.nulls: dict[int, Nulls] = {}
        """By the start of each chunk that has any."""

    def buffer(self, chunk: Chunk) -> Floats:
        """Give the array for a chunk's results: the column itself, if in order."""
        if chunk.part.rows is None:
            return self.values[chunk.start : chunk.stop]
        return pooled(chunk.size)

    def write(self, chunk: Chunk, buffer: Floats, nulls: Nulls | None) -> None:
        """Take the `buffer`, now filled, in place of any earlier one for this chunk."""
        if (rows := chunk.part.rows) is not None:
            scatter(buffer, rows[chunk.own], chunk.part.mean_length, self.values)
        self.nulls.pop(chunk.start, None)
        if nulls is not None:
            self.nulls[chunk.start] = nulls

    def mask(self) -> pa.Buffer | None:
        """Make the bit mask. Most columns in order have nulls only at the start."""
        if not (parts := self.nulls.values()):
            return None
        count = len(self.values)
        end = max(rows.stop if isinstance(rows, slice) else count for rows, _ in parts)
        nulls = np.zeros(end, np.bool_)
        for rows, flags in parts:
            nulls[rows] = flags
        return validity(nulls, count)


def finished(writers: Sequence[Writer]) -> list[pl.Series]:
    """Give the columns. Those that were given the same `Nulls` share one mask."""
    keys = [frozenset(map(id, writer.nulls.values())) for writer in writers]
    distinct = dict(zip(keys, writers, strict=True))
    masks = dict(zip(distinct, map(Writer.mask, distinct.values()), strict=True))
    return [
        float_series(w.values, masks[k]) for w, k in zip(writers, keys, strict=True)
    ]
