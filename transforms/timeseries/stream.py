"""The moving average of rows that arrive in batches."""

import json
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from tidyverbs.core.checks import Checks, Columns, FrameChecks, quoted
from tidyverbs.core.frames import collected, read
from tidyverbs.core.kernels.arrays import Flags
from tidyverbs.timeseries.engine import stream_state
from tidyverbs.timeseries.engine.arrow_buffers import boolean_series
from tidyverbs.timeseries.engine.spec import (
    Span,
    WindowSpec,
    check_windows,
    missing_times,
    window_spec,
)

Batch: TypeAlias = pl.DataFrame | pl.LazyFrame | pa.RecordBatch | pa.Table

_NAME = "MovingAverageStream"
_HELD, _SETTINGS = "stream_held", "stream_settings"


class MovingAverageStream:
    """A `moving_average` of rows that arrive in batches, in bounded memory.

    However the rows are cut into batches, what `update` and `flush` return comes to
    the verb's result. A batch may be in any order, but within each group it must follow
    the batches before it. Under a time window tied times share a mean, so each group's
    newest rows are held back until a later time arrives or `flush` is called.

    Parameters
    ----------
    columns, window, by, order_by, min_samples, weights, name
        As in `moving_average`.
    center
        Refused if true: a centred window needs rows that have not arrived.
    state
        The `state` of a stream with the same `window`, `by` and `order_by`, from which
        this one carries on.

    Examples
    --------
    >>> stream = tv.MovingAverageStream("price", window=2)
    >>> pl.DataFrame({"price": [10, 20]}).pipe(stream.update).rows()
    [(10, None), (20, 15.0)]
    >>> resumed = tv.MovingAverageStream("price", window=2, state=stream.state)
    >>> pl.DataFrame({"price": [60]}).pipe(resumed.update).rows()
    [(60, 40.0)]
    """

    def __init__(
        self,
        columns: Columns,
        *,
        window: Span | Sequence[Span],
        by: Columns | None = None,
        order_by: Columns | None = None,
        min_samples: int | None = None,
        center: bool = False,
        weights: Iterable[float] | None = None,
        name: str | None = None,
        state: pl.DataFrame | pl.LazyFrame | None = None,
    ) -> None:
        self._check = check = Checks(_NAME)
        if check.flag("center", center):
            raise check.error(
                "`center` needs rows that have not arrived. Use `moving_average`."
            )
        windows = check_windows(check, window, min_samples, False, weights)
        self._arguments = columns, windows, by, order_by, name

        # The rows that later windows need, and which of them are yet to be returned.
        self._rows = pl.DataFrame()
        self._held: Flags = np.empty(0, np.bool_)
        if state is not None:
            self._restore(state)

    @property
    def state(self) -> pl.DataFrame:
        """The rows of the open windows, as they came, with two more columns.

        `stream_held` is true of a row that has not been returned yet, and
        `stream_settings` records `window`, `by` and `order_by`.
        """
        settings = _settings(self._spec(self._rows)) if self._rows.width else ""
        labels = pl.Series(_SETTINGS, [settings], pl.Enum([settings]))
        held = pl.Series(_HELD, self._held)
        labels = labels.new_from_index(0, len(held))
        return _frame_of([*self._rows, held, labels])

    def update(self, batch: Batch) -> pl.DataFrame:
        """Take a batch, and return the rows whose means are now known, as they came.

        A row that `late_rows` would flag is an error. No error changes the state.
        """
        rows, spec = self._joined(batch)
        data = read(rows, spec.inputs)
        order = spec.arrange(data)
        if spec.order_by and (late := stream_state.passed(order, self._held)).any():
            raise self._check.error(
                f"the row with {spec.describe(data, int(late.argmax()))} is out of "
                "order: the stream has passed that time. The state is as it was. "
                "`late_rows` finds such rows."
            )
        means = spec.means(data, order)

        waiting = np.ones(len(rows), np.bool_)
        waiting[: len(self._held)] = self._held
        held = np.zeros_like(waiting)
        if spec.counts_time:
            held = waiting & stream_state.newest(order)
        result = _with_means(rows, spec, means, waiting & ~held)

        needed = stream_state.needed(order, spec.windows)
        self._rows = _compacted(rows.filter(boolean_series(needed)))
        self._held = held[needed]
        return result

    def flush(self) -> pl.DataFrame:
        """Return the rows that are held back. Only later times can follow them."""
        if not self._rows.width:
            return pl.DataFrame()
        spec = self._spec(self._rows)
        data = read(self._rows, spec.inputs)
        means = spec.means(data, spec.arrange(data))
        result = _with_means(self._rows, spec, means, self._held)
        self._held = np.zeros_like(self._held)
        return result

    def late_rows(self, batch: Batch) -> pl.Series:
        """Flag the rows that `update` would refuse for their time, changing nothing.

        Such a row has no time, or one that its group has passed; or, under a window of
        rows, the time of an earlier row. `update` accepts the rest of the batch.
        """
        rows, spec = self._joined(batch)
        late = np.zeros(len(rows), np.bool_)
        for key in read(rows, spec.order_by).values():
            if (missing := missing_times(key)) is not None:
                late |= missing.to_numpy()
        if spec.order_by:
            order = spec.arrange(read(rows.filter(~late), spec.inputs))
            refused = stream_state.passed(order, self._held)
            if spec.counts_rows:
                refused |= stream_state.repeated(order)
            late[~late] = refused
        return pl.Series("late", late[len(self._held) :])

    def _spec(self, rows: pl.DataFrame, arg: str = "batch") -> WindowSpec:
        return window_spec(FrameChecks(_NAME, rows, arg), *self._arguments)

    def _joined(self, batch: Batch) -> tuple[pl.DataFrame, WindowSpec]:
        """Put a batch under the rows that are kept."""
        if isinstance(batch, pa.RecordBatch | pa.Table):
            batch = pl.DataFrame(batch)
        check = FrameChecks(_NAME, batch, "batch")
        check.unused([_HELD, _SETTINGS], "The state needs that name: rename it.")
        rows = collected(batch)
        spec = self._spec(rows)
        if not self._rows.width:
            return rows, spec

        before = self._rows.schema
        if set(before) != set(check.schema):
            raise check.error(
                f"`batch` has the columns {quoted(rows.columns)}, but those before it "
                f"had {quoted(list(before))}."
            )
        for name, dtype in check.schema.items():
            if not _may_follow(before[name], dtype, averaged=name in spec.columns):
                raise check.type_error(
                    f'"{name}" is {dtype} in `batch`, but was {before[name]} before it.'
                )
        rows = _frame_of(rows.get_column(name) for name in before)
        rows = pl.concat([self._rows, rows], how="vertical_relaxed")
        return rows, self._spec(rows)

    def _restore(self, state: pl.DataFrame | pl.LazyFrame) -> None:
        FrameChecks(_NAME, state, "state").made_by("stream.state", [_HELD, _SETTINGS])
        rows = collected(state).clone()
        held, saved = rows.drop_in_place(_HELD), rows.drop_in_place(_SETTINGS)
        if held.dtype != pl.Boolean or held.has_nulls():
            raise self._check.error(f'"{_HELD}" in `state` must be true or false.')
        if not rows.width and held.is_empty():
            return
        spec = self._spec(rows, "state")
        for settings in saved.unique().cast(pl.String):
            if settings != _settings(spec):
                raise self._check.error(
                    f"`state` is from a stream with {settings}, but this one has "
                    f"{_settings(spec)}."
                )
        spec.arrange(read(rows, spec.inputs))  # its times must be readable
        self._rows, self._held = rows, held.to_numpy()


