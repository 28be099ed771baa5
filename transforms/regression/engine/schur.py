"""Preconditioned conjugate gradients on the Schur complement of the first factor.

The system is never formed: its product with a vector is one pass over the rows. Its
diagonal is preconditioner enough where factors mix well. A better one costs as much as
dozens of iterations, so it is built only once they prove slow.
"""

import functools
import operator
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints, aligned_zeros
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.engine.preconditioner import Preconditioner
from tidyverbs.regression.kernels import schur
from tidyverbs.regression.kernels.schur import WIDTH, Incidence

MAX_ITERATIONS = 20_000
_TOLERANCE = 1e-13
"""The share of a column's spread that the levels may still explain at the end."""
_PATIENCE, _SLOW = 8, 10**-0.25
"""After so many iterations, the gain in each at which a hundred would not be enough."""
_PART_ROWS, _MAX_PARTS = 2**16, 16
_NO_MEANS = np.empty((0, WIDTH))


class SchurComplement:
    """The normal equations of the other factors, once the first is eliminated."""

    def __init__(
        self,
        check: Checks,
        incidence: Incidence,
        offsets: Sequence[int],
        groups: Codes,
        redundant: Flags,
    ) -> None:
        """Take where each factor begins, each level's group, and those held at 0."""
        self._check, self._incidence, self._groups = check, incidence, groups
        self._build = functools.partial(Preconditioner, incidence, offsets, redundant)
        self._preconditioner: Preconditioner | None = None
        self._parts = _parts(incidence.starts, len(groups))
        diagonal = sum(in_parallel(self._diagonal, self._parts), np.zeros(len(groups)))
        self._jacobi = np.zeros((len(groups), WIDTH))
        usable = ~redundant & (diagonal > 0)
        self._jacobi[usable] = 1 / diagonal[usable, None]

    @property
    def is_thin(self) -> bool:
        """Whether the levels have proved to be thinly connected."""
        return self._preconditioner is not None

    def solve(self, sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
        """Find the effects from each column's `sums` by level and `squares` by group.

        Give them with what they change in the effects of the first factor.
        """
        effects = np.empty_like(sums)
        changes = np.empty((len(sums), len(self._incidence.starts) - 1))
        means = aligned_zeros(changes.shape[1], WIDTH)
        with Progress(self._check.verb, len(sums)) as progress:
            for start in range(0, len(sums), WIDTH):
                some, count = slice(start, start + WIDTH), min(WIDTH, len(sums) - start)
                residual, spread = _vectors(sums[some]), _vectors(squares[some])
                with np.errstate(all="ignore"):
                    found = self._iterate(residual, spread, progress)
                    self._times(found, means)
                effects[some], changes[some] = found.T[:count], means.T[:count]
                progress.advance(count)
        return effects, changes

    def _iterate(self, residual: Floats, squares: Floats, progress: Progress) -> Floats:
        """Solve for `WIDTH` columns. Each group steps as if it were alone."""
        effects, direction, z = (aligned_zeros(*residual.shape) for _ in range(3))
        groups, goal, ones = (
            self._groups,
            _TOLERANCE**2 * squares,
            np.ones_like(squares),
        )
        rho = pace = np.full_like(goal, np.inf)
        for iteration in range(MAX_ITERATIONS):
            if self._preconditioner is None:
                np.multiply(residual, self._jacobi, out=z)
            else:
                self._preconditioner(residual, z)
            rho, before = self._dot(residual, z, len(goal)), rho
            # A column with an infinity is left to be refused by name.
            if not (active := ~(rho <= goal) & np.isfinite(goal)).any():
                return effects
            pace = pace * _SLOW if iteration else rho
            slow = iteration >= _PATIENCE and (active & (rho > pace)).any()
            if slow and not self.is_thin:
                self._preconditioner, rho = self._build(), np.full_like(goal, np.inf)
                continue
            schur.combine(
                groups, ones, z, np.where(active, rho / before, 0.0), direction
            )
            product = self._times(direction, _NO_MEANS)
            step = np.where(active, rho / self._dot(direction, product, len(goal)), 0.0)
            schur.combine(groups, step, direction, ones, effects)
            schur.combine(groups, -step, product, ones, residual)
            progress.advance(0)
        raise self._check.error(
            f"the effects of `factors` did not converge in {MAX_ITERATIONS:,} "
            "iterations: their levels are joined by too few rows. Merge rare "
            "levels, or leave a factor out."
        )

    def _times(self, effects: Floats, means: Floats) -> Floats:
        def work(part: slice) -> Floats:
            product = aligned_zeros(*effects.shape)
            schur.multiply(self._rows(part), effects, product, means[part])
            return product

        return functools.reduce(operator.iadd, in_parallel(work, self._parts))

    def _diagonal(self, part: slice) -> Floats:
        cell, diagonal = np.zeros((2, len(self._groups)))
        schur.add_diagonal(self._rows(part), cell, diagonal)
        return diagonal

    def _rows(self, part: slice) -> Incidence:
        starts, levels, weights = self._incidence
        return Incidence(starts[part.start : part.stop + 1], levels, weights)

    def _dot(self, left: Floats, right: Floats, groups: int) -> Floats:
        sums = np.zeros((groups, WIDTH))
        schur.add_dots(self._groups, left, right, sums)
        return sums


def _parts(starts: Ints, levels: int) -> list[slice]:
    """Share out the first factor's levels. Each part sums all `levels` for itself."""
    count = min(1 + starts[-1] // max(_PART_ROWS, 16 * levels), _MAX_PARTS)
    count = 1 << int(count).bit_length() - 1  # which most numbers of threads divide
    cuts = starts.searchsorted(starts[-1] * np.arange(count) // count).tolist()
    return [slice(*ends) for ends in pairwise([*cuts, len(starts) - 1])]


def _vectors(columns: Floats) -> Floats:
    vectors = aligned_zeros(columns.shape[1], WIDTH)
    vectors[:, : len(columns)] = columns.T
    return vectors
