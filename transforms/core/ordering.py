"""Put rows in the order of their series, and within each series in that of time.

A series is any group, and a time is any integer that `sort_keys` gives.
"""

import functools
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.arrays import floats
from tidyverbs.core.groups import Groups, group_ids, rows_by_group
from tidyverbs.core.kernels.arrays import Codes, Flags, Ints, readonly
from tidyverbs.core.kernels.permute import gather
from tidyverbs.core.memory import pooled
from tidyverbs.core.threads import in_blocks, in_parallel

BLOCK = 1 << 18
"""Rows that are worked on at a time: few enough to stay in a core's cache."""
_SPAN_BITS = 18


class Order(NamedTuple):
    """Rows by place. Series s has the places from `starts[s]` up to `starts[s + 1]`."""

    starts: Ints
    rows: Ints | None
    """The row at each place, or None if each row is in its place already."""
    times: Ints
    """The time at each place. It is empty if rows have no time."""

    @property
    def mean_length(self) -> int:
        """The mean length of a series."""
        return int(self.starts[-1]) // (len(self.starts) - 1)

    def all_rows(self) -> Ints:
        """List the row at each place."""
        return np.arange(self.starts[-1]) if self.rows is None else self.rows

    def series_at(self, place: int) -> tuple[int, int]:
        """Give the places at which this one's series starts and stops."""
        after = self.starts.searchsorted(place, "right")
        return int(self.starts[after - 1]), int(self.starts[after])

    def part(self, start: int, stop: int) -> "Order":
        """Keep these places only, and count them from 0."""
        first, last = self.starts.searchsorted([start + 1, stop])
        starts = self.starts[first - 1 : last + 1] - start
        starts[0], starts[-1] = 0, stop - start
        rows = None if self.rows is None else self.rows[start:stop]
        return Order(readonly(starts), rows, self.times[start:stop])

    def among(self, kept: Flags) -> "Order":
        """Keep the rows that are flagged, and the series that have any."""
        if kept.all():
            return self
        places = np.flatnonzero(kept if self.rows is None else kept[self.rows])
        rows = places if self.rows is None else self.rows[places]
        times = self.times[places] if len(self.times) else self.times
        starts = np.unique(places.searchsorted(self.starts))
        return Order(starts, readonly(rows), readonly(times))

    def after_previous(self, relation: np.ufunc) -> Flags:
        """Flag the places whose time has this relation to the one before it."""
        flags = np.empty(len(self.times) + 1, np.bool_)
        later, earlier, out = self.times[1:], self.times[:-1], flags[1:-1]
        in_blocks(
            lambda a, b: relation(later[a:b], earlier[a:b], out=out[a:b]),
            len(later),
            4 * BLOCK,
        )
        flags[self.starts if len(self.times) else 0] = False
        return flags[:-1]


def sort_keys(first: pl.Series, *later: pl.Series) -> Ints:
    """Give integers in the order of values, of which none is missing.

    Each later column breaks the ties of those before it, as a lower digit. Columns
    whose ranges are too wide to share 63 bits are first replaced by their ranks.
    """
    return functools.reduce(_two_digits, map(_integers, (first, *later)))


def _two_digits(high: Ints, low: Ints) -> Ints:
    if not len(high):
        return high
    (high_min, high_span), (low_min, base) = _extent(high), _extent(low)
    if high_span * base >= 1 << 63:
        if high_span > base:
            return _two_digits(_dense_ranks(high), low)
        return _two_digits(high, _dense_ranks(low))
    keys = np.empty_like(high)

    def pack(start: int, stop: int) -> None:
        part = np.subtract(high[start:stop], high_min, out=keys[start:stop])
        part *= base
        part += low[start:stop]
        part -= low_min

    in_blocks(pack, len(keys), BLOCK)
    return keys


def _extent(keys: Ints) -> tuple[int, int]:
    """Give the least key, and the number of integers from it to the greatest."""
    ends = in_blocks(lambda a, b: (keys[a:b].min(), keys[a:b].max()), len(keys), BLOCK)
    least, greatest = int(np.min(ends)), int(np.max(ends))
    return least, greatest - least + 1


def _dense_ranks(keys: Ints) -> Ints:
    order = arrange(len(keys), [], keys)
    ranks = order.after_previous(np.not_equal).cumsum()
    if (rows := order.rows) is None:
        return ranks
    by_row = np.empty_like(ranks)
    in_blocks(lambda a, b: by_row.put(rows[a:b], ranks[a:b]), len(rows), BLOCK)
    return by_row


def _integers(key: pl.Series) -> Ints:
    if key.dtype.is_float():
        # Floats of one sign are ordered as their bits are. Adding 0 removes -0.
        bits = (floats(key) + 0.0).view(np.int64)
        bits ^= (bits >> 63) & np.iinfo(np.int64).max
        return bits
    if key.dtype == pl.UInt64:
        return key.to_numpy().view(np.int64) ^ np.iinfo(np.int64).min
    if key.dtype in (pl.Decimal, pl.Int128, pl.UInt128):
        narrow = key.to_physical().cast(pl.Int64, strict=False)
        key = key.rank("dense") if narrow.has_nulls() else narrow
    values = key.cast(pl.Int32) if key.dtype == pl.Date else key
    if values.dtype == pl.Int64 or not values.dtype.is_integer():
        return values.cast(pl.Int64).to_numpy()
    short, wide = values.to_numpy(), pooled(len(values), dtype=np.int64)
    in_blocks(lambda a, b: np.copyto(wide[a:b], short[a:b]), len(wide), 4 * BLOCK)
    return wide


