"""A subset's error: from a kernel where that is sure, or else from scikit-learn."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import Pipeline

from tidyverbs.core.progress import Progress
from tidyverbs.selection.engine.folds import Folds
from tidyverbs.selection.engine.kernel_scorer import kernel_scorer
from tidyverbs.selection.engine.metrics import refuse_probabilities, require_an_error
from tidyverbs.selection.engine.models import fewest_features
from tidyverbs.selection.engine.task import Task
from tidyverbs.selection.kernels.downdating import Subset, Workspace
from tidyverbs.selection.kernels.losses import ErrorScale, to_error

MAX_REFITTED = 10**8
"""Rows times folds, as in leave-one-out on 10,000 rows."""

UNFIT = (ValueError, ArithmeticError, IndexError)
"""How a model says that it cannot fit these numbers. Any other failure is raised.

scikit-learn's LDA answers a constant column with an IndexError.
"""


class Scorer:
    """Scores subsets of one task on fixed folds, from any number of threads."""

    def __init__(
        self, task: Task, folds: Folds | None = None, *, once: bool = False
    ) -> None:
        evaluation = task.evaluation
        self.task = task
        self.raised: BaseException | None = None
        """Ctrl-C or a fault, which the other threads raise too, between two fits."""
        self.failure: Exception | None = None
        """Why the first unfit subset was unfit."""
        self._errors: dict[bytes, float] = {}
        self._locks: dict[bytes, threading.Lock] = {}
        self.kernel, self.metric = None, ErrorScale(1, False, 0.0)
        if evaluation.is_function:
            return
        self.folds = task.folds("cv", evaluation.cv) if folds is None else folds
        self.kernel = kernel_scorer(task, self.folds, once=once)
        self.truth = task.y[self.folds.tests]
        if evaluation.scoring is not None:
            if evaluation.classifies:
                refuse_probabilities(evaluation.check, evaluation.scoring, self.truth)
            require_an_error(evaluation.check, evaluation.scoring, self.truth)
        y = np.zeros(1) if evaluation.classifies else task.y
        perfect = float(1e-11 * y.std() + 1e-15 * np.abs(y).max())
        self.metric = ErrorScale(len(self.truth), not evaluation.classifies, perfect)

    def kernel_error(self, subset: Subset, work: Workspace | None = None) -> float:
        """Give the error by way of the kernel, or NaN if that cannot tell."""
        model = self.task.evaluation.model
        if self.kernel is None or len(subset) < fewest_features(model):
            return math.nan
        summed, predicted = self.kernel.score(subset, work)
        if math.isnan(summed) or not self.kernel.data.predicts:
            return to_error(self.metric, summed)
        if self.task.evaluation.classifies:
            predicted = self.task.labels[predicted.astype(np.int64)]
        return self._once(subset, lambda: self._pooled(predicted))

    def refit_error(self, subset: Subset, title: str | None = None) -> float:
        """Give the error by way of the model itself. It is infinite if unfit."""
        return self._once(subset, lambda: self._fitted(subset, title))

    def error(
        self, subset: Subset, work: Workspace | None = None, title: str | None = None
    ) -> float:
        """Give the error by the quickest way. It is infinite if the subset is unfit."""
        error = self.kernel_error(subset, work)
        return self.refit_error(subset, title) if math.isnan(error) else error

    def searched_error(self, subset: Subset) -> float:
        """Give `refit_error`, unless that would turn a search of seconds into days."""
        if self.kernel is None or len(self.folds) * self.folds.rows <= MAX_REFITTED:
            return self.refit_error(subset)
        self.failure = self.failure or ValueError(
            "its columns are too ill-conditioned to score without refitting, which "
            f"{len(self.folds):,} folds make too slow. Use fewer folds, or scale them."
        )
        return math.inf

    def unfit(self, what: str) -> ValueError:
        """Make the error for when there is no result to give."""
        error = self.task.evaluation.check.error(f"{what}: {self.failure}")
        error.__cause__ = self.failure
        return error

    def _once(self, subset: Subset, score: Callable[[], float]) -> float:
        """Score a subset only once, even when two chains come to it together."""
        key = subset.tobytes()
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._errors:
                self._errors[key] = self._attempt(score)
        self._locks.pop(key, None)
        return self._errors[key]

    def _attempt(self, score: Callable[[], float]) -> float:
        try:
            with (
                config_context(**self.task.evaluation.config),
                np.errstate(all="ignore"),
            ):
                error = float(score())
            if not math.isfinite(error):
                raise ValueError(f"the error is {error}.")
        except BaseException as failure:
            # An invalid parameter is both a ValueError and a TypeError.
            if isinstance(failure, UNFIT) and not isinstance(failure, TypeError):
                self.failure = self.failure or failure
                return math.inf
            self.raised = self.raised or failure
            raise
        return error

    def _fitted(self, subset: Subset, title: str | None) -> float:
        task, model = self.task, self.task.evaluation.model
        x = task.x[:, subset]
        if task.evaluation.is_function:
            names = [task.names[i] for i in subset]
            features = pl.DataFrame(x, names, orient="row")
            return model(features, pl.Series(task.y))  # type: ignore[no-any-return]
        x, parts = np.ascontiguousarray(x), []  # so that rows are quick to take
        with Progress(title, len(self.folds)) as progress:
            for train, test in self.folds:
                if self.raised:
                    raise self.raised
                fitted = _fit(model, x.take(train, axis=0), task.y[train])
                parts.append(np.reshape(fitted.predict(x[test]), len(test)))
                progress.advance()
        return self._pooled(np.concatenate(parts))

    def _pooled(self, predicted: NDArray[Any]) -> float:
        evaluation = self.task.evaluation
        if evaluation.classifies:
            summed = float(np.count_nonzero(predicted != self.truth))
        else:
            summed = float(np.square(predicted - self.truth).sum())
        if not math.isfinite(summed):
            raise ValueError("a prediction is not finite.")
        error = to_error(self.metric, summed)
        if evaluation.scoring is None:
            return error
        # Perfect fits must tie, whatever their rounding.
        return evaluation.scoring(
            self.truth.copy(), predicted if error else self.truth.copy()
        )


def _fit(model: Any, x: Any, y: NDArray[Any]) -> Any:
    """Fit a copy of the model. PLS stops at the rank: further components are noise."""
    fitted = last = clone(model)
    seen = x
    if type(fitted) is Pipeline:
        last = fitted[-1]
        if isinstance(last, PLSRegression) and len(fitted) > 1:
            seen = clone(fitted[:-1]).fit_transform(x, y)
    if isinstance(last, PLSRegression) and last.n_components <= min(seen.shape):
        last.n_components = _rank(np.asarray(seen), last.n_components)
    fitted.fit(x, y)
    return fitted


def _rank(x: NDArray[Any], most: int) -> int:
    """Count, up to `most`, the directions in which columns vary beyond rounding."""
    shifted = x - x[0]
    centred = shifted - shifted.mean(axis=0)
    # A column that is constant but for rounding must not be scaled up.
    lengths = np.linalg.norm(centred, axis=0) + 1e-8 * np.linalg.norm(x, axis=0)
    clear = np.linalg.svd(centred / (lengths + 1e-300), compute_uv=False) > 3e-7
    if not clear.any():
        raise ValueError("every feature is constant.")
    return min(int(clear.sum()), most)
