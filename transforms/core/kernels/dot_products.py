"""Dot products of 16-bit integers, which take half the instructions of Float32 ones."""

from typing import Any

from llvmlite import ir

from tidyverbs.core.kernels.intrinsics import call_llvm, instruction
from tidyverbs.core.kernels.simd import FEATURES
from tidyverbs.core.kernels.vectors import VectorType, shuffle

_PMADDWD = {
    "+avx512bw": (16, "llvm.x86.avx512.pmaddw.d.512"),
    "+avx2": (8, "llvm.x86.avx2.pmadd.wd"),
}
_NATIVE = next((form for name, form in _PMADDWD.items() if name in FEATURES), None)


@instruction(lambda a, _: a, VectorType, VectorType)
def multiply_pairs(builder: Any, a: Any, b: Any) -> Any:
    """Read each int32 lane as two int16, and give the dot product of `a`'s and `b`'s.

    The width is a power of two, from 16 up.
    """
    return (_natively if _NATIVE else _portably)(builder, a, b)


def _natively(builder: Any, a: Any, b: Any) -> Any:
    assert _NATIVE
    (lanes, name), width = _NATIVE, a.type.count
    if width == lanes:
        shorts = ir.VectorType(ir.IntType(16), 2 * width)
        pair = builder.bitcast(a, shorts), builder.bitcast(b, shorts)
        return call_llvm(builder, name, a.type, *pair)
    low, high = (
        _natively(builder, shuffle(builder, a, a, half), shuffle(builder, b, b, half))
        for half in (range(width // 2), range(width // 2, width))
    )
    return shuffle(builder, low, high, range(width))


def _portably(builder: Any, a: Any, b: Any) -> Any:
    shift = a.type([16] * a.type.count)
    lows = (builder.ashr(builder.shl(vector, shift), shift) for vector in (a, b))
    highs = (builder.ashr(vector, shift) for vector in (a, b))
    return builder.add(builder.mul(*lows), builder.mul(*highs))
