"""A contiguous array as two pointers: one to its values, and one to its shape.

numba's own arrays have seven or more parts, and take slices and negative indexes. Most
of the time to compile a long kernel goes on writing that out and optimising it away.
A view has `len` and `shape`, and takes whole numbers from 0 as indexes. With fewer
indexes than axes, it gives a view. An array in a `Struct` reaches a kernel as one.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr,
    models,
    register_model,
    type_callable,
)

from tidyverbs.core.kernels.vectors import VectorType

_WORD = ir.IntType(64)
_BYTES = cgutils.voidptr_t
_PARTS = ir.LiteralStructType([_BYTES, _BYTES])


class ViewType(types.Type):  # type: ignore[misc]
    """The numba type of a view. With `lanes`, its last axis is a vector so wide."""

    def __init__(self, dtype: Any, ndim: int, lanes: int) -> None:
        super().__init__(f"View({dtype}, {ndim}, {lanes})")
        self.dtype, self.ndim, self.lanes = dtype, ndim, lanes

    def indexed(self, count: int) -> Any:
        """Give the type of what so many indexes pick."""
        if count == self.ndim:
            return self.dtype
        if count == self.ndim - 1 and self.lanes:
            return VectorType(self.dtype, self.lanes)
        return ViewType(self.dtype, self.ndim - count, self.lanes)


def make_view(builder: Any, values: Any, shape: Any) -> Any:
    """Make a view of two pointers."""
    return builder.insert_value(builder.insert_value(_PARTS(None), values, 0), shape, 1)


def word_at(builder: Any, table: Any, place: int) -> Any:
    """Point to one of a table's 64-bit words."""
    return builder.gep(table, [_WORD(8 * place)], True, source_etype=ir.IntType(8))


def read_word(builder: Any, table: Any, place: int, kind: Any = _WORD) -> Any:
    """Read a word of a table that never changes, which no store makes LLVM reread."""
    pointer = builder.bitcast(word_at(builder, table, place), ir.PointerType(kind))
    value = builder.load(pointer, typ=kind)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _length(builder: Any, kind: ViewType, shape: Any, axis: int) -> Any:
    if kind.lanes and axis == kind.ndim - 1:
        return _WORD(kind.lanes)
    return read_word(builder, shape, axis)


def _index_types(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point to the first value that the indexes pick."""
    (kind, index_type), (view, index) = signature.args[:2], arguments[:2]
    several = isinstance(index_type, types.BaseTuple)
    given = cgutils.unpack_tuple(builder, index) if several else [index]
    pairs = zip(given, _index_types(index_type), strict=True)
    indexes = [context.cast(builder, *pair, types.int64) for pair in pairs]
    shape, offset = builder.extract_value(view, 1), indexes[0]
    for axis in range(1, kind.ndim):
        offset = builder.mul(offset, _length(builder, kind, shape, axis), flags=["nsw"])
        if axis < len(indexes):
            offset = builder.add(offset, indexes[axis], flags=["nsw"])
    for axis, each in enumerate(indexes if context.enable_boundscheck else ()):
        length = _length(builder, kind, shape, axis)
        cgutils.do_boundscheck(context, builder, each, length, axis)
    element, values = context.get_data_type(kind.dtype), builder.extract_value(view, 0)
    values = builder.bitcast(values, ir.PointerType(element))
    return builder.gep(values, [offset], True, source_etype=element)


def _picked(view: Any, index: Any) -> Any:
    indexes = _index_types(index)
    whole = all(isinstance(each, types.Integer) for each in indexes)
    if isinstance(view, ViewType) and whole and len(indexes) <= view.ndim:
        return view.indexed(len(indexes))
    return None


def _assigned(view: Any, index: Any, value: Any) -> Any:
    return None if _picked(view, index) is None else types.none


def _measured(view: Any) -> Any:
    return types.int64 if isinstance(view, ViewType) else None


def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = _locate(context, builder, signature, arguments)
    kind, picked = signature.args[0], signature.return_type
    if isinstance(picked, ViewType):
        shape = builder.extract_value(arguments[0], 1)
        shape = word_at(builder, shape, kind.ndim - picked.ndim)
        return make_view(builder, builder.bitcast(pointer, _BYTES), shape)
    pointer = builder.bitcast(pointer, ir.PointerType(context.get_data_type(picked)))
    return context.unpack_value(builder, picked, pointer, _alignment(context, kind))


def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, index, given = signature.args
    picked = _picked(kind, index)
    value = context.cast(builder, arguments[2], given, picked)
    pointer = _locate(context, builder, signature, arguments)
    pointer = builder.bitcast(pointer, ir.PointerType(context.get_data_type(picked)))
    context.pack_value(builder, picked, value, pointer, _alignment(context, kind))
    return context.get_dummy_value()


def _alignment(context: Any, kind: ViewType) -> Any:
    """Give that of one value: a vector's own is more than NumPy promises."""
    return context.get_abi_alignment(context.get_data_type(kind.dtype))


def _len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return read_word(builder, builder.extract_value(arguments[0], 1), 0)


def _shape(context: Any, builder: Any, kind: ViewType, view: Any) -> Any:
    shape = builder.extract_value(view, 1)
    lengths = [_length(builder, kind, shape, axis) for axis in range(kind.ndim)]
    return cgutils.pack_array(builder, lengths)


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = ViewType

    def resolve_shape(self, kind: ViewType) -> Any:
        return types.UniTuple(types.int64, kind.ndim)


register_model(ViewType)(lambda *model: models.PrimitiveModel(*model, _PARTS))
type_callable(operator.getitem)(lambda _: _picked)
type_callable(operator.setitem)(lambda _: _assigned)
type_callable(len)(lambda _: _measured)
lower_builtin(operator.getitem, ViewType, types.Any)(_get)
lower_builtin(operator.setitem, ViewType, types.Any, types.Any)(_set)
lower_builtin(len, ViewType)(_len)
lower_getattr(ViewType, "shape")(_shape)
