"""Just-in-time compilation with numba: the decorators, and their cache.

Kernels release the GIL and are spread over threads by `core.threads`. numba's own
`parallel=True` is never used: it aborts the process under Polars' streaming threads.
"""

import contextlib
import functools
import gc
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "tidyverbs cannot run with NUMBA_DISABLE_JIT set: its kernels use vector "
        "instructions that exist only in compiled code. Unset it."
    )

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile_quickly(compile_: Callable[..., Any], *arguments: Any) -> Any:
    """Compile with the cycle collector paused, which would take an eighth of the time.

    numba compiles under one lock, so no other thread is in here.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return compile_(*arguments)
    finally:
        if was_enabled:
            gc.enable()


# CPython keeps frames in small chunks, and asks the system for one at every call that
# crosses an edge, which can cost a compilation seconds. A large frame gets a large one.
_compile_quickly.__code__ = _compile_quickly.__code__.replace(co_stacksize=2**16)


class Jit:
    """A decorator that compiles on first use. Arithmetic is strict IEEE by default."""

    def __init__(self, **options: Any) -> None:
        self._options = options

    def __call__(self, function: Function) -> Function:
        compiled = numba.njit(
            nogil=True, error_model="numpy", no_cfunc_wrapper=True, **self._options
        )(function)
        compiler = compiled._compiler
        compiler.compile = functools.partial(_compile_quickly, compiler.compile)
        # With nowhere to write a cache, each process compiles for itself.
        with contextlib.suppress(RuntimeError):
            if "pipeline_class" not in self._options:  # a fragment has no machine code
                compiled._cache = _Cache(function)
        return cast(Function, compiled)

    @property
    def fused(self) -> "Jit":
        """The same, with fused multiply-add. Sums keep their order."""
        return Jit(**self._options, fastmath={"contract"})

    @property
    def reassociated(self) -> "Jit":
        """The same, free to reorder sums so that they vectorise. NaN stays NaN."""
        return Jit(**self._options, fastmath={"contract", "reassoc"})


class _IrOnly(JITCodeLibrary):  # type: ignore[misc]
    """A function's LLVM IR, which only its callers optimise and compile."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Take numba's call to store an environment, which only Python objects need."""
        return SimpleNamespace(set_env=lambda *_: None)


class _FragmentCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _IrOnly(self.state.targetctx.codegen(), "fragment")


kernel = Jit()
"""Compile a function that Python calls."""

no_alloc_kernel = Jit(_nrt=False)
"""Compile one that is given all its arrays, and allocates none.

It can do without reference counts, which threads would contend for at every call.
"""

_FRAGMENT = {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_rewrites": True,
    "pipeline_class": _FragmentCompiler,
}

inner = Jit(**_FRAGMENT)
"""Compile a function that allocates nothing and only kernels call, as part of them.

With machine code of its own, LLVM would work through it again in each caller above it.
It is spared numba's rewrite passes too, so it cannot slice a tuple.
"""

inlined = Jit(**_FRAGMENT, forceinline=True)
"""As `inner`, for a function that belongs in its caller's body."""

single_use = Jit(**_FRAGMENT, inline="always")
"""As `inlined`, for a function with one caller: the two compile as one, and sooner."""

fragment = inlined

non_literal = cast(Callable[[int], int], np.int64)
"""Wrap a constant argument, for which numba would compile the callee once more."""


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache, where a damaged file or a full disk only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # numba notices a change to a kernel's own file, but not to a kernel that it
        # calls. It names the cache after the function, so the name carries the rest.
        name, folder = function.__qualname__, Path(function.__code__.co_filename).parent
        function.__qualname__ = f"{name}-{_fingerprint(folder)}"
        try:
            super().__init__(function)
        finally:
            function.__qualname__ = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba's own method first imports its whole compiler, for 0.2 s.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, result)


@functools.cache
def _fingerprint(folder: Path) -> str:
    """Hash all the source that a kernel can draw on: its own folder, and this one."""
    files = sorted({*folder.rglob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]
