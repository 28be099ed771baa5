"""The RCE classifiers for scikit-learn."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, Self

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
from tidyverbs.core.kernels.arrays import Floats, readonly
from tidyverbs.rce.engine.evidence import Ranking, probabilities
from tidyverbs.rce.engine.index import PrototypeIndex
from tidyverbs.rce.engine.prototypes import RULES, STORED
from tidyverbs.rce.engine.radii import RadiusSpec
from tidyverbs.rce.engine.spec import Examples, Footprints, PrototypeSpec
from tidyverbs.rce.engine.tuning import TuningSpec
from tidyverbs.rce.prune import prune_prototypes


class _PrototypeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """All that the two classifiers do once they have prototypes."""

    reject_label: str | float | None

    @property
    def prototypes_(self) -> pl.DataFrame:
        """The frame that the model predicts by. Assign an edited one to change it."""
        return self._prototypes.clone()

    @prototypes_.setter
    def prototypes_(self, prototypes: pl.DataFrame) -> None:
        index = PrototypeIndex(prototypes, type(self).__name__)
        if index.features != feature_names(self):
            raise self._check.error(
                f"`prototypes_` must have the features {quoted(feature_names(self))}, "
                f"not {quoted(index.features)}."
            )
        if index.classes.to_list() != self.classes_.tolist():
            self.classes_: NDArray[Any] = index.classes.to_numpy()
        self._index, self._prototypes = index, collected(prototypes)

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's class or, if it is undecided, any `reject_label`."""
        points, rule = self._points(X), self._rule()
        if self.reject_label is None:
            self._refuse_silent_threshold(self._index.settings.min_margin)
            places = self._index.choose(points, rule).decisions
        else:
            decisions = self._index.decide(points, rule).decisions
            places = np.minimum(decisions, len(self.classes_))
        return self._answers()[places]

    def predict_proba(self, X: Any) -> Floats:
        """Give each class's share of a row's hits, after additive smoothing.

        Few hits give shares that are nearly even, and no hit gives even ones, but for a
        trace that marks the nearest footprint. They rank rows, and are not calibrated.
        """
        points, rule = self._points(X), self._rule()
        hits, chosen, _ = self._index.choose(points, rule)
        return probabilities(hits, chosen, soft=rule == "soft")

    def decision_function(self, X: Any) -> Floats:
        """Give each class's `predict_proba` less the best of the others'.

        With two classes, it is one number for each row: that of the second class.
        """
        shares = self.predict_proba(X)
        leaders, first, second, _ = Ranking.of(shares.T)
        leads = shares - first[:, None]
        leads[np.arange(len(leads)), leaders] = first - second
        return leads[:, 1] if len(self.classes_) == 2 else leads

    def score_samples(self, X: Any) -> Floats:
        """Say how familiar each row is: its greatest depth in any footprint.

        Outside every footprint it is negative: minus the distance to the nearest. To
        detect novelty, cap the radii with `lambda_max="auto"`.
        """
        points = self._points(X)
        return self._index.depths(points)

    def __getstate__(self) -> dict[str, Any]:
        # The prototypes are a stored format, and their index is not.
        return {k: v for k, v in super().__getstate__().items() if k != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_prototypes" in state:
            self.prototypes_ = self._prototypes

    @property
    def _check(self) -> Checks:
        return Checks(type(self).__name__)

    def _rule(self) -> str:
        return self._index.checked_rule(getattr(self, "rule", None))

    def _forget(self) -> None:
        """Leave no earlier model behind a fit that fails."""
        self.__dict__.pop("_prototypes", None)

    def _learn(
        self, X: Any, y: Any, learn: Callable[[Examples], Footprints], *, scaled: bool
    ) -> pl.DataFrame:
        """Check `X` and `y`, and give the prototypes that the verb would."""
        check, name = self._check, getattr(y, "name", None)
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
            name.removesuffix(n) for name in train.columns for n in STORED
        )
        spec = PrototypeSpec(
            FrameChecks(check.verb, train), features, label, prefix, scaled=scaled
        )
        return (
            spec.add_to(train, learn)
            .drop(STORED, strict=False)
            .rename({prefix + name: name for name in STORED})
        )

    def _points(self, X: Any) -> Floats:
        check_is_fitted(self, "_prototypes")
        return feature_matrix(self._check, self, X, reset=False)

    def _refuse_silent_threshold(self, threshold: float | None) -> None:
        if threshold is not None and self.reject_label is None:
            raise self._check.error(
                "`max_error` rejects rows, so it needs a `reject_label` to give them."
            )

    def _answers(self) -> NDArray[Any]:
        """List the classes and then the reject label, in a type that holds them all."""
        classes: NDArray[Any] = self.classes_
        if self.reject_label is None:
            return classes
        check, answers = self._check, [*classes.tolist(), self.reject_label]
        if isinstance(answers[0], str):
            check.text("reject_label", self.reject_label)
        else:
            check.number("reject_label", self.reject_label)
        if self.reject_label in answers[:-1]:
            raise check.error(f"`reject_label` {self.reject_label!r} is also a class.")
        typed = np.array(answers)
        return typed if typed.tolist() == answers else np.array(answers, object)


