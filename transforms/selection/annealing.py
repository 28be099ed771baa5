"""Search for a subset of features, and find out how good such a search really is."""

from typing import Any

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame, Types, match_laziness, read
from tidyverbs.core.progress import Progress
from tidyverbs.selection.engine.folds import Cv, checked_cv
from tidyverbs.selection.engine.metrics import Scoring
from tidyverbs.selection.engine.nested import holdout_error, tuned_count
from tidyverbs.selection.engine.search import search
from tidyverbs.selection.engine.spec import (
    Bands,
    Moves,
    SelectionSpec,
)
from tidyverbs.selection.engine.task import Components
from tidyverbs.selection.subsets import best_subsets

_ASSESSMENT: Types = {
    "fold": pl.Int64,
    "n": pl.Int64,
    "features": pl.List(pl.String),
    "search_error": pl.Float64,
    "holdout_error": pl.Float64,
    "all_features_error": pl.Float64,
}


def anneal_features(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any,
    components: Components = None,
    cv: Cv = 10,
    groups: Inputs | None = None,
    scoring: Scoring | None = None,
    penalty: float = 0.0,
    min_features: int | None = None,
    max_features: int | None = None,
    keep: Columns = (),
    start: Columns | None = None,
    bands: Bands = None,
    moves: Moves = None,
    temp: float | None = None,
    tmax: int | None = None,
    steps: int | None = None,
    chains: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> Frame:
    """Search by simulated annealing for the features with the lowest error.

    The result has `chain, step, temperature, n_features, search_error, objective,
    features, kernel_share`: a hundred steps of each chain, and its best subset of each
    size. Pass it to `best_subsets`, `select_subset` or `plot_search`.

    `search_error` flatters, because the subset was chosen for it. `assess_annealing`
    estimates the error on new rows, and `anneal_ensemble` predicts them better.

    Parameters
    ----------
    features, target, model, components, cv, groups, scoring
        As in `subset_error`. The folds stay fixed throughout. A subset that cannot be
        fitted is passed over.
    penalty
        The search minimises `objective = search_error + penalty * n_features`.
    min_features, max_features
        Hard limits on a subset's size.
    keep
        Features that are in every subset.
    start
        The subset that every chain starts from. By default, a small random one.
    bands
        Choose runs of neighbouring features as wholes: a number of equal bands, or a
        list of bands, each a list of columns or a selector. Sizes still count features.
    moves
        One kind of move, or a dict of their shares: `"add"`, `"drop"`, `"swap"`,
        `"shift"` (a swap for a correlated feature) and `"flip"` (any one, in or out).
    temp, tmax
        Give either to cool as R's `optim(method = "SANN")` does, from `temp`, with
        `tmax` steps at each temperature; the other is then 10. By default each chain
        calibrates its own temperature, and ends by polishing its best subset.
    steps, chains
        The proposals in each chain, and the number of chains. The defaults depend on
        the data's shape and the model.
    time_limit
        Seconds. The chains cool faster if they must, so results may then vary.
    seed
        Fixes the folds and the search.

    Raises
    ------
    SearchInterrupted
        On Ctrl-C. Its `search` is the search so far.

    Examples
    --------
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> search = (
    ...     tv.load_wines()
    ...     .filter(pl.col("vintage") != "Barolo")
    ...     .pipe(
    ...         tv.anneal_features,
    ...         cs.numeric(),
    ...         target="vintage",
    ...         model=LinearDiscriminantAnalysis(),
    ...         cv="loo",
    ...         max_features=2,
    ...     )
    ... )
    >>> search.pipe(tv.best_subsets).row(0, named=True)["features"]
    ['flavonoids', 'col. int.']
    """
    options = locals()
    check = FrameChecks("anneal_features", frame)
    spec = SelectionSpec.checked(check, options)
    settings = spec.search(check, options)
    with Progress(check.verb, 1) as progress:
        return match_laziness(
            frame,
            search(
                spec.task(read(check.guarded(frame), spec.columns)), settings, progress
            ),
        )


def assess_annealing(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any,
    components: Components = None,
    outer_cv: Cv = 5,
    cv: Cv = 10,
    groups: Inputs | None = None,
    scoring: Scoring | None = None,
    penalty: float = 0.0,
    min_features: int | None = None,
    max_features: int | None = None,
    keep: Columns = (),
    start: Columns | None = None,
    bands: Bands = None,
    moves: Moves = None,
    temp: float | None = None,
    tmax: int | None = None,
    steps: int | None = None,
    chains: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> Frame:
    """Repeat the whole search inside outer folds, and test it on rows it never saw.

    The result has a row for each outer fold: `fold`, its `n` held-out rows, the chosen
    `features` and their `search_error`, then the error on the held-out rows with those
    features, `holdout_error`, and with all of them, `all_features_error`. Either is
    null if the model cannot be fitted. To be a fair baseline, PLS on all features has
    its components chosen by `cv` in each outer fold, whatever `model` has.

    Parameters
    ----------
    outer_cv
        The outer folds, in any form that `cv` takes. They respect `groups` too.
    cv
        The folds of each search. Not a list of rows, since each search has other rows.
    time_limit
        Seconds for each search. The other arguments are those of `anneal_features`.

    Examples
    --------
    On pure noise, a search promises an error far below the target's spread of 1:

    >>> from sklearn.cross_decomposition import PLSRegression
    >>> noise = pl.DataFrame(np.random.default_rng(0).normal(size=(60, 201)))
    >>> assessment = noise.pipe(
    ...     tv.assess_annealing,
    ...     cs.all(),
    ...     target="column_0",
    ...     model=PLSRegression(2),
    ...     max_features=10,
    ... )
    >>> assessment["search_error"].mean() < 0.6, assessment["holdout_error"].mean() > 1
    (True, True)
    """
    options = locals()
    check = FrameChecks("assess_annealing", frame)
    spec = SelectionSpec.checked(check, options)
    settings = spec.search(check, options)
    outer_cv = checked_cv(check, "outer_cv", outer_cv, grouped=bool(spec.groups))
    if spec.evaluation.is_function:
        raise check.type_error("`model` must be an estimator, to predict unseen rows.")
    if isinstance(spec.evaluation.cv, list):
        raise check.type_error(
            "`cv` cannot be a list of splits, as each search has other rows. "
            'Pass a number of folds, "loo" or a splitter.'
        )

    task = spec.task(read(check.guarded(frame), spec.columns))
    outer = task.folds("outer_cv", outer_cv)
    rows: list[list[Any]] = []
    candidates: list[int] = []
    counts = task.evaluation.components
    with Progress(check.verb, len(outer)) as progress:
        for fold, (train, test) in enumerate(outer):
            inner, split = task.part(train), outer.only(fold)
            best = best_subsets(search(inner, settings, progress)).row(0, named=True)
            count = best.get("components", counts[0] if counts else 0)
            holdout = holdout_error(task, split, best["features"], count)
            baseline = holdout_error(task, split, task.names, tuned_count(inner))
            errors: list[float | None] = [best["search_error"], holdout, baseline]
            rows.append([fold, len(test), best["features"], *errors])
            candidates.append(counts.index(count) if counts else 0)
    result = pl.DataFrame(rows, _ASSESSMENT, orient="row")
    return match_laziness(
        frame, result.with_columns(**task.evaluation.reported(candidates))
    )
