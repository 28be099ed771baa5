"""`Lanes`: a few numbers that kernels treat as one, in vector instructions.

numba vectorises a plain loop, but stores its sums to memory at each round. `Lanes` stay
in registers, as many as the processor needs. They take `+`, `min` and `max`, floats
also `-`, `*` and `/`, and plain numbers mix in freely. `a < b` and `a != b` give an
integer with a bit for each lane. Where either is NaN, `min(a, b)` and `max(a, b)` give
`b`. All of this exists only inside kernels.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import (
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

Lanes: TypeAlias = Any
Emit: TypeAlias = Callable[..., Any]
"""Writes instructions with an LLVM builder, which is its first argument."""

REGISTER_BYTES = 64 if "+avx512f" in codegen.get_host_cpu_features() else 32
_FUSE = ("contract",)


class LanesType(types.Type):  # type: ignore[misc]
    """The numba type of `width` numbers of one `dtype`."""

    def __init__(self, dtype: Any, width: int) -> None:
        super().__init__(f"Lanes({dtype} x {width})")
        self.dtype, self.width = dtype, width

    def unify(self, context: Any, other: Any) -> Any:
        """Let a variable begin as a number, as in `total = 0.0`."""
        return self if isinstance(other, type(self.dtype)) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return context.can_convert(other, other) if other == self.dtype else None


def instruction(result: Any, *kinds: Any) -> Callable[[Emit], Emit]:
    """Make a function for kernels, which call it without the `builder`.

    `result` is its type, or a function of the arguments' types. Those are of `kinds`.
    """

    def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
        given = [kind for kind in (a, b, c, d) if kind is not None]
        if len(given) != len(kinds) or not all(map(isinstance, given, kinds)):
            return None
        return result if isinstance(result, types.Type) else result(*given)

    def define(emit: Emit) -> Emit:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            arguments = [_unpacked(context, builder, *pair) for pair in pairs]
            return emit(builder, *arguments) or context.get_dummy_value()

        type_callable(emit)(lambda _: typer)
        lower_builtin(emit, *kinds)(lower)
        return emit

    return define


def _unpacked(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value)
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    return value


def row_at(builder: Any, array: Any, row: Any, width: int) -> Any:
    """Point to a row of a contiguous array that is `width` wide."""
    vector = ir.VectorType(array.data.type.pointee, width)
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [row])


def shuffled(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    """Pick lanes by number from `a` followed by `b`."""
    picks = ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes))
    return builder.shuffle_vector(a, b, picks)


def spread(builder: Any, value: Any, width: int) -> Any:
    """Put one number in every lane."""
    empty = ir.VectorType(value.type, width)(None)
    first = builder.insert_element(empty, value, cgutils.int32_t(0))
    return shuffled(builder, first, first, [0] * width)


def fold(combine: Emit, builder: Any, lanes: Any) -> Any:
    """Combine all the lanes into one number, half with half."""
    width = half = lanes.type.count
    while half := half // 2:
        partners = shuffled(builder, lanes, lanes, [i ^ half for i in range(width)])
        lanes = combine(builder, lanes, partners)
    return builder.extract_element(lanes, cgutils.int32_t(0))


def is_integer(value: Any) -> bool:
    """Tell integers, alone or in lanes, from floats."""
    return isinstance(getattr(value.type, "element", value.type), ir.IntType)


def holds(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    """Flag the lanes where a comparison holds, which it never does of NaN."""
    compare = builder.icmp_signed if is_integer(a) else builder.fcmp_ordered
    return compare(comparison, a, b)


def add(builder: Any, a: Any, b: Any) -> Any:
    """Add, in one step with a product before it where the processor can."""
    return builder.add(a, b) if is_integer(a) else builder.fadd(a, b, flags=_FUSE)


def multiply(builder: Any, a: Any, b: Any) -> Any:
    """Multiply floats."""
    return builder.fmul(a, b, flags=_FUSE)


def lesser(builder: Any, a: Any, b: Any) -> Any:
    """Take the lesser in each lane, or `b` where either is NaN."""
    return builder.select(holds(builder, "<", a, b), a, b)


def greater(builder: Any, a: Any, b: Any) -> Any:
    """Take the greater in each lane, or `b` where either is NaN."""
    return builder.select(holds(builder, ">", a, b), a, b)


def overload(emit: Emit, *functions: Any, result: Any = None) -> None:
    """Compile `functions` of two arguments with `emit`, if either is in lanes."""

    def lanes_among(kinds: Sequence[Any]) -> Any:
        others = {kind for kind in kinds if not isinstance(kind, types.Number)}
        kind = others.pop() if len(others) == 1 else None
        return kind if isinstance(kind, LanesType) else None

    def typer(a: Any, b: Any) -> Any:
        kind = lanes_among([a, b])
        return kind if kind is None or result is None else result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = lanes_among(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *pair, kind) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda _: typer)
        lower_builtin(function, LanesType, LanesType)(lower)
        lower_builtin(function, LanesType, types.Number)(lower)
        lower_builtin(function, types.Number, LanesType)(lower)


def _bits(comparison: str) -> Emit:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        flags = holds(builder, comparison, a, b)
        bits = builder.bitcast(flags, ir.IntType(a.type.count))
        return builder.zext(bits, ir.IntType(64))

    return emit


def _model(manager: Any, kind: LanesType) -> Any:
    lane = manager.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(lane, kind.width))


def _from_number(context: Any, builder: Any, source: Any, kind: Any, value: Any) -> Any:
    return spread(builder, context.cast(builder, value, source, kind.dtype), kind.width)


register_model(LanesType)(_model)
lower_cast(types.Number, LanesType)(_from_number)
overload(add, operator.add, operator.iadd)
overload(lambda do, a, b: do.fsub(a, b, flags=_FUSE), operator.sub, operator.isub)
overload(multiply, operator.mul, operator.imul)
overload(lambda do, a, b: do.fdiv(a, b), operator.truediv)
overload(lesser, min)
overload(greater, max)
overload(_bits("<"), operator.lt, result=types.int64)
overload(_bits("!="), operator.ne, result=types.int64)
# SHIM
