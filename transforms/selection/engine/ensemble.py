"""Model averaging over many short annealing searches, which are the members.

One long search fits the luck of its folds. Short ones, each on other rows, folds and
bands, fit different luck, and it cancels in their mean.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.cross_decomposition import PLSRegression

from tidyverbs.core.kernels.arrays import Flags, Floats
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel
from tidyverbs.selection.engine.folds import Folds
from tidyverbs.selection.engine.kernel_scorer import KernelScorer, kernel_scorer
from tidyverbs.selection.engine.members import Member, Members
from tidyverbs.selection.engine.refitting import PlsDa, last_step, respond
from tidyverbs.selection.engine.spec import SearchSpec
from tidyverbs.selection.engine.task import Components, Task
from tidyverbs.selection.kernels.downdating import Subset

CHANNELS = 60
"""Of a spectrum, in a member's search. More cost time, and predict no better."""

ROW_SHARE = 0.8
"""Of the rows, in a member's search. Its model is then fitted to them all."""

_DEFAULT_PLS = PLSRegression(scale=False)


class MemberModel(NamedTuple):
    """A member's model: its estimator, its coefficients, or both."""

    subset: Subset
    fitted: Any
    linear: tuple[Floats, Floats] | None
    """The slopes by output and feature, and the intercepts."""
    is_softmax: bool = True
    """If it is linear and has probabilities, they are the softmax of its scores."""


@dataclass(frozen=True)
class Ensemble:
    """The mean of the members. An output is a target, or a class's score."""

    frequency: Floats
    kernel_share: float
    linear: tuple[Floats, Floats] | None
    models: list[MemberModel]
    """Empty if `linear` does all that they would."""
    labels: Any
    units: Floats
    """Output: what the predictions of `models` are multiples of."""

    def outputs(self, x: Floats) -> Floats:
        """Average predictions; for classes, linear scores or else probabilities."""
        if self.linear and not self.models:
            # With each output's values together, sums over the classes vectorise.
            return (self.linear[0] @ x.T + self.linear[1][:, None]).T
        return self.units * self._mean(x, linear=self.linear is not None)

    def probabilities(self, x: Floats) -> Floats:
        """Give those of the mean linear model, or else the members' mean."""
        if self.linear and all(model.is_softmax for model in self.models):
            return softmax(self.outputs(x), axis=1)  # type: ignore[no-any-return]
        return self._mean(x, linear=False)

    def _mean(self, x: Floats, *, linear: bool) -> Floats:
        parts = (
            _outputs(model.fitted, x[:, model.subset], self.labels, linear=linear)
            for model in self.models
        )
        return sum(parts) / len(self.models)  # type: ignore[return-value]


def default_pls(model: Any, components: Components) -> tuple[Any, Components]:
    """Take no model to be PLS that chooses its components."""
    if model is not None:
        return model, components
    return _DEFAULT_PLS, "auto" if components is None else components


def fit_ensemble(task: Task, settings: SearchSpec, count: int | None) -> Ensemble:
    """Search for the members, and fit each to all the rows."""
    evaluation, features = task.evaluation, len(task.names)
    if evaluation.classifies and len(task.labels) == 1:
        raise evaluation.check.error("the target has only one class, and needs two.")
    members = Members(task, settings, count, CHANNELS)
    units = np.ones(task.outputs.shape[1])
    if evaluation.model is _DEFAULT_PLS:
        task, units = _free_of_units(task, is_spectrum=members.is_spectrum)
    with Progress(evaluation.check.verb, members.count) as progress:
        found = members.search(task, ROW_SHARE, progress)
    # The kernel's last block fits all rows, whatever the folds are.
    folds = Folds(len(task.y), np.arange(1), np.arange(2))
    pairs = sum(len(_fitted_features(task, member)) ** 2 / 2 for member in found)
    kernel = kernel_scorer(
        task.evaluated(scoring=None), folds, strict=False, pairs=pairs
    )
    models = in_parallel(lambda member: _fit(task, kernel, member), found)

    linear = None
    if all(model.linear for model in models):
        slopes, intercepts = np.zeros((len(units), features)), np.zeros(len(units))
        for subset, _, own, _ in models:
            assert own
            slopes[:, subset] += own[0] / len(models)
            intercepts += own[1] / len(models)
        linear = slopes * units[:, None], intercepts * units
    return Ensemble(
        frequency(found, features),
        float(np.mean([member.kernel_share for member in found])),
        linear,
        [] if kernel and linear else models,
        task.labels if evaluation.classifies else None,
        units,
    )


