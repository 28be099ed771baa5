"""A series' next date, extrapolated from the rhythm of its last ones."""

from collections.abc import Sequence

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, readonly
from tidyverbs.timeseries.engine.periods import BLOCK, last_day_of, month_of
from tidyverbs.timeseries.kernels.periods import (
    FIRST,
    LAST,
    NEVER,
    SECOND_LAST,
    THIRD_LAST,
    find_landmarks,
    next_open_days,
)


def landmarks_of(days: Codes, series: Codes, count: int) -> Codes:
    """List for each series the few days that tell its rhythm."""
    landmarks = np.full((count, FIRST + 1), NEVER, np.int32)
    landmarks[:, FIRST] = -NEVER
    for start in reversed(range(0, len(days), BLOCK)):
        rows = slice(start, start + BLOCK)
        find_landmarks(series[rows], days[rows], landmarks)
    return landmarks


def next_days(landmarks: Codes, holidays: Sequence[int]) -> Codes:
    """Give the day by which each series would have another row, if it went on."""
    first = min(holidays, default=0)
    closed = np.zeros(max(holidays, default=0) - first + 1, np.bool_)
    closed[[day - first for day in holidays]] = True
    days = np.empty(len(landmarks), np.int32)
    next_open_days(landmarks, first, closed, days)

    gaps = landmarks[:, LAST] - landmarks[:, SECOND_LAST]
    sparse = np.flatnonzero((gaps > 7) & (landmarks[:, THIRD_LAST] != NEVER))
    if len(sparse):
        last_three = landmarks[sparse, LAST : THIRD_LAST + 1].T
        days[sparse] = np.maximum(days[sparse], _next_beats(last_three))
    return days


def _next_beats(days: Codes) -> Codes:
    """Continue three rows of days, latest first, if they keep a beat. Else NEVER."""
    months = month_of(readonly(days.ravel())).reshape(3, -1)
    numbers = days - last_day_of(months - 1)
    # The first business day or the third Friday moves within a week. Late in a month
    # there is no such leeway: month ends followed by today's row would pass for it.
    leeway = np.where(numbers.max(axis=0) < 25, 6, 0)
    step = months[0] - months[1]
    monthly = (step == months[1] - months[2]) & (np.ptp(numbers, axis=0) <= leeway)

    gap = days[0] - days[1]
    even = gap == days[1] - days[2]
    beats = [last_day_of(months[0] + step), days[0] + gap]
    due: Codes = np.select([monthly, even], beats, NEVER)
    return due
