"""Windows of rows, of time and of exponential decay, and how far each reaches.

Each kind gives `first(order, place)`, the first place that any result at or after
`place` draws on, and `end(order, place)`, the place after the last that any result at
or before it does.
"""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.dates import DAY
from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.ordering import Order
from tidyverbs.timeseries.engine import clocks
from tidyverbs.timeseries.engine.durations import Duration
from tidyverbs.timeseries.kernels.bounds import LAST_DAYS, month_end_bounds, time_bounds
from tidyverbs.timeseries.kernels.sliding import Bounds

_HALF_LIVES = 80
"""After so many, a weight is far below the last bit of a Float64."""


@dataclass(frozen=True)
class RowWindow:
    """The rows from `back` before a row to `ahead` after it, which may be -1."""

    label: str
    min_samples: int
    back: int
    ahead: int
    weights: Floats | None = None
    span = None

    @property
    def size(self) -> int:
        """The number of rows in a full window."""
        return self.back + 1 + self.ahead

    @property
    def closed_left(self) -> bool:
        """Whether it stops short of its own row."""
        return self.ahead < 0

    def on(self, time_dtype: pl.DataType) -> Self:
        """Stay as it is, since rows need no times."""
        return self

    def first(self, order: Order, place: int) -> int:
        """Reach back from `place`."""
        return max(order.series_at(place)[0], place - self.back)

    def end(self, order: Order, place: int) -> int:
        """Reach ahead from `place`."""
        return min(order.series_at(place)[1], place + max(self.ahead, 0) + 1)


@dataclass(frozen=True)
class TimeWindow:
    """The times from `span` before a row's own up to it, or up to `ahead` after it."""

    label: str
    min_samples: int
    span: Duration
    ahead: Duration | None = None
    closed_left: bool = False
    time_dtype: pl.DataType = pl.Int64()  # noqa: RUF009
    """The type whose physical values the times are."""

    def centred(self) -> Self:
        """Put half of the duration on either side of each time."""
        span = self.span
        rest = span.rest + span.days % 2 * DAY
        ahead = span._replace(
            months=span.months // 2, days=span.days // 2, rest=rest // 2
        )
        return replace(self, span=ahead._replace(rest=rest - ahead.rest), ahead=ahead)

    def on(self, time_dtype: pl.DataType) -> Self:
        """Set the type of the times."""
        return replace(self, time_dtype=time_dtype)

    def opens(self, times: Ints) -> Ints:
        """Give the earliest time in the window at each of `times`."""
        span, start, length = self.span, times, self.span.nanoseconds
        if self._follows_calendar:
            start = clocks.shifted(times, self.time_dtype, -span.months, -span.days)
            length = span.rest
        ticks = (length - (not self.closed_left)) // self._tick
        if ticks < 0:
            return readonly(np.minimum(clocks.plus(start, 1), times))
        return clocks.minus(start, ticks)

    def closes(self, times: Ints) -> Ints:
        """Give the latest time in the window at each of `times`."""
        if (ahead := self.ahead) is None:
            return clocks.minus(times, 1) if self.closed_left else times
        if not self._follows_calendar:
            return clocks.plus(times, ahead.nanoseconds // self._tick)
        start = clocks.shifted(times, self.time_dtype, ahead.months, ahead.days)
        return clocks.plus(start, ahead.rest // self._tick)

    def horizon(self, times: Ints) -> Ints:
        """Give the earliest time in any window that ends at or after each of `times`.

        A later window can open earlier, when a shorter month or a change of clocks
        comes into it. The window that ends a day later shows by how much.
        """
        opens, day = self.opens(times), DAY // self._tick
        if self._follows_calendar and self.time_dtype != pl.Date:
            tomorrows = self.opens(clocks.plus(times, day))
            opens = np.minimum(opens, clocks.minus(tomorrows, day))
        if self._whole_months and self.closed_left:  # it takes in a month's end
            opens = clocks.minus(opens, LAST_DAYS * day)
        return opens

    def first(self, order: Order, place: int) -> int:
        """Reach back from `place`."""
        start = order.series_at(place)[0]
        horizon = self.horizon(order.times[place : place + 1])[0]
        return start + int(order.times[start:place].searchsorted(horizon))

    def end(self, order: Order, place: int) -> int:
        """Reach ahead from `place`."""
        later = order.times[place : order.series_at(place)[1]]
        close = later[:1] if self.ahead is None else self.closes(later[:1])
        if self.ahead is not None and self._follows_calendar:
            # An earlier window can close later, and one on month ends runs to the 31st.
            close = clocks.plus(close, 2 * LAST_DAYS * DAY // self._tick)
        return place + int(later.searchsorted(close[0], "right"))

    def bounds(self, order: Order) -> Bounds:
        """Find each place's window."""
        times, starts, groups = order.times, order.starts, None
        if self._follows_calendar and len(starts) > 3:  # a panel repeats its dates
            groups = group_ids([pl.Series(times)])
        distinct = times if groups is None else times[groups.firsts]

        def spread(values: Ints) -> Ints:
            return readonly(values if groups is None else values.take(groups.ids))

        opens = spread(self.opens(distinct))
        closes = self.closes(times) if not self.ahead else spread(self.closes(distinct))
        bounds = Bounds(np.empty_like(times), np.empty_like(times))
        time_bounds(times, opens, closes, starts, bounds)
        if self._whole_months:
            months, days_left = map(spread, clocks.months_of(distinct, self.time_dtype))
            back = self.span.months - (not self.closed_left)
            ahead = self.ahead.months if self.ahead else 0
            month_end_bounds(months, days_left, starts, back, ahead, bounds)
        return bounds

    @property
    def _whole_months(self) -> bool:
        return self.span.months > 0 and not self.span.nanoseconds

    @property
    def _follows_calendar(self) -> bool:
        """Months differ in length, and so do days where clocks change."""
        zoned = getattr(self.time_dtype, "time_zone", None) not in (None, "UTC")
        return bool(self.span.months or (self.span.days and zoned))

    @property
    def _tick(self) -> int:
        return clocks.tick(self.time_dtype)


@dataclass(frozen=True)
class HalfLife:
    """All the earlier rows, with weights that halve every `length` rows or ticks."""

    label: str
    min_samples: int
    length: float
    span: Duration | None = None
    closed_left: bool = False

    def on(self, time_dtype: pl.DataType) -> Self:
        """Count a duration in the ticks of this type."""
        if self.span is None:
            return self
        return replace(self, length=self.span.nanoseconds / clocks.tick(time_dtype))

    def first(self, order: Order, place: int) -> int:
        """Reach back from `place`, as far as the weights usually matter."""
        start = order.series_at(place)[0]
        reach = int(min(_HALF_LIVES * self.length, 2.0**63))
        if self.span is not None:
            since = clocks.minus(order.times[place : place + 1], reach)[0]
            reach = place - start - int(order.times[start:place].searchsorted(since))
        return max(start, place - reach - self.min_samples - 1)

    def end(self, order: Order, place: int) -> int:
        """Reach no further than `place`."""
        return place + 1


Window: TypeAlias = RowWindow | TimeWindow | HalfLife
