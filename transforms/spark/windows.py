"""Moving averages, statistics and regressions of a Spark table or stream."""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl
from pyspark.sql import DataFrame

import tidyverbs as tv
from tidyverbs.core.checks import Columns, Inputs
from tidyverbs.spark.engine.arguments import refuses_spark_columns
from tidyverbs.spark.engine.source import Source
from tidyverbs.spark.engine.streams import streamed
from tidyverbs.timeseries.engine.arguments import (
    Closed,
    HalfLives,
    MinSamples,
    Span,
    Spans,
    Weights,
    check_lateness,
)
from tidyverbs.timeseries.engine.spec import (
    WindowSpec,
    average_spec,
    regression_spec,
    stats_spec,
)


@refuses_spark_columns
def moving_average(
    frame: DataFrame,
    columns: Columns,
    *,
    window: Spans | None = None,
    half_life: HalfLives | None = None,
    by: Inputs | None = None,
    order_by: Inputs | None = None,
    min_samples: MinSamples | None = None,
    center: bool = False,
    closed: Closed = "right",
    weights: Weights | None = None,
    name: str | None = None,
    prefix: str = "",
    lateness: str | dt.timedelta | None = None,
) -> DataFrame:
    """Do what `tidyverbs.moving_average` does, to a Spark table or stream.

    `order_by` is required, since Spark's rows have no order. In a table, each group
    must fit in a worker's memory.

    A stream keeps the state of `MovingAverageStream` in its checkpoint, and is written
    in append mode. A row that comes too late, or with no time, comes out with a null
    average and has no part in any other. A stream refuses `center`.

    Parameters
    ----------
    lateness
        How long a stream's rows wait to be put in order, such as "2h". They come out
        once the stream has seen a time that much later, under any key. Without it, each
        key's newest rows under a time window wait for a later row of that key. A table
        has no late rows, so one chain can serve both.

    Examples
    --------
    >>> prices = spark.createDataFrame([(2, 20), (1, 10), (3, 60)], "day int, px int")
    >>> means = prices.transform(tvs.moving_average, "px", window=2, order_by="day")
    >>> [row.px_ma2 for row in means.sort("day").collect()]
    [None, 15.0, 40.0]
    """
    source = Source("moving_average", frame)
    options = _listed(
        columns=columns,
        window=window,
        half_life=half_life,
        by=by,
        order_by=order_by,
        min_samples=min_samples,
        center=center,
        closed=closed,
        weights=weights,
        name=name,
        prefix=prefix,
    )
    return _of_columns(source, average_spec, options, lateness)


@refuses_spark_columns
def moving_stats(
    frame: DataFrame,
    columns: Columns,
    *,
    stats: str | Sequence[str],
    window: Spans,
    by: Inputs | None = None,
    order_by: Inputs | None = None,
    min_samples: MinSamples | None = None,
    center: bool = False,
    closed: Closed = "right",
    weights: Weights | None = None,
    name: str | None = None,
    prefix: str = "",
    lateness: str | dt.timedelta | None = None,
) -> DataFrame:
    """Do what `tidyverbs.moving_stats` does, to a Spark table or stream.

    Order, groups, streams and `lateness` are as in `moving_average`.

    Examples
    --------
    >>> prices = spark.createDataFrame([(2, 20), (1, 10), (3, 5)], "day int, px int")
    >>> options = {"stats": ["min", "max"], "window": 3, "order_by": "day"}
    >>> prices.transform(tvs.moving_stats, "px", **options).where("day = 3").first()
    Row(day=3, px=5, px_min3=5.0, px_max3=20.0)
    """
    source = Source("moving_stats", frame)
    options = _listed(
        columns=columns,
        stats=stats,
        window=window,
        by=by,
        order_by=order_by,
        min_samples=min_samples,
        center=center,
        closed=closed,
        weights=weights,
        name=name,
        prefix=prefix,
    )
    return _of_columns(source, stats_spec, options, lateness)


@refuses_spark_columns
def moving_regression(
    frame: DataFrame,
    target: Columns,
    *,
    on: Inputs,
    window: Span,
    intercept: bool = True,
    by: Inputs | None = None,
    order_by: Inputs | None = None,
    min_samples: int | None = None,
    center: bool = False,
    closed: Closed = "right",
    prefix: str = "",
) -> DataFrame:
    """Do what `tidyverbs.moving_regression` does, to a Spark table.

    `order_by` is required, and each group must fit in a worker's memory.

    Examples
    --------
    >>> rows = [(1, 0, 1), (2, 1, 3), (3, 2, 9)]
    >>> rows = spark.createDataFrame(rows, "day int, x int, y int")
    >>> options = {"on": "x", "window": 2, "order_by": "day"}
    >>> fits = rows.transform(tvs.moving_regression, "y", **options)
    >>> [round(row.beta_x, 9) for row in fits.where("day > 1").sort("day").collect()]
    [2.0, 6.0]
    """
    source = Source("moving_regression", frame)
    [order_by] = _listed(order_by=order_by).values()
    _require_order(source, order_by)
    spec = regression_spec(
        source.check,
        target,
        on=on,
        window=window,
        intercept=intercept,
        by=by,
        order_by=order_by,
        min_samples=min_samples,
        center=center,
        closed=closed,
        prefix=prefix,
    )
    return _added(source, spec)


def _of_columns(
    source: Source,
    checked: Callable[..., WindowSpec],
    options: dict[str, Any],
    lateness: str | dt.timedelta | None,
) -> DataFrame:
    _require_order(source, options["order_by"])
    spec = checked(source.check, **options)
    if lateness is not None:
        check_lateness(source.check, lateness)
    if not source.frame.isStreaming:
        return _added(source, spec)
    if options["center"]:
        raise source.check.error(
            "`center` needs rows that a stream has not yet brought."
        )
    new_stream = partial(tv.MovingAverageStream, **options, lateness=lateness)
    return streamed(source, spec, new_stream, lateness)


def _added(source: Source, spec: WindowSpec) -> DataFrame:
    outputs = dict.fromkeys(spec.names, pl.Float64)
    return source.add_columns(spec.inputs, spec.compute, outputs, by=spec.by)


def _require_order(source: Source, order_by: Inputs | None) -> None:
    if not source.check.keys("order_by", order_by):
        raise source.check.error(
            "`order_by` is required, since Spark's rows have no order."
        )


def _listed(**arguments: Any) -> dict[str, Any]:
    """Read iterators now, so that every task has their values."""
    return {k: list(v) if isinstance(v, Iterator) else v for k, v in arguments.items()}
