"""The normal equations of many windows at once, by the sweep operator.

Each lane of a vector is a window. The controls come first, and the target last.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels import simd
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import no_alloc_kernel, single_use

WIDTH = 16
MAX_SWEPT_INFLATION = 1e6
"""The variance inflation factor up to which the normal equations keep nine digits."""

_TINY = 5e-324
_as_vectors = simd.viewer(WIDTH)


class Moments(NamedTuple):
    """Arrays whose last axis is the windows', or for `sweep` the last two."""

    counts: Floats
    """The rows in each window, or one vector that serves for all."""
    means: Floats
    gram: Floats
    """The upper triangle of the centred cross products.

    Once it is swept, its last column has the slopes and then R².
    """


@no_alloc_kernel
def sweep(
    moments: Moments,
    epsilons: Floats,
    intercept: bool,
    work: Floats,
    bits: NDArray[np.uint16],
) -> None:
    """Solve each window. `epsilons` has the last bit of each control's type.

    The rows of `bits` flag a constant control, a constant target, and a fit that may
    have lost its digits. `work` has two vectors for each column.
    """
    counts, means = _as_vectors(moments.counts), _as_vectors(moments.means)
    grams, k = _as_vectors(moments.gram), len(epsilons)
    spreads, floors = _as_vectors(work[0]), _as_vectors(work[1])
    for t in range(bits.shape[1]):
        gram, count = grams[:, :, t], counts[min(t, len(counts) - 1)]
        for i in range(k + 1):
            total = count * means[i, t]
            if i < k:  # the sum of squares that the control's rounding can make
                floors[i] = (gram[i, i] + total * means[i, t]) * epsilons[i] ** 2
            for j in range(k + 1 if intercept else i, k + 1):
                gram[i, j] += total * means[j, t]
            spreads[i] = gram[i, i]
        _sweep_controls(gram, k)
        gram[k, k] = min(1.0, max(0.0, 1.0 - gram[k, k] / spreads[k]))

        finite = varies = sound = (1 << WIDTH) - 1
        for j in range(k):
            precision = 0.0 - gram[j, j]
            finite &= spreads[j] < np.inf
            varies &= floors[j] < spreads[j]
            sound &= precision * spreads[j] < MAX_SWEPT_INFLATION
            sound &= (gram[j, j] < 0.0) & (precision * floors[j] < 1.0)
        bits[0, t], bits[1, t] = finite & ~varies, spreads[k] < _TINY
        bits[2, t] = finite & varies & ~sound


@single_use
def _sweep_controls(gram: simd.VectorArray, k: int) -> None:
    """This leaves minus the inverse of the controls' cross products in their place."""
    for pivot in range(k):
        inverse = 1.0 / gram[pivot, pivot]
        for i in range(k + 1):
            if i == pivot:
                continue
            factor = gram[min(i, pivot), max(i, pivot)] * inverse
            for j in range(i, k + 1):
                if j != pivot:
                    gram[i, j] -= factor * gram[min(j, pivot), max(j, pivot)]
            gram[min(i, pivot), max(i, pivot)] = factor
        gram[pivot, pivot] = 0.0 - inverse


@no_alloc_kernel
def take_target(
    shares: Floats, own: Floats, means: Floats, outs: tuple[Floats, Floats, Floats]
) -> None:
    """Write R², and start the intercepts and residuals as if with no control."""
    r_squared, intercepts, residuals = outs
    for i in range(len(r_squared)):
        r_squared[i] = shares[i]
        intercepts[i], residuals[i] = means[i], own[i] - means[i]


@no_alloc_kernel
def take_control(
    slopes: Floats, own: Floats, means: Floats, outs: tuple[Floats, Floats, Floats]
) -> None:
    """Write a control's slopes, and take its part from the intercepts and residuals."""
    betas, intercepts, residuals = outs
    for i in range(len(betas)):
        betas[i] = slopes[i]
        intercepts[i] -= slopes[i] * means[i]
        residuals[i] -= slopes[i] * (own[i] - means[i])
