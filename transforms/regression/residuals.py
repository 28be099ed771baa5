"""`residualize`: what least squares leaves of columns."""

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame, add_columns
from tidyverbs.regression.engine.residuals import residual_names, residuals
from tidyverbs.regression.engine.spec import RegressionSpec


def residualize(
    frame: Frame,
    columns: Columns,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    by: Inputs | None = None,
    weights: Inputs | None = None,
    intercept: bool = True,
    tolerance: float = 0.0,
    name: str | None = None,
    prefix: str = "",
) -> Frame:
    """Add the residuals of each column's least-squares fit, as `{column}_resid`.

    A row with a null or NaN gets null, and so does a group with no degrees of freedom
    left. Constant or redundant controls change nothing, nor do units and offsets.

    Parameters
    ----------
    columns
        Numbers to residualize. Each is fitted on the rows that it has.
    on
        Numeric controls.
    factors
        Fixed effects: categories of any type, with any number of levels.
    by
        Fit each of these groups on its own.
    weights
        A column of weights. A row of weight 0 gets a residual, but has no say.
    intercept
        Fit a constant too. A factor always brings one.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.
    name
        The new column, when there is one. It may replace a column.
    prefix
        Text to put before the names of the new columns.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1, 2, None, 3, 4], "y": [13, 13, 19, 15, 19]})
    >>> frame.pipe(tv.residualize, "y", on="x")["y_resid"].round(9).to_list()
    [1.0, -1.0, None, -1.0, 1.0]
    """
    check = FrameChecks("residualize", frame)
    spec = RegressionSpec.checked(
        check,
        "columns",
        columns,
        on=on,
        factors=factors,
        by=by,
        weights=weights,
        intercept=intercept,
        tolerance=tolerance,
    )
    outputs = dict.fromkeys(
        residual_names(check, spec.targets, name, prefix), pl.Float64
    )
    frame = check.guarded(frame)
    return add_columns(frame, spec.inputs, lambda d: residuals(spec, d), outputs)
