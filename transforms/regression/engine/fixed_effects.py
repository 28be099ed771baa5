"""Fixed effects by the within transformation, which makes no dummies.

The factor with the most levels is removed by its means. The others' effects solve its
Schur complement.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints, readonly
from tidyverbs.core.kernels.counting_sort import destinations
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.engine.rank import redundant_levels
from tidyverbs.regression.engine.schur import SchurComplement
from tidyverbs.regression.engine.solve import Absorbed
from tidyverbs.regression.kernels import demean
from tidyverbs.regression.kernels.demean import Factor
from tidyverbs.regression.kernels.residuals import scatter
from tidyverbs.regression.kernels.schur import Incidence

_ROWS_PER_LEVEL = 8
"""As many as usually connect all the levels of factors that mix well."""


class Effects(NamedTuple):
    """What one factor, by its number, takes off some columns: (columns, levels)."""

    factor: int
    values: Floats


class Demeaned(NamedTuple):
    """Columns without the fixed effects, and what was taken off them, in order."""

    columns: list[Floats]
    effects: list[Effects]
    absorbed: Absorbed


class FixedEffects:
    """The factors of one fit. A row of weight 0 is no part of it."""

    def __init__(
        self,
        check: Checks,
        factors: Sequence[Factor],
        group_count: int,
        weights: Floats,
    ) -> None:
        self._check, self.factors = check, factors
        self.group_count, self.weights = group_count, weights
        sizes = np.array([len(factor.mass) for factor in self.factors])
        self._first, *self._others = np.argsort(-sizes, kind="stable").tolist()
        self._offsets = np.append(0, sizes[self._others].cumsum()).tolist()
        self._redundant: dict[int, Flags] = {}
        if self._others:
            incidence = self._incidence()
            redundant = self._find_redundant(check, incidence)
            self._redundant = dict(self._split(redundant))
            owners = readonly(np.concatenate([factors[f].groups for f in self._others]))
            self._schur = SchurComplement(
                check, incidence, self._offsets, owners, redundant
            )
        self.rank: Ints = self.count(self._first)
        """The rank of all the dummies, in each group."""
        self.rank += sum(self.count(f, ~spare) for f, spare in self._redundant.items())

    def subset(
        self, numbers: Sequence[int], weights: Floats | None = None
    ) -> "FixedEffects":
        """Keep some of the factors, on the same rows but perhaps other `weights`."""
        if weights is None and len(numbers) == len(self.factors):
            return self
        factors = [self.factors[f] for f in numbers]
        if weights is not None:
            factors = [weighed(f.codes, f.groups, weights) for f in factors]
        weights = self.weights if weights is None else weights
        return FixedEffects(self._check, factors, self.group_count, weights)

    def count(self, factor: int, levels: Flags | bool = True) -> Ints:
        """Count those of a factor's marked levels that have weight, in each group."""
        _, groups, mass, _ = self.factors[factor]
        return np.bincount(groups[(mass > 0) & levels], minlength=self.group_count)

    def demean(self, columns: Sequence[Floats]) -> Demeaned:
        """Take the fixed effects off some columns."""
        out = np.empty((len(columns), len(self.weights)))
        effects, moments = self._sweep(columns, out)
        demeaned = list(map(readonly, out))
        if self._others and self._schur.is_thin:
            # A long path magnifies the solver's rounding: one step of refinement.
            effects += self._sweep(demeaned, out, moments[:, :, demean.WITHIN])[0]

        padded = np.zeros((5, self.group_count, 1 + len(columns)))  # with the constant
        padded[:, :, 1:] = moments.T
        mass, mean, between, within, origin = padded
        with np.errstate(all="ignore"):  # an infinity is reported by the solution
            mean += origin
        absorbed = Absorbed(np.maximum(self.rank - 1, 0), mass, mean, between, within)
        return Demeaned(demeaned, effects, absorbed)

    def solve(self, sums: Sequence[Floats]) -> list[Floats]:
        """Solve the normal equations for each factor's `sums`: (levels, columns)."""
        pairs = zip(sums, self.factors, strict=True)
        effects = [s * np.nan_to_num(1 / factor.mass)[:, None] for s, factor in pairs]
        if self._others:
            squares = np.zeros((self.group_count, sums[0].shape[1]))
            for factor, totals, means in zip(self.factors, sums, effects, strict=True):
                np.add.at(squares, factor.groups, totals * means)
            rest = np.concatenate([sums[f] for f in self._others])
            rest -= self._crossed @ effects[self._first]
            others, change = self._schur.solve(rest.T, squares.T)
            effects[self._first] += change.T
            for f, values in self._split(others):
                effects[f] = values.T
        return effects

    def null_vector(self) -> list[Effects]:
        """Draw random effects that add up to 0 in every row of the fit.

        Where they do not in another row, it joins levels that the fit never connects,
        and the sum of its fixed effects is not estimable.
        """
        random, column = np.random.default_rng(0), np.zeros(len(self.weights))
        effects = []
        for f, redundant in self._redundant.items():
            effects.append(
                Effects(f, random.normal(size=(1, len(redundant))) * redundant)
            )
            column -= effects[-1].values[0, self.factors[f].codes]
        return effects + self.demean([readonly(column)]).effects

    def non_estimable(self) -> Flags:
        """Flag the rows of weight 0 whose fixed effects the others do not determine."""
        sums = sum(v[0, self.factors[f].codes] for f, v in self.null_vector())
        return ~is_zero(np.asarray(sums)) & ~(self.weights > 0)

    def _sweep(
        self, columns: Sequence[Floats], out: Floats, squares: Floats | None = None
    ) -> tuple[list[Effects], Floats]:
        """Demean into `out`, to a share of `squares`. Give the effects and moments."""
        first, weights, width = self.factors[self._first], self.weights, len(columns)
        means = np.empty((width, len(first.mass), 2))
        moments = np.zeros((width, self.group_count, 5))
        sums = np.zeros((width, self._offsets[-1]))

        def remove_first(j: int) -> None:
            demean.demean(columns[j], first, weights, means[j], moments[j], out[j])
            for f, totals in self._split(sums[j]):
                demean.sum_by_level(
                    readonly(out[j]), self.factors[f].codes, weights, totals
                )

        def remove_others(j: int) -> None:
            for f, values in effects[2:]:
                demean.subtract(out[j], self.factors[f].codes, values[j])

        in_parallel(remove_first, range(width))
        effects = [Effects(self._first, means[:, :, k]) for k in range(2)]
        if self._others:
            squares = moments[:, :, demean.WITHIN] if squares is None else squares
            others, change = self._schur.solve(sums, squares)
            for f, values in self._split(others):
                used = self.factors[f].mass > 0
                effects.append(Effects(f, np.where(used, values, np.nan)))
            effects.append(Effects(self._first, change))
            in_parallel(remove_others, range(width))
        return effects, moments

    @cached_property
    def _crossed(self) -> csr_array:
        """The weight in each cell: (the others' levels, the first's levels)."""
        first = self.factors[self._first]
        return vstack(
            [
                csr_array(
                    (self.weights, (codes, first.codes)), (len(mass), len(first.mass))
                )
                for codes, _, mass, _ in (self.factors[f] for f in self._others)
            ]
        )

    def _split(self, values: Any) -> list[tuple[int, Any]]:
        """Cut the last axis into the levels of each of the other factors."""
        cuts = zip(self._others, self._offsets, self._offsets[1:], strict=False)
        return [(f, values[..., start:stop]) for f, start, stop in cuts]

    def _find_redundant(self, check: Checks, incidence: Incidence) -> Flags:
        # Each factor has a level to spare in each group, besides any unused ones.
        count = self._offsets[-1]
        most = sum(np.maximum(self.count(f) - 1, 0).sum() for f in self._others)
        subset = incidence.starts[:-1] < _ROWS_PER_LEVEL * count
        for f in self._others:  # rare levels too must have a row
            subset[self.factors[self._first].codes[self.factors[f].heaviest]] = True
        return redundant_levels(check, incidence, count, int(count - most), subset)

    def _incidence(self) -> Incidence:
        first = self.factors[self._first]
        places, starts = destinations(first.codes, len(first.mass))
        levels = np.empty((len(self._others), len(places)), np.int32)
        tasks: list[tuple[Any, Any]] = [
            (self.factors[f].codes, to)
            for f, to in zip(self._others, levels, strict=True)
        ]
        weights = self.weights
        if (weights != weights[:1]).any():
            tasks.append((weights, weights := np.empty_like(weights)))
        in_parallel(lambda task: scatter(task[0], places, task[1]), tasks)
        levels[1:] += np.array(self._offsets[1:-1], np.int32)[:, None]
        return Incidence(readonly(starts), readonly(levels), readonly(weights))


def is_zero(sums: Floats) -> Flags:
    """Tell the rounding in a null vector's sums from its random normal values."""
    return np.abs(sums) <= 1e-7


def weighed(codes: Codes, groups: Codes, weights: Floats) -> Factor:
    """Make a factor from each row's level and each level's group."""
    mass, heaviest = np.zeros((len(groups), 2)), np.zeros(len(groups), np.int64)
    demean.weigh(codes, weights, mass, heaviest)
    return Factor(codes, groups, np.where(mass[:, 0] > 0, mass[:, 0], np.nan), heaviest)
