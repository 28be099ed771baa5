"""A linear predictor, one term at a time, so that columns are read where they lie."""

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel
from tidyverbs.core.kernels.pointers import floats_at

TILE = 2048
"""Rows whose sums stay in the cache while every term is added."""


@no_alloc_kernel
def add_products(
    sums: Floats, slopes: Floats, columns: Ints, first: int, last: int
) -> None:
    """Add each column times its slope to each output's sums from `first` to `last`.

    `columns` are the addresses of just those rows.
    """
    for start in range(first, last, TILE):
        for term in range(len(columns)):
            values = floats_at(columns[term] + 8 * (start - first))
            for output in range(len(sums)):
                out = sums[output, start : min(start + TILE, last)]
                slope = slopes[term, output]
                for row in range(len(out)):
                    out[row] += slope * values[row]
