"""The annealing search as a scikit-learn feature selector."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from tidyverbs.core.arrays import Flags, Floats
from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.progress import Progress
from tidyverbs.selection.folds import Cv, Groups
from tidyverbs.selection.problem import Method, Problem, Scoring
from tidyverbs.selection.search import search
from tidyverbs.selection.settings import Locate, Moves, Settings, among
from tidyverbs.selection.subsets import SearchInterrupted, best_subsets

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
        method = Method.checked(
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
        X = _in_memory(X)
        _require_numbers(check, X)
        x = validate_data(self, X, dtype=np.float64, ensure_all_finite=False)
        default = (f"x{i}" for i in range(x.shape[1]))
        names = list(getattr(self, "feature_names_in_", default))
        _require_finite(check, x, names)
        y, groups = _target(method, y, len(x)), _groups(check, groups, len(x))
        locate = _by_name_or_position(check, names)
        settings = Settings.checked(method, len(names), locate, vars(self))
        problem = Problem(method, names, x, y, groups)
        try:
            with Progress(_NAME, 1) as progress:
                found = search(problem, settings, progress)
        except SearchInterrupted as interrupt:
            if not interrupt.search.is_empty():
                self._choose(interrupt.search, problem, finished=False)
            raise
        self._choose(found, problem, finished=True)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the chosen features."""
        X = _in_memory(X)
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        wanted = wanted or get_config()["transform_output"]
        if isinstance(X, pl.DataFrame) and wanted == "polars":  # keep their types
            validate_data(self, X, reset=False, skip_check_array=True)
            return X[:, self.get_support(indices=True)]
        return super().transform(X)

    def _choose(self, found: pl.DataFrame, problem: Problem, *, finished: bool) -> None:
        best = best_subsets(found).row(0, named=True)
        self.search_, self.search_error_ = found, best["search_error"]
        self.support_, self.finished_ = problem.mask(best["features"]), finished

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


def _in_memory(X: Any) -> Any:
    return X.collect() if isinstance(X, pl.LazyFrame) else X


def _require_numbers(check: Checks, X: Any) -> None:
    """Refuse text, which scikit-learn would read as numbers if it could."""
    if isinstance(X, pl.DataFrame | pa.Table):
        first = pl.DataFrame(X.slice(0, 0))
        FrameChecks(_NAME, first).numeric("X", first.columns)
    elif hasattr(X, "select_dtypes"):  # pandas
        others = X.infer_objects().select_dtypes(exclude=["number", "bool"]).columns
        if len(others):
            raise check.type_error(f'`X` must be numeric, but "{others[0]}" is not.')
    elif isinstance(X, np.ndarray):
        _refuse_text(check, "X", X)


def _refuse_text(check: Checks, arg: str, values: NDArray[Any]) -> None:
    if values.dtype.kind in "OSTU":
        for value in values.flat:
            if isinstance(value, str | bytes):
                raise check.type_error(
                    f'`{arg}` must be numeric, but holds the text "{value!s}".'
                )


def _require_finite(check: Checks, x: Floats, names: Sequence[str]) -> None:
    if not (finite := np.isfinite(x)).all():
        row, column = np.argwhere(~finite)[0]
        raise check.error(
            f'"{names[column]}" is missing, NaN or infinite in row {row}. '
            "Drop or fill such rows."
        )


def _column(check: Checks, arg: str, values: Any, rows: int) -> NDArray[Any]:
    column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] > 1:
        raise check.error(f"`{arg}` must be one column, not {column.shape[1]:,}.")
    if column.ndim != 1 or column.dtype.kind == "c":
        column = column_or_1d(column, input_name=arg, warn=True)
    if len(column) != rows:
        raise check.error(f"`{arg}` has {len(column):,} rows, but `X` has {rows:,}.")
    return column


def _target(method: Method, y: Any, rows: int) -> NDArray[Any]:
    if y is None:
        raise method.check.error(
            "`fit` requires y to be passed, but the target y is None."
        )
    values = _column(method.check, "y", y, rows)
    if not (method.classifies or method.is_function):
        _refuse_text(method.check, "y", values)
        values = values.astype(np.float64)
    if values.dtype.kind == "f":
        _require_finite(method.check, values[:, None], ["y"])
    elif values.dtype == object:
        missing = pa.array(values, from_pandas=True).is_null()
        _require_finite(method.check, np.where(missing, np.nan, 0)[:, None], ["y"])
    if method.classifies:
        check_classification_targets(values)
    return values


def _groups(check: Checks, groups: Any, rows: int) -> Groups | None:
    if groups is None:
        return None
    keys = pa.array(_column(check, "groups", groups, rows), from_pandas=True)
    return Groups.of([pl.Series(keys)])


def _by_name_or_position(check: Checks, names: list[str]) -> Locate:
    def named(arg: str, column: Any) -> Any:
        if isinstance(column, numbers.Integral):
            return names[check.integer(arg, column, 0, len(names) - 1)]
        return column

    def locate(arg: str, columns: Any) -> list[int]:
        many = isinstance(columns, Iterable) and not isinstance(columns, str)
        given = [named(arg, column) for column in (columns if many else [columns])]
        if not given or columns is None:
            return []
        schema = pl.Schema(dict.fromkeys(names, pl.Float64))
        return among(FrameChecks(_NAME, schema.to_frame()), names)(arg, given)

    return locate
