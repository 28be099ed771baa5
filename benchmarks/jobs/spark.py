"""The Spark verbs against Spark's own window functions and MLlib, on a local session.

Every table is cached first, and every result is computed whole and thrown away. The
memory shown is the driver's Python process alone.
"""

import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.regression import LinearRegression
from pyspark.sql import DataFrame, SparkSession, Window, WindowSpec
from pyspark.sql import functions as sf
from pyspark.sql.streaming.state import GroupState

import tidyverbs as tv
import tidyverbs.spark as tvs
from benchmarks.race import Job, Race

ROWS = {"small": 1_000, "usual": 50_000, "large": 500_000}
FEATURES = [f"x{i}" for i in range(20)]


def goals() -> Iterator[Job]:
    prices = functools.cache(lambda: panel(2_000_000, 1_000))
    yield Job("moving_average, 2M rows, window 20", lambda: average(prices(), 20))
    yield Job("moving_average, 2M rows, window 250", lambda: average(prices(), 250))
    fewer = functools.cache(lambda: panel(1_000_000, 1_000))
    yield Job("moving_stats, 1M rows, window 250", lambda: statistics(fewer(), 250))
    yield Job("moving_regression, 1M rows, window 250", lambda: slopes(fewer(), 250))
    yield Job("fit_logistic, 1M x 20", lambda: logistic(table(1_000_000)), ratio=1)


