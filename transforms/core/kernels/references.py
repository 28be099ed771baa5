"""Pass a named tuple to a kernel's callees by reference.

numba passes each array as seven or more arguments. With dozens of arrays in a tuple,
writing those out for every call and every callee is most of the time to compile.
"""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
)

Fields = TypeVar("Fields")


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        super().__init__(f"Reference({target})")
        self.target, self.instance_class = target, target.instance_class

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Keep a callee's symbol short, and apart from that for any other tuple."""
        return f"Reference{zlib.crc32(self.name.encode())}", ()


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
        pointer = manager.lookup(types.voidptr).get_value_type()
        super().__init__(manager, kind, pointer)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return dict(zip(kind.target.fields, kind.target, strict=True)).get(name)


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, kind: _Reference, value: Any, name: str) -> Any:
    index = kind.target.fields.index(name)
    pointer = builder.bitcast(
        value, context.get_value_type(types.CPointer(kind.target))
    )
    field = cgutils.gep_inbounds(builder, pointer, 0, index)
    return context.unpack_value(builder, kind.target[index], field)


def _by_reference(_: Any, fields: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slot = cgutils.alloca_once(builder, context.get_data_type(fields))
        context.pack_value(builder, fields, values[0], slot)
        return builder.bitcast(slot, context.get_value_type(signature.return_type))

    return _Reference(fields)(fields), lower


by_reference: Callable[[Fields], Fields] = intrinsic(_by_reference)
"""Stand for a named tuple until the kernel returns. Only its fields can be read.

It is for kernels that keep no reference counts.
"""
