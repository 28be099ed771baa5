"""Distributed TSQR: one fit to a table that comes in chunks, by merging triangles.

Factors become dummies. If those would be many, each chunk must hold whole levels of the
factor with the most, which it can then absorb on its own.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.checks import quoted
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Flags
from tidyverbs.regression.engine.blocks import Sample, qr_of_rows
from tidyverbs.regression.engine.columns import same_rows
from tidyverbs.regression.engine.correlations import SCHEMA, CorrelationSpec
from tidyverbs.regression.engine.design import ModelFrame
from tidyverbs.regression.engine.fixed_effects import is_zero
from tidyverbs.regression.engine.residuals import Slopes, residual_series
from tidyverbs.regression.engine.solve import Absorbed
from tidyverbs.regression.engine.spec import MAX_COLUMNS, RegressionSpec
from tidyverbs.regression.kernels.solve import Solution
from tidyverbs.regression.kernels.tsqr import QRFactor

Reduce: TypeAlias = Callable[..., Any]
"""`reduce(inputs, summarise, merge, by=, made=)` reads the table's chunks now."""
_Part: TypeAlias = tuple[QRFactor, Absorbed | None]

FEW_LEVELS = 100
"""Up to this many dummies cost less than a shuffle."""


class PooledFit:
    """A regression in the form that the chunks of a table can share."""

    def __init__(self, spec: RegressionSpec, reduce: Reduce) -> None:
        """Read the levels of the factors, if there are any."""
        self.inputs, absorbed = spec.inputs, []
        self._levels = _levels(spec.factors, reduce) if spec.factors else {}
        if sum(map(len, self._levels.values())) > FEW_LEVELS:
            absorbed = [max(self._levels, key=lambda name: len(self._levels[name]))]
            del self._levels[absorbed[0]]
        count = sum(max(len(found), 1) for found in self._levels.values())
        if count + len(spec.on) > MAX_COLUMNS:
            raise spec.check.error(
                "over a whole Spark table, one of `factors` may have any number of "
                f"levels, but those of {quoted(list(self._levels))} take the fit past "
                f"{MAX_COLUMNS:,} columns. Fit within groups with `by`, or use Polars."
            )
        prefix = "_" * max(map(len, spec.inputs))  # too long to be taken
        self._dummies = [f"{prefix}{i}" for i in range(count)]
        self.chunks: dict[str, Any] = {"by": absorbed or None, "made": count}
        """The rows that a chunk must hold together, and the columns that it gains."""
        self.spec = replace(
            spec,
            on=[*self._dummies, *spec.on],
            factors=absorbed,
            intercept=spec.intercept or bool(spec.factors),
        )

    def solve(
        self, reduce: Reduce, fits: Sequence[Sequence[str]], *, chained: bool = False
    ) -> list[Solution]:
        """Solve the fit of each set of targets, in one pass."""

        def summarise(data: Data) -> list[_Part]:
            designs = map(self._frame(data).design, fits)
            return [(qr_of_rows(d.sample), d.absorbed(slice(1))) for d in designs]

        def merge(these: list[_Part], those: list[_Part]) -> list[_Part]:
            pairs = zip(these, those, strict=True)
            return [(p.merged(q), a and b and a.merge(b)) for (p, a), (q, b) in pairs]

        parts = reduce(self.inputs, summarise, merge, **self.chunks)
        return [
            self.spec.solve(qr, targets, absorbed, chained=chained)
            for targets, (qr, absorbed) in zip(fits, parts, strict=True)
        ]

    def residuals(self, reduce: Reduce) -> Callable[[Data], list[pl.Series]]:
        """Fit each target, and give the function that finds a chunk's residuals."""
        solutions = self.solve(reduce, [[target] for target in self.spec.targets])

        def compute(data: Data) -> list[pl.Series]:
            frame, found = self._frame(data), []
            for target, solution in zip(self.spec.targets, solutions, strict=True):
                design = frame.design([target])
                unknown = functools.partial(
                    self._non_estimable, design.sample, solution
                )
                slopes = Slopes.of(solution, len(self.spec.on))
                found += residual_series(
                    design, slopes, unknown if self._dummies else None
                )
            return found

        return compute

    def _frame(self, data: Data) -> ModelFrame:
        columns = []
        for name, levels in self._levels.items():
            # The first level needs no dummy, but its column marks the missing rows.
            values = _nan_as_null(data[name])
            columns.append(values != values)
            columns += [values == levels[i : i + 1] for i in range(1, len(levels))]
        dummies = dict(zip(self._dummies, columns, strict=True))
        return ModelFrame(self.spec, {**data, **dummies})

    def _non_estimable(self, sample: Sample, solution: Solution) -> Flags:
        """Flag the rows that break a relation which the dummies of fitted rows keep."""
        count = len(self._dummies) + 1
        mix = np.random.default_rng(0).normal(size=count) * ~solution.left[0, :count]
        line = np.zeros((1, 1, 2 * count))
        line[0, 0, 2::2] = solution.origin[0, 1:count]
        line[0, 0, 1::2] = mix @ solution.coefficients[0, :count, :count]
        zeros = np.zeros(len(sample.columns[0]))
        [sums] = Slopes(line).apply(Sample([*sample.columns[: count - 1], zeros]))
        return ~is_zero(sums)


def pooled_correlations(call: CorrelationSpec, reduce: Reduce) -> pl.DataFrame:
    """Give `partial_corr`'s result for a whole table."""
    targets = list(call.spec.targets)

    def refine(these: list[list[str]], those: list[list[str]]) -> list[list[str]]:
        both = ([n for n in one if n in other] for one in these for other in those)
        return [names for names in both if names]

    sets = [targets]
    if not call.is_one_fit:
        sets = reduce(targets, lambda data: same_rows(data, targets), refine)
    pooled = PooledFit(call.spec, reduce)
    fits = call.fits(sets)
    solutions = pooled.solve(reduce, fits, chained=call.given_others)
    columns = call.columns(fits, map(call._replace(spec=pooled.spec).pairs, solutions))
    return pl.DataFrame(dict(zip(SCHEMA, columns, strict=True)), nan_to_null=True)


def _levels(names: Sequence[str], reduce: Reduce) -> dict[str, pl.Series]:
    """Sort each column's values, or enough of them to show that they are too many."""

    def some(values: pl.Series) -> pl.Series:
        return _nan_as_null(values).drop_nulls().unique().sort().head(MAX_COLUMNS + 1)

    found = reduce(
        names,
        lambda data: [some(data[name]) for name in names],
        lambda these, those: [
            some(a.append(b)) for a, b in zip(these, those, strict=True)
        ],
    )
    return dict(zip(names, found, strict=True))


def _nan_as_null(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if values.dtype.is_float() else values
