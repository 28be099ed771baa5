"""The cross-validated error of one subset, or of them all."""

import math
from typing import Any

import numpy as np
import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Data, Frame, match_laziness, read, summarise
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.engine.folds import Cv
from tidyverbs.selection.engine.scorer import Scorer
from tidyverbs.selection.engine.spec import SelectionSpec
from tidyverbs.selection.engine.task import Scoring

MAX_FEATURES = 20
"""For `every_subset`: a million subsets."""


def subset_error(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any,
    cv: Cv = 10,
    groups: Inputs | None = None,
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
    spec = SelectionSpec.checked(
        check, features, target, groups, model, cv, scoring, seed
    )
    schema = {"n_features": pl.Int64, "error": pl.Float64}

    def score(data: Data) -> pl.DataFrame:
        scorer, size = Scorer(spec.task(data), once=True), len(spec.features)
        error = scorer.error(np.arange(size, dtype=np.uint32), title=check.verb)
        if math.isinf(error):
            raise scorer.unfit("`model` cannot be scored on these `features`")
        return pl.DataFrame({"n_features": [size], "error": [error]}, schema)

    return summarise(check.guarded(frame), spec.columns, score, schema)


def every_subset(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any,
    cv: Cv = 10,
    groups: Inputs | None = None,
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
    spec = SelectionSpec.checked(
        check, features, target, groups, model, cv, scoring, seed
    )
    count = len(spec.features)
    if count > MAX_FEATURES:
        raise check.error(
            f"`features` must be at most {MAX_FEATURES} columns, not {count:,}. "
            "Use `anneal_features` for more."
        )
    scorer = Scorer(spec.task(read(check.guarded(frame), spec.columns)))
    kernel, positions = scorer.kernel, np.arange(count, dtype=np.uint32)
    room = kernel.room(count) if kernel else 0

    def score(first: int, last: int) -> pl.DataFrame:
        masks = np.arange(first + 1, last + 1)[:, None] >> positions & 1 == 1
        subsets = [positions[mask] for mask in masks]
        work = kernel.work(room) if kernel else None
        errors = pl.Series([scorer.error(subset, work) for subset in subsets])
        return pl.DataFrame(
            {
                "n_features": masks.sum(axis=1, dtype=np.int64),
                "error": errors.replace(math.inf, None),
                "features": scorer.task.name_lists(subsets),
            }
        )

    block = (
        int(np.clip(1e8 / kernel.operations(float(count)), 1, 2048)) if kernel else 1
    )
    result = pl.concat(in_blocks(score, 2**count - 1, block, title=check.verb))
    if result["error"].is_null().all():
        raise scorer.unfit("no subset could be scored. The first failed with")
    return match_laziness(frame, result)
