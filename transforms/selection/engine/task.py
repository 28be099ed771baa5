"""The data and the model that subsets are scored on, checked and as arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import is_classifier

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.core.text_numbers import ADVICE, TextTally
from tidyverbs.selection.engine.folds import Cv, Folds, Groups, checked_cv, make_folds
from tidyverbs.selection.engine.metrics import (
    PooledMetric,
    Scoring,
    checked_scoring,
    pooled_metric,
    takes,
)
from tidyverbs.selection.engine.models import KernelModel, is_count, kernel_model
from tidyverbs.selection.engine.refitting import (
    fit_candidates,
    is_pls,
    last_step,
    may_take_nan,
)

Components: TypeAlias = str | int | Sequence[int] | None

MAX_COMPONENTS = 1_000


@dataclass(frozen=True)
class Evaluation:
    """How a subset's error is found."""

    check: Checks
    model: Any
    cv: Cv
    scoring: Callable[..., float] | None
    components: tuple[int, ...]
    """For PLS, the candidate counts of components, in rising order."""
    tunes: bool
    """The user gave `components`, so results report the count."""
    automatic: bool
    """It was "auto", so the counts depend on the number of rows."""
    classifies: bool
    seed: int
    config: dict[str, Any] = field(default_factory=get_config)
    """scikit-learn's settings at the call, which other threads would not see."""

    @classmethod
    def checked(
        cls,
        check: Checks,
        model: Any,
        *,
        cv: Cv,
        scoring: Scoring | None,
        components: Components,
        seed: int,
        grouped: bool,
        labelled: bool,
        arg: str = "model",
    ) -> Self:
        """Check what every verb takes. With a `labelled` target, PLS is PLS-DA."""
        if isinstance(model, type):
            raise check.type_error(f"`{arg}` is a class. Pass `{model.__name__}()`.")
        if not (hasattr(model, "fit") and hasattr(model, "predict")):
            if not takes(model, 2):
                raise check.type_error(
                    f"`{arg}` must be a scikit-learn estimator that predicts, or a "
                    f"function of (features, target), not {model!r}."
                )
            if scoring is not None:
                raise check.error(f"`scoring` needs `{arg}` to be an estimator.")
        if components is not None and not is_pls(model):
            raise check.error(f"`components` needs `{arg}` to be a PLSRegression.")
        tagged = hasattr(model, "__sklearn_tags__") and is_classifier(model)
        return cls(
            check,
            model,
            checked_cv(check, "cv", cv, grouped=grouped),
            None if scoring is None else checked_scoring(check, scoring),
            _counts(check, model, components),
            components is not None,
            isinstance(components, str),
            tagged or (labelled and is_pls(model)),
            check.integer("seed", seed, 0, 2**32 - 1),
        )

    @cached_property
    def is_function(self) -> bool:
        """Say whether the model is a plain function, which finds the error itself."""
        return not hasattr(self.model, "fit")

    @cached_property
    def kernel(self) -> KernelModel | None:
        """The model's kernel, if it has one."""
        return kernel_model(self.model, self.components)

    @property
    def fewest_features(self) -> int:
        """The size below which the model is known not to fit."""
        return self.components[0] if self.components and self.kernel else 1

    @property
    def is_cubic(self) -> bool:
        """Say whether its kernel factorises, in time that is the features' cube."""
        return self.kernel is not None and self.kernel.max_features < np.inf

    def has(self, method: str) -> bool:
        """Say whether the fitted model will have a method."""
        if self.classifies and self.components:
            return method in ("predict", "decision_function")
        return hasattr(self.model, method)

    def reported(self, candidates: Sequence[int]) -> dict[str, pl.Series]:
        """Make a result's column `components`, if the user had them chosen."""
        if not self.tunes:
            return {}
        return {
            "components": pl.Series(
                [self.components[c] for c in candidates], dtype=pl.Int64
            )
        }

    def takes_nan(self, x: Floats, y: NDArray[Any], names: list[str]) -> bool:
        """Say whether the model can be fitted to features with these missing values."""
        if not may_take_nan(self.model):
            return False
        try:
            with config_context(**self.config):
                if self.is_function:
                    return bool(np.isfinite(self.call(x, y, names)))
                self.fit(x, y)
        except ValueError:
            return False
        return True

    def fit(self, x: Floats, y: NDArray[Any]) -> list[Any]:
        """Fit the estimator: once, or for each candidate count of components."""
        counts = self.components
        return fit_candidates(self.model, x, y, counts, classifies=self.classifies)

    def call(self, x: Floats, y: NDArray[Any], names: list[str]) -> float:
        """Ask a model that is a function. Several targets reach it as a frame."""
        target = pl.Series(y) if y.ndim == 1 else pl.DataFrame(y, orient="row")
        return float(self.model(pl.DataFrame(x, names, orient="row"), target))


