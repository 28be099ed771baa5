"""A chain's work budget, and the defaults that follow from it and from the data."""

import numpy as np

from tidyverbs.core.kernels.arrays import readonly
from tidyverbs.selection.engine.proposals import draws, neighbours
from tidyverbs.selection.engine.scorer import Scorer
from tidyverbs.selection.engine.spec import SearchSpec
from tidyverbs.selection.kernels.moves import SHIFT, ChainSpec

THOROUGH = 30
"""With this many steps for each unit, a chain needs no hint of which to try first."""

BUDGET = 8e9
"""The operations on lanes that a default chain may take: several seconds.

Its steps are planned for a quarter of this, as subsets may grow. A subset costs its
kernel's operations, and a refit a fixed share. The chain cools as it spends.
"""


def chain_spec(scorer: Scorer, settings: SearchSpec) -> ChainSpec:
    """Fix the units, their neighbours and the number of steps."""
    task, edges = scorer.task, settings.edges
    widths = np.diff(edges)
    unit_of = np.repeat(np.arange(len(widths)), widths)
    kept = np.zeros(len(widths), np.bool_)
    kept[unit_of[settings.keep]] = True

    free = ~kept
    if scorer.kernel is not None:
        # A constant cannot help a linear model, and is slow to score for PLS.
        useful = (
            np.add.reduceat(scorer.kernel.data.squares[: edges[-1]], edges[:-1]) > 0
        )
        useful[unit_of[settings.start or []]] = True
        if widths[useful | kept].sum() >= settings.low and len(widths) == edges[-1]:
            free &= useful

    shifts = settings.shares[SHIFT] > settings.shares[SHIFT - 1]
    near = neighbours(task.x, edges, free) if shifts else np.empty((0, 0), np.int64)
    steps = _steps(scorer, settings) if settings.steps is None else settings.steps
    guided = settings.guided and steps < THOROUGH * len(free)
    high = _high(scorer, settings)
    sizes = np.arange(high + 1.0)
    costs = scorer.kernel.operations(sizes) if scorer.kernel else 0 * sizes
    return ChainSpec(
        edges=readonly(edges),
        unit_of=readonly(unit_of),
        kept=readonly(kept),
        free=readonly(np.flatnonzero(free)),
        draws=readonly(draws(task, edges, free) if guided else np.flatnonzero(free)),
        neighbours=readonly(near),
        shares=readonly(settings.shares),
        kept_size=len(settings.keep),
        full_size=int(widths[free | kept].sum()),
        low=settings.low,
        high=high,
        penalty=settings.penalty,
        steps=steps,
        temp=settings.temp,
        tmax=settings.tmax,
        room=scorer.kernel.room(high) if scorer.kernel else 0,
        costs=readonly(costs),
        budget=BUDGET if scorer.kernel and settings.steps is None else np.inf,
        refit_cost=BUDGET / refit_steps(len(free)),
    )


def default_chains(scorer: Scorer) -> int:
    """Give the number of chains, if the user has not."""
    return 2 if scorer.kernel is None else 4


def refit_steps(units: int) -> int:
    """Give the default steps of a chain whose every subset costs a model's fits."""
    return int(np.clip(15 * units, 100, 1_500))


def _high(scorer: Scorer, settings: SearchSpec) -> int:
    """Unless asked to, do not go where a kernel has fewer rows than it needs."""
    if scorer.kernel is None or not scorer.kernel.model.needs_rank or settings.capped:
        return settings.high
    folds = scorer.folds
    rank = folds.rows - int(np.diff(folds.starts).max()) - scorer.kernel.data.classes
    needed = settings.low + 2 * (int(np.diff(settings.edges).max()) - 1)
    if rank < max(needed, len(settings.start or [])):
        return settings.high
    return min(rank, settings.high)


def _steps(scorer: Scorer, settings: SearchSpec) -> int:
    units = len(settings.edges) - 1
    if scorer.kernel is None:
        return refit_steps(units)
    width = settings.edges[-1] / units
    typical = min(settings.low + 12 * width, settings.high)
    cost = float(scorer.kernel.operations(typical)) + 3e5 * scorer.kernel.data.predicts
    return int(max(min(15 * units**1.5, BUDGET / 4 / cost), refit_steps(units)))
