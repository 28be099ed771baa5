"""The cheapest entries of a matrix's rows, and the cheapest in other directions."""

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, readonly
from tidyverbs.core.kernels.jit import no_alloc_kernel

CHEAPEST, DIRECTIONS = 9, 4


def cheapest(matrix: Floats, start: int, stop: int) -> tuple[Codes, Floats]:
    """List the columns and their costs, for some rows.

    A matrix has no quadrants. In their place, the later picks pass over any column that
    is cheaper to reach from an earlier pick, and so lies in the same direction. A short
    list is padded with the row's own number, at an infinite cost.
    """
    near = np.empty((stop - start, CHEAPEST + DIRECTIONS), np.int32)
    costs = np.empty(near.shape)
    _pick(readonly(matrix), start, near, costs, np.empty(len(matrix)))
    return near, costs


@no_alloc_kernel
def _pick(matrix: Floats, first: int, near: Codes, costs: Floats, row: Floats) -> None:
    for i in range(len(near)):
        for j in range(len(row)):
            row[j] = matrix[first + i, j]
        row[first + i], shading = np.inf, 0
        for k in range(near.shape[1]):
            while shading < k >= CHEAPEST:
                via = near[i, shading]
                for j in range(len(row)):
                    row[j] = np.inf if matrix[via, j] < row[j] else row[j]
                shading += 1
            pick, least = first + i, np.inf
            for j in range(len(row)):
                if row[j] < least:
                    pick, least = j, row[j]
            near[i, k], costs[i, k], row[pick] = pick, least, np.inf
