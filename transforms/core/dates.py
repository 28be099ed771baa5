"""Read Dates, Datetimes, YYYYMMDD integers and, by Arrow's parser, ISO 8601 text."""

import bisect
import datetime as dt
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from tidyverbs.core.checks import Checks, Columns, FrameChecks, Inputs
from tidyverbs.core.date_errors import FLOAT_ADVICE, no_date_error
from tidyverbs.core.groups import group_ids
from tidyverbs.core.threads import in_blocks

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
_ISO = pl.col("iso")
_BLOCK = 1 << 19


def date_column(check: FrameChecks, arg: str, column: Columns) -> str:
    """Resolve an argument that must be one column of dates, in any of their forms."""
    name = check.column(arg, column)
    dtype = check.schema[name]
    if not dtype.is_integer() and dtype not in (pl.Date, pl.Datetime, pl.Null, *TEXT):
        raise check.type_error(
            f"`{arg}` must be a Date, a Datetime, YYYYMMDD integers or ISO 8601 text, "
            f'but "{name}" is {dtype}.{FLOAT_ADVICE * dtype.is_numeric()}'
        )
    return name


def order_columns(check: FrameChecks, order_by: Inputs | None) -> list[str]:
    """Resolve an optional `order_by`, whose columns must be times or numbers."""
    names = check.keys("order_by", order_by)
    for name in names:
        dtype = check.schema[name]
        if dtype.is_nested() or isinstance(dtype, pl.Binary | pl.BaseExtension):
            raise check.type_error(
                f'`order_by` must be times or numbers, but "{name}" is {dtype}.'
            )
    return names


def order_key(check: Checks, name: str, values: pl.Series) -> pl.Series:
    """Give values that sort as a column of `order_by` means them to. Nulls stay."""
    subject = f'`order_by` "{name}"'
    if isinstance(values.dtype, TEXT):
        return to_instants(check, subject, values)
    if values.dtype.is_integer():
        refuse_year_last(check, subject, values.drop_nulls())
    return values


def to_dates(check: Checks, subject: str, values: pl.Series) -> pl.Series:
    """Give each value's Date: a Datetime's in its own zone, and text's as written.

    Errors call the values `subject`.
    """
    dtype = values.dtype
    if dtype.is_integer():
        return _by_distinct(values, lambda part: _from_digits(check, subject, part))
    if isinstance(dtype, TEXT):
        return _by_distinct(values, lambda part: _as_written(check, subject, part))
    require_known_years(check, subject, values)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC"):
        # In nanoseconds, the last times that fit would overflow in an eastern zone.
        return _by_distinct(values, lambda part: part.dt.cast_time_unit("ms").dt.date())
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

    def require(start: int, stop: int) -> None:
        part = ticks.slice(start, stop - start)
        for tick in (part.min(), part.max()):
            if isinstance(tick, int) and tick // per_day not in _KNOWN_DAYS:
                year = 1970 + int(tick / per_day / 365.2425)
                raise check.error(
                    f"{subject} has a date in about the year {year:,}, which is out of "
                    f"range. Was {tick} cast to {values.dtype} by mistake?"
                )

    in_blocks(require, len(ticks), _BLOCK)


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
        days += to_dates(check, f"`{arg}`", pl.Series(texts)).cast(pl.Int32).to_list()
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
    first = text.drop_nulls().head(1).cast(pl.String)
    zoned = first.str.contains(":.*[Z+-]").any()

    spelling = (
        _ISO.str.replace("^[0-9]{4}-[0-9]{2}$", "$0-01")  # a month's first day
        .str.replace_many([",", " +", " -", " Z"], [".", "+", "-", "Z"])
        .str.replace("([.][0-9]{6})0+", "$1")
    )

    def parse(part: pl.Series) -> pl.Series:
        if (instants := _parsed(part.cast(pl.String), zoned)) is not None:
            return instants  # most text needs no respelling, which takes the longest
        iso = _respelt(part, spelling)
        if (instants := _parsed(iso, zoned)) is not None:
            return instants
        row = _first_unparsed(iso, zoned)
        if _parsed(iso[row : row + 1], not zoned) is None:
            raise no_date_error(check, subject, part[row])
        raise check.error(
            f'{subject} mixes times with an offset and without, as in "{first[0]}" '
            f'and "{part[row]}", which have no order.'
        )

    return _by_distinct(text, parse)


def _by_distinct(
    values: pl.Series, convert: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Convert a block's distinct values once: a panel repeats its dates."""

    def block(start: int, stop: int) -> pl.Series:
        groups = group_ids([values[start:stop]])
        return convert(values[start:stop].gather(groups.firsts)).gather(groups.ids)

    return pl.concat(in_blocks(block, max(len(values), 1), _BLOCK), rechunk=True)


def _from_digits(check: Checks, subject: str, values: pl.Series) -> pl.Series:
    numbers = values.cast(pl.Int32, strict=False).to_numpy()  # NaN for null
    year, month, day = numbers // 10_000, numbers // 100 % 100, numbers % 100
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    real = (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12)
    real &= days.astype("M8[M]") == months
    if real.sum() < values.count():
        refuse_year_last(check, subject, values.drop_nulls())
        raise no_date_error(check, subject, values.filter(~real).drop_nulls()[0])
    return pl.Series(days)


def _as_written(check: Checks, subject: str, text: pl.Series) -> pl.Series:
    """Parse up to the minute, since seconds and an offset change no date."""
    if (clocks := _parsed(text.cast(pl.String), zoned=False)) is not None:
        return clocks.cast(pl.Date)
    rest = "^.{16}(:[0-6][0-9]([.,][0-9]+)?)? ?(Z|[+-][0-9:]{2,5})?$"
    cut = pl.when(_ISO.str.contains(rest)).then(_ISO.str.head(16)).otherwise(_ISO)
    iso = _respelt(text, cut)
    if (clocks := _parsed(iso, zoned=False)) is None:
        raise no_date_error(check, subject, text[_first_unparsed(iso, zoned=False)])
    return clocks.cast(pl.Date)


def _respelt(text: pl.Series, spelling: pl.Expr) -> pl.Series:
    """Bring text to the spellings that Arrow takes, with hyphens in its dates."""
    basic = "^([0-9]{4})([0-9]{2})([0-9]{2})$"
    frame = text.cast(pl.String).to_frame("iso").lazy()
    frame = frame.select(_ISO.str.replace(basic, "$1-$2-$3"))
    return frame.select(spelling).collect(engine="in-memory").to_series()


def _parsed(iso: pl.Series, zoned: bool) -> pl.Series | None:
    """Give Datetimes with no zone, or None. Polars would take "01-02-24" for year 1."""
    try:
        parsed = iso.to_arrow().cast(pa.timestamp("us", "UTC" if zoned else None))
    except pa.ArrowInvalid:
        return None
    return pl.Series(parsed.cast(pa.timestamp("us")))


def _first_unparsed(iso: pl.Series, zoned: bool) -> int:
    def fails(row: int) -> bool:
        return _parsed(iso[: row + 1], zoned) is None

    return bisect.bisect_left(range(len(iso)), True, key=fails)
