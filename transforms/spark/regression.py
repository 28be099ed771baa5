"""Residuals and partial correlations of a Spark table, by group or as a whole."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from tidyverbs.core.checks import Columns
from tidyverbs.core.frames import Data
from tidyverbs.regression.blocks import window
from tidyverbs.regression.correlations import SCHEMA, Pairs, Plan
from tidyverbs.regression.fitting import Table
from tidyverbs.regression.models import Model
from tidyverbs.regression.residuals import Slopes, residual_names, residuals
from tidyverbs.spark.pooling import Pool
from tidyverbs.spark.schemas import spark_fields
from tidyverbs.spark.source import Source


def residualize(
    frame: DataFrame,
    columns: Columns,
    *,
    on: Columns = (),
    factors: Columns = (),
    by: Columns | None = None,
    weights: str | None = None,
    intercept: bool = True,
    tolerance: float = 0.0,
    name: str | None = None,
) -> DataFrame:
    """Do what `tidyverbs.residualize` does, to a Spark table.

    With `by`, each group must fit in a worker's memory. Without, the table is read at
    the call and fitted from small summaries of its partitions. One factor may then have
    any number of levels, and the others 2,000 between them.

    Examples
    --------
    >>> rows = [(1, 13), (2, 13), (3, 15), (4, 19)]
    >>> rows = spark.createDataFrame(rows, "x int, y int")
    >>> left = rows.transform(tvs.residualize, "y", on="x")
    >>> [round(row.y_resid, 9) for row in left.sort("x").collect()]
    [1.0, -1.0, -1.0, 1.0]
    """
    source = Source("residualize", frame)
    model = Model.checked(
        source.check,
        "columns",
        columns,
        on=on,
        factors=factors,
        by=by,
        weights=weights,
        intercept=intercept,
        tolerance=tolerance,
    )
    names = residual_names(source.check, model.targets, name)
    outputs = dict.fromkeys(names, pl.Float64)
    if model.by:
        return source.add_columns(
            model.inputs, lambda data: residuals(model, data), outputs, by=model.by
        )

    source.require_distinct([*source.fields, *names])  # before any reading
    source = source.pinned()
    pool = Pool.surveyed(source, model)
    solutions = pool.solve(source, [[target] for target in model.targets])

    def compute(data: Data) -> list[pl.Series]:
        table, found = pool.table(data), []
        for target, solution in zip(model.targets, solutions, strict=True):
            design = table.design([target])
            [left] = Slopes.of(solution, len(pool.model.on)).apply(design.sample)
            if table.weights is not None:
                left[np.isnan(window(table.weights))] = np.nan
                if pool.dummies:
                    left[pool.unsettled(design, solution)] = np.nan
            found.append(pl.Series(left, nan_to_null=True))
        return found

    return source.add_columns(
        model.inputs, compute, outputs, by=pool.by, made=len(pool.dummies)
    )


def partial_corr(
    frame: DataFrame,
    columns: Columns,
    *,
    on: Columns = (),
    factors: Columns = (),
    by: Columns | None = None,
    method: str = "pearson",
    given_others: bool = False,
    confidence: float = 0.95,
    tolerance: float = 0.0,
) -> DataFrame:
    """Do what `tidyverbs.partial_corr` does, to a Spark table.

    It reads the table as `residualize` does, under the same limits. The "spearman"
    method needs `by`, since ranks cannot be merged from partitions.

    Examples
    --------
    >>> rows = [(2, 1, 0), (4, 2, 0), (15, 3, 1), (20, 4, 1)]
    >>> rows = spark.createDataFrame(rows, "a int, b int, z int")
    >>> pair = rows.transform(tvs.partial_corr, ["a", "b"], on="z").first()
    >>> pair.x, pair.y, round(pair.estimate, 6), pair.df
    ('a', 'b', 0.919145, 1)
    """
    source = Source("partial_corr", frame)
    check = source.check
    model = Model.checked(
        check, "columns", columns, on=on, factors=factors, by=by, tolerance=tolerance
    )
    plan = Plan.checked(model, method, given_others, confidence)
    if model.by:
        model.schema(SCHEMA)  # refuses a key that has the name of a result
        fields = [*(source.fields[k] for k in model.by), *spark_fields(check, SCHEMA)]
        return source.summarise(model.inputs, plan.compute, fields, by=model.by)
    if plan.ranked:
        raise check.error(
            '`method` "spearman" needs `by` on Spark, since the ranks of a whole table '
            "cannot be merged from its partitions. Rank the complete rows first, and "
            'use "pearson".'
        )

    one_fit = given_others or len(model.targets) == 2
    if model.factors or not one_fit:
        source = source.pinned(model.inputs)
    fits = plan.fits([model.targets] if one_fit else _alike(source, model))
    pool = Pool.surveyed(source, model)
    solutions = pool.solve(source, [names for names, _ in fits], chained=given_others)

    shape = (1, len(model.targets) * (len(model.targets) - 1) // 2)
    pairs = Pairs(np.empty(shape), *np.empty((2, *shape), np.int64))
    for (_, places), solution in zip(fits, solutions, strict=True):
        found = plan._replace(model=pool.model).pairs(solution)
        for to, part in zip(pairs, found, strict=True):
            to[:, places] = part
    return source.like(plan.frame(pairs))


def _alike(source: Source, model: Model) -> list[list[str]]:
    """Sort the targets into sets that lack the same rows in every chunk."""
    bare = Model(model.check, model.types, model.targets, on=())

    def split(
        these: Sequence[list[str]], those: Sequence[list[str]]
    ) -> list[list[str]]:
        other = {name: number for number, names in enumerate(those) for name in names}
        sets: dict[tuple[int, int], list[str]] = {}
        for number, names in enumerate(these):
            for name in names:
                sets.setdefault((number, other[name]), []).append(name)
        return list(sets.values())

    return source.reduce(
        model.targets, lambda data: Table(bare, data).alike(bare.targets), split
    )
