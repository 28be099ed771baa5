"""The within transformation: weighted means by level, and squares about them."""

from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel, single_use

MASS, MEAN, BETWEEN, WITHIN, ORIGIN = range(5)
"""A group's moments. The mean is measured from the origin, one of its values."""


class Factor(NamedTuple):
    """One factor. A category that is in several groups is a level in each."""

    codes: Codes
    """Each row's level."""
    groups: Codes
    """Each level's group."""
    mass: Floats
    """Each level's weight, or NaN if it has none."""
    heaviest: Ints
    """Each level's heaviest row."""


@no_alloc_kernel
def number_levels(
    values: Ints, low: int, table: Codes, codes: Codes, firsts: Ints
) -> int:
    """Number and count integers by direct addressing, in a `table` of zeros."""
    count = 0
    for i in range(len(values)):
        at = np.uint64(values[i] - low)
        if table[at] == 0:
            firsts[count] = i
            table[at] = count = count + 1
        codes[i] = table[at] - 1
    return count


@no_alloc_kernel
def weigh(codes: Codes, weights: Floats, mass: Floats, heaviest: Ints) -> None:
    """Find each level's total and largest weight, and the row that has the largest."""
    for i in range(len(codes)):
        level = np.uint32(codes[i])
        mass[level, 0] += weights[i]
        if weights[i] > mass[level, 1]:
            mass[level, 1], heaviest[level] = weights[i], i


@no_alloc_kernel
def demean(
    column: Floats,
    factor: Factor,
    weights: Floats,
    means: Floats,
    moments: Floats,
    out: Floats,
) -> None:
    """Subtract each level's mean, and sum the `moments` of each group.

    A level's two `means` are one of its values and the mean about that, so that no
    offset is ever summed.
    """
    codes, groups, mass, heaviest = factor
    for level in range(len(mass)):
        means[level, 0], means[level, 1] = column[heaviest[level]], 0.0
    for i in range(len(column)):
        if weights[i] > 0:
            at = np.uint32(codes[i])
            means[at, 1] += weights[i] * (column[i] - means[at, 0])
    for level in range(len(mass)):
        means[level, 1] /= mass[level]
        if mass[level] > 0:
            _add_level(moments[groups[level]], means[level], mass[level])

    squares = 0.0
    for i in range(len(column)):
        at = np.uint32(codes[i])
        out[i] = value = column[i] - means[at, 0] - means[at, 1]
        if weights[i] > 0:
            if len(moments) == 1:
                squares += weights[i] * value * value
            else:
                moments[np.uint32(groups[at]), WITHIN] += weights[i] * value * value
    if len(moments) == 1:
        moments[0, WITHIN] = squares


@single_use
def _add_level(moments: Floats, mean: Floats, mass: float) -> None:
    """Add to the squares between levels, by Welford's update."""
    before = moments[MASS]
    if before == 0:
        moments[ORIGIN] = mean[0]
    gap = mean[0] - moments[ORIGIN] + mean[1] - moments[MEAN]
    shift = gap * (mass / (before + mass))
    moments[MASS] += mass
    moments[MEAN] += shift
    moments[BETWEEN] += before * gap * shift


@no_alloc_kernel
def sum_by_level(column: Floats, codes: Codes, weights: Floats, sums: Floats) -> None:
    """Add each row's weighted value to its level's sum."""
    for i in range(len(column)):
        if weights[i] > 0:
            sums[np.uint32(codes[i])] += weights[i] * column[i]


@no_alloc_kernel
def subtract(column: Floats, codes: Codes, effects: Floats) -> None:
    """Subtract its level's effect from each row."""
    for i in range(len(column)):
        column[i] -= effects[np.uint32(codes[i])]
