"""A floating-point filter: Float32 distances, with bounds on their rounding error.

For points `d` apart, one of them `norm` from the origin, the projected distance is
within `d * error + norm * SLACK` of `d`. Rounding moves each point by 2**-24 of its
norm, and each term of the sum adds as much of `d`; both margins are at least twice
that. Clipping a far point can only shorten a distance, so no pair is wrongly ruled out;
a sphere that comes near `CLIP` has an inner radius of 0, so none is wrongly ruled in.

Far from the origin, as among rows that share a fill value, the slack exceeds every
distance. So a node's box does without it: it is `widened` on each axis by the rounding
on that axis alone, and the other axes still rule it out.
"""

from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.core.kernels.simd import reduce_max, reduce_min, store
from tidyverbs.rce.kernels.tiles import WIDTH, Singles, Tile, load, splat

CLIP = 1e15
"""No projected coordinate is larger, so no sum of squares overflows."""
MIN_MARGIN = 1e-15
"""The least margin. Its square is still far from underflow."""
SLACK = 2.0**-22
"""Rounding moves no point by more than a quarter of this share of its norm."""
MAX_RADIUS = 1e19
"""A radius that holds all projected points, and can still be squared."""


class Projection(NamedTuple):
    """A shift and a scale that bring typical points near 1, whatever their units."""

    origin: Floats
    scale: float
    error: float
    """Of a Float32 distance, as a share of it."""


def fit_projection(points: Floats) -> Projection:
    """Centre a projection on the bulk of `points`, where outliers cannot move it."""
    sample = points[:: len(points) // 128 + 1]
    origin = np.sort(sample, axis=0)[len(sample) // 2].copy()
    spreads = np.sort(np.abs(sample - origin), axis=0).max(axis=1)
    spreads = spreads[spreads > 1e-290]
    scale = 1 / float(spreads[len(spreads) // 2]) if len(spreads) else 1.0
    return Projection(origin, scale, (points.shape[1] + 8) * 2.0**-23)


def project(projection: Projection, points: Floats) -> Singles:
    """Shift, scale and clip points. The order of the values on each axis is kept."""
    projected = np.empty(points.shape, np.float32)
    _project(projection, readonly(points), projected)
    return projected


def squared_norms(projected: Singles) -> Singles:
    """Give each point's squared distance from the projection's origin."""
    return np.einsum("ij,ij->i", projected, projected)  # type: ignore[no-any-return]


def widened(lows: Singles, highs: Singles) -> tuple[Singles, Singles]:
    """Grow boxes, so that a gap to one needs no slack."""
    share = np.float32(SLACK)
    return lows - abs(lows) * share, highs + abs(highs) * share


def radius_bounds(projection: Projection, norms: Singles, radii: Floats) -> Singles:
    """Give three projected radii for each sphere.

    A hit is certain within the first, and possible within the second. The third is the
    second without slack, for `widened` boxes.
    """
    with np.errstate(over="ignore"):
        scaled = np.minimum(radii * projection.scale, MAX_RADIUS)
    error = scaled * projection.error + MIN_MARGIN
    margin = error + np.sqrt(norms).astype(np.float64) * SLACK
    # The margin grows with the norm and the radius, so a large one warns of `CLIP`.
    inner = np.maximum(scaled - margin, 0) * (margin < CLIP * 2.0**-24)
    return np.array([inner, scaled + margin, scaled + error], np.float32) * (radii > 0)


@no_alloc_kernel
def _project(projection: Projection, points: Floats, projected: Singles) -> None:
    for row in range(len(points)):
        for axis in range(points.shape[1]):
            value = (points[row, axis] - projection.origin[axis]) * projection.scale
            value = value if value < CLIP else CLIP  # NaN becomes CLIP too
            projected[row, axis] = value if value > -CLIP else -CLIP


@inlined
def fill_tile(projection: Projection, points: Floats, rows: Ints, out: Tile) -> None:
    """Project up to 32 `rows` into a tile, with their squared norms and their box."""
    tile, box, norms, scale = out.points, out.box, out.norms, projection.scale
    for axis in range(len(tile)):
        origin, values = projection.origin[axis], points[:, axis]
        for lane in range(len(rows)):
            value = values[np.uint64(rows[lane])]
            tile[axis, lane] = (value - origin) * scale
        for lane in range(len(rows), WIDTH):
            tile[axis, lane] = tile[axis, 0]
    total = splat(0.0)
    for axis in range(len(tile)):
        lanes = max(min(load(tile, axis), splat(CLIP)), splat(-CLIP))
        store(tile, axis, lanes)
        box[0, axis], box[1, axis] = reduce_min(lanes), reduce_max(lanes)
        total = total + lanes * lanes
    store(norms, 0, total)
