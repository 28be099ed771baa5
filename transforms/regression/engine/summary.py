"""The summary of a fit: R-squared, overall and within, and the F or Wald test."""

import warnings
from typing import Any

import numpy as np
import polars as pl
from scipy.special import fdtrc

from tidyverbs.core.frames import Data, Types
from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.regression.engine.blocks import window
from tidyverbs.regression.engine.clusters import patterns
from tidyverbs.regression.engine.design import Design, ModelFrame
from tidyverbs.regression.engine.levels import Levels
from tidyverbs.regression.engine.sandwich import Sandwich
from tidyverbs.regression.engine.scores import Influence
from tidyverbs.regression.engine.spec import MAX_COLUMNS, TableSpec
from tidyverbs.regression.kernels.solve import Solution

SUMMARY: Types = {
    **dict.fromkeys(["n", "df"], pl.Int64),
    **dict.fromkeys(["sigma", "r_squared", "adj_r_squared"], pl.Float64),
    **dict.fromkeys(["statistic", "p_value", "r_squared_within"], pl.Float64),
}


def summary_table(call: TableSpec, data: Data) -> pl.DataFrame:
    """Give the result of `regression_summary`."""
    listed = [] if call.is_classical else call.listed
    frame = ModelFrame(call.spec, data)
    return frame.tabulate(lambda part: _summary(call, part), SUMMARY, listed)


@np.errstate(all="ignore")
def _summary(call: TableSpec, frame: ModelFrame) -> tuple[Ints, list[Any]]:
    design = frame.design(call.spec.targets)
    solution = design.solve()
    df, sigma, terms = solution.df, solution.sigma, solution.rank - call.spec.intercept

    def unexplained(norm: Floats, terms: Ints) -> Floats:
        """Give the share of a spread that so many terms leave."""
        share = np.where(
            norm > solution.roundoff[:, -1], df * (sigma / norm) ** 2, np.nan
        )
        return np.minimum(np.where(terms, share, np.sign(share)), 1)

    overall = unexplained(solution.spread[:, -1], terms)
    adjusted = 1 - overall * (df + terms) / df
    within, share = np.full(len(df), np.nan), overall
    if design.fixed_effects is not None:
        norm, rank = _within(call, design)
        within = unexplained(norm, solution.rank - rank)
        if call.absorbed:
            share, terms = within, solution.rank - rank
    f, test_df = (1 - share) / terms / (share / df), df
    if not call.is_classical:
        sandwich = Sandwich(call, design, solution)
        wald, terms = _wald(call, design, solution, sandwich)
        f, test_df = np.where(sigma > 0, wald / terms, f), sandwich.df
    p = fdtrc(terms, test_df, f)
    columns = [solution.n, df, sigma, 1 - overall, adjusted, f, p, 1 - within]
    return np.arange(len(df)), columns


def _within(call: TableSpec, design: Design) -> tuple[Floats, Ints]:
    """Give the norm that the absorbed factors, or else all, leave, and their rank."""
    effects, target = design.fixed_effects, design.sample.columns[-1]
    assert effects is not None
    if call.absorbed and call.listed:
        effects = effects.subset(call.absorbed)
        target = window(design.frame.columns(design.targets)[-1])
        [target] = effects.demean([target]).columns
    squares = np.where(effects.weights > 0, effects.weights * window(target) ** 2, 0.0)
    return np.sqrt(design.frame.group_sums(squares)), effects.rank


def _wald(
    call: TableSpec, design: Design, solution: Solution, sandwich: Sandwich
) -> tuple[Floats, Ints]:
    """Test the controls and the listed levels, and count them.

    A factor that is nested in the clusters cannot be tested, so it counts as absorbed.
    """
    wald, terms = np.full(len(solution.n), np.nan), solution.rank - call.spec.intercept
    absorbed, replaced = sandwich.nested.copy(), np.zeros(len(wald), bool)
    absorbed[:, call.absorbed] = True
    for factors, groups in patterns(absorbed):
        levels, effects = None, design.fixed_effects
        if factors and effects:
            terms[groups] = (solution.rank - effects.subset(factors).rank)[groups]
        if effects and len(factors) < len(effects.factors):
            listed = (f for f in range(len(effects.factors)) if f not in factors)
            few = sum(effects.count(f) - 1 for f in listed) <= MAX_COLUMNS
            if not (groups := groups & few & (terms <= sandwich.most_tested)).any():
                continue
            levels = Levels(design, factors, groups)
        found, flags = _wald_of(solution, sandwich, levels)
        wald[groups], replaced[groups] = found[groups], flags[groups]
    if replaced.any():
        warnings.warn(
            "regression_summary: the two-way covariance is not positive definite, as "
            "happens with few clusters. The weaker one-way test takes its place.",
            stacklevel=2,
        )
    return wald, terms


def _wald_of(
    solution: Solution, sandwich: Sandwich, levels: Levels | None
) -> tuple[Floats, Flags]:
    """Test in an orthonormal basis of the controls, so that collinearity costs nothing.

    The levels' coefficients without the controls are 0 under the same hypothesis.
    """
    controls = solution.coefficients[:, 1:-1, 1:-1]
    slopes = -solution.coefficients[:, -1, 1:-1, None]
    estimates = np.linalg.solve(controls.mT, slopes)[:, :, 0].astype(float)
    estimates *= solution.residual_norm[:, 1:-1]
    loadings = solution.basis.mT[:, :, 1:]
    classical = solution.left[:, 1:-1].astype(float)
    if levels is None:
        return sandwich.wald(estimates, Influence(loadings, classical))
    tested = slice(int(levels.dummies.has_constant), None)
    listed = levels.coefficients[:, -1, tested]
    influence = Influence(
        np.pad(loadings, ((0, 0), (0, 0), (0, listed.shape[1]))),
        np.hstack([classical, levels.variances[:, tested]]),
        levels.effects(tested, after=estimates.shape[1]),
    )
    sandwich.add_levels(levels.codes(), levels.count)
    return sandwich.wald(np.hstack([estimates, listed]), influence)
