"""`Residualizer`: residuals inside a scikit-learn Pipeline."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from tidyverbs.core.arrays import matrix
from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.core.estimators import feature_names, in_memory, named, one_column
from tidyverbs.core.frames import Data, read, spare_name
from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.regression.engine.blocks import Column, Sample, as_column
from tidyverbs.regression.engine.design import Design, ModelFrame, complete, missing
from tidyverbs.regression.engine.fixed_effects import Effects, non_estimable, subtract
from tidyverbs.regression.engine.residuals import Slopes, designs
from tidyverbs.regression.engine.spec import RegressionSpec, out_of_range

Features: TypeAlias = Columns | int | Sequence[int | str]

_CHECK = Checks("Residualizer")


class _Fit(NamedTuple):
    """What was learned about targets that lack the same rows."""

    targets: list[str]
    slopes: Slopes
    effects: list[Effects]
    null_vector: list[Effects]


class Residualizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Remove confounders from the other features, with slopes learned in `fit` alone.

    `transform` gives the residuals of every column that is no control, under its own
    name. The controls are dropped. A missing value gives NaN.

    Parameters
    ----------
    on
        Numeric controls: names, positions or a Polars selector.
    factors
        Categorical controls. A level that `fit` did not see is an error.
    intercept
        Fit a constant too. A factor always brings one.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.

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
    ) -> None:
        self.on = on
        self.factors = factors
        self.intercept = intercept
        self.tolerance = tolerance

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the slopes and the factors' effects. `y` is ignored."""
        frame = self._frame(X, reset=True)
        check = FrameChecks(_CHECK.verb, frame, "X")
        on = named(_CHECK, "on", self.on, frame.columns)
        factors = named(_CHECK, "factors", self.factors, frame.columns)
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
        table = ModelFrame(spec, read(frame, spec.inputs))
        self._fits = list(map(_learn, designs(table)))
        self._on, self._targets = spec.on, spec.targets
        self._levels = {
            name: table.data[name].gather(levels.firsts)
            for name, levels in zip(spec.factors, table.levels, strict=True)
        }
        return self

    def transform(self, X: Any) -> Floats:
        """Give the residuals from what `fit` learned."""
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        FrameChecks(_CHECK.verb, frame).numeric("X", [*self._on, *self._targets])
        data = read(frame, frame.columns)
        for name in [*self._on, *self._targets]:
            if data[name].dtype.is_float() and data[name].is_infinite().any():
                row = data[name].is_infinite().arg_max()
                raise out_of_range(_CHECK, name, np.inf, f"in row {row}")
        codes = [_codes(name, data, seen) for name, seen in self._levels.items()]
        found: dict[str, Floats] = {}
        columns: list[Column]
        for fit in self._fits:
            names = [*self._on, *fit.targets]
            if codes:
                self._require_estimable(fit, data, codes)
                columns = list(subtract(fit.effects, matrix(data, names, "F").T, codes))
            else:
                columns = [as_column(data[name]) for name in names]
            found.update(
                zip(fit.targets, fit.slopes.apply(Sample(columns)), strict=True)
            )
        return np.array([found[name] for name in self._targets]).T

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> NDArray[np.object_]:
        """Name the columns that `transform` gives."""
        check_is_fitted(self)
        names: NDArray[np.object_] = super().get_feature_names_out(input_features)
        return names[np.isin(feature_names(self), self._targets)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fits")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, *, reset: bool) -> pl.DataFrame:
        """Give any input as a Polars frame, with the names that `fit` saw."""
        X = in_memory(X)
        if not hasattr(X, "columns"):
            dtype = None if np.size(self.factors) else [np.float64, np.float32]
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, np.ndarray):
            columns = [list(column) if X.dtype == object else column for column in X.T]
        else:
            columns = list(X if isinstance(X, pl.DataFrame) else pl.from_pandas(X))
        return pl.DataFrame(
            dict(zip(feature_names(self), columns, strict=True)), strict=False
        )

    def _require_estimable(self, fit: _Fit, data: Data, codes: list[Codes]) -> None:
        """Refuse rows whose levels have no effect that `fit` could have learned."""
        known = np.logical_or.reduce([complete(data, [name]) for name in fit.targets])
        known &= complete(data, [*self._on, *self._levels])
        if len(rows := np.flatnonzero(known & non_estimable(fit.null_vector, codes))):
            row = int(rows[0])
            levels = ", ".join(f'"{n}" is {data[n][row]!r}' for n in self._levels)
            raise _CHECK.error(
                f"in row {row}, {levels}. No rows that `fit` could use for "
                f'"{fit.targets[0]}" settle the effect of that.'
            )


def _learn(design: Design) -> _Fit:
    table, targets = design.frame, list(design.targets)
    (solution,) = design.fit(lambda solution: solution)
    if solution.df[0] < 1:
        raise _CHECK.error(
            f'"{targets[0]}" has {solution.n[0]} sample(s) without a missing value '
            "or a weight of zero, and the controls leave them no degree of freedom."
        )
    slopes = Slopes.of(solution, len(table.spec.on))
    if design.fixed_effects is None or design.demeaned is None:
        return _Fit(targets, slopes, [], [])
    return _Fit(
        targets, slopes, design.demeaned.effects, design.fixed_effects.null_vector()
    )


def _codes(name: str, data: Data, seen: pl.Series) -> Codes:
    """Find each row's level among those that `fit` saw. A missing one is -1."""
    values = data[name]
    text = (pl.String, pl.Categorical, pl.Enum)
    numeric = values.dtype.is_numeric() and seen.dtype.is_numeric()
    if values.dtype in text and seen.dtype in text:
        values, seen = values.cast(pl.String), seen.cast(pl.String)
    elif not numeric and values.dtype not in (seen.dtype, pl.Null):
        raise _CHECK.type_error(
            f'`factors` "{name}" is {values.dtype}, but was {seen.dtype} in `fit`.'
        )
    both = pl.concat([seen.to_frame(), values.to_frame()], how="vertical_relaxed")
    codes = group_ids([both.to_series()]).ids[len(seen) :]
    if (gaps := missing(values)) is not None:
        codes = np.where(gaps, np.int32(-1), codes)
    if len(rows := np.flatnonzero(codes >= len(seen))):
        raise _CHECK.error(
            f'`factors` "{name}" is {values[int(rows[0])]!r} in row {rows[0]}, a level '
            "that `fit` did not see. Merge rare levels, or stratify the split by it."
        )
    return codes
