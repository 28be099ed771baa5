"""The cross-validated error of one subset, or of them all."""

import math
from typing import Any

import numpy as np
import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Data, Frame, match_laziness, read, summarise
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.engine.folds import Cv
from tidyverbs.selection.engine.metrics import Scoring
from tidyverbs.selection.engine.scorer import Scorer
from tidyverbs.selection.engine.spec import SelectionSpec
from tidyverbs.selection.engine.task import Components

MAX_FEATURES = 20
"""For `every_subset`: a million subsets."""


def subset_error(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any,
    components: Components = None,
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
        Numeric columns. A missing value is an error, unless the model takes NaN.
    target
        What the model predicts: a column, or several numeric ones. With PLS, a column
        of text or categories is classes (PLS-DA).
    model
        Any scikit-learn estimator. `PLSRegression`, `LinearRegression`, `Ridge` and
        `LinearDiscriminantAnalysis`, alone or after a `StandardScaler`, are scored by
        compiled kernels, to the same numbers. Or a function of a frame of features and
        a Series of targets that gives an error.
    components
        For PLS, counts of components in place of the model's own: a list, or `"auto"`
        for 1 to 15 (up to 30 on many rows). Each subset gets its best count, which is
        added as `components`.
    cv
        A number of folds, `"loo"` to leave out one row (or group) at a time, a
        scikit-learn splitter, or a list of `(train, test)` row numbers. Folds are
        shuffled, and stratified for a classifier.
    groups
        Columns that mark replicates, which are never split between folds.
    scoring
        A scikit-learn scorer or its name: the error is then the negated score. Or an
        error as a function of the arrays `(truth, predicted)`, where lower is better.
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
    options = locals()
    check = FrameChecks("subset_error", frame)
    spec = SelectionSpec.checked(check, options)
    evaluation, size = spec.evaluation, len(spec.features)
    schema = {"n_features": pl.Int64, "error": pl.Float64}
    schema |= dict.fromkeys(evaluation.reported([]), pl.Int64)

    def score(data: Data) -> pl.DataFrame:
        task = spec.task(data)
        narrow = evaluation.kernel and size <= evaluation.kernel.max_gram(len(task.y))
        scorer = Scorer(task, pairs=size * size / 2 if narrow else 0)
        found = scorer.score(np.arange(size, dtype=np.uint32), title=check.verb)
        if math.isinf(found.error):
            raise scorer.unfit("`model` cannot be scored on these `features`")
        row = {"n_features": [size], "error": [found.error]}
        return pl.DataFrame(row | task.evaluation.reported([found.candidate]), schema)

    return summarise(check.guarded(frame), spec.columns, score, schema)


def every_subset(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any,
    components: Components = None,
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
    options = locals()
    check = FrameChecks("every_subset", frame)
    spec = SelectionSpec.checked(check, options)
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
        scores = [scorer.score(subset, work) for subset in subsets]
        errors = pl.Series([found.error for found in scores])
        return pl.DataFrame(
            {
                "n_features": masks.sum(axis=1, dtype=np.int64),
                "error": errors.replace(math.inf, None),
                "features": scorer.task.name_lists(subsets),
                **scorer.task.evaluation.reported(
                    [found.candidate for found in scores]
                ),
            }
        )

    block = int(np.clip(1e8 / kernel.costs(float(count)), 1, 2048)) if kernel else 1
    result = pl.concat(in_blocks(score, 2**count - 1, block, title=check.verb))
    if result["error"].is_null().all():
        raise scorer.unfit("no subset could be scored. The first failed with")
    return match_laziness(frame, result)
