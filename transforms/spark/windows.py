"""The moving average of a Spark table or stream."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl
from pyspark.sql import DataFrame

import tidyverbs as tv
from tidyverbs.core.checks import Columns
from tidyverbs.spark.engine.source import Source
from tidyverbs.spark.engine.streams import streamed
from tidyverbs.timeseries.engine.arguments import Span
from tidyverbs.timeseries.engine.spec import average_spec


def moving_average(
    frame: DataFrame,
    columns: Columns,
    *,
    window: Span | Sequence[Span],
    by: Columns | None = None,
    order_by: Columns | None = None,
    min_samples: int | None = None,
    center: bool = False,
    weights: Iterable[float] | None = None,
    name: str | None = None,
) -> DataFrame:
    """Do what `tidyverbs.moving_average` does, to a Spark table or stream.

    `order_by` is required, since Spark's rows have no order. In a table, each group
    must fit in a worker's memory.

    A stream keeps the state of `MovingAverageStream` in its checkpoint, and is written
    in append mode. A row that comes too late, or with no time, comes out with a null
    average and has no part in any other. Under a time window, each key's newest rows
    wait for a later time. A stream refuses `center`.

    Examples
    --------
    >>> prices = spark.createDataFrame([(2, 20), (1, 10), (3, 60)], "day int, px int")
    >>> means = prices.transform(tvs.moving_average, "px", window=2, order_by="day")
    >>> [row.px_ma2 for row in means.sort("day").collect()]
    [None, 15.0, 40.0]
    """
    source = Source("moving_average", frame)
    check = source.check
    if not check.keys("order_by", order_by):
        raise check.error("`order_by` is required, since Spark's rows have no order.")
    window, weights = _listed(window), _listed(weights)
    spec = average_spec(
        check,
        columns,
        window=window,
        by=by,
        order_by=order_by,
        min_samples=min_samples,
        center=center,
        weights=weights,
        name=name,
    )
    arguments: dict[str, Any] = {
        "columns": spec.columns,
        "window": window,
        "by": spec.by,
        "order_by": spec.order_by,
        "min_samples": min_samples,
        "weights": weights,
        "name": name,
    }
    outputs = dict.fromkeys(spec.names, pl.Float64)
    if frame.isStreaming:
        if center:
            raise check.error("`center` needs rows that a stream has not yet brought.")
        clock = spec.order_by[0] if spec.counts_time else None
        return streamed(
            source,
            lambda state: tv.MovingAverageStream(**arguments, state=state),
            spec.by,
            clock,
            outputs,
        )

    return source.add_columns(spec.inputs, spec.compute, outputs, by=spec.by)


def _listed(values: Any) -> Any:
    """Read an iterator now, so that every task has its values."""
    return list(values) if isinstance(values, Iterator) else values
