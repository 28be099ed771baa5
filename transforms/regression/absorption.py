"""Take the effects of factors out of columns, without making their dummies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tidyverbs.core.arrays import Codes, Flags, Floats, Ints, frozen
from tidyverbs.core.kernels import bare_kernel, inner
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.factors import Factors
from tidyverbs.regression.solutions import Absorbed

_MASS, _MEAN, _BETWEEN, _WITHIN, _ORIGIN = range(5)
"""A group's moments: those of `Absorbed`, and the value that the mean is taken from."""


class Step(NamedTuple):
    """Effects that were taken off the columns: (columns, levels of the factor)."""

    factor: int
    effects: Floats


class Absorption:
    """What is left of columns without the factors, and the steps that led there."""

    def __init__(self, factors: Factors, columns: Sequence[Floats]) -> None:
        first, others, weights = factors.first, factors.others, factors.weights
        left = np.empty((len(columns), len(weights)))
        centres = np.empty((len(columns), len(first.mass), 2))
        moments = np.zeros((len(columns), first.groups, 5))
        sums = [np.zeros((len(columns), len(factor.mass))) for factor in others]

        def centre(j: int) -> None:
            levels = first.heaviest, first.mass, first.owners, centres[j], moments[j]
            _centre(columns[j], first.codes, weights, *levels, left[j])
            for factor, totals in zip(others, sums, strict=True):
                _add_up(left[j], factor.codes, weights, totals[j])

        in_parallel(centre, range(len(columns)))
        self.absorbed = _account(factors, moments)
        self.columns = [frozen(column) for column in left]
        self.steps = [Step(first.number, centres[:, :, k]) for k in range(2)]
        if others:
            found = list(factors.effects(np.hstack(sums), moments[:, :, _WITHIN]))
            self.steps += [Step(factor.number, effects) for factor, effects in found]

            def subtract(j: int) -> None:
                for factor, effects in found:
                    _subtract(left[j], factor.codes, effects[j])

            in_parallel(subtract, range(len(columns)))


def repeated(steps: Sequence[Step], columns: Floats, codes: Sequence[Codes]) -> Floats:
    """Take the same steps on other (columns, rows). A code of -1 gives NaN."""
    for factor, effects in steps:
        padded = np.pad(effects, ((0, 0), (0, 1)), constant_values=np.nan)
        columns = columns - padded.take(codes[factor], axis=1)
    return columns


def unsettled(factors: Factors) -> tuple[Flags, list[Step]]:
    """Find the rows of weight 0 whose effects do not follow from the other rows.

    Such a row joins levels that the others never link. A column made of the redundant
    levels shows it: absorbing leaves nothing of that column in any other row. The steps
    do the same to other rows, from a column of zeros.
    """
    random, probe = np.random.default_rng(0), np.zeros(len(factors.weights))
    steps = []
    for factor, redundant in factors.redundant():
        steps.append(
            Step(factor.number, random.normal(size=redundant.shape) * redundant)
        )
        probe -= steps[-1].effects[0, factor.codes]
    absorption = Absorption(factors, [frozen(probe)])
    found = is_left(absorption.columns[0]) & (factors.weights == 0)
    return found, steps + absorption.steps


def is_left(probe: Floats) -> Flags:
    """Tell where something is left of the column that `unsettled` makes."""
    return np.abs(probe) > 1e-7


def _account(factors: Factors, moments: Floats) -> Absorbed:
    """Put together each group's sums of squares, from (columns, groups, moments)."""
    mass, mean, between, within, origin = np.pad(moments.T, ((0, 0), (0, 0), (1, 0)))
    with np.errstate(all="ignore"):  # an infinity is reported when the fit is solved
        mean += origin
    return Absorbed(np.maximum(factors.rank - 1, 0), mass, mean, between, within)


@bare_kernel
def _centre(
    column: Floats,
    codes: Codes,
    weights: Floats,
    heaviest: Ints,
    mass: Floats,
    owners: Codes,
    centres: Floats,
    moments: Floats,
    left: Floats,
) -> None:
    """Take off each level's mean, and sum the `moments` of each group.

    The mean is taken in two `centres`. A value of the level goes first, so that no
    offset is ever summed.
    """
    for level in range(len(mass)):
        centres[level, 0], centres[level, 1] = column[heaviest[level]], 0.0
    for i in range(len(column)):
        if weights[i] > 0:
            at = np.uint32(codes[i])
            centres[at, 1] += weights[i] * (column[i] - centres[at, 0])
    for level in range(len(mass)):
        centres[level, 1] /= mass[level]
    _add_between(centres, mass, owners, moments)

    squares = 0.0
    for i in range(len(column)):
        at = np.uint32(codes[i])
        left[i] = value = column[i] - centres[at, 0] - centres[at, 1]
        if weights[i] > 0:
            if len(moments) == 1:
                squares += weights[i] * value * value
            else:
                moments[np.uint32(owners[at]), _WITHIN] += weights[i] * value * value
    if len(moments) == 1:
        moments[0, _WITHIN] = squares


@inner
def _add_between(centres: Floats, mass: Floats, owners: Codes, moments: Floats) -> None:
    """Sum the squares between levels, by Welford's update about one of their values."""
    for level in range(len(mass)):
        if mass[level] > 0:
            group, before = owners[level], moments[owners[level], _MASS]
            if before == 0:
                moments[group, _ORIGIN] = centres[level, 0]
            mean = centres[level, 0] - moments[group, _ORIGIN] + centres[level, 1]
            gap = mean - moments[group, _MEAN]
            moments[group, _MASS] += mass[level]
            shift = gap * (mass[level] / moments[group, _MASS])
            moments[group, _MEAN] += shift
            moments[group, _BETWEEN] += before * gap * shift


@bare_kernel
def _add_up(column: Floats, codes: Codes, weights: Floats, sums: Floats) -> None:
    for i in range(len(column)):
        if weights[i] > 0:
            sums[np.uint32(codes[i])] += weights[i] * column[i]


@bare_kernel
def _subtract(column: Floats, codes: Codes, effects: Floats) -> None:
    for i in range(len(column)):
        column[i] -= effects[np.uint32(codes[i])]
