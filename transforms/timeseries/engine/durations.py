"""Durations in Polars' notation, and the columns of times that they can measure."""

import datetime as dt
import re
from typing import NamedTuple

import polars as pl

from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.date_errors import FLOAT_ADVICE
from tidyverbs.core.dates import DAY, NANOSECONDS, TEXT

MAX_YEARS = 500

_MONTHS = {"y": 12, "q": 3, "mo": 1}
_TERM = "([0-9]{1,19})(ns|us|ms|mo|[smhdwqy])"


class Duration(NamedTuple):
    """A length of time, with the argument that gave it and its label in names."""

    arg: str
    label: str
    months: int = 0
    days: int = 0
    rest: int = 0
    """Nanoseconds, or for a span such as "3i" the integer itself."""

    @property
    def nanoseconds(self) -> int:
        """Its length but for the months, with days of 24 hours."""
        return self.days * DAY + self.rest

    def __str__(self) -> str:
        return f'the `{self.arg}` "{self.label}"'


def parse_duration(
    check: Checks, arg: str, span: str | dt.timedelta, *, may_be_zero: bool = False
) -> Duration:
    """Read "30d", "1h30m", "3mo", "3i" or a timedelta."""
    least = "of 0 or more" if may_be_zero else "above 0"
    if isinstance(span, dt.timedelta):
        if span < dt.timedelta(microseconds=not may_be_zero):
            raise check.error(
                f"`{arg}` must be {least.removeprefix('of ')}, not {span!r}."
            )
        span = _notation(span)
    terms = [(int(count), unit) for count, unit in re.findall(_TERM, span)]
    if re.fullmatch("0*[0-9]{1,18}i", span):
        terms = [(int(span[:-1]), "ns")]
    elif not re.fullmatch(f"({_TERM})+", span):
        terms = []
    if not terms or not (may_be_zero or any(count for count, _ in terms)):
        raise check.error(
            f"`{arg}` must be {'' if may_be_zero else 'a row count or '}a duration "
            f'{least}, such as "30d", "1h30m" or "2w", not "{span}".'
        )
    months = sum(n * _MONTHS.get(unit, 0) for n, unit in terms)
    days = sum(n * NANOSECONDS[u] // DAY for n, u in terms if u in ("w", "d"))
    rest = sum(n * NANOSECONDS.get(u, 0) for n, u in terms) - days * DAY
    if months / 12 + (days + rest / DAY) / 365.25 > MAX_YEARS:
        raise check.error(f'`{arg}` can be {MAX_YEARS} years at most, not "{span}".')
    return Duration(arg, span, months, days, rest)


def require_fixed(check: Checks, span: Duration) -> Duration:
    """Refuse months where there is no calendar to count them on."""
    if span.months:
        days = round(span.months * 365.25 / 12) + span.days
        raise check.error(
            f'{span} has no fixed length. Give it in days, such as "{days}d".'
        )
    return span


def measured_dtype(
    check: FrameChecks, order_by: list[str], span: Duration
) -> pl.DataType:
    """Give the type whose physical values are the ticks that a duration measures."""
    if len(order_by) != 1:
        raise check.error(f"{span} needs one column of times in `order_by`.")
    dtype = check.schema[order_by[0]]
    if span.label.endswith("i"):
        if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
            return pl.Int64()
        wanted = "integers of up to 64 bits"
    elif isinstance(dtype, pl.Datetime):
        return dtype
    elif isinstance(dtype, pl.Duration | pl.Time):
        require_fixed(check, span)
        return dtype
    elif dtype == pl.Date or dtype.is_integer():
        if re.fullmatch("0*[1-9][0-9]?m", span.label):
            raise check.error(
                f'{span} is in minutes, but "{order_by[0]}" has whole days. '
                f'For months, write "{span.label}o".'
            )
        return pl.Date()
    elif isinstance(dtype, (*TEXT, pl.Null)):
        return pl.Datetime("us")
    else:
        wanted = "a Date, Datetime, Duration or Time, YYYYMMDD integers or ISO text"
    raise check.type_error(
        f'for {span}, `order_by` must be {wanted}, but "{order_by[0]}" is {dtype}.'
        + FLOAT_ADVICE * dtype.is_float()
    )


def _notation(span: dt.timedelta) -> str:
    minutes, seconds = divmod(span.seconds, 60)
    terms = {"d": span.days, "h": minutes // 60, "m": minutes % 60, "s": seconds}
    terms["us"] = span.microseconds
    return "".join(f"{count}{unit}" for unit, count in terms.items() if count) or "0s"
