"""The rank-revealing Cholesky factorisation, in the order of the columns.

LAPACK has none that keeps that order, and would round by its number of threads. This is
blocked Gaussian elimination, which leaves the factor's inverse in place of the zeros.
"""

import math

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import no_alloc_kernel, non_literal
from tidyverbs.networks.kernels import gemm

BLOCK = 24
"""Rows from which one matrix product eliminates all the earlier ones."""


@no_alloc_kernel.reassociated
def invert_factor(
    rows: Floats, flat: Floats, noise: float, null: Floats, sums: Floats, panel: Floats
) -> None:
    """Turn a Gram matrix, with padded rows, into the inverse of its lower factor.

    Row i becomes the combination that is column i less its regression on the earlier
    columns, over that combination's norm. If errors of `noise` in the matrix could
    account for the norm, the combination goes to `null[i]`, and the row is zero.
    `flat` is a view of `rows`, and `sums` holds `BLOCK` lines of zeros.
    """
    width = rows.shape[1]
    for first in range(0, len(rows), BLOCK):
        block = sums[: min(BLOCK, len(rows) - first)]
        gemm.weighted_sums(
            flat[first:], width, non_literal(1), rows[:first], block, panel
        )
        for i in range(first, first + len(block)):
            row, earlier = rows[i], block[i - first]
            for k in range(width):
                row[k] = (row[k] if k >= i else 0.0) - earlier[k]
            for k in range(first, i):
                row[k] = 0.0
            for j in range(first, i):
                slope, other = rows[j, i], rows[j]
                for k in range(width):
                    row[k] -= slope * other[k]
            pivot, squares, row[i] = row[i], 1.0, 1.0
            for k in range(i):
                squares += row[k] * row[k]
                rows[k, i] = 0.0  # no later row needs the factor's column i
            if pivot > noise * squares:
                scale = 1 / math.sqrt(pivot)
            else:
                scale = 0.0
                for k in range(i + 1):
                    null[i, k] = row[k]
            for k in range(width):
                row[k] *= scale
