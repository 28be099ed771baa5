"""Pass kernels a dataclass as one pointer, and let one kernel call another by address.

numba passes each array of a tuple as seven or more arguments. With dozens of arrays,
writing those out for every call and every callee is most of the time to compile.
"""

import dataclasses
import functools
import struct
import zlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from tidyverbs.core.kernels.views import ViewType, make_view, read_word, word_at

_NUMBERS = {bool: types.boolean, int: types.int64, float: types.float64}


class Struct:
    """The base of a frozen dataclass whose fields a kernel can read.

    A field is a `bool`, an `int`, a `float` or an array, which kernels see as a view.
    If the array is `Annotated` with a width, its last axis is a vector. A strided array
    is copied, so kernels must not write to one.
    """

    address: int
    """That of a table of the numbers, and of each array's address and shape."""

    def __post_init__(self) -> None:
        arrays: list[Any] = []
        words: list[Any] = []
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                arrays.append(np.ascontiguousarray(value))
                words += arrays[-1].ctypes.data, *value.shape
            else:
                words.append(field.type(value))  # type: ignore[operator]
        kind = _struct_type(type(self), *[(a.dtype, a.ndim) for a in arrays])  # type: ignore[arg-type]
        table = np.frombuffer(struct.pack(kind.format, *words), np.int64)
        self.__dict__.update(
            address=table.ctypes.data, _numba_type_=kind, _alive=(table, arrays)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Make a copy point to its own arrays."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return type(self), tuple(getattr(self, field.name) for field in fields)


class _StructType(types.Type):  # type: ignore[misc]
    def __init__(self, instance_class: type, fields: dict[str, Any]) -> None:
        name = f"{instance_class.__module__}.{instance_class.__qualname__}"
        super().__init__(f"{name}({fields})")
        self.instance_class, self.fields = instance_class, fields
        self.format, self.places = "", {}
        for name, kind in fields.items():
            self.places[name] = len(self.format)
            words = 1 + getattr(kind, "ndim", 0)
            self.format += "d" if kind == types.float64 else "q" * words

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Keep a callee's symbol short, and apart from that for any other struct."""
        return f"Struct{zlib.crc32(self.name.encode())}", ()


@functools.cache
def _struct_type(instance_class: type, *arrays: tuple[Any, int]) -> _StructType:
    fields, unread = {}, iter(arrays)
    for field in dataclasses.fields(instance_class):
        if field.type in _NUMBERS:
            fields[field.name] = _NUMBERS[field.type]
        else:
            dtype, ndim = next(unread)
            (lanes,) = getattr(field.type, "__metadata__", [0])
            fields[field.name] = ViewType(numba.from_dtype(dtype), ndim, lanes)
    return _StructType(instance_class, fields)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, kind: _StructType, name: str) -> Any:
        return kind.fields.get(name)


def _read(context: Any, builder: Any, kind: _StructType, value: Any, name: str) -> Any:
    field, place = kind.fields[name], kind.places[name]
    if isinstance(field, ViewType):
        values = read_word(builder, value, place, cgutils.voidptr_t)
        return make_view(builder, values, word_at(builder, value, place + 1))
    if field == types.boolean:
        return builder.trunc(read_word(builder, value, place), ir.IntType(1))
    return read_word(builder, value, place, context.get_value_type(field))


def _unbox(kind: _StructType, instance: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(instance, "address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(pointer)


register_model(_StructType)(models.OpaqueModel)
lower_getattr_generic(_StructType)(_read)
unbox(_StructType)(_unbox)


def code_address(kernel: Any, *arguments: Any) -> int:
    """Compile or load a kernel for arguments like these, and say where its code is."""
    signature = tuple(map(numba.typeof, arguments))
    if signature not in kernel.overloads:
        kernel.compile(signature)
    compiled = kernel.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _call_at(_: Any, address: Any, arguments: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, convention = list(signature.args[1]), context.call_conv
        function = convention.get_function_type(types.float64, kinds)
        code = builder.inttoptr(values[0], ir.PointerType(function))
        given = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(
            builder, code, types.float64, kinds, given
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(address, arguments), lower


call_at: Callable[[int, tuple[Any, ...]], float] = intrinsic(_call_at)
"""Call the kernel at a `code_address`, which gives a float, with a tuple of arguments.

The caller is then compiled once for all such kernels, and without their code. Nothing
is checked. A struct's `address` stands for the struct.
"""
