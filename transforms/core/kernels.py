"""How hot loops are compiled.

Kernels release the GIL and are spread over threads by `core.threads`. numba's own
`parallel=True` is never used: it aborts the process under Polars' streaming threads.
"""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
ALWAYS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _SelfRepairingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, where a damaged file or a full disk only costs a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, result)


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Make a decorator that compiles on first use, with these numba options."""

    def decorate(function: Function) -> Function:
        result = numba.njit(**ALWAYS | options)(function)
        # numba notices a change to a kernel's own file, but not to a kernel that it
        # calls. It names the cache after the function, so the name carries the rest.
        name, family = function.__qualname__, function.__module__.split(".")[1]
        function.__qualname__ = f"{name}-{_fingerprint(family)}"
        # With nowhere to write a cache, each process compiles for itself.
        with contextlib.suppress(RuntimeError):
            result._cache = _SelfRepairingCache(function)
        function.__qualname__ = name
        return cast(Function, result)

    return decorate


@functools.cache
def _fingerprint(family: str) -> str:
    """Hash all the source that a family's kernels can draw on."""
    folders = (_PACKAGE / "core", _PACKAGE / family)
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


kernel = compiled()
"""Compile with strict IEEE arithmetic."""

summing_kernel = compiled(fastmath={"reassoc", "contract"})
"""Compile with leave to reorder sums, so that they vectorise. NaN stays NaN."""

bare_kernel = compiled(_nrt=False)
"""Compile a kernel that is given all its arrays, and so allocates none.

It can do without reference counts, which threads would fight over at every call.
"""

inner = compiled(_nrt=False, no_cpython_wrapper=True)
"""Compile, in less time, a part of a bare kernel. Python cannot call it."""

inlined = compiled(_nrt=False, no_cpython_wrapper=True, forceinline=True)
"""As `inner`, for a few lines that belong in their caller's body."""

variable = cast(Callable[[int], int], np.int64)
"""Wrap a constant argument, for which numba would compile the callee once more."""
