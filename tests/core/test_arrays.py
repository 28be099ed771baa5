import gc

import numpy as np
import polars as pl
import pytest

from tidyverbs.core.arrays import finite_matrix, floats, pointers
from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.jit import no_alloc_kernel
from tidyverbs.core.kernels.pointers import floats_at, singles_at
from tidyverbs.core.labels import class_codes


def test_a_plain_float_column_is_not_copied():
    column = pl.Series([1.0, 2.0])
    assert np.shares_memory(floats(column), column.to_numpy())


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int128, pl.Float32, pl.Decimal(5, 1)])
def test_every_column_reaches_a_kernel_in_one_form(dtype):
    array = floats(pl.Series([1, None]).cast(dtype))
    np.testing.assert_array_equal(array, np.array([1.0, np.nan]), strict=True)
    assert not array.flags.writeable


def test_a_hole_is_reported_with_its_column_and_row():
    data = {"a": pl.Series([1, 2]), "b": pl.Series([3, None])}
    with pytest.raises(ValueError, match='"b" is null in row 1'):
        finite_matrix(Checks("verb"), "features", data, ["a", "b"])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "b", "c"])])
def test_codes_index_the_sorted_classes(dtype):
    labels = pl.Series(["c", "a", "c"], dtype=dtype)
    codes, classes = class_codes(Checks("verb"), "label", {"y": labels}, "y")
    assert codes.tolist() == [1, 0, 1]
    assert classes.to_list() == ["a", "c"]


@no_alloc_kernel
def _copy(addresses, doubles, singles):
    for column in range(len(addresses)):
        for row in range(doubles.shape[0]):
            doubles[row, column] = floats_at(addresses[column])[row]
        for row in range(singles.shape[0]):
            singles[row, column] = singles_at(addresses[column])[row]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("rows", [slice(None), slice(3, 9), slice(0, 0)])
@pytest.mark.parametrize("untidy", [False, True])
def test_pointers_lead_to_the_values_after_the_frame_is_gone(dtype, rows, untidy):
    frame = pl.DataFrame({"*": np.arange(6.0), "^a.*$": np.arange(6.0) / 4})
    frame = pl.concat([frame.cast(dtype)] * 2, rechunk=not untidy)
    if untidy:
        gaps = pl.Series("gaps", [1, None, 3] * 4)
        frame = frame.with_columns(gaps, flag=True, nothing=None, half=0.5)
    frame = frame[rows]
    expected = np.array(frame.rows(), float).reshape(frame.shape)
    found = pointers(frame, keep_float32=True)
    del frame
    gc.collect()
    none, values = np.empty((0, 0)), np.empty(expected.shape)
    _copy(found.addresses, *((values, none) if found.itemsize == 8 else (none, values)))
    assert found.itemsize == (4 if dtype is pl.Float32 and not untidy else 8)
    assert found.rows == len(expected)
    np.testing.assert_array_equal(values, expected)
