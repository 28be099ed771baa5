"""A register-blocked matrix product: a tile of float32 points against three others."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tidyverbs.core.kernels.intrinsics import ArrayValue, Emit, instruction
from tidyverbs.core.kernels.simd import REGISTER_BYTES
from tidyverbs.core.kernels.vectors import VectorType, add, multiply, shuffle, splat

_REGISTER = VectorType(types.float32, REGISTER_BYTES // 4)


@functools.cache
def tile_dots(width: int) -> Emit:
    """Make `dots(tile, a, b, c)`, for a tile of axes x `width` points.

    With 32 points, twelve sums of eight lanes keep the multipliers busy, and in this
    order they fit with their operands in AVX2's sixteen registers. AVX-512 takes six.
    """
    zero = ir.VectorType(ir.FloatType(), _REGISTER.width)(None)
    starts = range(0, width, _REGISTER.width)

    @instruction(
        types.UniTuple(VectorType(types.float32, width), 3), *[types.Array] * 4
    )
    def dots(builder: Any, tile: ArrayValue, *points: ArrayValue) -> Any:
        sums = [
            [cgutils.alloca_once_value(builder, zero) for _ in starts] for _ in points
        ]
        with cgutils.for_range(builder, points[0].size) as loop:
            axis = loop.index
            values = [point.load(types.float32, axis) for point in points]
            factors = [splat(builder, value, _REGISTER.width) for value in values]
            row = builder.mul(axis, axis.type(width))
            for start, totals in zip(starts, zip(*sums, strict=True), strict=True):
                part = tile.load(_REGISTER, builder.add(row, axis.type(start)))
                for factor, total in zip(factors, totals, strict=True):
                    before = builder.load(total, typ=zero.type)
                    builder.store(
                        add(builder, before, multiply(builder, part, factor)), total
                    )
        parts = [[builder.load(t, typ=zero.type) for t in totals] for totals in sums]
        return cgutils.pack_array(builder, [_joined(builder, part) for part in parts])

    return dots


def _joined(builder: Any, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    a, b = _joined(builder, parts[:half]), _joined(builder, parts[half:])
    return shuffle(builder, a, b, range(2 * a.type.count))
