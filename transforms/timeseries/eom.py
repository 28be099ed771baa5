"""The rows on which months, weeks, quarters or years end."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks, Inputs
from tidyverbs.core.dates import DateLike, to_days
from tidyverbs.core.frames import Frame, add_columns, keep_rows
from tidyverbs.timeseries.engine.period_spec import period_spec
from tidyverbs.timeseries.engine.periods import last_day_of, month_of


def eom_filter(
    frame: Frame,
    date: Columns,
    *,
    every: Literal["1w", "1mo", "1q", "1y"] = "1mo",
    rule: Literal["observed", "calendar"] = "observed",
    by: Inputs | None = None,
    holidays: Iterable[DateLike] = (),
    keep_unfinished: bool | Literal["ended"] = False,
    period: str | None = None,
) -> Frame:
    """Keep every row that is dated on a month's last day, unchanged and in order.

    Parameters
    ----------
    date
        A Date, a Datetime (read in its own zone), YYYYMMDD integers or ISO 8601 text
        (read as written). A row with a null date is never kept.
    every
        The period: a week from Monday to Sunday, a month, a quarter or a year.
    rule
        "observed": the last date that the series has in the period, so that a month
        which ends on a weekend is not lost. "calendar": the period's last day in the
        calendar, whatever `by`, `holidays` and `keep_unfinished` say.
    by
        What tells the series apart. Without it, a finished period whose last date has
        fewer rows than an earlier one is an error, since a series may be lost. `[]`
        says that all rows share one calendar. Times of day never raise that error.
    holidays
        Days that are never open.
    keep_unfinished
        A series' final period is dropped while its own rhythm promises another date
        in it. True keeps it. "ended" keeps it if the frame has reached that date, and
        so the series has stopped, as a delisted stock does.
    period
        The name of a new column for the period's last day in the calendar, which lines
        up series that close on different days.

    Examples
    --------
    March 2024 ends on a weekend, and April has only begun:

    >>> prices = pl.DataFrame({"date": [20240327, 20240328, 20240401], "px": [1, 2, 3]})
    >>> prices.pipe(tv.eom_filter, "date", period="month")
    shape: (1, 3)
    ┌──────────┬─────┬────────────┐
    │ date     ┆ px  ┆ month      │
    │ ---      ┆ --- ┆ ---        │
    │ i64      ┆ i64 ┆ date       │
    ╞══════════╪═════╪════════════╡
    │ 20240328 ┆ 2   ┆ 2024-03-31 │
    └──────────┴─────┴────────────┘
    """
    check = FrameChecks("eom_filter", frame)
    spec = period_spec(check, date, every, rule, by, holidays, keep_unfinished, period)
    kept = keep_rows(frame, spec.inputs, spec.ends, rowwise=spec.by_calendar)
    if period is None:
        return kept
    output = {period: pl.Date}
    return add_columns(kept, [spec.date], spec.period_column, output, rowwise=True)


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
    return pl.Series("date", days).cast(pl.Date).to_frame()
