"""The rank-revealing Cholesky factorisation, in the order of the columns.

LAPACK has none that keeps that order, and would round by its number of threads.
"""

import math

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import no_alloc_kernel


@no_alloc_kernel.reassociated
def factorize(matrix: Floats, noise: float, residuals: Floats, scales: Floats) -> None:
    """Overwrite a Gram matrix's lower triangle with its factor, and fill the zeros.

    Row i of `residuals` becomes the combination that is column i less its regression on
    the earlier columns, and `scales[i]` one over that combination's norm. It stays 0 if
    errors of `noise` in the matrix could account for that norm.
    """
    for i in range(len(matrix)):
        row, residual = matrix[i], residuals[i]
        pivot, residual[i] = row[i], 1.0
        for j in range(i):
            total = row[j]
            for k in range(j):
                total -= row[k] * matrix[j, k]
            row[j] = total * scales[j]
            pivot -= row[j] * row[j]
            slope = row[j] * scales[j]
            for k in range(j + 1):
                residual[k] -= slope * residuals[j, k]
        squares = 0.0
        for k in range(i + 1):
            squares += residual[k] * residual[k]
        if pivot > noise * squares:
            scales[i] = 1 / math.sqrt(pivot)
