"""Products with the Schur complement of the first factor, a pass over the rows each.

Vectors are (levels, `WIDTH`): so many columns are solved at once, in SIMD registers.
"""

from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel
from tidyverbs.core.kernels.simd import loader, store
from tidyverbs.core.kernels.union_find import find

WIDTH = 8
load = loader(WIDTH)


class Incidence(NamedTuple):
    """The rows, sorted by the first factor, with their levels of the other factors."""

    starts: Ints
    """Level l of the first factor has the rows `starts[l]:starts[l + 1]`."""
    levels: Codes
    """(other factors, rows). Levels are numbered on from one factor to the next."""
    weights: Floats


@no_alloc_kernel
def connect(incidence: Incidence, parents: Ints) -> None:
    """Join the second factor's levels that meet in the first, by union-find."""
    starts, levels, weights = incidence
    for level in range(len(starts) - 1):
        component = -1
        for i in range(starts[level], starts[level + 1]):
            if weights[i] > 0:
                root = find(parents, parents[levels[0, i]])
                if component >= 0 and root != component:
                    parents[max(root, component)] = min(root, component)
                    root = min(root, component)
                component = root


@no_alloc_kernel
def add_diagonal(incidence: Incidence, cell: Floats, diagonal: Floats) -> None:
    """Add these rows' part of the diagonal. `cell` is scratch, and all zeros."""
    starts, levels, weights = incidence
    for level in range(len(starts) - 1):
        rows, mass = range(starts[level], starts[level + 1]), 0.0
        for i in rows:
            mass += weights[i]
        for f in range(len(levels) if mass > 0 else 0):
            for i in rows:
                cell[levels[f, i]] += weights[i]
            for i in rows:
                shared, cell[levels[f, i]] = cell[levels[f, i]], 0.0
                diagonal[levels[f, i]] += shared * (1 - shared / mass)


@no_alloc_kernel
def multiply(
    incidence: Incidence, effects: Floats, product: Floats, means: Floats
) -> None:
    """Give rows their effects, take off the first factor's means, and sum by level.

    Given room for `means`, only write those, negated.
    """
    starts, levels, weights = incidence
    second, rest = levels[0], levels[1:]
    for first in range(len(starts) - 1):
        rows = range(np.uint64(starts[first]), np.uint64(starts[first + 1]))
        total = mass = 0.0
        for i in rows:
            effect = load(effects, second[i])
            for f in range(len(rest)):
                effect += load(effects, rest[f, i])
            total, mass = total + weights[i] * effect, mass + weights[i]
        mean = total * (-1 / mass if mass > 0 else 0.0)
        if len(means):
            store(means, first, mean)
            continue
        for i in rows:
            left, weight = mean + load(effects, second[i]), weights[i]
            for f in range(len(rest)):
                left += load(effects, rest[f, i])
            store(product, second[i], load(product, second[i]) + weight * left)
            for f in range(len(rest)):
                store(product, rest[f, i], load(product, rest[f, i]) + weight * left)


@no_alloc_kernel
def add_dots(groups: Codes, left: Floats, right: Floats, sums: Floats) -> None:
    """Add the dot products of each group's levels to its `sums`."""
    for level in range(len(groups)):
        total = load(sums, groups[level]) + load(left, level) * load(right, level)
        store(sums, groups[level], total)


@no_alloc_kernel
def combine(groups: Codes, a: Floats, x: Floats, b: Floats, y: Floats) -> None:
    """Do `y = a x + b y`, with an `a` and a `b` for each group."""
    for level, group in enumerate(groups):
        total = load(a, group) * load(x, level) + load(b, group) * load(y, level)
        store(y, level, total)
