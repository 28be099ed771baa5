"""A bounding volume hierarchy (BVH) over spheres, with 32 children to a node.

Boxes are in Float64, so they hold however far apart the data lie. Only leaves have
Float32 copies, and each is in a frame whose origin is near that leaf. Neighbouring
leaves share a frame, so a tile is seldom projected again as it goes between them.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints, aligned_zeros
from tidyverbs.core.kernels.intrinsics import popcount
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.core.kernels.simd import Vector, reduce_max, reduce_min, where
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.rce.kernels.float32_filter import project, radius_bounds
from tidyverbs.rce.kernels.int16_filter import MAX_NARROW_AXES, quantize
from tidyverbs.rce.kernels.tiles import (
    WIDTH,
    CodeLanes,
    FloatLanes,
    SingleLanes,
    enclose,
    gather,
)

MIXED = -1
"""The class of a node that holds several."""
MAX_OFFSET = 64
"""How far a leaf may be from its frame's origin, in the spacing of its centres."""
MAX_STRETCH = 1e6
"""How far from 1 that spacing may be, once it is scaled."""

Wide: TypeAlias = Literal[True] | None
"""None for narrow points, since numba never compiles a branch for what is None."""


@dataclass(frozen=True)
class Spheres(Struct):
    """The spheres, in the order of the input."""

    centres: Floats
    radii: Floats
    codes: Codes


@dataclass(frozen=True)
class BVH(Struct):
    """The nodes: the leaves first, and the root last.

    Each holds its 32 children, or in a leaf its spheres, one to a SIMD lane. Spare
    lanes repeat the first.
    """

    leaves: int
    masks: Ints
    """A bit for each lane that is in use."""
    children: Ints
    """Above the leaves, the node that the first lane leads to."""
    corners: FloatLanes
    """Nodes x axes x lanes: a centre, or the low corner of the box round a child's.

    The high corners follow, for the nodes above the leaves. See `highs_of`.
    """
    radii: FloatLanes
    """The largest below each lane."""
    codes: CodeLanes
    """The class of all below each lane, or `MIXED`."""
    rows: Ints
    """Where each sphere stood in the input. All that follows is for leaves alone."""
    frames: Ints
    """The leaf whose first centre is this one's origin."""
    scales: Floats
    projected: SingleLanes
    inner: SingleLanes
    """The projected radius within which a hit is certain."""
    outer: SingleLanes
    """The one within which it is possible."""
    pairs: CodeLanes
    """If they are wide, the projected centres in 16 bits. See `quantize`."""
    sizes: SingleLanes

    @property
    def wide(self) -> Wide:
        """Whether dot products are the quicker filter."""
        return True if len(self.pairs) else None


def new_bvh(rows: Ints, axes: int) -> BVH:
    """Lay out a tree whose leaves will hold the spheres `rows`, in that order."""
    counts = [len(rows), -(-len(rows) // WIDTH)]
    while len(counts) == 2 or counts[-1] > 1:  # even a single leaf has a root above it
        counts.append(-(-counts[-1] // WIDTH))
    leaves, nodes, start = counts[1], sum(counts[1:]), 0
    masks, children = np.full(nodes, 2**WIDTH - 1), np.empty(nodes, np.int64)
    for below, count in itertools.pairwise(counts):
        masks[start + count - 1] >>= -below % WIDTH
        children[start : start + count] = np.arange(start - below, start, WIDTH)
        start += count
    wide = leaves if axes > MAX_NARROW_AXES else 0
    return BVH(
        leaves,
        masks,
        children,
        aligned_zeros(2 * nodes - leaves, axes, WIDTH),
        np.empty((nodes, WIDTH)),
        np.empty((nodes, WIDTH), np.int32),
        rows,
        np.empty(leaves, np.int64),
        np.empty(leaves),
        aligned_zeros(leaves, axes, WIDTH, dtype=np.float32),
        np.empty((leaves, WIDTH), np.float32),
        np.empty((leaves, WIDTH), np.float32),
        np.empty((wide, (axes + 1) // 2, WIDTH), np.int32),
        np.empty((wide, 2, WIDTH), np.float32),
    )


@no_alloc_kernel
def fill_nodes(tree: BVH, wide: Wide, spheres: Spheres, start: int, stop: int) -> None:
    """Fill some nodes of a new tree. A node must come after its children."""
    frame, scale = start, 1.0
    for node in range(start, stop):
        if node >= tree.leaves:
            _fill_branch(tree, node)
            continue
        _fill_leaf(tree, node, spheres)
        centres, projected = tree.corners[node], tree.projected[node]
        spacing, offset = _spacing_and_offset(centres, tree.corners[frame])
        fits = 1 / MAX_STRETCH < spacing * scale < MAX_STRETCH
        if spacing < math.inf and not (fits and offset < MAX_OFFSET * spacing):
            frame, scale = node, 1 / spacing
        tree.frames[node], tree.scales[node] = frame, scale
        norms = enter_frame(tree, node, centres, projected)
        tree.inner[node], tree.outer[node] = radius_bounds(
            tree.radii[node] * scale, norms, len(centres)
        )
        if wide is not None:
            quantize(projected, norms, tree.pairs[node], tree.sizes[node])


@inlined
def _fill_leaf(tree: BVH, leaf: int, spheres: Spheres) -> None:
    count = gather(spheres.centres, tree.rows, leaf * WIDTH, tree.corners[leaf])
    for lane in range(WIDTH):
        row = tree.rows[leaf * WIDTH + (lane if lane < count else 0)]
        tree.radii[leaf, lane] = spheres.radii[row]
        tree.codes[leaf, lane] = spheres.codes[row]


@inlined
def _fill_branch(tree: BVH, node: int) -> None:
    low, high = tree.corners[node], highs_of(tree, node)
    for lane in range(WIDTH):
        child = tree.children[node] + (lane if lane < popcount(tree.masks[node]) else 0)
        enclose(tree.corners[child], highs_of(tree, child), low, high, lane)
        tree.radii[node, lane] = reduce_max(tree.radii[child])
        code = tree.codes[child, 0]
        tree.codes[node, lane] = MIXED if tree.codes[child] != code else code


@inlined
def _spacing_and_offset(centres: FloatLanes, origin: FloatLanes) -> tuple[float, float]:
    """Measure from a leaf's first centre to the nearest other, and to an origin.

    Each is along the axis on which the two differ most. A copy is no other.
    """
    spans, offset = 0.0, 0.0
    for axis in range(len(centres)):
        first = centres[axis, 0]
        spans = max(spans, max(centres[axis] - first, first - centres[axis]))
        step = abs(first - origin[axis, 0])
        offset = step if step > offset else offset
    return reduce_min(where(spans < 1e-290, spans + math.inf, spans)), offset


@inlined
def highs_of(tree: BVH, node: int) -> FloatLanes:
    """Give the high corners of a node's lanes. A leaf's are its centres."""
    after = 0 if node < tree.leaves else len(tree.masks) - tree.leaves
    highs: FloatLanes = tree.corners[node + after]
    return highs


@inlined
def enter_frame(tree: BVH, leaf: int, points: FloatLanes, out: SingleLanes) -> Vector:
    """Project 32 points into a leaf's frame, and give their squared norms."""
    return project(points, tree.corners[tree.frames[leaf]], tree.scales[leaf], out)
