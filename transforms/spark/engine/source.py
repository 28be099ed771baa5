"""Run a computation on the chunks of a Spark frame, as `core.frames` does on Polars.

`by` says which rows a chunk must hold together. None asks for nothing, and moves no
rows. A list of columns asks for whole groups; an empty one, for the whole table.
`made` counts the working columns that a computation makes, for which chunks leave room.
"""

import contextlib
import math
import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import polars as pl
import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.classic.dataframe import DataFrame as ClassicFrame
from pyspark.sql.types import BinaryType, StructField, StructType

from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import Data, Types
from tidyverbs.spark.engine import chunks, schemas
from tidyverbs.spark.engine.reduction import attempt, cancellable, merged

Keys: TypeAlias = Sequence[str] | None
Result = TypeVar("Result")


class Source:
    """The Spark frame of one call. It stays on the driver: no task may refer to it."""

    def __init__(self, verb: str, frame: DataFrame) -> None:
        _require_frame(Checks(verb), frame)
        self.frame, self.session = frame, frame.sparkSession
        self.fields = {field.name: field for field in frame.schema}
        self._places = {
            name: schemas.place_name(i) for i, name in enumerate(self.fields)
        }
        self.by_place = frame.toDF(*self._places.values())
        """The frame with its columns named by place, as Spark cannot misread those."""
        self._zone = str(self.session.conf.get("spark.sql.session.timeZone"))

        zone = self._zone if schemas.knows_zone(self._zone) else "UTC"
        self.empty = pl.LazyFrame(
            schema={
                name: schemas.polars_type(Checks(verb), field, zone)
                for name, field in self.fields.items()
            }
        )
        """A Polars frame of the same columns, on which a verb checks its arguments."""
        self.check = FrameChecks(verb, self.empty)

        # Spark runs a task on every core, and Polars would take them all in each.
        context = self.session.sparkContext
        cores = math.ceil(float(context.getConf().get("spark.task.cpus", "1")))
        context.environment.setdefault("POLARS_MAX_THREADS", str(cores))

    @property
    def is_persisted(self) -> bool:
        """Whether the user has told Spark to keep the frame's rows."""
        return self.frame.storageLevel != StorageLevel.NONE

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
        read, added = self.reader(inputs), schemas.spark_fields(self.check, outputs)
        fields = self.fields | {field.name: field for field in added}

        def work(rows: pa.Table) -> pa.Table:
            columns = dict(zip(rows.column_names, rows.columns, strict=True))
            for field, series in zip(added, compute(read(rows)), strict=True):
                columns[field.name] = schemas.to_arrow(series, field.dataType)
            return pa.table(columns)

        made += len(added)
        return self.map(self.fields, work, fields.values(), by=by, made=made)

    def keep_rows(
        self,
        inputs: Iterable[str],
        compute: Callable[[Data], pl.Series],
        *,
        by: Keys = None,
    ) -> DataFrame:
        """Keep the rows for which `compute` gives True."""
        read = self.reader(inputs)

        def work(rows: pa.Table) -> pa.Table:
            return rows.filter(compute(read(rows)).to_arrow())

        return self.map(self.fields, work, self.fields.values(), by=by)

    def summarise(
        self,
        inputs: Iterable[str],
        compute: Callable[[Data], pl.DataFrame],
        fields: Sequence[StructField],
        *,
        by: Keys = None,
    ) -> DataFrame:
        """Replace each chunk with the frame that `compute` makes from `inputs`."""
        names = list(inputs)
        read = self.reader(names)

        def work(rows: pa.Table) -> pa.Table:
            return schemas.to_table(compute(read(rows)), fields)

        return self.map(names, work, fields, by=by)

    def parts(
        self,
        inputs: Iterable[str],
        compute: Callable[[Data], Result],
        *,
        by: Keys = None,
        made: int = 0,
    ) -> "RDD[Result]":
        """Give what `compute` makes of each chunk, for `merged`."""
        self._require_bounded()
        names = list(inputs)
        read, verb = self.reader(names), self.check.verb

        def checked(rows: pa.Table) -> Result:
            with _no_row_numbers(verb):
                return compute(read(rows))

        def work(rows: pa.Table) -> pa.Table:
            return pa.table({"part": [pickle.dumps(attempt(checked, rows), 5)]})

        field = StructField("part", BinaryType())
        parts = self.map(names, work, [field], by=by, made=made)
        with cancellable(self.session.sparkContext):  # `rdd` runs any shuffle at once
            return parts.rdd.map(lambda row: pickle.loads(row[0]))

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
        names = list(inputs)
        total = merged(self.parts(names, summarise, by=by, made=made), merge)
        if total is None:
            return summarise({n: pl.Series(dtype=self.check.schema[n]) for n in names})
        return total

    def map(
        self,
        inputs: Iterable[str],
        work: Callable[[pa.Table], pa.Table],
        fields: Iterable[StructField],
        *,
        by: Keys = None,
        made: int = 0,
    ) -> DataFrame:
        """Replace each chunk of `inputs` with `work`'s table of `fields`."""
        names, fields = list(dict.fromkeys(inputs)), list(fields)
        self.require_distinct(field.name for field in fields)
        columns = [functions.col(self._places[name]) for name in names]
        rows = self.by_place
        if by is None:
            rows = rows.select(*columns)
        else:
            # Groups whose numbers collide share a chunk, where the verb parts them.
            self._require_bounded()
            rows = rows.select(*columns, self.group_number(by).alias("group"))
            rows = rows.repartition("group").sortWithinPartitions("group")
        schema, size, verb = (
            schemas.by_place(fields),
            chunks.CHUNK_BYTES,
            self.check.verb,
        )

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for chunk in chunks.chunks(
                batches, size, grouped=by is not None, made=made
            ):
                with _no_row_numbers(verb):
                    result = work(pa.table(chunk.columns[: len(names)], names))
                yield from result.rename_columns(schema.names).to_batches(1 << 16)

        return rows.mapInArrow(task, schema).toDF(*(field.name for field in fields))

    def group_number(self, by: Sequence[str]) -> Column:
        """Hash the keys, as a column for `by_place`."""
        number = functions.xxhash64(functions.lit(0), *(self._places[n] for n in by))
        try:
            self.by_place.select(number)
        except AnalysisException:
            types = ", ".join(self.fields[name].simpleString() for name in by)
            raise self.check.type_error(f"Spark cannot group by {types}.") from None
        return number

    def reader(self, names: Iterable[str]) -> Callable[[pa.Table], Data]:
        """Make the function that reads columns of a chunk, in the session's zone."""
        types, known = {}, schemas.knows_zone(self._zone)
        for name in names:
            dtype = self.fields[name].dataType
            types[name] = schemas.arrow_type(dtype, self._zone)
            if not known and types[name] != schemas.arrow_type(dtype):
                raise self.check.error(
                    f'"{name}" is in the time zone "{self._zone}", which Polars does '
                    "not know. Set spark.sql.session.timeZone to a region, such as "
                    '"Asia/Kolkata".'
                )
        return lambda rows: {n: pl.Series(rows[n].cast(to)) for n, to in types.items()}

    def pinned(self, names: Iterable[str] | None = None) -> "Source":
        """Keep the rows, or some columns, on the executors for several passes.

        Spark would compute the frame anew for each, and a sample, a limit or a table
        that is being written to need not give the same rows twice.
        """
        self._require_bounded()
        if self.is_persisted:
            return self
        kept = list(dict.fromkeys(self.fields if names is None else names))
        rows = self.by_place.select(*(self._places[name] for name in kept))
        with cancellable(self.session.sparkContext):
            rows = rows.localCheckpoint(eager=False)
        return Source(self.check.verb, rows.toDF(*kept))

    def like(self, result: pl.DataFrame) -> DataFrame:
        """Make a Spark frame of a small, finished result."""
        fields = schemas.spark_fields(self.check, result.schema)
        table = schemas.to_table(result, fields)
        return self.session.createDataFrame(table, StructType(fields))

    def _require_bounded(self) -> None:
        if self.frame.isStreaming:
            raise self.check.error(
                "this needs all the rows of a table or a group, and a stream has no "
                "end. To work on each micro-batch alone, call it in `foreachBatch`."
            )

    def require_distinct(self, names: Iterable[str]) -> None:
        """Refuse a new column whose name differs from another's by case alone."""
        if str(self.session.conf.get("spark.sql.caseSensitive")).lower() == "true":
            return
        seen: dict[str, str] = {}
        for name in names:
            twin = seen.setdefault(name.lower(), name)
            if twin != name and not (twin in self.fields and name in self.fields):
                raise self.check.error(
                    f'Spark could not tell the columns "{twin}" and "{name}" apart. '
                    "Rename one, or set spark.sql.caseSensitive to true."
                )


def _require_frame(check: Checks, frame: object) -> None:
    if not isinstance(frame, DataFrame):
        kind = type(frame)
        library = kind.__module__.partition(".")[0]
        raise check.type_error(
            f"`frame` must be a Spark DataFrame, not {library}.{kind.__name__}."
            + " The verbs for Polars are in `tidyverbs` itself." * (library == "polars")
        )
    if not isinstance(frame, ClassicFrame):
        raise check.type_error(
            "`frame` is from Spark Connect, which can neither broadcast a model nor "
            "limit the threads of its workers. Use a classic session."
        )
    for name, count in Counter(frame.columns).items():
        if count > 1:
            raise check.error(f'`frame` has {count} columns called "{name}". Keep one.')


@contextlib.contextmanager
def _no_row_numbers(verb: str) -> Iterator[None]:
    """Take a row's number out of a verb's error: it counts within a chunk only."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith(f"{verb}: "):
            error.args = (re.sub(r"in row \d+", "in some row", str(error)),)
        raise
