import copy
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

from tidyverbs.core.kernels.jit import Jit, inner, no_alloc_kernel
from tidyverbs.core.kernels.simd import reduce_sum
from tidyverbs.core.kernels.structs import Struct, call_at, code_address


@dataclass(frozen=True)
class Scaling(Struct):
    enabled: bool
    values: np.ndarray
    factor: float
    first: int


@dataclass(frozen=True)
class Grid(Struct):
    cells: Annotated[np.ndarray, 4]


@inner
def _scale(scaling, i):
    scaling.values[i] *= scaling.factor if scaling.enabled else 1


@no_alloc_kernel
def _scale_all(scaling):
    for i in range(scaling.first, len(scaling.values)):
        _scale(scaling, i)


@no_alloc_kernel
def _read_and_double(grid, i, j):
    cells = grid.cells
    before = cells[i, j, 3], cells[i][j, 1], reduce_sum(cells[i, j]), cells[i].shape
    cells[i][j] = 2.0 * cells[i, j]
    return before


@Jit(_nrt=False, boundscheck=True)
def _cell(grid, i, j):
    return grid.cells[i, j, 0]


@no_alloc_kernel
def _call(code, address, i, j):
    return call_at(code, (address, i, j))


def cells():
    return np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_kernel_reads_each_kind_of_field(dtype):
    values = np.arange(1, 4, dtype=dtype)
    _scale_all(Scaling(True, values, 2.5, 1))
    _scale_all(Scaling(np.False_, values, 9, 0))
    assert values.tolist() == [1, 5, 7.5]


def test_indexes_pick_a_number_a_vector_or_a_view():
    grid, expected = Grid(cells()), cells()
    assert _read_and_double(grid, 1, 2) == (23, 21, 86, (3, 4))
    expected[1, 2] *= 2
    assert np.array_equal(grid.cells, expected)


def test_a_strided_array_is_read_in_its_own_order():
    assert _cell(Grid(cells()[::-1, ::2]), 0, 1) == 20


def test_a_copy_has_its_own_arrays():
    grid = Grid(cells())
    twin = copy.deepcopy(grid)
    _read_and_double(twin, 0, 1)
    assert (grid.cells[0, 1, 0], twin.cells[0, 1, 0]) == (4, 8)


@pytest.mark.parametrize("index", [(2, 0), (0, 3), (0, -1)])
def test_a_call_by_address_gives_the_callees_result_or_its_error(index):
    grid = Grid(cells())
    code = code_address(_cell, grid, 0, 0)
    assert _call(code, grid.address, 1, 2) == 20
    with pytest.raises(IndexError):
        _call(code, grid.address, *index)
