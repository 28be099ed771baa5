"""Least squares in each window, by the sweep operator on its centred cross products.

The normal equations square the condition number, so a window whose controls are nearly
collinear is solved again from its QR decomposition. Every array here has a number for
each window.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeAlias

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints, readonly
from tidyverbs.timeseries.engine.chunks import Values, all_valid
from tidyverbs.timeseries.engine.slider import Slider
from tidyverbs.timeseries.kernels import folds
from tidyverbs.timeseries.kernels.givens import r_factors

MAX_CONTROLS = 32

MAX_SWEPT_INFLATION = 1e6
"""The variance inflation factor up to which the normal equations keep nine digits."""
MAX_INFLATION = 1e22
"""Above this, what the other controls leave of one is the QR's own rounding error."""

Gram: TypeAlias = dict[tuple[int, int], Floats]
"""The upper triangle of the cross products of the controls and, last, the target."""


class _Fit(NamedTuple):
    slopes: list[Floats]
    precisions: list[Floats]
    """The diagonal of the inverse of the controls' cross products."""
    residual_squares: Floats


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
        """The number of cross products."""
        return len(self.inputs) * (len(self.inputs) + 1) // 2

    def valid(self, columns: Sequence[Values]) -> Flags | None:
        """Flag the complete rows: those with no null and no NaN."""
        numbers = [~np.isnan(x) for x, _ in columns if np.isnan(x.min())]
        return all_valid([*numbers, *(column.valid for column in columns)])

    def run(
        self, slider: Slider, columns: Sequence[Values], outs: Sequence[Floats]
    ) -> list[Flags]:
        """Write the results, and flag where each is null."""
        *slopes, r_squared, resid = outs[self.intercept :]
        arrays, counts, k = [x for x, _ in columns], slider.counts(), len(self.controls)
        owns = [x[slider.chunk.own] for x in arrays]
        means = [slider.fold(folds.CENTRE, x) for x in arrays]
        gram = {
            (i, j): slider.fold(folds.COMOMENT, arrays[i], arrays[j])
            for i, j in combinations_with_replacement(range(k + 1), 2)
        }
        # A control is undetermined if the others leave no more than its rounding.
        floors = [
            (gram[j, j] + counts * means[j] * means[j]) * epsilon**2
            for j, epsilon in enumerate(self.epsilons)
        ]
        if not self.intercept:
            for i, j in gram:
                gram[i, j] += counts * means[i] * means[j]
        *spreads, total = (gram[j, j] for j in range(k + 1))

        missing = slider.fewer_than(k + self.intercept)
        for spread, floor in zip(spreads, floors, strict=True):
            missing = missing | (spread <= floor)
        fit = _swept(gram, k)
        if k > 1:
            missing = self._refit_doubtful(slider, arrays, fit, spreads, missing)
            for precision, floor in zip(fit.precisions, floors, strict=True):
                missing |= precision * floor >= 1

        np.divide(fit.residual_squares, total, out=r_squared)
        np.subtract(1, r_squared.clip(0, 1, out=r_squared), out=r_squared)
        if self.intercept:
            owns = [own - mean for own, mean in zip(owns, means, strict=True)]
            _unexplained(means, fit.slopes, outs[0])
        _unexplained(owns, fit.slopes, resid)
        for out, slope in zip(slopes, fit.slopes, strict=True):
            out[:] = slope

        valid = slider.valid
        no_resid = missing if valid is None else missing | ~valid[slider.chunk.own]
        return [*[missing] * (self.width - 2), missing | (total == 0), no_resid]

    def _refit_doubtful(
        self,
        slider: Slider,
        arrays: list[Floats],
        fit: _Fit,
        spreads: list[Floats],
        missing: Flags,
    ) -> Flags:
        """Mend `fit` by QR where it may have lost digits, and flag singular windows."""
        sound = np.ones_like(missing)
        for precision, spread in zip(fit.precisions, spreads, strict=True):
            sound &= (precision > 0) & (precision * spread < MAX_SWEPT_INFLATION)
        places = np.flatnonzero(~sound & ~missing & np.isfinite(sum(spreads)))
        if not len(places):
            return missing
        exact = _solved(_r_factors(slider, arrays, places, self.intercept))
        wholes = [*fit.slopes, *fit.precisions, fit.residual_squares]
        parts = [*exact.slopes, *exact.precisions, exact.residual_squares]
        for whole, part in zip(wholes, parts, strict=True):
            whole[places] = part
        for precision, spread in zip(exact.precisions, spreads, strict=True):
            missing[places] |= ~(precision * spread[places] < MAX_INFLATION)
        return missing


def _swept(gram: Gram, k: int) -> _Fit:
    """Sweep the controls. The arrays in `gram` are replaced, and stay as they were."""

    def at(i: int, j: int) -> tuple[int, int]:
        return min(i, j), max(i, j)

    for pivot in range(k):
        inverse = 1 / gram[pivot, pivot]
        column = {i: gram[at(i, pivot)] for i in range(k + 1) if i != pivot}
        for i, entry in column.items():
            gram[at(i, pivot)] = factor = entry * inverse
            for j in (j for j in column if j >= i):
                product = factor * column[j]
                gram[i, j] = np.subtract(gram[i, j], product, out=product)
        gram[pivot, pivot] = np.negative(inverse, out=inverse)
    precisions = [-gram[j, j] for j in range(k)] if k > 1 else []
    return _Fit([gram[j, k] for j in range(k)], precisions, gram[k, k])


def _r_factors(
    slider: Slider, arrays: list[Floats], places: Ints, intercept: bool
) -> Floats:
    """Factor these windows of the columns, centred if there is an intercept."""
    ones = [np.ones(len(arrays[0]))] * intercept
    rows = readonly(slider.present(np.column_stack([*ones, *arrays])))
    bounds, square = slider.bounds_at(places), (rows.shape[1],) * 2
    work = np.empty((int((bounds.rights - bounds.lefts).max()) + 2, *square))
    factors = np.empty((len(places), *square))
    r_factors(rows, intercept, bounds, work, factors)
    return factors[:, intercept:, intercept:]


def _solved(factors: Floats) -> _Fit:
    """Invert the controls' part of each factor, by back substitution."""
    r, k = factors.transpose(1, 2, 0), factors.shape[1] - 1
    inverse = np.zeros((k, k, len(factors)))
    for j in reversed(range(k)):
        inverse[j, j] = 1
        inverse[j] -= np.einsum("iw,ilw->lw", r[j, j + 1 : k], inverse[j + 1 :])
        inverse[j] /= r[j, j]
    slopes = np.einsum("jlw,lw->jw", inverse, r[:k, k])
    return _Fit(list(slopes), list((inverse**2).sum(axis=1)), r[k, k] ** 2)


def _unexplained(values: list[Floats], slopes: list[Floats], out: Floats) -> None:
    """Take each control's value times its slope from the target's, which is last."""
    np.multiply(values[0], slopes[0], out=out)
    for value, slope in zip(values[1:-1], slopes[1:], strict=True):
        out += value * slope
    np.subtract(values[-1], out, out=out)
