"""The model frame and its designs: the one path from columns to solutions."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from tidyverbs.core.frames import Data, Types
from tidyverbs.core.groups import Groups, group_ids
from tidyverbs.core.kernels.arrays import Flags, Floats, Ints, readonly
from tidyverbs.core.ordering import arrange, sort_keys
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.engine.blocks import (
    Column,
    Sample,
    as_column,
    factor_groups,
    window,
)
from tidyverbs.regression.engine.fixed_effects import Demeaned, FixedEffects
from tidyverbs.regression.engine.solve import Absorbed
from tidyverbs.regression.engine.spec import LARGEST, RegressionSpec, out_of_range
from tidyverbs.regression.kernels.ranks import mean_ranks
from tidyverbs.regression.kernels.solve import Solution
from tidyverbs.regression.kernels.tsqr import QRFactor

Result = TypeVar("Result")


class Design(NamedTuple):
    """The rows of one fit, with any factors absorbed."""

    frame: "ModelFrame"
    targets: Sequence[str]
    sample: Sample
    fixed_effects: FixedEffects | None = None
    demeaned: Demeaned | None = None

    def absorbed(self, groups: slice) -> Absorbed | None:
        """Give what the factors took from some groups, if there are factors."""
        return None if self.demeaned is None else self.demeaned.absorbed.of(groups)

    def fit(
        self, finish: Callable[[Solution], Result], *, chained: bool = False
    ) -> list[Result]:
        """Solve the groups in batches, and give what `finish` makes of each batch."""

        def work(factor: QRFactor, groups: slice) -> Result:
            solution = self.frame.spec.solve(
                factor,
                self.targets,
                self.absorbed(groups),
                chained=chained,
                locate=lambda name, group: self._locate(name, groups.start + group),
            )
            return finish(solution)

        return factor_groups(self.sample, work, self.frame.spec.check.verb)

    def _locate(self, name: str, group: int) -> ValueError:
        """Make the error that shows a column's largest value in a group's fit."""
        spec, data, groups = self.frame.spec, self.frame.data, self.frame.groups
        used = complete(data, [*spec.on, *self.targets, *spec.factors])
        if self.frame.weights is not None:
            used &= window(self.frame.weights) > 0
        if groups is not None:
            used &= groups.ids == group
        values = window(data[name])
        row = int(np.where(used, abs(values), -1).argmax())
        keys = "".join(f', where "{key}" is {data[key][row]}' for key in spec.by)
        return out_of_range(spec.check, name, values[row], f"in row {row}{keys}")


class ModelFrame:
    """A regression's columns, with the groups and levels that all its fits share."""

    def __init__(self, spec: RegressionSpec, data: Data) -> None:
        self.spec, self.data = spec, data
        self._columns = {n: as_column(data[n]) for n in [*spec.on, *spec.targets]}
        self.weights = None if spec.weights is None else self._weights(spec.weights)
        self.groups = group_ids([data[name] for name in spec.by]) if spec.by else None

    @property
    def group_count(self) -> int:
        """Count the groups. Without `by` there is one, even if it has no rows."""
        return 1 if self.groups is None else len(self.groups.firsts)

    @cached_property
    def levels(self) -> list[Groups]:
        """Number the levels of each factor. Every group has levels of its own."""
        within = [] if self.groups is None else [pl.Series(self.groups.ids)]
        return in_parallel(
            lambda name: group_ids([*within, self.data[name]]), self.spec.factors
        )

    def design(self, targets: Sequence[str], *, ranked: bool = False) -> Design:
        """Prepare the fit of some targets, on the rows that have them all."""
        spec, names = self.spec, [*self.spec.on, *targets]
        columns = [self._columns[name] for name in names]
        if ranked or spec.factors:
            rows = complete(self.data, [*names, *spec.factors])
        if ranked:
            columns = in_parallel(
                lambda name: _ranks(self.data[name], rows, self.groups), names
            )

        if not spec.factors:
            sample = Sample(columns, self.weights, self.groups)
            return Design(self, targets, sample)

        weights = rows.astype(float)
        if self.weights is not None:
            weights = np.fmax(weights * window(self.weights), 0.0)
        effects = FixedEffects(spec.check, self.levels, self.groups, weights)
        demeaned = effects.demean(in_parallel(window, columns))
        sample = Sample(demeaned.columns, effects.weights, self.groups)
        return Design(self, targets, sample, effects, demeaned)

    def results(
        self, groups: Ints, schema: Types, columns: Sequence[Any]
    ) -> pl.DataFrame:
        """Make a table with null for NaN, led by the keys of each row's group."""
        rows = groups if self.groups is None else self.groups.firsts[groups]
        keys = [self.data[name].gather(rows) for name in self.spec.by]
        named = zip(map(str, self.spec.schema(schema)), [*keys, *columns], strict=True)
        return pl.DataFrame(dict(named), nan_to_null=True)

    def _weights(self, name: str) -> Column:
        weights = self.data[name].cast(pl.Float64)
        wrong = (weights < 0) | (weights.fill_nan(None) > LARGEST)
        if wrong.any():
            row = wrong.arg_true()[0]
            raise self.spec.check.error(
                f'`weights` must be from 0 to {LARGEST:g}, but "{name}" is '
                f"{weights[row]} in row {row}."
            )
        return as_column(weights)


def same_rows(data: Data, names: Sequence[str]) -> list[list[str]]:
    """Sort columns into sets that lack the same rows, and so can share a fit."""
    sets: dict[bytes, list[str]] = {}
    for name in names:
        gaps = missing(data[name]) if len(names) > 1 else None
        key = b"" if gaps is None else np.packbits(gaps).tobytes()
        sets.setdefault(key, []).append(name)
    return list(sets.values())


def complete(data: Data, names: Sequence[str]) -> Flags:
    """Mark the rows that have a value in each of these columns."""
    rows = np.ones(len(data[names[0]]), bool)
    for gaps in in_parallel(missing, [data[name] for name in names]):
        if gaps is not None:
            rows &= ~gaps
    return rows


def missing(series: pl.Series) -> Flags | None:
    """Mark the rows that are null or NaN, if there are any."""
    if not series.dtype.is_float():
        return series.is_null().to_numpy() if series.has_nulls() else None
    gaps = series.is_nan()
    if gaps.has_nulls():
        gaps = gaps.fill_null(True)
    return gaps.to_numpy() if gaps.any() else None


def _ranks(series: pl.Series, rows: Flags, groups: Groups | None) -> Floats:
    """Rank some `rows` within each group. Ties share a rank, and other rows get NaN."""
    keys = [] if groups is None else [pl.Series(groups.ids)]
    if partly := not rows.all():
        series, *keys = (column.filter(pl.Series(rows)) for column in (series, *keys))
    order = arrange(len(series), keys, sort_keys(series))
    places = np.flatnonzero(rows)[order.all_rows()] if partly else order.all_rows()
    found = np.full(len(rows), np.nan)
    mean_ranks(readonly(order.starts), order.times, readonly(places), found)
    return readonly(found)
