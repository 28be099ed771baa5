"""Scalar quantisation: bounds on wide points' distances, from 16-bit dot products.

Each projected point is scaled to a norm of `NORM` and rounded, which moves it by at
most `d = sqrt(axes) / (2 * NORM)` of its norm. So `a @ b` is off by at most
`(2 * d + d**2) * |a| * |b|`, and a squared distance by that share of the squared norms.
"""

import math
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes
from tidyverbs.core.kernels.dot_products import multiply_pairs
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, to_float32
from tidyverbs.rce.kernels.float32_filter import squared_norms
from tidyverbs.rce.kernels.tiles import Singles, in_lanes, load, splat

MAX_NARROW_AXES = 12
"""With more axes, boxes rule out little and dot products are the quicker filter."""
NORM = 30_000
"""Its square, which bounds every partial sum, fits 32 bits with room to spare."""


class Quantized(NamedTuple):
    """Projected points, one after another or in tiles."""

    pairs: Codes
    """Two int16 coordinates to each int32."""
    units: Singles
    """What a coordinate of 1 stands for."""
    norms: Singles
    """Squared, before rounding."""


class Products(NamedTuple):
    """The two sides of a wide search. A narrow one has None, and compiles less."""

    tiles: Quantized
    spheres: Quantized
    error: float
    """Of a squared distance, as a share of the two squared norms."""


def quantize(projected: Singles) -> Quantized:
    """Round each point to 16 bits."""
    (count, axes), norms = projected.shape, squared_norms(projected)
    floored = np.maximum(norms, 1e-32)  # far from underflow
    units = (np.sqrt(floored) / NORM).astype(np.float32)
    shorts = np.zeros((count, axes + axes % 2), np.int16)
    np.rint(projected / units[:, None], out=shorts[:, :axes], casting="unsafe")
    return Quantized(shorts.view(np.int32), units, norms)


def products_of(projected: Singles, spheres: Quantized) -> Products:
    """Set points, in the order of their tiles, against spheres."""
    axes = projected.shape[1]
    error = 1.1 * math.sqrt(axes) / NORM + (axes + 8) * 2.0**-22
    return Products(Quantized._make(map(in_lanes, quantize(projected))), spheres, error)


@inlined
def square_bounds(products: Products, tile: int, sphere: int) -> tuple[Vector, Vector]:
    """Bound the squared distances from a centre to a tile's points, below and above."""
    (lanes, units, norms), (pairs, unit, norm), error = products
    total, count = splat(0), pairs.shape[1]
    for pair in range(count):
        factor = splat(pairs[sphere, pair])
        total = total + multiply_pairs(load(lanes, tile * count + pair), factor)
    both = load(norms, tile) + splat(norm[sphere])
    rough = both - to_float32(total) * load(units, tile) * splat(2 * unit[sphere])
    doubt = both * splat(error) + splat(1e-30)
    return rough - doubt, rough + doubt
