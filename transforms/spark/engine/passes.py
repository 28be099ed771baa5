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
from tidyverbs.spark.engine.chunks import Batches, Chunk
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
            functools.partial(_merged, merge),
            tree=self.tree,
        )
        self.record(total[1] if total else None)
        return total[0] if total else summarise(self.empty())

    @contextlib.contextmanager
    def cached(self) -> Iterator["CachedBlocks[Block]"]:
        """Keep the blocks on the executors, as bytes, which Spark copies quickly."""
        with contextlib.ExitStack() as cache:
            yield CachedBlocks(self, cache)


class CachedBlocks(Generic[Block]):
    """Blocks that the first pass stores as it summarises them, for later passes."""

    def __init__(self, blocks: Blocks[Block], cache: contextlib.ExitStack) -> None:
        self._blocks, self._cache, self._is_stored = blocks, cache, False

    def reduce(
        self,
        summarise: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Make one pass, as `Blocks.reduce` does."""
        if self._is_stored:
            return self._blocks.reduce(summarise, merge)
        fresh, produce = self._blocks, self._blocks.produce

        def with_summary(batches: Batches) -> Iterator[object]:
            total = None
            for block, sums in produce(batches):
                yield block, sums
                part = summarise(block), sums
                total = _merged(merge, total, part) if total else part
            if total:
                yield reduction.Aside(total)

        rows = reduction.pickled(fresh.rows, with_summary, reduction.PIECE_BYTES)
        with contextlib.suppress(PySparkException):  # serverless has no cache
            self._cache.callback(rows.persist().unpersist)
        stored = rows.where("not aside")
        self._blocks = replace(fresh, rows=stored, produce=reduction.unpickled)
        self._is_stored = True
        summaries: Blocks[Summary] = Blocks(
            rows.where("aside"),
            lambda batches: (aside.value for aside in reduction.unpickled(batches)),
            lambda: summarise(fresh.empty()),
            fresh.record,
            fresh.tree,
        )
        return summaries.reduce(lambda summary: summary, merge)


def _merged(
    merge: Callable[[Summary, Summary], Summary],
    one: tuple[Summary, Checksums],
    other: tuple[Summary, Checksums],
) -> tuple[Summary, Checksums]:
    return merge(one[0], other[0]), checksums.merge(one[1], other[1])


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
