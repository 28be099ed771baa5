"""Whole-program optimisation: LLVM works through a kernel and its callees only once.

numba would optimise each function three times, and again in every caller above it. Two
of those passes serve to prune reference counts, which these kernels do without.
"""

import gc
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Kernel(JITCodeLibrary):  # type: ignore[misc]
    """A kernel's LLVM IR, which is optimised when its callees have been linked in."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _Callee(_Kernel):
    """A callee's LLVM IR, which only kernels optimise and turn into machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Take numba's call to store an environment, which only Python objects need."""
        return SimpleNamespace(set_env=lambda *_: None)


class KernelCompiler(Compiler):  # type: ignore[misc]
    """numba's compiler, for a kernel that keeps no reference counts."""

    library: type[_Kernel] = _Kernel

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = self.library(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()


class CalleeCompiler(KernelCompiler):
    """The same, for a function that only kernels call."""

    library = _Callee


def compile_quickly(compile_: Callable[..., Any], *arguments: Any) -> Any:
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
compile_quickly.__code__ = compile_quickly.__code__.replace(co_stacksize=2**16)
