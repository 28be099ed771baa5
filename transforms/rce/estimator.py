"""The RCE classifier for scikit-learn."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from tidyverbs.core.arrays import Floats
from tidyverbs.core.checks import Checks, FrameChecks, quoted
from tidyverbs.core.frames import collected, spare_name
from tidyverbs.rce.classify import Model
from tidyverbs.rce.footprints import RULES
from tidyverbs.rce.prototypes import add_prototypes, prune_prototypes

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
        y = y if y is None else _whole_labels(check, y, label)
        X, y = validate_data(self, _in_memory(X), y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._answers()

        features = self._features()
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
        model = Model(prototypes, _NAME)
        if model.features != self._features():
            raise Checks(_NAME).error(
                f"`prototypes_` must have the features {quoted(self._features())}, "
                f"not {quoted(model.features)}."
            )
        if model.classes.to_list() != self.classes_.tolist():
            self.classes_ = model.classes.to_numpy()
        self._footprints, self._prototypes = model.footprints, collected(prototypes)

    def _features(self) -> list[str]:
        default = [f"x{i}" for i in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", default))

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's class or, if it is undecided, any `reject_label`."""
        points = self._points(X)
        if self.reject_label is None:
            places = self._footprints.choose(points).verdicts
        else:
            rule = Checks(_NAME).choice("rule", self.rule, RULES)
            verdicts = self._footprints.decide(points, rule).verdicts
            places = np.minimum(verdicts, len(self.classes_))
        return self._answers()[places]

    def predict_proba(self, X: Any) -> Floats:
        """Give each class's share of a row's hits. These rank; they are not calibrated.

        Where classes tie for the most hits, be it none, they share one more hit, and
        the one with the nearest footprint takes a double share.
        """
        points = self._points(X)
        hits, chosen = self._footprints.choose(points)
        shares = (hits == hits.max(axis=0)).astype(np.float64)
        tied = shares.sum(axis=0) > 1
        shares[chosen, np.arange(len(points))] = 2
        weights = hits + tied * shares / shares.sum(axis=0)
        weights += weights.sum(axis=0) == 0  # a lone class that has no hit
        return np.ascontiguousarray((weights / weights.sum(axis=0)).T)

    def _points(self, X: Any) -> Floats:
        check_is_fitted(self, "_prototypes")
        names = list(getattr(self, "feature_names_in_", ()))
        if names and hasattr(X, "iloc") and list(getattr(X, "columns", ())) == names:
            # scikit-learn takes a millisecond to find nothing wrong with pandas.
            values = X.to_numpy()
            if values.dtype.kind in "fiu" and len(values) and np.isfinite(values).all():
                return np.asarray(values, np.float64)
        points: Floats = validate_data(
            self, _in_memory(X), dtype=np.float64, reset=False
        )
        return points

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


def _in_memory(X: Any) -> Any:
    return X.collect() if isinstance(X, pl.LazyFrame) else X


def _whole_labels(check: Checks, y: Any, name: str) -> NDArray[Any]:
    """Refuse a missing label, which scikit-learn would meet as a failure to sort."""
    labels: NDArray[Any] = column_or_1d(y, warn=True)
    if labels.dtype == object:
        missing = np.asarray(pa.array(labels, from_pandas=True).is_null())
        if missing.any():
            raise check.error(
                f'the label "{name}" is missing in row {missing.argmax()}.'
            )
    return labels
