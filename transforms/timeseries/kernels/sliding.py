"""Van Herk's sliding sums, and two stacks for time windows: nothing is subtracted.

A running sum adds the value that enters a window and subtracts the one that leaves, so
it keeps the rounding errors of all that it has seen. Here a window is split at a pivot
into a tail, summed backwards from the pivot, and a head, summed forwards from it.
Windows that straddle one pivot share those partial sums: each costs two additions, and
holds its own values only.

Series s is `values[starts[s]:starts[s + 1]]`. Indices in hot loops are unsigned, which
spares numba's test for a negative one.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, kernel
from tidyverbs.core.kernels.pointers import prefetch

_TILE = 1024
_AHEAD = 256
_HUGE = 2.0**960
_LAST_DAYS = 7


@kernel
def may_overflow(values: Floats) -> bool:
    """Find whether any value is so large that a sum of many could be infinite."""
    huge = False
    for place in range(len(values)):
        huge |= abs(values[place]) > _HUGE
    return huge


@kernel
def row_sums(values: Floats, starts: Ints, back: int, ahead: int, sums: Floats) -> None:
    """Add to `sums` each value, the `back` before it and the `ahead` after it."""
    for series in range(len(starts) - 1):
        start, stop = starts[series], starts[series + 1]
        before, after = min(back, stop - start - 1), min(ahead, stop - start - 1)
        size = before + after + 1
        for first in range(start, stop, size):
            pivot, last = first + after, first + size - 1
            head = tail = 0.0
            if first > start and pivot + size <= stop:
                for k in range(size):
                    head += values[np.uint64(pivot + k)]
                    sums[np.uint64(first + k)] += head
                    sums[np.uint64(last - k)] += tail
                    tail += values[np.uint64(pivot - 1 - k)]
                continue
            # The same, where windows reach past an end of the series.
            for k in range(size):
                if pivot + k < stop:
                    head += values[np.uint64(pivot + k)]
                if first + k < stop:
                    sums[np.uint64(first + k)] += head
                if last - k < stop:
                    sums[np.uint64(last - k)] += tail
                if start <= pivot - 1 - k < stop:
                    tail += values[np.uint64(pivot - 1 - k)]


@kernel
def full_means(values: Floats, size: int, means: Floats) -> bool:
    """Write the mean of `values[i:i + size]` to `means[i]`, and say if all are finite.

    This is the commonest case, so it takes one pass: while the heads of some windows
    are summed, the tails of the next are left in `means`. Sums are divided a tile at
    a time, which vectorises.
    """
    count, divided, finite = np.uint64(len(means)), 0, True
    for first in range(-size, len(means), size):
        head, tail, last = 0.0, 0.0, first + 2 * size - 1
        if first >= 0 and last < len(means):
            # The processor cannot foresee reads that keep changing direction.
            for ahead in range(last + _AHEAD, last + _AHEAD + min(size, _AHEAD), 8):
                prefetch(values.ctypes.data + 8 * ahead)
                prefetch(means.ctypes.data + 8 * ahead)
            for k in range(size):
                head += values[np.uint64(first + k + size - 1)]
                means[np.uint64(first + k)] += head
                means[np.uint64(last - k)] = tail
                tail += values[np.uint64(last - k - 1)]
        else:  # the same, at either end
            for k in range(size):
                if np.uint64(first + k) < count:
                    head += values[np.uint64(first + k + size - 1)]
                    means[np.uint64(first + k)] += head
                if np.uint64(last - k) < count:
                    means[np.uint64(last - k)] = tail
                if np.uint64(last - k - 1) < np.uint64(len(values)):
                    tail += values[np.uint64(last - k - 1)]
        done = min(first + size, len(means))
        if done - divided >= _TILE // 4 or done == len(means):
            finite &= _divide(means, divided, done, float(size))
            divided = done
    return finite


@inlined
def _divide(sums: Floats, start: int, stop: int, divisor: float) -> bool:
    finite = True
    for place in range(np.uint64(start), np.uint64(stop)):
        finite &= abs(sums[place]) < np.inf
        sums[place] /= divisor
    return finite


@inlined
def _add_shifted(
    values: Floats, shift: int, weight: float, start: int, stop: int, sums: Floats
) -> None:
    if weight != 0:  # times NaN or infinity, it would not be 0
        for place in range(start, stop):
            sums[np.uint64(place)] += weight * values[np.uint64(place + shift)]


@kernel
def row_counts(starts: Ints, back: int, ahead: int, counts: Floats) -> None:
    """Take from `counts` the rows that windows lack at the ends of their series."""
    for series in range(len(starts) - 1):
        start, stop = starts[series], starts[series + 1]
        for place in range(start, min(start + back, stop)):
            counts[place] -= back - (place - start)
        for place in range(max(stop - ahead, start), stop):
            counts[place] -= ahead - (stop - 1 - place)


@kernel
def weighted_sums(
    values: Floats, starts: Ints, back: int, weights: Floats, sums: Floats
) -> None:
    """Add to `sums` the weighted values that begin `back` places before each."""
    for series in range(len(starts) - 1):
        start, stop = starts[series], starts[series + 1]
        for first in range(start, stop, _TILE):
            end = min(first + _TILE, stop)
            lowest = max(-back, start - end + 1)
            for shift in range(lowest, min(len(weights) - back, stop - first)):
                low, high = max(first, start - shift), min(end, stop - shift)
                _add_shifted(values, shift, weights[shift + back], low, high, sums)


@kernel
def time_bounds(
    times: Ints, opens: Ints, closes: Ints, starts: Ints, lefts: Ints, rights: Ints
) -> None:
    """Find the places, `left` up to `right`, with times from `opens` to `closes`."""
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
            while times[np.uint64(right - 1)] > until:
                right -= 1
            lefts[np.uint64(place)], rights[np.uint64(place)] = left, right


@kernel
def month_end_bounds(
    months: Ints,
    days_left: Ints,
    starts: Ints,
    back: int,
    ahead: int,
    lefts: Ints,
    rights: Ints,
) -> None:
    """Make each window of month-end rows hold whole calendar months.

    Month-end rows have at most one date a month, each in its last seven days. Their
    window becomes the row's own month, with `back` months before and `ahead` after.
    """
    for series in range(len(starts) - 1):
        start, stop = starts[series], starts[series + 1]
        left = right = start
        run = scanned = start  # the rows from `run` up to `scanned` are month ends
        for place in range(start, stop):
            if days_left[place] >= _LAST_DAYS:
                continue
            while months[left] < months[place] - back or days_left[left] >= _LAST_DAYS:
                left += 1
            right = max(right, place + 1)
            while ahead and right < stop and months[right] <= months[place] + ahead:
                right += 1
            while scanned < right:
                if days_left[scanned] >= _LAST_DAYS:
                    run = scanned + 1
                elif scanned > run and months[scanned] == months[scanned - 1]:
                    run = (
                        run if days_left[scanned] == days_left[scanned - 1] else scanned
                    )
                scanned += 1
            if run <= min(left, lefts[place]):
                lefts[place], rights[place] = left, max(right, rights[place])


@kernel
def bounded_sums(
    values: Floats, lefts: Ints, rights: Ints, tails: Floats, sums: Floats
) -> None:
    """Write to `sums` those of `values[left:right]`, quickly if `rights` seldom falls.

    `tails` is working space, one longer than `values`.
    """
    low = pivot = high = -1  # tails are known from `low` on, and the head up to `high`
    head = tail = 0.0
    for place in range(len(sums)):
        left, right = lefts[place], rights[place]
        if left > pivot or right < high:
            low = pivot = high = right
            head = tail = tails[np.uint64(pivot)] = 0.0
        while low > left:
            low -= 1
            tail += values[np.uint64(low)]
            tails[np.uint64(low)] = tail
        while high < right:
            head += values[np.uint64(high)]
            high += 1
        sums[place] = tails[np.uint64(left)] + head
