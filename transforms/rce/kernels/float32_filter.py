"""A floating-point filter: Float32 distances, with bounds on their rounding error.

Points are first projected into a frame: shifted to a nearby origin, and scaled.

For points `d` apart, one of them `norm` from the origin, the projected distance is
within `d * error + norm * SLACK` of `d`. Rounding moves each point by 2**-24 of its
norm, and each term of the sum adds as much of `d`; both margins are at least twice
that. Clipping a far point can only shorten a distance, so no pair is wrongly ruled out;
a sphere that comes near `CLIP` has an inner radius of 0, so none is wrongly ruled in.
"""

from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, sqrt, to_float32, where
from tidyverbs.rce.kernels.tiles import FloatLanes, SingleLanes, splat

CLIP = 1e15
"""No projected coordinate is larger, so no sum of squares overflows."""
MIN_MARGIN = 1e-15
"""The least margin. Its square is still far from underflow."""
SLACK = 2.0**-22
"""Rounding moves no point by more than a quarter of this share of its norm."""
MAX_RADIUS = 1e19
"""A radius that holds all projected points, and can still be squared."""
_MIN_GAP = -MAX_RADIUS / 10
"""Added to `MAX_RADIUS`, it still leaves a radius that holds all points."""


@inlined
def project(
    points: FloatLanes, origin: FloatLanes, scale: float, out: SingleLanes
) -> Vector:
    """Shift 32 points by the first of `origin`, scale and clip. Give squared norms."""
    norms = splat(0.0)
    for axis in range(len(points)):
        lanes = to_float32((points[axis] - origin[axis, 0]) * scale)
        out[axis] = lanes = max(min(lanes, CLIP), -CLIP)
        norms = norms + lanes * lanes
    return norms


@inlined
def radius_bounds(radii: Vector, norms: Vector, axes: int) -> tuple[Vector, Vector]:
    """Give the projected radii within which a hit is certain, and possible."""
    radii = min(to_float32(radii), MAX_RADIUS)
    margin = radii * _error(axes) + sqrt(norms) * SLACK + MIN_MARGIN
    # The margin grows with the norm and the radius, so a large one warns of `CLIP`.
    inner = where(margin < CLIP * 2.0**-24, max(radii - margin, 0.0), splat(0.0))
    return inner, radii + margin


@inlined
def gap_bound(gap: float, axes: int) -> float:
    """Give what to add to an outer radius, to hold the points within `gap` of it."""
    gap = gap if gap > _MIN_GAP else _MIN_GAP
    return gap + abs(gap) * _error(axes) + MIN_MARGIN


@inlined
def _error(axes: int) -> float:
    return (axes + 8) * 2.0**-23
