"""The days that end periods: a maximum by series and period, or the calendar's own."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Codes, Flags, Ints, readonly
from tidyverbs.core.threads import in_blocks
from tidyverbs.timeseries.engine.periods import BLOCK, cycle_ends, period_of
from tidyverbs.timeseries.engine.rhythm import landmarks_of, next_days
from tidyverbs.timeseries.kernels.periods import (
    LAST,
    NEVER,
    bounds,
    count_days,
    find_last,
    look_up_flags,
    match_last,
)


def calendar_ends(days: Codes, every: str) -> Flags:
    """Flag the days that the first of a period follows."""
    return _looked_up(days, 0, cycle_ends(every))


def day_counts(days: Codes) -> tuple[Codes, Ints]:
    """List the distinct days in order, and count the rows of each."""
    first, span = _range(days)

    def count(start: int, stop: int) -> Codes:
        counts = np.zeros(span, np.int32)
        count_days(days[start:stop], first, counts)
        return counts

    counts = np.atleast_1d(sum(in_blocks(count, len(days), max(BLOCK, 4 * span))))
    seen = np.flatnonzero(counts)
    return readonly((seen + first).astype(np.int32)), counts[seen].astype(np.int64)


def flag_days(days: Codes, seen: Codes, chosen: Flags) -> Flags:
    """Spread a flag for each of the days `seen` to the rows of that day."""
    first, span = _range(seen)
    table = np.zeros(span, np.bool_)
    table[seen - first] = chosen
    return _looked_up(days, first, table)


@dataclass(frozen=True)
class ObservedRule:
    """The rule that a period ends on the last day that a series has in it."""

    every: str
    holidays: list[int]
    keep_unfinished: bool | Literal["ended"]

    def ends(self, days: Codes, series: Codes, seen: Codes | None = None) -> Flags:
        """Flag the days that end a period of their series.

        Series are numbered from 0, with no gap. If these are only some of the frame's
        rows, `seen` has the days of all.
        """
        if not len(days):
            return np.empty(0, np.bool_)
        _, count = _range(series)
        cells, cell_series = self._cells(days, series, count)
        last = _last_days(cells, len(cell_series), days)
        if self.keep_unfinished is not True:
            landmarks = landmarks_of(days, series, count)
            kept = self._keeps_final(landmarks, last if seen is None else seen)
            dropped = np.where(kept, NEVER, landmarks[:, LAST])
            last[last == dropped[cell_series]] = NEVER
        return _matching(cells, days, last)

    def witnesses(self, days: Codes, series: Codes) -> Flags:
        """Flag the rows of a part of a frame that `ends` needs for the whole.

        They are those that end a period in this part, and one for each landmark.
        """
        flags = replace(self, keep_unfinished=True).ends(days, series)
        if len(days) and self.keep_unfinished is not True:
            for landmark in landmarks_of(days, series, _range(series)[1]).T:
                rows = np.flatnonzero(days == landmark[series])
                flags[rows[np.unique(series[rows], return_index=True)[1]]] = True
        return flags

    def _keeps_final(self, landmarks: Codes, seen: Codes) -> Flags:
        """Flag the series whose final period counts."""
        final = landmarks[:, LAST]
        # No series has a row before the frame's next date, whatever closed the market.
        seen, _ = day_counts(readonly(seen[seen != NEVER]))
        following = seen.take(seen.searchsorted(final, "right"), mode="clip")
        due = np.maximum(next_days(landmarks, self.holidays), following)
        kept = period_of(due, self.every) > period_of(final, self.every)
        return kept | (due <= seen[-1]) if self.keep_unfinished == "ended" else kept

    def _cells(self, days: Codes, series: Codes, count: int) -> tuple[Codes, Codes]:
        """Number the pairs of series and period. Give each row's, and its series."""
        day, length = _range(days)
        extremes = np.array([day, day + length - 1], np.int32)
        first, last = period_of(extremes, self.every).tolist()
        span = last - first + 1
        if count * span > min(len(series) + 10_000, 1 << 30):  # most would be empty
            periods = period_of(days, self.every)
            pairs = group_ids([pl.Series(series), pl.Series(periods)])
            return pairs.ids, series[pairs.firsts]

        cells = np.empty(len(series), np.int32)

        def number(start: int, stop: int) -> None:
            periods = period_of(days[start:stop], self.every) - first
            np.add(periods * count, series[start:stop], out=cells[start:stop])

        in_blocks(number, len(series), BLOCK)
        return readonly(cells), np.tile(np.arange(count, dtype=np.int32), span)


def _looked_up(days: Codes, first: int, table: Flags) -> Flags:
    flags = np.empty(len(days), np.bool_)
    in_blocks(
        lambda a, b: look_up_flags(days[a:b], first, table, flags[a:b]),
        len(days),
        BLOCK,
    )
    return flags


def _last_days(cells: Codes, count: int, days: Codes) -> Codes:
    last = np.full(count, NEVER, np.int32)
    for start in range(0, len(days), BLOCK):
        find_last(cells[start : start + BLOCK], days[start : start + BLOCK], last)
    return last


def _matching(cells: Codes, days: Codes, last: Codes) -> Flags:
    flags = np.empty(len(days), np.bool_)
    in_blocks(
        lambda a, b: match_last(cells[a:b], days[a:b], last, flags[a:b]),
        len(days),
        BLOCK,
    )
    return flags


def _range(numbers: Codes) -> tuple[int, int]:
    """Give the least number, and the length of a table that reaches the greatest."""
    numbers = readonly(numbers)
    parts = in_blocks(lambda a, b: bounds(numbers[a:b]), len(numbers), BLOCK)
    least, greatest = zip(*parts or [(0, -1)], strict=True)
    return min(least), max(greatest) - min(least) + 1
