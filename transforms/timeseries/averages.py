"""The moving average of a whole frame."""

from collections.abc import Iterable, Sequence

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Frame, add_columns
from tidyverbs.timeseries.engine.spec import Span, check_windows, window_spec


def moving_average(
    frame: Frame,
    columns: Columns,
    *,
    window: Span | Sequence[Span],
    by: Columns | None = None,
    order_by: Columns | None = None,
    min_samples: int | None = None,
    center: bool = False,
    weights: Iterable[float] | None = None,
    name: str | None = None,
) -> Frame:
    """Add the mean of the window that ends at each row.

    Each mean is made from its own window's values alone: a spike, a NaN or an infinity
    leaves no trace once it is outside, and zeros average to exactly 0. Without weights,
    a long window costs no more than a short one. Rows keep their number and order.

    Parameters
    ----------
    columns
        Numbers to average. A null is left out of its windows; a NaN makes them NaN.
    window
        A number of rows; or a duration such as "30d", "1h30m" or "3mo", which holds the
        times after `t - window` up to `t`, so that tied times share a mean; or a list.
    by
        Start afresh in each of these groups.
    order_by
        What "before" means: times, numbers or ISO 8601 text, with no nulls. By default,
        the order of the rows. Under a window of rows it cannot repeat within a group.
    min_samples
        A window with fewer values that are not null gives null. By default, the whole
        of a window of rows, and 1 for a duration.
    center
        Put each row in the middle of its window. An even window of rows has one more
        row before it than after. A duration holds the times after `t - window / 2` up
        to `t + window / 2`, as in pandas; it cannot be an odd number of months.
    weights
        A weight of 0 or more for each row of the window, oldest first. The weights of
        null and absent rows are left out of the divisor.
    name
        The new column, if there is only one. By default, `{column}_ma{window}`.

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
    """
    check = FrameChecks("moving_average", frame)
    windows = check_windows(check, window, min_samples, center, weights)
    spec = window_spec(check, columns, windows, by, order_by, name)
    outputs = dict.fromkeys(spec.names, pl.Float64)
    return add_columns(check.guarded(frame), spec.inputs, spec.compute, outputs)
