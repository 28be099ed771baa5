"""Least squares in each window, by the sweep operator on its centred cross products.

The normal equations square the condition number, so a window whose controls are nearly
collinear is solved again from its QR decomposition.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints, readonly
from tidyverbs.core.memory import pooled
from tidyverbs.timeseries.engine.chunks import Values, all_valid
from tidyverbs.timeseries.engine.slider import Slider
from tidyverbs.timeseries.kernels import folds
from tidyverbs.timeseries.kernels.givens import r_factors
from tidyverbs.timeseries.kernels.sliding import Bounds
from tidyverbs.timeseries.kernels.sweep import (
    WIDTH,
    Moments,
    sweep,
    take_control,
    take_target,
)

MAX_CONTROLS = 32
MAX_INFLATION = 1e22
"""Above this, what the other controls leave of one is the QR's own rounding error."""


@dataclass(frozen=True)
class Regression:
    """The fit of a target on controls: intercept, slopes, R² and residual."""

    target: str
    controls: list[str]
    intercept: bool
    epsilons: list[float]
    """The last bit of each control's type, as a share of a value."""

    @property
    def inputs(self) -> list[str]:
        """The controls, and then the target."""
        return [*self.controls, self.target]

    @property
    def width(self) -> int:
        """The number of results."""
        return self.intercept + len(self.controls) + 2

    @property
    def arrays(self) -> int:
        """The number of cross products, but for the target's own."""
        return len(self.inputs) * (len(self.inputs) + 1) // 2 - 1

    def valid(self, columns: Sequence[Values]) -> Flags | None:
        """Flag the complete rows: those with no null and no NaN."""
        numbers = [~np.isnan(x) for x, _ in columns if np.isnan(x.min())]
        return all_valid([*numbers, *(column.valid for column in columns)])

    def run(
        self, slider: Slider, columns: Sequence[Values], outs: Sequence[Floats]
    ) -> list[Flags]:
        """Write the results, and flag where each is null."""
        arrays, size, k = [x for x, _ in columns], slider.chunk.size, len(self.controls)
        moments = _moments(slider, arrays)
        tiled = Moments(*(a.reshape(*a.shape[:-1], -1, WIDTH) for a in moments))
        bits = np.empty((3, tiled.means.shape[1]), np.uint16)
        work = np.empty((2, k + 1, WIDTH))
        sweep(tiled, np.array(self.epsilons), self.intercept, work, bits)
        flags = np.unpackbits(bits.view(np.uint8), 1, size, "little").view(np.bool_)
        undetermined, constant_target, doubtful = flags
        missing = slider.fewer_than(k + self.intercept) | undetermined
        if len(places := np.flatnonzero(doubtful & ~missing)):
            missing[places] = self._solve_again(slider, arrays, places, moments)

        *betas, r_squared, resid = outs[self.intercept :]
        solution, means = moments.gram[:, k], moments.means
        if not self.intercept:
            means[:] = 0
        intercepts = outs[0] if self.intercept else np.empty(size)
        owns = [x[slider.chunk.own] for x in arrays]
        take_target(solution[k], owns[k], means[k], (r_squared, intercepts, resid))
        for j, beta in enumerate(betas):
            take_control(solution[j], owns[j], means[j], (beta, intercepts, resid))

        valid = slider.valid
        no_resid = missing if valid is None else missing | ~valid[slider.chunk.own]
        no_share = missing | constant_target if constant_target.any() else missing
        return [*[missing] * (self.width - 2), no_share, no_resid]

    def _solve_again(
        self, slider: Slider, arrays: list[Floats], places: Ints, moments: Moments
    ) -> Flags:
        """Solve some windows from their R factors, and flag those that are singular.

        A control is undetermined if the others leave no more of it than its rounding.
        """
        bounds, k = slider.bounds_at(places), len(self.controls)
        r = _r_factors(slider, arrays, bounds, self.intercept).transpose(1, 2, 0)
        inverse = np.zeros((k, k, len(places)))
        for j in reversed(range(k)):  # back substitution
            inverse[j, j] = 1
            inverse[j] -= np.einsum("iw,ilw->lw", r[j, j + 1 : k], inverse[j + 1 :])
            inverse[j] /= r[j, j]
        spreads = np.einsum("ijw,ijw->jw", r, r)
        moments.gram[:k, k, places] = np.einsum("jlw,lw->jw", inverse, r[:k, k])
        moments.gram[k, k, places] = 1 - r[k, k] ** 2 / spreads[k]

        counts = (bounds.rights - bounds.lefts) * self.intercept
        squares = spreads[:k] + counts * moments.means[:k, places] ** 2
        noise = (
            squares * np.square(self.epsilons)[:, None] + spreads[:k] / MAX_INFLATION
        )
        left = 1 / np.einsum("jlw,jlw->jw", inverse, inverse)
        return np.asarray(~(left > noise).all(axis=0))


def _moments(slider: Slider, arrays: list[Floats]) -> Moments:
    """Fold each column's mean and each pair's cross product, in whole vectors."""
    size, count = slider.chunk.size, len(arrays)
    length = WIDTH * (-(-size // WIDTH) | 1)  # a power of two would thrash the cache
    counts = np.asarray(slider.counts(), np.float64)
    counts = np.resize(counts, length if counts.ndim else WIDTH)
    moments = Moments(counts, pooled(count, length), pooled(count, count, length))
    for i, x in enumerate(arrays):
        slider.fold(folds.CENTRE, x, out=moments.means[i, :size])
        for j in range(i, count):
            slider.fold(folds.COMOMENT, x, arrays[j], moments.gram[i, j, :size])
    return moments


def _r_factors(
    slider: Slider, arrays: list[Floats], bounds: Bounds, intercept: bool
) -> Floats:
    """Factor these windows of the columns, centred if there is an intercept."""
    ones = [np.ones(len(arrays[0]))] * intercept
    rows = readonly(slider.present(np.column_stack([*ones, *arrays])))
    square = (rows.shape[1],) * 2
    work = np.empty((int((bounds.rights - bounds.lefts).max()) + 2, *square))
    factors = np.empty((len(bounds.lefts), *square))
    r_factors(rows, intercept, bounds, work, factors)
    return factors[:, intercept:, intercept:]
