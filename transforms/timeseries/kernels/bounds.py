"""The bounds of windows of rows, of time and of month ends, by two pointers.

Series s has the places from `starts[s]` up to `starts[s + 1]`.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel, single_use
from tidyverbs.timeseries.kernels.sliding import Bounds

LAST_DAYS = 7
"""A month's end, calendar or trading, is among this many of its last days."""


@no_alloc_kernel
def partial_row_bounds(
    starts: Ints,
    own: tuple[int, int],
    reach: tuple[int, int],
    ranks: Ints,
    min_samples: int,
    missing: Flags,
    places: Ints,
    bounds: Bounds,
) -> int:
    """List the windows that lack a value yet have `min_samples`, and count them.

    Those with fewer are flagged `missing`. A window reaches so many places back and
    ahead, and only the `own` places have one. `ranks` is `count_before` of the values
    that are not null, among which the bounds count; it is empty if none is.
    """
    (first, last), (back, ahead), found = own, reach, 0
    full_or_missing = not len(ranks) or min_samples > back + ahead
    for series in range(len(starts) - 1):
        start, stop = starts[series], starts[series + 1]
        place = max(start, first)
        while place < min(stop, last):
            if full_or_missing and start + back <= place < stop - ahead:
                end = min(stop - ahead, stop, last)
                if len(ranks):
                    flags = missing[place - first : end - first]
                    _flag_gaps(ranks[place - back :], back + 1 + ahead, flags)
                place = end
                continue
            left, right = max(place - back, start), min(place + ahead + 1, stop)
            if len(ranks):
                left, right = ranks[np.uint64(left)], ranks[np.uint64(right)]
            missing[np.uint64(place - first)] = right - left < min_samples
            if min_samples <= right - left <= back + ahead:
                places[found] = place - first
                bounds.lefts[found], bounds.rights[found] = left, right
                found += 1
            place += 1
    return found


@single_use
def _flag_gaps(ranks: Ints, size: int, flags: Flags) -> None:
    for left in range(len(flags)):
        flags[left] = ranks[np.uint64(left + size)] - ranks[left] < size


@no_alloc_kernel
def time_bounds(
    times: Ints, opens: Ints, closes: Ints, starts: Ints, bounds: Bounds
) -> None:
    """Find the places, `left` up to `right`, with times from `opens` to `closes`."""
    lefts, rights = bounds
    for series in range(len(starts) - 1):
        start, stop = starts[series], starts[series + 1]
        left = right = start
        for place in range(start, stop):
            since, until = opens[np.uint64(place)], closes[np.uint64(place)]
            while right < stop and times[np.uint64(right)] <= until:
                right += 1
            while left < place and times[np.uint64(left)] < since:
                left += 1
            # A month before 31 March at 01:00 is earlier than before 30 March at 23:00.
            while left > start and times[np.uint64(left - 1)] >= since:
                left -= 1
            while right > left and times[np.uint64(right - 1)] > until:
                right -= 1
            lefts[np.uint64(place)], rights[np.uint64(place)] = left, right


@no_alloc_kernel
def month_end_bounds(
    months: Ints, days_left: Ints, starts: Ints, back: int, ahead: int, bounds: Bounds
) -> None:
    """Make each window of month-end rows hold whole calendar months.

    Month-end rows have at most one date a month, each in its last seven days. Their
    window opens `back` months before the row's own, and if it is centred, closes
    `ahead` months after.
    """
    for series in range(len(starts) - 1):
        start, stop = starts[series], starts[series + 1]
        left = right = start
        run = scanned = start  # the rows from `run` up to `scanned` are month ends
        for place in range(start, stop):
            if days_left[place] >= LAST_DAYS:
                continue
            while months[left] < months[place] - back or days_left[left] >= LAST_DAYS:
                left += 1
            right = max(right, place + 1)
            while ahead and right < stop and months[right] <= months[place] + ahead:
                right += 1
            for row in range(scanned, right):
                same_month = row > run and months[row] == months[row - 1]
                if days_left[row] >= LAST_DAYS:
                    run = row + 1
                elif same_month and days_left[row] != days_left[row - 1]:
                    run = row
            scanned = right
            if run <= min(left, bounds.lefts[place]):
                bounds.lefts[place] = left
                if ahead:
                    bounds.rights[place] = right
