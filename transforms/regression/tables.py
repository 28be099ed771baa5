"""A fit's terms and its summary, as R's `summary(lm())` prints them."""

from tidyverbs.core.checks import FrameChecks, Inputs
from tidyverbs.core.frames import Frame, summarise
from tidyverbs.regression.engine.spec import RegressionSpec
from tidyverbs.regression.engine.tables import (
    SUMMARY,
    TERMS,
    summary_table,
    terms_table,
)


def regression_terms(
    frame: Frame,
    target: str,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    by: Inputs | None = None,
    weights: Inputs | None = None,
    intercept: bool = True,
    absorb: bool = False,
    tolerance: float = 0.0,
) -> Frame:
    """Fit by least squares, and give `term, estimate, std_error, statistic, p_value`.

    The terms are "(Intercept)", the columns of `on`, and each factor's levels but its
    first in sorted order, named as in R. A term that the factors or earlier terms make
    redundant gets nulls. Rows with a null or NaN are left out.

    Parameters
    ----------
    target
        The numbers to explain.
    on
        Numeric terms.
    factors
        Categorical terms, of any type.
    by
        Fit each of these groups on its own.
    weights
        A column of weights, in proportion to the rows' precision.
    intercept
        Fit a constant too. Without it, the first factor keeps all its levels.
    absorb
        Control for the factors, but list neither their levels nor the intercept. They
        may then have any number of levels.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": [13, 13, 15, 19]})
    >>> terms = frame.pipe(tv.regression_terms, "y", on="x")
    >>> terms.select("term", pl.col("estimate", "std_error").round(3)).rows()
    [('(Intercept)', 10.0, 1.732), ('x', 2.0, 0.632)]
    """
    check = FrameChecks("regression_terms", frame)
    spec = RegressionSpec.checked(
        check,
        "target",
        check.column("target", target),
        on=on,
        factors=factors,
        by=by,
        weights=weights,
        intercept=intercept,
        tolerance=tolerance,
    )
    absorb = check.flag("absorb", absorb)
    schema = spec.schema(TERMS)
    frame = check.guarded(frame)
    return summarise(frame, spec.inputs, lambda d: terms_table(spec, d, absorb), schema)


def regression_summary(
    frame: Frame,
    target: str,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    by: Inputs | None = None,
    weights: Inputs | None = None,
    intercept: bool = True,
    tolerance: float = 0.0,
) -> Frame:
    """Fit by least squares, and give a row on how well that went.

    Gives `n, df, sigma, r_squared, adj_r_squared, statistic, p_value`. `df` is what is
    left for the residuals, and the test is the F test of all terms but the intercept.

    Parameters
    ----------
    target
        The numbers to explain.
    on
        Numeric terms.
    factors
        Categorical terms, of any type and with any number of levels.
    by
        Give a row for each of these groups.
    weights
        A column of weights, in proportion to the rows' precision.
    intercept
        Fit a constant too. Without it, R-squared is measured from zero, as in R.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": [13, 13, 15, 19]})
    >>> summary = frame.pipe(tv.regression_summary, "y", on="x")
    >>> summary.select("n", "df", pl.col("r_squared", "statistic").round(3)).row(0)
    (4, 2, 0.833, 10.0)
    """
    check = FrameChecks("regression_summary", frame)
    spec = RegressionSpec.checked(
        check,
        "target",
        check.column("target", target),
        on=on,
        factors=factors,
        by=by,
        weights=weights,
        intercept=intercept,
        tolerance=tolerance,
    )
    schema = spec.schema(SUMMARY)
    frame = check.guarded(frame)
    return summarise(frame, spec.inputs, lambda d: summary_table(spec, d), schema)
