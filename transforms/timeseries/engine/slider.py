"""The window engine: windows laid over a chunk, along which any fold can slide.

Nulls are dealt with here, so that no fold knows of them. Full windows of rows take van
Herk's method, and the others take two stacks, over the values that are not null.
"""

from collections.abc import Callable

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints, readonly
from tidyverbs.core.memory import pooled
from tidyverbs.timeseries.engine.chunks import Chunk
from tidyverbs.timeseries.engine.windows import RowWindow, TimeWindow
from tidyverbs.timeseries.kernels.bounds import count_before, partial_row_bounds
from tidyverbs.timeseries.kernels.folds import Fold, may_overflow
from tidyverbs.timeseries.kernels.sliding import LANES, Bounds, Full, Operands

_SHRINK = 2.0**-600


class Slider:
    """The windows at a chunk's own places, over the rows that are `valid`."""

    def __init__(
        self, window: RowWindow | TimeWindow, chunk: Chunk, valid: Flags | None
    ) -> None:
        self.window, self.chunk, self.valid = window, chunk, valid
        self._ranks = np.empty(0 if valid is None else len(valid) + 1, np.int64)
        if valid is not None:
            count_before(valid, self._ranks)

        self.missing: Flags
        """Which windows have fewer values than `min_samples`."""
        self._places: Ints | None = None
        """Which windows `_bounds` is for, if not for all."""
        if isinstance(window, TimeWindow):
            edges = (edge[chunk.own] for edge in window.bounds(chunk.part))
            self._bounds = Bounds(*map(self._ranked, edges))
            self.missing = np.less(self.counts(), window.min_samples)
        else:
            self.missing = np.zeros(chunk.size, np.bool_)
            most = chunk.size if window.min_samples < window.size else 0
            places, lefts, rights = (np.empty(most, np.int64) for _ in range(3))
            found = partial_row_bounds(
                chunk.part.starts,
                (chunk.own.start, chunk.own.stop),
                (window.back, window.ahead),
                self._ranks,
                window.min_samples,
                self.missing,
                places,
                Bounds(lefts, rights),
            )
            self._places = places[:found]
            self._bounds = Bounds(lefts[:found], rights[:found])

    @property
    def all_full(self) -> bool:
        """Whether every window that is not missing has all of its rows' values."""
        return self._places is not None and not len(self._places)

    def counts(self) -> Ints | int:
        """Count the values in each window that is not missing."""
        counts = self._bounds.rights - self._bounds.lefts
        if isinstance(self.window, TimeWindow):
            return counts
        if self.all_full:
            return self.window.size
        whole = np.full(self.chunk.size, self.window.size)
        whole[self._places] = counts
        return whole

    def fewer_than(self, least: int) -> Flags:
        """Flag the windows that are missing, or have fewer values than this."""
        if least <= self.window.min_samples:
            return self.missing
        return self.missing | (self.counts() < least)

    def bounds_at(self, places: Ints) -> Bounds:
        """Bound some windows that are not missing, among the `present` values."""
        if isinstance(self.window, TimeWindow):
            return Bounds(*(edge[places] for edge in self._bounds))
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
        own, places, finite = x[self.chunk.own], self._places, True
        if isinstance(self.window, RowWindow):
            finite = self._slide_full(fold, self.window, x, y, out)
        if self.all_full:
            return finite
        results = out if places is None else np.empty(len(places))
        own = own if places is None else readonly(own[places])
        xs = self.present(x)
        ys = xs if y is x else self.present(y)
        tails = np.empty((len(xs), fold.width))
        finite &= fold.run(
            Operands(xs, ys, own, results, tails, fold.variant), self._bounds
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
