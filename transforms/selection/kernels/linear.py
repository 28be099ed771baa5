"""A linear predictor, one term at a time, so that columns are read where they lie."""

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import no_alloc_kernel


@no_alloc_kernel
def add_products(
    sums: Floats, slopes: Floats, column: Floats, first: int, last: int
) -> None:
    """Add a column's rows from `first` to `last`, times its slope, to each output."""
    values = column[first:last]
    for output in range(len(slopes)):
        out, slope = sums[output, first:last], slopes[output]
        for row in range(len(values)):
            out[row] += slope * values[row]
