"""What a bucket of a streaming query does with its state and a micro-batch's messages.

A restart with another `by` would send keys to buckets that lack their state, and start
their windows afresh. Two checks refuse it. One bucket, the registry, holds the `by`
that the checkpoint began with. Checkpoints of release 0.1.0 have no such record, so
each key is also probed for in the buckets that other orders of `by` would give it.

A stream refuses a state of other columns or windows, but a micro-batch may meet no
state, and would then leave a checkpoint that no settings could resume. So each visits
the template, a bucket whose state has no rows.
"""

import datetime as dt
import functools
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Final, NamedTuple, Self, TypeAlias

import polars as pl
from pyspark.sql.streaming.state import GroupState

import tidyverbs as tv
from tidyverbs.core.frames import Computed, Data, read
from tidyverbs.timeseries.engine.spec import WindowSpec
from tidyverbs.timeseries.engine.stream_state import SETTINGS, require_settings

NewStream: TypeAlias = Callable[..., "tv.MovingAverageStream"]
"""Makes the query's stream, and takes its `state`."""

REGISTRY, TEMPLATE = -1, -2


class Kind:
    """What a message holds."""

    ROWS: Final = 0
    PROBE: Final = 1
    TIME: Final = 2


class Saved(NamedTuple):
    """A bucket's state in a checkpoint.

    It is the stream's `state` as `pack` writes it, or nothing before the first rows.
    Under `lateness`, a line of JSON with the other fields comes before that.
    """

    state: bytes = b""
    time: int | None = None
    """The latest time that the query has seen, in any bucket."""
    due: int | None = None
    """The time at which rows will come out, if any are waiting."""
    lateness: str | None = None
    """That under which `due` holds."""

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Read what `to_bytes` or release 0.1.0 wrote."""
        if not content.startswith(b"{"):
            return cls(content)
        header, _, state = content.partition(b"\n")
        return cls(state, **json.loads(header))

    def to_bytes(self) -> bytes:
        """Write the state for Spark to keep."""
        if self.time is None:
            return self.state
        header = {"time": self.time, "due": self.due, "lateness": self.lateness}
        return json.dumps(header).encode() + b"\n" + self.state


@dataclass(frozen=True)
class Buckets:
    """What all the buckets of one query share."""

    spec: WindowSpec
    new_stream: NewStream
    no_rows: pl.DataFrame
    keys: str
    """The names and Spark types of `by`, in order: all that the hash depends on."""
    lateness: str | None

    def update(
        self, bucket: tuple[int], batches: Iterable[Any], state: GroupState
    ) -> Iterator[Any]:
        """Take a bucket's messages, and give the rows whose results are now known."""
        import pandas as pd

        contents: dict[int, list[bytes]] = defaultdict(list)
        for batch in batches:
            for _, kind, content in batch.to_numpy():  # quicker than by columns
                contents[kind].append(content)
        if bucket[0] == REGISTRY:
            self._register(state)
            return
        before = saved = Saved.parse(bytes(state.get[0])) if state.exists else Saved()
        if bucket[0] == TEMPLATE:
            state.update((self._template(saved),))
            return
        if saved.state and contents[Kind.PROBE]:
            self._refuse_strays(saved, pl.concat(map(unpack, contents[Kind.PROBE])))
        times = [saved.time, *map(int, contents[Kind.TIME])] if self.lateness else []
        time = max((time for time in times if time is not None), default=None)
        saved = saved._replace(time=time)
        if contents[Kind.ROWS] or self._may_release(saved):
            # All at once: a micro-batch's rows come in any order, and none is late yet.
            rows = pl.concat([self.no_rows, *map(unpack, contents[Kind.ROWS])])
            known, saved = self._feed(saved, rows)
            yield pd.DataFrame({"rows": [pack(known)]})
        if saved != before:
            state.update((saved.to_bytes(),))

    def _may_release(self, saved: Saved) -> bool:
        if saved.time is None or not saved.state:
            return False
        if saved.lateness != self.lateness:  # a restart has added or changed it
            return True
        return saved.due is not None and saved.due <= saved.time

    def _feed(self, saved: Saved, rows: pl.DataFrame) -> tuple[pl.DataFrame, Saved]:
        """Give the rows that come out, of which the late ones get nulls."""
        stream = self.new_stream(state=self._state(saved) if saved.state else None)
        try:
            known = [stream.update(rows)]
        except ValueError:  # late rows are rare, and `update` has changed nothing
            late = stream.late_rows(rows)
            known = [stream.update(rows.filter(~late)), rows.filter(late)]
        due = stream.due
        if due is not None and saved.time is not None and due <= saved.time:
            known.append(stream.advance(ticks=saved.time))
            due = stream.due
        saved = Saved(pack(stream.state), saved.time, due, self.lateness)
        return pl.concat(known, how="diagonal"), saved

    def _register(self, state: GroupState) -> None:
        if not state.exists:
            state.update((self.keys.encode(),))
        elif (before := bytes(state.get[0]).decode()) != self.keys:
            raise self._other_keys(f"[{before}]")

    def _template(self, saved: Saved) -> bytes:
        """Give a state of no rows, and refuse one of other columns or settings."""
        held = self._state(saved) if saved.state else None
        if held is not None:  # with no rows, its settings are only in their Enum
            label = held.schema[SETTINGS]
            assert isinstance(label, pl.Enum)
            settings = json.loads(label.categories.item())
            del settings["version"]
            require_settings(self.spec.check, self.spec, [settings])
        stream = self.new_stream(state=held)
        stream.update(self.no_rows)
        return pack(stream.state)

    def _refuse_strays(self, saved: Saved, probes: pl.DataFrame) -> None:
        held = by_place(read(self._state(saved), self.spec.by))
        if len(held.join(probes, on=held.columns, how="semi", nulls_equal=True)):
            raise self._other_keys("these columns in another order")

    def _other_keys(self, before: str) -> ValueError:
        return self.spec.check.error(
            f"`by` is [{self.keys}], but the checkpoint was written with {before}. "
            "Restart with that `by`, or with a new checkpoint."
        )

    def _state(self, saved: Saved) -> pl.DataFrame:
        """Read a stream's state in the session's time zone, which a restart may change.

        For a time window or an expression the zones' clocks must agree, since days
        and months would move. If not, the column is left for the stream to refuse.
        """
        columns = unpack(saved.state).to_dict()
        computed = any(isinstance(name, Computed) for name in self.spec.inputs)
        for name, now in self.no_rows.schema.items():
            if name not in columns or (before := columns[name].dtype) == now:
                continue
            measured = computed or (
                self.spec.counts_time and name in self.spec.order_by
            )
            if _without_zones(before) == _without_zones(now) and (
                not measured or _same_offsets(before, now)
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
