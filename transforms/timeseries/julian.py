"""Dates as Julian day numbers, and back."""

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.dates import date_column, to_dates
from tidyverbs.core.frames import Data, Frame, add_columns

_EPOCH = 2_440_588  # 1970-01-01
_LAST = 5_373_484  # 9999-12-31


def with_julian_day(frame: Frame, date: Columns, *, name: str | None = None) -> Frame:
    """Add each date's Julian day number, the astronomers' count of days.

    Parameters
    ----------
    date
        A Date, a Datetime (read in its own zone), YYYYMMDD integers or ISO 8601 text
        (read as written). Dates before 1582 are Gregorian too, as they are in Polars.
    name
        The new column, of Int64. By default, `julian_day`.

    Examples
    --------
    >>> days = pl.DataFrame({"day": [19991231, 20161017]})
    >>> days.pipe(tv.with_julian_day, "day")["julian_day"].to_list()
    [2451544, 2457679]
    """
    check = FrameChecks("with_julian_day", frame)
    column = date_column(check, "date", date)
    outputs = {check.new_name(name, "julian_day"): pl.Int64}

    def compute(data: Data) -> list[pl.Series]:
        dates = to_dates(check, f'`date` "{column}"', data[column])
        return [dates.cast(pl.Int64) + _EPOCH]

    return add_columns(frame, [column], compute, outputs, rowwise=True)


def with_gregorian_date(
    frame: Frame, julian_day: Columns, *, name: str | None = None
) -> Frame:
    """Add the Date of each Julian day number.

    Parameters
    ----------
    julian_day
        Numbers from 0 to 5,373,484, which is 9999-12-31. A whole number is the noon of
        its day, so 2451544.5 is the midnight that begins 2000-01-01. NaN gives null.
    name
        The new column. By default, `date`.

    Examples
    --------
    >>> days = pl.DataFrame({"day": [2451544, 2457679]})
    >>> days.pipe(tv.with_gregorian_date, "day")["date"].to_list()
    [datetime.date(1999, 12, 31), datetime.date(2016, 10, 17)]
    """
    check = FrameChecks("with_gregorian_date", frame)
    column = check.numeric_column("julian_day", julian_day)
    outputs = {check.new_name(name, "date"): pl.Date}

    def compute(data: Data) -> list[pl.Series]:
        days = data[column]
        if not days.dtype.is_integer():
            days = (days.cast(pl.Float64) + 0.5).floor().fill_nan(None)
        for day in (days.min(), days.max()):
            if isinstance(day, int | float) and not 0 <= day <= _LAST:
                raise check.error(
                    f'`julian_day` "{column}" has {data[column].filter(days == day)[0]}'
                    f", but Julian days run from 0 to {_LAST:,}, which is 9999-12-31."
                )
        return [(days.cast(pl.Int32) - _EPOCH).cast(pl.Date)]

    return add_columns(frame, [column], compute, outputs, rowwise=True)
