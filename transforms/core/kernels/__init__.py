"""Compiled code that all families share, and every use of numba's internals."""

# SHIM, to be deleted once every family has run tmigrate
from tidyverbs.core.kernels.jit import Jit as compiled, inlined, inner, kernel  # noqa
from tidyverbs.core.kernels.jit import no_alloc_kernel as bare_kernel  # noqa
from tidyverbs.core.kernels.jit import non_literal as variable  # noqa

summing_kernel = kernel.reassociated
