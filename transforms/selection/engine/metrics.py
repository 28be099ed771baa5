"""A user's `scoring` as an error of pooled predictions, probed before any fit."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from tidyverbs.core.checks import Checks
from tidyverbs.selection.engine.refitting import as_decisions

Scoring: TypeAlias = Callable[..., float] | str
"""An error as a function of (truth, predicted), or a scorer or its name."""

Array: TypeAlias = NDArray[Any]


class PooledMetric(NamedTuple):
    """An error of all held-out rows together."""

    method: str
    """The estimator's method whose output it takes. Classes have a column each."""
    error: Callable[[Array, Array], float]


def checked_scoring(check: Checks, scoring: Scoring) -> Callable[..., float]:
    """Want a `Scoring`, and look up a name."""
    if isinstance(scoring, str):
        if scoring not in get_scorer_names():
            raise check.error(
                f"`scoring` is {scoring!r}, which is not among "
                "`sklearn.metrics.get_scorer_names()`."
            )
        return get_scorer(scoring)  # type: ignore[no-any-return]
    if not (takes(scoring, 2) or takes(scoring, 3)):
        raise check.type_error(
            "`scoring` must be a scikit-learn scorer or its name, or a function of "
            f"(truth, predicted) that gives an error, not {scoring!r}."
        )
    return scoring


def takes(function: Any, count: int) -> bool:
    """Say whether a function can be called with so many arguments."""
    if not callable(function):
        return False
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # a compiled function may have no signature
        pass
    return True


def pooled_metric(
    check: Checks,
    scoring: Callable[..., float],
    truth: Array,
    labels: Array | None,
    methods: list[str],
) -> PooledMetric | None:
    """Make the metric, for a model with these methods.

    A user's own function of (estimator, X, y) may look inside the estimator, so it
    cannot be pooled, and gives None.
    """
    if takes(scoring, 2):
        if labels is not None:
            _refuse_probabilities(check, scoring, truth)
        _require_an_error(check, scoring, truth)
        return PooledMetric("predict", scoring)
    if not type(scoring).__module__.startswith("sklearn."):
        return None

    def error(responses: dict[str, Array], truth: Array, asked: list[str]) -> float:
        kind = _ReplayRegressor if labels is None else _ReplayClassifier
        return -scoring(kind(responses, asked, labels), truth[:, None], truth)

    member = truth if labels is None else 1.0 * (truth[:, None] == labels)
    perfect = {name: truth if name == "predict" else member for name in methods}
    asked: list[str] = []
    try:
        error(perfect, truth, asked)
    except (ValueError, AttributeError) as failure:
        raise check.error(
            f"`scoring` does not suit this model and target: {failure}"
        ) from failure
    return PooledMetric(asked[0], lambda y, given: error({asked[0]: given}, y, []))


class _Replay(BaseEstimator):  # type: ignore[misc]
    """Stands in for an estimator, and answers a scorer with stored responses."""

    def __init__(
        self, responses: dict[str, Array], asked: list[str], classes_: Array | None
    ) -> None:
        self.responses, self.asked, self.classes_ = responses, asked, classes_

    def __getattr__(self, name: str) -> Callable[[Any], Array]:
        if name not in self.__dict__.get("responses", ()):
            raise AttributeError(name)

        def method(_: Any) -> Array:
            self.asked.append(name)
            values = self.responses[name]
            return as_decisions(values) if name == "decision_function" else values

        method.__name__ = name
        return method


class _ReplayRegressor(RegressorMixin, _Replay):  # type: ignore[misc]
    pass


class _ReplayClassifier(ClassifierMixin, _Replay):  # type: ignore[misc]
    pass


def _require_an_error(
    check: Checks, metric: Callable[..., float], truth: Array
) -> None:
    """Refuse a metric such as R², with which a search would seek the worst."""
    order = np.argsort(truth, axis=0, kind="stable")
    wrong = np.empty_like(truth)
    np.put_along_axis(wrong, order, np.take_along_axis(truth, order[::-1], 0), 0)
    if _probe(metric, truth, truth) > _probe(metric, truth, wrong):
        raise check.error(
            "`scoring` must give an error, but it is higher for perfect predictions "
            'than for wrong ones. Negate it, or name a scorer, such as "r2".'
        )


def _refuse_probabilities(
    check: Checks, metric: Callable[..., float], truth: Array
) -> None:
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


def _probe(metric: Callable[..., float], truth: Array, predicted: Array) -> float:
    """Give the metric's value, or NaN if it does not take such predictions."""
    try:
        with np.errstate(all="ignore"):
            return float(metric(truth.copy(), predicted.copy()))
    except Exception:
        return math.nan
