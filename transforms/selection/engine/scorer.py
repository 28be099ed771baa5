"""A subset's error: from a kernel where that is sure, or else from scikit-learn."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn import config_context

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.progress import Progress
from tidyverbs.selection.engine.folds import Folds
from tidyverbs.selection.engine.kernel_scorer import kernel_scorer
from tidyverbs.selection.engine.refitting import log_odds, respond
from tidyverbs.selection.engine.task import Task
from tidyverbs.selection.kernels.downdating import Subset, Workspace
from tidyverbs.selection.kernels.losses import COLLINEAR, ErrorScale, best_candidate
from tidyverbs.selection.kernels.ties import ROUNDING

MAX_REFITTED = 10**8
"""Rows times folds, as in leave-one-out on 10,000 rows."""

UNFIT_ERRORS = (ValueError, ArithmeticError, IndexError)
"""How a model says that it cannot fit these numbers. Any other failure is raised.

scikit-learn's LDA answers a constant column with an IndexError.
"""


class SubsetScore(NamedTuple):
    """What cross-validating a subset comes to."""

    error: float
    surrogate: float = 0.0
    """A classifier's smooth loss, from 0 to 1."""
    candidate: int = 0
    """The place of the best count among the candidate counts of components."""


UNFIT = SubsetScore(math.inf)


