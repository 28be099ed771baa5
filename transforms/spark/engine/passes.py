"""Passes over a table that are made at the call, held to the same rows by checksums."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import polars as pl
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from tidyverbs.core.frames import Computed, Data
from tidyverbs.spark.engine import checksums, reduction
from tidyverbs.spark.engine.checksums import Checksum, Checksums
from tidyverbs.spark.engine.chunks import Chunk
from tidyverbs.spark.engine.fields import Fields
from tidyverbs.spark.engine.projection import Keys, project

Block = TypeVar("Block")
Summary = TypeVar("Summary")

MAX_FLAT_COLUMNS = 50
"""A summary grows with the square of its columns. Wider ones are merged in a tree."""


@dataclass(frozen=True)
class Blocks(Generic[Block]):
    """The chunks of a table in some prepared form, each with its checksums."""

    rows: DataFrame
    produce: reduction.Producer[tuple[Block, Checksums]]
    empty: Callable[[], Block]
    record: Callable[[Checksums | None], None]
    tree: bool

    def reduce(
        self,
        summarise: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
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

    @contextlib.contextmanager
    def cached(self) -> Iterator["Blocks[Block]"]:
        """Keep the blocks on the executors, as bytes, which Spark copies quickly."""
        rows = reduction.pickled(self.rows, self.produce, reduction.PIECE_BYTES)
        with contextlib.ExitStack() as cache:
            with contextlib.suppress(PySparkException):  # serverless has no cache
                cache.callback(rows.persist().unpersist)
            yield replace(self, rows=rows, produce=reduction.unpickled)


class Passes:
    """The passes of one call. A frame that the user has persisted is not checked."""

    def __init__(self, fields: Fields, frame: DataFrame, rows: DataFrame) -> None:
        self._fields, self._frame, self._rows = fields, frame, rows
        self._seen: Checksums = {}

    def blocks(
        self,
        inputs: Sequence[str],
        prepare: Callable[[Data], Block],
        by: Keys,
        made: int,
    ) -> Blocks[Block]:
        """Plan passes over what `prepare` makes of each chunk."""
        check = self._fields.check
        self._fields.require_bounded()
        terms = [] if self._is_persisted() else self._terms(inputs)
        rows, reader = project(self._fields, self._rows, inputs, terms, by, made)

        def block(chunk: Chunk) -> tuple[Block, Checksums]:
            sums = checksums.of_terms(dict(zip(terms, chunk.extra, strict=True)))
            return prepare(chunk.data), sums

        def empty() -> Block:
            return prepare({n: pl.Series(dtype=check.schema[n]) for n in inputs})

        def record(sums: Checksums | None) -> None:
            sums = sums or dict.fromkeys(terms, Checksum(0, 0))
            if not checksums.agree(self._seen, sums):
                raise check.error(checksums.CHANGED)
            self._seen = {**sums, **self._seen}

        tree = len(inputs) + made > MAX_FLAT_COLUMNS
        return Blocks(rows, functools.partial(reader.map, block), empty, record, tree)

    def same_rows(self) -> DataFrame:
        """Give the rows for a lazy last pass, which fails if they have changed."""
        if not self._seen:
            return self._rows
        verb = self._fields.check.verb
        return self._rows.where(checksums.guard(verb, self._rows, self._seen))

    def _is_persisted(self) -> bool:
        try:
            level = self._frame.storageLevel
        except PySparkException:  # serverless has no cache
            return False
        return level.useMemory or level.useDisk

    def _terms(self, inputs: Sequence[str]) -> list[str]:
        fields, read = self._fields, set(inputs)
        for name in inputs:
            if isinstance(name, Computed):
                read.update(name.expr.meta.root_names())
        names = [name for name in fields if name in read]
        terms = (checksums.term(fields.sql(n), fields[n].dataType) for n in names)
        return [checksums.COUNT, *terms]