def arrange(count: int, keys: list[pl.Series], times: Ints | None) -> Order:
    """Order `count` rows by `keys`, then by `times`. Tied rows keep their order."""
    starts, rows = np.array([0, count] if count else [0], np.int64), None
    if keys and count:
        groups = group_ids(keys)
        if _ascends(groups.ids[:BLOCK]) and _ascends(groups.ids):
            starts = np.append(groups.firsts, count)
        else:
            rows, starts = rows_by_group(groups)
    if times is None:
        return Order(starts, rows, np.empty(0, np.int64))
    if rows is not None:
        times = _take(times, rows, count // (len(starts) - 1))
    order = Order(starts, rows, readonly(times))
    if not order.after_previous(np.less).any():
        return order
    rows, times = np.empty(count, np.int64), np.empty(count, np.int64)
    _sort(order, rows, times)
    return Order(starts, readonly(rows), readonly(times))


def _ascends(ids: Codes) -> bool:
    return bool((ids[1:] >= ids[:-1]).all())


def _take(values: Ints, rows: Ints, run: int = 0) -> Ints:
    taken = pooled(len(rows), dtype=np.int64)
    in_blocks(lambda a, b: gather(values, rows[a:b], run, taken[a:b]), len(rows), BLOCK)
    return taken


def _sort(order: Order, rows: Ints, times: Ints) -> None:
    """Write the rows and times with every series sorted, about a block at a time."""

    def sort(places: tuple[int, int]) -> None:
        start, stop = places
        part = order.part(start, stop)
        moves = _sorting_moves(part)
        times[start:stop] = _take(part.times, moves)
        rows[start:stop] = _moved_rows(part, start, moves)

    long = np.flatnonzero(np.diff(order.starts) > 4 * BLOCK)
    near = order.starts.searchsorted([*range(0, len(times), BLOCK), len(times)])
    cuts = sorted(set(order.starts[np.concatenate([near, long, long + 1])].tolist()))
    stops = dict(pairwise(cuts))
    for start in order.starts[long].tolist():
        stop = stops.pop(start)
        eras = _by_era(order.part(start, stop), start)
        _sort(eras, rows[start:stop], times[start:stop])
    in_parallel(sort, list(stops.items()))


def _by_era(series: Order, start: int) -> Order:
    """Deal one long series into spans of time, each of which can be sorted alone."""
    times, count = series.times, len(series.times)
    low, high = int(times.min()), int(times.max())
    if low == high:  # any cuts will do, since tied rows keep their order
        starts = np.append(np.arange(0, count, BLOCK), count)
        return Order(starts, _moved_rows(series, start, np.arange(count)), times)

    # Times may bunch, as the bits of floats do, so a sample joins fine spans into eras.
    dropped = max(0, (high - low).bit_length() - _SPAN_BITS)

    def spans(some: Ints) -> Ints:
        return ((some - low).view(np.uint64) >> dropped).view(np.int64)

    sample, last = spans(times[:: count // 100_000 + 1]), 4 * count // BLOCK
    sizes = np.bincount(sample, minlength=((high - low) >> dropped) + 1)
    table = ((sizes.cumsum() - sizes) * last // len(sample)).astype(np.int32)
    table[-1] = last + 1  # so that no era has all the rows
    eras = np.empty(count, np.int32)

    def number(first: int, stop: int) -> None:
        eras[first:stop] = table.take(spans(times[first:stop]))

    in_blocks(number, count, BLOCK)
    moves, starts = rows_by_group(Groups(readonly(eras), np.empty(last + 2, np.int64)))
    return Order(
        np.unique(starts), _moved_rows(series, start, moves), _take(times, moves)
    )


def _moved_rows(part: Order, start: int, moves: Ints) -> Ints:
    """Give the rows at these places of a part that begins at the place `start`."""
    return moves + start if part.rows is None else _take(part.rows, moves)


def _sorting_moves(part: Order) -> Ints:
    """Sort numbers that pack series, time and place: far quicker than an argsort."""
    count, sizes = len(part.times), np.diff(part.starts)
    low, place_bits = int(part.times.min()), count.bit_length()
    time_bits = 63 - place_bits - len(sizes).bit_length()
    dropped = max(0, (int(part.times.max()) - low).bit_length() - time_bits)

    packed = ((part.times - low).view(np.uint64) >> dropped).view(np.int64)
    if len(sizes) > 1:
        packed |= np.repeat(np.arange(len(sizes)) << time_bits, sizes)
    packed <<= place_bits
    packed |= np.arange(count)
    packed.sort()
    packed &= (1 << place_bits) - 1

    # Times that differ only in their dropped bits may still be out of order.
    if dropped:
        nearly = part._replace(times=part.times[packed])
        if nearly.after_previous(np.less).any():
            series = np.repeat(np.arange(len(sizes)), sizes)
            return packed[np.lexsort((nearly.times, series))]
    return packed
