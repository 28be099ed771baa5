"""The checked call of a moving verb, which the stream and Spark share with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks, Inputs, quoted
from tidyverbs.core.dates import order_columns, order_key, require_known_years, to_dates
from tidyverbs.core.frames import Data, Frame, add_columns
from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.ordering import Order, arrange, sort_keys
from tidyverbs.timeseries.engine import stacking
from tidyverbs.timeseries.engine.analysis import Analysis, slide
from tidyverbs.timeseries.engine.arguments import (
    Weights,
    check_stats,
    check_windows,
    is_list,
    weights_column,
)
from tidyverbs.timeseries.engine.durations import Duration, measured_dtype
from tidyverbs.timeseries.engine.exponential import exponential_averages
from tidyverbs.timeseries.engine.least_squares import MAX_CONTROLS, Regression
from tidyverbs.timeseries.engine.statistics import ColumnStats
from tidyverbs.timeseries.engine.windows import HalfLife, Window


@dataclass(frozen=True)
class WindowSpec:
    """What to work out, over which windows, in which order, under which names."""

    check: Checks
    windows: list[Window]
    by: list[str]
    order_by: list[str]
    time_dtype: pl.DataType | None
    """The type whose physical values durations measure, if there are any."""
    analyses: Sequence[Analysis] = ()
    names: Sequence[str] = ()
    weights: str | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that it does arithmetic on."""
        return list(dict.fromkeys(n for one in self.analyses for n in one.inputs))

    @property
    def inputs(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys([*self.by, *self.order_by, *self.columns]))

    @property
    def counts_rows(self) -> bool:
        """Whether a window is in rows, under which no two rows may tie."""
        return any(window.span is None for window in self.windows)

    @property
    def counts_time(self) -> bool:
        """Whether a window is in time, under which rows may tie."""
        return any(window.span is not None for window in self.windows)

    @property
    def closed_left(self) -> bool:
        """Whether each window stops short of its own row."""
        return self.windows[0].closed_left

    @property
    def shares_ties(self) -> bool:
        """Whether a result depends on the other rows of its own time."""
        return self.counts_time and not self.closed_left

    @property
    def half_lives(self) -> list[HalfLife]:
        """The windows, if they are half-lives."""
        return [window for window in self.windows if isinstance(window, HalfLife)]

    def add_to(self, frame: Frame) -> Frame:
        """Add the new columns."""
        outputs = dict.fromkeys(self.names, pl.Float64)
        return add_columns(frame, self.inputs, self.compute, outputs)

    def compute(self, data: Data) -> list[pl.Series]:
        """Make the new columns, in the order of `names`."""
        order = self.arrange(data)
        self.validate(data, order)
        columns = [each for each in self.analyses if isinstance(each, ColumnStats)]
        count = int(order.starts[-1])
        if len(columns) < 2 or not 0 < count <= stacking.MAX_STACKED_ROWS:
            return self.results(data, order)
        whole, data = stacking.stacked(data, columns)
        order = stacking.repeated(order, len(columns), timed=self.counts_time)
        results = replace(self, analyses=[whole]).results(data, order)
        return stacking.unstacked(results, count)

    def arrange(self, data: Data) -> Order:
        """Order the rows by series and time."""
        times = self.times(data) if self.order_by else None
        return arrange(len(data[self.columns[0]]), [data[k] for k in self.by], times)

    def times(self, data: Data) -> Ints:
        """Give integers that order the rows; for one column of times, its ticks."""
        return sort_keys(*(self._key(name, data[name]) for name in self.order_by))

    def validate(self, data: Data, order: Order) -> None:
        """Refuse a negative weight, and a time that repeats where rows are counted."""
        if self.counts_rows and (ties := order.after_previous(np.equal)).any():
            row = int(order.all_rows()[ties.argmax()])
            fix = "Drop the repeats"
            if not self.by:
                fix = "Pass `by=` if there are several series"
            raise self.check.error(
                f"`order_by` repeats {self.describe(data, row)}, so a window of rows "
                f'has no one meaning. {fix}, or use a time window such as "30d".'
            )
        if self.weights is not None:
            weights = data[self.weights]
            if (negative := weights.cast(pl.Float64) < 0).any():
                row = int(negative.arg_true()[0])
                raise self.check.error(
                    f'`weights` must be at least 0, but "{self.weights}" is '
                    f"{weights[row]} in {self.describe(data, row) or f'row {row}'}."
                )

    def results(
        self, data: Data, order: Order, states: Floats | None = None
    ) -> list[pl.Series]:
        """Make the new columns of ordered rows. Half-lives go on from `states`."""
        verb = self.check.verb
        if self.half_lives:
            columns = [analysis.inputs for analysis in self.analyses]
            return exponential_averages(
                columns, self.half_lives, data, order, verb, states
            )
        windows = [w for w in self.windows if not isinstance(w, HalfLife)]
        return slide(self.analyses, windows, data, order, verb)

    def describe(self, data: Data, row: int) -> str:
        """Word a row's time and series for a message, if rows have times."""

        def values(names: list[str]) -> str:
            return ", ".join(f'"{name}" = {data[name][row]}' for name in names)

        within = f" within {values(self.by)}" * bool(self.by and self.order_by)
        return values(self.order_by) + within

    def _key(self, name: str, key: pl.Series) -> pl.Series:
        if (missing := missing_times(key)) is not None:
            raise self.check.error(
                f'`order_by` "{name}" is missing in row {missing.arg_max()}, so that '
                "row has no place in its series. Drop or fill such rows."
            )
        subject = f'`order_by` "{name}"'
        if key.dtype.is_integer() and self.time_dtype == pl.Date:
            return to_dates(self.check, subject, key)
        if self.time_dtype is not None:
            require_known_years(self.check, subject, key)
        return order_key(self.check, name, key)


