"""Ensembles of annealing searches as a scikit-learn regressor and classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
)
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from tidyverbs.core.checks import Checks
from tidyverbs.core.estimators import feature_matrix
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.selection.engine.base_estimator import AnnealingEstimator
from tidyverbs.selection.engine.ensemble import Ensemble, default_pls, fit_ensemble
from tidyverbs.selection.engine.estimator_input import (
    checked_fit,
    takes_several_targets,
)
from tidyverbs.selection.engine.refitting import as_decisions, is_pls, may_take_nan
from tidyverbs.selection.engine.spec import checked_members
from tidyverbs.selection.engine.task import Components


class _AnnealingEnsemble(AnnealingEstimator):
    """What the regressor and the classifier share."""

    def _fit(
        self, model: Any, components: Components, *data: Any, classifies: bool
    ) -> Ensemble:
        self._forget()
        task, settings = checked_fit(
            self, model, components, data, classifies=classifies
        )
        members = checked_members(task.evaluation.check, self.members)
        self.ensemble_ = ensemble = fit_ensemble(task, settings, members)
        self.frequency_, self.kernel_share_ = ensemble.frequency, ensemble.kernel_share
        return ensemble

    def _outputs(self, X: Any) -> Floats:
        x = self._features(X)
        return self.ensemble_.outputs(x)

    def _features(self, X: Any) -> Floats:
        check_is_fitted(self)
        check, allow_nan = Checks(type(self).__name__), may_take_nan(self.estimator)
        return feature_matrix(check, self, X, reset=False, allow_nan=allow_nan)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ensemble_")


class AnnealingRegressor(RegressorMixin, _AnnealingEnsemble):  # type: ignore[misc]
    """Predict with the mean of the models that many short annealing searches choose.

    Parameters
    ----------
    estimator
        Any regressor. By default, the PLS of `anneal_ensemble`.
    members, components, cv, scoring, penalty, min_features, max_features, keep, start, bands, moves, temp, tmax, steps, chains, time_limit, seed
        As in `anneal_ensemble`, but features may also be given by position.

    Attributes
    ----------
    frequency_
        The share of the searches that chose each feature.
    coef_, intercept_
        The mean model, in the features' own units, if the members are linear.
    kernel_share_
        The share of the tried subsets that a compiled kernel scored.
    n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> gasoline = tv.load_gasoline()
    >>> X, y = gasoline.drop("octane"), gasoline["octane"]
    >>> tv.AnnealingRegressor().fit(X[:50], y[:50]).score(X[50:], y[50:]) > 0.95
    True
    """  # noqa: E501

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search and fit. Rows that share a value of `groups` stay together."""
        model, components = default_pls(self.estimator, self.components)
        ensemble = self._fit(model, components, X, y, groups, classifies=False)
        if ensemble.linear:
            several = len(ensemble.linear[1]) > 1
            self.coef_, self.intercept_ = (
                p if several else p[0] for p in ensemble.linear
            )
        return self

    def predict(self, X: Any) -> Floats:
        """Give the members' mean prediction."""
        outputs = self._outputs(X)
        return outputs if outputs.shape[1] > 1 else outputs[:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        model, _ = default_pls(self.estimator, None)
        tags.target_tags.multi_output = takes_several_targets(model)
        return tags


class AnnealingClassifier(ClassifierMixin, _AnnealingEnsemble):  # type: ignore[misc]
    """Classify with the mean of the models that many short annealing searches choose.

    Linear members are averaged into one linear model. Of other members, the
    probabilities are averaged, or else the votes.

    Parameters
    ----------
    estimator
        Any classifier, or a `PLSRegression` for PLS-DA. By default, linear discriminant
        analysis of scaled columns, with Ledoit and Wolf's shrinkage.
    members, components, cv, scoring, penalty, min_features, max_features, keep, start, bands, moves, temp, tmax, steps, chains, time_limit, seed
        As in `anneal_ensemble`, but features may also be given by position.

    Attributes
    ----------
    frequency_, coef_, intercept_, kernel_share_
        As in `AnnealingRegressor`.
    classes_, n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> wines = tv.load_wines()
    >>> X, y = wines.drop("vintage"), wines["vintage"]
    >>> tv.AnnealingClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """  # noqa: E501

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search and fit. Rows that share a value of `groups` stay together."""
        ensemble = self._fit(
            self._model, self.components, X, y, groups, classifies=True
        )
        self.classes_ = ensemble.labels
        if ensemble.linear:
            slopes, intercepts = ensemble.linear
            self.coef_ = np.atleast_2d(as_decisions(slopes.T).T)
            self.intercept_ = np.ravel(as_decisions(intercepts[None]))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's class."""
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]  # type: ignore[no-any-return]

    def _has_scores(self) -> bool:
        if hasattr(self, "ensemble_"):
            return hasattr(self, "coef_") or is_pls(self._model)
        return hasattr(self._model, "decision_function") or is_pls(self._model)

    def _has_probabilities(self) -> bool:
        return hasattr(self._model, "predict_proba") or not self._has_scores()

    @available_if(_has_scores)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Give the mean linear model's scores."""
        return as_decisions(self._outputs(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Give each class's probability."""
        x = self._features(X)
        return self.ensemble_.probabilities(x)

    @property
    def _model(self) -> Any:
        if self.estimator is None:
            # Unscaled, the solver would take columns of small numbers for rounding.
            lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
            return make_pipeline(StandardScaler(), lda)
        return self.estimator
