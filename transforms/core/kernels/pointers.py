"""Raw pointers, by which a kernel reads any number of columns where they lie.

A tuple of arrays would compile anew for each length, and one array for all would be a
copy, which costs as much as the work. So a kernel gets the columns' addresses.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.kernels.intrinsics import call_llvm


class ColumnPointers:
    """Columns of `rows` numbers each. Their `addresses` hold while this is alive."""

    def __init__(self, columns: Sequence[Floats], rows: int) -> None:
        self._columns = [np.ascontiguousarray(column, float) for column in columns]
        assert all(column.shape == (rows,) for column in self._columns)
        self.rows = rows
        self.addresses: Ints = readonly(
            np.array([column.ctypes.data for column in self._columns], np.int64)
        )


def _values_at(element: Any) -> Any:
    kind = numba.types.CPointer(element)

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(kind))

    return intrinsic(lambda _context, address: (kind(address), generate))


floats_at = _values_at(numba.float64)
"""Give the Float64 values that begin at an address, to be indexed."""

singles_at = _values_at(numba.float32)
ints_at = _values_at(numba.int64)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_context: Any, address: Any) -> Any:
    """Start to bring memory into the cache. Any address is safe: it is only a hint."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], context.get_value_type(numba.types.voidptr))
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # read, keep, data
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *hints)
        return context.get_dummy_value()

    return numba.void(address), generate
