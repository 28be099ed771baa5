"""Register-blocked matrix products (GEMM) on tiles.

They are not left to BLAS, whose own threads would contend with Polars' and make the
rounding depend on their number.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import inner
from tidyverbs.core.kernels.simd import REGISTER_BYTES, slice_loader, store_slice
from tidyverbs.networks.kernels.tiles import WIDTH_STEP

_LANES = 2 * REGISTER_BYTES // 8
"""Two registers' worth, so that four sums keep the processor busy and none spills."""

_DEPTH = 64
_BREADTH = 96
"""The lines of a tile that stay in the L2 cache, in the two products."""

PANEL_SIZE = 4 * _DEPTH

_load, _load_step = slice_loader(_LANES), slice_loader(WIDTH_STEP)


@inner
def weighted_sums(
    weights: Floats, down: int, across: int, inputs: Floats, out: Floats, panel: Floats
) -> None:
    """Make `out[j]` the sum of `weights[i * down + j * across] * inputs[i]`.

    `panel` is room for `PANEL_SIZE` weights. Those of four units are packed into it,
    since at a stride such as 512 they would evict each other from the cache.
    """
    last = len(out) - 1
    if last % 4 == 0:  # a unit left over, such as one output, takes more rows at once
        for r in range(0, out.shape[1], WIDTH_STEP):
            total = 0.0
            for i in range(len(inputs)):
                weight = weights[np.uint64(i * down + last * across)]
                total += weight * _load_step(inputs, i, r)
            store_slice(out, last, r, total)
        last -= 1
    for first in range(0, len(inputs), _DEPTH):
        part = inputs[first : first + _DEPTH]
        for j in range(0, last + 1, 4):  # four units at once; the last may be repeated
            k, m, n = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            for i in range(len(part)):
                for unit in range(4):
                    at = (first + i) * down + min(j + unit, last) * across
                    panel[4 * i + unit] = weights[np.uint64(at)]
            for r in range(0, out.shape[1], _LANES):
                a = b = c = d = 0.0
                if first:
                    a, b = _load(out, j, r), _load(out, k, r)
                    c, d = _load(out, m, r), _load(out, n, r)
                for i in range(len(part)):
                    x = _load(part, i, r)
                    a, b = a + panel[4 * i] * x, b + panel[4 * i + 1] * x
                    c, d = c + panel[4 * i + 2] * x, d + panel[4 * i + 3] * x
                store_slice(out, j, r, a)
                store_slice(out, k, r, b)
                store_slice(out, m, r, c)
                store_slice(out, n, r, d)


@inner.reassociated
def add_products(left: Floats, right: Floats, out: Floats, lower: int) -> None:
    """Add `left @ right.T` to the flat `out`, three lines by three at once.

    If `lower` is 1, the blocks above the diagonal are skipped.
    """
    count, units = len(left), len(right)
    for first in range(0, units, _BREADTH):
        for i in range(0, count, 3):
            i1, i2 = min(i + 1, count - 1), min(i + 2, count - 1)
            stop = min(first + _BREADTH, units)
            for j in range(first, min(stop, i + 1) if lower else stop, 3):
                j1, j2 = min(j + 1, units - 1), min(j + 2, units - 1)
                ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
                for r in range(left.shape[1]):
                    a, b, c = left[i, r], left[i1, r], left[i2, r]
                    x, y, z = right[j, r], right[j1, r], right[j2, r]
                    ax, ay, az = ax + a * x, ay + a * y, az + a * z
                    bx, by, bz = bx + b * x, by + b * y, bz + b * z
                    cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
                sums = ax, ay, az, bx, by, bz, cx, cy, cz
                for n in range(9):
                    if i + n // 3 < count and j + n % 3 < units:
                        out[np.uint64((i + n // 3) * units + j + n % 3)] += sums[n]
