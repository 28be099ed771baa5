"""Apply a fitted model to each row."""

import polars as pl
from pyspark.sql import DataFrame

import tidyverbs as tv
from tidyverbs.core.checks import Checks, Columns
from tidyverbs.core.frames import AnyFrame, Data, Types, collected
from tidyverbs.networks.engine.weights_table import from_frame
from tidyverbs.rce.engine.index import PrototypeIndex
from tidyverbs.spark.engine.arguments import refuses_spark_columns
from tidyverbs.spark.engine.source import Source
from tidyverbs.spark.engine.tasks import Shared


@refuses_spark_columns
def rce_classify(
    frame: DataFrame,
    prototypes: AnyFrame | DataFrame,
    *,
    rule: str | None = None,
    prefix: str = "",
) -> DataFrame:
    """Do what `tidyverbs.rce_classify` does, to a Spark table or stream.

    The prototypes, a Polars or a Spark frame, are read at the call. Each Python worker
    builds their index once. No rows move, and `rce_status` is text.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> prototypes = train.pipe(tv.with_lambda_radii, "x", label="state")
    >>> rows = spark.createDataFrame([(0.5,)], "x double")
    >>> rows.transform(tvs.rce_classify, prototypes).first()
    Row(x=0.5, hits_bad=0, hits_ok=2, rce_class='ok', rce_status='identified')
    """
    source = Source("rce_classify", frame)
    model = PrototypeIndex(_on_driver(source.check, "prototypes", prototypes))
    outputs = _added(source, model.classify(source.empty, rule=rule, prefix=prefix))
    shared = Shared(model)

    def compute(data: Data) -> list[pl.Series]:
        result = shared.value.classify(pl.DataFrame(data), rule=rule, prefix=prefix)
        return [result.get_column(name) for name in outputs]

    return source.add_columns(model.features, compute, outputs)


@refuses_spark_columns
def feed_forward(
    frame: DataFrame,
    weights: AnyFrame | DataFrame,
    features: Columns | None = None,
    *,
    prefix: str = "",
) -> DataFrame:
    """Do what `tidyverbs.feed_forward` does, to a Spark table or stream.

    The weights, a Polars or a Spark frame, are read at the call. No rows move.

    Examples
    --------
    >>> weights = tv.network_weights((1, 1), [2.0, 0.0], features=["x"])
    >>> rows = spark.createDataFrame([(0.0,)], "x double")
    >>> rows.transform(tvs.feed_forward, weights).first()
    Row(x=0.0, probability_0=0.5, probability_1=0.5, predicted_class=0)
    """
    source = Source("feed_forward", frame)
    table = collected(_on_driver(source.check, "weights", weights))
    outputs = _added(
        source, tv.feed_forward(source.empty, table, features, prefix=prefix)
    )
    known = from_frame(source.check.verb, table).features
    names = known or source.check.columns("features", features)
    shared = Shared(table)

    def compute(data: Data) -> list[pl.Series]:
        result = tv.feed_forward(pl.DataFrame(data), shared.value, names, prefix=prefix)
        return [result.get_column(name) for name in outputs]

    return source.add_columns(names, compute, outputs)


def _on_driver(check: Checks, arg: str, model: AnyFrame | DataFrame) -> AnyFrame:
    if not isinstance(model, DataFrame):
        return model
    if model.isStreaming:
        raise check.error(f"`{arg}` must be a table, not a stream.")
    table = model.toArrow()  # given it whole, Polars would rename a column called ""
    return pl.DataFrame({name: pl.Series(table[name]) for name in table.column_names})


def _added(source: Source, result: pl.LazyFrame) -> Types:
    return {n: t for n, t in result.collect_schema().items() if n not in source.fields}
