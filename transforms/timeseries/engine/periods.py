"""Which days end a month. A day is a count of days since 1970-01-01."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tidyverbs.core.arrays import Codes, Flags, Ints, frozen
from tidyverbs.core.groups import Groups, group_ids
from tidyverbs.core.kernels import kernel
from tidyverbs.core.threads import in_blocks

# The calendar repeats every 400 years, so one table gives any day's month.
_CYCLE_DAYS, _CYCLE_MONTHS = 146_097, 4_800
_FIRSTS = np.arange(_CYCLE_MONTHS + 1).astype("M8[M]").astype("M8[D]").astype(np.int64)
_MONTHS = frozen(np.repeat(np.arange(_CYCLE_MONTHS, dtype=np.int32), np.diff(_FIRSTS)))

_NEVER = np.iinfo(np.int32).min
_BLOCK = 1 << 18


def month_of(days: Codes) -> Codes:
    """Count each day's months since January 1970."""
    days, months = frozen(days), np.empty(len(days), np.int32)
    in_blocks(lambda a, b: _look_up(days[a:b], _MONTHS, months[a:b]), len(days), _BLOCK)
    return frozen(months)


def last_day_of(months: Codes) -> Ints:
    """Give each month's last day in the calendar."""
    cycles, month = np.divmod(months.astype(np.int64), _CYCLE_MONTHS)
    return np.asarray(cycles * _CYCLE_DAYS + _FIRSTS[month + 1] - 1)


def calendar_ends(days: Codes) -> Flags:
    """Flag the days that the first of a month follows."""
    ends = np.empty(len(days), np.bool_)

    def flag(start: int, stop: int) -> None:
        part = days[start:stop]
        np.not_equal(month_of(part), month_of(part + 1), out=ends[start:stop])

    in_blocks(flag, len(days), _BLOCK)
    return ends


@dataclass(frozen=True)
class Observed:
    """The rule that a month ends on the last day that a series has in it."""

    holidays: list[int]
    keep_unfinished: bool

    def ends(self, days: Codes, groups: Groups | None) -> Flags:
        """Flag the days that end a month of their series."""
        if not len(days):
            return np.empty(0, np.bool_)
        if groups:
            return self._ends(days, groups.ids, len(groups.firsts))
        if len(days) > _BLOCK:
            first, last = int(days.min()), int(days.max())
            if last - first < len(days) // 4:
                return self._through_distinct(days, first, last)
        return self._ends(days, frozen(np.zeros(len(days), np.int32)), 1)

    def _through_distinct(self, days: Codes, first: int, last: int) -> Flags:
        """Decide once for each day that occurs, and look every row's day up."""
        table = np.zeros(last - first + 1, np.bool_)
        ends = np.empty(len(days), np.bool_)
        in_blocks(lambda a, b: _mark(days[a:b], first, table), len(days), _BLOCK)
        seen = np.flatnonzero(table)
        table[seen] = self.ends(frozen((seen + first).astype(np.int32)), None)
        in_blocks(
            lambda a, b: _recall(days[a:b], first, table, ends[a:b]), len(days), _BLOCK
        )
        return ends

    def _ends(self, days: Codes, series: Codes, count: int) -> Flags:
        months = month_of(days)
        cells, cell_series = _cells(series, count, months)

        last = np.full(len(cell_series), _NEVER, np.int32)
        weekends = np.zeros(len(cell_series), np.bool_)
        _scan(cells, days, last, weekends)
        if not self.keep_unfinished:
            seen = np.flatnonzero(last != _NEVER)
            unfinished = self._unfinished(cell_series[seen], last[seen], weekends[seen])
            last[seen[unfinished]] = _NEVER

        ends = np.empty(len(days), np.bool_)
        in_blocks(
            lambda a, b: _match(cells[a:b], days[a:b], last, ends[a:b]),
            len(days),
            _BLOCK,
        )
        return ends

    def _unfinished(self, series: Codes, last: Codes, weekends: Flags) -> Flags:
        """Of each series' last days in its months, flag a final one that is early."""
        count, months = series.max() + 1, month_of(last)
        final, every_day = np.full(count, _NEVER, np.int32), np.zeros(count, np.bool_)
        np.maximum.at(final, series, last)
        every_day[series[weekends]] = True
        final_months = month_of(final)

        tomorrow = final.astype("M8[D]") + np.timedelta64(1, "D")
        next_month = (last_day_of(final_months) + 1).astype("M8[D]")
        holidays = np.array(self.holidays, np.int64).astype("M8[D]")
        days_left, weekdays_left = (
            np.busday_count(tomorrow, next_month, weekmask=week, holidays=holidays)
            for week in ("1111111", "1111100")
        )
        none_open = np.where(every_day, days_left, weekdays_left) == 0

        first_month = months.min()
        frame_last = np.full(months.max() - first_month + 1, _NEVER, np.int32)
        np.maximum.at(frame_last, months - first_month, last)
        closed = final == frame_last[final_months - first_month]
        closed &= final_months < months.max()
        return np.asarray((last == final[series]) & ~(none_open | closed)[series])


def _cells(series: Codes, count: int, months: Codes) -> tuple[Codes, Codes]:
    """Number the pairs of series and month; give each row's and each pair's series."""
    first = int(months.min())
    span = int(months.max()) - first + 1
    if count * span > min(len(series) + 10_000, 1 << 30):
        pairs = group_ids([pl.Series(series), pl.Series(months)])
        return pairs.ids, series[pairs.firsts]

    cells = np.empty(len(series), np.int32)
    in_blocks(
        lambda a, b: np.add((months[a:b] - first) * count, series[a:b], out=cells[a:b]),
        len(series),
        _BLOCK,
    )
    return frozen(cells), np.tile(np.arange(count, dtype=np.int32), span)


@kernel
def _look_up(days: Codes, table: Codes, months: Codes) -> None:
    for row in range(len(days)):
        day, before = np.int64(days[row]), np.int64(0)
        if not 0 <= day < _CYCLE_DAYS:
            day, before = day % _CYCLE_DAYS, day // _CYCLE_DAYS * _CYCLE_MONTHS
        months[row] = before + table[np.uint64(day)]


@kernel
def _scan(cells: Codes, days: Codes, last: Codes, weekends: Flags) -> None:
    """Find each cell's last day, and whether it has a Saturday or Sunday."""
    for row in range(len(days)):
        cell, day = np.uint32(cells[row]), days[row]
        if day > last[cell]:
            last[cell] = day
        # Day 0 is a Thursday. The offset keeps the sum positive, and Saturday at 0.
        if np.uint64(day + (7 << 31) + 5) % np.uint64(7) < 2:
            weekends[cell] = True


@kernel
def _match(cells: Codes, days: Codes, last: Codes, ends: Flags) -> None:
    for row in range(len(days)):
        ends[row] = days[row] == last[np.uint32(cells[row])]


@kernel
def _mark(days: Codes, first: int, table: Flags) -> None:
    for row in range(len(days)):
        # Testing first leaves the table unwritten, and so shared by the cores' caches.
        if not table[np.uint64(days[row] - first)]:
            table[np.uint64(days[row] - first)] = True


@kernel
def _recall(days: Codes, first: int, table: Flags, ends: Flags) -> None:
    for row in range(len(days)):
        ends[row] = table[np.uint64(days[row] - first)]
