"""`regression_terms` and `regression_summary`: least squares, as tables."""

from functools import partial

from tidyverbs.core.checks import FrameChecks, Inputs
from tidyverbs.core.frames import Frame, summarise
from tidyverbs.regression.engine.spec import RegressionSpec, TableSpec
from tidyverbs.regression.engine.summary import SUMMARY, summary_table
from tidyverbs.regression.engine.terms import TERMS, terms_table


def regression_terms(
    frame: Frame,
    target: str,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    by: Inputs | None = None,
    weights: Inputs | None = None,
    intercept: bool = True,
    absorb: bool | Inputs = False,
    vcov: str = "iid",
    cluster: Inputs = (),
    hac_lags: int | None = None,
    order_by: Inputs | None = None,
    confidence: float = 0.95,
    tolerance: float = 0.0,
) -> Frame:
    """Fit by least squares, with any fixed effects, and give a row for each term.

    The default, classical errors mislead unless rows are independent and equally noisy.
    In a panel of firms or states they are often several times too small, fixed effects
    or not: pass `cluster`. For a time series pass `hac_lags`, and otherwise `vcov`.

    Gives `term, estimate, std_error, statistic, p_value, conf_low, conf_high`. The
    terms are "(Intercept)", the columns of `on`, and each factor's levels but its first
    in sorted order, named as in R. A term that the factors or earlier terms make
    redundant gets nulls. A row with a null or NaN, even in `cluster`, is left out.

    Parameters
    ----------
    target
        The numbers to explain.
    on
        Numeric terms.
    factors
        Fixed effects: categorical terms, of any type.
    by
        Fit each of these groups on its own. A key that is named like a column of the
        result becomes `by_{name}`.
    weights
        A column of weights, in proportion to the rows' precision.
    intercept
        Fit a constant too. Without it, the first factor keeps all its levels.
    absorb
        True, or some of `factors`. These are controlled for, but neither their levels
        nor the intercept are listed, so they may have any number of levels.
    vcov
        "iid" for classical errors. "hc1" allows for unequal variances, and so does
        "hc3", which is safer in small samples but takes no `factors`.
    cluster
        One or two columns, within whose values errors may be correlated in any way.
    hac_lags
        Allow for correlation over so many earlier times: Newey-West errors, or
        Driscoll-Kraay where rows share a time.
    order_by
        The times, for `hac_lags`.
    confidence
        The level of the interval.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": [13, 13, 15, 19]})
    >>> terms = frame.pipe(tv.regression_terms, "y", on="x", vcov="hc1")
    >>> terms.select("term", pl.col("estimate", "std_error").round(3))
    shape: (2, 3)
    ┌─────────────┬──────────┬───────────┐
    │ term        ┆ estimate ┆ std_error │
    │ ---         ┆ ---      ┆ ---       │
    │ str         ┆ f64      ┆ f64       │
    ╞═════════════╪══════════╪═══════════╡
    │ (Intercept) ┆ 10.0     ┆ 1.732     │
    │ x           ┆ 2.0      ┆ 0.632     │
    └─────────────┴──────────┴───────────┘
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
        cluster=cluster,
        order_by=order_by,
    )
    call = TableSpec.checked(check, spec, absorb, vcov, hac_lags, confidence)
    compute = partial(terms_table, call)
    return summarise(check.guarded(frame), spec.inputs, compute, spec.schema(TERMS))


def regression_summary(
    frame: Frame,
    target: str,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    by: Inputs | None = None,
    weights: Inputs | None = None,
    intercept: bool = True,
    absorb: bool | Inputs = False,
    vcov: str = "iid",
    cluster: Inputs = (),
    hac_lags: int | None = None,
    order_by: Inputs | None = None,
    confidence: float = 0.95,
    tolerance: float = 0.0,
) -> Frame:
    """Fit by least squares, with any fixed effects, and give a row on how well it went.

    With the default, classical errors, its test misleads unless rows are independent
    and equally noisy: in a panel, pass `cluster`. It takes the arguments of
    `regression_terms`, so that one set serves both, but has no use for `confidence`.

    Gives `n, df, sigma, r_squared, adj_r_squared, statistic, p_value`, and
    `r_squared_within`. `df` is what is left for the residuals. `r_squared` counts what
    the fixed effects explain. `r_squared_within` is the share of the rest that the
    other terms explain: within the absorbed factors, or within all if none is.

    The test is the F test, with the chosen errors, of the terms that `regression_terms`
    lists, but for the intercept and any factor that is nested in the clusters. It is
    null if the errors cannot test so many terms. With `absorb=True` it is of `on`.

    Examples
    --------
    >>> frame = pl.DataFrame({"firm": [*"aabb"], "x": [0, 1, 0, 1], "y": [0, 1, 9, 12]})
    >>> summary = frame.pipe(tv.regression_summary, "y", on="x", factors="firm")
    >>> summary.select("n", "df", pl.col("r_squared", "r_squared_within").round(2))
    shape: (1, 4)
    ┌─────┬─────┬───────────┬──────────────────┐
    │ n   ┆ df  ┆ r_squared ┆ r_squared_within │
    │ --- ┆ --- ┆ ---       ┆ ---              │
    │ i64 ┆ i64 ┆ f64       ┆ f64              │
    ╞═════╪═════╪═══════════╪══════════════════╡
    │ 4   ┆ 1   ┆ 0.99      ┆ 0.8              │
    └─────┴─────┴───────────┴──────────────────┘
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
        cluster=cluster,
        order_by=order_by,
    )
    call = TableSpec.checked(check, spec, absorb, vcov, hac_lags, confidence)
    compute = partial(summary_table, call)
    return summarise(check.guarded(frame), spec.inputs, compute, spec.schema(SUMMARY))
