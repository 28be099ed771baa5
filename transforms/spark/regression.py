"""Residuals and partial correlations of a Spark table, by group or as a whole."""

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField

from tidyverbs.core.checks import Columns, Inputs
from tidyverbs.regression.engine.correlations import SCHEMA, CorrelationSpec
from tidyverbs.regression.engine.pooled import PooledFit, pooled_correlations
from tidyverbs.regression.engine.residuals import residual_names, residuals
from tidyverbs.regression.engine.spec import RegressionSpec
from tidyverbs.spark.engine.arguments import refuses_spark_columns
from tidyverbs.spark.engine.schemas import spark_fields
from tidyverbs.spark.engine.source import Source


@refuses_spark_columns
def residualize(
    frame: DataFrame,
    columns: Columns,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    by: Inputs | None = None,
    weights: Inputs | None = None,
    intercept: bool = True,
    tolerance: float = 0.0,
    name: str | None = None,
    prefix: str = "",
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
    spec = RegressionSpec.checked(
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
    names = residual_names(source.check, spec.targets, name, prefix)
    outputs = dict.fromkeys(names, pl.Float64)
    if spec.by:
        return source.add_columns(
            spec.inputs, lambda data: residuals(spec, data), outputs, by=spec.by
        )

    source.fields.require_distinct([*source.fields, *names])  # before any reading
    pooled = PooledFit(spec, source.reduce)
    compute = pooled.residuals(source.reduce)
    return source.add_columns(spec.inputs, compute, outputs, **pooled.chunks)


@refuses_spark_columns
def partial_corr(
    frame: DataFrame,
    columns: Columns,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    by: Inputs | None = None,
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
    spec = RegressionSpec.checked(
        check, "columns", columns, on=on, factors=factors, by=by, tolerance=tolerance
    )
    call = CorrelationSpec.checked(spec, method, given_others, confidence)
    if spec.by:
        keys = zip(spec.schema(SCHEMA), spec.by, strict=False)
        fields = [StructField(name, source.fields[key].dataType) for name, key in keys]
        fields += spark_fields(check, SCHEMA)
        return source.summarise(spec.inputs, call.compute, fields, by=spec.by)
    if call.ranked:
        raise check.error(
            '`method` "spearman" needs `by` on Spark, since the ranks of a whole table '
            "cannot be merged from its partitions. Rank the complete rows first, and "
            'use "pearson".'
        )
    return source.like(pooled_correlations(call, source.reduce))
