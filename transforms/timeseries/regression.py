"""Rolling ordinary least squares."""

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame
from tidyverbs.timeseries.engine.arguments import Closed, Span
from tidyverbs.timeseries.engine.spec import regression_spec


def moving_regression(
    frame: Frame,
    target: Columns,
    *,
    on: Inputs,
    window: Span,
    intercept: bool = True,
    by: Inputs | None = None,
    order_by: Inputs | None = None,
    min_samples: int | None = None,
    center: bool = False,
    closed: Closed = "right",
    prefix: str = "",
) -> Frame:
    """Add the least-squares fit of `target` in the window that ends at each row.

    The new columns are `intercept`, a `beta_{control}` for each control, `r_squared`,
    and `resid`, the row's own residual. Each fit is made from its own window's rows
    alone, so a bad tick leaves no trace once it is outside.

    A fit uses the complete rows, those with no null or NaN; an infinity makes it NaN.
    It is null where the window cannot determine a slope: with too few rows, or with a
    control that is constant or a combination of the others. `r_squared` is also null
    for a constant target, and `resid` in a row that is not complete.

    Parameters
    ----------
    target
        The column to explain.
    on
        The controls: up to 32 numeric columns or expressions.
    window
        A number of rows, or a duration, as in `moving_average`.
    intercept
        If false, fit through the origin. There is then no `intercept` column, and
        `r_squared` is measured from 0, as in R.
    min_samples
        A window with fewer complete rows gives nulls. By default, the whole of a window
        of rows.
    closed
        With "left", fit on earlier rows only, so that `resid` is a forecast's error.
    by, order_by, center, prefix
        As in `moving_average`.

    Examples
    --------
    >>> days = pl.DataFrame({"mkt": [1, 2, 3, 3, 3], "ret": [3, 5, 7, 8, 9]})
    >>> fits = days.pipe(tv.moving_regression, "ret", on="mkt", window=3)
    >>> fits["beta_mkt"].round(9).to_list()
    [None, None, 2.0, 2.5, None]
    """
    check = FrameChecks("moving_regression", frame)
    spec = regression_spec(
        check,
        target,
        on=on,
        window=window,
        intercept=intercept,
        by=by,
        order_by=order_by,
        min_samples=min_samples,
        center=center,
        closed=closed,
        prefix=prefix,
    )
    return spec.add_to(check.guarded(frame))
