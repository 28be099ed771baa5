"""Select the columns that a task needs, and shuffle whole groups together by hash.

`rows` is always a frame whose columns are named by their places in `fields`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField

from tidyverbs.core.frames import Computed
from tidyverbs.spark.engine import chunks, schemas
from tidyverbs.spark.engine.chunks import Batches, Chunk, Located, Reader
from tidyverbs.spark.engine.fields import Fields
from tidyverbs.spark.engine.tasks import task

Keys: TypeAlias = Sequence[str] | None


class Projection(NamedTuple):
    """The frame that tasks get, and how they read it."""

    rows: DataFrame
    reader: Reader

    def map(
        self, work: Callable[[Chunk], pa.Table], fields: Iterable[StructField]
    ) -> DataFrame:
        """Replace each chunk with `work`'s table of `fields`, named by place."""
        reader, schema = self.reader, schemas.by_place(fields)

        def run(batches: Batches) -> Iterator[pa.RecordBatch]:
            for result in reader.map(work, batches):
                yield from result.rename_columns(schema.names).to_batches(1 << 16)

        return self.rows.mapInArrow(task(run), schema)


def project(
    fields: Fields,
    rows: DataFrame,
    inputs: Sequence[str],
    extra: Sequence[str],
    by: Keys = None,
    made: int = 0,
) -> Projection:
    """Select the inputs, and the SQL expressions `extra`, each column only once."""
    # A stream cannot be searched for a value's other spellings.
    sql = fields.sql if fields.is_streaming else fields.key_sql
    plain = {name: sql(name) for name in inputs if not isinstance(name, Computed)}
    # An expression may hold selectors, so it gets to see every column.
    computed = _rowwise(fields, inputs)
    operands = {name: fields.sql(name) for name in fields if computed}
    selected = list(dict.fromkeys([*plain.values(), *operands.values(), *extra]))
    places = {sql: place for place, sql in enumerate(selected)}
    aliased = [f"{sql} as c{place}" for sql, place in places.items()]
    if by is None:
        rows = rows.selectExpr(*aliased)
    else:
        # Groups whose hashes collide share a chunk, where the verb parts them.
        fields.require_bounded()
        rows, keys = with_keys(fields, rows, by)
        rows = rows.selectExpr(*aliased, f"{key_hash(keys)} as hash")
        rows = rows.repartition("hash").sortWithinPartitions("hash")

    def located(columns: Mapping[str, str]) -> Located:
        return {n: (places[sql], fields.arrow_type(n)) for n, sql in columns.items()}

    reader = Reader(
        verb=fields.check.verb,
        inputs=located(plain),
        computed=computed,
        operands=located(operands),
        extra=[places[sql] for sql in extra],
        size=chunks.CHUNK_BYTES,
        grouped=by is not None,
        made=made,
    )
    return Projection(rows, reader)


def with_keys(
    fields: Fields, rows: DataFrame, by: Sequence[str]
) -> tuple[DataFrame, list[str]]:
    """Give the SQL of some keys, and the rows with those that Polars must compute."""
    computed = _rowwise(fields, by)
    added = [fields[key] for key in computed]

    def work(chunk: Chunk) -> pa.Table:
        made = map(schemas.to_arrow, chunk.data.values(), (f.dataType for f in added))
        return pa.table({str(i): c for i, c in enumerate([*chunk.extra, *made])})

    if computed:
        projection = project(fields, rows, computed, fields.all_sql)
        rows = projection.map(work, [*fields.values(), *added])
    places = {k: schemas.place_name(i) for i, k in enumerate(computed, len(fields))}
    keys = [places[k] if isinstance(k, Computed) else fields.key_sql(k) for k in by]
    try:
        _ = rows.selectExpr(key_hash(keys)).schema  # Connect analyses only when asked
    except AnalysisException:
        shown = ", ".join(fields[name].simpleString() for name in by)
        raise fields.check.type_error(f"Spark cannot group by {shown}.") from None
    return rows, keys


def key_hash(keys: Sequence[str]) -> str:
    """Give the SQL of a hash of some keys. Streams' checkpoints depend on it."""
    return f"xxhash64({', '.join(['0', *keys])})"


def _rowwise(fields: Fields, names: Iterable[str]) -> list[Computed]:
    """Pick the computed columns, none of which may look at other rows."""
    computed = [name for name in dict.fromkeys(names) if isinstance(name, Computed)]
    for name in computed:
        if not name.rowwise:
            raise fields.check.error(
                f'on Spark an expression must treat each row alone, but "{name}" '
                "looks at other rows. Add that column with Spark first."
            )
    return computed
