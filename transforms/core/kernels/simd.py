"""SIMD for kernels: loads, stores and functions. `vectors` has the operators.

A vector's width is fixed when a kernel compiles, so whatever makes a vector comes from
a factory: `load = loader(8)`. Loads and stores check no bounds.
"""

import functools
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from tidyverbs.core.kernels import vectors
from tidyverbs.core.kernels.intrinsics import ArrayValue, Emit, call_llvm, instruction
from tidyverbs.core.kernels.vectors import VectorType

Vector: TypeAlias = Any
VectorArray: TypeAlias = Any

_HOST = config.CPU_FEATURES is None
FEATURES = codegen.get_host_cpu_features() if _HOST else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32

_ROW = (types.Array, types.Integer)
_SLICE = (*_ROW, types.Integer)


@functools.cache
def loader(width: int) -> Emit:
    """Make `load(array, i)`, for the i-th `width` values of a contiguous array."""

    @instruction(lambda array, _: VectorType(array.dtype, width), *_ROW)
    def load(builder: Any, array: ArrayValue, row: Any) -> Any:
        kind = VectorType(array.dtype, width)
        return array.load(kind, builder.mul(row, row.type(width)))

    return load


@instruction(types.none, *_ROW, VectorType)
def store(builder: Any, array: ArrayValue, row: Any, vector: Any) -> None:
    """Write a vector where `load(array, row)` would read it."""
    kind = VectorType(array.dtype, vector.type.count)
    array.store(kind, vector, builder.mul(row, row.type(kind.width)))


@functools.cache
def slice_loader(width: int) -> Emit:
    """Make `load(array, row, start)`, for `array[row, start : start + width]`."""

    @instruction(lambda array, *_: VectorType(array.dtype, width), *_SLICE)
    def load(builder: Any, array: ArrayValue, row: Any, start: Any) -> Any:
        return array.load(VectorType(array.dtype, width), start, array.row_offset(row))

    return load


@functools.cache
def register_loader(count: int) -> Emit:
    """Make a `slice_loader` for as many values as fill `count` registers."""

    def kind(array: Any, *_: Any) -> VectorType:
        width = 8 * count * REGISTER_BYTES // array.dtype.bitwidth
        return VectorType(array.dtype, width)

    @instruction(kind, *_SLICE)
    def load(builder: Any, array: ArrayValue, row: Any, start: Any) -> Any:
        return array.load(kind(array), start, array.row_offset(row))

    return load


@instruction(types.none, *_SLICE, VectorType)
def store_slice(
    builder: Any, array: ArrayValue, row: Any, start: Any, vector: Any
) -> None:
    """Write a vector to `array[row, start:]`."""
    kind = VectorType(array.dtype, vector.type.count)
    array.store(kind, vector, start, array.row_offset(row))


@functools.cache
def strided_loader(width: int) -> Emit:
    """Make `load(array, start, step)`, for `width` values of `array[start::step]`."""

    @instruction(lambda array, *_: VectorType(array.dtype, width), *_SLICE)
    def load(builder: Any, array: ArrayValue, start: Any, step: Any) -> Any:
        places = _strided(builder, start, step, width)
        values = [array.load(array.dtype, place) for place in places]
        vector = ir.VectorType(values[0].type, width)(None)
        for lane, value in enumerate(values):
            vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
        return vector

    return load


@instruction(types.none, *_SLICE, VectorType)
def store_strided(
    builder: Any, array: ArrayValue, start: Any, step: Any, vector: Any
) -> None:
    """Write a vector to `array[start::step]`."""
    for lane, place in enumerate(_strided(builder, start, step, vector.type.count)):
        value = builder.extract_element(vector, cgutils.int32_t(lane))
        array.store(array.dtype, value, place)


def _strided(builder: Any, start: Any, step: Any, width: int) -> list[Any]:
    return [builder.add(start, builder.mul(step, step.type(i))) for i in range(width)]


@functools.cache
def splatter(width: int) -> Emit:
    """Make `splat(number)`, which fills a vector of float32, or of int32."""

    def result(kind: Any) -> VectorType:
        is_float = isinstance(kind, types.Float)
        return VectorType(types.float32 if is_float else types.int32, width)

    @instruction(result, types.Number)
    def splat(builder: Any, value: Any) -> Any:
        if vectors.is_integer(value):
            return vectors.splat(builder, builder.trunc(value, ir.IntType(32)), width)
        return vectors.splat(builder, builder.fptrunc(value, ir.FloatType()), width)

    return splat


