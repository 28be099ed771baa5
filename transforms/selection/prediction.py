"""Apply an ensemble's table of coefficients to new rows."""

import polars as pl

from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, Frame, add_columns
from tidyverbs.selection.engine.coefficients import read_predictors


def with_prediction(frame: Frame, ensemble: AnyFrame, *, prefix: str = "") -> Frame:
    """Add `<target>_predicted` for each of an ensemble's targets.

    It streams. A prediction is null where a feature that it uses is missing. The frame
    needs only the features whose `estimate` is not 0.

    Parameters
    ----------
    ensemble
        The result of `anneal_ensemble`, or several for other targets, concatenated.
    prefix
        Goes before the new columns' names.

    Examples
    --------
    >>> ensemble = pl.DataFrame(
    ...     {"target": "y", "term": ["(Intercept)", "x"], "estimate": [1.0, 2.0]}
    ... )
    >>> pl.DataFrame({"x": [0, 5]}).pipe(tv.with_prediction, ensemble)
    shape: (2, 2)
    ┌─────┬─────────────┐
    │ x   ┆ y_predicted │
    │ --- ┆ ---         │
    │ i64 ┆ f64         │
    ╞═════╪═════════════╡
    │ 0   ┆ 1.0         │
    │ 5   ┆ 11.0        │
    └─────┴─────────────┘
    """
    check = FrameChecks("with_prediction", frame)
    predictors = read_predictors(check.verb, ensemble)
    terms = list(dict.fromkeys(term for each in predictors for term in each.terms))
    # With no term at all, any column tells how many rows there are.
    inputs = check.numeric("ensemble", terms, optional=True) or list(check.schema)[:1]
    names = check.new_names(prefix, [f"{each.target}_predicted" for each in predictors])

    def predict(data: Data) -> list[pl.Series]:
        return [each.predict(data) for each in predictors]

    outputs = {name: each.dtype for name, each in zip(names, predictors, strict=True)}
    return add_columns(frame, inputs, predict, outputs, rowwise=True)
