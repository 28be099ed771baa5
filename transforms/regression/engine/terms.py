"""The table of coefficients: estimates, standard errors, t tests and intervals."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from tidyverbs.core.checks import quoted
from tidyverbs.core.frames import Data, Types
from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.regression.engine.design import Design, ModelFrame
from tidyverbs.regression.engine.inference import critical_values, two_sided
from tidyverbs.regression.engine.levels import Levels
from tidyverbs.regression.engine.sandwich import Sandwich
from tidyverbs.regression.engine.scores import Influence
from tidyverbs.regression.engine.spec import MAX_COLUMNS, TableSpec
from tidyverbs.regression.kernels.solve import Solution

_FIGURES = "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"
TERMS: Types = {"term": pl.String, **dict.fromkeys(_FIGURES, pl.Float64)}


def terms_table(call: TableSpec, data: Data) -> pl.DataFrame:
    """Give the result of `regression_terms`."""
    frame = ModelFrame(call.spec, data)
    call.spec.require_height(frame.group_count, len(call.spec.on) + 1)
    return frame.tabulate(lambda part: _terms(call, part), TERMS, call.listed)


def _terms(call: TableSpec, frame: ModelFrame) -> tuple[Ints, list[Any]]:
    """Give each term's group, and the table's columns."""
    design = frame.design(call.spec.targets)
    solution, levels = design.solve(), _levels(call, design)
    estimate, weights, classical = _estimates(solution, levels)
    groups, columns, names = _layout(call, frame.group_count, levels)

    variance, df = classical * solution.sigma[:, None] ** 2, solution.df
    if not call.is_classical:
        sandwich = Sandwich(call, design, solution)
        influence = Influence(solution.basis.mT @ weights, classical)
        (variance, negative), df = _robust(sandwich, levels, influence), sandwich.df
        if negative[groups, columns].any():
            terms = names.filter(negative[groups, columns]).unique(maintain_order=True)
            warnings.warn(
                f"regression_terms: the two-way variance of {quoted(terms.to_list())} "
                "is negative, as happens with few clusters. The larger of the two "
                "one-way errors takes its place.",
                stacklevel=2,
            )

    known = (classical > 0) & (solution.df > 0)[:, None]
    estimate = np.where(known, estimate, np.nan)[groups, columns]
    error = np.sqrt(np.where(known, variance, np.nan))[groups, columns]
    t = estimate / np.where(error > 0, error, np.nan)
    margin = error * critical_values(call.confidence, df)[groups]
    p = two_sided(t, df[groups])
    return groups, [names, estimate, error, t, p, estimate - margin, estimate + margin]


def _levels(call: TableSpec, design: Design) -> Levels | None:
    if not call.listed:
        return None
    assert design.fixed_effects is not None
    spec, counts = call.spec, list(map(design.fixed_effects.count, call.listed))
    most = int(np.max(sum(counts), initial=0)) - len(counts)
    if most + len(spec.on) > MAX_COLUMNS:
        f = int(np.max(counts, axis=1).argmax())
        name = spec.factors[call.listed[f]]
        raise spec.check.error(
            f'`factors` names "{name}", whose {counts[f].max():,} levels take the fit '
            f'past {MAX_COLUMNS:,} terms. Pass `absorb="{name}"` or `absorb=True` to '
            "control for the levels without listing them."
        )
    return Levels(design, call.absorbed, np.ones(design.frame.group_count, bool))


def _estimates(
    solution: Solution, levels: Levels | None
) -> tuple[Floats, Floats, Floats]:
    """Give the estimates, their weights on the `basis`, and their classical variances.

    The last axis of each has the constant, the controls, and any listed dummies.
    """
    line, basis = solution.coefficients[:, -1], solution.basis
    estimate, weights = -line[:, :-1], basis.copy()
    estimate[:, 0] += np.einsum("gj,gj->g", line, solution.origin)
    weights[:, :, 0] -= np.einsum("gjk,gk->gj", basis, solution.origin[:, :-1])
    if levels is not None:
        listed = np.einsum("gj,gjl->gl", line[:, 1:], levels.coefficients)
        estimate = np.hstack([estimate, listed])
        weights = np.dstack([weights, -basis[:, :, 1:] @ levels.coefficients[:, :-1]])
    classical = np.einsum("gjt,gjt->gt", weights, weights)
    if levels is not None:
        own = classical[:, basis.shape[1] :]
        own[:] = (own + levels.variances) * (levels.variances > 0)
    return estimate, weights, classical


def _robust(
    sandwich: Sandwich, levels: Levels | None, influence: Influence
) -> tuple[Floats, Flags]:
    """Give the estimates' variances, and flag those that two ways made negative."""
    if levels is None:
        return sandwich.variances(influence)
    loadings, classical, _ = influence
    first = loadings.shape[1]
    found = [
        sandwich.variances(Influence(loadings[:, :, :first], classical[:, :first]))
    ]
    loadings, classical = loadings[:, :, first:], classical[:, first:]
    sandwich.add_levels(levels.codes(), levels.count)
    for block in levels.blocks():
        part = loadings[:, :, block], classical[:, block], levels.effects(block)
        found.append(sandwich.variances(Influence(*part)))
    variances, negative = zip(*found, strict=True)
    return np.hstack(variances), np.hstack(negative)


def _layout(
    call: TableSpec, count: int, levels: Levels | None
) -> tuple[Ints, Ints, pl.Series]:
    """Give the group, the column among the estimates, and the name of each term."""
    spec = call.spec
    first, skipped = len(spec.on) + 1, int(bool(call.absorbed) or not spec.intercept)
    names = pl.Series(["(Intercept)", *map(str, spec.on)])
    columns = np.tile(np.arange(skipped, first), count)
    parts: list[tuple[Any, Any, pl.Series]]
    parts = [(np.arange(count).repeat(first - skipped), columns, names.gather(columns))]
    if levels is None:
        return parts[0]
    columns[columns == 0] = first  # the constant is among the dummies
    parts += [
        (groups, first + places, terms)
        for groups, places, terms in levels.dummies.terms
    ]
    owners, places, terms = zip(*parts, strict=True)
    order = np.argsort(groups := np.concatenate(owners), kind="stable")
    return groups[order], np.concatenate(places)[order], pl.concat(terms).gather(order)
