"""Tree aggregation on the DataFrame API: summaries travel pickled, in a binary column.

A refusal of the data travels as a value too. It then reaches the driver as itself, and
Spark does not retry the task.
"""

import collections
import functools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from tidyverbs.spark.engine.cancellation import cancellable
from tidyverbs.spark.engine.chunks import Batches
from tidyverbs.spark.engine.tasks import task

Summary = TypeVar("Summary")
Producer: TypeAlias = Callable[[Batches], Iterable[Summary]]
"""Makes objects of a task's batches."""

BRANCHES = 16
"""A tree merges all summaries into this many before the driver gets them."""

PIECE_BYTES = 1 << 10
"""Large objects are kept in pieces, since Spark may cut its batches by rows alone. At
10,000 rows these make 10 MB, which Python reads while the JVM fills the next."""


class Aside(NamedTuple):
    """Marks an object of `pickled` that can be read without the others."""

    value: Any


def merged(
    rows: DataFrame,
    produce: Producer[Summary],
    merge: Callable[[Summary, Summary], Summary],
    *,
    tree: bool = False,
) -> Summary | None:
    """Merge what the tasks produce, first within each. Nothing at all gives None.

    A `tree` costs one more stage, and spares the driver a summary for each partition.
    """

    def folded(produce: Producer[Summary]) -> Producer[Summary]:
        def fold(batches: Batches) -> Iterator[Summary]:
            summaries = iter(produce(batches))
            for first in summaries:
                yield functools.reduce(merge, summaries, first)

        return fold

    parts = pickled(rows, folded(produce))
    if tree:
        parts = pickled(parts.repartition(BRANCHES), folded(unpickled))
    return next(iter(folded(unpickled)(fetch(parts))), None)


def pickled(
    rows: DataFrame, produce: Producer[Any], piece_bytes: int | None = None
) -> DataFrame:
    """Give a frame of what the tasks produce. If in pieces, it cannot be shuffled."""

    def as_batch(value: object) -> pa.RecordBatch:
        whole = pickle.dumps(value, 5)
        starts = np.arange(0, len(whole), piece_bytes or len(whole))
        offsets = pa.array(np.append(starts, len(whole)), pa.int32())
        buffers = [*offsets.buffers(), pa.py_buffer(whole)]
        pieces = pa.Array.from_buffers(pa.binary(), len(starts), buffers)
        aside = np.full(len(starts), isinstance(value, Aside | Exception))
        return pa.record_batch(
            {"piece": pieces, "last": starts == starts[-1], "aside": aside}
        )

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        try:
            yield from map(as_batch, produce(batches))
        except (TypeError, ValueError) as refusal:
            collections.deque(batches, 0)  # Spark is still writing to this worker
            yield as_batch(refusal)

    return rows.mapInArrow(task(run), "piece binary, last boolean, aside boolean")


def unpickled(batches: Batches) -> Iterator[Any]:
    """Read the objects of `pickled`, and raise a refusal that is among them."""
    held: list[pa.Array] = []
    for batch in batches:
        start, pieces = 0, batch["piece"]
        for stop in map(int, np.flatnonzero(batch["last"]) + 1):
            *_, whole = pa.concat_arrays([*held, pieces[start:stop]]).buffers()
            value, held, start = pickle.loads(whole), [], stop
            if isinstance(value, Exception):
                raise value
            yield value
        held.append(pieces[start:])


def fetch(frame: DataFrame) -> Batches:
    """Bring a small frame to the driver. Ctrl-C cancels its jobs."""
    with cancellable(frame.sparkSession):
        batches: Batches = frame.toArrow().to_batches()
    return batches
