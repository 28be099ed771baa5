"""Period ends against the quickest ways to write them in Polars, and Julian days."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl

import tidyverbs as tv
from benchmarks.jobs.timeseries import (
    CHANGES,
    GOAL_ROWS,
    ROWS,
    Change,
    eager,
    panel,
    ticks,
    typed,
    unchanged,
)
from benchmarks.race import Job, Race

DATE = pl.col("date")


def filters(frame, every: str, rule: str, by: str | None) -> dict[str, Callable]:
    """Write the filter in several ways, none of which knows an unfinished period."""
    frame = frame.lazy()
    day = {pl.Datetime: DATE.dt.date(), pl.String: DATE.str.to_date("%Y-%m-%d")}.get(
        frame.collect_schema()["date"].base_type(), DATE
    )
    if rule == "calendar":
        first = (day + timedelta(1)).dt.day() == 1
        return {"Polars, tomorrow is a first": lambda: frame.filter(first)}

    def period(day: pl.Expr) -> pl.Expr:
        if every == "1mo":
            return day.dt.year() * 12 + day.dt.month()
        return day.dt.truncate(every)

    keys = [by] if by else []
    last = day.max().over([*keys, period(day)])
    rivals = {"Polars, over": lambda: frame.filter(day == last)}
    if not by:

        def through_distinct() -> pl.LazyFrame:
            days = frame.select(day.unique())
            ends = days.group_by(period=period(DATE)).max().collect()["date"]
            return frame.filter(day.is_in(ends.implode()))

        rivals["Polars, is_in"] = through_distinct
    return rivals


def collect(query: Callable[[], pl.LazyFrame], engine) -> pl.DataFrame:
    return query().collect(engine=engine)


def filtering(
    rows: int,
    series: int,
    change: Change = unchanged,
    *,
    every: str = "1mo",
    rule: str = "observed",
    by: str | None = None,
    **others: object,
) -> Callable[[], Race]:
    def setup() -> Race:
        frame = change(panel(rows, series))
        verb = partial(tv.eom_filter, frame, "date", every=every, rule=rule, by=by)
        return Race(
            lambda: eager(verb(**others)),
            {
                f"{name}, {engine}": partial(collect, query, engine)
                for name, query in filters(frame, every, rule, by).items()
                for engine in ("in-memory", "streaming")
            },
            lambda _, theirs: eager(verb(keep_unfinished=True)).equals(theirs),
        )

    return setup


def julian_days(rows: int, series: int, change: Change) -> Race:
    frame = change(panel(rows, series))
    return Race(lambda: eager(frame.pipe(tv.with_julian_day, "date")))


def gregorian_dates(rows: int, change: Change) -> Race:
    frame = change(pl.DataFrame({"day": 2_451_544 + np.arange(rows) % 9_000}))
    return Race(lambda: eager(frame.pipe(tv.with_gregorian_date, "day")))


def listing_month_ends(years: int) -> Race:
    start, end = date(2000, 1, 1), date(2000 + years, 12, 31)
    return Race(
        lambda: tv.month_ends(start, end)["date"],
        {"Polars": lambda: pl.date_range(start, end, "1mo", eager=True).dt.month_end()},
        pl.Series.equals,
    )


def goals() -> Iterator[Job]:
    race = partial(filtering, GOAL_ROWS, 5_000)
    column = 3 * 8 * GOAL_ROWS / 1e6  # the memory allowed for each column read
    yield Job("eom_filter, observed", race(), 4, megabytes=column)
    yield Job("eom_filter, calendar", race(rule="calendar"), 4, megabytes=column)
    for name, setup in {
        "months": race(by="ticker"),
        "weeks": race(by="ticker", every="1w"),
        "quarters, ended, period": race(
            by="ticker", every="1q", keep_unfinished="ended", period="quarter"
        ),
    }.items():
        yield Job(f"eom_filter by ticker, {name}", setup, 4, megabytes=2 * column)
    for kind in ("sorted", "shuffled", "lazy"):
        setup = race(CHANGES[kind], by="ticker")
        yield Job(f"eom_filter by ticker, {kind}", setup, 1, megabytes=2 * column)
    for name, setup in {
        "eom_filter": filtering(1_000, 10),
        "eom_filter by ticker": filtering(1_000, 10, by="ticker"),
        "eom_filter, calendar": filtering(1_000, 10, rule="calendar"),
    }.items():
        yield Job(f"1,000 rows, {name}", setup, seconds=0.5e-3)


def breadth(scale: str) -> Iterator[Job]:
    rows = ROWS[scale]
    series, lazy = max(rows // 2_000, 10), CHANGES["lazy"]
    race = partial(filtering, rows, series)
    text = typed(date=DATE.cast(pl.String))
    digits = typed(date=DATE.dt.strftime("%Y%m%d").cast(pl.Int32))
    races = {
        **{
            f"eom_filter, {kind}": race(CHANGES[kind])
            for kind in ("lazy", "500 chunks", "zoned times")
        },
        "eom_filter, weeks of ticks": race(ticks, every="1w"),
        "eom_filter, calendar, text": race(text, rule="calendar"),
        "eom_filter, calendar, lazy": race(lazy, rule="calendar"),
        "eom_filter, series of 20 rows": filtering(rows, rows // 20, by="ticker"),
        "with_julian_day, YYYYMMDD": partial(julian_days, rows, series, digits),
        "with_julian_day, lazy": partial(julian_days, rows, series, lazy),
        "with_gregorian_date": partial(gregorian_dates, rows, unchanged),
        "with_gregorian_date, lazy": partial(gregorian_dates, rows, lazy),
        "month_ends": partial(listing_month_ends, max(rows // 2_000, 10)),
    }
    return (Job(name, setup) for name, setup in races.items())
