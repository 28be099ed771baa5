"""Keep `MovingAverageStream` in the state store of a streaming query.

Keys share a stream by their hash, in buckets. Spark's stateful operator speaks pandas,
which confuses null with NaN and rounds large integers, so all that a bucket gets or
gives is a message of bytes.
"""

import contextlib
import io
import itertools
from collections.abc import Callable, Iterator, Sequence

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql.streaming.state import GroupStateTimeout
from pyspark.sql.types import BinaryType, ByteType, LongType, StructType

from tidyverbs.core.frames import Data, read, spare_name
from tidyverbs.spark.engine import schemas
from tidyverbs.spark.engine.buckets import (
    REGISTRY,
    TEMPLATE,
    Buckets,
    Kind,
    NewStream,
    by_place,
    pack,
    unpack,
)
from tidyverbs.spark.engine.projection import key_hash, with_keys
from tidyverbs.spark.engine.source import Source
from tidyverbs.spark.engine.tasks import task
from tidyverbs.timeseries.engine.spec import WindowSpec

BUCKETS = 1_024
"""A million keys cost no more Python calls than this. Checkpoints depend on this number
and on the hash of the keys, in the order of `by`: none of them can change."""

MAX_PROBED_KEYS = 4
"""Probes go to a bucket for every other order of `by`, and five keys have 119."""

_MESSAGES = (
    StructType()
    .add("bucket", LongType())
    .add("kind", ByteType())
    .add("content", BinaryType())
)
_ROWS = StructType().add("rows", BinaryType())
_STATE = StructType().add("state", BinaryType())


def streamed(
    source: Source, spec: WindowSpec, new_stream: NewStream, lateness: object
) -> DataFrame:
    """Add the columns of a `MovingAverageStream`, whose call is `spec`, to a stream."""
    by, outputs = spec.by, dict.fromkeys(spec.names, pl.Float64)
    check, made = source.check, schemas.spark_fields(source.check, outputs)
    fields = list((source.fields | {field.name: field for field in made}).values())
    fields = StructType(fields).toNullable().fields
    source.fields.require_distinct([*source.fields, *outputs])
    _require_first(source)
    _require_binary_keys(source, by)
    new_stream().update(source.empty)  # fail now, if at all

    keys = ", ".join(
        f'"{key}" {source.fields[key].dataType.simpleString()}' for key in by
    )
    wait, latest = (
        (None, None) if lateness is None else (str(lateness), new_stream().latest)
    )
    buckets = Buckets(spec, new_stream, source.empty.collect(), keys, wait)
    updated = (
        messages(source, by, latest)
        .groupBy("bucket")
        .applyInPandasWithState(
            task(buckets.update), _ROWS, _STATE, "append", GroupStateTimeout.NoTimeout
        )
    )

    def unpacked(data: Data) -> pl.DataFrame:
        return pl.concat(map(unpack, data["rows"]))

    return Source(check.verb, updated).summarise(["rows"], unpacked, fields)


def messages(
    source: Source,
    by: Sequence[str],
    latest: Callable[[pl.DataFrame], int | None] | None = None,
) -> DataFrame:
    """Sort each chunk into messages for the buckets. No watermark can drop these.

    With `latest`, every bucket is told each chunk's latest time, so that silent keys
    move on too. Spark's own timeouts would change the schema of a checkpoint's state.
    """
    rows, keys = with_keys(source.fields, source.rows, by)
    orders = itertools.permutations(keys) if len(by) <= MAX_PROBED_KEYS else [keys]
    hashes = [f"pmod({key_hash(order)}, {BUCKETS})" for order in orders]
    names, spare = list(source.fields), spare_name(source.fields)
    own, *others = (f"{spare}{i}" for i in range(len(hashes)))
    rows = rows.selectExpr(*source.fields.all_sql, *hashes)
    numbered = Source(source.check.verb, rows.toDF(*names, own, *others))
    every = range(BUCKETS)

    def sort(data: Data) -> pl.DataFrame:
        chunk = pl.DataFrame({name: data[name] for name in names})
        sent = list(_split(chunk, data[own], Kind.ROWS))
        sent += [(bucket, Kind.ROWS, b"") for bucket in (REGISTRY, TEMPLATE)]
        if latest and (time := latest(chunk)) is not None:
            buckets = every if by else data[own][:1]  # with no keys, one is in use
            sent += [(bucket, Kind.TIME, b"%d" % time) for bucket in buckets]
        if others:
            found = by_place(read(chunk, by)).with_columns(own=data[own])
            probes = pl.concat(found.with_columns(to=data[n]) for n in others).unique()
            probes = probes.filter(pl.col("to") != pl.col("own"))
            sent += _split(probes.drop("own", "to"), probes["to"], Kind.PROBE)
        return pl.DataFrame(sent, _MESSAGES.names, orient="row")

    return numbered.summarise(numbered.fields, sort, _MESSAGES.fields)


def _split(
    rows: pl.DataFrame, buckets: pl.Series, kind: int
) -> Iterator[tuple[int, int, bytes]]:
    name = spare_name(rows.columns)
    for part in rows.hstack([buckets.alias(name)]).partition_by(name):
        yield part.drop_in_place(name)[0], kind, pack(part)


def _require_first(source: Source) -> None:
    """Spark allows a query one such state, but says so late and in its own terms."""
    with contextlib.redirect_stdout(io.StringIO()) as plan:
        source.frame.explain(extended=True)
    if "FlatMapGroupsInPandasWithState" in plan.getvalue():
        raise source.check.error(
            "Spark allows a stream only one `moving_average`, `moving_stats` or "
            "`applyInPandasWithState`. Give one call several `columns` or a list as "
            "`window`, or write the stream out and start a second query."
        )


def _require_binary_keys(source: Source, by: Sequence[str]) -> None:
    for key in by:
        if schemas.is_collated(dtype := source.fields[key].dataType):
            raise source.check.type_error(
                f'`by` "{key}" is {dtype.simpleString()}, but the state of a stream '
                "cannot follow a collation. Give each key one spelling, as with "
                "`lower(key) collate UTF8_BINARY`."
            )
