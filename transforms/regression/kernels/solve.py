"""Back substitution on R, where Givens rotations drop each redundant column."""

import math
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel, non_literal, single_use


class Solution(NamedTuple):
    """Each column regressed on the controls before it. Column 0 is the constant.

    The first axis of every array is the group.
    """

    n: Ints
    rank: Ints
    """The rank of the controls, with the intercept and the factors."""
    origin: Floats
    coefficients: Floats
    """Column j's residual is `coefficients[g, j] @ ([1, *row] - origin[g])`."""
    residuals: Floats
    """Short vectors, a row for each column, with the lengths of the residuals and,
    for the targets, the angles between them."""
    residual_norm: Floats
    error_bound: Floats
    """The residual norm up to which nothing is left of a column."""
    roundoff: Floats
    """The error in each column that is due to Float64 and to our arithmetic alone."""
    spread: Floats
    """Each column's root sum of squares: about its mean, if there is an intercept."""

    @property
    def df(self) -> Ints:
        """The residual degrees of freedom."""
        return self.n - self.rank

    @property
    def left(self) -> Flags:
        """Whether anything is left of each column. If not, a control is redundant."""
        return self.residual_norm > self.error_bound

    @property
    def sigma(self) -> Floats:
        """The last column's residual standard error: 0 within Float64's rounding."""
        norm, df = self.residual_norm[:, -1], np.where(self.df > 0, self.df, np.nan)
        noise = np.linalg.norm(self.coefficients[:, -1] * self.roundoff, axis=1)
        sigma: Floats = norm * (norm > noise) / np.sqrt(df)
        return sigma

    @property
    def basis(self) -> Floats:
        """The inverse of R', for one target: its rows make the controls orthonormal."""
        norms = np.where(self.left, self.residual_norm, np.inf)
        return self.coefficients[:, :-1, :-1] / norms[:, :-1, None]


@no_alloc_kernel
def back_substitute(
    solution: Solution, controls: int, rounding: Floats, kept: Ints, rest: Floats
) -> None:
    """Fill in a solution, keeping each control of which more is left than `rounding`.

    It comes with R as its `residuals`, the absorbed `rank`, and the least
    `error_bound`. `kept` and `rest` are scratch.
    """
    r, coefficients = solution.residuals, solution.coefficients
    norm, bound = solution.residual_norm, solution.error_bound
    for g in range(len(r)):
        rank = non_literal(0)
        for j in range(len(kept)):
            coefficients[g, j, j], variance = 1.0, rounding[g, j] ** 2
            for i in range(rank):
                rest[i] = r[g, j, i]
            for i in range(rank - 1, -1, -1):
                k = kept[i]
                coefficients[g, j, k] = slope = -rest[i] / r[g, k, i]
                variance += (slope * rounding[g, k]) ** 2
                for above in range(i):
                    rest[above] += slope * r[g, k, above]
            squares = 0.0
            if solution.rank[g] + rank < solution.n[g]:
                for i in range(rank, j + 1):
                    squares += r[g, j, i] ** 2
            norm[g, j] = math.sqrt(squares)
            bound[g, j] = max(bound[g, j], math.sqrt(variance))

            if j > controls:
                for i in range(rank):
                    r[g, j, i] = 0.0
            elif norm[g, j] > bound[g, j]:
                if rank < j:
                    _rotate_up(r[g], j, rank)
                kept[rank] = j
                rank += 1
        solution.rank[g] += rank


@single_use
def _rotate_up(r: Floats, j: int, row: int) -> None:
    """Rotate what is left of column j up into `row`, which a dropped column freed."""
    for i in range(row + 1, j + 1):
        size = math.hypot(r[j, row], r[j, i])
        if size > 0:
            cos, sin = r[j, row] / size, r[j, i] / size
            for k in range(j, len(r)):
                upper, lower = r[k, row], r[k, i]
                r[k, row] = cos * upper + sin * lower
                r[k, i] = cos * lower - sin * upper
