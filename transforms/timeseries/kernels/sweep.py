"""The normal equations of many windows at once, by the sweep operator.

Each lane of a vector is a window. The controls come first, and the target last.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels import simd
from tidyverbs.core.kernels.arrays import Flags, Floats
from tidyverbs.core.kernels.jit import no_alloc_kernel, single_use

WIDTH = 16
MAX_SWEPT_INFLATION = 1e6
"""The variance inflation factor up to which the normal equations keep nine digits."""

_as_vectors = simd.viewer(WIDTH)


class Moments(NamedTuple):
    """Arrays whose last axis is the windows', or for `sweep` the last two."""

    counts: Floats
    means: Floats
    gram: Floats
    """The upper triangle of the centred cross products.

    Once it is swept, its last column has the slopes and the residual sum of squares.
    """
    spreads: Floats
    """Gets each column's sum of squares, centred if there is an intercept."""
    floors: Floats
    """Gets the sum of squares that the rounding of each control's values can make."""


@no_alloc_kernel
def sweep(
    moments: Moments,
    epsilons: Floats,
    intercept: bool,
    constant: NDArray[np.uint16],
    doubtful: NDArray[np.uint16],
) -> None:
    """Solve each window, and set a bit where a control is constant or digits are lost.

    `epsilons` has the last bit of each control's type, as a share of a value.
    """
    counts, means = _as_vectors(moments.counts), _as_vectors(moments.means)
    spreads, floors = _as_vectors(moments.spreads), _as_vectors(moments.floors)
    grams, k = _as_vectors(moments.gram), len(epsilons)
    for t in range(len(counts)):
        gram = grams[:, :, t]
        for i in range(k + 1):
            total = counts[t] * means[i, t]
            if i < k:
                squares = gram[i, i] + total * means[i, t]
                floors[i, t] = squares * (epsilons[i] * epsilons[i])
            for j in range(k + 1 if intercept else i, k + 1):
                gram[i, j] += total * means[j, t]
            spreads[i, t] = gram[i, i]
        _sweep_controls(gram, k)

        finite = varies = sound = (1 << WIDTH) - 1
        for j in range(k):
            precision, spread, floor = 0.0 - gram[j, j], spreads[j, t], floors[j, t]
            finite &= spread < np.inf
            varies &= floor < spread
            sound &= (precision * spread < MAX_SWEPT_INFLATION) & (0.0 < precision)  # noqa: SIM300
            sound &= precision * floor < 1.0
        constant[t], doubtful[t] = finite & ~varies, finite & varies & ~sound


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
def explained_shares(
    residual_squares: Floats, totals: Floats, shares: Floats, constant: Flags
) -> None:
    """Write each R², and flag a constant target, which has none."""
    for i in range(len(shares)):
        left = residual_squares[i] / totals[i]
        shares[i] = 1.0 if left < 0 else 0.0 if left > 1 else 1 - left
        constant[i] = totals[i] == 0


@no_alloc_kernel
def take_target(
    own: Floats, means: Floats, intercepts: Floats, residuals: Floats
) -> None:
    """Start the intercepts and residuals as those of a fit with no control."""
    for i in range(len(residuals)):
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