def breadth(scale: str) -> Iterator[Job]:
    rows = ROWS[scale]
    many = min(rows // 5, 10_000)
    prices = functools.cache(lambda: panel(rows, rows // 500))
    numbers = functools.cache(lambda: table(rows))
    races: dict[str, Callable[[], Race]] = {
        "moving_average, tiny groups": lambda: average(panel(rows, rows // 5), 3),
        "moving_average, one group": lambda: average(panel(rows, 1), 20),
        "moving_stats": lambda: statistics(prices(), 20),
        "moving_regression": lambda: slopes(prices(), 20),
        "eom_filter": lambda: month_ends(prices()),
        "eom_filter, by": lambda: month_ends(prices(), "ticker"),
        "residualize": lambda: residuals(numbers()),
        "residualize, by": lambda: alone(
            tvs.residualize, prices(), "price", on="day", by="ticker"
        ),
        "residualize, a factor": lambda: alone(
            tvs.residualize, prices(), "price", on="day", factors="ticker"
        ),
        "partial_corr": lambda: alone(
            tvs.partial_corr, numbers(), FEATURES[:5], on=FEATURES[5:]
        ),
        "for_each_group": lambda: alone(
            tvs.for_each_group,
            prices(),
            lambda rows: rows.top_k(3, by="price"),
            by="ticker",
        ),
        "rce_classify": lambda: classes(numbers()),
        "feed_forward": lambda: probabilities(numbers()),
        "micro-batch, 10 keys": lambda: ticks(rows, 10),
        "micro-batch, 10 keys, lateness": lambda: ticks(rows, 10, "2s"),
        "micro-batch, many keys": lambda: ticks(rows, many),
        "micro-batch, many keys, lateness": lambda: ticks(rows, many, "2s"),
    }
    return (Job(name, setup) for name, setup in races.items())


def session() -> SparkSession:
    return tvs.local_session(config={"spark.driver.memory": "3g"})


def cached(frame: DataFrame) -> DataFrame:
    frame.cache().count()
    return frame


def run(frame: DataFrame) -> DataFrame:
    frame.write.format("noop").mode("overwrite").save()
    return frame


def panel(rows: int, series: int) -> DataFrame:
    """Shuffled daily prices under text keys, of which 1% are null."""
    frame = (
        session()
        .range(rows)
        .selectExpr(
            f"concat('ticker ', id % {series}) ticker",
            f"cast(id div {series} as int) day",
            f"date_from_unix_date(cast(id div {series} as int)) date",
            "if(rand(1) < 0.01, null, 100 + randn(2)) price",
        )
    )
    return cached(frame.orderBy(sf.rand(3)))


def table(rows: int) -> DataFrame:
    """Correlated features in different units, and a noisy label."""
    columns = [
        f"(randn({i}) + randn(99)) * {i + 1} {x}" for i, x in enumerate(FEATURES)
    ]
    score = " + ".join(f"{x} * {(-1) ** i / (i + 2)}" for i, x in enumerate(FEATURES))
    frame = session().range(rows).selectExpr(*columns)
    return cached(frame.selectExpr("*", f"int({score} + 4 * randn(50) > 0) label"))


def vectors(frame: DataFrame, names: list[str]) -> DataFrame:
    """Give MLlib its input ready made."""
    return cached(
        VectorAssembler(inputCols=names, outputCol="features").transform(frame)
    )


def same_total(name: str) -> Callable[[DataFrame, DataFrame], bool]:
    def total(frame: DataFrame) -> list[float]:
        return list(frame.agg(sf.count(name), sf.sum(sf.abs(name))).collect()[0])

    return lambda ours, theirs: bool(np.allclose(total(ours), total(theirs), rtol=1e-9))


def alone(verb: Callable[..., DataFrame], *args: Any, **options: Any) -> Race:
    return Race(lambda: run(verb(*args, **options)))


def last_rows(size: int) -> WindowSpec:
    return Window.partitionBy("ticker").orderBy("date").rowsBetween(1 - size, 0)


def average(prices: DataFrame, size: int) -> Race:
    options = {"by": "ticker", "order_by": "date", "min_samples": 1, "name": "mean"}
    mean = sf.avg("price").over(last_rows(size))
    return Race(
        lambda: run(tvs.moving_average(prices, "price", window=size, **options)),
        {"Spark window": lambda: run(prices.withColumn("mean", mean))},
        agree=same_total("mean"),
    )


def statistics(prices: DataFrame, size: int) -> Race:
    options = {"by": "ticker", "order_by": "date", "min_samples": 1, "window": size}
    natives = {"mean": sf.avg, "std": sf.stddev, "max": sf.max}
    columns = {
        f"price_{stat}{size}": native("price").over(last_rows(size))
        for stat, native in natives.items()
    }
    return Race(
        lambda: run(tvs.moving_stats(prices, "price", stats=list(natives), **options)),
        {"Spark window": lambda: run(prices.withColumns(columns))},
        agree=same_total(f"price_std{size}"),
    )


def slopes(prices: DataFrame, size: int) -> Race:
    options = {"by": "ticker", "order_by": "date", "min_samples": 2, "window": size}
    slope = sf.regr_slope("price", "day").over(last_rows(size))
    return Race(
        lambda: run(tvs.moving_regression(prices, "price", on="day", **options)),
        {
            "Spark window, slope alone": lambda: run(
                prices.withColumn("beta_day", slope)
            )
        },
        agree=same_total("beta_day"),
    )


def month_ends(prices: DataFrame, *by: str) -> Race:
    last = sf.max("date").over(Window.partitionBy(*by, sf.trunc("date", "month")))
    return Race(
        lambda: run(tvs.eom_filter(prices, "date", by=by, keep_unfinished=True)),
        {"Spark window": lambda: run(prices.withColumn("m", last).where("date = m"))},
        agree=same_total("price"),
    )


def residuals(frame: DataFrame) -> Race:
    target, *controls = FEATURES
    ready, left = vectors(frame, controls), sf.col(target) - sf.col("prediction")

    def mllib() -> DataFrame:
        fit = LinearRegression(labelCol=target, solver="normal").fit(ready)
        return run(fit.transform(ready).withColumn("left", left))

    return Race(
        lambda: run(tvs.residualize(frame, target, on=controls, name="left")),
        {"MLlib": mllib},
        agree=same_total("left"),
    )


def logistic(frame: DataFrame) -> Race:
    ready = vectors(frame.select(*FEATURES, "label"), FEATURES)

    def ours() -> tuple[float, int]:
        fit = pl.DataFrame(tvs.fit_logistic(frame, FEATURES, label="label").toArrow())
        losses = tv.loss_by_epoch(fit)["loss"]
        return losses[-1], len(losses)

    def mllib() -> tuple[float, int]:
        losses = LogisticRegression().fit(ready).summary.objectiveHistory
        return losses[-1], len(losses)

    return Race(
        ours,
        {"MLlib": mllib},
        agree=lambda ours, theirs: abs(ours[0] - theirs[0]) < 1e-5,
        note=lambda ours, rivals: "; ".join(
            f"{name}: loss {loss:.6f} after {steps} steps"
            for name, (loss, steps) in {"ours": ours, **rivals}.items()
        ),
    )


def classes(frame: DataFrame) -> Race:
    train = pl.DataFrame(frame.limit(10_000).toArrow())
    prototypes = tv.with_lambda_radii(train, FEATURES[:3], label="label")
    return alone(tvs.rce_classify, frame, prototypes)


def probabilities(frame: DataFrame) -> Race:
    ready = vectors(frame, FEATURES)
    fit = LogisticRegression(maxIter=2).fit(ready)
    weights = tv.network_weights((20, 1), [*fit.coefficients, fit.intercept])
    second = vector_to_array("probability")[1].alias("probability_1")
    return Race(
        lambda: run(tvs.feed_forward(frame, weights, cs.starts_with("x"))),
        {"MLlib": lambda: run(fit.transform(ready).select(*frame.columns, second))},
        agree=same_total("probability_1"),
    )


def ticks(rows: int, keys: int, lateness: str | None = None) -> Race:
    """One micro-batch, against the state for each key that a user would write.

    That rival puts no late rows in order, so it has no part under `lateness`.
    """
    counter = session().readStream.format("rate-micro-batch")
    prices = counter.load(rowsPerBatch=rows).selectExpr(
        f"concat('ticker ', value % {keys}) ticker",
        f"timestamp_seconds(value div {keys}) time",
        "100 + sin(value) price",
    )
    options = {"by": "ticker", "order_by": "time", "min_samples": 1, "name": "mean"}
    ours = tvs.moving_average(prices, "price", window=20, lateness=lateness, **options)
    if lateness:
        return Race(next_batch(ours))
    theirs = prices.groupBy("ticker").applyInPandasWithState(
        rolling_means, ours.schema, "last binary", "append", "NoTimeout"
    )
    return Race(
        next_batch(ours),
        {"pandas, with state": next_batch(theirs)},
        agree=lambda ours, theirs: bool(np.allclose(ours, theirs, rtol=1e-9)),
    )


def rolling_means(
    _: object, batches: Iterable[pd.DataFrame], state: GroupState
) -> Iterator[pd.DataFrame]:
    rows = pd.concat(batches).sort_values("time")
    last = np.frombuffer(state.get[0] if state.exists else b"")
    prices = np.append(last, rows["price"])
    state.update((prices[-19:].tobytes(),))
    means = pd.Series(prices).rolling(20, min_periods=1).mean().to_numpy()
    yield rows.assign(mean=means[-len(rows) :])


def next_batch(means: DataFrame) -> Callable[[], list[float]]:
    """Make a call that resumes a query for one micro-batch, and gives its totals."""
    checkpoint = tempfile.TemporaryDirectory()
    observed = means.observe("totals", sf.count("mean"), sf.sum("mean"))
    writer = observed.writeStream.format("noop").trigger(once=True)

    def call() -> list[float]:
        query = writer.start(checkpointLocation=checkpoint.name)
        query.awaitTermination()
        return list(query.recentProgress[-1].observedMetrics["totals"])

    return call
