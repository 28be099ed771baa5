"""Keep `MovingAverageStream` in the state store of a streaming query.

Spark's stateful operator speaks pandas, which confuses null with NaN and rounds large
integers. So the rows pass through it packed, as Arrow bytes.
"""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout
from pyspark.sql.types import BinaryType, LongType, StructType

import tidyverbs as tv
from tidyverbs.core.frames import Data, Types, spare_name
from tidyverbs.spark.engine.schemas import spark_fields, to_table
from tidyverbs.spark.engine.source import Source

BUCKETS = 1_024
"""Keys share a stream by their hash, so that a million of them cost no more calls than
a thousand. Checkpoints depend on this number and on the hash: neither can change."""

_PACKED = StructType().add("bucket", LongType()).add("rows", BinaryType())
_STATE = StructType().add("state", BinaryType())


def streamed(source: Source, arguments: Mapping[str, Any], outputs: Types) -> DataFrame:
    """Add the means of a `MovingAverageStream` with these arguments to a stream."""
    verb, made = source.check.verb, spark_fields(source.check, outputs)
    fields = list((source.fields | {field.name: field for field in made}).values())
    fields = StructType(fields).toNullable().fields
    source.require_distinct([*source.fields, *outputs])
    _require_first(source)
    tv.MovingAverageStream(**arguments).update(source.empty)  # fail now, if at all

    def update(key: Any, batches: Iterable[Any], state: GroupState) -> Iterator[Any]:
        import pandas as pd

        # All at once: a micro-batch's rows arrive in any order, and none is late yet.
        rows = pl.concat([_unpack(part) for batch in batches for part in batch["rows"]])
        saved = _unpack(state.get[0]) if state.exists else None
        stream = tv.MovingAverageStream(**arguments, state=saved)
        late = stream.late_rows(rows)
        known = stream.update(rows.filter(~late))
        blanks = [pl.lit(None, dtype).alias(name) for name, dtype in outputs.items()]
        result = pl.concat([known, rows.filter(late).with_columns(blanks)])
        state.update((_pack(stream.state),))
        yield pd.DataFrame({"bucket": [key[0]], "rows": [_pack(result)]})

    def unpack(chunk: pa.Table) -> pa.Table:
        parts = [_unpack(part) for part in chunk["rows"].to_pylist()]
        return to_table(pl.concat(parts), fields)

    updated = (
        packed(source, arguments["by"])
        .groupBy("bucket")
        .applyInPandasWithState(
            update, _PACKED, _STATE, "append", GroupStateTimeout.NoTimeout
        )
    )
    return Source(verb, updated).map(["rows"], unpack, fields)


def packed(source: Source, by: list[str]) -> DataFrame:
    """Give a row for each bucket of each chunk. No watermark can drop such a row."""
    bucket = spare_name(source.fields)
    number = functions.pmod(source.group_number(by), functions.lit(BUCKETS))
    frame = source.by_place.withColumn("bucket", number).toDF(*source.fields, bucket)

    def pack(data: Data) -> pl.DataFrame:
        parts = pl.DataFrame(data).partition_by(bucket, as_dict=True)
        for part in parts.values():
            part.drop_in_place(bucket)
        rows = [(key[0], _pack(part)) for key, part in parts.items()]
        return pl.DataFrame(rows, _PACKED.names, orient="row")

    numbered = Source(source.check.verb, frame)
    return numbered.summarise(numbered.fields, pack, _PACKED.fields)


def _require_first(source: Source) -> None:
    """Spark allows a query one such state, but says so late and in its own terms."""
    plan = source.frame._jdf.queryExecution().analyzed().toString()
    if "FlatMapGroupsInPandasWithState" in plan:
        raise source.check.error(
            "Spark allows a stream only one `moving_average` or "
            "`applyInPandasWithState`. Give one call several `columns` or a list as "
            "`window`, or write the stream out and start a second query."
        )


def _pack(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def _unpack(content: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(bytes(content))
