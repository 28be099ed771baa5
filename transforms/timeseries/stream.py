"""Moving averages and statistics of rows that arrive in batches."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from tidyverbs.core.checks import Checks, Columns, FrameChecks, Inputs, quoted
from tidyverbs.core.dates import TEXT
from tidyverbs.core.frames import Computed, Data, collected, read
from tidyverbs.core.kernels.arrays import Flags
from tidyverbs.core.ordering import Order
from tidyverbs.timeseries.engine import arrivals, clocks
from tidyverbs.timeseries.engine.arguments import (
    Closed,
    HalfLives,
    MinSamples,
    Spans,
    Weights,
    check_lateness,
)
from tidyverbs.timeseries.engine.arrow_buffers import boolean_series
from tidyverbs.timeseries.engine.spec import ColumnRequest, WindowSpec, missing_times
from tidyverbs.timeseries.engine.stream_state import (
    HELD,
    SETTINGS,
    STATE_COLUMNS,
    StreamState,
    frame_of,
    require_settings,
)

Batch: TypeAlias = pl.DataFrame | pl.LazyFrame | pa.RecordBatch | pa.Table
Time: TypeAlias = dt.date | dt.time | dt.timedelta | int | str

_NAME = "MovingAverageStream"


class MovingAverageStream:
    """`moving_average` or `moving_stats` of rows in batches, in bounded memory.

    However the rows are cut into batches, what `update` and `flush` return comes to
    the verb's result. A batch may be in any order, but within each group it must follow
    the batches before it, unless there is a `lateness`. Under a duration tied times
    share a result, so each group's newest rows are held back until a later time arrives
    or `flush` is called; with `closed="left"` they need not wait.

    Parameters
    ----------
    columns, window, half_life, by, order_by, min_samples, closed, weights, name, prefix
        As in `moving_average`. An expression must treat each row alone.
    stats
        Add these, as `moving_stats` does, in place of the average.
    lateness
        A duration for which rows wait to be put in order. The stream's time is the
        latest in any group, and a row comes out once that is more than `lateness` past
        its own, even if its group has fallen silent.
    center
        Refused if true: a centred window needs rows that have not arrived.
    state
        The `state` of a stream with the same windows, `closed`, `by` and `order_by`,
        from which this one carries on.

    Examples
    --------
    >>> stream = tv.MovingAverageStream("price", window=2)
    >>> stream.update(pl.DataFrame({"price": [10, 20]}))["price_ma2"].to_list()
    [None, 15.0]
    >>> resumed = tv.MovingAverageStream("price", window=2, state=stream.state)
    >>> resumed.update(pl.DataFrame({"price": [60]}))["price_ma2"].to_list()
    [40.0]
    """

    def __init__(
        self,
        columns: Columns,
        *,
        window: Spans | None = None,
        half_life: HalfLives | None = None,
        stats: str | Sequence[str] | None = None,
        by: Inputs | None = None,
        order_by: Inputs | None = None,
        min_samples: MinSamples | None = None,
        center: bool = False,
        closed: Closed = "right",
        weights: Weights | None = None,
        lateness: str | dt.timedelta | None = None,
        name: str | None = None,
        prefix: str = "",
        state: pl.DataFrame | pl.LazyFrame | None = None,
    ) -> None:
        self._check = check = Checks(_NAME)
        if check.flag("center", center):
            raise check.error(
                "`center` needs rows that have not arrived. Use `moving_average`."
            )
        self._request = ColumnRequest.checked(
            check,
            columns,
            window=window,
            half_life=half_life,
            stats=stats,
            by=by,
            order_by=order_by,
            min_samples=min_samples,
            closed=closed,
            weights=weights,
            name=name,
            prefix=prefix,
        )
        self._lateness = None if lateness is None else check_lateness(check, lateness)
        if self._lateness and order_by is None:
            raise check.error("`lateness` needs a column of times in `order_by`.")
        self._state = StreamState()
        if state is not None:
            self._restore(state)

    @property
    def state(self) -> pl.DataFrame:
        """The rows that are still needed, as they came, with columns `stream_*`.

        `stream_held` is true of a row that has not been returned yet. The frame may be
        stored, sorted, or filtered by group.
        """
        rows = self._state.rows
        return self._state.to_frame(self.spec(rows) if rows.width else None)

    def update(self, batch: Batch) -> pl.DataFrame:
        """Take a batch, and return the rows whose results are now known.

        They come as they arrived, or with a `lateness` in order of time. A row that
        `late_rows` would flag is an error. No error changes the state.
        """
        state, spec = self._joined(batch)
        data = read(state.rows, spec.inputs)
        order = spec.arrange(data)
        if spec.order_by and (late := arrivals.late(spec, order, state)).any():
            fix = "a longer `lateness` waits" if self._lateness else "`lateness=` waits"
            raise self._check.error(
                f"the row with {spec.describe(data, int(late.argmax()))} is out of "
                "order: the stream has passed that time. The state is as it was. "
                f"`late_rows` finds such rows, and {fix} for them."
            )
        spec.validate(data, order)
        if self._lateness:
            held = self._recent(spec, order)
        else:
            state = replace(state, waiting=np.zeros_like(state.held))
            held = arrivals.newest(order) if spec.shares_ties else state.waiting
        return self._release(spec, data, order, state, held)

    def advance(
        self, time: Time | None = None, *, ticks: int | None = None
    ) -> pl.DataFrame:
        """Return the rows that are due if the stream's time has reached `time`.

        Call it when no rows arrive, but a clock says that time has passed. It needs a
        `lateness`. `time` is a value of the kind in `order_by`; or pass `ticks`, as
        `latest` or `due` gave them, to keep several streams on one clock.
        """
        if not self._lateness or (time is None) == (ticks is None):
            raise self._check.error(
                "`advance` needs a `lateness`, and one of `time` and `ticks`."
            )
        if not (rows := self._state.rows).width:
            return pl.DataFrame()
        spec = self.spec(rows)
        data = read(rows, spec.inputs)
        if ticks is None:
            column = data[spec.order_by[0]]
            ticks = self._ticks_of(spec, time, column.dtype) if len(column) else 0
        ticks = self._check.integer("ticks", ticks, -(2**63), 2**63 - 1)
        order = spec.arrange(data)
        held = self._recent(spec, order, ticks)
        return self._release(spec, data, order, self._state, held)

    def flush(self) -> pl.DataFrame:
        """Return the rows that are held back. Only later times can follow them."""
        if not (rows := self._state.rows).width:
            return pl.DataFrame()
        spec = self.spec(rows)
        data, held = read(rows, spec.inputs), np.zeros(len(rows), np.bool_)
        return self._release(spec, data, spec.arrange(data), self._state, held)

    def late_rows(self, batch: Batch) -> pl.Series:
        """Flag the rows that `update` would refuse for their time, changing nothing.

        Such a row has no time, or one that its group has passed; or, under a window of
        rows, the time of an earlier row. `update` accepts the rest of the batch. With
        a `lateness`, a group has passed only the rows that it has returned.
        """
        state, spec = self._joined(batch)
        late = np.zeros(len(state.rows), np.bool_)
        for key in read(state.rows, spec.order_by).values():
            if (missing := missing_times(key)) is not None:
                late |= missing.to_numpy()
        if spec.order_by:
            state = self._state.with_rows(state.rows.filter(boolean_series(~late)))
            order = spec.arrange(read(state.rows, spec.inputs))
            refused = arrivals.late(spec, order, state)
            if spec.counts_rows:
                refused |= arrivals.repeated(order)
            late[~late] = refused
        return pl.Series("late", late[len(self._state.rows) :])

    def latest(self, batch: Batch) -> int | None:
        """Give a batch's latest time as `ticks` for `advance`, if it has any time."""
        rows = _collected(batch)
        spec = self.spec(rows)
        self._allowance(spec)
        [(name, times)] = read(rows, spec.order_by).items()
        ticks = spec.times({name: times.drop_nulls()})
        return int(ticks.max()) if len(ticks) else None

    @property
    def due(self) -> int | None:
        """The fewest `ticks` at which `advance` would return a row, if any is held."""
        rows, held = self._state.rows, self._state.held
        if not self._lateness or not held.any():
            return None
        spec = self.spec(rows)
        oldest = spec.times(read(rows, spec.order_by))[held].min()
        return int(oldest) + self._allowance(spec) + 1

    def spec(self, rows: pl.DataFrame | pl.LazyFrame, arg: str = "batch") -> WindowSpec:
        """Check the stream's arguments against a batch's columns, for adapters."""
        spec = self._request.spec(FrameChecks(_NAME, rows, arg), self._lateness)
        for name in spec.inputs:
            if isinstance(name, Computed) and not name.rowwise:
                raise self._check.error(
                    f'the expression for "{name}" may depend on other rows, and so on '
                    "the cuts between batches. Add it to each batch as a column."
                )
        return spec

    def _allowance(self, spec: WindowSpec) -> int:
        """Give the `lateness` in ticks."""
        if self._lateness is None or spec.time_dtype is None:
            raise self._check.error("only a stream with a `lateness` keeps a time.")
        return self._lateness.nanoseconds // clocks.tick(spec.time_dtype)

    def _recent(self, spec: WindowSpec, order: Order, time: int = -(2**63)) -> Flags:
        """Flag the rows within `lateness` of the stream's time."""
        now = order.times.max(initial=time, keepdims=True)
        return arrivals.since(order, clocks.minus(now, self._allowance(spec)))

    def _ticks_of(self, spec: WindowSpec, time: object, dtype: pl.DataType) -> int:
        value = pl.Series([time])
        if _kind(value.dtype) != _kind(dtype):
            raise self._check.type_error(
                f'`time` must be like the values of "{spec.order_by[0]}", which is '
                f"{dtype}, not {time!r}."
            )
        value = value if isinstance(dtype, TEXT) else value.cast(dtype)
        return int(spec.times({spec.order_by[0]: value})[0])

    def _release(
        self,
        spec: WindowSpec,
        data: Data,
        order: Order,
        state: StreamState,
        held: Flags,
    ) -> pl.DataFrame:
        """Return the rows of `state` that were held and are no longer, and move on."""
        after = replace(state, held=state.held & held, waiting=state.waiting & held)
        results, kept = arrivals.release(spec, data, order, state, after)
        named = map(pl.Series.alias, results, spec.names)
        rows, due = state.rows.with_columns(named), state.held & ~held
        if self._lateness:
            times, moves = np.empty_like(order.times), np.flatnonzero(due)
            times[order.all_rows()] = order.times
            rows = rows[moves[times[moves].argsort(kind="stable")]]
        else:
            rows = rows.filter(boolean_series(due))
        self._state = kept
        return rows

    def _joined(self, batch: Batch) -> tuple[StreamState, WindowSpec]:
        """Put a batch under the rows that are kept."""
        rows, before = _collected(batch), self._state.rows.schema
        spec = self.spec(rows)
        if not before:
            return self._state.with_rows(rows), spec
        if set(before) != set(rows.columns):
            raise self._check.error(
                f"`batch` has the columns {quoted(rows.columns)}, but those before it "
                f"had {quoted(list(before))}."
            )
        for name, dtype in rows.schema.items():
            if not _may_follow(before[name], dtype, averaged=name in spec.columns):
                raise self._check.type_error(
                    f'"{name}" is {dtype} in `batch`, but was {before[name]} before it.'
                )
        rows = frame_of(rows.get_column(name) for name in before)
        rows = pl.concat([self._state.rows, rows], how="vertical_relaxed")
        return self._state.with_rows(rows), self.spec(rows)

    def _restore(self, stored: pl.DataFrame | pl.LazyFrame) -> None:
        FrameChecks(_NAME, stored, "state").made_by("stream.state", [HELD, SETTINGS])
        state, settings = StreamState.from_frame(self._check, collected(stored))
        if state.rows.width or len(state.held):
            spec = self.spec(state.rows, "state")
            require_settings(self._check, spec, settings)
            spec.arrange(read(state.rows, spec.inputs))  # its times must be readable
            self._state = state


def _collected(batch: Batch) -> pl.DataFrame:
    if isinstance(batch, pa.RecordBatch | pa.Table):
        batch = pl.DataFrame(batch)
    check = FrameChecks(_NAME, batch, "batch")
    check.unused(STATE_COLUMNS, "The state needs that name: rename it.")
    return collected(batch)


def _may_follow(old: pl.DataType, new: pl.DataType, *, averaged: bool) -> bool:
    """Allow for a reader that guesses a column's type batch by batch."""
    numbers = averaged and old.is_numeric() and new.is_numeric()
    return old == new or pl.Null in (old, new) or numbers


def _kind(dtype: pl.DataType) -> object:
    """Group the types that can be compared as times without a guess."""
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "zoned" if getattr(dtype, "time_zone", None) else "local"
    if isinstance(dtype, TEXT):
        return "text"
    return "integer" if dtype.is_integer() else dtype.base_type()
