"""Counting sort of rows by group: count, prefix sum, scatter."""

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Codes, Ints
from tidyverbs.core.kernels.jit import kernel


@kernel
def count(ids: Codes, counts: Ints) -> None:
    """Add each row to its group's count."""
    for row in range(len(ids)):
        counts[np.uint32(ids[row])] += 1


@kernel
def prefix_sum(cursors: Ints, starts: Ints) -> None:
    """Turn each part's count of each group into the place where its rows begin."""
    place = 0
    for group in range(cursors.shape[1]):
        starts[group] = place
        for part in range(cursors.shape[0]):
            cursors[part, group], place = place, place + cursors[part, group]
    starts[-1] = place


@kernel
def scatter(ids: Codes, first_row: int, cursors: Ints, rows: Ints) -> None:
    """Write each row's number at its place."""
    for row in range(len(ids)):
        group = np.uint32(ids[row])
        place = cursors[group]
        rows[np.uint64(place)], cursors[group] = first_row + row, place + 1


def destinations(ids: Codes, groups: int) -> tuple[NDArray[np.uint32], Ints]:
    """Give each row's place (the inverse of `scatter`) and each group's start."""
    cursors, starts = np.zeros((1, groups), np.int64), np.empty(groups + 1, np.int64)
    places = np.empty(len(ids), np.uint32)
    count(ids, cursors[0])
    prefix_sum(cursors, starts)
    _take_places(ids, cursors[0], places)
    return places, starts


@kernel
def _take_places(ids: Codes, cursors: Ints, places: NDArray[np.uint32]) -> None:
    for row in range(len(ids)):
        group = np.uint32(ids[row])
        places[row] = cursors[group]
        cursors[group] += 1