def _settings(spec: WindowSpec) -> str:
    labels = sorted(window.label for window in spec.windows)
    return json.dumps(
        {"window": labels, "by": sorted(spec.by), "order_by": spec.order_by}
    )


def _may_follow(old: pl.DataType, new: pl.DataType, *, averaged: bool) -> bool:
    """Allow for a reader that guesses a column's type batch by batch."""
    numbers = averaged and old.is_numeric() and new.is_numeric()
    return old == new or pl.Null in (old, new) or numbers


def _with_means(
    rows: pl.DataFrame, spec: WindowSpec, means: list[pl.Series], chosen: Flags
) -> pl.DataFrame:
    named = [series.alias(name) for name, series in zip(spec.names, means, strict=True)]
    return rows.with_columns(named).filter(boolean_series(chosen))


def _compacted(rows: pl.DataFrame) -> pl.DataFrame:
    """Copy a few rows, whose text would keep that of their whole batches in memory."""

    def copied(column: pl.Series) -> pl.Series:
        dtype = column.dtype
        if dtype in (pl.String, pl.Binary) or dtype.is_nested():
            return pl.Series(column.name, column.to_arrow()).cast(dtype)
        return column.rechunk()

    return _frame_of(map(copied, rows))


def _frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Given a list, Polars would rename a column whose name is empty."""
    return pl.DataFrame({column.name: column for column in columns})
