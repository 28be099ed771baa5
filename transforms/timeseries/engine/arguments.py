"""Checks of the moving verbs' arguments that need no frame."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Literal, TypeAlias, TypeGuard

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, quoted
from tidyverbs.core.kernels.arrays import Floats, readonly
from tidyverbs.timeseries.engine.durations import (
    Duration,
    parse_duration,
    require_fixed,
)
from tidyverbs.timeseries.engine.statistics import STATS, WEIGHTED_STATS
from tidyverbs.timeseries.engine.windows import HalfLife, RowWindow, TimeWindow, Window

Span: TypeAlias = int | str | dt.timedelta
"""A number of rows, or a duration."""
Spans: TypeAlias = Span | Sequence[Span]
HalfLives: TypeAlias = Span | float | Sequence[Span | float]
MinSamples: TypeAlias = int | Sequence[int | None]
Closed: TypeAlias = Literal["right", "left"]
Weights: TypeAlias = Iterable[float] | str | pl.Expr
"""A weight for each row of a window, or a column with one for each row of the frame."""

MAX_ROWS = 10**12
MAX_WEIGHTS = 20_000


def check_windows(
    check: Checks,
    *,
    window: Spans | None = None,
    half_life: HalfLives | None = None,
    min_samples: MinSamples | None = None,
    center: bool = False,
    closed: Closed = "right",
    weights: Weights | None = None,
) -> list[Window]:
    """Make the windows, or the half-lives that take their place."""
    if window is None and half_life is None:
        raise check.type_error("it needs a `window`, or for an average a `half_life`.")
    if window is not None and half_life is not None:
        raise check.error("`half_life` takes the place of `window`: pass one of them.")
    center = check.flag("center", center)
    left = check.choice("closed", closed, ["right", "left"]) == "left"
    if center and (left or half_life is not None):
        other = '`closed="left"`' if left else "`half_life`"
        raise check.error(f"`center` looks ahead, so it cannot go with {other}.")
    lags = None
    if weights is not None and weights_column(weights) is None:
        lags = _check_weights(check, weights)

    arg = "window" if half_life is None else "half_life"
    spans = _as_list(window if half_life is None else half_life)
    if not spans:
        raise check.error(f"`{arg}` cannot be an empty list.")
    windows: list[Window] = []
    for span, least in zip(spans, _min_samples(check, min_samples, spans), strict=True):
        if isinstance(span, np.timedelta64):  # NumPy calls it an integer
            raise check.type_error(
                f'`{arg}` takes a duration such as "30d", not {span!r}.'
            )
        timed = isinstance(span, str | dt.timedelta)
        if lags is not None and (timed or half_life is not None):
            raise check.error(
                f'`weights` needs a `window` of rows, not the `{arg}` "{span}", unless '
                "it names a column."
            )
        if half_life is not None:
            windows.append(_half_life(check, span, least or 1, left))
        elif timed:
            windows.append(_time_window(check, span, least or 1, center, left))
        else:
            windows.append(_row_window(check, span, least, center, left, lags))
    return windows


def weights_column(weights: Weights | None) -> str | pl.Expr | None:
    """Give `weights` if it stands for a column."""
    return weights if isinstance(weights, str | pl.Expr) else None


def check_stats(check: Checks, stats: object, *, weighted: bool) -> list[str]:
    """Want one or more names of statistics."""
    names = [check.choice("stats", stat, STATS) for stat in _as_list(stats)]
    if not names:
        raise check.error("`stats` cannot be an empty list.")
    if weighted and (others := [name for name in names if name not in WEIGHTED_STATS]):
        raise check.error(
            f"`weights` are for {quoted(WEIGHTED_STATS)}, not for {quoted(others)}."
        )
    return names


def check_lateness(check: Checks, lateness: object) -> Duration:
    """Want a duration of fixed length, which may be 0."""
    if not isinstance(lateness, str | dt.timedelta):
        raise check.type_error(
            '`lateness` must be a duration such as "10m", or "3i" where times are '
            f"plain integers, not {lateness!r}."
        )
    span = parse_duration(check, "lateness", lateness, may_be_zero=True)
    return require_fixed(check, span)


def is_list(value: object) -> TypeGuard[Iterable[Any]]:
    """Tell an ordered collection from a single value."""
    return isinstance(value, Iterable) and not isinstance(
        value, str | bytes | Set | Mapping
    )


def _as_list(value: object) -> list[Any]:
    return list(value) if is_list(value) else [value]


def _min_samples(check: Checks, value: object, spans: list[Any]) -> list[int | None]:
    values = list(value) if is_list(value) else [value] * len(spans)
    if len(values) != len(spans):
        raise check.error(
            f"`min_samples` must be one number, or one for each of the {len(spans)} "
            f"windows, not {len(values)}."
        )
    return [  # nothing can be made of fewer than one value
        None if least is None else check.integer("min_samples", least, 0, MAX_ROWS) or 1
        for least in values
    ]


def _row_window(
    check: Checks,
    span: object,
    least: int | None,
    center: bool,
    left: bool,
    weights: Floats | None,
) -> RowWindow:
    size = check.integer("window", span, 1, MAX_ROWS)
    if least and least > size:
        raise check.error(
            f"`min_samples` must be at most `window`, {size}, not {least}."
        )
    if weights is not None and len(weights) != size:
        raise check.error(
            f"`weights` must be as many as `window`, {size}, not {len(weights)}."
        )
    back = size // 2 if center else size - 1 + left
    return RowWindow(str(size), least or size, back, size - 1 - back, weights)


def _time_window(
    check: Checks, text: str | dt.timedelta, least: int, center: bool, left: bool
) -> TimeWindow:
    span = parse_duration(check, "window", text)
    if center and span.months % 2:
        raise check.error(
            f'`center` cannot halve "{span.label}", an odd number of months. '
            'Give the `window` in days, such as "91d" for "3mo".'
        )
    window = TimeWindow(span.label, least, span, closed_left=left)
    return window.centred() if center else window


def _half_life(check: Checks, value: object, least: int, left: bool) -> HalfLife:
    if isinstance(value, str | dt.timedelta):
        span = require_fixed(check, parse_duration(check, "half_life", value))
        return HalfLife(span.label, least, span.nanoseconds, span, left)
    rows = check.positive("half_life", value)
    return HalfLife(repr(rows).removesuffix(".0"), least, rows, None, left)


def _check_weights(check: Checks, weights: object) -> Floats:
    if not is_list(weights):
        raise check.type_error(
            f"`weights` must be a list of numbers or a column, not {weights!r}."
        )
    numbers = [check.number("weights", weight, 0) for weight in weights]
    if len(numbers) > MAX_WEIGHTS:
        raise check.error(
            f"`weights` can be {MAX_WEIGHTS:,} numbers at most. For a weight for each "
            "row of the frame, name their column."
        )
    if not any(numbers):
        raise check.error("`weights` must have a number above 0.")
    return readonly(np.array(numbers))
