"""What an estimator's `fit` is given, as a task and the options of its search."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets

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
from tidyverbs.selection.engine.folds import Groups
from tidyverbs.selection.engine.refitting import last_step, may_take_nan
from tidyverbs.selection.engine.spec import Locate, SearchSpec, among
from tidyverbs.selection.engine.task import Components, Evaluation, Task


def checked_fit(
    owner: Any,
    model: Any,
    components: Components,
    data: tuple[Any, ...],
    *,
    classifies: bool | None = None,
) -> tuple[Task, SearchSpec]:
    """Check `X, y, groups` and the parameters of `owner`, which learns its features.

    `classifies` is whether the owner is a classifier or a regressor, if it is either.
    """
    check, (X, y, groups) = Checks(type(owner).__name__), map(in_memory, data)
    evaluation = Evaluation.checked(
        check,
        model,
        cv=owner.cv,
        scoring=owner.scoring,
        components=components,
        seed=owner.seed,
        grouped=groups is not None,
        labelled=_is_text(y) if classifies is None else classifies,
        arg="estimator",
    )
    if classifies is not None and (
        evaluation.is_function or evaluation.classifies != classifies
    ):
        kind = "a classifier or a PLSRegression" if classifies else "a regressor"
        raise check.type_error(f"`estimator` must be {kind}, not {model!r}.")
    x = feature_matrix(check, owner, X, reset=True, allow_nan=may_take_nan(model))
    names, y = feature_names(owner), _target(evaluation, y, len(x))
    if np.isnan(x).any() and not evaluation.takes_nan(x, y, names):
        feature_matrix(check, owner, X, reset=True)
    locate = _by_name_or_position(check, names)
    settings = SearchSpec.checked(evaluation, len(names), locate, vars(owner))
    if groups is not None:
        keys = pa.array(one_column(check, "groups", groups, len(x)), from_pandas=True)
        groups = Groups.of([pl.Series(keys)])
    return Task.of(evaluation, names, x, y, groups), settings


def takes_several_targets(model: Any) -> bool:
    """Go by scikit-learn's tags."""
    last = last_step(model)
    return hasattr(last, "__sklearn_tags__") and get_tags(last).target_tags.multi_output


def _is_text(y: Any) -> bool:
    values = np.asarray(y)
    return values.dtype.kind in "OSTU" and any(isinstance(v, str) for v in values.flat)


def _target(evaluation: Evaluation, y: Any, rows: int) -> NDArray[Any]:
    check, table = evaluation.check, np.asarray(y)
    several = table.ndim == 2 and not evaluation.classifies
    if several and (table.shape[1] > 1 or takes_several_targets(evaluation.model)):
        columns = [one_column(check, "y", column, rows) for column in table.T]
    else:
        columns = [one_column(check, "y", y, rows)]
    if len(columns) > 1 or not (evaluation.classifies or evaluation.is_function):
        require_numbers(check, "y", table)
        columns = [column.astype(np.float64) for column in columns]
    for column in columns:
        require_complete(check, "y", column)
    if evaluation.classifies:
        check_classification_targets(columns[0])
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _by_name_or_position(check: Checks, names: list[str]) -> Locate:
    def locate(arg: str, columns: Any) -> list[int]:
        if not (given := named(check, arg, columns, names)):
            return []
        schema = pl.Schema(dict.fromkeys(names, pl.Float64))
        return among(FrameChecks(check.verb, schema.to_frame()), names)(arg, given)

    return locate
