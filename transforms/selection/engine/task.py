"""The data and the model that subsets are judged on, checked and as arrays."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import is_classifier

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.selection.engine.folds import Cv, Folds, Groups, checked_cv, make_folds

Scoring: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], float]
"""`scoring(truth, predicted)` gives an error: the lower, the better."""


@dataclass(frozen=True)
class Evaluation:
    """How a subset's error is found."""

    check: Checks
    model: Any
    cv: Cv
    scoring: Scoring | None
    seed: int
    config: dict[str, Any] = field(default_factory=get_config)
    """scikit-learn's settings at the call, which other threads would not see."""

    @classmethod
    def checked(
        cls,
        check: Checks,
        model: Any,
        cv: Cv,
        scoring: Scoring | None,
        seed: int,
        *,
        grouped: bool,
        arg: str = "model",
    ) -> Self:
        """Check the arguments that every verb of the family takes."""
        if isinstance(model, type):
            raise check.type_error(f"`{arg}` is a class. Pass `{model.__name__}()`.")
        if not (hasattr(model, "fit") and hasattr(model, "predict")):
            if not _takes_two(model):
                raise check.type_error(
                    f"`{arg}` must be a scikit-learn estimator that predicts, or a "
                    f"function of (features, target), not {model!r}."
                )
            if scoring is not None:
                raise check.error(f"`scoring` needs `{arg}` to be an estimator.")
        if scoring is not None and not _takes_two(scoring):
            raise check.type_error(
                "`scoring` must be a function of (truth, predicted) that gives an "
                f"error, such as `mean_absolute_error`, not {scoring!r}."
            )
        cv = checked_cv(check, "cv", cv, grouped=grouped)
        return cls(check, model, cv, scoring, check.integer("seed", seed, 0, 2**32 - 1))

    @cached_property
    def is_function(self) -> bool:
        """Say whether the model is a plain function, which finds the error itself."""
        return not hasattr(self.model, "fit")

    @cached_property
    def classifies(self) -> bool:
        """Say whether the model predicts classes."""
        return hasattr(self.model, "__sklearn_tags__") and is_classifier(self.model)


@dataclass(frozen=True)
class Task:
    """A method, and the rows that it is applied to."""

    evaluation: Evaluation
    names: list[str]
    x: Floats
    y: NDArray[Any]
    groups: Groups | None

    @cached_property
    def labels(self) -> NDArray[Any]:
        """List the classes, in scikit-learn's order."""
        return np.unique(self.y)

    @cached_property
    def classes(self) -> Codes | None:
        """Give each row's class, as a position in `labels`."""
        if not self.evaluation.classifies:
            return None
        return np.searchsorted(self.labels, self.y).astype(np.int32)

    def folds(self, arg: str, cv: Cv) -> Folds:
        """Split the rows."""
        check, seed = self.evaluation.check, self.evaluation.seed
        classes, groups = self.classes, self.groups
        return make_folds(
            check, arg, cv, self.x, self.y, classes=classes, grouping=groups, seed=seed
        )

    def mask(self, names: list[str]) -> Flags:
        """Mark the features that have these names."""
        wanted = set(names)
        return np.array([name in wanted for name in self.names])

    def name_lists(self, subsets: Sequence[NDArray[Any]]) -> pl.Series:
        """Make a column of lists of names from lists of positions."""
        positions = np.concatenate([np.empty(0, np.uint32), *subsets])
        names = pa.array(self.names, pa.large_string()).take(positions)
        starts = np.cumsum([0, *map(len, subsets)])
        return pl.Series(pa.LargeListArray.from_arrays(starts, names))

    def rows(self, rows: Ints) -> Self:
        """Keep only some rows."""
        groups = (
            None
            if self.groups is None
            else Groups(*(part[rows] for part in self.groups))
        )
        return replace(self, x=self.x[rows], y=self.y[rows], groups=groups)


def _takes_two(function: Any) -> bool:
    """Tell a metric from a scorer, which wants an estimator too and is maximised."""
    if not callable(function):
        return False
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # a compiled function may have no signature
        pass
    return True
