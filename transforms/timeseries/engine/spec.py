"""The checked arguments of a moving average, which the verb and the stream share."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks, quoted
from tidyverbs.core.dates import (
    TEXT,
    refuse_year_last,
    require_known_years,
    to_dates,
    to_instants,
)
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.ordering import Order, arrange, sort_keys
from tidyverbs.timeseries.engine.chunks import moving_means
from tidyverbs.timeseries.engine.windows import RowWindow, TimeWindow, Window

Span: TypeAlias = int | str | dt.timedelta
"""A number of rows, or a duration."""

MAX_ROWS = 10**12
MAX_WEIGHTS = 20_000


def check_windows(
    check: Checks,
    window: Span | Sequence[Span],
    min_samples: int | None,
    center: bool,
    weights: Iterable[float] | None,
) -> list[Window]:
    """Check the arguments that need no frame."""
    spans = list(window) if _is_list(window) else [window]
    if not spans:
        raise check.error("`window` cannot be an empty list.")
    if min_samples is not None:  # no mean can be made of fewer than one value
        min_samples = max(1, check.integer("min_samples", min_samples, 0, MAX_ROWS))
    center = check.flag("center", center)
    factors = None if weights is None else _check_weights(check, weights)

    def checked(span: object) -> Window:
        if isinstance(span, np.timedelta64):  # NumPy calls it an integer
            raise check.type_error(
                f'`window` takes a duration such as "30d", not {span!r}.'
            )
        if isinstance(span, str | dt.timedelta):
            if factors is not None:
                raise check.error(f'`weights` needs a `window` of rows, not "{span}".')
            parsed = TimeWindow.parse(check, span, min_samples or 1)
            return parsed.centred(check) if center else parsed
        size = check.integer("window", span, 1, MAX_ROWS)
        if min_samples and min_samples > size:
            raise check.error(
                f"`min_samples` must be at most `window`, {size}, not {min_samples}."
            )
        if factors is not None and len(factors) != size:
            raise check.error(
                f"`weights` must be as many as `window`, {size}, not {len(factors)}."
            )
        back = size // 2 if center else size - 1
        return RowWindow(str(size), min_samples or size, back, size - 1 - back, factors)

    return [checked(span) for span in spans]


def _is_list(value: object) -> TypeGuard[Iterable[object]]:
    return isinstance(value, Iterable) and not isinstance(
        value, str | bytes | Set | Mapping
    )


def _check_weights(check: Checks, weights: object) -> Floats:
    if not _is_list(weights):
        raise check.type_error(f"`weights` must be a list of numbers, not {weights!r}.")
    numbers = [check.number("weights", weight, 0) for weight in weights]
    if len(numbers) > MAX_WEIGHTS:
        raise check.error(f"`weights` can be {MAX_WEIGHTS:,} numbers at most.")
    if not any(numbers):
        raise check.error("`weights` must have a number above 0.")
    # A power of two changes no digit, and keeps huge or tiny weights in range.
    return readonly(np.ldexp(numbers, -math.frexp(max(numbers))[1]))


@dataclass(frozen=True)
class WindowSpec:
    """What to average, over which windows, in which order, under which names."""

    check: Checks
    columns: list[str]
    windows: list[Window]
    by: list[str]
    order_by: list[str]
    names: list[str]

    @property
    def inputs(self) -> list[str]:
        """The columns that it reads."""
        return [*self.by, *self.order_by, *self.columns]

    @property
    def counts_rows(self) -> bool:
        """Whether a window is one of rows, under which no two rows may tie."""
        return any(isinstance(window, RowWindow) for window in self.windows)

    @property
    def counts_time(self) -> bool:
        """Whether a window is one of time, under which tied rows share a mean."""
        return any(isinstance(window, TimeWindow) for window in self.windows)

    def compute(self, data: Data) -> list[pl.Series]:
        """Make the new columns, in the order of `names`."""
        return self.means(data, self.arrange(data))

    def arrange(self, data: Data) -> Order:
        """Order the rows by series and time."""
        times = self._times(data) if self.order_by else None
        return arrange(len(data[self.columns[0]]), [data[k] for k in self.by], times)

    def means(self, data: Data, order: Order) -> list[pl.Series]:
        """Make the new columns."""
        if self.counts_rows and (ties := order.after_previous(np.equal)).any():
            row = int(order.all_rows()[ties.argmax()])
            fix = (
                "Drop the repeats"
                if self.by
                else "Pass `by=` if there are several series"
            )
            raise self.check.error(
                f"`order_by` repeats {self.describe(data, row)}, so a window of rows "
                f'has no one meaning. {fix}, or use a time window such as "30d".'
            )
        columns = [data[name] for name in self.columns]
        return moving_means(columns, self.windows, order, self.check.verb)

    def describe(self, data: Data, row: int) -> str:
        """Word a row's time and series for a message."""

        def values(names: list[str]) -> str:
            return ", ".join(f'"{name}" = {data[name][row]}' for name in names)

        return values(self.order_by) + f" within {values(self.by)}" * bool(self.by)

    def _times(self, data: Data) -> Ints:
        """Give integers that order the rows; for one column of times, its own."""
        keys = {
            f"_{i}": self._key(name, data[name]) for i, name in enumerate(self.order_by)
        }
        key = keys["_0"] if len(keys) == 1 else pl.DataFrame(keys).to_struct()
        return sort_keys(key)

    def _key(self, name: str, key: pl.Series) -> pl.Series:
        if (missing := missing_times(key)) is not None:
            raise self.check.error(
                f'`order_by` "{name}" is missing in row {missing.arg_max()}, so that '
                "row has no place in its series. Drop or fill such rows."
            )
        subject = f'`order_by` "{name}"'
        if isinstance(key.dtype, TEXT):
            return to_instants(self.check, subject, key)
        if key.dtype.is_integer() and pl.Date() in _time_dtypes(self.windows):
            return to_dates(self.check, subject, key)
        if key.dtype.is_integer():
            refuse_year_last(self.check, subject, key)
        if self.counts_time:
            require_known_years(self.check, subject, key)
        return key


