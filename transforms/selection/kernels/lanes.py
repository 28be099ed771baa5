"""SIMD across folds: a lane of a vector holds one fold's value.

Every fold of a cross-validation does the same arithmetic on other numbers. So a
kernel is written for one fold, in vectors, and does a block of eight.
"""

from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, above, reduce_sum, viewer

WIDTH = 8

in_lanes = viewer(WIDTH)
"""View a contiguous array whose last axis has `WIDTH` entries as vectors."""


@inlined
def all_above(value: Vector, floor: Vector) -> bool:
    """Say whether every lane is above `floor`, which NaN is not."""
    return reduce_sum(above(value, floor)) == WIDTH  # type: ignore[no-any-return]
