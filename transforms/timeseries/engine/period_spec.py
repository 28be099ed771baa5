"""The checked arguments of `eom_filter`, which Polars and Spark share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks, Inputs
from tidyverbs.core.dates import date_column, has_time_of_day, to_dates, to_days
from tidyverbs.core.frames import Data
from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Codes, Flags, Ints, readonly
from tidyverbs.timeseries.engine.arrow_buffers import boolean_series
from tidyverbs.timeseries.engine.period_ends import (
    ObservedRule,
    calendar_ends,
    day_counts,
    flag_days,
)
from tidyverbs.timeseries.engine.periods import PERIODS, last_day_of, period_of


class DayCounts(NamedTuple):
    """What a part of a frame tells of the calendar of the whole."""

    days: Codes
    """Sorted and distinct."""
    counts: Ints
    has_times: bool

    def merge(self, other: "DayCounts") -> "DayCounts":
        """Join two parts."""
        days = np.union1d(self.days, other.days)
        counts = np.zeros(len(days), np.int64)
        for part in self, other:
            counts[days.searchsorted(part.days)] += part.counts
        return DayCounts(days, counts, self.has_times or other.has_times)


@dataclass(frozen=True)
class PeriodSpec:
    """Which column has the dates, which tell series apart, and what ends a period."""

    check: Checks
    date: str
    by: list[str]
    by_given: bool
    by_calendar: bool
    rule: ObservedRule

    @property
    def inputs(self) -> list[str]:
        """The columns that it reads."""
        return [self.date, *self.by]

    def dates(self, data: Data) -> pl.Series:
        """Read the dates."""
        return to_dates(self.check, f'`date` "{self.date}"', data[self.date])

    def ends(self, data: Data, seen: Codes | None = None) -> pl.Series:
        """Flag the rows to keep. For a part of a panel, `seen` has the whole's days."""

        def flag(days: Codes, keys: list[pl.Series]) -> Flags:
            if self.by_calendar:
                return calendar_ends(days, self.rule.every)
            if keys:
                return self.rule.ends(days, group_ids(keys).ids, seen)
            distinct, counts = day_counts(days)
            ends = self.shared_ends(
                distinct, counts, lambda: has_time_of_day(data[self.date])
            )
            return flag_days(days, distinct, ends)

        return self._flag_dated(data, flag)

    def witnesses(self, data: Data) -> pl.Series:
        """Flag the rows of a part of a panel that `ends` needs for the whole."""
        return self._flag_dated(
            data, lambda days, keys: self.rule.witnesses(days, group_ids(keys).ids)
        )

    def day_counts(self, data: Data) -> DayCounts:
        """Count the rows of each day in a part of a frame."""
        days = readonly(self.dates(data).drop_nulls().cast(pl.Int32).to_numpy())
        return DayCounts(*day_counts(days), has_time_of_day(data[self.date]))

    def shared_ends(
        self, days: Codes, counts: Ints, has_times: Callable[[], bool]
    ) -> Flags:
        """Flag the ends among a frame's sorted, distinct days, of `counts` rows each.

        Unless `by` was given, refuse a finished period that seems to lose a series.
        """
        days, series = readonly(days), readonly(np.zeros(len(days), np.int32))
        ends = self.rule.ends(days, series)
        if self.by_given or not len(days):
            return ends
        periods = period_of(days, self.rule.every)
        lasts = np.append(np.flatnonzero(periods[1:] != periods[:-1]), len(days) - 1)
        firsts = periods.searchsorted(periods[lasts])
        short = counts[lasts] < np.maximum.reduceat(counts, firsts)
        if short[-1]:
            short[-1] = replace(self.rule, keep_unfinished=False).ends(days, series)[-1]
        if short.any() and not has_times():
            first, last = firsts[short][0], lasts[short][0]
            most = first + counts[first:last].argmax()
            dates = days.astype("M8[D]")
            raise self.check.error(
                f'in `date` "{self.date}", a {PERIODS[self.rule.every]} ends on '
                f"{dates[last]} with fewer rows than {dates[most]} has "
                f"({counts[last]:,} against {counts[most]:,}), so a series may lose "
                "its row. Pass `by=` to tell the series apart, or `by=[]` if all rows "
                "share one calendar."
            )
        return ends

    def period_column(self, data: Data) -> list[pl.Series]:
        """Give the last day in the calendar of each kept row's period."""
        every, dates = self.rule.every, self.dates(data).cast(pl.Int32)
        periods = period_of(dates.to_numpy(), every)
        return [pl.Series(last_day_of(periods, every)).cast(pl.Date)]

    def _flag_dated(
        self, data: Data, flag: Callable[[Codes, list[pl.Series]], Flags]
    ) -> pl.Series:
        """Flag the rows that have a date by their days and keys, and no others."""
        days, keys = self.dates(data).cast(pl.Int32), [data[key] for key in self.by]
        if not days.has_nulls():
            return boolean_series(flag(readonly(days.to_numpy()), keys))
        dated, flags = days.is_not_null(), np.zeros(len(days), np.bool_)
        flags[dated.to_numpy()] = flag(
            readonly(days.drop_nulls().to_numpy()), [key.filter(dated) for key in keys]
        )
        return boolean_series(flags)


def period_spec(
    check: FrameChecks,
    date: Columns,
    every: str,
    rule: str,
    by: Inputs | None,
    holidays: object,
    keep_unfinished: object,
    period: str | None,
) -> PeriodSpec:
    """Check the arguments."""
    column = date_column(check, "date", date)
    by_calendar = check.choice("rule", rule, ["observed", "calendar"]) == "calendar"
    keys = check.keys("by", by, taken={"date": column})
    if isinstance(holidays, str | pl.DataFrame) or not isinstance(holidays, Iterable):
        raise check.type_error(
            f"`holidays` must be a list of dates, not {type(holidays).__name__}."
        )
    observed = ObservedRule(
        check.choice("every", every, PERIODS),
        to_days(check, "holidays", holidays),
        _keep_unfinished(check, keep_unfinished),
    )
    if by_calendar and observed.keep_unfinished == "ended":
        raise check.error('`keep_unfinished="ended"` needs the `rule` "observed".')
    if period is not None:
        check.unused([check.text("period", period)], "Give `period` another name.")
    keys = [] if by_calendar else keys
    return PeriodSpec(
        Checks(check.verb), column, keys, by is not None, by_calendar, observed
    )


def _keep_unfinished(check: Checks, value: object) -> bool | Literal["ended"]:
    if isinstance(value, str) and value == "ended":
        return "ended"
    if not isinstance(value, bool | np.bool_):
        raise check.type_error(
            f'`keep_unfinished` must be True, False or "ended", not {value!r}.'
        )
    return bool(value)
