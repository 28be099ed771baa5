"""Fitting a copy of the user's estimator, where no kernel stands in for it."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.selection.engine.models import kernel_model
from tidyverbs.selection.kernels.pls import EXHAUSTED, ODDS


class PlsDa(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted PLS of 0/1 columns, which predicts the class with the highest value."""

    def __init__(self, regressor: Any, classes_: NDArray[Any]) -> None:
        self.regressor, self.classes_ = regressor, classes_

    def decision_function(self, X: Any) -> Floats:
        """Give each class's predicted value, or the second's lead if there are two."""
        return as_decisions(self.regressor.predict(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's class."""
        return self.classes_[self.regressor.predict(X).argmax(axis=1)]  # type: ignore[no-any-return]


def last_step(model: Any) -> Any:
    """Give the estimator that a pipeline ends in."""
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def is_pls(model: Any) -> bool:
    """Say whether the model is `PLSRegression`, or a pipeline that ends in it."""
    return isinstance(last_step(model), PLSRegression)


def may_take_nan(model: Any) -> bool:
    """Go by scikit-learn's tags. A pipeline or a function must still be tried."""
    if kernel_model(model, (1,)):
        return False
    if isinstance(model, Pipeline):
        return any(may_take_nan(step) for _, step in model.steps)
    if not hasattr(model, "__sklearn_tags__"):
        return callable(model)
    return bool(get_tags(model).input_tags.allow_nan)


def fit_candidates(
    model: Any, x: Floats, y: NDArray[Any], counts: tuple[int, ...], *, classifies: bool
) -> list[Any]:
    """Fit a copy. For PLS, give a model for each of `counts` up to the width of `x`.

    PLS stops at the rank, as further components are rounding.
    """
    fitted = clone(model)
    if not counts:
        fitted.fit(x, y)
        return [fitted]
    labels = np.unique(y)
    targets = 1.0 * (y[:, None] == labels) if classifies else y
    pls, seen = fitted, x
    while isinstance(pls, Pipeline):
        if len(head := pls[:-1]):
            seen = head.fit_transform(seen, targets)
            pls.steps[:-1] = head.steps  # with `memory`, it has fitted copies
        pls = pls[-1]
    values = np.asarray(seen, np.float64)
    usable = [count for count in counts if count <= values.shape[1]]
    # With too few columns for any count, scikit-learn words the error.
    pls.n_components = min(usable[-1], _rank(values)) if usable else counts[0]
    pls.fit(seen, targets)
    models = [
        _truncated(fitted, count, values, targets) for count in usable or counts[:1]
    ]
    return [PlsDa(each, labels) for each in models] if classifies else models


def respond(fitted: Any, method: str, x: Floats, labels: NDArray[Any]) -> Floats:
    """Give probabilities or decisions, with a column for each of all the `labels`."""
    values = np.asarray(getattr(fitted, method)(x), np.float64)
    if values.ndim == 1:
        values = np.column_stack([np.zeros(len(values)), values])
    result = np.full(
        (len(x), len(labels)), 0.0 if method == "predict_proba" else -1e100
    )
    result[:, np.searchsorted(labels, fitted.classes_)] = values
    return result


def as_decisions(scores: Floats) -> Floats:
    """Give class scores in the shape of `decision_function`'s."""
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def log_odds(fitted: Any, x: Floats, labels: NDArray[Any]) -> Floats:
    """Give class scores whose differences are log odds, or zeros if it has none."""
    if hasattr(fitted, "classes_"):
        if hasattr(fitted, "predict_proba"):
            return np.log(respond(fitted, "predict_proba", x, labels) + 1e-300)
        by_class = getattr(last_step(fitted), "decision_function_shape", "") != "ovo"
        if hasattr(fitted, "decision_function") and by_class:
            odds = ODDS if isinstance(fitted, PlsDa) else 1.0
            return odds * respond(fitted, "decision_function", x, labels)
    return np.zeros((len(x), len(labels)))


def _rank(x: Floats) -> int:
    """Count the directions in which columns vary beyond rounding."""
    shifted = x - x[0]
    centred = shifted - shifted.mean(axis=0)
    # A column that is constant but for rounding must not be scaled up.
    lengths = np.linalg.norm(centred, axis=0) + 1e-8 * np.linalg.norm(x, axis=0)
    unit = centred / (lengths + 1e-300)
    gram = unit.T @ unit if len(x) > x.shape[1] else unit @ unit.T
    squares = np.linalg.eigvalsh(gram)
    rank = int(np.count_nonzero(squares > max(EXHAUSTED, 2e-15 * squares[-1])))
    if not rank:
        raise ValueError("every feature is constant.")
    return rank


def _truncated(fitted: Any, count: int, x: Floats, y: Floats) -> Any:
    """Copy a fitted PLS, to predict with only its first `count` components."""
    fewer = copy.copy(fitted)
    if isinstance(fitted, Pipeline):
        name, last = fitted.steps[-1]
        fewer.steps = [*fitted.steps[:-1], (name, _truncated(last, count, x, y))]
    elif count < fitted.n_components:
        fewer.coef_ = fitted.y_loadings_[:, :count] @ fitted.x_rotations_[:, :count].T
        if fitted.scale:
            spreads = x.std(axis=0), y.reshape(len(y), -1).std(axis=0)
            across, down = (np.where(s > 0, s, 1.0) for s in spreads)
            fewer.coef_ *= down[:, None] / across
    return fewer
