"""A fit's coefficients and its summary, with t and F tests."""

import numpy as np
import polars as pl
from scipy.special import fdtrc, stdtr

from tidyverbs.core.frames import Data, Types
from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.threads import in_blocks
from tidyverbs.regression.engine.design import ModelFrame
from tidyverbs.regression.engine.dummies import with_dummies
from tidyverbs.regression.engine.spec import RegressionSpec
from tidyverbs.regression.kernels.solve import Solution

_TEST: Types = {"statistic": pl.Float64, "p_value": pl.Float64}
TERMS: Types = {
    "term": pl.String,
    "estimate": pl.Float64,
    "std_error": pl.Float64,
    **_TEST,
}
SUMMARY: Types = {
    "n": pl.Int64,
    "df": pl.Int64,
    "sigma": pl.Float64,
    "r_squared": pl.Float64,
    "adj_r_squared": pl.Float64,
    **_TEST,
}


def two_sided(t: Floats, df: Ints) -> Floats:
    """Give the p-values of t statistics."""
    p = np.empty(len(t))
    in_blocks(lambda a, b: stdtr(df[a:b], -abs(t[a:b]), out=p[a:b]), len(t), 2**16)
    return 2 * p


def terms_table(spec: RegressionSpec, data: Data, absorb: bool) -> pl.DataFrame:
    """Give the result of `regression_terms`."""
    table = ModelFrame(spec, data)
    constant = spec.intercept and not (absorb and spec.factors)
    names = ["(Intercept)", *spec.on]
    listed = np.arange(not constant, len(names))
    spec.require_height(table.group_count, len(listed))
    groups = np.arange(table.group_count).repeat(len(listed))
    columns = np.tile(listed, table.group_count)
    terms = pl.Series(names).gather(columns)

    if spec.factors and not absorb:
        table, dummies = with_dummies(table)
        spec.require_height(table.group_count, len(table.spec.on) + constant)
        columns = columns + (columns > 0) * (len(table.spec.on) - len(spec.on))
        order = np.argsort(np.append(groups, dummies.groups), kind="stable")
        groups = np.append(groups, dummies.groups)[order]
        columns = np.append(columns, dummies.columns)[order]
        terms = pl.concat([terms, dummies.terms]).gather(order)

    parts = table.design(spec.targets).fit(_coefficients)
    estimate, error, df = map(np.concatenate, zip(*parts, strict=True))
    estimate, error = estimate[groups, columns], error[groups, columns]
    t = estimate / np.where(error > 0, error, np.nan)
    figures = terms, estimate, error, t, two_sided(t, df[groups])
    return table.results(groups, TERMS, figures)


def _coefficients(solution: Solution) -> tuple[Floats, Floats, Ints]:
    """Give estimates and standard errors as (groups, columns), and each group's df."""
    relations, kept = solution.coefficients, solution.left[:, :-1]
    relations[:, :, 0] -= np.einsum("gjk,gk->gj", relations, solution.origin)
    with np.errstate(all="ignore"):
        # The controls' residuals are uncorrelated, so their variances add up.
        shares = np.where(
            kept, (_sigma(solution)[:, None] / solution.residual_norm[:, :-1]), 0
        )
        error = np.linalg.norm(relations[:, :-1, :-1] * shares[:, :, None], axis=1)
    known = np.where(kept & (solution.df > 0)[:, None], 0.0, np.nan)
    return known - relations[:, -1, :-1], known + error, solution.df


def _sigma(solution: Solution) -> Floats:
    df = np.where(solution.df > 0, solution.df, np.nan)
    # However small, a misfit that the stored numbers surely have is reported.
    length = solution.residual_norm[:, -1]
    return length * (length > solution.float64_noise) / np.sqrt(df)


def summary_table(spec: RegressionSpec, data: Data) -> pl.DataFrame:
    """Give the result of `regression_summary`."""

    def figures(solution: Solution) -> tuple[Floats | Ints, ...]:
        df, terms = solution.df, solution.rank - spec.intercept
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

    table = ModelFrame(spec, data)
    parts = table.design(spec.targets).fit(figures)
    columns = [np.concatenate(part) for part in zip(*parts, strict=True)]
    return table.results(np.arange(table.group_count), SUMMARY, columns)
