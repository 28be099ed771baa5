"""Read dates from Date, Datetime, YYYYMMDD integers and ISO 8601 text."""

import datetime as dt
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.core.groups import group_ids
from tidyverbs.core.threads import in_blocks
from tidyverbs.timeseries.engine.date_errors import FLOAT_ADVICE, no_date_error

DateLike: TypeAlias = dt.date | int | str
"""A date or datetime, a YYYYMMDD integer, or ISO 8601 text."""

TEXT = (pl.String, pl.Categorical, pl.Enum)

DAY = 86_400 * 10**9
NANOSECONDS = {
    "w": 7 * DAY,
    "d": DAY,
    "h": 3600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}

_KNOWN_DAYS = range(-4_371_588, 2_932_898)  # the years -9999 to 9999, in any zone
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.,][0-9]+)?)?"
_ZONE = "(Z|[+-]([01][0-9]|2[0-3])(:?[0-5][0-9])?)"
_ISO = f"^([0-9]{{8}}|{_DATE}([T ]{_CLOCK} ?{_ZONE}?)?)$"
_BLOCK = 1 << 19


def date_column(check: FrameChecks, arg: str, column: Columns) -> str:
    """Resolve an argument that must be one column of dates, in any of their forms."""
    name = check.column(arg, column)
    dtype = check.schema[name]
    if not _holds_dates(dtype):
        raise check.type_error(
            f"`{arg}` must be a Date, a Datetime, YYYYMMDD integers or ISO 8601 text, "
            f'but "{name}" is {dtype}.{FLOAT_ADVICE * dtype.is_numeric()}'
        )
    return name


def to_dates(check: Checks, subject: str, values: pl.Series) -> pl.Series:
    """Give each value's Date: a Datetime's in its own zone, and text's as written.

    Errors call the values `subject`.
    """
    dtype = values.dtype
    if dtype.is_integer():
        return _in_parts(values, lambda part: _from_integers(check, subject, part))
    if isinstance(dtype, TEXT):
        return _in_parts(values, lambda part: _from_text(check, subject, part))
    require_known_years(check, subject, values)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC"):
        # In nanoseconds, the last times that fit would overflow in an eastern zone.
        return _in_parts(values, lambda part: part.dt.cast_time_unit("ms").dt.date())
    return values.cast(pl.Date)


def require_known_years(check: Checks, subject: str, values: pl.Series) -> None:
    """Refuse a Date or Datetime that can only be a number cast in the wrong unit."""
    if isinstance(values.dtype, pl.Datetime):
        ticks, per_day = (
            values.cast(pl.Int64),
            DAY // NANOSECONDS[values.dtype.time_unit],
        )
    elif values.dtype == pl.Date:
        ticks, per_day = values.cast(pl.Int32), 1
    else:
        return
    for tick in (ticks.min(), ticks.max()):
        if isinstance(tick, int) and tick // per_day not in _KNOWN_DAYS:
            year = 1970 + int(tick / per_day / 365.2425)
            raise check.error(
                f"{subject} has a date in about the year {year:,}, which is out of "
                f"range. Was {tick} cast to {values.dtype} by mistake?"
            )


