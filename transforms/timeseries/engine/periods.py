"""Calendar arithmetic on weeks, months, quarters and years, by table look-up.

Days count from 1970-01-01, and periods from the one that holds that day.
"""

import functools

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Flags, readonly
from tidyverbs.core.threads import in_blocks
from tidyverbs.timeseries.kernels.periods import look_up_periods

PERIODS = {"1w": "week", "1mo": "month", "1q": "quarter", "1y": "year"}
BLOCK = 1 << 19

# The calendar repeats every 400 years, weekdays too, so one table serves every day.
_CYCLE_DAYS = 146_097


@functools.cache
def _cycle(every: str) -> tuple[Codes, Codes]:
    """Tabulate each day's period, and each period's last day, for one cycle."""
    if every == "1w":
        starts = np.arange(-3, _CYCLE_DAYS, 7)  # day 0 is a Thursday
    else:
        months = np.arange(0, 400 * 12 + 1, {"1mo": 1, "1q": 3, "1y": 12}[every])
        starts = months.astype("M8[M]").astype("M8[D]").astype(np.int64)
    lengths = np.diff(np.append(starts, _CYCLE_DAYS).clip(0))
    periods = np.repeat(np.arange(len(starts), dtype=np.int32), lengths)
    return readonly(periods), (starts[1:] - 1).astype(np.int32)


@functools.cache
def cycle_ends(every: str) -> Flags:
    """Flag the days of one cycle that end a period."""
    table, last_days = _cycle(every)
    return np.isin(np.arange(len(table)), last_days)


def period_of(days: Codes, every: str) -> Codes:
    """Number each day's period."""
    table, last_days = _cycle(every)
    days, periods = readonly(days), np.empty(len(days), np.int32)
    in_blocks(
        lambda a, b: look_up_periods(days[a:b], table, len(last_days), periods[a:b]),
        len(days),
        BLOCK,
    )
    return periods


def month_of(days: Codes) -> Codes:
    """Number each day's month."""
    return period_of(days, "1mo")


def last_day_of(periods: Codes, every: str = "1mo") -> Codes:
    """Give each period's last day in the calendar."""
    _, last_days = _cycle(every)
    cycles = periods // len(last_days)  # several times quicker than `divmod`
    within = last_days.take(periods - cycles * len(last_days))
    return np.asarray(cycles * _CYCLE_DAYS + within)
