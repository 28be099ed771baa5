"""Moving sums, means, standard deviations, extremes and z-scores."""

from collections.abc import Sequence

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame
from tidyverbs.timeseries.engine.arguments import Closed, MinSamples, Spans, Weights
from tidyverbs.timeseries.engine.spec import stats_spec


def moving_stats(
    frame: Frame,
    columns: Columns,
    *,
    stats: str | Sequence[str],
    window: Spans,
    by: Inputs | None = None,
    order_by: Inputs | None = None,
    min_samples: MinSamples | None = None,
    center: bool = False,
    closed: Closed = "right",
    weights: Weights | None = None,
    name: str | None = None,
    prefix: str = "",
) -> Frame:
    """Add statistics of the window that ends at each row, as `{column}_{stat}{window}`.

    Each is made from its own window's values alone, and keeps its digits however far
    from 0 they lie. The rows are ordered once for all the statistics and windows.

    Parameters
    ----------
    columns
        Numbers. A null is left out of its windows; a NaN makes them NaN.
    stats
        One or more of "sum", "mean", "std", "min", "max" and "zscore". The standard
        deviation divides by n - 1, so it is null for one value, and it is exactly 0 in
        a constant window. The z-score is the row's own value less the mean, over the
        deviation; it is null where the deviation is 0.
    weights
        As in `moving_average`, for "sum" and "mean" only.
    window, by, order_by, min_samples, center, closed, name, prefix
        As in `moving_average`.

    Examples
    --------
    >>> ticks = pl.DataFrame({"x": [1.0, 3.0, 5.0, 5.0, 5.0]})
    >>> ticks.pipe(tv.moving_stats, "x", stats=["min", "std", "zscore"], window=3)
    shape: (5, 4)
    ┌─────┬────────┬──────────┬───────────┐
    │ x   ┆ x_min3 ┆ x_std3   ┆ x_zscore3 │
    │ --- ┆ ---    ┆ ---      ┆ ---       │
    │ f64 ┆ f64    ┆ f64      ┆ f64       │
    ╞═════╪════════╪══════════╪═══════════╡
    │ 1.0 ┆ null   ┆ null     ┆ null      │
    │ 3.0 ┆ null   ┆ null     ┆ null      │
    │ 5.0 ┆ 1.0    ┆ 2.0      ┆ 1.0       │
    │ 5.0 ┆ 3.0    ┆ 1.154701 ┆ 0.57735   │
    │ 5.0 ┆ 5.0    ┆ 0.0      ┆ null      │
    └─────┴────────┴──────────┴───────────┘
    """
    check = FrameChecks("moving_stats", frame)
    spec = stats_spec(
        check,
        columns,
        stats=stats,
        window=window,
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