def refuse_year_last(check: Checks, subject: str, values: pl.Series) -> None:
    """Refuse integers that are all dates such as 31012024, which sort by their day."""
    if len(values) < 3 or not _ends_in_year(values[0]):
        return
    distinct = values.unique()
    if (distinct // 10_000).n_unique() >= 3 and all(map(_ends_in_year, distinct)):
        raise check.error(
            f"{subject} has {values[0]}, and all its numbers look like dates that end "
            "in the year. Parse them first, as with "
            '`.cast(pl.String).str.zfill(8).str.to_date("%d%m%Y")`, or "%m%d%Y" if '
            "the month comes first."
        )


def _ends_in_year(number: int) -> bool:
    low, high = sorted(divmod(number // 10_000, 100))
    return 1900 <= number % 10_000 <= 2100 and 1 <= low <= 12 and high <= 31


def to_days(check: Checks, arg: str, values: Iterable[object]) -> list[int]:
    """Read dates given in an argument as days since 1970-01-01, in any order."""
    days, texts = [], []
    for value in values:
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[D]").item()
        if isinstance(value, dt.date) and value == value:  # pandas' NaT is a date
            days.append(value.toordinal() - dt.date(1970, 1, 1).toordinal())
        elif isinstance(value, int | np.integer | str):
            texts.append(str(value))
        else:
            raise check.type_error(
                f"`{arg}` takes a date, a YYYYMMDD integer or ISO 8601 text, "
                f"not {value!r}."
            )
    if texts:
        days += _from_text(check, f"`{arg}`", pl.Series(texts)).cast(pl.Int32).to_list()
    return days


def has_time_of_day(values: pl.Series) -> bool:
    """Tell whether some of these valid dates have a time other than midnight."""

    def timed(part: pl.Series) -> bool:
        if isinstance(part.dtype, pl.Datetime):
            return (part.dt.time() != dt.time()).any()
        return part.cast(pl.String).str.contains("[T ][0:.,]*[1-9]").any()

    parts = (values[at : at + 10_000] for at in range(0, len(values), 10_000))
    return isinstance(values.dtype, (pl.Datetime, *TEXT)) and any(map(timed, parts))


def to_instants(check: Checks, subject: str, text: pl.Series) -> pl.Series:
    """Read ISO 8601 text as Datetimes, in UTC if it has offsets."""

    def offsets_given(part: pl.Series) -> pl.Series:
        return part.str.contains(f":.*{_ZONE}$")

    def parse(part: pl.Series) -> pl.Series:
        # A month, such as "2024-01", stands for its first day.
        part = part.str.replace("^[0-9]{4}-[0-9]{2}$", "$0-01")
        days = _from_text(check, subject, part).to_physical().cast(pl.Int64)
        if (finer := part.str.contains("[.,][0-9]{6}0*[1-9]")).any():
            raise check.error(
                f'{subject} has "{part.filter(finer)[0]}", which is finer than a '
                'microsecond. Parse it first, with `.str.to_datetime(time_unit="ns")`.'
            )
        return days * (DAY // NANOSECONDS["us"]) + _microseconds(part)

    zoned = _in_parts(text, offsets_given)
    instants = _in_parts(text, parse).cast(pl.Datetime("us"))
    if zoned.any() and not zoned.all():
        raise check.error(
            f'{subject} mixes times with an offset, such as "{text.filter(zoned)[0]}", '
            f'and without, such as "{text.filter(~zoned)[0]}", which have no order.'
        )
    return instants


def for_distinct(
    values: pl.Series, convert: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Convert each distinct value once: a panel repeats its dates in every series."""
    groups = group_ids([values])
    return convert(values.gather(groups.firsts)).gather(groups.ids)


def _holds_dates(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or isinstance(
        dtype, (pl.Date, pl.Datetime, pl.Null, *TEXT)
    )


def _in_parts(
    values: pl.Series, convert: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    def plain(part: pl.Series) -> pl.Series:
        return convert(part.cast(pl.String) if isinstance(part.dtype, TEXT) else part)

    def work(start: int, stop: int) -> pl.Series:
        return for_distinct(values[start:stop], plain)

    if len(values) < 2_000:
        return plain(values)
    return pl.concat(in_blocks(work, len(values), _BLOCK), rechunk=True)


def _from_integers(check: Checks, subject: str, values: pl.Series) -> pl.Series:
    dates = _from_digits(values.cast(pl.Int32, strict=False), first_year=1000)
    if dates.null_count() > values.null_count():
        refuse_year_last(check, subject, values.drop_nulls())
        wrong = values.filter(dates.is_null()).drop_nulls()[0]
        raise no_date_error(check, subject, wrong)
    return dates


def _from_text(check: Checks, subject: str, text: pl.Series) -> pl.Series:
    value = pl.col("text")
    digits = value.str.head(10).str.replace_all("-", "", literal=True)
    digits = pl.when(value.str.contains(_ISO)).then(digits.cast(pl.Int32, strict=False))
    dates = _from_digits(text.to_frame("text").select(digits).to_series(), first_year=1)
    if dates.null_count() > text.null_count():
        wrong = text.filter(dates.is_null()).drop_nulls()[0]
        raise no_date_error(check, subject, wrong)
    return dates


def _from_digits(digits: pl.Series, first_year: int) -> pl.Series:
    """Read YYYYMMDD, giving null for what is no date."""
    numbers = (digits.fill_null(0) if digits.has_nulls() else digits).to_numpy()
    year, month, day = numbers // 10_000, numbers // 100 % 100, numbers % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (first_year <= year) & (year <= 9999) & (month >= 1) & (month <= 12)
    real &= days.astype("datetime64[M]") == months
    dates = pl.Series(days.astype(np.int32))
    return (dates if real.all() else dates.set(pl.Series(~real), None)).cast(pl.Date)


def _microseconds(text: pl.Series) -> pl.Series:
    """Count from the written date's midnight in UTC, for text that matches `_ISO`."""

    def number(part: pl.Expr) -> pl.Expr:
        return part.cast(pl.Float64, strict=False).fill_null(0)

    def hours_and_minutes(part: pl.Expr) -> pl.Expr:
        digits = part.str.replace(":", "", literal=True)
        return number(digits.str.head(2)) * 3600 + number(digits.str.slice(2, 2)) * 60

    clock = pl.col("text").str.slice(11)
    second = clock.str.extract("^..:..:([0-9.,]+)").str.replace(",", ".", literal=True)
    ahead, behind = (clock.str.extract(f"[{sign}](.*)") for sign in "+-")
    seconds = hours_and_minutes(clock) + number(second)
    seconds += hours_and_minutes(behind) - hours_and_minutes(ahead)
    ticks = (seconds * 1e6).round().cast(pl.Int64)
    return text.to_frame("text").select(ticks).to_series()
