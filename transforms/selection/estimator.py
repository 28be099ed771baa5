"""The annealing search as a scikit-learn feature selector."""

from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.estimators import (
    feature_matrix,
    feature_names,
    in_memory,
    named,
    one_column,
    require_complete,
    require_numbers,
)
from tidyverbs.core.kernels.arrays import Flags
from tidyverbs.core.progress import Progress
from tidyverbs.selection.engine.folds import Cv, Groups
from tidyverbs.selection.engine.search import SearchInterrupted, search
from tidyverbs.selection.engine.spec import Locate, Moves, SearchSpec, among
from tidyverbs.selection.engine.task import Evaluation, Scoring, Task
from tidyverbs.selection.subsets import best_subsets

_NAME = "AnnealingSelector"


class AnnealingSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Select features by simulated annealing on a cross-validated error.

    Parameters
    ----------
    estimator
        The `model` of `anneal_features`.
    keep, start, bands
        As in `anneal_features`, but features may also be given by position.
    cv, scoring, penalty, min_features, max_features, moves, temp, tmax, steps, chains, time_limit, seed
        As in `anneal_features`. `scoring` is an error, `scoring(truth, predicted)`.

    Attributes
    ----------
    support_
        A mask of the chosen features.
    search_
        The frame that `anneal_features` gives.
    search_error_
        The chosen subset's error in the search. It flatters, because the subset was
        chosen for it: cross-validate the whole pipeline for the error on new rows.
    finished_
        False if Ctrl-C stopped `fit`. The best subset so far is then the chosen one.
    n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = pl.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), list("abcd"))
    >>> selector = tv.AnnealingSelector(LinearRegression()).fit(X, X["b"] - X["d"])
    >>> selector.get_feature_names_out().tolist()
    ['b', 'd']
    """  # noqa: E501

    # With metadata routing on, groups arrive without `set_fit_request`.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Cv = 10,
        scoring: Scoring | None = None,
        penalty: float = 0.0,
        min_features: int | None = None,
        max_features: int | None = None,
        keep: Any = (),
        start: Any = None,
        bands: Any = None,
        moves: Moves = None,
        temp: float | None = None,
        tmax: int | None = None,
        steps: int | None = None,
        chains: int | None = None,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.scoring = scoring
        self.penalty = penalty
        self.min_features = min_features
        self.max_features = max_features
        self.keep = keep
        self.start = start
        self.bands = bands
        self.moves = moves
        self.temp = temp
        self.tmax = tmax
        self.steps = steps
        self.chains = chains
        self.time_limit = time_limit
        self.seed = seed

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search. Rows that share a value of `groups` are never split between folds."""
        check = Checks(_NAME)
        evaluation = Evaluation.checked(
            check,
            self.estimator,
            self.cv,
            self.scoring,
            self.seed,
            grouped=groups is not None,
            arg="estimator",
        )
        for stale in ("support_", "search_", "search_error_", "finished_"):
            self.__dict__.pop(stale, None)
        x = feature_matrix(check, self, X, reset=True)
        names = feature_names(self)
        y, groups = _target(evaluation, y, len(x)), _groups(check, groups, len(x))
        locate = _by_name_or_position(check, names)
        settings = SearchSpec.checked(evaluation, len(names), locate, vars(self))
        task = Task(evaluation, names, x, y, groups)
        try:
            with Progress(_NAME, 1) as progress:
                found = search(task, settings, progress)
        except SearchInterrupted as interrupt:
            if not interrupt.search.is_empty():
                self._choose(interrupt.search, task, finished=False)
            raise
        self._choose(found, task, finished=True)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the chosen features."""
        X = in_memory(X)
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        wanted = wanted or get_config()["transform_output"]
        if isinstance(X, pl.DataFrame) and wanted == "polars":  # keep their types
            validate_data(self, X, reset=False, skip_check_array=True)
            return X[:, self.get_support(indices=True)]
        return super().transform(X)

    def _choose(self, found: pl.DataFrame, task: Task, *, finished: bool) -> None:
        best = best_subsets(found).row(0, named=True)
        self.search_, self.search_error_ = found, best["search_error"]
        self.support_, self.finished_ = task.mask(best["features"]), finished

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return self.support_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _target(evaluation: Evaluation, y: Any, rows: int) -> NDArray[Any]:
    values = one_column(evaluation.check, "y", y, rows)
    if not (evaluation.classifies or evaluation.is_function):
        require_numbers(evaluation.check, "y", values)
        values = values.astype(np.float64)
    require_complete(evaluation.check, "y", values)
    if evaluation.classifies:
        check_classification_targets(values)
    return values


def _groups(check: Checks, groups: Any, rows: int) -> Groups | None:
    if groups is None:
        return None
    keys = pa.array(one_column(check, "groups", groups, rows), from_pandas=True)
    return Groups.of([pl.Series(keys)])


def _by_name_or_position(check: Checks, names: list[str]) -> Locate:
    def locate(arg: str, columns: Any) -> list[int]:
        if not (given := named(check, arg, columns, names)):
            return []
        schema = pl.Schema(dict.fromkeys(names, pl.Float64))
        return among(FrameChecks(_NAME, schema.to_frame()), names)(arg, given)

    return locate
