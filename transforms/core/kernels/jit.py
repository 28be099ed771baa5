"""Just-in-time compilation with numba: the decorators.

Kernels release the GIL and are spread over threads by `core.threads`. numba's own
`parallel=True` is never used: it aborts the process under Polars' streaming threads.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from tidyverbs.core.kernels.cache import KernelCache
from tidyverbs.core.kernels.compilers import (
    CalleeCompiler,
    KernelCompiler,
    compile_quickly,
)

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "tidyverbs cannot run with NUMBA_DISABLE_JIT set: its kernels use vector "
        "instructions that exist only in compiled code. Unset it."
    )

Function = TypeVar("Function", bound=Callable[..., Any])


class Jit:
    """A decorator that compiles on first use. Arithmetic is strict IEEE by default."""

    def __init__(self, **options: Any) -> None:
        self._options = options

    def __call__(self, function: Function) -> Function:
        compiled = numba.njit(
            nogil=True, error_model="numpy", no_cfunc_wrapper=True, **self._options
        )(function)
        compiler = compiled._compiler
        compiler.compile = functools.partial(compile_quickly, compiler.compile)
        # With nowhere to write a cache, each process compiles for itself.
        with contextlib.suppress(RuntimeError):
            if "no_cpython_wrapper" not in self._options:  # callees have no code
                compiled._cache = KernelCache(function)
        return cast(Function, compiled)

    @property
    def fused(self) -> "Jit":
        """The same, with fused multiply-add. Sums keep their order."""
        return Jit(**self._options, fastmath={"contract"})

    @property
    def reassociated(self) -> "Jit":
        """The same, free to reorder sums so that they vectorise. NaN stays NaN."""
        return Jit(**self._options, fastmath={"contract", "reassoc"})


kernel = Jit()
"""Compile a function that Python calls."""

no_alloc_kernel = Jit(_nrt=False, pipeline_class=KernelCompiler)
"""Compile one that is given all its arrays, and allocates none.

It can do without reference counts, which threads would contend for at every call.
"""

_CALLEE = {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_rewrites": True,
    "pipeline_class": CalleeCompiler,
}

inner = Jit(**_CALLEE)
"""Compile a function that allocates nothing and only kernels call, as part of them.

It is spared numba's rewrite passes, so it cannot slice a tuple.
"""

inlined = Jit(**_CALLEE, forceinline=True)
"""As `inner`, for a function that belongs in its caller's body."""

single_use = Jit(**_CALLEE, inline="always")
"""As `inlined`, for a function with one caller: the two compile as one, and sooner."""

non_literal = cast(Callable[[int], int], np.int64)
"""Wrap a constant argument, for which numba would compile the callee once more."""
