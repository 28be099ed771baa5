"""The rows on which months end."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl

from tidyverbs.core.arrays import frozen
from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.core.frames import Data, Frame, keep_rows
from tidyverbs.core.groups import group_ids
from tidyverbs.timeseries.engine.dates import DateLike, date_column, to_dates, to_days
from tidyverbs.timeseries.engine.periods import (
    Observed,
    calendar_ends,
    last_day_of,
    month_of,
)
from tidyverbs.timeseries.masks import boolean_series


def eom_filter(
    frame: Frame,
    date: Columns,
    *,
    rule: Literal["observed", "calendar"] = "observed",
    by: Columns | None = None,
    holidays: Iterable[DateLike] = (),
    keep_unfinished: bool = False,
) -> Frame:
    """Keep every row that is dated on a month's last day, unchanged and in order.

    A panel whose series trade on different days needs `by`. Without it, a series that
    was closed on the frame's last date in a month has no row for that month.

    Parameters
    ----------
    date
        A Date, a Datetime (read in its own zone), YYYYMMDD integers or ISO 8601 text
        (read as written). A row with a null date is never kept.
    rule
        "observed": the last date that the series has in the month, so that a month
        which ends on a weekend is not lost. "calendar": the 28th to the 31st, which
        none of the arguments below can change.
    by
        What tells the series apart. By default, the frame is one series.
    holidays
        Days that are never open.
    keep_unfinished
        Keep a series' final month even if it is not finished. It is finished if no open
        day is left in it, weekends being open only to a series that has weekend dates;
        or if it reaches the frame's last date in a month that later rows follow.

    Examples
    --------
    March 2024 ends on a weekend, and April has only begun:

    >>> prices = pl.DataFrame({"date": [20240327, 20240328, 20240401], "px": [1, 2, 3]})
    >>> prices.pipe(tv.eom_filter, "date").rows()
    [(20240328, 2)]
    """
    check = FrameChecks("eom_filter", frame)
    column = date_column(check, "date", date)
    by_calendar = check.choice("rule", rule, ["observed", "calendar"]) == "calendar"
    keys: list[str] = check.keys("by", by, taken={"date": column})
    observed = Observed(
        _holidays(check, holidays), check.flag("keep_unfinished", keep_unfinished)
    )
    inputs = [column] if by_calendar else [column, *keys]

    def ends(dates: pl.Series, keys: list[pl.Series]) -> pl.Series:
        if dates.has_nulls():
            dated = dates.is_not_null()
            found = ends(dates.filter(dated), [key.filter(dated) for key in keys])
            flags = np.zeros(len(dates), np.bool_)
            flags[dated.to_numpy()] = found.to_numpy()
            return boolean_series(flags)
        days = frozen(dates.cast(pl.Int32).to_numpy())
        if by_calendar:
            return boolean_series(calendar_ends(days))
        return boolean_series(observed.ends(days, group_ids(keys) if keys else None))

    def compute(data: Data) -> pl.Series:
        dates = to_dates(check, f'`date` "{column}"', data[column])
        return ends(dates, [data[key] for key in inputs[1:]])

    return keep_rows(frame, inputs, compute, rowwise=by_calendar)


def month_ends(start: DateLike, end: DateLike) -> pl.DataFrame:
    """List the last days of the months from `start` to `end`, in a column `date`.

    Parameters
    ----------
    start, end
        Dates, YYYYMMDD integers or ISO 8601 text. Either is listed if it ends a month.

    Examples
    --------
    >>> tv.month_ends(20240115, "2024-03-30")["date"].to_list()
    [datetime.date(2024, 1, 31), datetime.date(2024, 2, 29)]
    """
    check = Checks("month_ends")
    [first], [last] = to_days(check, "start", [start]), to_days(check, "end", [end])
    if last < first:
        raise check.error(f"`end`, {end}, is before `start`, {start}.")
    first_month, unended = month_of(np.array([first, last + 1], np.int32))
    days = last_day_of(np.arange(first_month, unended, dtype=np.int32))
    return pl.Series("date", days.astype(np.int32)).cast(pl.Date).to_frame()


def _holidays(check: Checks, holidays: object) -> list[int]:
    if isinstance(holidays, str | pl.DataFrame) or not isinstance(holidays, Iterable):
        raise check.type_error(
            f"`holidays` must be a list of dates, not {type(holidays).__name__}."
        )
    return to_days(check, "holidays", holidays)
