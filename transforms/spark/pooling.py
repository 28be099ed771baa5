"""Fit a regression to a whole Spark table, by merging the triangles of its chunks.

Factors become columns of 0 and 1. If those would be many, the rows are shuffled by the
factor with the most levels, which each chunk can then absorb on its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from tidyverbs.core.arrays import Flags
from tidyverbs.core.checks import quoted
from tidyverbs.core.frames import Data
from tidyverbs.regression.absorption import is_left
from tidyverbs.regression.blocks import summarise_rows, window
from tidyverbs.regression.fitting import Design, Table
from tidyverbs.regression.models import MAX_COLUMNS, Model
from tidyverbs.regression.solutions import Absorbed, Solution
from tidyverbs.regression.summaries import Summary, merge
from tidyverbs.spark.source import Keys, Source

FEW_LEVELS = 100
"""Up to this many dummies cost less than a shuffle."""


class Part(NamedTuple):
    """What some rows say about one fit."""

    summary: Summary
    absorbed: Absorbed | None

    @classmethod
    def of(cls, design: Design) -> Self:
        """Summarise a chunk."""
        absorbed = design.absorption.absorbed if design.absorption else None
        return cls(summarise_rows(design.sample), absorbed)

    def merge(self, other: "Part") -> "Part":
        """Summarise the rows of both, which share no absorbed level."""
        summary = merge([self.summary, other.summary])
        if self.absorbed is None or other.absorbed is None:
            return Part(summary, None)
        return Part(summary, self.absorbed.merge(other.absorbed))


@dataclass(frozen=True)
class Pool:
    """A model in the form that the chunks of a table can share."""

    model: Model
    """Its controls start with the dummies, and its only factor is the absorbed one."""
    inputs: Sequence[str]
    levels: Mapping[str, pl.Series]
    """Those of each factor that has become dummies."""
    dummies: Sequence[str]

    @classmethod
    def surveyed(cls, source: Source, model: Model) -> Self:
        """Read the levels of the model's factors, if it has any."""
        if not model.factors:
            return cls(model, model.inputs, {}, [])
        seen, absorbed = _distinct(source, model.factors, MAX_COLUMNS + 1), []
        levels = {name: values.sort() for name, values in seen.items()}
        if sum(map(len, levels.values())) > FEW_LEVELS:
            absorbed = [max(levels, key=lambda name: len(levels[name]))]
            del levels[absorbed[0]]
        count = sum(max(len(found), 1) for found in levels.values())
        if count + len(model.on) > MAX_COLUMNS:
            raise model.check.error(
                "over a whole Spark table, one of `factors` may have any number of "
                f"levels, but those of {quoted(list(levels))} take the fit past "
                f"{MAX_COLUMNS:,} columns. Fit within groups with `by`, or use Polars."
            )
        prefix = "_" * max(map(len, model.inputs))  # too long to be taken
        dummies = [f"{prefix}{i}" for i in range(count)]
        shared = replace(
            model,
            types={**model.types, **dict.fromkeys(dummies, pl.Boolean())},
            on=[*dummies, *model.on],
            factors=absorbed,
            intercept=True,
        )
        return cls(shared, model.inputs, levels, dummies)

    @property
    def by(self) -> Keys:
        """Say which rows a chunk must hold together."""
        return self.model.factors or None

    def table(self, data: Data) -> Table:
        """Make a chunk ready for fits."""
        columns = []
        for name, levels in self.levels.items():
            # The first level needs no dummy, but its column marks the missing rows.
            values = _nan_as_null(data[name])
            columns.append(values != values)
            columns += [values == levels[i : i + 1] for i in range(1, len(levels))]
        dummies = dict(zip(self.dummies, columns, strict=True))
        return Table(self.model, {**data, **dummies})

    def solve(
        self, source: Source, fits: Sequence[Sequence[str]], *, chained: bool = False
    ) -> list[Solution]:
        """Solve the fit of each set of targets, in one pass."""

        def summarise(data: Data) -> list[Part]:
            table = self.table(data)
            return [Part.of(table.design(targets)) for targets in fits]

        parts = source.reduce(
            self.inputs,
            summarise,
            lambda these, those: list(map(Part.merge, these, those)),
            by=self.by,
            made=len(self.dummies),
        )
        return [
            self.model.solve(part.summary, targets, part.absorbed, chained=chained)
            for targets, part in zip(fits, parts, strict=True)
        ]

    def unsettled(self, design: Design, solution: Solution) -> Flags:
        """Flag the rows whose levels' effects do not follow from the fitted rows.

        Only a row of weight 0 can be one. It breaks a relation among the dummies that
        all the fitted rows keep, so a random mix of those relations shows it.
        """
        count = len(self.dummies) + 1
        mix = np.random.default_rng(0).normal(size=count) * ~solution.left[0, :count]
        constant, *slopes = mix @ solution.relations[0, :count, :count]
        probe = np.full(len(design.sample.columns[0]), constant)
        origins = solution.origin[0, 1:]
        for slope, column, origin in zip(
            slopes, design.sample.columns, origins, strict=False
        ):
            if slope:
                probe += slope * (window(column) - origin)
        return is_left(probe)


def _distinct(source: Source, names: Sequence[str], most: int) -> dict[str, pl.Series]:
    """List up to `most` values of each column, the same however it is partitioned."""

    def some(values: pl.Series) -> pl.Series:
        values = _nan_as_null(values).drop_nulls().unique()
        return values.gather(values.hash().arg_sort().head(most))

    return source.reduce(
        names,
        lambda data: {name: some(data[name]) for name in names},
        lambda a, b: {name: some(a[name].append(b[name])) for name in names},
    )


def _nan_as_null(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if values.dtype.is_float() else values
