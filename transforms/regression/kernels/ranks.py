"""Fractional ranks, for Spearman's correlation."""

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel


@no_alloc_kernel
def mean_ranks(starts: Ints, values: Ints, rows: Ints, found: Floats) -> None:
    """Rank each group's sorted `values`, and write the ranks to their `rows`."""
    for group in range(len(starts) - 1):
        first, start, stop = starts[group], starts[group], starts[group + 1]
        for end in range(start + 1, stop + 1):
            if end == stop or values[end] != values[first]:
                for tied in range(first, end):
                    found[rows[tied]] = (first + end + 1) / 2 - start
                first = end
