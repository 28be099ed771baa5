"""Arrays in Arrow's memory pool."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray


def pooled(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Make an empty array, for a large and simple pass.

    The pool hands out pages that were freed a moment ago. NumPy would ask the system
    for new ones, and clearing those costs as much as filling them.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, pa.allocate_buffer(size))
