"""SIMD across folds: a lane of a vector holds one fold's value.

Every fold of a cross-validation does the same arithmetic on other numbers. So a
kernel is written for one fold, in vectors, and does a block of eight.
"""

from typing import Annotated, TypeAlias

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, VectorArray, above, reduce_sum

WIDTH = 8

Lanes: TypeAlias = Annotated[Floats, WIDTH]
"""A struct's array whose last axis, of `WIDTH` entries, kernels see as a vector."""


@inlined
def all_above(value: Vector, floor: Vector) -> bool:
    """Say whether every lane is above `floor`, which NaN is not."""
    return reduce_sum(above(value, floor)) == WIDTH  # type: ignore[no-any-return]


@inlined
def dot(a: VectorArray, b: VectorArray, size: int) -> Vector:
    """Sum products in two halves, so that fewer additions wait for the one before."""
    even = odd = 0.0
    for i in range(1, size, 2):
        even += a[i - 1] * b[i - 1]
        odd += a[i] * b[i]
    if size & 1:
        even += a[size - 1] * b[size - 1]
    return even + odd