class RCEClassifier(_PrototypeClassifier):
    """Classify rows by the footprints of training rows that they lie in.

    Each training row's footprint reaches the nearest row of another class. Distances
    are Euclidean, so features in unlike units need `scale`. This is the textbook
    method: `RCEClassifierCV` is more accurate.

    Parameters
    ----------
    lambda_max
        The largest radius. A small one leaves more rows unknown. "auto" takes it from
        the distances between neighbours.
    epsilon
        A margin taken off each radius.
    rule
        Which rows are undecided. With "vote", those with no hit or a tie for the most
        hits; with "exclusive", also those hit by more than one class. "soft" is a
        vote that weighs each hit by `(1 - distance / lambda) ** 2`.
    prune
        Keep only the footprints that `prune_prototypes` keeps.
    reject_label
        What `predict` gives an undecided row: text for text labels, a number for
        numbers. By default such a row gets the class with the most hits or, among
        equals, the one whose footprint is nearest.
    enemies
        The radius reaches the k-th nearest row of another class.
    scale
        Measure each feature in standard deviations.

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
        lambda_max: float | Literal["auto"] = math.inf,
        epsilon: float = 0.0,
        rule: str = "vote",
        prune: bool = False,
        reject_label: str | float | None = None,
        enemies: int = 1,
        scale: bool = False,
    ) -> None:
        self.lambda_max = lambda_max
        self.epsilon = epsilon
        self.rule = rule
        self.prune = prune
        self.reject_label = reject_label
        self.enemies = enemies
        self.scale = scale

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the prototypes, and index them."""
        self._forget()
        check = self._check
        check.choice("rule", self.rule, RULES)
        prune = check.flag("prune", self.prune)
        radii = RadiusSpec(
            check, self.lambda_max, self.epsilon, self.enemies, self.scale
        )
        prototypes = self._learn(X, y, radii.learn, scaled=radii.scale)
        self.prototypes_ = prune_prototypes(prototypes) if prune else prototypes
        return self


class RCEClassifierCV(_PrototypeClassifier):
    """An RCE classifier that tunes itself by leave-one-out, as `tune_prototypes` does.

    It takes raw features, and needs no scaler and no grid search.

    Parameters
    ----------
    max_error
        The share of accepted rows that may be wrong, such as 0.05. As few rows are
        rejected as keep to it. It needs a `reject_label`.
    reject_label
        What `predict` gives a rejected row: text for text labels, a number for numbers.
        With no `max_error`, only a tie or a row outside every footprint is rejected. By
        default every row gets a class.

    Attributes
    ----------
    prototypes_
        The frame that `tune_prototypes` gives, for `rce_classify` and the plots.
    enemies_
        The chosen k: each radius reaches the k-th nearest distinct enemy.
    scales_
        What each feature is divided by.
    min_margin_
        The least `rce_margin` that is accepted, or None with no `max_error`.
    classes_, n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> X, y = [[0], [1], [4], [5]], ["ok", "ok", "bad", "bad"]
    >>> tv.RCEClassifierCV(reject_label="?").fit(X, y).predict([[0.5], [50]]).tolist()
    ['ok', '?']
    """

    def __init__(
        self, max_error: float | None = None, reject_label: str | float | None = None
    ) -> None:
        self.max_error = max_error
        self.reject_label = reject_label

    def fit(self, X: Any, y: Any) -> Self:
        """Tune the prototypes, and index them."""
        self._forget()
        tuning = TuningSpec(self._check, self.max_error)
        self._refuse_silent_threshold(tuning.max_error)

        def learn(examples: Examples) -> Footprints:
            trial = tuning.tune(examples)
            self.enemies_ = trial.enemies
            return trial.footprints

        self.prototypes_ = self._learn(X, y, learn, scaled=True)
        return self

    @property
    def scales_(self) -> Floats | None:
        """What each feature is divided by."""
        scales = self._index.settings.scales
        return None if scales is None else readonly(scales)

    @property
    def min_margin_(self) -> float | None:
        """The least `rce_margin` that is accepted."""
        return self._index.settings.min_margin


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
