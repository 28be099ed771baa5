"""The Arrow C stream interface, which gives all of a frame's addresses in one call.

Asking Polars and NumPy for each column's takes longer than a small matrix product.
"""

import ctypes
import weakref
from typing import Any

import numpy as np

from tidyverbs.core.kernels.arrays import Ints, readonly
from tidyverbs.core.kernels.jit import no_alloc_kernel
from tidyverbs.core.kernels.pointers import ints_at

# The places of the 64-bit fields of an ArrowArray, and of an ArrowArrayStream.
_LENGTH, _NULLS, _OFFSET, _, _COLUMNS, _BUFFERS, _CHILDREN, _, _RELEASE, _ = range(10)
_GET_NEXT = 1

_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))
_GetNext = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_Release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class FramePointers:
    """The columns of a frame of one chunk, whose values all take `itemsize` bytes.

    Their `addresses` hold while this is alive.
    """

    def __init__(self, frame: Any, itemsize: int) -> None:
        capsule, batch = frame.__arrow_c_stream__(), (ctypes.c_int64 * 10)()
        stream = _capsule_pointer(capsule, b"arrow_array_stream")
        if _GetNext(stream[_GET_NEXT])(stream, batch) or not batch[_RELEASE]:
            raise RuntimeError("Polars did not export the frame's columns.")
        weakref.finalize(self, _Release(batch[_RELEASE]), batch)
        assert batch[_LENGTH] == len(frame)
        addresses = np.empty(batch[_COLUMNS], np.int64)
        self.has_nulls = _find_values(batch[_CHILDREN], itemsize, addresses)
        self.itemsize = itemsize
        self.rows, self.addresses = batch[_LENGTH], readonly(addresses)


@no_alloc_kernel
def _find_values(children: int, itemsize: int, addresses: Ints) -> bool:
    """Note where each column's values begin, and tell whether any is null."""
    has_nulls = False
    for index in range(len(addresses)):
        column = ints_at(ints_at(children)[index])
        values = ints_at(column[_BUFFERS])[1]  # the first buffer marks the nulls
        addresses[index] = values + itemsize * column[_OFFSET]
        has_nulls |= column[_NULLS] != 0
    return has_nulls
