"""Run a computation on the chunks of a Spark frame, as `core.frames` does on Polars.

`by` says which rows a chunk must hold together. None asks for nothing, and moves no
rows. A list of columns asks for whole groups; an empty one, for the whole table.
`made` counts the working columns that a computation makes, for which chunks leave room.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import polars as pl
import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from tidyverbs.core.checks import refuse_skipped_numbers
from tidyverbs.core.frames import Computed, Data, Types, spare_name
from tidyverbs.core.text_numbers import TextTally
from tidyverbs.spark.engine import checksums, chunks, reduction, schemas
from tidyverbs.spark.engine.checksums import Checksums
from tidyverbs.spark.engine.chunks import Batches, Chunk, Reader
from tidyverbs.spark.engine.fields import Fields
from tidyverbs.spark.engine.reduction import Producer
from tidyverbs.spark.engine.tasks import task

Keys: TypeAlias = Sequence[str] | None
Block = TypeVar("Block")
Result = TypeVar("Result")

MAX_FLAT_COLUMNS = 50
"""A summary grows with the square of its columns. Wider ones are merged in a tree."""


class Source:
    """The Spark frame of one call. It stays on the driver: no task may refer to it.

    Unless the frame is persisted, it keeps checksums of each pass, and refuses a frame
    whose rows change from one pass to the next.
    """

    def __init__(self, verb: str, frame: DataFrame) -> None:
        self.fields = Fields(verb, frame)
        self.frame, self.session = frame, frame.sparkSession
        self.empty = self.fields.empty
        """A Polars frame of the same columns, on which a verb checks its arguments."""
        self.check = self.fields.check
        self.require_distinct = self.fields.require_distinct
        self._rows = frame.toDF(*map(self.fields.sql, self.fields))
        self._checksums: Checksums = {}

    def add_columns(
        self,
        inputs: Iterable[str],
        compute: Callable[[Data], Iterable[pl.Series]],
        outputs: Types,
        *,
        by: Keys = None,
        made: int = 0,
    ) -> DataFrame:
        """Add or replace `outputs` with what `compute` makes of `inputs`."""
        names, added = list(self.fields), schemas.spark_fields(self.check, outputs)
        fields = self.fields | {field.name: field for field in added}

        def work(chunk: Chunk) -> pa.Table:
            columns = dict(zip(names, chunk.extra, strict=True))
            for field, series in zip(added, compute(chunk.data), strict=True):
                columns[field.name] = schemas.to_arrow(series, field.dataType)
            return pa.table(columns)

        made += len(added)
        return self.map(inputs, work, fields.values(), whole=True, by=by, made=made)

    def keep_rows(
        self,
        inputs: Iterable[str],
        compute: Callable[[Data], pl.Series],
        *,
        by: Keys = None,
    ) -> DataFrame:
        """Keep the rows for which `compute` gives True."""
        names = list(self.fields)

        def work(chunk: Chunk) -> pa.Table:
            return pa.table(chunk.extra, names).filter(compute(chunk.data).to_arrow())

        return self.map(inputs, work, self.fields.values(), whole=True, by=by)

    def summarise(
        self,
        inputs: Iterable[str],
        compute: Callable[[Data], pl.DataFrame],
        fields: Sequence[StructField],
        *,
        by: Keys = None,
    ) -> DataFrame:
        """Replace each chunk with the frame that `compute` makes from `inputs`."""
        return self.map(
            inputs, lambda c: schemas.to_table(compute(c.data), fields), fields, by=by
        )

    def map(
        self,
        inputs: Iterable[str],
        work: Callable[[Chunk], pa.Table],
        fields: Iterable[StructField],
        *,
        whole: bool = False,
        by: Keys = None,
        made: int = 0,
    ) -> DataFrame:
        """Replace each chunk with `work`'s table of `fields`, lazily.

        With `whole`, a chunk's extra columns are all the frame's, as they are.
        """
        fields = list(fields)
        self.require_distinct(field.name for field in fields)
        rows, schema = self._rows, schemas.by_place(fields)
        if self._checksums:
            rows = rows.where(checksums.guard(self.check.verb, rows, self._checksums))
        extra = list(map(self.fields.sql, self.fields)) if whole else []
        rows, reader = self._select(rows, list(inputs), extra, by, made)

        def run(batches: Batches) -> Iterator[pa.RecordBatch]:
            for result in reader.map(work, batches):
                yield from result.rename_columns(schema.names).to_batches(1 << 16)

        return rows.mapInArrow(task(run), schema).toDF(*(f.name for f in fields))

    def reduce(
        self,
        inputs: Iterable[str],
        summarise: Callable[[Data], Result],
        merge: Callable[[Result, Result], Result],
        *,
        by: Keys = None,
        made: int = 0,
    ) -> Result:
        """Read the table now, and give the merged summaries of its chunks."""
        blocks = self._blocks(list(inputs), lambda data: data, by, made)
        return blocks.reduce(summarise, merge)

    def first(
        self, inputs: Sequence[str], work: Callable[[Chunk], Result], *, by: Keys
    ) -> Result | None:
        """Give what `work` makes of one chunk of whole rows, if there is any."""
        extra = list(map(self.fields.sql, self.fields))
        rows, reader = self._select(self._rows, inputs, extra, by, 0)
        found = reduction.pickled(rows, functools.partial(reader.map, work)).limit(1)
        return next(reduction.unpickled(reduction.fetch(found)), None)

    @contextlib.contextmanager
    def blocks(
        self,
        inputs: Iterable[str],
        prepare: Callable[[Data], Block],
        *,
        by: Keys = None,
        made: int = 0,
    ) -> Iterator["Blocks[Block]"]:
        """Cache what `prepare` makes of each chunk, for many passes.

        Spark copies a block to Python much faster than the rows that it was made of.
        """
        blocks = self._blocks(list(inputs), prepare, by, made)
        rows = reduction.pickled(blocks.rows, blocks.produce, reduction.PIECE_BYTES)
        with contextlib.ExitStack() as cached:
            with contextlib.suppress(PySparkException):  # serverless has no cache
                cached.callback(rows.persist().unpersist)
            yield Blocks(rows, reduction.unpickled, *blocks[2:])

    def like(self, result: pl.DataFrame) -> DataFrame:
        """Make a Spark frame of a small, finished result."""
        fields = schemas.spark_fields(self.check, result.schema)
        table = schemas.to_table(result, fields)
        return self.session.createDataFrame(table, StructType(fields))

    def with_keys(self, by: Sequence[str]) -> tuple[DataFrame, list[str]]:
        """Give the frame with its columns named by place, and the SQL of some keys."""
        return self._with_keys(self._rows, by)

    def require_bounded(self) -> None:
        """Refuse a stream."""
        if self.frame.isStreaming:
            raise self.check.error(
                "this needs all the rows of a table or a group, and a stream has no "
                "end. To work on each micro-batch alone, call it in `foreachBatch`."
            )

    @functools.cached_property
    def is_persisted(self) -> bool:
        """Whether the user has told Spark to keep the frame's rows."""
        try:
            level = self.frame.storageLevel
        except PySparkException:  # serverless has no cache
            return False
        return level.useMemory or level.useDisk

    def _select(
        self,
        rows: DataFrame,
        inputs: Sequence[str],
        extra: Sequence[str],
        by: Keys,
        made: int,
    ) -> tuple[DataFrame, Reader]:
        """Select the inputs, and the SQL expressions `extra`, each column only once."""
        self._refuse_skipped_numbers()
        # A stream cannot be searched for a value's other spellings.
        sql = self.fields.sql if self.frame.isStreaming else self.fields.key_sql
        plain = {name: sql(name) for name in inputs if not isinstance(name, Computed)}
        # An expression may hold selectors, so it gets to see every column.
        computed = self._row_by_row(inputs)
        seen = {name: self.fields.sql(name) for name in self.fields if computed}
        selected = list(dict.fromkeys([*plain.values(), *seen.values(), *extra]))
        if by is None:
            rows = rows.selectExpr(*selected)
        else:
            # Groups whose hashes collide share a chunk, where the verb parts them.
            self.require_bounded()
            rows, keys = self._with_keys(rows, by)
            rows = rows.selectExpr(*selected, f"{key_hash(keys)} as `group`")
            rows = rows.repartition("group").sortWithinPartitions("group")
        places = {sql: place for place, sql in enumerate(selected)}

        def located(columns: dict[str, str]) -> chunks.Located:
            return {
                n: (places[s], self.fields.arrow_type(n)) for n, s in columns.items()
            }

        reader = Reader(
            verb=self.check.verb,
            inputs=located(plain),
            computed=computed,
            operands=located(seen),
            extra=[places[sql] for sql in extra],
            size=chunks.CHUNK_BYTES,
            grouped=by is not None,
            made=made,
        )
        return rows.toDF(*map(schemas.place_name, range(len(rows.columns)))), reader

    def _with_keys(
        self, rows: DataFrame, by: Sequence[str]
    ) -> tuple[DataFrame, list[str]]:
        places = {}
        if computed := self._row_by_row(by):  # Spark can hash only what Polars has made
            spare = spare_name(self.fields)
            types = {f"{spare}{i}": key.dtype for i, key in enumerate(computed)}
            named = Source(self.check.verb, rows.toDF(*self.fields))
            made = named.add_columns(computed, lambda d: map(d.get, computed), types)
            rows = made.toDF(*map(schemas.place_name, range(len(made.columns))))
            places = dict(zip(computed, rows.columns[len(self.fields) :], strict=True))
        keys = [places.get(name) or self.fields.key_sql(name) for name in by]
        try:
            rows.selectExpr(key_hash(keys)).schema  # noqa: B018, as Connect checks late
        except AnalysisException:
            shown = ", ".join(self.fields[name].simpleString() for name in by)
            raise self.check.type_error(f"Spark cannot group by {shown}.") from None
        return rows, keys

    def _row_by_row(self, names: Iterable[str]) -> list[Computed]:
        """Pick the computed columns, none of which may look at other rows."""
        computed = [n for n in dict.fromkeys(names) if isinstance(n, Computed)]
        for name in computed:
            if not name.rowwise:
                raise self.check.error(
                    f'on Spark an expression must treat each row alone, but "{name}" '
                    "looks at other rows. Add that column with Spark first."
                )
        return computed

    def _blocks(
        self, inputs: list[str], prepare: Callable[[Data], Block], by: Keys, made: int
    ) -> "Blocks[Block]":
        self.require_bounded()
        terms = [] if self.is_persisted else self._checksum_terms(inputs)
        rows, reader = self._select(self._rows, inputs, terms, by, made)

        def block(chunk: Chunk) -> tuple[Block, Checksums]:
            sums = checksums.of_terms(dict(zip(terms, chunk.extra, strict=True)))
            return prepare(chunk.data), sums

        def record(sums: Checksums | None) -> None:
            sums = sums or dict.fromkeys(terms, checksums.Checksum(0, 0))
            if not checksums.agree(self._checksums, sums):
                raise self.check.error(checksums.CHANGED)
            self._checksums = {**sums, **self._checksums}

        no_rows = {name: pl.Series(dtype=self.check.schema[name]) for name in inputs}
        tree = len(inputs) + made > MAX_FLAT_COLUMNS
        produce = functools.partial(reader.map, block)
        return Blocks(rows, produce, lambda: prepare(no_rows), record, tree)

    def _checksum_terms(self, inputs: Sequence[str]) -> list[str]:
        names = [
            root
            for name in inputs
            for root in (
                name.expr.meta.root_names() if isinstance(name, Computed) else [name]
            )
            if root in self.fields
        ]
        terms = (
            checksums.term(self.fields.sql(n), self.fields[n].dataType) for n in names
        )
        return list(dict.fromkeys([checksums.COUNT, *terms]))

    def _refuse_skipped_numbers(self) -> None:
        """Read the text columns that a selector skipped, once. A stream has no end."""
        skipped, self.check.skipped_text = self.check.skipped_text, {}
        if not skipped or self.frame.isStreaming:
            return
        texts = self._rows.selectExpr(
            *(f"{self.fields.sql(name)} collate UTF8_BINARY" for name in skipped)
        )
        tallies = Source(self.check.verb, texts.toDF(*skipped)).reduce(
            skipped,
            lambda data: list(map(TextTally.of, data.values())),
            lambda these, those: list(map(TextTally.merge, these, those)),
        )
        for (name, arg), tally in zip(skipped.items(), tallies, strict=True):
            refuse_skipped_numbers(self.check.verb, arg, name, tally)


class Blocks(NamedTuple, Generic[Block]):
    """The chunks of a table in some prepared form, each with its checksums."""

    rows: DataFrame
    produce: Producer[tuple[Block, Checksums]]
    empty: Callable[[], Block]
    record: Callable[[Checksums | None], None]
    tree: bool

    def reduce(
        self,
        summarise: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Make one pass, and give the merged summaries. No rows count as one block."""
        produce = self.produce
        total = reduction.merged(
            self.rows,
            lambda batches: ((summarise(b), sums) for b, sums in produce(batches)),
            lambda a, b: (merge(a[0], b[0]), checksums.merge(a[1], b[1])),
            tree=self.tree,
        )
        self.record(total[1] if total else None)
        return total[0] if total else summarise(self.empty())


def key_hash(keys: Sequence[str]) -> str:
    """Give the SQL of a hash of some keys. Streams' checkpoints depend on it."""
    return f"xxhash64({', '.join(['0', *keys])})"
