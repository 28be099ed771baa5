"""Moving means in chunks with halos, each small enough for a core's cache."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np
import polars as pl

from tidyverbs.core.kernels.arrays import Flags, Floats, readonly
from tidyverbs.core.kernels.permute import gather, scatter
from tidyverbs.core.ordering import BLOCK, Order
from tidyverbs.core.threads import in_parallel
from tidyverbs.timeseries.engine.arrow_buffers import float_arrays, float_series
from tidyverbs.timeseries.engine.windows import RowWindow, Window
from tidyverbs.timeseries.kernels.sliding import full_means, may_overflow

_MAX_PRODUCTS = 1 << 28
"""Bounds a chunk's work under weights, so that Ctrl-C is answered."""

_SHRINK = 2.0**-64


class _Chunk(NamedTuple):
    """The places to average, and the halo that their windows also hold."""

    low: int
    start: int
    stop: int
    high: int

    @property
    def own(self) -> slice:
        """The places to average, counted from `low`."""
        return slice(self.start - self.low, self.stop - self.low)


class _Fraction(NamedTuple):
    """Means before their division."""

    sums: Floats
    divisors: Floats
    missing: Flags


class _Column:
    """A column, of which threads read chunks."""

    def __init__(self, series: pl.Series, order: Order) -> None:
        self._series = series
        if order.rows is not None:  # else a chunk at a time is converted, in the cache
            self._values, self._valid = float_arrays(series)

    def read(self, chunk: _Chunk, part: Order) -> tuple[Floats, Floats | None]:
        """Give the values, with 0 for null; and if there are nulls, 1 where not."""
        if part.rows is None:
            values, valid = float_arrays(self._series[chunk.low : chunk.high])
        else:
            values = np.empty(len(part.rows))
            gather(self._values, part.rows, part.lane, values)
            valid = None if self._valid is None else self._valid.take(part.rows)
        if valid is None:
            return readonly(values), None
        # As integers, because a NaN that lies under a null would survive times 0.
        zeroed = np.multiply(values.view(np.int64), valid).view(np.float64)
        return readonly(zeroed), readonly(valid.astype(np.float64))


class _Means:
    """A new column, of which threads write chunks."""

    def __init__(self, count: int) -> None:
        self.values = np.empty(count)
        self._nulls = np.zeros(count, np.bool_)
        self._reaches = [0]  # most columns have nulls only at the start

    def write(self, chunk: _Chunk, part: Order, fraction: _Fraction) -> None:
        own = chunk.own
        sums, divisors = fraction.sums[own], fraction.divisors[own]
        missing = fraction.missing[own]
        with np.errstate(all="ignore"):
            if part.rows is None:
                np.divide(sums, divisors, out=self.values[chunk.start : chunk.stop])
                self._nulls[chunk.start : chunk.stop] = missing
                self._reaches.append(chunk.stop)
            else:
                sums /= divisors
                scatter(sums, part.rows[own], part.lane, self.values)
                self._nulls[part.rows[own][missing]] = True
                self._reaches.append(len(self.values))

    def series(self) -> pl.Series:
        return float_series(self.values, self._nulls[: max(self._reaches)])


def moving_means(
    columns: Sequence[pl.Series], windows: Sequence[Window], order: Order, title: str
) -> list[pl.Series]:
    """Average each column over each window. Windows vary fastest in the result."""
    sources = [_Column(series, order) for series in columns]
    results = [[_Means(len(series)) for _ in windows] for series in columns]

    def average(task: tuple[_Chunk, _Column, list[_Means]]) -> None:
        chunk, source, outputs = task
        part = order.part(chunk.low, chunk.high)
        values, present = source.read(chunk, part)
        for window, means in zip(windows, outputs, strict=True):
            if present is None and _are_plain(window, part, chunk.own):
                held = values[chunk.own.start - window.back :]
                finite = full_means(
                    held, window.size, means.values[chunk.start : chunk.stop]
                )
                if finite or not may_overflow(values):
                    continue
            fraction = _huge_fraction if may_overflow(values) else _fraction
            means.write(chunk, part, fraction(window, part, values, present))

    tasks = [
        (chunk, *column)
        for chunk in _chunks(order, windows)
        for column in zip(sources, results, strict=True)
    ]
    in_parallel(average, tasks, title=title)
    return [means.series() for outputs in results for means in outputs]


def _are_plain(window: Window, part: Order, own: slice) -> TypeGuard[RowWindow]:
    """Whether these windows are full, over rows that are in place."""
    return (
        isinstance(window, RowWindow)
        and window.weights is None
        and part.rows is None
        and len(part.starts) == 2
        and window.back <= own.start
        and own.stop + window.ahead <= part.starts[-1]
    )


def _fraction(
    window: Window, part: Order, values: Floats, present: Floats | None
) -> _Fraction:
    summer = window.over(part)
    counts = summer.sizes() if present is None else summer.sums(present)
    missing = counts < window.min_samples
    if summer.weighted_sums is None:
        return _Fraction(summer.sums(values), counts, missing)
    if present is None:
        present = readonly(np.ones(len(values)))
    weights = summer.weighted_sums(present)
    return _Fraction(summer.weighted_sums(values), weights, missing | (weights == 0))


def _huge_fraction(
    window: Window, part: Order, values: Floats, present: Floats | None
) -> _Fraction:
    """Where a sum overflows, shrink both it and its divisor by a power of two."""
    sums, divisors, missing = _fraction(window, part, values, present)
    overflowed = ~np.isfinite(sums)
    with np.errstate(under="ignore"):
        shrunk = _fraction(window, part, readonly(values * _SHRINK), present)
        sums[overflowed] = shrunk.sums[overflowed]
        divisors[overflowed] *= _SHRINK
    return _Fraction(sums, divisors, missing)


def _chunks(order: Order, windows: Sequence[Window]) -> Iterator[_Chunk]:
    """Cut the places so that no chunk spends most of its time on its margins."""
    count, start, block = int(order.starts[-1]), 0, BLOCK
    for window in windows:
        if isinstance(window, RowWindow) and window.weights is not None:
            block = min(block, _MAX_PRODUCTS // len(window.weights))

    def end(stop: int) -> int:
        return max(window.end(order, stop - 1) for window in windows)

    while start < count:
        fresh = start == order.series_at(start)[0]
        low = start if fresh else min(window.first(order, start) for window in windows)
        stop = min(count, start + max(block, 2 * (start - low)))
        if fresh and order.series_at(start)[1] > start + 4 * block:
            stop = start + block // 32 + 1  # its short windows are slower to average
        if (series_stop := order.series_at(stop - 1)[1]) - stop < block // 2:
            stop = high = series_stop
        elif (high := end(stop)) - stop > stop - start:
            stop, high = high, end(high)
        yield _Chunk(low, start, stop, high)
        start = stop
