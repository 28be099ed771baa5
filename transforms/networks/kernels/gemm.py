"""Register-blocked matrix products (GEMM) on the lines of a tile.

They are not left to BLAS, whose own threads would contend with Polars' and make the
rounding depend on their number. Each keeps twelve registers of sums, which is enough
to keep the processor busy, and few enough that none spills.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels import simd
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.core.kernels.simd import REGISTER_BYTES, Vector, store_slice

Lines: TypeAlias = NDArray[np.floating[Any]]
"""Float64 or Float32. A line's length is `padded`."""

VECTOR_BYTES = 2 * REGISTER_BYTES

_DEPTH = 64
_BREADTH = 96
"""The lines of a tile that stay in the L2 cache, in the two products."""

PANEL_SIZE = 6 * _DEPTH

load, _load_half = simd.register_loader(2), simd.register_loader(1)
_load_four = simd.slice_loader(4)


def padded(length: float, itemsize: int = 8) -> int:
    """Round a line's length up to whole vectors."""
    step = VECTOR_BYTES // itemsize
    return math.ceil(length / step) * step


@inner
def weighted_sums(
    weights: Floats, down: int, across: int, inputs: Lines, out: Lines, panel: Lines
) -> None:
    """Make `out[j]` the sum of `weights[i * down + j * across] * inputs[i]`.

    `panel` is room for `PANEL_SIZE` weights. Those of six units are packed into it,
    since at a stride such as 512 they would evict each other from the cache.
    """
    width, step = out.shape[1], VECTOR_BYTES // out.itemsize
    left_over = len(out) % 6 if len(out) % 6 < 3 else 0  # so few are quicker alone
    last = len(out) - left_over - 1
    for first in range(0, len(inputs), _DEPTH):
        depth = min(_DEPTH, len(inputs) - first)
        for j in range(0, last + 1, 6):  # the last unit may be repeated
            k, m, n, p = j + 1, j + 2, min(j + 3, last), min(j + 4, last)
            q = min(j + 5, last)
            for i in range(depth):
                for unit in range(6):
                    at = (first + i) * down + min(j + unit, last) * across
                    panel[6 * i + unit] = weights[np.uint64(at)]
            for r in range(0, width, step):
                a = b = c = d = e = f = 0.0
                if first:
                    a, b, c = load(out, j, r), load(out, k, r), load(out, m, r)
                    d, e, f = load(out, n, r), load(out, p, r), load(out, q, r)
                for i in range(depth):
                    x, at = load(inputs, first + i, r), 6 * i
                    a, b = a + panel[at] * x, b + panel[at + 1] * x
                    c, d = c + panel[at + 2] * x, d + panel[at + 3] * x
                    e, f = e + panel[at + 4] * x, f + panel[at + 5] * x
                store_slice(out, j, r, a)
                store_slice(out, k, r, b)
                store_slice(out, m, r, c)
                store_slice(out, n, r, d)
                store_slice(out, p, r, e)
                store_slice(out, q, r, f)
        for j in range(last + 1, len(out)):
            for i in range(first, first + depth):
                weight = weights[np.uint64(i * down + j * across)]
                for r in range(0, width, step):
                    total = load(out, j, r) if i else 0.0
                    store_slice(out, j, r, total + weight * load(inputs, i, r))


@inner
def add_products(left: Lines, right: Lines, out: Floats, lower: int) -> None:
    """Add `left @ right.T` to the flat `out`, three lines by four at once.

    If `lower` is 1, the blocks above the diagonal are skipped.
    """
    count, units, width = len(left), len(right), left.shape[1]
    last, step = units - 1, REGISTER_BYTES // left.itemsize
    if last % 4 == 0:  # a line left over, such as one output's, is quicker alone
        for i in range(last * lower, count):
            total = 0.0
            for r in range(0, width, 2 * step):
                total += load(left, i, r) * load(right, last, r)
            out[np.uint64(i * units + last)] += simd.reduce_sum(total)
        last -= 1
    for first in range(0, last + 1, _BREADTH):
        stop = min(first + _BREADTH, last + 1)
        for i in range(0, count, 3):
            i1, i2 = min(i + 1, count - 1), min(i + 2, count - 1)
            for j in range(first, min(stop, i + 3) if lower else stop, 4):
                j2, j3 = min(j + 2, last), min(j + 3, last)
                aw = ax = ay = az = bw = bx = by = bz = cw = cx = cy = cz = 0.0
                for r in range(0, width, step):
                    a, b = _load_half(left, i, r), _load_half(left, i1, r)
                    c, w = _load_half(left, i2, r), _load_half(right, j, r)
                    aw, bw, cw = aw + a * w, bw + b * w, cw + c * w
                    x = _load_half(right, j + 1, r)
                    ax, bx, cx = ax + a * x, bx + b * x, cx + c * x
                    y = _load_half(right, j2, r)
                    ay, by, cy = ay + a * y, by + b * y, cy + c * y
                    z = _load_half(right, j3, r)
                    az, bz, cz = az + a * z, bz + b * z, cz + c * z
                _add_sums(out, i * units + j, stop - j, aw, ax, ay, az)
                if i1 > i:
                    _add_sums(out, i1 * units + j, stop - j, bw, bx, by, bz)
                if i2 > i1:
                    _add_sums(out, i2 * units + j, stop - j, cw, cx, cy, cz)


@inlined
def _add_sums(
    out: Floats, start: int, most: int, w: Vector, x: Vector, y: Vector, z: Vector
) -> None:
    """Add four vectors' sums to `out` from `start` on, or only the first `most`."""
    sums = simd.reduce_sums(w, x, y, z)
    if most >= 4:
        store_slice(out, 0, start, _load_four(out, 0, start) + sums)
    else:
        for n in range(most):
            out[np.uint64(start + n)] += simd.get_lane(sums, n)
