"""Moving statistics against Polars, bottleneck, numbagg and polars-ols.

Polars runs on both of its engines, and the quicker counts. bottleneck has no threads,
and numbagg and polars-ols have none within one series.
"""

import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import bottleneck
import numbagg
import numpy as np
import polars as pl
import polars_ols
import pyarrow.parquet as pq

import tidyverbs as tv
from benchmarks.race import Job, Race

ROWS = {"small": 1_000, "usual": 1_000_000, "large": 10_000_000}
GOAL_ROWS = 10_000_000
PANEL = {"by": "ticker", "order_by": "date"}
FIVE_STATS = ["mean", "std", "min", "max", "zscore"]
PRICE, DATE = pl.col("price"), pl.col("date")

Change = Callable[[pl.DataFrame], pl.DataFrame | pl.LazyFrame]


@lru_cache(maxsize=1)
def panel(rows: int, series: int) -> pl.DataFrame:
    """Weekday prices, a day after a day, so that the series are interleaved."""
    days, numbers = np.divmod(np.arange(rows), series)
    return pl.DataFrame(
        {
            "ticker": pl.Series([f"T{i:04}" for i in range(series)]).gather(numbers),
            "date": np.busday_offset("2000-01-03", np.arange(days[-1] + 1))[days],
            "price": np.random.default_rng(0).lognormal(4, 1, rows),
        }
    )


