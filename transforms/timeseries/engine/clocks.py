"""Calendar and saturating arithmetic on the integer ticks of a column of times."""

from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidyverbs.core.dates import DAY, NANOSECONDS
from tidyverbs.core.kernels.arrays import Ints, readonly
from tidyverbs.timeseries.engine.periods import last_day_of, month_of

Ticks: TypeAlias = int | NDArray[np.uint64]
"""A length of time. 500 years of nanoseconds need all 64 bits."""

_SIGN_BIT = np.uint64(1 << 63)
_DAY_MS = DAY // NANOSECONDS["ms"]


def tick(dtype: pl.DataType) -> int:
    """Give the nanoseconds in one tick, or 1 for plain integers."""
    return DAY if dtype == pl.Date else NANOSECONDS[getattr(dtype, "time_unit", "ns")]


def plus(times: Ints, ticks: Ticks) -> Ints:
    """Add, stopping at the latest time that fits."""
    bits = times.view(np.uint64)
    later: Ints = (bits + np.minimum(bits ^ ~_SIGN_BIT, ticks)).view(np.int64)
    return readonly(later)


def minus(times: Ints, ticks: Ticks) -> Ints:
    """Subtract, stopping at the earliest time that fits."""
    bits = times.view(np.uint64)
    earlier: Ints = (bits - np.minimum(bits ^ _SIGN_BIT, ticks)).view(np.int64)
    return readonly(earlier)


def shifted(times: Ints, dtype: pl.DataType, months: int, days: int) -> Ints:
    """Move times by months and days of one sign, to the same time on the local clock.

    A clock time that occurs twice is taken at the row's own UTC offset, and one that
    is skipped at the other offset. Polars' `offset_by` does the same, but fails where
    the change is not plain summer time, as in Dublin, Casablanca or Samoa.
    """
    forward = months + days > 0
    if dtype == pl.Date:
        return readonly(times + _days_in(months, times) + days)
    per_millisecond = NANOSECONDS["ms"] // tick(dtype)
    start = times // per_millisecond  # in this unit nothing overflows
    local = _local(start, dtype)
    target = local + (_days_in(months, local // _DAY_MS) + days) * _DAY_MS
    end = target - (local - start)
    # Where the offset has changed, correct for it; and once more if that crosses
    # another change, unless the target is skipped and so can never be met.
    error = _local(end, dtype) - target
    if len(wrong := np.flatnonzero(error)):
        target, second = target[wrong], end[wrong] - error[wrong]
        third = second - (_local(second, dtype) - target)
        end[wrong] = np.where(_local(third, dtype) == target, third, second)
    span = np.maximum(end - start if forward else start - end, 0).view(np.uint64)
    return (plus if forward else minus)(times, span * np.uint64(per_millisecond))


def months_of(times: Ints, dtype: pl.DataType) -> tuple[Ints, Ints]:
    """Give each time's local month, as a count, and the days left in that month."""
    days = times
    if dtype != pl.Date:
        local = _local(times // (NANOSECONDS["ms"] // tick(dtype)), dtype)
        days = local // _DAY_MS
    months = month_of(days.astype(np.int32))
    return months.astype(np.int64), last_day_of(months) - days


def _days_in(months: int, days: Ints) -> Ints | int:
    """Count the days to the same day so many months on, or to that month's last."""
    if not months:
        return 0
    month = month_of(days.astype(np.int32))
    whole = last_day_of(month + months - 1) - last_day_of(month - 1)
    return np.asarray(np.minimum(whole, last_day_of(month + months) - days))


def _local(milliseconds: Ints, dtype: pl.DataType) -> Ints:
    """Read instants on the clock of the column's time zone."""
    if (zone := getattr(dtype, "time_zone", None)) in (None, "UTC"):
        return milliseconds
    instants = pl.Series(milliseconds).cast(pl.Datetime("ms", zone))
    return instants.dt.replace_time_zone(None).cast(pl.Int64).to_numpy()
