"""Intrinsics: functions for kernels that are written as LLVM instructions."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

Emit: TypeAlias = Callable[..., Any]
"""Writes instructions with an LLVM builder, which is its first argument."""


class ArrayValue:
    """An array as an `instruction` gets it.

    numba makes the pointer types, and each load and offset names its own, so nothing
    here depends on what a pointer points to.
    """

    def __init__(self, context: Any, builder: Any, value: Any, kind: Any) -> None:
        self._context, self._builder, self.dtype = context, builder, kind.dtype
        self._struct = context.make_array(kind)(context, builder, value)

    @property
    def size(self) -> Any:
        """The number of elements."""
        return self._struct.nitems

    def row_offset(self, row: Any) -> Any:
        """Give the distance of a row from the first element, in bytes."""
        stride = self._builder.extract_value(self._struct.strides, 0)
        return self._builder.mul(row, stride)

    def load(self, kind: Any, index: Any, offset: Any = None) -> Any:
        """Read the value of a numba type that starts at the element `index`."""
        pointer, typ = self._at(kind, index, offset), self._context.get_value_type(kind)
        return self._builder.load(pointer, align=self.dtype.bitwidth // 8, typ=typ)

    def store(self, kind: Any, value: Any, index: Any, offset: Any = None) -> None:
        """Write such a value."""
        pointer = self._at(kind, index, offset)
        self._builder.store(value, pointer, align=self.dtype.bitwidth // 8)

    def _at(self, kind: Any, index: Any, offset: Any) -> Any:
        pointer = self._struct.data
        if offset is not None:
            pointer = self._step(pointer, types.uint8, offset)
        return self._cast(self._step(pointer, self.dtype, index), kind)

    def _step(self, pointer: Any, kind: Any, count: Any) -> Any:
        element = self._context.get_value_type(kind)
        return self._builder.gep(
            self._cast(pointer, kind), [count], source_etype=element
        )

    def _cast(self, pointer: Any, kind: Any) -> Any:
        target = self._context.get_value_type(types.CPointer(kind))
        return self._builder.bitcast(pointer, target)


def instruction(result: Any, *kinds: Any) -> Callable[[Emit], Emit]:
    """Make a function for kernels, which call it without the `builder`.

    `result` is its type, or a function of the arguments' types. Those are of `kinds`.
    Arrays arrive as `ArrayValue`, and integers as 64 bits.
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
        return ArrayValue(context, builder, value, kind)
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    return value


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments)


@instruction(types.int64, types.Integer)
def popcount(builder: Any, bits: Any) -> Any:
    """Count the bits that are set."""
    return builder.ctpop(bits)


@instruction(types.int64, types.Integer)
def trailing_zeros(builder: Any, bits: Any) -> Any:
    """Give the lowest bit that is set, as a position. `bits &= bits - 1` clears it."""
    return builder.cttz(bits, cgutils.true_bit)


def static_dispatch(versions: Mapping[type, Any]) -> Callable[[Any], Emit]:
    """Make a function that gives a kernel the version for a named tuple's class.

    The choice is made as the kernel compiles, so only that version is compiled. An
    `overload` would wrap the version, and LLVM would optimise it a second time.
    """

    def pick(_: Any, value: Any) -> Any:
        version = types.Dispatcher(versions[value.instance_class])
        return version(value), lambda context, *_: context.get_dummy_value()

    return intrinsic(pick)  # type: ignore[no-any-return]