def missing_times(key: pl.Series) -> pl.Series | None:
    """Flag the nulls and NaNs, if there are any."""
    if key.dtype.is_float():
        key = key.fill_nan(None)
    return key.is_null() if key.has_nulls() else None


def window_spec(
    check: FrameChecks,
    columns: Columns,
    windows: list[Window],
    by: Columns | None,
    order_by: Columns | None,
    name: str | None,
) -> WindowSpec:
    """Check the arguments that name columns."""
    order = check.keys("order_by", order_by)
    keys = check.keys("by", by, taken={"order_by": order})
    values = check.numeric("columns", columns, taken={"by": keys, "order_by": order})
    for key in order:
        dtype = check.schema[key]
        if dtype.is_nested() or isinstance(dtype, pl.Binary | pl.BaseExtension):
            raise check.type_error(
                f'`order_by` must be times or numbers, but "{key}" is {dtype}.'
            )
    windows = [
        window.on(_time_dtype(check, order, window))
        if isinstance(window, TimeWindow)
        else window
        for window in windows
    ]
    if len(_time_dtypes(windows)) > 1:
        raise check.error('`window` cannot mix spans such as "3i" with durations.')
    names = [f"{column}_ma{window.label}" for column in values for window in windows]
    if len(names) == 1:
        names = [check.new_name(name, names[0])]
    elif name is None:
        check.unused(
            names, "Drop or rename it, or add one column at a time with `name=`."
        )
    else:
        raise check.error(
            f"`name` is for one new column, but this adds {quoted(names)}."
        )
    return WindowSpec(Checks(check.verb), values, windows, keys, order, names)


def _time_dtypes(windows: list[Window]) -> set[pl.DataType]:
    return {window.time_dtype for window in windows if isinstance(window, TimeWindow)}


def _time_dtype(
    check: FrameChecks, order_by: list[str], window: TimeWindow
) -> pl.DataType:
    """Give the type of the times that a time window measures."""
    if len(order_by) != 1:
        raise check.error(
            f'the `window` "{window.label}" needs one column of times in `order_by`.'
        )
    dtype = check.schema[order_by[0]]
    if window.counts_integers:
        if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
            return pl.Int64()
        wanted = "integers of up to 64 bits"
    elif isinstance(dtype, pl.Datetime):
        return dtype
    elif dtype == pl.Date or dtype.is_integer():
        if re.fullmatch("[0-9]{1,2}m", window.label):
            raise check.error(
                f'the `window` "{window.label}" is in minutes, but "{order_by[0]}" has '
                f'whole days. For months, write "{window.label}o".'
            )
        return pl.Date()
    elif isinstance(dtype, (*TEXT, pl.Null)):
        return pl.Datetime("us")
    else:
        wanted = "a Date, a Datetime, YYYYMMDD integers or ISO 8601 text"
    raise check.type_error(
        f'for the `window` "{window.label}", `order_by` must be {wanted}, '
        f'but "{order_by[0]}" is {dtype}.'
    )
