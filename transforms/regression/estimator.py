"""`Residualizer`: residuals inside a scikit-learn Pipeline."""

from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from tidyverbs.core.checks import Checks, FrameChecks, Inputs
from tidyverbs.core.estimators import feature_names, in_memory, named, one_column
from tidyverbs.core.frames import Computed, read, spare_name
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.regression.engine.learned import LearnedFit
from tidyverbs.regression.engine.spec import RegressionSpec

Features: TypeAlias = Inputs | int | Sequence[int | str]

_CHECK = Checks("Residualizer")


class Residualizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Remove confounders from the other features, with slopes learned in `fit` alone.

    `transform` gives the residuals of every column that is no control, under its own
    name. The controls are dropped. A missing value gives NaN.

    Parameters
    ----------
    on
        Numeric controls: names, positions, a pandas Index or a Polars selector.
    factors
        Fixed effects: categorical controls, given in the same way.
    intercept
        Fit a constant too. A factor always brings one.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.
    handle_unknown
        For a level that `fit` did not see: "error", or "mean", which gives it the
        factor's mean effect over the training rows.

    Attributes
    ----------
    coef_
        The slopes, with a row for each column that `transform` gives and a column for
        each of `on`. A redundant control has 0.

    Examples
    --------
    >>> train = pl.DataFrame({"age": [1, 2, 3, 4], "score": [13, 13, 15, 19]})
    >>> model = tv.Residualizer(on="age").set_output(transform="polars").fit(train)
    >>> test = pl.DataFrame({"age": [10], "score": [33]})
    >>> model.transform(test)["score"].round(9).to_list()
    [3.0]
    """

    def __init__(
        self,
        on: Features = (),
        factors: Features = (),
        intercept: bool = True,
        tolerance: float = 0.0,
        handle_unknown: str = "error",
    ) -> None:
        self.on = on
        self.factors = factors
        self.intercept = intercept
        self.tolerance = tolerance
        self.handle_unknown = handle_unknown

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the slopes and the factors' effects. `y` is ignored."""
        frame = self._frame(X, reset=True)
        check = FrameChecks(_CHECK.verb, frame, "X")
        unknown = check.choice("handle_unknown", self.handle_unknown, ["error", "mean"])
        on = named(_CHECK, "on", _positions(self.on, X), frame.columns)
        factors = named(_CHECK, "factors", _positions(self.factors, X), frame.columns)
        controls = {*check.columns("on", on, optional=True)}
        controls |= {*check.keys("factors", factors)}
        targets = [name for name in frame.columns if name not in controls]
        if not targets:
            raise check.error(
                f"each of the {frame.width} feature(s) is in `on` or `factors`, so "
                "none is left to residualize."
            )
        weights = None
        if sample_weight is not None:
            weights = spare_name(frame.columns)
            values = one_column(_CHECK, "sample_weight", sample_weight, len(frame))
            frame = frame.hstack([pl.Series(weights, values.astype(float))])
        spec = RegressionSpec.checked(
            FrameChecks(_CHECK.verb, frame),
            "X",
            targets,
            on=on,
            factors=factors,
            weights=weights,
            intercept=self.intercept,
            tolerance=self.tolerance,
        )
        for name in (*spec.on, *spec.factors):
            if isinstance(name, Computed) and not name.rowwise:
                raise check.error(
                    f'the expression for "{name}" looks at other rows, so it would '
                    "mean something else in `transform`. Make it a column first."
                )
        self._fit = LearnedFit(spec, read(frame, spec.inputs), unknown == "mean")
        self.coef_ = self._fit.slopes()
        return self

    def transform(self, X: Any) -> Floats:
        """Give the residuals from what `fit` learned."""
        check_is_fitted(self)
        frame, spec = self._frame(X, reset=False), self._fit.spec
        numbers = [*spec.on, *spec.targets]
        FrameChecks(_CHECK.verb, frame).numeric("X", numbers)
        return self._fit.residuals(read(frame, [*numbers, *spec.factors]))

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> NDArray[np.object_]:
        """Name the columns that `transform` gives."""
        check_is_fitted(self)
        names: NDArray[np.object_] = super().get_feature_names_out(input_features)
        return names[np.isin(feature_names(self), self._fit.spec.targets)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, *, reset: bool) -> pl.DataFrame:
        """Give any input as a Polars frame, with the names that `fit` saw."""
        X = in_memory(X)
        if not hasattr(X, "columns"):
            dtype = (
                None
                if np.size(np.array(self.factors, object))
                else [np.float64, np.float32]
            )
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, np.ndarray):
            columns = [list(column) if X.dtype == object else column for column in X.T]
        else:
            columns = list(X if isinstance(X, pl.DataFrame) else pl.from_pandas(X))
        return pl.DataFrame(
            dict(zip(feature_names(self), columns, strict=True)), strict=False
        )


def _positions(features: Any, X: Any) -> Any:
    """Locate a pandas Index of numbers, which are labels, among a frame's columns."""
    labels: Any = X.columns if hasattr(X, "iloc") else None
    is_index = all(hasattr(index, "get_loc") for index in (features, labels))
    if not (is_index and features.dtype.kind == labels.dtype.kind != "O"):
        return features
    if len(unknown := features.difference(labels)):
        raise _CHECK.error(f"`X` has no column {unknown[0]}.")
    return labels.get_indexer(features)
