"""The window engine: windows laid over a chunk, along which any fold can slide.

Nulls are dealt with here, so no fold knows of them. Full windows of rows take van
Herk's method, and the others take two stacks, over the values that are not null.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints, readonly
from tidyverbs.core.memory import pooled
from tidyverbs.timeseries.engine.chunks import Chunk
from tidyverbs.timeseries.engine.windows import RowWindow, TimeWindow
from tidyverbs.timeseries.kernels.bounds import partial_row_bounds
from tidyverbs.timeseries.kernels.folds import SUM, Fold, may_overflow
from tidyverbs.timeseries.kernels.nulls import count_before
from tidyverbs.timeseries.kernels.sliding import LANES, Bounds, Full, Operands

_SHRINK = 2.0**-600


Result = TypeVar("Result")


def _once(method: Callable[["Slider"], Result]) -> Callable[["Slider"], Result]:
    """Cache a result. Python 3.11's `cached_property` has one lock for all threads."""

    @wraps(method)
    def cached(slider: "Slider") -> Any:
        if method.__name__ not in slider.known:
            slider.known[method.__name__] = method(slider)
        return slider.known[method.__name__]

    return cached


class _Layout(NamedTuple):
    missing: Flags
    places: Ints | None
    """Which windows `bounds` is for, if not for all."""
    bounds: Bounds


class Slider:
    """The windows at a chunk's own places, over the rows that are `valid`."""

    def __init__(
        self, window: RowWindow | TimeWindow, chunk: Chunk, valid: Flags | None
    ) -> None:
        self.window, self.chunk, self.valid = window, chunk, valid
        self.known: dict[str, Any] = {}

    @property
    def missing(self) -> Flags:
        """Which windows have fewer values than `min_samples`."""
        return self._layout.missing

    @property
    @_once
    def filled(self) -> "tuple[Slider, Floats] | None":
        """The same windows with the nulls left in, and the count of values in each.

        Windows with nulls are then full, so this is the quicker way for a statistic
        that has a neutral value to put in their place. It is None where none gains.
        """
        window = self.window
        if self.valid is None or isinstance(window, TimeWindow):
            return None
        if window.min_samples == window.size:
            return None
        slider, ones = Slider(window, self.chunk, None), pooled(len(self.valid))
        ones[:] = self.valid
        return slider, slider.fold(SUM, readonly(ones))

    @property
    @_once
    def _ranks(self) -> Ints:
        if self.valid is None:
            return np.empty(0, np.int64)
        count_before(self.valid, ranks := pooled(len(self.valid) + 1, dtype=np.int64))
        return ranks

    @property
    @_once
    def _layout(self) -> _Layout:
        window, chunk = self.window, self.chunk
        if isinstance(window, TimeWindow):
            edges = (edge[chunk.own] for edge in window.bounds(chunk.part))
            bounds = Bounds(*map(self._ranked, edges))
            missing = bounds.rights - bounds.lefts < window.min_samples
            return _Layout(missing, None, bounds)
        missing = np.zeros(chunk.size, np.bool_)
        most = chunk.size if window.min_samples < window.size else 0
        places, lefts, rights = pooled(3, most, dtype=np.int64)
        found = partial_row_bounds(
            chunk.part.starts,
            (chunk.own.start, chunk.own.stop),
            (window.back, window.ahead),
            self._ranks,
            window.min_samples,
            missing,
            places,
            Bounds(lefts, rights),
        )
        return _Layout(missing, places[:found], Bounds(lefts[:found], rights[:found]))

    @property
    def all_full(self) -> bool:
        """Whether every window that is not missing has all of its rows' values."""
        return self._layout.places is not None and not len(self._layout.places)

    def counts(self) -> Ints | int:
        """Count the values in each window that is not missing."""
        counts = self._layout.bounds.rights - self._layout.bounds.lefts
        if isinstance(self.window, TimeWindow):
            return counts
        if self.all_full:
            return self.window.size
        whole = np.full(self.chunk.size, self.window.size)
        whole[self._layout.places] = counts
        return whole

    def fewer_than(self, least: int) -> Flags:
        """Flag the windows that are missing, or have fewer values than this."""
        if least <= self.window.min_samples:
            return self.missing
        return self.missing | (self.counts() < least)

    def bounds_at(self, places: Ints) -> Bounds:
        """Bound some windows that are not missing, among the `present` values."""
        if isinstance(self.window, TimeWindow):
            return Bounds(*(edge[places] for edge in self._layout.bounds))
        places, starts = places + self.chunk.own.start, self.chunk.part.starts
        after = starts.searchsorted(places, "right")
        lefts = np.maximum(places - self.window.back, starts[after - 1])
        rights = np.minimum(places + self.window.ahead + 1, starts[after])
        return Bounds(self._ranked(lefts), self._ranked(rights))

    def present(self, values: Floats) -> Floats:
        """Leave out the rows that are not valid."""
        return values if self.valid is None else readonly(values[self.valid])

    def fold(
        self, fold: Fold, x: Floats, y: Floats | None = None, out: Floats | None = None
    ) -> Floats:
        """Give a statistic of each window. Where one is missing, that is arbitrary."""
        out = pooled(self.chunk.size) if out is None else out
        if y is None:
            without_overflow(
                lambda x, out: self._slide(fold, x, x, out), x, out, fold.degree
            )
        else:
            self._slide(fold, x, y, out)
        return out

    def _slide(self, fold: Fold, x: Floats, y: Floats, out: Floats) -> bool:
        own, places, finite = x[self.chunk.own], self._layout.places, True
        if isinstance(self.window, RowWindow):
            finite = self._slide_full(fold, self.window, x, y, out)
        if self.all_full:
            return finite
        results = out if places is None else pooled(len(places))
        own = own if places is None else readonly(own[places])
        xs = self.present(x)
        ys = xs if y is x else self.present(y)
        tails = pooled(len(xs), fold.width)
        finite &= fold.run(
            Operands(xs, ys, own, results, tails, fold.variant), self._layout.bounds
        )
        if places is not None:
            out[places] = results
        return finite

    def _slide_full(
        self, fold: Fold, window: RowWindow, x: Floats, y: Floats, out: Floats
    ) -> bool:
        """Treat every window that fits in the chunk as full, whatever it straddles."""
        own = self.chunk.own
        first, stop = max(own.start, window.back), min(own.stop, len(x) - window.ahead)
        if first >= stop:
            out[:] = 0
            return True
        out[: first - own.start] = out[stop - own.start :] = 0
        results = out[first - own.start : stop - own.start]
        longest = min(window.size, len(results))
        tails = pooled(longest, fold.width, LANES)
        held = slice(first - window.back, None)
        operands = Operands(
            x[held], y[held], x[first:stop], results, tails, fold.variant
        )
        return fold.run(operands, Full(window.size))

    def _ranked(self, places: Ints) -> Ints:
        return places if self.valid is None else self._ranks.take(places)


def without_overflow(
    compute: Callable[[Floats, Floats], bool],
    values: Floats,
    out: Floats,
    degree: int = 1,
) -> None:
    """Do `compute(values, out)`, which says if all is finite, and mend any overflow.

    The values are shrunk by a power of two, of which the results have this `degree`.
    """
    if not compute(values, out) and may_overflow(values):
        compute(readonly(values * _SHRINK), shrunk := np.empty_like(out))
        np.divide(shrunk, _SHRINK**degree, out=out, where=~np.isfinite(out))
