"""Probes of a user's metric with made-up predictions, before anything is fitted."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.checks import Checks

Metric = Callable[[NDArray[Any], NDArray[Any]], float]


def require_an_error(check: Checks, metric: Metric, truth: NDArray[Any]) -> None:
    """Refuse a metric such as R², with which a search would seek the worst."""
    order = np.argsort(truth, axis=0, kind="stable")
    wrong = np.empty_like(truth)
    np.put_along_axis(wrong, order, np.take_along_axis(truth, order[::-1], 0), 0)
    if _probe(metric, truth, truth) > _probe(metric, truth, wrong):
        raise check.error(
            "`scoring` must give an error, but it is higher for perfect predictions "
            'than for wrong ones. Negate it, or name a scorer, such as "r2".'
        )


def refuse_probabilities(check: Checks, metric: Metric, truth: NDArray[Any]) -> None:
    """Refuse a metric that reads probabilities or ranks, since it would get labels."""
    member = truth[:, None] == np.unique(truth)
    right, wrong = (0.01 + side for side in (member, ~member))
    right, wrong = (p / p.sum(axis=1, keepdims=True) for p in (right, wrong))
    last = 1.0 * member[:, -1]
    for good, bad in [(right, wrong), (0.1 + 0.1 * last, 0.2 - 0.1 * last)]:
        value = _probe(metric, truth, good)
        # To a metric of ranks, faint scores in the right order are perfect.
        reads = good.ndim == 2 or value == _probe(metric, truth, last)
        if reads and abs(value - _probe(metric, truth, bad)) > 0:
            raise check.error(
                "`scoring` reads probabilities, but a function of (truth, predicted) "
                'is given labels. Name a scorer, such as "neg_log_loss" or "roc_auc".'
            )


def _probe(metric: Metric, truth: NDArray[Any], predicted: NDArray[Any]) -> float:
    """Give the metric's value, or NaN if it does not take such predictions."""
    try:
        with np.errstate(all="ignore"):
            return float(metric(truth.copy(), predicted.copy()))
    except Exception:
        return math.nan
