"""A fit's terms and its summary, as R's `summary(lm())` prints them."""

import numpy as np
import polars as pl
from scipy.special import fdtrc

from tidyverbs.core.arrays import Floats, Ints
from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Data, Frame, Types, summarise
from tidyverbs.regression.dummies import with_dummies
from tidyverbs.regression.fitting import Table
from tidyverbs.regression.models import Model
from tidyverbs.regression.results import results, two_sided
from tidyverbs.regression.solutions import Solution

_TEST: Types = {"statistic": pl.Float64, "p_value": pl.Float64}
_TERMS: Types = {
    "term": pl.String,
    "estimate": pl.Float64,
    "std_error": pl.Float64,
    **_TEST,
}
_SUMMARY: Types = {
    "n": pl.Int64,
    "df": pl.Int64,
    "sigma": pl.Float64,
    "r_squared": pl.Float64,
    "adj_r_squared": pl.Float64,
    **_TEST,
}


def regression_terms(
    frame: Frame,
    target: str,
    *,
    on: Columns = (),
    factors: Columns = (),
    by: Columns | None = None,
    weights: str | None = None,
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
    model = _model(check, target, on, factors, by, weights, intercept, tolerance)
    absorb = check.flag("absorb", absorb)
    schema = model.schema(_TERMS)
    frame = check.guarded(frame)
    return summarise(frame, model.inputs, lambda d: _terms(model, d, absorb), schema)


def regression_summary(
    frame: Frame,
    target: str,
    *,
    on: Columns = (),
    factors: Columns = (),
    by: Columns | None = None,
    weights: str | None = None,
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
    model = _model(check, target, on, factors, by, weights, intercept, tolerance)
    schema = model.schema(_SUMMARY)
    frame = check.guarded(frame)
    return summarise(frame, model.inputs, lambda d: _summary(model, d), schema)


def _model(
    check: FrameChecks,
    target: str,
    on: Columns,
    factors: Columns,
    by: Columns | None,
    weights: str | None,
    intercept: bool,
    tolerance: float,
) -> Model:
    return Model.checked(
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


def _terms(model: Model, data: Data, absorb: bool) -> pl.DataFrame:
    table = Table(model, data)
    constant = model.intercept and not (absorb and model.factors)
    names = ["(Intercept)", *model.on]
    listed = np.arange(not constant, len(names))
    model.require_height(table.group_count, len(listed))
    groups = np.arange(table.group_count).repeat(len(listed))
    columns = np.tile(listed, table.group_count)
    terms = pl.Series(names).gather(columns)

    if model.factors and not absorb:
        table, dummies = with_dummies(table)
        model.require_height(table.group_count, len(table.model.on) + constant)
        columns = columns + (columns > 0) * (len(table.model.on) - len(model.on))
        order = np.argsort(np.append(groups, dummies.groups), kind="stable")
        groups = np.append(groups, dummies.groups)[order]
        columns = np.append(columns, dummies.columns)[order]
        terms = pl.concat([terms, dummies.terms]).gather(order)

    parts = table.design(model.targets).fit(_coefficients)
    estimate, error, df = map(np.concatenate, zip(*parts, strict=True))
    estimate, error = estimate[groups, columns], error[groups, columns]
    t = estimate / np.where(error > 0, error, np.nan)
    figures = terms, estimate, error, t, two_sided(t, df[groups])
    return results(model, table.keys(), groups, _TERMS, figures)


def _coefficients(solution: Solution) -> tuple[Floats, Floats, Ints]:
    """Give estimates and standard errors as (groups, columns), and each group's df."""
    relations, kept = solution.relations, solution.left[:, :-1]
    relations[:, :, 0] -= np.einsum("gjk,gk->gj", relations, solution.origin)
    with np.errstate(all="ignore"):
        # The controls' residuals are uncorrelated, so their variances add up.
        shares = np.where(
            kept, (_sigma(solution)[:, None] / solution.length[:, :-1]), 0
        )
        error = np.linalg.norm(relations[:, :-1, :-1] * shares[:, :, None], axis=1)
    known = np.where(kept & (solution.df > 0)[:, None], 0.0, np.nan)
    return known - relations[:, -1, :-1], known + error, solution.df


def _sigma(solution: Solution) -> Floats:
    df = np.where(solution.df > 0, solution.df, np.nan)
    # However small, a misfit that the stored numbers surely have is reported.
    length = solution.length[:, -1]
    return length * (length > solution.float64_noise) / np.sqrt(df)


def _summary(model: Model, data: Data) -> pl.DataFrame:
    def figures(solution: Solution) -> tuple[Floats | Ints, ...]:
        df, terms = solution.df, solution.rank - model.intercept
        sigma, spread = _sigma(solution), solution.spread[:, -1]
        with np.errstate(all="ignore"):
            varies = spread > solution.roundoff[:, -1]
            unexplained = np.where(varies, df * (sigma / spread) ** 2, np.nan)
            unexplained = np.minimum(
                np.where(terms, unexplained, np.sign(unexplained)), 1
            )
            adjusted = 1 - unexplained * (df + terms) / df
            f = (1 - unexplained) / terms / (unexplained / df)
        return (
            solution.n,
            df,
            sigma,
            1 - unexplained,
            adjusted,
            f,
            fdtrc(terms, df, f),
        )

    table = Table(model, data)
    parts = table.design(model.targets).fit(figures)
    columns = [np.concatenate(part) for part in zip(*parts, strict=True)]
    return results(model, table.keys(), np.arange(table.group_count), _SUMMARY, columns)
