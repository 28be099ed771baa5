"""The cache of compiled kernels on disk."""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):  # type: ignore[misc]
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
