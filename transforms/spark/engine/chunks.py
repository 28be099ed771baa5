"""Gather Spark's small Arrow batches into chunks that are worth a verb's while."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

CHUNK_BYTES = 1 << 25


def chunks(
    batches: Iterable[pa.RecordBatch], size: int, *, grouped: bool, made: int = 0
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
