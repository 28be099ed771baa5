"""The array types that kernels take, and the two ways to prepare one."""

import math
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]

Array = TypeVar("Array", bound=NDArray[Any])

CACHE_LINE = 64


def readonly(array: Array) -> Array:
    """View an array as contiguous and read-only.

    Polars' own buffers are read-only and copies are not. numba would compile a kernel
    once for each, so every input is given the one form.
    """
    view: Any = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view  # type: ignore[no-any-return]


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Make zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % CACHE_LINE)
