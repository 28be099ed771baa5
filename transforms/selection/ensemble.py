"""Average the linear models of many short searches, and predict with the mean."""

from typing import Any

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame, match_laziness, read
from tidyverbs.selection.engine.coefficients import INTERCEPT, coefficient_table
from tidyverbs.selection.engine.ensemble import (
    default_pls,
    fit_ensemble,
    is_surely_nonlinear,
)
from tidyverbs.selection.engine.folds import Cv
from tidyverbs.selection.engine.metrics import Scoring
from tidyverbs.selection.engine.spec import Bands, Moves, SelectionSpec, checked_members
from tidyverbs.selection.engine.task import Components


def anneal_ensemble(
    frame: Frame,
    features: Columns,
    *,
    target: Columns,
    model: Any = None,
    members: int | None = None,
    components: Components = None,
    cv: Cv = 5,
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
    """Average the linear models that many short, independent searches choose.

    This predicts new rows better than the best subset of one long search does. The
    result has `target, term, estimate, frequency`: a row for each target's intercept
    and each feature, with the share of the searches that chose it. For classes, it has
    such rows for each `class`. Pass it to `with_prediction` or `plot_selection`.

    Each search has its own folds of four fifths of the rows. If neighbouring features
    are alike, as in a spectrum, it also has its own bands.

    Parameters
    ----------
    model
        A linear scikit-learn estimator. By default, PLS that chooses its components,
        and scales the columns unless they are a spectrum. `AnnealingRegressor` and
        `AnnealingClassifier` take any estimator.
    members
        The number of searches: 48 for a model with a kernel, and otherwise 16.
    time_limit
        Seconds for all the searches. The other arguments are those of
        `anneal_features`, and apply to each search.

    Examples
    --------
    >>> gasoline = tv.load_gasoline()
    >>> ensemble = gasoline[:50].pipe(tv.anneal_ensemble, cs.numeric(), target="octane")
    >>> ensemble.columns
    ['target', 'term', 'estimate', 'frequency']
    >>> new = gasoline[50:].pipe(tv.with_prediction, ensemble)
    >>> (new["octane"] - new["octane_predicted"]).abs().mean() < 0.3
    True
    """
    model, components = default_pls(model, components)
    options = locals()
    check = FrameChecks("anneal_ensemble", frame)
    spec = SelectionSpec.checked(check, options)
    settings, members = spec.search(check, options), checked_members(check, members)
    if INTERCEPT in spec.features:
        raise check.error(f'a feature cannot be called "{INTERCEPT}". Rename it.')
    nonlinear = check.type_error(
        "`model` must be a linear estimator, to fit in a table of coefficients. "
        "`AnnealingRegressor` and `AnnealingClassifier` take any estimator."
    )
    if spec.evaluation.is_function:
        raise nonlinear

    data = read(check.guarded(frame), spec.columns)
    task = spec.task(data)
    if is_surely_nonlinear(task):
        raise nonlinear
    ensemble = fit_ensemble(task, settings, members)
    if ensemble.linear is None:
        raise nonlinear
    classes: pl.Series | None = None
    if task.classes is not None:
        firsts = pl.Series(task.classes).arg_unique()
        classes = data[spec.targets[0]][firsts][task.classes[firsts].argsort()]
    table = coefficient_table(
        spec.targets, classes, spec.features, ensemble.linear, ensemble.frequency
    )
    return match_laziness(frame, table)
