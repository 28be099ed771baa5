"""Simple, weighted and exponential moving averages."""

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame
from tidyverbs.timeseries.engine.arguments import (
    Closed,
    HalfLives,
    MinSamples,
    Spans,
    Weights,
)
from tidyverbs.timeseries.engine.spec import average_spec


def moving_average(
    frame: Frame,
    columns: Columns,
    *,
    window: Spans | None = None,
    half_life: HalfLives | None = None,
    by: Inputs | None = None,
    order_by: Inputs | None = None,
    min_samples: MinSamples | None = None,
    center: bool = False,
    closed: Closed = "right",
    weights: Weights | None = None,
    name: str | None = None,
    prefix: str = "",
) -> Frame:
    """Add the mean of the window that ends at each row, or an exponential average.

    Each mean is made from its own window's values alone: a spike, a NaN or an infinity
    leaves no trace once it is outside, and zeros average to exactly 0. Without a list
    of weights, a long window costs no more than a short one. Rows keep their order.

    Parameters
    ----------
    columns
        Numbers to average. A null is left out of its windows; a NaN makes them NaN.
    window
        A number of rows; or a duration such as "30d", "1h30m" or "3mo", which holds the
        times after `t - window` up to `t`, so that tied times share a mean; or a list.
        On month-end rows, k months hold k rows.
    half_life
        In place of `window`: average all the rows so far, with weights that halve over
        this many rows or this duration, as pandas' `ewm(adjust=True)` does; or a list.
        A null carries the mean on, and a NaN or an infinity spoils its own row only.
    by
        Start afresh in each of these groups.
    order_by
        What "before" means: times, numbers or ISO 8601 text, with no nulls. By default,
        the order of the rows. Where rows are counted it cannot repeat within a group.
    min_samples
        A window with fewer values that are not null gives null. By default, the whole
        of a window of rows, and otherwise 1. A list has a number for each window.
    center
        Put each row in the middle of its window. An even window of rows has one more
        row before it than after. A duration holds the times after `t - window / 2` up
        to `t + window / 2`, as in pandas; it cannot be an odd number of months.
    closed
        With "left", use only the past: the `window` rows before this one, or the times
        from `t - window` up to but not including `t`.
    weights
        A column of weights, such as a volume; or a list with one for each row of the
        window, oldest first. None may be negative. The weights of null and absent rows
        are left out of the divisor.
    name
        The new column, if there is only one. By default, `{column}_ma{window}` or
        `{column}_ema{half_life}`.
    prefix
        Put before each default name.

    Examples
    --------
    >>> prices = pl.DataFrame({"price": [1.0, 1e17, 1.0, 2.0, 3.0]})
    >>> prices.pipe(tv.moving_average, "price", window=2)["price_ma2"].to_list()
    [None, 5e+16, 5e+16, 1.5, 2.5]

    >>> panel = pl.DataFrame(
    ...     {
    ...         "ticker": ["A", "B", "A", "A"],
    ...         "date": ["2024-01-09", "2024-01-02", "2024-01-02", "2024-01-03"],
    ...         "price": [60, 1, 10, 20],
    ...     }
    ... )
    >>> panel.pipe(
    ...     tv.moving_average, "price", window="1w", by="ticker", order_by="date"
    ... )["price_ma1w"].to_list()
    [40.0, 1.0, 10.0, 15.0]

    >>> steps = pl.DataFrame({"x": [0, 6, None]})
    >>> steps.pipe(tv.moving_average, "x", half_life=1)["x_ema1"].round(9).to_list()
    [0.0, 4.0, 4.0]
    """
    check = FrameChecks("moving_average", frame)
    spec = average_spec(
        check,
        columns,
        window=window,
        half_life=half_life,
        by=by,
        order_by=order_by,
        min_samples=min_samples,
        center=center,
        closed=closed,
        weights=weights,
        name=name,
        prefix=prefix,
    )
    return spec.add_to(check.guarded(frame))