def missing_times(key: pl.Series) -> pl.Series | None:
    """Flag the nulls and NaNs, if there are any."""
    if key.dtype.is_float():
        key = key.fill_nan(None)
    return key.is_null() if key.has_nulls() else None


@dataclass(frozen=True)
class ColumnRequest:
    """A call for statistics of columns, checked as far as it can be with no frame."""

    columns: Columns
    windows: list[Window]
    stats: list[str] | None
    """None is `moving_average`'s mean, which has names of its own."""
    by: Inputs | None
    order_by: Inputs | None
    weights: str | pl.Expr | None
    name: str | None
    prefix: str

    @classmethod
    def checked(
        cls,
        check: Checks,
        columns: Columns,
        *,
        stats: str | Sequence[str] | None = None,
        by: Inputs | None = None,
        order_by: Inputs | None = None,
        weights: Weights | None = None,
        name: str | None = None,
        prefix: str = "",
        **options: Any,
    ) -> "ColumnRequest":
        """Take a verb's arguments. The `options` are those of `check_windows`."""
        windows = check_windows(check, weights=weights, **options)
        if stats is not None:
            if isinstance(windows[0], HalfLife):
                raise check.error("`stats` need a `window`, not a `half_life`.")
            stats = check_stats(check, stats, weighted=weights is not None)
        if check.text("prefix", prefix) and name is not None:
            raise check.error("`name` is the whole name, so it takes no `prefix`.")
        column = weights_column(weights)
        return cls(columns, windows, stats, by, order_by, column, name, prefix)

    def spec(self, check: FrameChecks, lateness: Duration | None = None) -> WindowSpec:
        """Check the arguments that name columns."""
        spec = _ordered(check, self.windows, self.by, self.order_by, lateness)
        taken: dict[str, Any] = {"by": spec.by, "order_by": spec.order_by}
        weights = None
        if self.weights is not None:
            taken["weights"] = weights = check.numeric_column("weights", self.weights)
            if not _has_selector(self.columns):  # a column may weigh itself
                del taken["weights"]
        columns = check.numeric("columns", self.columns, taken=taken)
        tags = self.stats or ["ema" if spec.half_lives else "ma"]
        names = [
            f"{column}_{tag}{window.label}"
            for column in columns
            for tag in tags
            for window in spec.windows
        ]
        stats = self.stats or ["mean"]
        analyses = [ColumnStats(column, stats, weights) for column in columns]
        names = self._named(check, names)
        return replace(spec, analyses=analyses, names=names, weights=weights)

    def _named(self, check: FrameChecks, defaults: list[str]) -> list[str]:
        if len(defaults) == 1 and not self.prefix:
            return [check.new_name(self.name, defaults[0])]
        if self.name is not None:
            raise check.error(
                f"`name` is for one new column, but this adds {quoted(defaults)}. "
                "Pass `prefix=`."
            )
        return check.new_names(self.prefix, defaults)


