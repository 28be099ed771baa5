"""The rows of a Spark table on which months, weeks, quarters or years end."""

from collections.abc import Iterable
from typing import Literal

import polars as pl
from pyspark.sql import DataFrame

from tidyverbs.core.checks import Columns, Inputs
from tidyverbs.core.dates import DateLike
from tidyverbs.spark.engine.arguments import refuses_spark_columns
from tidyverbs.spark.engine.source import Source
from tidyverbs.timeseries.engine.period_spec import DayCounts, PeriodSpec, period_spec


@refuses_spark_columns
def eom_filter(
    frame: DataFrame,
    date: Columns,
    *,
    every: Literal["1w", "1mo", "1q", "1y"] = "1mo",
    rule: Literal["observed", "calendar"] = "observed",
    by: Inputs | None = None,
    holidays: Iterable[DateLike] = (),
    keep_unfinished: bool | Literal["ended"] = False,
    period: str | None = None,
) -> DataFrame:
    """Do what `tidyverbs.eom_filter` does, to a Spark table.

    A timestamp is read in the session's time zone. The "calendar" rule takes a stream
    too. The "observed" rule reads the table at the call, for its distinct dates.

    Examples
    --------
    >>> prices = [(20240327, 1), (20240328, 2), (20240401, 3)]
    >>> prices = spark.createDataFrame(prices, "date int, px int")
    >>> prices.transform(tvs.eom_filter, "date").collect()
    [Row(date=20240328, px=2)]
    """
    source = Source("eom_filter", frame)
    check = source.check
    spec = period_spec(check, date, every, rule, by, holidays, keep_unfinished, period)
    if spec.by_calendar:
        kept = source.keep_rows(spec.inputs, spec.ends)
    else:
        kept = _ends_by_series(source, spec) if spec.by else _shared_ends(source, spec)
    if period is None:
        return kept
    output = {period: pl.Date}
    return Source(check.verb, kept).add_columns([spec.date], spec.period_column, output)


def _shared_ends(source: Source, spec: PeriodSpec) -> DataFrame:
    seen = _day_counts(source, spec)
    ends = spec.shared_ends(seen.days, seen.counts, lambda: seen.has_times)
    if source.check.schema[spec.date] == pl.Date:  # there is nothing to parse
        return source.keep_dates(spec.date, seen.days[ends])
    last = pl.Series(seen.days[ends]).cast(pl.Date).implode()
    return source.keep_rows(spec.inputs, lambda data: spec.dates(data).is_in(last))


def _ends_by_series(source: Source, spec: PeriodSpec) -> DataFrame:
    """Shuffle only the few rows of each chunk that can matter."""
    seen = None
    if spec.rule.keep_unfinished is not True:
        seen = _day_counts(source, spec).days
    fewer = Source(source.check.verb, source.keep_rows(spec.inputs, spec.witnesses))
    return fewer.keep_rows(spec.inputs, lambda data: spec.ends(data, seen), by=spec.by)


def _day_counts(source: Source, spec: PeriodSpec) -> DayCounts:
    return source.reduce([spec.date], spec.day_counts, DayCounts.merge)
