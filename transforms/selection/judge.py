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
from tidyverbs.selection.fast import fast_path, fewest_features
from tidyverbs.selection.folds import Folds
from tidyverbs.selection.kernels.models import Metric, to_error
from tidyverbs.selection.kernels.moments import Subset, Work
from tidyverbs.selection.metrics import refuse_probabilities, require_an_error
from tidyverbs.selection.problem import Problem

MOST_REFITTED = 10**8
"""Rows times folds, as in leave-one-out on 10,000 rows."""

UNFIT = (ValueError, ArithmeticError, IndexError)
"""How a model says that it cannot fit these numbers. Any other failure is raised.

scikit-learn's LDA answers a constant column with an IndexError.
"""


class Judge:
    """Scores subsets of one problem on fixed folds, from any number of threads."""

    def __init__(
        self, problem: Problem, folds: Folds | None = None, *, once: bool = False
    ) -> None:
        method = problem.method
        self.problem = problem
        self.raised: BaseException | None = None
        """Ctrl-C or a fault, which the other threads raise too, between two fits."""
        self.failure: Exception | None = None
        """Why the first unfit subset was unfit."""
        self._errors: dict[bytes, float] = {}
        self._locks: dict[bytes, threading.Lock] = {}
        self.fast, self.metric = None, Metric(1, False, 0.0)
        if method.is_function:
            return
        self.folds = problem.folds("cv", method.cv) if folds is None else folds
        self.fast = fast_path(problem, self.folds, once=once)
        self.truth = problem.y[self.folds.tests]
        if method.scoring is not None:
            if method.classifies:
                refuse_probabilities(method.check, method.scoring, self.truth)
            require_an_error(method.check, method.scoring, self.truth)
        y = np.zeros(1) if method.classifies else problem.y
        perfect = float(1e-11 * y.std() + 1e-15 * np.abs(y).max())
        self.metric = Metric(len(self.truth), not method.classifies, perfect)

    def quick_error(self, subset: Subset, work: Work | None = None) -> float:
        """Give the error by way of the kernel, or NaN if that cannot tell."""
        model = self.problem.method.model
        if self.fast is None or len(subset) < fewest_features(model):
            return math.nan
        summed, predicted = self.fast.score(subset, work)
        if math.isnan(summed) or not self.fast.data.predicts:
            return to_error(self.metric, summed)
        if self.problem.method.classifies:
            predicted = self.problem.labels[predicted.astype(np.int64)]
        return self._once(subset, lambda: self._pooled(predicted))

    def slow_error(self, subset: Subset, title: str | None = None) -> float:
        """Give the error by way of the model itself. It is infinite if unfit."""
        return self._once(subset, lambda: self._fitted(subset, title))

    def error(
        self, subset: Subset, work: Work | None = None, title: str | None = None
    ) -> float:
        """Give the error by the quickest way. It is infinite if the subset is unfit."""
        error = self.quick_error(subset, work)
        return self.slow_error(subset, title) if math.isnan(error) else error

    def searched_error(self, subset: Subset) -> float:
        """Give `slow_error`, unless that would turn a search of seconds into days."""
        if self.fast is None or len(self.folds) * self.folds.rows <= MOST_REFITTED:
            return self.slow_error(subset)
        self.failure = self.failure or ValueError(
            "its columns are too ill-conditioned to score without refitting, which "
            f"{len(self.folds):,} folds make too slow. Use fewer folds, or scale them."
        )
        return math.inf

    def unfit(self, what: str) -> ValueError:
        """Make the error for when there is no result to give."""
        error = self.problem.method.check.error(f"{what}: {self.failure}")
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
                config_context(**self.problem.method.config),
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
        problem, model = self.problem, self.problem.method.model
        x = problem.x[:, subset]
        if problem.method.is_function:
            names = [problem.names[i] for i in subset]
            features = pl.DataFrame(x, names, orient="row")
            return model(features, pl.Series(problem.y))  # type: ignore[no-any-return]
        x, parts = np.ascontiguousarray(x), []  # so that rows are quick to take
        with Progress(title, len(self.folds)) as progress:
            for train, test in self.folds:
                if self.raised:
                    raise self.raised
                fitted = _fit(model, x.take(train, axis=0), problem.y[train])
                parts.append(np.reshape(fitted.predict(x[test]), len(test)))
                progress.advance()
        return self._pooled(np.concatenate(parts))

    def _pooled(self, predicted: NDArray[Any]) -> float:
        method = self.problem.method
        if method.classifies:
            summed = float(np.count_nonzero(predicted != self.truth))
        else:
            summed = float(np.square(predicted - self.truth).sum())
        if not math.isfinite(summed):
            raise ValueError("a prediction is not finite.")
        error = to_error(self.metric, summed)
        if method.scoring is None:
            return error
        # Perfect fits must tie, whatever their rounding.
        return method.scoring(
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
