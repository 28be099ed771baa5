"""The cross-validated error of one subset, or of them all."""

import math
from typing import Any

import numpy as np
import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Frame, like, rebuild
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.folds import Cv
from tidyverbs.selection.judge import Judge
from tidyverbs.selection.problem import Roles, Scoring

MOST_FEATURES = 20
"""For `every_subset`: a million subsets."""


def subset_error(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any,
    cv: Cv = 10,
    groups: Columns | None = None,
    scoring: Scoring | None = None,
    seed: int = 0,
) -> Frame:
    """Cross-validate a model on some features, giving `n_features` and `error`.

    The error is that of `cross_val_predict`'s predictions, pooled over all rows: the
    RMSE, or the share misclassified.

    Parameters
    ----------
    features
        Numeric columns, with no missing values.
    target
        What the model predicts.
    model
        Any scikit-learn estimator. `PLSRegression`, `LinearDiscriminantAnalysis` and
        `LinearRegression` are scored by compiled kernels, to the same numbers. Or a
        function of a frame of features and a Series of targets that gives an error.
    cv
        A number of folds, `"loo"` to leave out one row (or group) at a time, a
        scikit-learn splitter, or a list of `(train, test)` row numbers. Folds are
        shuffled, and stratified for a classifier.
    groups
        Columns that mark replicates, which are never split between folds.
    scoring
        Another error, as a function of the arrays `(truth, predicted)`. Lower must be
        better.
    seed
        Fixes the folds.

    Examples
    --------
    >>> from sklearn.cross_decomposition import PLSRegression
    >>> pls = PLSRegression(2, scale=False)
    >>> gasoline = tv.load_gasoline()
    >>> gasoline.pipe(
    ...     tv.subset_error, cs.numeric(), target="octane", model=pls, cv="loo"
    ... ).with_columns(pl.col("error").round(4)).row(0, named=True)
    {'n_features': 401, 'error': 0.3813}
    """
    check = FrameChecks("subset_error", frame)
    roles = Roles.checked(check, features, target, groups, model, cv, scoring, seed)
    schema = {"n_features": pl.Int64, "error": pl.Float64}

    def score(rows: pl.DataFrame) -> pl.DataFrame:
        judge, size = Judge(roles.read(rows), once=True), len(roles.features)
        error = judge.error(np.arange(size, dtype=np.uint32), title=check.verb)
        if math.isinf(error):
            raise judge.unfit("`model` cannot be scored on these `features`")
        return pl.DataFrame({"n_features": [size], "error": [error]}, schema)

    return rebuild(roles.narrow(check.guarded(frame)), score, schema)


def every_subset(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any,
    cv: Cv = 10,
    groups: Columns | None = None,
    scoring: Scoring | None = None,
    seed: int = 0,
) -> Frame:
    """Cross-validate every subset of up to 20 features: `n_features, error, features`.

    Row i, counting from 1, holds the features whose bits are set in i. `error` is null
    where the model cannot be fitted. The arguments are those of `subset_error`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> frame = pl.DataFrame({"a": [1, 0, 2, 5], "b": [1, 2, 3, 4], "y": [2, 4, 6, 8]})
    >>> frame.pipe(
    ...     tv.every_subset, ["a", "b"], target="y", model=LinearRegression()
    ... ).filter(error=0)["features"].to_list()
    [['b'], ['a', 'b']]
    """
    check = FrameChecks("every_subset", frame)
    roles = Roles.checked(check, features, target, groups, model, cv, scoring, seed)
    count = len(roles.features)
    if count > MOST_FEATURES:
        raise check.error(
            f"`features` must be at most {MOST_FEATURES} columns, not {count:,}. "
            "Use `anneal_features` for more."
        )
    judge = Judge(roles.read(check.guarded(frame)))
    fast, positions = judge.fast, np.arange(count, dtype=np.uint32)
    room = len(fast.costs(count)) if fast else 0

    def score(first: int, last: int) -> pl.DataFrame:
        masks = np.arange(first + 1, last + 1)[:, None] >> positions & 1 == 1
        subsets = [positions[mask] for mask in masks]
        work = fast.work(room) if fast else None
        errors = pl.Series([judge.error(subset, work) for subset in subsets])
        return pl.DataFrame(
            {
                "n_features": masks.sum(axis=1, dtype=np.int64),
                "error": errors.replace(math.inf, None),
                "features": judge.problem.name_lists(subsets),
            }
        )

    block = int(np.clip(1e8 / fast.operations(float(count)), 1, 2048)) if fast else 1
    result = pl.concat(in_blocks(score, 2**count - 1, block, title=check.verb))
    if result["error"].is_null().all():
        raise judge.unfit("no subset could be scored. The first failed with")
    return like(frame, result)
