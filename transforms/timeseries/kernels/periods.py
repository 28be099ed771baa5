"""Table look-ups and grouped maxima over days, which count from 1970-01-01.

Indices are unsigned, which spares numba's test for a negative one.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Flags
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel

NEVER = -(1 << 30)
"""Earlier than any day, with room to subtract it from one."""

# A series' landmarks are the days that tell its rhythm. They are a row of: its latest
# Monday to its latest Sunday, its last three distinct days, and its first day.
LAST, SECOND_LAST, THIRD_LAST, FIRST = 7, 8, 9, 10

_RECENT = 8 * 7


@no_alloc_kernel
def look_up_periods(days: Codes, table: Codes, per_cycle: int, periods: Codes) -> None:
    """Number each day's period, from a table of one cycle of the calendar."""
    for row in range(len(days)):
        day, before = np.int64(days[row]), np.int64(0)
        if not 0 <= day < len(table):
            day, before = day % len(table), day // len(table) * per_cycle
        periods[row] = before + table[np.uint64(day)]


@no_alloc_kernel
def bounds(numbers: Codes) -> tuple[int, int]:
    """Give the least and the greatest of some numbers, in one pass."""
    least = greatest = numbers[0]
    for row in range(len(numbers)):
        least, greatest = min(least, numbers[row]), max(greatest, numbers[row])
    return least, greatest


@no_alloc_kernel
def count_days(days: Codes, first: int, counts: Codes) -> None:
    """Make a histogram of days. A run of one day is added at once, which is quicker."""
    start = 0
    for row in range(1, len(days)):
        if days[row] != days[np.uint64(row - 1)]:
            counts[np.uint64(days[np.uint64(row - 1)] - first)] += row - start
            start = row
    counts[days[-1] - first] += len(days) - start


@no_alloc_kernel
def look_up_flags(days: Codes, first: int, table: Flags, flags: Flags) -> None:
    """Do `flags[:] = table[(days - first) % len(table)]`."""
    for row in range(len(days)):
        index = days[row] - first
        if np.uint64(index) >= np.uint64(len(table)):
            index %= len(table)
        flags[row] = table[np.uint64(index)]


@no_alloc_kernel
def find_last(cells: Codes, days: Codes, last: Codes) -> None:
    """Raise each cell's `last` to its latest day."""
    for row in range(len(days)):
        cell = np.uint32(cells[row])
        last[cell] = max(last[cell], days[row])


@no_alloc_kernel
def match_last(cells: Codes, days: Codes, last: Codes, flags: Flags) -> None:
    """Do `flags[:] = days == last[cells]`."""
    for row in range(len(days)):
        flags[row] = days[row] == last[np.uint32(cells[row])]


@inlined
def _weekday(day: int) -> np.uint64:
    """Count from Monday. Day 0 is a Thursday, and the offset keeps the sum positive."""
    return np.uint64(day + (7 << 31) + 3) % np.uint64(7)


@no_alloc_kernel
def find_landmarks(series: Codes, days: Codes, landmarks: Codes) -> None:
    """Update each series' landmarks. Backwards, rows in date order change few."""
    for index in range(len(days) - 1, -1, -1):
        s, day = np.uint32(series[np.uint64(index)]), days[np.uint64(index)]
        landmarks[s, FIRST] = min(landmarks[s, FIRST], day)
        if day > landmarks[s, _weekday(day)]:
            landmarks[s, _weekday(day)] = day
        if day > landmarks[s, THIRD_LAST]:
            last, second = landmarks[s, LAST], landmarks[s, SECOND_LAST]
            if day != last and day != second:
                landmarks[s, LAST] = max(day, last)
                landmarks[s, SECOND_LAST] = max(min(day, last), second)
                landmarks[s, THIRD_LAST] = min(day, second)


@no_alloc_kernel
def next_open_days(landmarks: Codes, first: int, closed: Flags, days: Codes) -> None:
    """Find the day after each series' last on which it is open.

    `closed` flags the holidays, from the day `first` on.
    """
    for s in range(len(days)):
        since, weekdays = landmarks[s, LAST] - _RECENT, 0
        for weekday in range(7):
            weekdays |= (landmarks[s, weekday] > since) << weekday
        if landmarks[s, FIRST] > since:  # too short to show which weekdays it skips
            weekdays = 0b1111111 if weekdays > 0b11111 else 0b11111
        day = landmarks[s, LAST] + 1
        while not weekdays >> np.int64(_weekday(day)) & 1 or (
            0 <= day - first < len(closed) and closed[day - first]
        ):
            day += 1
        days[s] = day
