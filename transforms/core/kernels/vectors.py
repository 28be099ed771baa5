"""The SIMD vector as a numba type, with its operators.

numba vectorises a plain loop, but stores its sums to memory at each round. A `Vector`
stays in registers, as many as the processor needs. It takes `+`, `min` and `max`,
floats also `-`, `*` and `/`, and plain numbers mix in freely. `a < b` and `a != b` give
an integer with a bit for each lane. Where either is NaN, `min(a, b)` and `max(a, b)`
give `b`. All of this exists only inside kernels, which import it from `simd`.
"""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

from tidyverbs.core.kernels.intrinsics import Emit

_FUSE = ("contract",)


class VectorType(types.Type):  # type: ignore[misc]
    """The numba type of `width` numbers of one `dtype`."""

    def __init__(self, dtype: Any, width: int) -> None:
        super().__init__(f"Vector({dtype} x {width})")
        self.dtype, self.width = dtype, width

    def unify(self, context: Any, other: Any) -> Any:
        """Let a variable begin as a number, as in `total = 0.0`."""
        return self if isinstance(other, type(self.dtype)) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == self.dtype else None


def shuffle(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    """Pick lanes by number from `a` followed by `b`."""
    picks = ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes))
    return builder.shuffle_vector(a, b, picks)


def splat(builder: Any, value: Any, width: int) -> Any:
    """Put one number in every lane."""
    empty = ir.VectorType(value.type, width)(None)
    first = builder.insert_element(empty, value, cgutils.int32_t(0))
    return shuffle(builder, first, first, [0] * width)


def reduce(combine: Emit, builder: Any, vector: Any) -> Any:
    """Combine all the lanes into one number, half with half."""
    width = half = vector.type.count
    while half := half // 2:
        partners = shuffle(builder, vector, vector, [i ^ half for i in range(width)])
        vector = combine(builder, vector, partners)
    return builder.extract_element(vector, cgutils.int32_t(0))


def is_integer(value: Any) -> bool:
    """Tell integers, alone or in a vector, from floats."""
    return isinstance(getattr(value.type, "element", value.type), ir.IntType)


def compare(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    """Flag the lanes where a comparison holds, which it never does of NaN."""
    emit = builder.icmp_signed if is_integer(a) else builder.fcmp_ordered
    return emit(comparison, a, b)


def add(builder: Any, a: Any, b: Any) -> Any:
    """Add, in one step with a product before it where the processor can."""
    return builder.add(a, b) if is_integer(a) else builder.fadd(a, b, flags=_FUSE)


def multiply(builder: Any, a: Any, b: Any) -> Any:
    """Multiply floats."""
    return builder.fmul(a, b, flags=_FUSE)


def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Take the lesser in each lane, or `b` where either is NaN."""
    return builder.select(compare(builder, "<", a, b), a, b)


def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Take the greater in each lane, or `b` where either is NaN."""
    return builder.select(compare(builder, ">", a, b), a, b)


def overload(emit: Emit, *functions: Any, result: Any = None) -> None:
    """Compile `functions` of two arguments with `emit`, if either is a vector."""

    def vector_among(kinds: Sequence[Any]) -> Any:
        others = {kind for kind in kinds if not isinstance(kind, types.Number)}
        kind = others.pop() if len(others) == 1 else None
        return kind if isinstance(kind, VectorType) else None

    def typer(a: Any, b: Any) -> Any:
        kind = vector_among([a, b])
        return kind if kind is None or result is None else result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = vector_among(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *pair, kind) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda _: typer)
        lower_builtin(function, VectorType, VectorType)(lower)
        lower_builtin(function, VectorType, types.Number)(lower)
        lower_builtin(function, types.Number, VectorType)(lower)


def _bit_mask(comparison: str) -> Emit:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        flags = compare(builder, comparison, a, b)
        bits = builder.bitcast(flags, ir.IntType(a.type.count))
        return builder.zext(bits, ir.IntType(64))

    return emit


def _model(manager: Any, kind: VectorType) -> Any:
    lane = manager.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(lane, kind.width))


def _from_number(context: Any, builder: Any, source: Any, kind: Any, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, source, kind.dtype), kind.width)


register_model(VectorType)(_model)
lower_cast(types.Number, VectorType)(_from_number)
overload(add, operator.add, operator.iadd)
overload(lambda do, a, b: do.fsub(a, b, flags=_FUSE), operator.sub, operator.isub)
overload(multiply, operator.mul, operator.imul)
overload(lambda do, a, b: do.fdiv(a, b), operator.truediv)
overload(minimum, min)
overload(maximum, max)
overload(_bit_mask("<"), operator.lt, result=types.int64)
overload(_bit_mask("!="), operator.ne, result=types.int64)
