"""What a bucket of a streaming query does with its state and a micro-batch's messages.

A restart with another `by` would send keys to buckets that lack their state, and start
their windows afresh. Two checks refuse it. One bucket, the registry, holds the `by`
that the checkpoint began with. Checkpoints of release 0.1.0 have no such record, so
each key is also probed for in the buckets that other orders of `by` would give it.
"""

import datetime as dt
import functools
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

import polars as pl
from pyspark.sql.streaming.state import GroupState

import tidyverbs as tv
from tidyverbs.core.checks import Checks
from tidyverbs.core.frames import Data, read

NewStream: TypeAlias = Callable[[pl.DataFrame | None], "tv.MovingAverageStream"]
"""Makes a stream, from a state if there is one."""

REGISTRY = -1


class Kind:
    """What a message holds."""

    ROWS: Final = 0
    PROBE: Final = 1


@dataclass(frozen=True)
class Buckets:
    """What all the buckets of one query share."""

    verb: str
    new_stream: NewStream
    no_rows: pl.DataFrame
    by: Sequence[str]
    keys: str
    """The names and Spark types of `by`, in order: all that the hash depends on."""
    clock: str | None

    def update(
        self, bucket: tuple[int], batches: Iterable[Any], state: GroupState
    ) -> Iterator[Any]:
        """Take a bucket's messages, and give the rows whose results are now known."""
        import pandas as pd

        contents: dict[int, list[bytes]] = {}
        for batch in batches:
            for kind, content in zip(batch["kind"], batch["content"], strict=True):
                contents.setdefault(kind, []).append(content)
        if bucket[0] == REGISTRY:
            self._register(state)
            return
        saved = self._in_this_zone(unpack(state.get[0])) if state.exists else None
        if saved is not None and Kind.PROBE in contents:
            self._refuse_strays(saved, pl.concat(map(unpack, contents[Kind.PROBE])))
        if Kind.ROWS not in contents:
            return
        # All at once: a micro-batch's rows arrive in any order, and none is late yet.
        rows = pl.concat(map(unpack, contents[Kind.ROWS]))
        stream = self.new_stream(saved)
        late = stream.late_rows(rows)
        known = stream.update(rows.filter(~late))
        state.update((pack(stream.state),))
        result = pl.concat([known, rows.filter(late)], how="diagonal")
        yield pd.DataFrame({"rows": [pack(result)]})

    def _register(self, state: GroupState) -> None:
        if not state.exists:
            state.update((self.keys.encode(),))
        elif (before := bytes(state.get[0]).decode()) != self.keys:
            raise self._other_keys(f"[{before}]")

    def _refuse_strays(self, saved: pl.DataFrame, probes: pl.DataFrame) -> None:
        held = by_place(read(saved, self.by))
        if len(held.join(probes, on=held.columns, how="semi", nulls_equal=True)):
            raise self._other_keys("these columns in another order")

    def _other_keys(self, before: str) -> ValueError:
        return Checks(self.verb).error(
            f"`by` is [{self.keys}], but the checkpoint was written with {before}. "
            "Restart with that `by`, or with a new checkpoint."
        )

    def _in_this_zone(self, saved: pl.DataFrame) -> pl.DataFrame:
        """Show a state's timestamps in the session's zone, which a restart may change.

        The clock must read the same in both, or the state may lack rows of a day or a
        month that has moved. Otherwise it is left as it is, and the stream refuses it.
        """
        columns = saved.to_dict()
        for name, now in self.no_rows.schema.items():
            if name not in columns or (before := columns[name].dtype) == now:
                continue
            if _without_zones(before) == _without_zones(now) and (
                name != self.clock or _same_offsets(before, now)
            ):
                columns[name] = columns[name].alias("").cast(now)
        return pl.DataFrame(columns)


def _without_zones(dtype: pl.DataType) -> str:
    return re.sub(r"time_zone='[^']*'", "", str(dtype))  # nested ones too


@functools.cache
def _same_offsets(one: pl.DataType, other: pl.DataType) -> bool:
    """Whether two time zones' clocks agree on every day from 1970 to 2100."""
    span = dt.date(1970, 1, 1), dt.date(2100, 1, 1)
    days = pl.datetime_range(*span, "1d", time_zone="UTC", eager=True)
    first, second = (days.cast(z).dt.replace_time_zone(None) for z in (one, other))
    return first.equals(second)


def by_place(data: Data) -> pl.DataFrame:
    """Make a frame of columns whose names may repeat, or look like patterns."""
    return pl.DataFrame({f"_{i}": column for i, column in enumerate(data.values())})


def pack(frame: pl.DataFrame) -> bytes:
    """Write a frame as Arrow's stream format, in which checkpoints hold it."""
    buffer = io.BytesIO()
    frame.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def unpack(content: bytes) -> pl.DataFrame:
    """Read what `pack` wrote."""
    return pl.read_ipc_stream(bytes(content))
