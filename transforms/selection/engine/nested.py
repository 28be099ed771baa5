"""Nested cross-validation: an outer fold's errors, and its tuned baseline."""

import math

import numpy as np

from tidyverbs.selection.engine.folds import Folds
from tidyverbs.selection.engine.scorer import Scorer
from tidyverbs.selection.engine.task import Task, auto_counts


def tuned_count(task: Task) -> int:
    """Choose PLS's components on all features, from the usual counts and the user's."""
    if not task.evaluation.components:
        return 0
    counts = tuple(sorted({*auto_counts(len(task.y)), *task.evaluation.components}))
    scorer = Scorer(task.evaluated(components=counts), searching=True, pairs=0)
    return counts[scorer.score(np.arange(len(task.names), dtype=np.uint32)).candidate]


def holdout_error(
    task: Task, split: Folds, names: list[str], count: int
) -> float | None:
    """Fit some features, with `count` components if PLS, and test the held-out rows."""
    scorer = Scorer(task.evaluated(components=(count,) if count else ()), split)
    error = scorer.score(np.flatnonzero(task.mask(names)).astype(np.uint32)).error
    return None if math.isinf(error) else error
