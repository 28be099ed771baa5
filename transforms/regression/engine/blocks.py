"""Blocked, parallel TSQR, for which no column is copied whole."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl

from tidyverbs.core.arrays import floats
from tidyverbs.core.frames import Data
from tidyverbs.core.groups import Groups
from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.kernels.counting_sort import destinations
from tidyverbs.core.kernels.pointers import ColumnPointers
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.kernels.residuals import scatter
from tidyverbs.regression.kernels.tsqr import QRFactor

Column: TypeAlias = Floats | pl.Series
Result = TypeVar("Result")

_BLOCK_VALUES = 2**19
_BLOCK_PRODUCTS = 2**29
_SLAB_VALUES = 2**23
_MAX_PARTS = 32
"""The most parts that share the blocks of one group, and so the most threads."""


@dataclass
class Sample:
    """The rows of a fit. NaN or null in any column leaves a row out."""

    columns: Sequence[Column]
    """The controls, then the targets."""
    weights: Column | None = None
    groups: Groups | None = None

    def __post_init__(self) -> None:
        arrays = [column for column in self.columns if isinstance(column, np.ndarray)]
        self._whole = None
        if len(arrays) == len(self.columns):
            self._whole = ColumnPointers(arrays, len(arrays[0]))

    def block(self, start: int, stop: int) -> ColumnPointers:
        """Give some rows of every column."""
        if self._whole is None:
            return ColumnPointers(
                [window(c, start, stop) for c in self.columns], stop - start
            )
        block = copy.copy(self._whole)
        block.addresses = readonly(block.addresses + 8 * start)
        block.rows = stop - start
        return block

    def add_to(self, qr: QRFactor, starts: Ints) -> None:
        """Take in the rows `starts[g]:starts[g + 1]` as group g of `qr`."""
        start, stop = int(starts[0]), int(starts[-1])
        weights = np.empty(0) if self.weights is None else self.weights
        qr.add(self.block(start, stop), window(weights, start, stop), starts - start)


def as_columns(data: Data, names: Sequence[str]) -> dict[str, Column]:
    """Turn Series into arrays where that copies nothing, or a few blocks at most."""
    small = len(names) * len(data[names[0]]) <= 4 * _BLOCK_VALUES

    def is_plain(series: pl.Series) -> bool:
        whole = series.n_chunks() == 1 and not series.has_nulls()
        return whole and series.dtype == pl.Float64

    return {
        n: floats(data[n]) if small or is_plain(data[n]) else data[n] for n in names
    }


def window(column: Column, start: int = 0, stop: int | None = None) -> Floats:
    """Give some rows of a column, or all, with NaN for null."""
    part = column[start:stop]
    return floats(part) if isinstance(part, pl.Series) else part


def block_rows(columns: int, rows: int = 0) -> int:
    """Size a block to take well under a second. Many `rows` get larger blocks."""
    least = _BLOCK_VALUES // (columns + 1)
    size = min(max(least, rows // _MAX_PARTS + 1), 3 * least)
    return min(size, _BLOCK_PRODUCTS // (columns + 1) ** 2)


def qr_of_groups(
    sample: Sample, finish: Callable[[QRFactor, slice], Result], title: str
) -> list[Result]:
    """Decompose the groups in batches, and `finish` each batch with its slice of them.

    Interleaved rows are sorted by group a slab at a time, which keeps them in the
    cache. Small groups take one slab, since their triangles can outweigh their rows and
    so must not all be kept.
    """
    if sample.groups is None:
        return [finish(qr_of_rows(sample, title=title), slice(0, 1))]
    (ids, firsts), width = sample.groups, len(sample.columns)
    if (ids[1:] >= ids[:-1]).all():
        return _add_groups(sample, np.append(firsts, len(ids)), None, finish, title)

    slab = min(
        max(_SLAB_VALUES // (width + 2), len(firsts) * max(100, width)), len(ids)
    )
    room, (*cuts, last) = np.empty((width + 1, slab)), range(0, len(ids), slab)
    earlier = QRFactor.empty(len(firsts), width) if cuts else None
    with Progress(title, len(cuts) + 1) as progress:
        for cut in cuts:
            _add_groups(*_sorted(sample, cut, room), earlier, lambda *_: None)
            progress.advance()
    return _add_groups(*_sorted(sample, last, room), earlier, finish, title)


def _add_groups(
    sample: Sample,
    starts: Ints,
    earlier: QRFactor | None,
    finish: Callable[[QRFactor, slice], Result],
    title: str | None = None,
) -> list[Result]:
    """Decompose contiguous groups, on top of their `earlier` rows if they have any."""
    width = len(sample.columns)

    def work(batch: tuple[int, int]) -> Result:
        first, last = batch
        groups = slice(first, last)
        qr = earlier.of(groups) if earlier else QRFactor.empty(last - first, width)
        if last - first == 1 and starts[last] > starts[first]:
            rows = range(starts[first], starts[last])
            qr.n[:], qr.origin[:], qr.r[:] = qr_of_rows(sample, rows).merged(qr)
        else:
            sample.add_to(qr, starts[first : last + 1])
        return finish(qr, groups)

    return in_parallel(work, _batches(starts, width), title=title)


def qr_of_rows(
    sample: Sample, rows: range | None = None, title: str | None = None
) -> QRFactor:
    """Decompose rows as one group: blocks go in turn to several parts, which merge."""
    width, rows = len(sample.columns), rows or range(len(sample.columns[0]))
    step = block_rows(width, len(rows))
    blocks = [np.array([at, min(at + step, rows.stop)]) for at in rows[::step]]
    # A merge costs as much as `width` rows, so each part must have many more.
    count = min(1 + len(rows) // max(step, 8 * width), _MAX_PARTS)
    parts = [QRFactor.empty(1, width) for _ in range(count)]
    with Progress(title, len(blocks)) as progress:
        for first in range(0, len(blocks), count):
            turn = list(zip(parts, blocks[first : first + count], strict=False))
            in_parallel(lambda task: sample.add_to(*task), turn)
            progress.advance(len(turn))
    return functools.reduce(QRFactor.merged, parts)


def _batches(starts: Ints, width: int) -> list[tuple[int, int]]:
    """Cut the groups into runs of about a block each. A larger group stands alone."""
    step, groups = block_rows(width), len(starts) - 1
    cost = starts + width * np.arange(groups + 1)
    large = np.flatnonzero(np.diff(cost) > step)
    even = np.searchsorted(cost, np.arange(0, cost[-1], step))
    cuts = np.unique(np.concatenate([even, large, large + 1, [groups]]))
    return list(pairwise(cuts.tolist())) or [(0, 0)]


def _sorted(sample: Sample, start: int, room: Floats) -> tuple[Sample, Ints]:
    """Copy the rows from `start` on into `room`, with each group's together.

    Give them with the place where each group starts.
    """
    assert sample.groups is not None
    ids, firsts = sample.groups
    stop = min(start + room.shape[1], len(ids))
    places, starts = destinations(ids[start:stop], len(firsts))
    columns = [*sample.columns, *([] if sample.weights is None else [sample.weights])]
    in_parallel(
        lambda j: scatter(readonly(window(columns[j], start, stop)), places, room[j]),
        range(len(columns)),
    )
    weights = None if sample.weights is None else room[-1]
    return Sample(list(room[:-1]), weights), starts
