"""Scalar quantisation: bounds on wide points' distances, from 16-bit dot products.

Each projected point is scaled to a norm of `NORM` and rounded, which moves it by at
most `d = sqrt(axes) / (2 * NORM)` of its norm. So `a @ b` is off by at most
`(2 * d + d**2) * |a| * |b|`, and a squared distance by that share of the squared norms.
"""

import math

import numpy as np

from tidyverbs.core.kernels.dot_products import multiply_pairs
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, sqrt, to_float32
from tidyverbs.rce.kernels.tiles import WIDTH, CodeLanes, SingleLanes, Tile, splat

MAX_NARROW_AXES = 12
"""With more axes, boxes rule out little and dot products are the quicker filter."""
NORM = 30_000
"""Its square, which bounds every partial sum, fits 32 bits with room to spare."""


@inlined
def quantize(
    projected: SingleLanes, norms: Vector, pairs: CodeLanes, sizes: SingleLanes
) -> None:
    """Round 32 points to 16 bits, with two coordinates to each of the `pairs`.

    `sizes` gets their squared norms, and what a coordinate of 1 stands for.
    """
    sizes[0], sizes[1] = norms, sqrt(max(norms, 1e-32)) / NORM  # far from underflow
    for axis in range(len(projected)):
        pair, shift = axis >> 1, 16 * (axis & 1)
        for lane in range(WIDTH):
            short = np.int32(np.rint(projected[axis, lane] / sizes[1, lane])) & 0xFFFF
            pairs[pair, lane] = pairs[pair, lane] & (1 << shift) - 1 | short << shift


@inlined
def multiply(tile: Tile, pairs: CodeLanes) -> None:
    """Fill the tile's `products` with 32 points: two at a time, to halve the loads."""
    for lane in range(0, WIDTH, 2):
        first = second = splat(0)
        for pair in range(len(pairs)):
            own = tile.pairs[pair]
            first = first + multiply_pairs(own, splat(pairs[pair, lane]))
            second = second + multiply_pairs(own, splat(pairs[pair, lane + 1]))
        tile.products[lane], tile.products[lane + 1] = first, second


@inlined
def square_bounds(tile: Tile, sizes: SingleLanes, lane: int) -> tuple[Vector, Vector]:
    """Bound the squared distances from one of those points to the tile's."""
    total, axes = tile.products[lane], len(tile.points)
    both = tile.sizes[0] + sizes[0, lane]
    rough = both - to_float32(total) * tile.sizes[1] * (sizes[1, lane] + sizes[1, lane])
    doubt = both * (1.1 * math.sqrt(axes) / NORM + (axes + 8) * 2.0**-22) + 1e-30
    return rough - doubt, rough + doubt