@functools.cache
def viewer(width: int) -> Emit:
    """Make `view(array)`, which sees a contiguous array's last axis as one vector."""

    def view(_: Any, array: Any) -> Any:
        vector = VectorType(array.dtype, width)
        kind = types.Array(
            vector, array.ndim - 1, "C", not array.mutable, aligned=False
        )

        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            source = context.make_array(array)(context, builder, values[0])
            result = context.make_array(kind)(context, builder)
            size = width * array.dtype.bitwidth // 8
            context.populate_array(
                result,
                data=builder.bitcast(source.data, result.data.type),
                shape=cgutils.unpack_tuple(builder, source.shape)[:-1],
                strides=cgutils.unpack_tuple(builder, source.strides)[:-1],
                itemsize=context.get_constant(types.intp, size),
                meminfo=None,
            )
            return result._getvalue()

        return kind(array), lower

    return intrinsic(view)  # type: ignore[no-any-return]


@instruction(lambda _, a, b: a, types.Integer, VectorType, VectorType)
def where(builder: Any, bits: Any, a: Any, b: Any) -> Any:
    """Take `a` in the lanes whose bit is set, and `b` in the others."""
    narrow = builder.trunc(bits, ir.IntType(a.type.count))
    flags = builder.bitcast(narrow, ir.VectorType(ir.IntType(1), a.type.count))
    return builder.select(flags, a, b)


def above(a: Vector, b: Vector) -> Vector:
    """Give 1.0 in each lane where `a > b`, and otherwise 0.0."""


vectors.overload(
    lambda do, a, b: do.uitofp(vectors.compare(do, ">", a, b), a.type), above
)


@instruction(lambda value: value, types.Type)
def sqrt(builder: Any, value: Any) -> Any:
    """Take the square root of a float, or of each lane."""
    kind = value.type
    lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    name = f"llvm.sqrt.{lanes}{getattr(kind, 'element', kind).intrinsic_name}"
    return call_llvm(builder, name, kind, value)


@instruction(lambda vector: vector, VectorType)
def unfused_square(builder: Any, vector: Any) -> Any:
    """Square each lane, and round it even if a sum follows, as every processor can."""
    return builder.fmul(vector, vector)


@instruction(lambda vector: VectorType(types.float32, vector.width), VectorType)
def to_float32(builder: Any, vector: Any) -> Any:
    """Convert each lane, of integers or of Float64."""
    convert = builder.sitofp if vectors.is_integer(vector) else builder.fptrunc
    return convert(vector, ir.VectorType(ir.FloatType(), vector.type.count))


@instruction(lambda a, _: a, types.Type, types.Type)
def min_or_nan(builder: Any, a: Any, b: Any) -> Any:
    """Take the lesser of two floats or two vectors, or NaN where either is."""
    is_nan = builder.fcmp_unordered("!=", a, a)
    return builder.select(is_nan, a, vectors.minimum(builder, a, b))


def _reduction(combine: Emit) -> Emit:
    @instruction(lambda vector: vector.dtype, VectorType)
    def reduce(builder: Any, vector: Any) -> Any:
        return vectors.reduce(combine, builder, vector)

    return reduce


reduce_sum = _reduction(vectors.add)
reduce_min = _reduction(vectors.minimum)
reduce_max = _reduction(vectors.maximum)


@instruction(VectorType(types.float64, 4), *[VectorType] * 4)
def reduce_sums(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Sum each of four vectors of floats, in half the steps of four `reduce_sum`."""

    def added(left: Any, right: Any, *picks: list[int]) -> Any:
        return builder.fadd(*(vectors.shuffle(builder, left, right, p) for p in picks))

    def interleaved(left: Any, right: Any, step: int) -> Any:
        lows = [i + (width - step) * bool(i & step) for i in range(width)]
        return added(left, right, lows, [i + step for i in lows])

    width = a.type.count
    sums = interleaved(interleaved(a, b, 1), interleaved(c, d, 1), 2)
    while (width := width // 2) >= 4:
        sums = added(sums, sums, [*range(width)], [*range(width, 2 * width)])
    return builder.fpext(sums, ir.VectorType(ir.DoubleType(), 4))


@instruction(lambda vector, _: vector.dtype, VectorType, types.Integer)
def get_lane(builder: Any, vector: Any, index: Any) -> Any:
    """Give one of a vector's numbers."""
    return builder.extract_element(vector, index)
