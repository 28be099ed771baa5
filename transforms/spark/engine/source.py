"""Run a computation on the chunks of a Spark frame, as `core.frames` does on Polars.

`by` says which rows a chunk must hold together. None asks for nothing, and moves no
rows. A list of columns asks for whole groups; an empty one, for the whole table.
`made` counts the working columns that a computation makes, for which chunks leave room.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from tidyverbs.core.checks import refuse_skipped_numbers
from tidyverbs.core.frames import Data, Types
from tidyverbs.core.text_numbers import TextTally
from tidyverbs.spark.engine import reduction, schemas
from tidyverbs.spark.engine.chunks import Chunk
from tidyverbs.spark.engine.fields import Fields
from tidyverbs.spark.engine.passes import Block, CachedBlocks, Passes
from tidyverbs.spark.engine.projection import Keys, Projection, project

Result = TypeVar("Result")


class Source:
    """The Spark frame of one call. It stays on the driver: no task may refer to it."""

    def __init__(self, verb: str, frame: DataFrame) -> None:
        self.fields = Fields(verb, frame)
        self.frame, self.check = frame, self.fields.check
        self.empty = self.fields.empty
        """A Polars frame of the same columns, on which a verb checks its arguments."""
        self.rows = frame.toDF(*self.fields.all_sql)
        """The frame with its columns named by place."""
        self._passes = Passes(self.fields, frame, self.rows)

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

    def keep_dates(self, name: str, days: Iterable[int]) -> DataFrame:
        """Keep the rows whose date is one of these days since 1970, within the JVM."""
        dates = ", ".join(["null", *(f"date_from_unix_date({day})" for day in days)])
        kept = self._passes.same_rows().where(f"{self.fields.sql(name)} in ({dates})")
        return kept.toDF(*self.fields)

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
        names = [field.name for field in fields]
        self.fields.require_distinct(names)
        return self._project(inputs, whole, by, made).map(work, fields).toDF(*names)

    def first(
        self, inputs: Iterable[str], work: Callable[[Chunk], Result], *, by: Keys
    ) -> Result | None:
        """Give what `work` makes of one chunk of whole rows, if there is any."""
        rows, reader = self._project(inputs, True, by, 0)
        found = reduction.pickled(rows, partial(reader.map, work)).limit(1)
        return next(reduction.unpickled(reduction.fetch(found)), None)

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
        self._refuse_skipped_numbers()
        blocks = self._passes.blocks(list(inputs), lambda data: data, by, made)
        return blocks.reduce(summarise, merge)

    def blocks(
        self, inputs: Iterable[str], prepare: Callable[[Data], Block]
    ) -> AbstractContextManager[CachedBlocks[Block]]:
        """Cache what `prepare` makes of each chunk, for many passes."""
        self._refuse_skipped_numbers()
        return self._passes.blocks(list(inputs), prepare, None, 0).cached()

    def like(self, result: pl.DataFrame) -> DataFrame:
        """Make a Spark frame of a small, finished result."""
        fields = schemas.spark_fields(self.check, result.schema)
        table = schemas.to_table(result, fields)
        return self.frame.sparkSession.createDataFrame(table, StructType(fields))

    def _project(
        self, inputs: Iterable[str], whole: bool, by: Keys, made: int
    ) -> Projection:
        self._refuse_skipped_numbers()
        rows, extra = self._passes.same_rows(), self.fields.all_sql if whole else []
        return project(self.fields, rows, list(inputs), extra, by, made)

    def _refuse_skipped_numbers(self) -> None:
        """Read the text columns that a selector skipped, once. A stream has no end."""
        skipped, self.check.skipped_text = self.check.skipped_text, {}
        if not skipped or self.fields.is_streaming:
            return

        def tally(chunk: Chunk) -> list[TextTally]:
            return [TextTally.of(pl.Series(texts)) for texts in chunk.extra]

        columns = list(map(self.fields.sql, skipped))
        rows, reader = project(self.fields, self.rows, [], columns)
        tallies = reduction.merged(
            rows,
            partial(reader.map, tally),
            lambda these, those: list(map(TextTally.merge, these, those)),
        )
        for (name, arg), found in zip(skipped.items(), tallies or (), strict=False):
            refuse_skipped_numbers(self.check.verb, arg, name, found)
