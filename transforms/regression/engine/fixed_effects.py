"""Fixed effects by the within transformation, which makes no dummies.

The factor with the most levels is removed by its means. The others' effects solve its
Schur complement.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tidyverbs.core.checks import Checks
from tidyverbs.core.groups import Groups, rows_by_group
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints, readonly
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.engine.rank import redundant_levels
from tidyverbs.regression.engine.schur import SchurComplement
from tidyverbs.regression.engine.solve import Absorbed
from tidyverbs.regression.kernels import demean
from tidyverbs.regression.kernels.demean import Factor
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
        levels: Sequence[Groups],
        groups: Groups | None,
        weights: Floats,
    ) -> None:
        self.weights = readonly(weights)
        self.group_count = 1 if groups is None else len(groups.firsts)
        self.factors = in_parallel(lambda f: _factor(f, groups, self.weights), levels)
        sizes = np.array([len(factor.mass) for factor in self.factors])
        self._first, *self._others = np.argsort(-sizes, kind="stable").tolist()
        self._offsets = np.append(0, sizes[self._others].cumsum()).tolist()
        self._redundant: dict[int, Flags] = {}
        if self._others:
            incidence = self._incidence()
            redundant = self._find_redundant(check, incidence)
            self._redundant = dict(self._split(redundant))
            owners = np.concatenate([self.factors[f].groups for f in self._others])
            self._schur = SchurComplement(check, incidence, readonly(owners), redundant)
        self.rank: Ints = self.count(self._first)
        """The rank of all the dummies, in each group."""
        self.rank += sum(self.count(f, ~spare) for f, spare in self._redundant.items())

    def count(self, factor: int, levels: Flags | bool = True) -> Ints:
        """Count those of a factor's marked levels that have weight, in each group."""
        _, groups, mass, _ = self.factors[factor]
        return np.bincount(groups[(mass > 0) & levels], minlength=self.group_count)

    def demean(self, columns: Sequence[Floats]) -> Demeaned:
        """Take the fixed effects off some columns."""
        first, weights, width = self.factors[self._first], self.weights, len(columns)
        out = np.empty((width, len(weights)))
        means = np.empty((width, len(first.mass), 2))
        moments = np.zeros((width, self.group_count, 5))
        sums = np.zeros((width, self._offsets[-1]))

        def remove_first(j: int) -> None:
            demean.demean(columns[j], first, weights, means[j], moments[j], out[j])
            for f, totals in self._split(sums[j]):
                demean.sum_by_level(out[j], self.factors[f].codes, weights, totals)

        def remove_others(j: int) -> None:
            for f, values in effects[2:]:
                demean.subtract(out[j], self.factors[f].codes, values[j])

        in_parallel(remove_first, range(width))
        effects = [Effects(self._first, means[:, :, k]) for k in range(2)]
        if self._others:
            others, change = self._schur.solve(sums, moments[:, :, demean.WITHIN])
            for f, values in self._split(others):
                used = self.factors[f].mass > 0
                effects.append(Effects(f, np.where(used, values, np.nan)))
            effects.append(Effects(self._first, change))
            in_parallel(remove_others, range(width))

        padded = np.zeros((5, self.group_count, 1 + width))  # column 0 is the constant
        padded[:, :, 1:] = moments.T
        mass, mean, between, within, origin = padded
        with np.errstate(all="ignore"):  # an infinity is reported by the solution
            mean += origin
        absorbed = Absorbed(np.maximum(self.rank - 1, 0), mass, mean, between, within)
        return Demeaned(list(map(readonly, out)), effects, absorbed)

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
        codes = [factor.codes for factor in self.factors]
        return non_estimable(self.null_vector(), codes) & (self.weights == 0)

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
        rows, starts = rows_by_group(Groups(first.codes, first.heaviest))
        numbered = zip(self._others, self._offsets, strict=False)
        parts: list[Any] = [self.factors[f].codes + offset for f, offset in numbered]
        weights, *levels = in_parallel(lambda p: p.take(rows), [self.weights, *parts])
        return Incidence(starts, readonly(np.array(levels)), readonly(weights))


def subtract(
    effects: Sequence[Effects], columns: Floats, codes: Sequence[Codes]
) -> Floats:
    """Take effects off other (columns, rows). A code of -1 gives NaN."""
    for factor, values in effects:
        padded = np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan)
        columns = columns - padded.take(codes[factor], axis=1)
    return columns


def non_estimable(null_vector: Sequence[Effects], codes: Sequence[Codes]) -> Flags:
    """Flag the rows in which a `null_vector` does not add up to 0."""
    return ~is_zero(subtract(null_vector, np.zeros((1, len(codes[0]))), codes)[0])


def is_zero(sums: Floats) -> Flags:
    """Tell the rounding in a null vector's sums from its random normal values."""
    return np.abs(sums) <= 1e-7


def _factor(levels: Groups, groups: Groups | None, weights: Floats) -> Factor:
    count = len(levels.firsts)
    mass, heaviest = np.zeros((count, 2)), np.zeros(count, np.int64)
    demean.weigh(levels.ids, weights, mass, heaviest)
    owners = np.zeros(count, np.int32) if groups is None else groups.ids[levels.firsts]
    total = np.where(mass[:, 0] > 0, mass[:, 0], np.nan)
    return Factor(levels.ids, readonly(owners), total, heaviest)
