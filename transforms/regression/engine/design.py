"""The model frame and its designs: the one path from columns to solutions."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from tidyverbs.core.frames import Data, Types
from tidyverbs.core.groups import Groups, group_ids
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints, readonly
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.engine.blocks import (
    Column,
    Sample,
    as_columns,
    qr_of_groups,
    window,
)
from tidyverbs.regression.engine.columns import complete, level_ids, ranks
from tidyverbs.regression.engine.fixed_effects import Demeaned, FixedEffects, weighed
from tidyverbs.regression.engine.solve import Absorbed
from tidyverbs.regression.engine.spec import (
    LARGEST,
    MAX_COLUMNS,
    RegressionSpec,
    out_of_range,
)
from tidyverbs.regression.kernels.demean import Factor
from tidyverbs.regression.kernels.solve import Solution
from tidyverbs.regression.kernels.tsqr import QRFactor

Result = TypeVar("Result")

_BATCH_VALUES = 2**24
"""The most entries in a stack of matrices, with one for each group."""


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

        def work(qr: QRFactor, groups: slice) -> Result:
            solution = self.frame.spec.solve(
                qr,
                self.targets,
                self.absorbed(groups),
                chained=chained,
                locate=lambda name, group: self._locate(name, groups.start + group),
            )
            return finish(solution)

        return qr_of_groups(self.sample, work, self.frame.spec.check.verb)

    def solve(self) -> Solution:
        """Solve all the groups."""
        first, *rest = self.fit(lambda solution: solution)
        return (
            Solution(*map(np.concatenate, zip(first, *rest, strict=True)))
            if rest
            else first
        )

    def used(self) -> Flags:
        """Mark the rows that the fit uses."""
        if self.fixed_effects is not None:
            return self.fixed_effects.weights > 0
        used = complete(self.frame.data, [*self.frame.spec.on, *self.targets])
        weights = self.frame.weights
        return used if weights is None else used & (window(weights) > 0)

    def _locate(self, name: str, group: int) -> ValueError:
        """Make the error that shows a column's largest value in a group's fit."""
        spec, data, rows = self.frame.spec, self.frame.data, self.frame.rows
        used = self.used() & (self.frame.group_ids == group)
        values = window(data[name])
        row = int(np.where(used, abs(values), -1).argmax())
        keys = "".join(f', where "{key}" is {data[key][row]}' for key in spec.by)
        place = f"in row {row if rows is None else rows[row]}"
        return out_of_range(spec.check, name, values[row], place + keys)


class ModelFrame:
    """A regression's columns, with the groups and levels that all its fits share."""

    def __init__(
        self, spec: RegressionSpec, data: Data, rows: Ints | None = None
    ) -> None:
        """`rows` are the numbers of these rows, if they are part of a larger frame."""
        self.spec, self.data, self.rows = spec, data, rows
        self._levels: dict[str, Groups] = {}
        self._columns = as_columns(data, [*spec.on, *spec.targets])
        self.weights = None if spec.weights is None else self._weights(spec.weights)
        keys = [*spec.cluster, *spec.order_by]
        if keys and not (rows_kept := complete(data, keys)).all():
            weights = 1.0 if self.weights is None else window(self.weights)
            self.weights = np.where(rows_kept, weights, np.nan)
        self.groups = group_ids([data[name] for name in spec.by]) if spec.by else None

    @property
    def group_count(self) -> int:
        """Count the groups. Without `by` there is one, even if it has no rows."""
        return 1 if self.groups is None else len(self.groups.firsts)

    @cached_property
    def group_ids(self) -> Codes:
        """Each row's group."""
        rows = len(self.data[self.spec.targets[0]])
        return (
            readonly(np.zeros(rows, np.int32))
            if self.groups is None
            else self.groups.ids
        )

    def group_sums(self, values: Floats | Flags) -> Floats:
        """Add up a value for each row, by group."""
        if self.groups is None:
            return np.array([values.sum()], float)
        return np.bincount(self.groups.ids, values, self.group_count).astype(float)

    def within_groups(self, keys: Sequence[pl.Series]) -> Groups:
        """Number the values of some keys. Every group has values of its own."""
        within = [] if self.groups is None else [pl.Series(self.groups.ids)]
        return level_ids([*within, *keys])

    def levels_of(self, name: str) -> Groups:
        """Number the levels of a factor, or the clusters of a column."""
        if name not in self._levels:
            self._levels[name] = self.within_groups([self.data[name]])
        return self._levels[name]

    def columns(self, targets: Sequence[str]) -> list[Column]:
        """Give the controls and some targets."""
        return [self._columns[name] for name in [*self.spec.on, *targets]]

    def design(self, targets: Sequence[str], *, ranked: bool = False) -> Design:
        """Prepare the fit of some targets, on the rows that have them all."""
        spec, names = self.spec, [*self.spec.on, *targets]
        columns = self.columns(targets)
        if ranked or spec.factors:
            rows = complete(self.data, [*names, *spec.factors])
        if ranked:
            columns = in_parallel(
                lambda name: ranks(self.data[name], rows, self.groups), names
            )

        if not spec.factors:
            sample = Sample(columns, self.weights, self.groups)
            return Design(self, targets, sample)

        weights = rows.astype(float)
        if self.weights is not None:
            weights = np.fmax(weights * window(self.weights), 0.0)
        weights = readonly(weights)

        def factor(name: str) -> Factor:
            codes, firsts = self.levels_of(name)
            return weighed(codes, readonly(self.group_ids[firsts]), weights)

        factors = in_parallel(factor, spec.factors)
        effects = FixedEffects(spec.check, factors, self.group_count, weights)
        demeaned = effects.demean(in_parallel(window, columns))
        sample = Sample(demeaned.columns, effects.weights, self.groups)
        return Design(self, targets, sample, effects, demeaned)

    def results(
        self, groups: Ints, schema: Types, columns: Sequence[Any]
    ) -> pl.DataFrame:
        """Make a table with null for NaN, led by the keys of each row's group."""
        rows = groups if self.groups is None else self.groups.firsts[groups]
        keys = [self.data[name].gather(rows) for name in self.spec.by]
        named = zip(self.spec.schema(schema), [*keys, *columns], strict=True)
        return pl.DataFrame(dict(named), nan_to_null=True)

    def tabulate(
        self,
        compute: Callable[["ModelFrame"], tuple[Ints, list[Any]]],
        schema: Types,
        listed: Sequence[int],
    ) -> pl.DataFrame:
        """Make a table from `compute`'s groups and columns, for a few groups at a time.

        A group takes a square matrix of its controls and its `listed` factors' levels.
        """
        widths = np.full(self.group_count, len(self.spec.on) + 2)
        for f in listed if self.groups is not None else ():
            ids = self.group_ids[self.levels_of(self.spec.factors[f]).firsts]
            widths += np.minimum(np.bincount(ids, minlength=len(widths)), MAX_COLUMNS)
        if len(widths) < 2 or len(widths) * widths.max() ** 2 <= _BATCH_VALUES:
            groups, columns = compute(self)
            return self.results(groups, schema, columns)

        tables, owners, left = [], [], np.argsort(-widths, kind="stable")
        while len(left):
            batch, left = np.split(left, [_BATCH_VALUES // widths[left[0]] ** 2 or 1])
            rows = np.flatnonzero(np.isin(self.group_ids, batch, kind="table"))
            data = {name: column.gather(rows) for name, column in self.data.items()}
            groups, columns = compute(ModelFrame(self.spec, data, rows))
            owners.append(np.sort(batch)[groups])
            tables.append(self.results(owners[-1], schema, columns))
        return pl.concat(tables)[np.argsort(np.concatenate(owners), kind="stable")]

    def _weights(self, name: str) -> Column:
        weights = self.data[name].cast(pl.Float64)
        wrong = (weights < 0) | (weights.fill_nan(None) > LARGEST)
        if wrong.any():
            row = wrong.arg_true()[0]
            raise self.spec.check.error(
                f'`weights` must be from 0 to {LARGEST:g}, but "{name}" is '
                f"{weights[row]} in row {row}."
            )
        return as_columns({name: weights}, [name])[name]
