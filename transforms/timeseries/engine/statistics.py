"""The moving statistics of one column, each made of a fold or two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, readonly
from tidyverbs.timeseries.engine.chunks import Values, all_valid
from tidyverbs.timeseries.engine.slider import Slider, without_overflow
from tidyverbs.timeseries.engine.windows import RowWindow
from tidyverbs.timeseries.kernels import folds
from tidyverbs.timeseries.kernels.convolution import convolve


def _folded(
    fold: folds.Fold, least: int, slider: Slider, x: Values, out: Floats
) -> Flags:
    if fold.neutral is None or slider.filled is None:
        slider.fold(fold, x.array, out=out)
        return slider.fewer_than(least)
    whole, counts = slider.filled
    whole.fold(fold, x.filled(fold.neutral), out=out)
    return whole.missing | (counts < slider.window.min_samples)


def _mean(slider: Slider, x: Values, out: Floats) -> Flags:
    if slider.filled is None:
        return _folded(folds.MEAN, 1, slider, x, out)
    missing = _folded(folds.SUM, 1, slider, x, out)
    out /= slider.filled[1]
    if np.isinf(out).any():  # a sum may have overflowed, though its mean does not
        slider.fold(folds.MEAN, x.array, out=out)
    return missing


def _zscore(slider: Slider, x: Values, out: Floats) -> Flags:
    missing = _folded(folds.ZSCORE, 2, slider, x, out)
    if not (np.isfinite(out) | missing).all():  # a NaN in a window, or a constant one
        missing = missing | (slider.fold(folds.STD, x.array) == 0)
    return missing if x.valid is None else missing | ~x.valid[slider.chunk.own]


STATS: dict[str, Callable[[Slider, Values, Floats], Flags]] = {
    "sum": partial(_folded, folds.SUM, 1),
    "mean": _mean,
    "std": partial(_folded, folds.STD, 2),
    "min": partial(_folded, folds.MIN, 1),
    "max": partial(_folded, folds.MAX, 1),
    "zscore": _zscore,
}
"""Each writes its results for a chunk, and flags those that are null."""

WEIGHTED_STATS = ("sum", "mean")


def _weighted_by_row(
    stat: str, slider: Slider, x: Values, weights: Floats, out: Floats
) -> Flags:
    total = slider.fold(folds.SUM, weights) if stat == "mean" else 1.0

    def compute(values: Floats, out: Floats) -> bool:
        products = weights * values
        products[weights == 0] = 0  # times NaN or infinity, it would not be 0
        slider.fold(folds.SUM, readonly(products), out=out)
        out /= total
        return bool(np.isfinite(out).all())

    without_overflow(compute, x.array, out)
    return slider.missing | (total == 0)


def _weighted_by_lag(
    stat: str, slider: Slider, x: Values, back: int, weights: Floats, out: Floats
) -> Flags:
    if stat == "mean":  # a power of two changes no digit, and keeps them in range
        weights = readonly(np.ldexp(weights, -math.frexp(weights.max())[1]))
    starts, own = slider.chunk.part.starts, slider.chunk.own.start
    total = 1.0 if stat == "sum" else weights.cumsum()[-1]
    if stat == "mean" and not slider.all_full:
        ones = Values(readonly(np.ones(len(x.array))), x.valid).filled(0.0)
        convolve(ones, starts, own, back, weights, total := np.empty_like(out))

    def compute(values: Floats, out: Floats) -> bool:
        finite = convolve(values, starts, own, back, weights, out)
        out /= total
        return finite

    without_overflow(compute, x.filled(0.0), out)
    return slider.missing | (total == 0)


@dataclass(frozen=True)
class ColumnStats:
    """Some of `STATS` of one column, with a column of `weights` if there is one."""

    column: str
    stats: Sequence[str]
    weights: str | None
    arrays = 1

    @property
    def inputs(self) -> list[str]:
        """The column, and its weights."""
        return [self.column] if self.weights is None else [self.column, self.weights]

    @property
    def width(self) -> int:
        """The number of statistics."""
        return len(self.stats)

    def valid(self, columns: Sequence[Values]) -> Flags | None:
        """Flag the rows that have a value and a weight."""
        return all_valid([column.valid for column in columns])

    def run(
        self, slider: Slider, columns: Sequence[Values], outs: Sequence[Floats]
    ) -> list[Flags]:
        """Write each statistic, and flag where it is null."""
        x, window = columns[0], slider.window

        def compute(stat: str, out: Floats) -> Flags:
            if self.weights is not None:
                return _weighted_by_row(stat, slider, x, columns[1].array, out)
            if (
                isinstance(window, RowWindow)
                and (weights := window.weights) is not None
            ):
                return _weighted_by_lag(stat, slider, x, window.back, weights, out)
            return STATS[stat](slider, x, out)

        return list(map(compute, self.stats, outs))
