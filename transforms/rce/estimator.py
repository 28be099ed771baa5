"""The RCE classifier for scikit-learn."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from tidyverbs.core.checks import Checks, FrameChecks, quoted
from tidyverbs.core.estimators import (
    feature_matrix,
    feature_names,
    one_column,
    require_complete,
)
from tidyverbs.core.frames import collected, spare_name
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.rce.engine.index import RULES, PrototypeIndex
from tidyverbs.rce.engine.radii import add_prototypes
from tidyverbs.rce.prune import prune_prototypes

_NAME = "RCEClassifier"
_ADDED = ("lambda", "prototype")


class RCEClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classify rows by the footprints of training rows that they lie in.

    Each training row's footprint reaches the nearest row of another class. Distances
    are Euclidean, so put a scaler before this in a pipeline.

    Parameters
    ----------
    lambda_max
        The largest radius. A small one leaves more rows unknown.
    epsilon
        A margin taken off each radius.
    rule
        Which rows are undecided. With "vote", those with no hit or a tie for the most
        hits; with "exclusive", also those hit by more than one class.
    prune
        Keep only the footprints that `prune_prototypes` keeps.
    reject_label
        What `predict` gives an undecided row: text for text labels, a number for
        numbers. By default such a row gets the class with the most hits or, among
        equals, the one whose footprint is nearest.

    Attributes
    ----------
    prototypes_
        The frame that `with_lambda_radii` gives, for `rce_classify` and the plots.
    classes_, n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> X, y = [[0], [1], [4], [5]], ["ok", "ok", "bad", "bad"]
    >>> tv.RCEClassifier().fit(X, y).predict([[0.5], [50]]).tolist()
    ['ok', 'bad']
    >>> tv.RCEClassifier(reject_label="?").fit(X, y).predict([[0.5], [50]]).tolist()
    ['ok', '?']
    """

    def __init__(
        self,
        lambda_max: float = math.inf,
        epsilon: float = 0.0,
        rule: str = "vote",
        prune: bool = False,
        reject_label: str | float | None = None,
    ) -> None:
        self.lambda_max = lambda_max
        self.epsilon = epsilon
        self.rule = rule
        self.prune = prune
        self.reject_label = reject_label

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the prototypes, and index them."""
        self.__dict__.pop("_prototypes", None)  # a failed fit leaves no earlier one
        check = Checks(_NAME)
        check.choice("rule", self.rule, RULES)
        prune = check.flag("prune", self.prune)
        name = getattr(y, "name", None)
        label = name if isinstance(name, str) and name else "y"
        X = feature_matrix(check, self, X, reset=True)
        y = one_column(check, "y", y, len(X))
        require_complete(check, label, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._answers()

        features = feature_names(self)
        if label in features:
            label = spare_name(features)
        plain = self.classes_.tolist() if y.dtype == object else self.classes_
        columns = dict(zip(features, X.T, strict=True))
        train = pl.DataFrame(columns | {label: pl.Series(plain).gather(codes)})
        # A column with one of the added names gives way; it stays in the struct.
        prefix = spare_name(
            name.removesuffix(n) for name in train.columns for n in _ADDED
        )
        check = FrameChecks(_NAME, train)
        prototypes = (
            add_prototypes(
                check, train, features, label, self.lambda_max, self.epsilon, prefix
            )
            .drop(_ADDED, strict=False)
            .rename({prefix + name: name for name in _ADDED})
        )
        self.prototypes_ = prune_prototypes(prototypes) if prune else prototypes
        return self

    @property
    def prototypes_(self) -> pl.DataFrame:
        """The frame that the model predicts by. Assign an edited one to change it."""
        return self._prototypes.clone()

    @prototypes_.setter
    def prototypes_(self, prototypes: pl.DataFrame) -> None:
        model = PrototypeIndex(prototypes, _NAME)
        if model.features != feature_names(self):
            raise Checks(_NAME).error(
                f"`prototypes_` must have the features {quoted(feature_names(self))}, "
                f"not {quoted(model.features)}."
            )
        if model.classes.to_list() != self.classes_.tolist():
            self.classes_ = model.classes.to_numpy()
        self._index, self._prototypes = model, collected(prototypes)

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's class or, if it is undecided, any `reject_label`."""
        points = self._points(X)
        if self.reject_label is None:
            places = self._index.choose(points).decisions
        else:
            rule = Checks(_NAME).choice("rule", self.rule, RULES)
            decisions = self._index.decide(points, rule).decisions
            places = np.minimum(decisions, len(self.classes_))
        return self._answers()[places]

    def predict_proba(self, X: Any) -> Floats:
        """Give each class's share of a row's hits. These rank; they are not calibrated.

        Where classes tie for the most hits, be it none, they share one more hit, and
        the one with the nearest footprint takes a double share.
        """
        points = self._points(X)
        hits, chosen = self._index.choose(points)
        shares = (hits == hits.max(axis=0)).astype(np.float64)
        tied = shares.sum(axis=0) > 1
        shares[chosen, np.arange(len(points))] = 2
        weights = hits + tied * shares / shares.sum(axis=0)
        weights += weights.sum(axis=0) == 0  # a lone class that has no hit
        return np.ascontiguousarray((weights / weights.sum(axis=0)).T)

    def _points(self, X: Any) -> Floats:
        check_is_fitted(self, "_prototypes")
        return feature_matrix(Checks(_NAME), self, X, reset=False)

    def _answers(self) -> NDArray[Any]:
        """List the classes and then the reject label, in a type that holds them all."""
        classes: NDArray[Any] = self.classes_
        if self.reject_label is None:
            return classes
        check, answers = Checks(_NAME), [*classes.tolist(), self.reject_label]
        if isinstance(answers[0], str):
            check.text("reject_label", self.reject_label)
        else:
            check.number("reject_label", self.reject_label)
        if self.reject_label in answers[:-1]:
            raise check.error(f"`reject_label` {self.reject_label!r} is also a class.")
        typed = np.array(answers)
        return typed if typed.tolist() == answers else np.array(answers, object)


def reject_scorer(cost: float = 0.25) -> Callable[[Any, Any, Any], float]:
    """Make a `scoring=` for scikit-learn that charges less for a reject than an error.

    The score is 1 less the mean loss: 0 for a right answer, 1 for a wrong one, and
    `cost` for any answer that is none of the estimator's classes.

    Parameters
    ----------
    cost
        From 0 to 1. A reject pays where the chance of being wrong is above it. At 1
        the score is the accuracy.

    Examples
    --------
    >>> model = tv.RCEClassifier(reject_label=-1).fit([[0], [4]], [0, 1])
    >>> tv.reject_scorer(cost=0.2)(model, [[-1], [50]], [0, 1])
    0.9
    """
    cost = Checks("reject_scorer").number("cost", cost, 0, 1)
    return functools.partial(_score_with_rejects, cost=cost)


def _score_with_rejects(estimator: Any, X: Any, y: Any, *, cost: float) -> float:
    answers = estimator.predict(X)
    rejected = ~np.isin(answers, estimator.classes_)
    return float(accuracy_score(y, answers) + (1 - cost) * rejected.mean())
