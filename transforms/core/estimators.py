"""What scikit-learn's `fit`, `predict` and `transform` are given, as checked arrays."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.kernels.arrays import Floats


def in_memory(X: Any) -> Any:
    """Collect a lazy frame, which scikit-learn does not know."""
    return X.collect() if isinstance(X, pl.LazyFrame) else X


def feature_names(estimator: Any) -> list[str]:
    """Name the features that `fit` saw: "x0", "x1" and so on, if they had no names."""
    default = (f"x{i}" for i in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", default))


def feature_matrix(
    check: Checks, estimator: Any, X: Any, *, reset: bool, allow_nan: bool = False
) -> Floats:
    """Give `X` as finite Float64. With `reset`, the estimator learns its features."""
    X = in_memory(X)
    require_numbers(check, "X", X)
    # scikit-learn takes half a millisecond to look over a pandas frame's types.
    values = X.to_numpy(float, na_value=np.nan) if _is_pandas(X) else X
    x: Floats = check_array(
        values, dtype=np.float64, ensure_all_finite=False, estimator=estimator
    )
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    with np.errstate(all="ignore"):
        if np.isfinite(x.sum()):  # the quickest test, which few inputs fail
            return x
    bad = np.isinf(x) if allow_nan else ~np.isfinite(x)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        what = "infinite" if np.isinf(x[row, column]) else "missing or NaN"
        raise check.error(
            f'"{feature_names(estimator)[column]}" is {what} in row {row}. '
            "Drop or fill such rows."
        )
    return x


def require_numbers(check: Checks, arg: str, values: Any) -> None:
    """Refuse text, which scikit-learn would read as numbers if it could."""
    if isinstance(values, pl.DataFrame | pa.Table):
        frame = pl.DataFrame(values)
        FrameChecks(check.verb, frame).numeric(arg, frame.columns)
    elif _is_pandas(values):
        for place, (name, dtype) in enumerate(values.dtypes.items()):
            if dtype.kind == "O":  # Python's numbers may be among its objects
                dtype = values.iloc[:, place].infer_objects().dtype
            if dtype.kind not in "biuf":
                raise check.type_error(f'`{arg}` must be numeric, but "{name}" is not.')
    elif isinstance(values, np.ndarray) and values.dtype.kind in "OSTU":
        for value in values.flat:
            if isinstance(value, str | bytes):
                raise check.type_error(
                    f'`{arg}` must be numeric, but holds the text "{value!s}".'
                )


def one_column(check: Checks, arg: str, values: Any, rows: int) -> NDArray[Any]:
    """Give `y`, `groups` or `sample_weight` as an array with a value for each row."""
    if values is None:  # in the words that scikit-learn's checks look for
        raise check.error("`fit` requires y to be passed, but the target y is None.")
    column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] > 1:
        raise check.error(f"`{arg}` must be one column, not {column.shape[1]:,}.")
    if column.ndim != 1 or column.dtype.kind == "c":
        column = column_or_1d(column, input_name=arg, warn=True)
    if len(column) != rows:
        raise check.error(f"`{arg}` has {len(column):,} rows, but `X` has {rows:,}.")
    return column


def require_complete(check: Checks, name: str, column: NDArray[Any]) -> None:
    """Refuse a missing or infinite value, which would surface as a failure to sort."""
    if column.dtype.kind == "f":
        bad = ~np.isfinite(column)
    elif column.dtype == object:
        bad = np.asarray(pa.array(column, from_pandas=True).is_null())
    else:
        return
    if bad.any():
        raise check.error(
            f'"{name}" is missing, NaN or infinite in row {bad.argmax()}. '
            "Drop or fill such rows."
        )


def named(check: Checks, arg: str, features: Any, names: Sequence[str]) -> list[Any]:
    """List the features of a parameter, with names in place of positions."""
    many = isinstance(features, Iterable) and not isinstance(features, str)
    return [
        names[check.integer(arg, feature, -len(names), len(names) - 1)]
        if isinstance(feature, numbers.Integral)
        else feature
        for feature in (features if many else [] if features is None else [features])
    ]


def _is_pandas(values: object) -> bool:
    return hasattr(values, "select_dtypes")
