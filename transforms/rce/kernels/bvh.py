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
from tidyverbs.rce.kernels.int16_filter import MAX_NARROW_AXES, Quantized, quantize
from tidyverbs.rce.kernels.tiles import WIDTH, Singles, in_lanes

MIXED = -1
"""The class of a node that holds several."""


class Spheres(NamedTuple):
    """The spheres, in spatial order. Leaf `n` holds the 32 from `32 * n`."""

    centres: Floats
    radii: Floats
    codes: Codes


class Lanes(NamedTuple):
    """Each node's 32 children, or in a leaf its spheres, one to a SIMD lane."""

    lows: Singles
    """The low corner of the box round the child's centres: nodes x axes x lanes."""
    highs: Singles
    outer: Singles
    """The projected radius within which a hit is possible, or the largest `tight`."""
    labels: Singles
    """The child's class, or `MIXED`."""
    inner: Singles
    """For leaves only, the projected radius within which a hit is certain."""


class Nodes(NamedTuple):
    """The nodes: the leaves first, and the root last."""

    masks: Ints
    """A bit for each lane that is in use."""
    children: Ints
    """The node, or in a leaf the sphere, that its first lane leads to."""
    boxes: Floats
    """The box round the node's centres, in Float64: nodes x (low, high) x axes."""
    max_radii: Floats


class BVH(NamedTuple):
    """The whole index.

    Each use of a tuple's field costs the compiler time in proportion to the whole
    tuple, so kernels unpack it once, and hand on only the parts that are needed.
    """

    projection: Projection
    spheres: Spheres
    projected: Singles
    """The spheres' centres."""
    lanes: Lanes
    nodes: Nodes
    rows: Ints
    """Where each sphere stood in the input."""
    tight: Singles
    """Each sphere's projected radius, to set against a node's box."""
    quantized: Quantized | None
    """The centres, if they are wide."""


def build_bvh(projection: Projection, spheres: Spheres, rows: Ints) -> BVH:
    """Index one or more finite spheres, with leaves in the order of `rows`."""
    centres = readonly(spheres.centres.take(rows, axis=0))
    radii, codes = spheres.radii[rows], spheres.codes[rows]
    points = project(projection, centres)
    norms = squared_norms(points)
    inner, outer, tight = radius_bounds(projection, norms, radii)

    leaves, labels = in_lanes(points), in_lanes(codes.astype(np.float32))
    lanes: list[Any] = [(leaves, leaves, in_lanes(outer), labels)]
    nodes = [Nodes(*_links(len(rows), 0), *_enclose(centres, centres, radii))]
    start, farthest = 0, tight
    while (count := len(labels)) > 1:
        lows, highs = nodes[-1].boxes.swapaxes(0, 1)
        corners = widened(project(projection, lows), project(projection, highs))
        label = np.where((labels == labels[:, :1]).all(axis=1), labels[:, 0], MIXED)
        farthest, labels = _maxima(farthest), in_lanes(label)
        lanes.append((*map(in_lanes, (*corners, farthest)), labels))
        enclosure = _enclose(lows, highs, nodes[-1].max_radii)
        nodes.append(Nodes(*_links(count, start), *enclosure))
        start += count
    return BVH(
        projection,
        Spheres(centres, radii, codes),
        points,
        Lanes._make([*map(_joined, zip(*lanes, strict=True)), in_lanes(inner)]),
        Nodes._make(map(np.concatenate, zip(*nodes, strict=True))),
        rows,
        tight,
        quantize(points) if points.shape[1] > MAX_NARROW_AXES else None,
    )


def _enclose(lows: Floats, highs: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """Give the box and the largest radius of every 32."""
    least = np.minimum.reduceat(lows, np.arange(0, len(lows), WIDTH))
    return np.stack([least, _maxima(highs)], axis=1), _maxima(radii)


def _maxima(values: NDArray[Any]) -> NDArray[Any]:
    return np.maximum.reduceat(values, np.arange(0, len(values), WIDTH))


def _links(count: int, start: int) -> tuple[Ints, Ints]:
    firsts = np.arange(0, count, WIDTH)
    return (1 << np.minimum(count - firsts, WIDTH)) - 1, firsts + start


def _joined(parts: tuple[NDArray[Any], ...]) -> NDArray[Any]:
    room = aligned_zeros(
        sum(map(len, parts)), *parts[0].shape[1:], dtype=parts[0].dtype
    )
    return np.concatenate(parts, out=room)
