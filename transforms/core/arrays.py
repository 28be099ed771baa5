"""Columns as the arrays that kernels take, copied only where they must be."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.frames import Data, as_frame
from tidyverbs.core.kernels.arrays import Floats, readonly
from tidyverbs.core.kernels.arrow_stream import FramePointers


def floats(series: pl.Series) -> Floats:
    """Give a numeric column as read-only Float64, with NaN for null."""
    series = _float64(series)
    if series.has_nulls():  # several times quicker than leaving them to `to_numpy`
        series = series.alias("").fill_null(np.nan)
    array = series.to_numpy()  # always contiguous, and read-only if it is no copy
    return readonly(array) if array.flags.writeable else array


def float_frame(data: Data, names: Sequence[str]) -> pl.DataFrame:
    """Put numeric columns side by side as Float64, under any names."""
    frame = as_frame(data, names)
    plain = set(map(type, frame.dtypes)) == {pl.Float64}
    return frame if plain else frame.cast(pl.Float64)


def matrix(data: Data, names: Sequence[str], order: Literal["C", "F"] = "C") -> Floats:
    """Copy numeric columns into one rows x columns array, with NaN for null."""
    if order == "C" and 0 < len(names) <= 8:  # Polars is quicker only on wider frames
        return readonly(np.column_stack([floats(data[name]) for name in names]))
    array = float_frame(data, names).to_numpy(order="c" if order == "C" else "fortran")
    return readonly(array) if order == "C" else readonly(array.T).T


def pointers(frame: pl.DataFrame, *, keep_float32: bool = False) -> FramePointers:
    """Point to numeric columns as Float64, with NaN for null. Few need a copy.

    With `keep_float32`, columns that are all Float32 stay so.
    """
    kinds = set(map(type, frame.dtypes))
    itemsize = 4 if keep_float32 and kinds == {pl.Float32} else 8
    if itemsize == 8 and kinds != {pl.Float64}:
        frame = frame.cast(pl.Float64)
    frame = frame.rechunk()
    found = FramePointers(frame, itemsize)
    if found.has_nulls:
        return FramePointers(frame.fill_null(np.nan).rechunk(), itemsize)
    return found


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