@dataclass(frozen=True)
class Task:
    """An evaluation, and the rows that it is applied to."""

    evaluation: Evaluation
    names: list[str]
    x: Floats
    y: NDArray[Any]
    """A value for each row, or a row of them if there are several targets."""
    groups: Groups | None
    metric: PooledMetric | None = None
    raised: list[BaseException] = field(default_factory=list)
    """Ctrl-C or a fault, which all threads that work on these rows then raise."""

    @classmethod
    def of(
        cls,
        evaluation: Evaluation,
        names: list[str],
        x: Floats,
        y: NDArray[Any],
        groups: Groups | None,
    ) -> Self:
        """Make a task, after trying `scoring` on its target."""
        if evaluation.automatic:
            evaluation = replace(evaluation, components=auto_counts(len(y)))
        task, check = cls(evaluation, names, x, y, groups), evaluation.check
        if evaluation.classifies and evaluation.components:
            _refuse_numbers_as_classes(check, task.labels)
        if evaluation.scoring is None or not len(y):
            return task
        labels = task.labels if evaluation.classifies else None
        wanted = ["predict", "predict_proba", "decision_function"]
        methods = list(filter(evaluation.has, wanted))
        metric = pooled_metric(check, evaluation.scoring, y, labels, methods)
        return replace(task, metric=metric)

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

    @cached_property
    def outputs(self) -> Floats:
        """Give a column for each target, or a 0/1 column for each class."""
        if self.classes is None:
            return self.y if self.y.ndim == 2 else self.y[:, None]
        return 1.0 * (self.classes[:, None] == np.arange(len(self.labels)))  # type: ignore[no-any-return]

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

    def part(self, rows: Ints, columns: slice = slice(None)) -> Self:
        """Keep only some rows and columns."""
        groups = self.groups and Groups(self.groups.ids[rows], self.groups.values[rows])
        x, names = self.x[:, columns][rows], self.names[columns]
        return replace(self, names=names, x=x, y=self.y[rows], groups=groups)

    def evaluated(self, **changes: Any) -> Self:
        """Keep the rows, and change how they are evaluated."""
        return replace(self, evaluation=replace(self.evaluation, **changes))


def auto_counts(rows: int) -> tuple[int, ...]:
    """List the counts of components worth trying. More rows can support more."""
    return tuple(range(1, min(max(rows // 15, 15), 30) + 1))


def _counts(check: Checks, model: Any, components: Components) -> tuple[int, ...]:
    if components is None:
        count = last_step(model).n_components if is_pls(model) else None
        return (int(count),) if count and is_count(count) else ()
    if isinstance(components, str):
        check.choice("components", components, ["auto"])
        return auto_counts(0)
    given = components if isinstance(components, Iterable) else [components]
    counts = {check.integer("components", count, 1, MAX_COMPONENTS) for count in given}
    if not counts:
        raise check.error('`components` must be "auto", or hold at least one count.')
    return tuple(sorted(counts))


def _refuse_numbers_as_classes(check: Checks, labels: NDArray[Any]) -> None:
    """PLS regresses numbers, so a target that was misread must not become PLS-DA."""
    if labels.dtype.kind in "OU":
        texts = pl.Series(labels.astype(str))
        tally = TextTally.of(texts)
        fractions = texts.filter(texts.str.contains(r"^\s*[-+]?[0-9]*\.[0-9]+\s*$"))
        numbers = tally.numbers == len(texts) and len(fractions)
        if cell := tally.misread_cell or (fractions[0] if numbers else None):
            raise check.type_error(
                f"the target looks like numbers, but is text with {cell!r}. {ADVICE}"
            )