def ticks(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace the dates with uneven times, a few seconds apart."""
    gaps = np.random.default_rng(1).integers(1, 10**10, len(frame))
    times = pl.Series(gaps.cumsum() + 10**18).cast(pl.Datetime("ns"))
    return frame.with_columns(date=times)


def shuffled(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.sample(fraction=1, shuffle=True, seed=0)


def unchanged(frame: pl.DataFrame) -> pl.DataFrame:
    return frame


def typed(**columns: pl.Expr) -> Change:
    return lambda frame: frame.with_columns(**columns)


CHANGES: dict[str, Change] = {
    "sorted": lambda frame: frame.sort("ticker", "date"),
    "shuffled": shuffled,
    "nulls": typed(price=pl.when(PRICE.hash() % 50 > 0).then(PRICE)),
    "Float32": typed(price=PRICE.cast(pl.Float32)),
    "integers": typed(price=PRICE.cast(pl.Int64)),
    "lazy": pl.DataFrame.lazy,
    "500 chunks": lambda frame: pl.concat(frame.iter_slices(len(frame) // 500)),
    "categorical keys": typed(ticker=pl.col("ticker").cast(pl.Categorical)),
    "long keys": typed(ticker=pl.col("ticker") + " Holdings Limited"),
    "zoned times": typed(
        date=DATE.cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")
    ),
}


def eager(frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    return frame.collect() if isinstance(frame, pl.LazyFrame) else frame


def same_values(ours: pl.DataFrame, theirs: Any) -> bool:
    """Allow for the rivals' running sums, in Float32 too."""
    other = theirs if isinstance(theirs, np.ndarray) else theirs[:, -1].to_numpy()
    return np.allclose(ours[:, -1].to_numpy(), other, 1e-3, 1e-6, equal_nan=True)


def polars(frame: pl.DataFrame | pl.LazyFrame, *columns: pl.Expr) -> dict[str, Any]:
    query = frame.lazy().with_columns(columns)
    return {
        f"Polars, {engine}": partial(query.collect, engine=engine)
        for engine in ("in-memory", "streaming")
    }


def averaging(
    rows: int,
    series: int,
    window: int | str,
    change: Change = unchanged,
    **options: Any,
) -> Callable[[], Race]:
    def setup() -> Race:
        frame = change(panel(rows, series))
        by, order_by = options.get("by"), options.get("order_by")
        if isinstance(window, str):
            mean = PRICE.rolling_mean_by("date", window)
            mean = mean.over(by) if by else mean
        else:
            rolling = {k: v for k, v in options.items() if k not in PANEL}
            mean = PRICE.rolling_mean(window, **rolling)
            mean = mean.over(by, order_by=order_by) if by or order_by else mean
        return Race(
            lambda: eager(
                frame.pipe(tv.moving_average, "price", window=window, **options)
            ),
            polars(frame, mean.alias("mean")),
            same_values,
        )

    return setup


def rolling(stat: str, window: int) -> pl.Expr:
    if stat == "zscore":
        return (PRICE - PRICE.rolling_mean(window)) / PRICE.rolling_std(window)
    return getattr(PRICE, f"rolling_{stat}")(window)


def statistics(
    rows: int,
    series: int,
    stats: list[str],
    window: int,
    change: Change = unchanged,
    **options: Any,
) -> Race:
    frame = change(panel(rows, series))
    columns = [rolling(stat, window).alias(stat) for stat in stats]
    if options:
        columns = [column.over("ticker", order_by="date") for column in columns]
    return Race(
        lambda: tv.moving_stats(frame, "price", stats=stats, window=window, **options),
        polars(frame, *columns),
        same_values,
    )


def against_bottleneck(stat: str, window: int) -> Race:
    frame = panel(GOAL_ROWS, 5_000)
    move, prices = getattr(bottleneck, f"move_{stat}"), frame["price"].to_numpy()
    options = {"ddof": 1} if stat == "std" else {}
    return Race(
        lambda: frame.pipe(tv.moving_stats, "price", stats=stat, window=window),
        {"bottleneck": lambda: move(prices, window, **options)},
        same_values,
    )


def exponential(rows: int, series: int, half_life: int, **options: Any) -> Race:
    frame, mean = panel(rows, series), PRICE.ewm_mean(half_life=half_life).alias("mean")
    rivals = polars(frame, mean.over("ticker", order_by="date") if options else mean)
    if not options:
        prices, alpha = frame["price"].to_numpy(), 1 - 0.5 ** (1 / half_life)
        rivals["numbagg"] = lambda: numbagg.move_exp_nanmean(prices, alpha=alpha)
    return Race(
        lambda: frame.pipe(tv.moving_average, "price", half_life=half_life, **options),
        rivals,
        same_values,
    )


def regression(rows: int, controls: int, window: int) -> Race:
    """The rivals give the coefficients alone, and we also give R² and residuals."""
    rng, on = np.random.default_rng(0), [f"x{i}" for i in range(controls)]
    frame = pl.DataFrame({name: rng.normal(size=rows) for name in on})
    frame = frame.with_columns(y=pl.sum_horizontal(on) + rng.normal(size=rows))
    if controls == 1:
        covariance = pl.rolling_cov("y", "x0", window_size=window)
        rivals = polars(
            frame, (covariance / pl.col("x0").rolling_var(window)).alias("b")
        )
    else:
        fit = polars_ols.compute_rolling_least_squares(
            "y",
            *on,
            add_intercept=True,
            mode="coefficients",
            rolling_kwargs=polars_ols.RollingKwargs("drop", window, window),
        )
        rivals = {"polars-ols": lambda: frame.select(fit).unnest("coefficients")[:, :1]}
    return Race(
        lambda: frame.pipe(tv.moving_regression, "y", on=on, window=window),
        rivals,
        lambda ours, theirs: same_values(ours.select("beta_x0"), theirs),
    )


def two_order_columns(rows: int, series: int) -> Race:
    frame = panel(rows, series)
    frame = frame.with_columns(year=DATE.dt.year(), day=DATE.dt.ordinal_day())
    options = {"by": "ticker", "order_by": ["year", "day"]}
    mean = PRICE.rolling_mean(20).over("ticker", order_by=["year", "day"])
    return Race(
        lambda: frame.pipe(tv.moving_average, "price", window=20, **options),
        polars(frame, mean.alias("mean")),
        same_values,
    )


def wide(rows: int) -> Race:
    frame = panel(rows // 10, max(rows // 2_000, 1))
    frame = frame.with_columns((PRICE + i).alias(f"p{i}") for i in range(20))
    columns, windows = frame.columns[3:], [5, 50]
    means = [
        pl.col(columns)
        .rolling_mean(w)
        .over("ticker", order_by="date")
        .name.suffix(f"_{w}")
        for w in windows
    ]
    return Race(
        lambda: frame.pipe(tv.moving_average, columns, window=windows, **PANEL),
        polars(frame, *means),
        same_values,
    )


def column_for_each_series(rows: int, change: Change) -> Race:
    days = min(rows // 10, 2_500)
    frame = change(pl.DataFrame(np.random.default_rng(0).random((days, rows // days))))
    return Race(
        lambda: eager(frame.pipe(tv.moving_average, pl.selectors.all(), window=20)),
        polars(frame, pl.all().rolling_mean(20).name.suffix("_ma20")),
        same_values,
    )


def streamed(batches: Iterator[Any], **options: Any) -> int:
    """Count the rows that come out of a stream."""
    stream = tv.MovingAverageStream("price", **PANEL, **options)
    return sum(len(stream.update(batch)) for batch in batches) + len(stream.flush())


def streaming(rows: int, series: int, **options: Any) -> Race:
    frame = panel(rows, series)
    return Race(lambda: streamed(frame.iter_slices(250_000), **options))


def streaming_a_file(rows: int) -> Race:
    folder, part = tempfile.TemporaryDirectory(), panel(1_000_000, 5_000)
    table = part.with_columns(PRICE.round()).to_arrow()
    with pq.ParquetWriter(Path(folder.name, "prices.parquet"), table.schema) as writer:
        for number in range(rows // len(part)):
            dates = part["date"] + timedelta(weeks=40 * number)
            writer.write_table(table.set_column(1, "date", dates.to_arrow()))

    def run() -> int:
        with pq.ParquetFile(
            Path(folder.name, "prices.parquet"), pre_buffer=False
        ) as file:
            return streamed(file.iter_batches(500_000), window=20)

    return Race(run, note=lambda count, _: f"{count:,} rows came out")


def goals() -> Iterator[Job]:
    rows, series = GOAL_ROWS, 5_000
    column = 3 * 8 * rows / 1e6  # the memory allowed for each column read or written
    for size in (5, 50, 5_000):
        name = f"mean, window {size:,}"
        yield Job(name, averaging(rows, series, size), 4, megabytes=2 * column)
        yield Job(f"{name}, bottleneck", partial(against_bottleneck, "mean", size), 1)
    for size in (20, 250):
        for stat, ratio in {"std": 8, "min": 1.5, "max": 1.5}.items():
            race = partial(statistics, rows, series, [stat], size)
            yield Job(f"{stat}, window {size}", race, ratio, megabytes=2 * column)
        race = partial(against_bottleneck, "std", size)
        yield Job(f"std, window {size}, bottleneck", race, 2)
        race = partial(exponential, rows, series, size)
        yield Job(f"exponential, half-life {size}", race, 2, megabytes=2 * column)
        for controls, ratio in {1: 2, 3: 15}.items():
            yield Job(
                f"regression, 2 million rows, {controls} controls, window {size}",
                partial(regression, rows // 5, controls, size),
                ratio,
                megabytes=(2 * controls + 4) * column / 5,
            )
        name, race = (
            f"5,000 series, window {size}",
            averaging(rows, series, size, **PANEL),
        )
        yield Job(f"{name}, mean", race, 4, megabytes=4 * column)
        race = partial(statistics, rows, series, FIVE_STATS, size, **PANEL)
        yield Job(f"{name}, five statistics", race, 6, megabytes=8 * column)
    race = averaging(rows, series, "30d", **PANEL)
    yield Job("5,000 series, window 30d, mean", race, 3, megabytes=4 * column)

    for kind in ("nulls", "Float32", "integers", "lazy"):
        race = averaging(rows, series, 20, CHANGES[kind])
        yield Job(f"mean, {kind}", race, 1, megabytes=2 * column)
    for kind in ("sorted", "shuffled", "nulls", "lazy"):
        race = averaging(rows, series, 20, CHANGES[kind], **PANEL)
        yield Job(f"5,000 series, {kind}", race, 1, megabytes=4 * column)

    for name, race in {
        "one series": averaging(1_000, 10, 20),
        "10 series": averaging(1_000, 10, 20, **PANEL),
        "10 series, window 30d": averaging(1_000, 10, "30d", **PANEL),
    }.items():
        yield Job(f"1,000 rows, {name}", race, seconds=0.5e-3)
    yield Job(
        "stream, a Parquet file of 100 million rows",
        lambda: streaming_a_file(100_000_000),
        megabytes=500,
        warm_up=lambda: streamed(panel(1_000, 10).iter_slices(500), window=20),
    )


def breadth(scale: str) -> Iterator[Job]:
    rows = ROWS[scale]
    series = max(rows // 2_000, 10)
    stream = partial(partial, streaming, rows, series)

    def average(window: int | str, change: Change = unchanged, **options: Any) -> Any:
        return averaging(rows, series, window, change, **options)

    races = {
        "moving_average, 500 chunks": average(20, CHANGES["500 chunks"]),
        "moving_average, centred weights": average(
            9, weights=range(1, 10), center=True
        ),
        "moving_average, nulls, min_samples": average(
            20, CHANGES["nulls"], min_samples=10
        ),
        "moving_average, one series of ticks": average("5m", ticks, order_by="date"),
        "moving_average, one shuffled series": average(
            20, lambda frame: shuffled(ticks(frame)), order_by="date"
        ),
        "moving_average, 3mo": average("3mo", **PANEL),
        "moving_average, 30d, zoned": average("30d", CHANGES["zoned times"], **PANEL),
        **{
            f"moving_average by ticker, {kind}": average(20, CHANGES[kind], **PANEL)
            for kind in ("lazy", "categorical keys", "long keys")
        },
        "moving_average, two order_by columns": partial(
            two_order_columns, rows, series
        ),
        "moving_average, 20 columns, 2 windows": partial(wide, rows),
        **{
            f"moving_average, a column for each series, {kind}": partial(
                column_for_each_series, rows, change
            )
            for kind, change in {"eager": unchanged, "lazy": CHANGES["lazy"]}.items()
        },
        "moving_average, one series of ticks, 1mo": average(
            "1mo", ticks, order_by="date"
        ),
        "moving_average, series of 20 rows": averaging(rows, rows // 20, 3, **PANEL),
        "moving_average by ticker, half-life": partial(
            exponential, rows, series, 20, **PANEL
        ),
        "moving_stats, zscore": partial(statistics, rows, series, ["zscore"], 60),
        "moving_stats, min, nulls": partial(
            statistics, rows, series, ["min"], 20, CHANGES["nulls"]
        ),
        "moving_regression, 8 controls": partial(regression, rows // 10, 8, 60),
        "stream, 20 rows": stream(window=20),
        "stream, 30d": stream(window="30d"),
        "stream, half-life": stream(half_life=20),
        "stream, lateness": stream(window=20, stats=FIVE_STATS, lateness="3d"),
    }
    return (Job(name, setup) for name, setup in races.items())
