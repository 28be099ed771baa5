"""k-nearest-neighbour search by branch and bound, to the surfaces of spheres.

A gap is the distance to a sphere's centre, less its radius.
"""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, non_literal, single_use
from tidyverbs.core.kernels.simd import Vector, sqrt, store
from tidyverbs.rce.kernels.bvh import BVH, Lanes, Nodes, Spheres
from tidyverbs.rce.kernels.distance import MAX_DOUBTS, box_distance, distance
from tidyverbs.rce.kernels.float32_filter import (
    MAX_RADIUS,
    MIN_MARGIN,
    SLACK,
    Projection,
    fill_tile,
)
from tidyverbs.rce.kernels.int16_filter import Products, square_bounds
from tidyverbs.rce.kernels.tiles import (
    WIDTH,
    Singles,
    Tile,
    box_squares,
    load,
    splat,
    squares,
)

_MIN_GAP = -MAX_RADIUS / 10
"""Added to `MAX_RADIUS`, it still leaves a radius that holds all points."""


class NearestQuery(NamedTuple):
    """Points in k-d order, and what each may match."""

    points: Floats
    projected: Singles
    own: Singles
    """The class to skip, padded to whole tiles."""
    allowed: Flags
    """Points x classes, or empty to allow all."""


class Matches(NamedTuple):
    """Each point's best matches so far."""

    gaps: Floats
    """Points x k: the least gaps, the greatest first."""
    codes: Codes
    """With `allowed`, the nearest sphere's class, and the first of any that tie."""
    bounds: Singles
    """The projected gap that a sphere must beat, before slack. Padded like `own`."""


@no_alloc_kernel
def find_nearest(
    tree: BVH,
    query: NearestQuery,
    order: Ints,
    tile: Tile,
    products: Products | None,
    best: Matches,
) -> None:
    """Search for the points in `order`, which counts up from 0.

    The stack holds `32 * parent + lane`.
    """
    projection, spheres, _, lanes, nodes, _, _, _ = tree
    points, own, bounds, stack = query.points, query.own, best.bounds, tile.stack
    keys = tile.keys
    for start in range(0, len(order), WIDTH):
        rows = order[start : start + WIDTH]
        fill_tile(projection, points, rows, tile)
        for row in range(start, start + len(rows)):
            bounds[row] = _bound(projection, best.gaps[row, 0])
        in_use, skipped = (1 << len(rows)) - 1, load(own, start >> 5)
        node, active, depth, doubts = len(nodes.masks) - 1, in_use, 0, 0
        while active:
            mask = nodes.masks[node]
            if node >= len(lanes.inner):
                near = mask & _near_children(
                    lanes, node, active, bounds[start:], tile.box, keys
                )
                if doubts > MAX_DOUBTS:
                    row = start + trailing_zeros(active)
                    worst, scale = best.gaps[row, 0], projection.scale
                    _rekey(nodes, node, points, row, worst, scale, tile.spot, keys)
                depth += _push(node, near, keys, stack[depth:])
                active = 0
            elif products is not None:
                reach = load(bounds, start >> 5) + sqrt(load(tile.norms, 0)) * SLACK
                active &= _near_by_products(
                    products, start >> 5, lanes, node, mask, reach, skipped
                )
            while active:
                lane, active = trailing_zeros(active), active & (active - 1)
                slack = sqrt(tile.norms[lane]) * SLACK
                doubts += _search_leaf(
                    projection,
                    spheres,
                    lanes,
                    node,
                    mask,
                    query,
                    start + lane,
                    slack,
                    best,
                )
            while depth and not active:  # the next node that can help some point
                depth -= 1
                parent, lane = stack[depth] >> 5, stack[depth] & 31
                node, label = nodes.children[parent] + lane, lanes.labels[parent, lane]
                active = _near_points(
                    lanes, parent, lane, tile.points, load(bounds, start >> 5)
                )
                active &= in_use & (skipped != splat(label))
                if doubts > MAX_DOUBTS:
                    active = _still_active(
                        nodes, node, label, active, points, start, best, tile.spot
                    )


@single_use
def _near_children(
    lanes: Lanes, node: int, active: int, bounds: Singles, box: Singles, keys: Singles
) -> int:
    """Key the children by their gap to the tile's box. Give those within any bound."""
    widest = bounds[trailing_zeros(active)]
    while active:
        bound, active = bounds[trailing_zeros(active)], active & (active - 1)
        widest = bound if bound > widest else widest
    gap = box_squares(lanes.lows[node], lanes.highs[node], box[0], box[1])
    store(keys, 0, gap)
    return _within(gap, splat(widest) + load(lanes.outer, node))


