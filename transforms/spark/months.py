"""The rows of a Spark table on which months end."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import polars as pl
from pyspark.sql import DataFrame

import tidyverbs as tv
from tidyverbs.core.checks import Columns
from tidyverbs.core.frames import Data
from tidyverbs.core.groups import group_ids
from tidyverbs.spark.source import Source
from tidyverbs.timeseries.engine.dates import DateLike, to_dates


def eom_filter(
    frame: DataFrame,
    date: Columns,
    *,
    rule: Literal["observed", "calendar"] = "observed",
    by: Columns | None = None,
    holidays: Iterable[DateLike] = (),
    keep_unfinished: bool = False,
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
    holidays = list(holidays) if isinstance(holidays, Iterator) else holidays
    options: dict[str, Any] = {
        "rule": rule,
        "holidays": holidays,
        "keep_unfinished": keep_unfinished,
    }
    tv.eom_filter(source.empty, date, by=by, **options)
    column = check.column("date", date)
    keys = check.keys("by", by, taken={"date": column})

    def days(data: Data) -> pl.Series:
        return to_dates(check, f'`date` "{column}"', data[column])

    if rule == "calendar":
        return source.keep_rows([column], lambda data: _ends(days(data), [], **options))

    def distinct_days(source: Source) -> pl.Series:
        return source.reduce(
            [column],
            lambda data: days(data).unique(),
            lambda a, b: a.append(b).unique(),
        )

    if not keys:
        source = source.pinned()
        seen = distinct_days(source)
        last = seen.filter(_ends(seen, [], **options)).implode()
        return source.keep_rows([column], lambda data: days(data).is_in(last))

    def candidates(data: Data) -> pl.Series:
        # Only the last days of a chunk can be last in the table. Those on weekends are
        # kept apart, since they show that a series is open then.
        dates = days(data)
        series = [*(data[key] for key in keys), dates.dt.weekday() > 5]
        return _ends(dates, series, keep_unfinished=True)

    fewer = Source(check.verb, source.keep_rows([column, *keys], candidates))
    seen = pl.Series(dtype=pl.Date)
    if not keep_unfinished:
        fewer = fewer if source.is_persisted else fewer.pinned()
        seen = distinct_days(source if source.is_persisted else fewer)

    def ends(data: Data) -> pl.Series:
        # Whether a series is finished depends on the dates of all the others, for
        # which one more series stands in.
        series = pl.Series(group_ids([data[key] for key in keys]).ids)
        dates = pl.concat([days(data), seen])
        flags = _ends(dates, [series.extend_constant(-1, len(seen))], **options)
        return flags.head(len(series))

    return fewer.keep_rows([column, *keys], ends, by=keys)


def _ends(dates: pl.Series, keys: list[pl.Series], **options: Any) -> pl.Series:
    """Flag the dates that the Polars verb keeps."""
    by = {f"_{i}": key for i, key in enumerate(keys)}
    rows = pl.DataFrame({"date": dates, **by}).with_row_index()
    kept = tv.eom_filter(rows, "date", by=list(by), **options)["index"]
    return pl.repeat(False, len(dates), eager=True).scatter(kept, True)
