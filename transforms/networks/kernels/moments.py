"""Sums, ranges, sums of squares and cross-products of features."""

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import no_alloc_kernel, non_literal
from tidyverbs.core.kernels.simd import reduce_max, reduce_min, reduce_sum
from tidyverbs.networks.kernels import gemm, tiles
from tidyverbs.networks.kernels.gemm import Lines
from tidyverbs.networks.kernels.tiles import Source


@no_alloc_kernel
def add_moments(
    source: Source, start: int, stop: int, lines: Lines, out: Floats, products: Floats
) -> None:
    """Add the scaled columns' sums to `out[0]`, and their sums of squares to `out[1]`.

    `out[2]` and `out[3]` are widened to the least and the greatest values, and to 0.
    Unless `products` is empty, it gains the flat lower triangle of the cross-products.
    """
    values, width = lines[:-1], lines.shape[1]
    for first in range(start, stop, width):
        tiles.read(source, first, min(width, stop - first), lines)
        for i in range(len(values)):
            total = squares = low = high = 0.0
            for r in range(0, width, gemm.VECTOR_BYTES // 8):
                x = gemm.load(values, i, r)
                total, squares = total + x, squares + x * x
                low, high = min(x, low), max(x, high)
            out[0, i] += reduce_sum(total)
            out[1, i] += reduce_sum(squares)
            out[2, i] = min(out[2, i], reduce_min(low))
            out[3, i] = max(out[3, i], reduce_max(high))
        if len(products):
            gemm.add_products(values, values, products, non_literal(1))
