"""A bounding volume hierarchy (BVH) over spheres, with 32 children to a node."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints, aligned_zeros, readonly
from tidyverbs.rce.kernels.float32_filter import (
    Projection,
    project,
    radius_bounds,
    squared_norms,
    widened,
)
from tidyverbs.rce.kernels.tiles import WIDTH, Singles

MIXED = -1
"""The class of a node that holds several."""


class BVH(NamedTuple):
    """Spheres in spatial order. Leaf `n` holds the 32 from `32 * n`, one in each lane.

    The leaves come first among the nodes, and the root last.
    """

    projection: Projection
    # For each sphere
    rows: Ints
    """Where it stood in the input."""
    centres: Floats
    radii: Floats
    codes: Codes
    projected: Singles
    tight: Singles
    """The projected radius that is set against a node's box."""
    norms: Singles
    """Squared, and padded to fill the last leaf."""
    # For each lane of each node
    lows: Singles
    """The low corner of the box round the child's centres: nodes x axes x lanes."""
    highs: Singles
    outer: Singles
    """The projected radius within which a hit is possible, or the largest `tight`."""
    labels: Singles
    """The child's class, or `MIXED`."""
    inner: Singles
    """In leaves, the projected radius within which a hit is certain."""
    # For each node
    masks: Ints
    """A bit for each lane that is in use."""
    children: Ints
    """The node, or in a leaf the sphere, that its first lane leads to."""
    exact_lows: Floats
    """The box round the node's centres, in Float64: nodes x axes."""
    exact_highs: Floats
    max_radii: Floats


def build_bvh(
    projection: Projection, centres: Floats, radii: Floats, codes: Codes, rows: Ints
) -> BVH:
    """Index one or more finite spheres, with leaves in the order of `rows`."""
    centres, radii, codes = (
        readonly(centres.take(rows, axis=0)),
        radii[rows],
        codes[rows],
    )
    projected = project(projection, centres)
    norms = squared_norms(projected)
    inner, outer, tight = radius_bounds(projection, norms, radii)
    spheres = rows, centres, radii, codes, projected, tight, _in_lanes(norms).ravel()

    points, labels = _in_lanes(projected), _in_lanes(codes.astype(np.float32))
    levels: list[Any] = [
        (points, points, _in_lanes(outer), labels, *_links(len(rows), 0))
    ]
    boxes = [_enclose(centres, centres, radii)]
    start, farthest = 0, tight
    while len(labels) > 1:
        lows, highs, _ = boxes[-1]
        label = np.where((labels == labels[:, :1]).all(axis=1), labels[:, 0], MIXED)
        farthest, labels = _maxima(farthest), _in_lanes(label)
        lanes = (
            *widened(project(projection, lows), project(projection, highs)),
            farthest,
        )
        levels.append((*map(_in_lanes, lanes), labels, *_links(len(lows), start)))
        boxes.append(_enclose(*boxes[-1]))
        start += len(lows)
    lows, highs, outer, labels, *links = map(_joined, zip(*levels, strict=True))
    exact = map(np.concatenate, zip(*boxes, strict=True))
    return BVH(
        projection,
        *spheres,
        lows,
        highs,
        outer,
        labels,
        _in_lanes(inner),
        *links,
        *exact,
    )


def _enclose(
    lows: Floats, highs: Floats, radii: Floats
) -> tuple[Floats, Floats, Floats]:
    """Give the box and the largest radius of every 32."""
    starts = np.arange(0, len(lows), WIDTH)
    return np.minimum.reduceat(lows, starts), _maxima(highs), _maxima(radii)


def _maxima(values: NDArray[Any]) -> NDArray[Any]:
    return np.maximum.reduceat(values, np.arange(0, len(values), WIDTH))


def _in_lanes(values: Singles) -> Singles:
    """Group values 32 to a node, lanes last. Spare lanes repeat the last value."""
    spare = np.repeat(values[-1:], -len(values) % WIDTH, axis=0)
    nodes = np.concatenate([values, spare]).reshape(-1, WIDTH, *values.shape[1:])
    return np.ascontiguousarray(nodes.swapaxes(1, -1))


def _links(count: int, start: int) -> tuple[Ints, Ints]:
    firsts = np.arange(0, count, WIDTH)
    return (1 << np.minimum(count - firsts, WIDTH)) - 1, firsts + start


def _joined(parts: tuple[NDArray[Any], ...]) -> NDArray[Any]:
    room = aligned_zeros(
        sum(map(len, parts)), *parts[0].shape[1:], dtype=parts[0].dtype
    )
    return np.concatenate(parts, out=room)
