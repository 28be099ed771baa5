"""The arithmetic of an optimizer's step: L2 penalty, AdaGrad and preconditioning."""

import math

import numpy as np

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import kernel, no_alloc_kernel


@no_alloc_kernel.reassociated
def penalise(gradient: Floats, rows: int, weights: Floats, l2: Floats) -> float:
    """Turn a summed gradient into the mean plus the L2 term's, and give that term."""
    penalty, share = 0.0, 1 / rows
    for i in range(len(weights)):
        gradient[i] = gradient[i] * share + l2[i] * weights[i]
        penalty += l2[i] * weights[i] * weights[i]
    return penalty / 2


@no_alloc_kernel
def add_adagrad(
    gradient: Floats, squares: Floats, accumulate: bool, rate: float, out: Floats
) -> None:
    """Add `rate` times each slope over the root of its `squares`, which may gain it."""
    for i in range(len(gradient)):
        if accumulate:
            squares[i] += gradient[i] * gradient[i]
        out[i] += gradient[i] / (math.sqrt(squares[i]) + 1e-10) * rate


@no_alloc_kernel.reassociated
def dot(left: Floats, right: Floats) -> float:
    """Sum the products, which BLAS would round by its number of threads."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel.reassociated
def change_basis(move: Floats, basis: Floats, units: int) -> Floats:
    """Multiply the features x units matrix at the head of `move` by `basis`."""
    result, slopes = np.empty(len(move)), np.empty(len(basis))
    for i in range(len(basis) * units, len(move)):
        result[i] = move[i]
    for unit in range(units):
        for j in range(len(basis)):
            slopes[j] = move[j * units + unit]
        for i in range(len(basis)):
            total = 0.0
            for j in range(len(basis)):
                total += basis[i, j] * slopes[j]
            result[i * units + unit] = total
    return result
