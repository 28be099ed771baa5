"""Columns to and from arrays through Arrow's bit masks, which spares most copies."""

import numpy as np
import polars as pl
import pyarrow as pa

from tidyverbs.core.arrays import floats
from tidyverbs.core.kernels.arrays import Flags, Floats


def boolean_series(flags: Flags) -> pl.Series:
    """Make a Boolean column."""
    buffers = [None, pa.py_buffer(np.packbits(flags, bitorder="little"))]
    return pl.Series(pa.Array.from_buffers(pa.bool_(), len(flags), buffers))


def float_arrays(series: pl.Series) -> tuple[Floats, Flags | None]:
    """Give numbers as Float64 and, if some are null and so arbitrary, which are not."""
    if not series.has_nulls():
        return floats(series), None
    array = series.cast(pl.Float64).rechunk().to_arrow()
    (mask, values), skip = array.buffers(), array.offset % 8
    mask = np.frombuffer(mask, np.uint8)[array.offset // 8 :]
    valid = np.unpackbits(mask, count=skip + len(array), bitorder="little")[skip:]
    numbers = np.frombuffer(values, np.float64, len(array), 8 * array.offset)
    return numbers, valid.view(np.bool_)


def validity(nulls: Flags, count: int) -> pa.Buffer:
    """Make the bit mask of `count` rows, of which none past `nulls` is null."""
    valid = np.full(count // 8 + 1, 0xFF, np.uint8)
    bits = np.packbits(nulls, bitorder="little")
    valid[: len(bits)] = ~bits
    return pa.py_buffer(valid)


def float_series(values: Floats, valid: pa.Buffer | None) -> pl.Series:
    """Make a column of `values` without copying them."""
    buffers = [valid, pa.py_buffer(values)]
    return pl.Series(pa.Array.from_buffers(pa.float64(), len(values), buffers))