class Scorer:
    """Scores subsets of one task on fixed folds, from any number of threads."""

    def __init__(
        self,
        task: Task,
        folds: Folds | None = None,
        *,
        searching: bool = False,
        pairs: float = math.inf,
    ) -> None:
        """`pairs` is about how many cross-products a kernel will read."""
        evaluation = task.evaluation
        self.task, self.searching = task, searching
        self.failure: BaseException | None = None
        """Why the first unfit subset was unfit."""
        self._scores: dict[bytes, SubsetScore] = {}
        self._locks: dict[bytes, threading.Lock] = {}
        self.kernel, self.scale = None, ErrorScale(1, False, 0.0)
        if evaluation.is_function:
            return
        self.folds = task.folds("cv", evaluation.cv) if folds is None else folds
        self.kernel = kernel_scorer(task, self.folds, strict=not searching, pairs=pairs)
        self.truth = task.y[self.folds.tests]
        y = np.zeros(1) if evaluation.classifies else task.y
        perfect = float(np.min(1e-11 * y.std(axis=0) + 1e-15 * np.abs(y).max(axis=0)))
        self.scale = ErrorScale(self.truth.size, not evaluation.classifies, perfect)

    def score(
        self, subset: Subset, work: Workspace | None = None, title: str | None = None
    ) -> SubsetScore:
        """Score by the quickest way."""
        return self.by_kernel(subset, work) or self.by_refitting(subset, title)

    def by_kernel(
        self, subset: Subset, work: Workspace | None = None, *, shun: bool = False
    ) -> SubsetScore | None:
        """Score by the kernel, if that can tell. To `shun`, collinear means unfit."""
        if self.kernel is None or len(subset) < self.task.evaluation.fewest_features:
            return None
        answer, work = self.kernel.score(subset, work)
        if not answer < math.inf:
            return UNFIT if shun and answer == COLLINEAR else None
        if not self.kernel.data.predicts:
            return SubsetScore(*best_candidate(self.scale, work.losses))
        usable = np.isfinite(work.losses[:, 0])
        predictions = self.kernel.predictions(work)[usable]
        return self._once(
            subset, lambda: self._pooled(map(self._response, predictions))
        )

    def by_refitting(self, subset: Subset, title: str | None = None) -> SubsetScore:
        """Score by the model itself, unless that makes a search take days."""
        large = self.kernel and len(self.folds) * self.folds.rows > MAX_REFITTED
        if not (self.searching and large):
            return self._once(subset, lambda: self._refitted(subset, title))
        self.failure = self.failure or ValueError(
            "its columns are too ill-conditioned to score without refitting, which "
            f"{len(self.folds):,} folds make too slow. Use fewer folds, or scale them."
        )
        return UNFIT

    def unfit(self, what: str) -> ValueError:
        """Make the error for when there is no result to give."""
        error = self.task.evaluation.check.error(f"{what}: {self.failure}")
        error.__cause__ = self.failure
        return error

    def _once(self, subset: Subset, score: Callable[[], SubsetScore]) -> SubsetScore:
        """Score a subset only once, even when two chains come to it together."""
        key = subset.tobytes()
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._scores:
                self._scores[key] = self._attempt(score)
        self._locks.pop(key, None)
        return self._scores[key]

    def _attempt(self, score: Callable[[], SubsetScore]) -> SubsetScore:
        config = self.task.evaluation.config
        try:
            with config_context(**config), np.errstate(all="ignore"):
                result = score()
            if not math.isfinite(result.error):
                raise ValueError(f"the error is {result.error}.")
        except BaseException as failure:
            # An invalid parameter is both a ValueError and a TypeError.
            if isinstance(failure, UNFIT_ERRORS) and not isinstance(failure, TypeError):
                self.failure = self.failure or failure
                return UNFIT
            self.task.raised.append(failure)
            raise
        return result

    def _refitted(self, subset: Subset, title: str | None) -> SubsetScore:
        task, evaluation = self.task, self.task.evaluation
        x = np.ascontiguousarray(task.x[:, subset])  # so that rows are quick to take
        if evaluation.is_function:
            names = [task.names[i] for i in subset]
            return SubsetScore(evaluation.call(x, task.y, names))
        folds = []
        with Progress(title, len(self.folds)) as progress:
            for train, test in self.folds:
                if task.raised:
                    raise task.raised[0]
                models = evaluation.fit(x.take(train, axis=0), task.y[train])
                folds.append([self._tested(m, x[test], task.y[test]) for m in models])
                progress.advance()
        # A pipeline may leave fewer columns, and so fewer candidates, in some fold.
        candidates = [np.concatenate(parts) for parts in zip(*folds, strict=False)]
        if task.metric:
            return self._pooled(candidates)
        losses = np.array([rows.sum(axis=0) for rows in candidates])
        if evaluation.scoring:
            return _lowest(losses[:, 0] / len(self.truth))
        if not np.isfinite(losses).all():
            raise ValueError("a prediction is not finite.")
        return SubsetScore(*best_candidate(self.scale, losses))

    def _tested(self, fitted: Any, x: Floats, y: NDArray[Any]) -> NDArray[Any]:
        """Give the responses that the metric pools, or else a loss and a surrogate."""
        task, scoring = self.task, self.task.evaluation.scoring
        if task.metric and task.metric.method != "predict":
            return respond(fitted, task.metric.method, x, task.labels)
        if scoring and not task.metric:
            return np.array([[-scoring(fitted, x, y) * len(y), 0.0]])
        predicted = np.reshape(fitted.predict(x), y.shape)
        if task.metric:
            return predicted
        if not task.evaluation.classifies:
            return np.array([[np.square(predicted - y).sum(), 0.0]])
        surrogate = 0.0
        if self.searching:  # as in `held_out.decide`
            odds, own = log_odds(fitted, x, task.labels), y[:, None] == task.labels
            margins = odds[own] - np.where(own, -1e100, odds).max(axis=1)
            surrogate = np.nansum(0.5 - 0.5 * margins / np.hypot(margins, 2.0))
        return np.array([[np.count_nonzero(predicted != y), surrogate]])

    def _response(self, outputs: Floats) -> NDArray[Any]:
        """Turn a kernel's outputs into what the metric takes."""
        assert self.task.metric
        if not self.task.evaluation.classifies:
            return outputs.reshape(self.truth.shape)
        if self.task.metric.method == "predict":
            return self.task.labels[outputs.argmax(axis=1)]  # type: ignore[no-any-return]
        chances = self.task.metric.method == "predict_proba"
        return softmax(outputs, axis=1) if chances else outputs

    def _pooled(self, candidates: Any) -> SubsetScore:
        assert self.task.metric
        errors = []
        for response in candidates:
            if self.scale.root:
                if not np.isfinite(response).all():
                    raise ValueError("a prediction is not finite.")
                # Perfect fits must tie, whatever their rounding.
                if np.square(response - self.truth).mean() < self.scale.perfect**2:
                    response = self.truth.copy()
            errors.append(float(self.task.metric.error(self.truth.copy(), response)))
        return _lowest(errors)


def _lowest(errors: Sequence[float] | Floats) -> SubsetScore:
    """Pick the first candidate whose error is the lowest, to within rounding."""
    lowest = np.fmin.reduce(errors)
    first = int(np.argmax(errors <= lowest + ROUNDING * abs(lowest)))
    return SubsetScore(float(errors[first]), 0.0, first)
