"""Out-of-sample residuals: slopes and fixed effects, learned once and applied later."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tidyverbs.core.frames import Data
from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, readonly
from tidyverbs.regression.engine.blocks import Sample, as_columns
from tidyverbs.regression.engine.columns import complete, missing
from tidyverbs.regression.engine.design import Design, ModelFrame
from tidyverbs.regression.engine.fixed_effects import Effects, is_zero
from tidyverbs.regression.engine.residuals import Slopes, designs
from tidyverbs.regression.engine.spec import RegressionSpec, out_of_range
from tidyverbs.regression.kernels.demean import Factor, subtract

_MEAN, _MISSING = 0, 1
"""Codes past a factor's levels: of the mean effect, and of NaN."""


class LearnedFit:
    """What some rows taught about each target."""

    def __init__(self, spec: RegressionSpec, data: Data, unknown_is_mean: bool) -> None:
        frame = ModelFrame(spec, data)
        self.spec, self._unknown_is_mean = spec, unknown_is_mean
        self._lines = list(map(_Lines, designs(frame)))
        self._levels = {
            name: data[name].gather(frame.levels_of(name).firsts)
            for name in spec.factors
        }

    def slopes(self) -> Floats:
        """Give (targets, controls), with 0 for a redundant control."""
        found = {
            target: 0.0 - line[3::2]
            for lines in self._lines
            for target, line in zip(lines.targets, lines.slopes.lines[0], strict=True)
        }
        return np.array([found[target] for target in self.spec.targets])

    def residuals(self, data: Data) -> Floats:
        """Give (rows, targets), with NaN where a value is missing."""
        spec, names = self.spec, [*self.spec.on, *self.spec.targets]
        codes = [self._codes(name, data[name]) for name in spec.factors]
        columns = as_columns(data, names)
        result = np.empty((len(spec.targets), len(data[names[0]])))
        outputs = dict(zip(spec.targets, result, strict=True))
        for lines in self._lines:
            out = [outputs[target] for target in lines.targets]
            sample = Sample([columns[name] for name in [*spec.on, *lines.targets]])
            lines.slopes.apply(sample, out)
            estimable = self._estimable(lines, data, codes)
            for effects, levels in zip(lines.effects, estimable, strict=True):
                for column, values in zip(out, effects, strict=True):
                    subtract(column, levels, values)
        if not np.isfinite(result).all():
            for name in (name for name in names if data[name].dtype.is_float()):
                if len(rows := data[name].is_infinite().arg_true()):
                    raise out_of_range(spec.check, name, np.inf, f"in row {rows[0]}")
        return result.T

    def _codes(self, name: str, values: pl.Series) -> Codes:
        """Find each row's level among those that were learned."""
        check, seen = self.spec.check, self._levels[name]
        text = (pl.String, pl.Categorical, pl.Enum)
        numeric = values.dtype.is_numeric() and seen.dtype.is_numeric()
        if values.dtype in text and seen.dtype in text:
            values, seen = values.cast(pl.String), seen.cast(pl.String)
        elif not numeric and values.dtype not in (seen.dtype, pl.Null):
            raise check.type_error(
                f'`factors` "{name}" is {values.dtype}, but was {seen.dtype} in `fit`.'
            )
        both = pl.concat([seen.to_frame(), values.to_frame()], how="vertical_relaxed")
        ids = group_ids([both.to_series()]).ids[len(seen) :]
        codes = np.minimum(ids, len(seen) + _MEAN)
        if (gaps := missing(values)) is not None:
            codes[gaps] = len(seen) + _MISSING
        unseen = np.flatnonzero(codes == len(seen) + _MEAN)
        if len(unseen) and not self._unknown_is_mean:
            raise check.error(
                f'`factors` "{name}" is {values[int(unseen[0])]!r} in row {unseen[0]}, '
                'a level that `fit` did not see. Pass `handle_unknown="mean"` to give '
                "it the factor's mean effect."
            )
        return readonly(codes)

    def _estimable(
        self, lines: "_Lines", data: Data, codes: list[Codes]
    ) -> list[Codes]:
        """Refuse or recode the rows whose fixed effects are not estimable."""
        if not codes:
            return codes
        means = [len(unused) - 2 + _MEAN for unused in lines.unused]
        unused = [flags.take(c) for flags, c in zip(lines.unused, codes, strict=True)]
        if self._unknown_is_mean:
            codes = [np.where(*args) for args in zip(unused, means, codes, strict=True)]
        sums = sum(v[0].take(c) for v, c in zip(lines.null_vector, codes, strict=True))
        unknown = ~is_zero(np.asarray(sums)) & complete(data, self.spec.factors)
        if self._unknown_is_mean:
            return [
                readonly(np.where(unknown, *pair))
                for pair in zip(means, codes, strict=True)
            ]

        if unknown.any():
            present = np.any([complete(data, [n]) for n in lines.targets], axis=0)
            unknown &= present & complete(data, [*self.spec.on, *self.spec.factors])
        if unknown.any():
            row = int(unknown.argmax())
            levels = ", ".join(f'"{n}" is {data[n][row]!r}' for n in self.spec.factors)
            raise self.spec.check.error(
                f"in row {row}, {levels}. No rows that `fit` could use for "
                f'"{lines.targets[0]}" settle the effect of that. Pass '
                '`handle_unknown="mean"` to give it the mean effect.'
            )
        return codes


class _Lines:
    """The slopes and effects of targets that lack the same rows."""

    def __init__(self, design: Design) -> None:
        spec, solution = design.frame.spec, design.solve()
        self.targets = list(design.targets)
        if solution.df[0] < 1:
            raise spec.check.error(
                f'"{self.targets[0]}" has {solution.n[0]} sample(s) without a missing '
                "value or a weight of zero, and the controls leave them no degree of "
                "freedom."
            )
        self.effects: list[Floats] = []
        """For each factor: (targets, its levels and the two codes past them)."""
        self.null_vector: list[Floats] = []
        self.unused: list[Flags] = []
        if design.fixed_effects is not None and design.demeaned is not None:
            # The means move from the effects to the origin, so no offset is summed.
            factors, means = design.fixed_effects.factors, design.demeaned.absorbed.mean
            (first, values), *rest = design.demeaned.effects
            effects = [Effects(first, values - means[0, 1:, None]), *rest]
            lines = solution.coefficients[0, len(spec.on) + 1 :, 1:]
            self.effects = [lines @ total for total in _by_factor(effects, factors)]
            self.null_vector = _by_factor(design.fixed_effects.null_vector(), factors)
            self.unused = [np.append(np.isnan(f.mass), [False, False]) for f in factors]
            solution = solution._replace(origin=solution.origin + means)
        self.slopes = Slopes.of(solution, len(spec.on))


def _by_factor(effects: Sequence[Effects], factors: Sequence[Factor]) -> list[Floats]:
    """Add up each factor's effects, and append their weighted mean and NaN."""
    totals = []
    for f, factor in enumerate(factors):
        total = np.sum([values for number, values in effects if number == f], axis=0)
        used = factor.mass > 0
        mean = np.average(total[:, used], axis=1, weights=factor.mass[used])
        total[:, ~used] = np.nan
        totals.append(np.column_stack([total, mean, np.full_like(mean, np.nan)]))
    return totals