def average_spec(check: FrameChecks, columns: Columns, **options: Any) -> WindowSpec:
    """Check a call of `moving_average`."""
    return ColumnRequest.checked(check, columns, **options).spec(check)


def stats_spec(
    check: FrameChecks, columns: Columns, *, stats: str | Sequence[str], **options: Any
) -> WindowSpec:
    """Check a call of `moving_stats`."""
    return average_spec(
        check, columns, stats=check_stats(check, stats, weighted=False), **options
    )


def regression_spec(
    check: FrameChecks,
    target: Columns,
    *,
    on: Inputs,
    intercept: bool = True,
    by: Inputs | None = None,
    order_by: Inputs | None = None,
    prefix: str = "",
    **options: Any,
) -> WindowSpec:
    """Check a call of `moving_regression`."""
    if is_list(options["window"]):
        raise check.type_error(
            "`window` must be one window. For several, make a call with a `prefix=` "
            "for each."
        )
    spec = _ordered(check, check_windows(check, **options), by, order_by)
    taken: dict[str, Any] = {"by": spec.by, "order_by": spec.order_by}
    taken["target"] = y = check.numeric_column("target", target, taken=taken)
    if not _has_selector(on):  # time is a control when a trend is fitted
        del taken["order_by"]
    controls = check.numeric("on", on, taken=taken)
    if len(controls) > MAX_CONTROLS:
        raise check.error(
            f"`on` can be {MAX_CONTROLS} columns at most, not {len(controls)}."
        )
    intercept = check.flag("intercept", intercept)
    names = ["intercept"] * intercept + [f"beta_{name}" for name in controls]
    names = check.new_names(prefix, [*names, "r_squared", "resid"])
    epsilons = [_EPSILONS.get(check.schema[name], 2.0**-52) for name in controls]
    analysis = Regression(y, controls, intercept, epsilons)
    return replace(spec, analyses=[analysis], names=names)


_EPSILONS: dict[pl.DataType, float] = {pl.Float16(): 2.0**-10, pl.Float32(): 2.0**-23}


def _has_selector(columns: object) -> bool:
    """A selector skips the columns that have another role, but a name is meant."""
    parts = columns if is_list(columns) else [columns]
    return any(map(pl.selectors.is_selector, parts))


def _ordered(
    check: FrameChecks,
    windows: list[Window],
    by: Inputs | None,
    order_by: Inputs | None,
    lateness: Duration | None = None,
) -> WindowSpec:
    """Check the series and their order, and fit the windows to the type of time."""
    order = order_columns(check, order_by)
    keys = check.keys("by", by, taken={"order_by": order})
    spans = [span for span in (*(w.span for w in windows), lateness) if span]
    dtypes = [measured_dtype(check, order, span) for span in spans]
    if len(set(dtypes)) > 1:
        args = " and ".join(dict.fromkeys(f"`{span.arg}`" for span in spans))
        raise check.error(f'{args} cannot mix spans such as "3i" with durations.')
    if dtypes:
        windows = [window.on(dtypes[0]) for window in windows]
    return WindowSpec(
        Checks(check.verb), windows, keys, order, next(iter(dtypes), None)
    )
