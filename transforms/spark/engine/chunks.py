"""A task's input: Spark's small Arrow batches, gathered into chunks for a verb."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import polars as pl
import pyarrow as pa

from tidyverbs.core.frames import Computed, Data, read

CHUNK_BYTES = 1 << 25

Batches: TypeAlias = Iterable[pa.RecordBatch]
Located: TypeAlias = Mapping[str, tuple[int, pa.DataType]]
"""Some columns' places in a batch, and the types to read them as."""
Result = TypeVar("Result")


class Chunk(NamedTuple):
    """Some rows: a verb's inputs in Polars, and any further columns as they came."""

    data: Data
    extra: Sequence[pa.ChunkedArray]


class Reader(NamedTuple):
    """How a task cuts its batches into chunks, and where their columns are."""

    verb: str
    inputs: Located
    computed: Sequence[Computed]
    operands: Located
    """The columns that the computed ones are made from."""
    extra: Sequence[int]
    size: int
    grouped: bool
    made: int

    def map(
        self, work: Callable[[Chunk], Result], batches: Batches
    ) -> Iterator[Result]:
        """Give what `work` makes of each chunk."""
        for rows in chunks(batches, self.size, grouped=self.grouped, made=self.made):
            data = to_polars(rows.columns, self.inputs)
            if self.computed:
                operands = pl.DataFrame(to_polars(rows.columns, self.operands))
                data |= read(operands, self.computed)
            with _no_row_numbers(self.verb):
                result = work(Chunk(data, [rows[i] for i in self.extra]))
            yield result


def to_polars(
    columns: Sequence[pa.ChunkedArray], located: Located
) -> dict[str, pl.Series]:
    """Read some of a chunk's columns."""
    return {name: pl.Series(columns[i].cast(to)) for name, (i, to) in located.items()}


def chunks(
    batches: Batches, size: int, *, grouped: bool, made: int = 0
) -> Iterator[pa.Table]:
    """Give tables of about `size` bytes, counting `made` columns that are yet to come.

    If `grouped`, the last column holds a number for each group, in ascending order.
    No group is then cut in two, whatever its size.
    """
    held: list[pa.RecordBatch] = []
    filled = 0
    for batch in filter(len, batches):
        if filled >= size:
            cut = 0
            if grouped:
                last = held[-1].columns[-1][-1].as_py()
                cut = int(batch.columns[-1].to_numpy().searchsorted(last, "right"))
            if cut < len(batch):
                yield pa.Table.from_batches([*held, batch[:cut]])
                held, filled, batch = [], 0, batch[cut:]
        held.append(batch)
        filled += batch.nbytes + 8 * made * len(batch)
    if held:
        yield pa.Table.from_batches(held)


@contextlib.contextmanager
def _no_row_numbers(verb: str) -> Iterator[None]:
    """Take a row's number out of a verb's error: it counts within a chunk only."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if str(error).startswith(f"{verb}: "):
            error.args = (re.sub(r"in row \d[\d,]*\b", "in some row", str(error)),)
        raise
