"""Columns as the arrays that kernels take, copied only where they must be."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Floats, readonly


def floats(series: pl.Series) -> Floats:
    """Give a numeric column as read-only Float64, with NaN for null."""
    series = _float64(series)
    if series.has_nulls():  # several times quicker than leaving them to `to_numpy`
        series = series.alias("").fill_null(np.nan)
    array = series.to_numpy()  # always contiguous, and read-only if it is no copy
    return readonly(array) if array.flags.writeable else array


def matrix(data: Data, names: Sequence[str], order: Literal["C", "F"] = "C") -> Floats:
    """Copy numeric columns into one rows x columns array, with NaN for null."""
    if order == "C" and 0 < len(names) <= 8:  # Polars is quicker only on wider frames
        return readonly(np.column_stack([floats(data[name]) for name in names]))
    columns = {f"_{i}": _float64(data[name]) for i, name in enumerate(names)}
    array = pl.DataFrame(columns).to_numpy(order="c" if order == "C" else "fortran")
    return readonly(array) if order == "C" else readonly(array.T).T


def finite_matrix(
    check: Checks,
    arg: str,
    data: Data,
    names: Sequence[str],
    order: Literal["C", "F"] = "C",
) -> Floats:
    """Copy columns as `matrix` does, refusing a missing or infinite value."""
    array = matrix(data, names, order)
    finite = np.isfinite(array)
    if not finite.all():
        row, column = (int(i) for i in np.argwhere(~finite)[0])
        value = data[names[column]][row]
        raise check.error(
            f'`{arg}` must be finite, but "{names[column]}" is '
            f"{'null' if value is None else value} in row {row}. "
            "Drop or fill such rows."
        )
    return array


def _float64(series: pl.Series) -> pl.Series:
    return series if type(series.dtype) is pl.Float64 else series.cast(pl.Float64)
