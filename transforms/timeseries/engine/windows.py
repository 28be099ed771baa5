"""Windows of rows and of time: how far each reaches, and its sums."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.dates import DAY, NANOSECONDS
from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.ordering import Order
from tidyverbs.timeseries.engine import clocks
from tidyverbs.timeseries.kernels import sliding

_MONTHS = {"y": 12, "q": 3, "mo": 1}
_TERM = "([0-9]{1,19})(ns|us|ms|mo|[smhdwqy])"
_MAX_YEARS = 500


class Summer(NamedTuple):
    """What a window can do once it has been laid over some ordered rows."""

    sums: Callable[[Floats], Floats]
    sizes: Callable[[], Floats]
    """Count the rows in each window."""
    weighted_sums: Callable[[Floats], Floats] | None = None


@dataclass(frozen=True)
class RowWindow:
    """A row, with `back` rows before it and `ahead` after it."""

    label: str
    min_samples: int
    back: int
    ahead: int
    weights: Floats | None

    @property
    def size(self) -> int:
        """The number of rows in a full window."""
        return self.back + 1 + self.ahead

    def first(self, order: Order, place: int) -> int:
        """Find the first place in any window at or after `place`."""
        return max(order.series_at(place)[0], place - self.back)

    def end(self, order: Order, place: int) -> int:
        """Find the place after the last in the window at `place`."""
        return min(order.series_at(place)[1], place + self.ahead + 1)

    def over(self, order: Order) -> Summer:
        """Lay the window over some rows."""
        starts, weights = order.starts, self.weights

        def plain(values: Floats) -> Floats:
            totals = np.zeros(len(values))
            sliding.row_sums(values, starts, self.back, self.ahead, totals)
            return totals

        def sizes() -> Floats:
            counts = np.full(starts[-1], float(self.size))
            sliding.row_counts(starts, self.back, self.ahead, counts)
            return counts

        if weights is None:
            return Summer(plain, sizes)

        def weighted(values: Floats) -> Floats:
            totals = np.zeros(len(values))
            sliding.weighted_sums(values, starts, self.back, weights, totals)
            return totals

        return Summer(plain, sizes, weighted)


@dataclass(frozen=True)
class TimeWindow:
    """The times after a row's own less a duration, up to its own or as far ahead."""

    label: str
    min_samples: int
    months: int = 0
    days: int = 0
    rest: int = 0
    """Nanoseconds, or for a window such as "3i" the integer itself."""
    ahead: int | None = None
    """If it is centred, what it has in place of `rest` on the later side."""
    time_dtype: pl.DataType = pl.Int64()  # noqa: RUF009
    """The type whose physical values the times are."""

    @classmethod
    def parse(cls, check: Checks, window: str | dt.timedelta, min_samples: int) -> Self:
        """Read a duration in Polars' notation."""
        text = _notation(check, window) if isinstance(window, dt.timedelta) else window
        if re.fullmatch("0*[1-9][0-9]{0,17}i", text):
            return cls(text, min_samples, rest=int(text[:-1]))
        terms = [(int(count), unit) for count, unit in re.findall(_TERM, text)]
        if not re.fullmatch(f"({_TERM})+", text) or not any(n for n, _ in terms):
            raise check.error(
                '`window` must be a row count or a duration above 0, such as "30d", '
                f'"1h30m" or "3mo", not "{text}".'
            )
        months = sum(n * _MONTHS.get(unit, 0) for n, unit in terms)
        days = sum(n * NANOSECONDS[u] // DAY for n, u in terms if u in ("w", "d"))
        rest = sum(n * NANOSECONDS.get(u, 0) for n, u in terms) - days * DAY
        if months / 12 + (days + rest / DAY) / 365.25 > _MAX_YEARS:
            raise check.error(
                f'`window` can be {_MAX_YEARS} years at most, not "{text}".'
            )
        return cls(text, min_samples, months, days, rest)

    @property
    def counts_integers(self) -> bool:
        """Whether it is a window such as "3i", which an integer column orders."""
        return self.label.endswith("i")

    def centred(self, check: Checks) -> Self:
        """Put half of the duration on either side of each time."""
        if self.months % 2:
            raise check.error(
                f'`center` cannot halve "{self.label}", an odd number of months. '
                'Give the `window` in days, such as "91d" for "3mo".'
            )
        rest = self.rest + self.days % 2 * DAY
        months, days, ahead = self.months // 2, self.days // 2, rest // 2
        return replace(self, months=months, days=days, rest=rest - ahead, ahead=ahead)

    def on(self, time_dtype: pl.DataType) -> Self:
        """Set the type of the times."""
        return replace(self, time_dtype=time_dtype)

    def opens(self, times: Ints) -> Ints:
        """Give the earliest time in the window at each of `times`."""
        if not self._follows_calendar:
            return self._earlier(times, self.days * DAY + self.rest)
        shifted = clocks.shifted(times, self.time_dtype, -self.months, -self.days)
        return readonly(np.minimum(self._earlier(shifted, self.rest), times))

    def closes(self, times: Ints) -> Ints:
        """Give the latest time in the window at each of `times`."""
        if self.ahead is None:
            return times
        if not self._follows_calendar:
            return self._later(times, self.days * DAY + self.ahead)
        shifted = clocks.shifted(times, self.time_dtype, self.months, self.days)
        return self._later(shifted, self.ahead)

    def horizon(self, times: Ints) -> Ints:
        """Give the earliest time in any window that ends at or after each of `times`.

        A later window can open earlier, when a shorter month or a change of clocks
        comes into it. The window that ends a day later shows by how much.
        """
        if not self._follows_calendar or self.time_dtype == pl.Date:
            return self.opens(times)
        tomorrow = np.maximum(times + DAY // self._tick, times)
        day_earlier = self._earlier(self.opens(tomorrow), DAY) - 1
        return np.minimum(self.opens(times), day_earlier)

    def first(self, order: Order, place: int) -> int:
        """Find the first place in any window at or after `place`."""
        start = order.series_at(place)[0]
        horizon = self.horizon(order.times[place : place + 1])[0]
        return start + int(order.times[start:place].searchsorted(horizon))

    def end(self, order: Order, place: int) -> int:
        """Find a place after the last in any window at or before `place`."""
        later = order.times[place : order.series_at(place)[1]]
        close = self.closes(later[:1])
        if self.ahead is not None and self._follows_calendar:
            # An earlier window can close later, and one on month ends runs to the 31st.
            close = self._later(close, 12 * DAY)
        return place + int(later.searchsorted(close[0], "right"))

    def over(self, order: Order) -> Summer:
        """Lay the window over some rows."""
        count = len(order.times)
        lefts, rights = np.empty(count, np.int64), np.empty(count, np.int64)
        times, starts = order.times, order.starts
        distinct, spread = times, frozen
        if self._follows_calendar and len(starts) > 3:  # a panel repeats its dates
            groups = group_ids([pl.Series(times)])
            distinct = times[groups.firsts]

            def spread(values: Ints) -> Ints:
                return readonly(values.take(groups.ids))

        opens = spread(self.opens(distinct))
        closes = times if self.ahead is None else spread(self.closes(distinct))
        sliding.time_bounds(times, opens, closes, starts, lefts, rights)
        if self.months and not self.days and not self.rest:
            months, days_left = map(spread, clocks.months_of(distinct, self.time_dtype))
            ahead = 0 if self.ahead is None else self.months
            sliding.month_end_bounds(
                months, days_left, starts, self.months - 1, ahead, lefts, rights
            )

        def plain(values: Floats) -> Floats:
            totals = np.empty(count)
            sliding.bounded_sums(values, lefts, rights, np.empty(count + 1), totals)
            return totals

        return Summer(plain, lambda: np.subtract(rights, lefts, dtype=np.float64))

    @property
    def _follows_calendar(self) -> bool:
        """Months differ in length, and so do days where clocks change."""
        zoned = getattr(self.time_dtype, "time_zone", None) not in (None, "UTC")
        return bool(self.months or (self.days and zoned))

    @property
    def _tick(self) -> int:
        return clocks.tick(self.time_dtype)

    def _later(self, times: Ints, nanoseconds: int) -> Ints:
        """Give the last tick up to each time plus a span, stopping at the latest."""
        return clocks.plus(times, nanoseconds // self._tick)

    def _earlier(self, times: Ints, nanoseconds: int) -> Ints:
        """Give the first tick after each time less a span, stopping at the earliest."""
        ticks = -(-nanoseconds // self._tick) - 1
        return clocks.plus(times, 1) if ticks < 0 else clocks.minus(times, ticks)


Window: TypeAlias = RowWindow | TimeWindow


def _notation(check: Checks, span: dt.timedelta) -> str:
    if span <= dt.timedelta(0):
        raise check.error(f"`window` must be above 0, not {span!r}.")
    minutes, seconds = divmod(span.seconds, 60)
    terms = {"d": span.days, "h": minutes // 60, "m": minutes % 60, "s": seconds}
    terms["us"] = span.microseconds
    return "".join(f"{count}{unit}" for unit, count in terms.items() if count)
