"""Prefix counts of the values that are not null, and neutral values for the rest."""

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel


@no_alloc_kernel
def count_before(flags: Flags, counts: Ints) -> None:
    """Write to `counts[i]` the number of flags set in `flags[:i]`."""
    counts[0] = total = 0
    for place in range(len(flags)):
        total += flags[place]
        counts[np.uint64(place + 1)] = total


@no_alloc_kernel
def fill_nulls(values: Floats, valid: Flags, neutral: float, out: Floats) -> None:
    """Copy the values, with `neutral` for those that are not valid."""
    for place in range(len(out)):
        value = values[place]
        out[place] = value if valid[place] else neutral
