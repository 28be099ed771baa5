"""A chain's work budget, and the defaults that follow from it and from the data."""

import numpy as np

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

MEMBER_BUDGET = BUDGET / 64
FEWEST_MEMBER_STEPS = 40

GUIDE = 0.5
"""The weight that a classifier's surrogate has at first, beside the error's 1."""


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
        if widths[useful | kept].sum() >= settings.low and not settings.banded:
            free &= useful

    shifts = settings.shares[SHIFT] > settings.shares[SHIFT - 1]
    near = neighbours(task.x, edges, free) if shifts else np.empty((0, 0), np.int64)
    steps = _steps(scorer, settings) if settings.steps is None else settings.steps
    guided = settings.guided and steps < THOROUGH * len(free)
    high = _high(scorer, settings)
    sizes = np.arange(high + 1.0)
    costs = scorer.kernel.costs(sizes) if scorer.kernel else 0 * sizes
    # A classifier's surrogate always favours more features, so it gets no overrun.
    budget = BUDGET / 4 if task.evaluation.classifies else BUDGET
    fewest = refit_steps(len(free))
    if settings.short:
        budget, fewest = MEMBER_BUDGET, FEWEST_MEMBER_STEPS
    return ChainSpec(
        edges=edges,
        unit_of=unit_of,
        kept=kept,
        free=np.flatnonzero(free),
        draws=draws(task, edges, free) if guided else np.flatnonzero(free),
        neighbours=near,
        shares=settings.shares,
        kept_size=len(settings.keep),
        full_size=int(widths[free | kept].sum()),
        low=settings.low,
        high=high,
        penalty=settings.penalty,
        # A member is kept for its predictions, which a wider margin improves.
        blend=1.0 * settings.short,
        guide=0.0 if settings.short or settings.temp else GUIDE,
        steps=steps,
        temp=settings.temp,
        tmax=settings.tmax,
        shuns=not settings.banded,
        room=scorer.kernel.room(high) if scorer.kernel else 0,
        costs=costs,
        budget=budget if scorer.kernel and settings.steps is None else np.inf,
        refit_cost=budget / fewest,
    )


def default_chains(scorer: Scorer, settings: SearchSpec) -> int:
    """Give the number of chains, if the user has not."""
    return 1 if settings.short else 2 if scorer.kernel is None else 4


def refit_steps(units: int) -> int:
    """Give the default steps of a chain whose every subset costs a model's fits."""
    return int(np.clip(15 * units, 100, 1_500))


def member_steps(settings: SearchSpec, *, kernel: bool) -> int:
    """Give the default steps of a member. More would fit more of its folds' luck."""
    units = len(settings.edges) - 1
    if settings.banded:
        return min(4 * units, 10**6 if kernel else 100)
    return max(min(6 * units, 10**6 if kernel else 200), 60)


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
    if settings.short:
        return member_steps(settings, kernel=scorer.kernel is not None)
    if scorer.kernel is None:
        return refit_steps(units)
    width = settings.edges[-1] / units
    typical = min(settings.low + 12 * width, settings.high)
    cost = float(scorer.kernel.costs(typical))
    return int(max(min(15 * units**1.5, BUDGET / 4 / cost), refit_steps(units)))