def _free_of_units(task: Task, *, is_spectrum: bool) -> tuple[Task, Floats]:
    """Keep PLS from neglecting columns of small numbers. Give the targets' new units.

    A spectrum's channels have one unit, and scaling would only raise the quiet ones'
    noise. Targets are brought to their mean variance, so `penalty` keeps its meaning.
    """
    if not is_spectrum:
        task = task.evaluated(model=PLSRegression(scale=True))
    if task.y.ndim == 1 or not len(task.y) or task.evaluation.scoring is not None:
        return task, np.ones(task.outputs.shape[1])
    variances = (task.y - task.y[0]).var(axis=0)  # exactly 0 for a constant
    units = np.sqrt(variances / (variances.mean() or 1.0)) + (variances == 0)
    return replace(task, y=task.y / units), units


def frequency(members: list[Member], features: int) -> Floats:
    """Give the share of the members that chose each feature."""
    chosen = np.concatenate([member.best.subset for member in members])
    return np.bincount(chosen, minlength=features) / len(members)


def is_surely_nonlinear(task: Task) -> bool:
    """Try one fit to all features, so that a search need not be waited for."""
    if task.evaluation.kernel or not len(task.y):
        return False
    try:
        return _refit(task, np.arange(len(task.names), dtype=np.uint32)).linear is None
    except ValueError:
        return False


def _fitted_features(task: Task, member: Member) -> Subset:
    """Give whole bands, unless a fit's time would be the cube of their width."""
    return member.searched if task.evaluation.is_cubic else member.best.subset


def _fit(task: Task, kernel: KernelScorer | None, member: Member) -> MemberModel:
    subset, counts = _fitted_features(task, member), task.evaluation.components
    count = counts[member.best.candidate] if counts else 0
    if kernel and (linear := kernel.coefficients(subset, count)):
        return MemberModel(subset, None, linear)
    return _refit(task.evaluated(components=(count,) if count else ()), subset)


def _refit(task: Task, subset: Subset) -> MemberModel:
    evaluation, x = task.evaluation, task.x[:, subset]
    with config_context(**evaluation.config):
        fitted = evaluation.fit(x, task.y)[0]
        labels = task.labels if evaluation.classifies else None
        linear = _coefficients(fitted, x, labels)
        if not (linear and hasattr(fitted, "predict_proba")):
            return MemberModel(subset, fitted, linear)
        chances = softmax(x @ linear[0].T + linear[1], axis=1)
        is_softmax = np.allclose(chances, fitted.predict_proba(x), atol=1e-5)
        return MemberModel(subset, fitted, linear, is_softmax)


def _outputs(fitted: Any, x: Floats, labels: Any, *, linear: bool) -> Floats:
    if labels is None:
        return np.reshape(fitted.predict(x), (len(x), -1))
    if linear or isinstance(fitted, PlsDa):
        return respond(fitted, "decision_function", x, labels)
    if hasattr(fitted, "predict_proba"):
        return respond(fitted, "predict_proba", x, labels)
    return 1.0 * (fitted.predict(x)[:, None] == labels)  # type: ignore[no-any-return]


def _coefficients(fitted: Any, x: Floats, labels: Any) -> tuple[Floats, Floats] | None:
    """Measure a model's slopes in the features' own units, if it is linear in them.

    Its `coef_` may be in a scaler's units, or come before a link function.
    """
    last = last_step(fitted.regressor if isinstance(fitted, PlsDa) else fitted)
    scores = labels is None or hasattr(fitted, "decision_function")
    paired = getattr(last, "decision_function_shape", "") == "ovo"
    if not hasattr(last, "coef_") or not scores or paired or np.isnan(x).any():
        return None

    def outputs(rows: Floats) -> Floats:
        return _outputs(fitted, rows, labels, linear=True)

    centre, steps = x.mean(axis=0), np.where(np.ptp(x, axis=0), np.ptp(x, axis=0), 1.0)
    level, size = outputs(centre[None])[0], len(centre)
    try:
        moved = [
            outputs(centre + np.eye(min(256, size - first), size, first) * steps)
            for first in range(0, size, 256)
        ]
    except ValueError:  # a step beyond the data, where the model is not defined
        return None
    slopes = (np.concatenate(moved) - level).T / steps
    actual = outputs(x)
    off: Flags = np.abs((x - centre) @ slopes.T + level - actual) > 1e-7 * (
        np.ptp(actual) + math.ulp(np.abs(actual).max()) * 1e9
    )
    linear = np.isfinite(slopes).all() and not off.any()
    return (slopes, level - slopes @ centre) if linear else None
