"""From a model and its columns to solutions: the one path that every verb takes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from tidyverbs.core.arrays import Flags
from tidyverbs.core.frames import Data
from tidyverbs.core.groups import Groups, group_ids
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.absorption import Absorption
from tidyverbs.regression.blocks import (
    Column,
    Sample,
    as_columns,
    summarise_groups,
    window,
)
from tidyverbs.regression.factors import Factors
from tidyverbs.regression.models import LARGEST, Model, out_of_range
from tidyverbs.regression.ranks import ranks
from tidyverbs.regression.solutions import Solution
from tidyverbs.regression.summaries import Summary

Result = TypeVar("Result")


class Design(NamedTuple):
    """The rows of one fit, with any factors absorbed."""

    table: "Table"
    targets: Sequence[str]
    sample: Sample
    factors: Factors | None = None
    absorption: Absorption | None = None

    def fit(
        self, finish: Callable[[Solution], Result], *, chained: bool = False
    ) -> list[Result]:
        """Solve the groups in batches, and give what `finish` makes of each batch."""
        model = self.table.model

        def work(summary: Summary, groups: slice) -> Result:
            absorbed = self.absorption.absorbed.of(groups) if self.absorption else None
            solution = model.solve(
                summary,
                self.targets,
                absorbed,
                chained=chained,
                locate=lambda name, group: self._locate(name, groups.start + group),
            )
            return finish(solution)

        return summarise_groups(self.sample, work, model.check.verb)

    def _locate(self, name: str, group: int) -> ValueError:
        """Make the error that shows a column's largest value in a group's fit."""
        model, data, groups = self.table.model, self.table.data, self.table.groups
        used = complete(data, [*model.on, *self.targets, *model.factors])
        if self.table.weights is not None:
            used &= window(self.table.weights) > 0
        if groups is not None:
            used &= groups.ids == group
        values = window(data[name])
        row = int(np.where(used, abs(values), -1).argmax())
        keys = "".join(f', where "{key}" is {data[key][row]}' for key in model.by)
        return out_of_range(model.check, name, values[row], f"in row {row}{keys}")


class Table:
    """A model's columns, with the groups and levels that all its fits share."""

    def __init__(self, model: Model, data: Data) -> None:
        self.model, self.data = model, data
        names = [*model.on, *model.targets]
        columns = as_columns([data[name] for name in names])
        self._columns = dict(zip(names, columns, strict=True))
        self.weights = None if model.weights is None else self._weights(model.weights)
        self.groups = group_ids([data[name] for name in model.by]) if model.by else None

    @property
    def group_count(self) -> int:
        """Count the groups. Without `by` there is one, even if it has no rows."""
        return 1 if self.groups is None else len(self.groups.firsts)

    def keys(self) -> list[pl.Series]:
        """Give the `by` columns with a row for each group."""
        firsts = [0] if self.groups is None else self.groups.firsts
        return [self.data[name].gather(firsts) for name in self.model.by]

    @cached_property
    def levels(self) -> list[Groups]:
        """Number the levels of each factor. Every group has levels of its own."""
        within = [] if self.groups is None else [pl.Series(self.groups.ids)]
        return in_parallel(
            lambda name: group_ids([*within, self.data[name]]), self.model.factors
        )

    def alike(self, targets: Sequence[str]) -> list[list[str]]:
        """Sort targets into sets that lack the same rows, and so can share a fit."""
        if len(targets) == 1:
            return [list(targets)]
        sets: dict[bytes, list[str]] = {}
        for name in targets:
            gaps = missing(self.data[name])
            key = b"" if gaps is None else np.packbits(gaps).tobytes()
            sets.setdefault(key, []).append(name)
        return list(sets.values())

    def design(self, targets: Sequence[str], *, ranked: bool = False) -> Design:
        """Prepare the fit of some targets, on the rows that have them all."""
        model, names = self.model, [*self.model.on, *targets]
        columns = [self._columns[name] for name in names]
        if ranked or model.factors:
            rows = complete(self.data, [*names, *model.factors])
        if ranked:
            columns = in_parallel(
                lambda name: ranks(self.data[name], rows, self.groups), names
            )

        if not model.factors:
            sample = Sample(columns, self.weights, self.groups)
            return Design(self, targets, sample)

        weights = rows.astype(float)
        if self.weights is not None:
            weights = np.fmax(weights * window(self.weights), 0.0)
        factors = Factors(model.check, self.levels, self.groups, weights)
        absorption = Absorption(factors, in_parallel(window, columns))
        sample = Sample(absorption.columns, factors.weights, self.groups)
        return Design(self, targets, sample, factors, absorption)

    def _weights(self, name: str) -> Column:
        weights = self.data[name].cast(pl.Float64)
        wrong = (weights < 0) | (weights.fill_nan(None) > LARGEST)
        if wrong.any():
            row = wrong.arg_true()[0]
            raise self.model.check.error(
                f'`weights` must be from 0 to {LARGEST:g}, but "{name}" is '
                f"{weights[row]} in row {row}."
            )
        return as_columns([weights])[0]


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