@single_use
def _rekey(
    nodes: Nodes,
    node: int,
    points: Floats,
    row: int,
    worst: float,
    scale: float,
    spot: Floats,
    keys: Singles,
) -> None:
    """Key the children by their Float64 gap to one point, less its `worst` match."""
    masks, children, boxes, max_radii = nodes
    for lane in range(popcount(masks[node])):
        child = children[node] + lane
        gap = box_distance(boxes[child], points, row, spot) - max_radii[child]
        keys[lane] = (gap - worst) * scale if gap < worst else 0.0


@single_use
def _push(node: int, near: int, keys: Singles, stack: Ints) -> int:
    """Stack and count the `near` children, with the least key on top."""
    left, others = near, load(keys, 0)
    while left:
        lane, left = trailing_zeros(left), left & (left - 1)
        key = splat(keys[lane])
        earlier_ties = ~(others != key) & ((1 << lane) - 1)
        stack[popcount(near & ((key < others) | earlier_ties))] = node * WIDTH + lane
    count: int = popcount(near)
    return count


@single_use
def _near_points(
    lanes: Lanes, parent: int, lane: int, tile: Singles, bounds: Vector
) -> int:
    """Give the points that have a child within their bounds."""
    low, high = lanes.lows[parent, :, lane], lanes.highs[parent, :, lane]
    reach = bounds + splat(lanes.outer[parent, lane])
    return _within(box_squares(tile, tile, low, high), reach)


@single_use
def _still_active(
    nodes: Nodes,
    node: int,
    label: float,
    active: int,
    points: Floats,
    start: int,
    best: Matches,
    spot: Floats,
) -> int:
    """Keep the points that a node could help, judged in Float64."""
    box, radius, left = nodes.boxes[node], nodes.max_radii[node], active
    least_code = int(label) if label > 0 else 0
    while left:
        lane, left = trailing_zeros(left), left & (left - 1)
        gap = box_distance(box, points, start + lane, spot) - radius
        active ^= (not _improves(best, start + lane, gap, least_code)) << lane
    return active


@single_use
def _near_by_products(
    products: Products,
    tile: int,
    lanes: Lanes,
    leaf: int,
    mask: int,
    reach: Vector,
    skipped: Vector,
) -> int:
    """Give the points for which dot products do not rule out the whole leaf."""
    near = 0
    for lane in range(popcount(mask)):
        least, _ = square_bounds(products, tile, leaf * WIDTH + lane)
        within = _within(least, reach + splat(lanes.outer[leaf, lane]))
        if within:
            near |= within & (skipped != splat(lanes.labels[leaf, lane]))
    return near


@single_use
def _search_leaf(
    projection: Projection,
    spheres: Spheres,
    lanes: Lanes,
    leaf: int,
    left: int,
    query: NearestQuery,
    row: int,
    slack: float,
    best: Matches,
) -> int:
    """Try a leaf's spheres, and count the exact distances that improved nothing."""
    (points, projected, own, allowed), (gaps, codes, bounds) = query, best
    square = squares(lanes.lows[leaf], projected[row])
    outer, wasted = load(lanes.outer, leaf) + splat(slack), 0
    while True:
        left &= _within(square, splat(bounds[row]) + outer)
        if left:
            left &= load(lanes.labels, leaf) != splat(own[row])
        if not left:
            return wasted
        sphere, left = leaf * WIDTH + trailing_zeros(left), left & (left - 1)
        code = non_literal(spheres.codes[sphere])
        if len(allowed) and not allowed[row, code]:
            continue
        gap = distance(points, row, spheres.centres, sphere) - spheres.radii[sphere]
        if _improves(best, row, gap, code):
            _insert(gaps[row], gap)
            codes[row] = code if len(allowed) else 0
            bounds[row] = _bound(projection, gaps[row, 0])
        else:
            wasted += 1


@inlined
def _improves(best: Matches, row: int, gap: float, code: int) -> bool:
    worst = best.gaps[row, 0]
    return bool(gap < worst or (gap == worst and code < best.codes[row]))


@single_use
def _insert(falling: Floats, value: float) -> None:
    """Put a value into a sorted array, in place of its first and greatest.

    It has no branch and vectorises, so for any usual k it is quicker than a heap.
    """
    last = len(falling) - 1
    for place in range(last):
        here, after = falling[place], falling[place + 1]
        here = here if here < value else value
        falling[place] = after if after > here else here
    falling[last] = falling[last] if falling[last] < value else value


@inlined
def _bound(projection: Projection, gap: float) -> float:
    gap *= projection.scale
    gap = gap if gap > _MIN_GAP else _MIN_GAP
    return gap + abs(gap) * projection.error + MIN_MARGIN


@inlined
def _within(square: Vector, reach: Vector) -> int:
    bits: int = square < reach * max(reach, splat(0.0))
    return bits
