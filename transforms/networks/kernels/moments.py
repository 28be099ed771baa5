"""Sums, ranges, sums of squares and cross-products of features."""

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inner, kernel, non_literal, single_use
from tidyverbs.core.kernels.simd import reduce_max, reduce_min, slice_loader
from tidyverbs.networks.kernels import gemm, tiles

_LANES = 8
_load = slice_loader(_LANES)


@kernel
def add_moments(
    addresses: Ints, scales: Floats, start: int, stop: int, out: Floats, ends: Floats
) -> None:
    """Add up the scaled columns in the last line of `out`, and their products above.

    Only the lower triangle is complete. A single line above gets only the squares.
    The two lines of `ends` are widened to the least and the greatest values, and to 0.
    """
    count = len(addresses)
    tile = tiles.new_tile(count + 1, stop - start)
    for first in range(start, stop, tile.shape[1]):
        rows = min(tile.shape[1], stop - first)
        tiles.read(addresses, scales, first, rows, tile)
        _widen(tile[:count], ends)
        if len(out) > 2:
            gemm.add_products(tile, tile[:count], out.reshape(-1), non_literal(1))
        else:
            _add_squares(tile[:count], out)


@single_use
def _widen(values: Floats, ends: Floats) -> None:
    for i in range(len(values)):
        low = high = _load(values, i, 0)
        for r in range(0, values.shape[1], _LANES):
            x = _load(values, i, r)
            low, high = min(low, x), max(high, x)
        ends[0, i] = min(ends[0, i], reduce_min(low))
        ends[1, i] = max(ends[1, i], reduce_max(high))


@inner.reassociated
def _add_squares(values: Floats, out: Floats) -> None:
    """Add each line's sum of squares to `out[0]`, and its sum to `out[1]`."""
    for i in range(len(values)):
        squares = total = 0.0
        for r in range(values.shape[1]):
            squares, total = squares + values[i, r] * values[i, r], total + values[i, r]
        out[0, i] += squares
        out[1, i] += total
