"""The R factor of each window's QR decomposition, by Givens rotations on two stacks.

This is `sliding`'s second method, with a triangular matrix as the state. It is for the
windows whose controls are too nearly collinear for the normal equations.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import inner, no_alloc_kernel
from tidyverbs.timeseries.kernels.sliding import Bounds


@no_alloc_kernel
def r_factors(
    rows: Floats, centred: bool, bounds: Bounds, work: Floats, out: Floats
) -> None:
    """Write to `out[i]` the factor of `rows[lefts[i]:rights[i]]`.

    If `centred`, the first column is ones, and the others are taken less the pivot's
    row. `work` has a matrix for each row of the longest window, and two more.
    """
    head, spare, tails = work[0], work[1, 0], work[2:]
    low = pivot = high = -1  # tails are known from `low` on, and the head up to `high`
    for window in range(len(out)):
        left, right = bounds.lefts[window], bounds.rights[window]
        if left > pivot or right < high:
            low = pivot = high = right - 1
            head[:] = 0.0
            tails[0] = 0.0
        while low > left:
            low -= 1
            _copy(tails[pivot - low - 1], tails[pivot - low])
            _add_row(rows, low, pivot, centred, spare, tails[pivot - low])
        while high < right:
            _add_row(rows, high, pivot, centred, spare, head)
            high += 1
        _copy(head, out[window])
        for i in range(len(head)):
            for j in range(len(head)):
                spare[j] = tails[pivot - left, i, j]
            _rotate_in(spare, out[window])


@inner
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        for j in range(len(source)):
            target[i, j] = source[i, j]


@inner
def _add_row(
    rows: Floats, row: int, pivot: int, centred: bool, spare: Floats, r: Floats
) -> None:
    for j in range(len(spare)):
        spare[j] = rows[row, j] - (rows[pivot, j] if centred and j else 0.0)
    _rotate_in(spare, r)


@inner
def _rotate_in(row: Floats, r: Floats) -> None:
    """Make `r` the factor of itself with `row` beneath. The row is used up."""
    for i in range(len(row)):
        norm = np.sqrt(r[i, i] * r[i, i] + row[i] * row[i])
        if row[i] != 0 and norm != 0:
            cos, sin = r[i, i] / norm, row[i] / norm
            for j in range(i, len(row)):
                above, below = r[i, j], row[j]
                r[i, j], row[j] = cos * above + sin * below, cos * below - sin * above
