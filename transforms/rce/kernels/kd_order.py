"""k-d tree order, by quickselect: every aligned run of 32, 64... points is compact.

Only speed depends on the order: boxes are drawn round whatever a run holds.
"""

from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.rce.kernels.tiles import WIDTH

_SAMPLE = 16
_LIMIT = 1e300


@dataclass(frozen=True)
class Sorting(Struct):
    """The rows of a table in the order so far, and one task's working space."""

    table: Floats
    order: Ints
    row_bits: int
    """A mask of as many bits as a row's number needs."""
    runs: Ints
    """A stack of the starts and stops of those that are yet to be split."""
    sample: Floats


def new_sorting(table: Floats, order: Ints, run: list[int]) -> Sorting:
    """Set one run to be split."""
    runs = np.empty((64, 2), np.int64)
    runs[0] = run
    return Sorting(
        table, order, 2 ** len(table).bit_length() - 1, runs, np.empty(_SAMPLE)
    )


@no_alloc_kernel
def split_runs(job: Sorting, splits: int) -> int:
    """Split a run and then its parts, until each is within a tile.

    Stop after so many `splits`, and count the runs that are left on the stack.
    """
    depth = 1
    while depth and splits:
        depth, splits = depth - 1, splits - 1
        start, stop = job.runs[depth, 0], job.runs[depth, 1]
        cut = _split(job, start, stop)
        for turn in range(2):  # the shorter part goes on top, so the stack stays low
            first = (cut - start > stop - cut) != turn
            low, high = (start, cut) if first else (cut, stop)
            job.runs[depth, 0], job.runs[depth, 1] = low, high
            depth += low // WIDTH < (high - 1) // WIDTH
    return depth


@inlined
def _split(job: Sorting, start: int, stop: int) -> int:
    """Split a run on its widest axis, and give the start of the second part.

    A wide gap, as before a fill value, is split where it lies. A median would cut
    through the values on one side, and leave some of them with the other's.
    """
    axis, sample = _widest_axis(job, start, stop), job.sample
    _draw(job, start, stop, axis)
    low = high = sample[0]
    for i in range(_SAMPLE):
        low = sample[i] if sample[i] < low else low
        high = sample[i] if sample[i] > high else high
    middle, gap = (low + high) / 2, True
    for i in range(_SAMPLE):
        gap &= abs(sample[i] - middle) > 0.495 * (high - low)
    if gap:
        return _partition_at(job, start, stop, axis, middle)
    cut = _aligned_middle(start, stop - start)
    _add_keys(job, start, stop, axis, sample[0])
    _select(job.order, start, stop, cut)
    for i in range(start, stop):
        job.order[i] &= job.row_bits
    return cut


@inlined
def _widest_axis(job: Sorting, start: int, stop: int) -> int:
    widest, most, sample = 0, -1.0, job.sample
    for axis in range(job.table.shape[1]):
        _draw(job, start, stop, axis)
        first, mean, spread = sample[0], 0.0, 0.0
        for i in range(_SAMPLE):
            mean += (sample[i] - first) / _SAMPLE
        for i in range(_SAMPLE):
            spread += abs(sample[i] - first - mean)
        if spread > most:
            widest, most = axis, spread
    return widest


@inlined
def _draw(job: Sorting, start: int, stop: int, axis: int) -> None:
    """Sample a run, within limits that keep sums finite and NaN far from all else."""
    for i in range(_SAMPLE):
        value = job.table[job.order[start + i * (stop - start) // _SAMPLE], axis]
        value = value if value < _LIMIT else _LIMIT
        job.sample[i] = value if value > -_LIMIT else -_LIMIT


@inlined
def _aligned_middle(start: int, size: int) -> int:
    """Give a place near the middle of a run that parts whole tiles, and whole nodes."""
    step = WIDTH
    while 4 * step <= size:
        step *= 2
    return (start + (size + step) // 2) & -step


@inlined
def _partition_at(job: Sorting, start: int, stop: int, axis: int, value: float) -> int:
    """Move the rows that are below a value to the front, and give the next place."""
    order, cut = job.order, start
    for i in range(start, stop):
        row = order[i]
        order[i], order[cut] = order[cut], row
        cut += job.table[row, axis] < value
    return cut


@inlined
def _add_keys(job: Sorting, start: int, stop: int, axis: int, origin: float) -> None:
    """Put each row's offset above its number, as an integer of equal rank.

    That leaves one word to move, and no two are equal.
    """
    for i in range(start, stop):
        bits = np.float64(job.table[job.order[i], axis] - origin).view(np.int64)
        job.order[i] |= (bits ^ (bits >> 63 & 2**63 - 1)) & ~job.row_bits


@inlined
def _select(keys: Ints, low: int, high: int, place: int) -> None:
    """Move the smallest keys to before a `place`: quickselect without branches."""
    random = 1
    while low < place < high:
        random = (random * 1664525 + 1013904223) & (2**32 - 1)
        pivot, cut = keys[low + (random * (high - low) >> 32)], low
        for i in range(low, high):
            key = keys[i]
            keys[i], keys[cut] = keys[cut], key
            cut += key <= pivot
        low, high = (cut, high) if cut <= place else (low, cut)
