"""Stabbing queries: find the spheres that hold each point, 32 points at a time."""

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import no_alloc_kernel, single_use
from tidyverbs.rce.kernels.bvh import BVH, Lanes, Nodes, Spheres
from tidyverbs.rce.kernels.counts import Counts, add_counts, add_enclosing, write_counts
from tidyverbs.rce.kernels.distance import MAX_DOUBTS, box_distance, distance
from tidyverbs.rce.kernels.float32_filter import fill_tile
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
from tidyverbs.rce.kernels.weights import (
    Weights,
    add_weights,
    start_weights,
    write_weights,
)


@no_alloc_kernel
def stab(
    tree: BVH,
    points: Floats,
    order: Ints,
    tile: Tile,
    products: Products | None,
    counts: Counts | None,
    weights: Weights | None,
) -> None:
    """Count the hits of the points in `order`, or weigh them.

    One of `counts` and `weights` is None. Branches for a None are never compiled.
    """
    projection, spheres, projected, lanes, nodes, _, _, _ = tree
    stack, held, leaves = tile.stack, tile.held, len(lanes.inner)
    for start in range(0, len(order), WIDTH):
        rows = order[start : start + WIDTH]
        fill_tile(projection, points, rows, tile)
        if weights is not None:
            start_weights(points, rows, weights)
        stack[0], depth, doubts = len(nodes.masks) - 1, 1, 0
        while depth:
            depth -= 1
            node = stack[depth]
            near = nodes.masks[node]
            if node >= leaves or products is None:
                near &= _near_box(lanes, node, tile.box)
            if near and doubts > MAX_DOUBTS:
                near *= _reaches(nodes, node, points, rows, tile.spot)
            while near and node >= leaves:
                stack[depth] = nodes.children[node] + trailing_zeros(near)
                depth, near = depth + 1, near & (near - 1)
            if not near:
                continue
            hit = 0
            if products is not None:
                hit, near = _test_by_products(
                    products, start >> 5, lanes, node, near, held
                )
            elif counts is not None:
                near = add_enclosing(lanes, node, near, tile.box, counts.shared)
            while near:
                lane, near = trailing_zeros(near), near & (near - 1)
                sphere, outer = node * WIDTH + lane, lanes.outer[node, lane]
                square = squares(tile.points, projected[sphere])
                possible = square < splat(outer * outer)
                if possible:
                    inner = lanes.inner[node, lane]
                    certain = square < splat(inner * inner)
                    doubtful = (possible ^ certain) & ((1 << len(rows)) - 1)
                    held[lane] = certain | _test_exactly(
                        spheres, sphere, doubtful, points, rows
                    )
                    hit, doubts = hit | 1 << lane, doubts + popcount(doubtful)
            if counts is not None:
                add_counts(spheres.codes, node, hit, held, counts.sums)
            if weights is not None:
                add_weights(spheres, node, hit, held, weights)
        if counts is not None:
            write_counts(points, rows, tile.norms, counts)
        if weights is not None:
            write_weights(rows, weights.sums, weights.hits)


@single_use
def _near_box(lanes: Lanes, node: int, box: Singles) -> int:
    """Give the children that could hold a point of the box."""
    lows, highs, outer, _, inner = lanes
    # A leaf's highs are its lows, which are in the cache already.
    gap = box_squares(
        lows[node], (lows if node < len(inner) else highs)[node], box[0], box[1]
    )
    reach = load(outer, node)
    near: int = gap < reach * reach
    return near


@single_use
def _reaches(nodes: Nodes, node: int, points: Floats, rows: Ints, spot: Floats) -> bool:
    """Tell, in Float64, whether a sphere below the node could hold any of the rows."""
    box, radius = nodes.boxes[node], nodes.max_radii[node]
    for lane in range(len(rows)):
        if box_distance(box, points, rows[lane], spot) < radius:
            return True
    return False


@single_use
def _test_by_products(
    products: Products, tile: int, lanes: Lanes, leaf: int, near: int, held: Ints
) -> tuple[int, int]:
    """Give the spheres whose `held` points dot products settle, and those in doubt."""
    hit = left = 0
    while near:
        lane, near = trailing_zeros(near), near & (near - 1)
        least, most = square_bounds(products, tile, leaf * WIDTH + lane)
        outer = lanes.outer[leaf, lane]
        possible = least < splat(outer * outer)
        if possible:
            inner = lanes.inner[leaf, lane]
            held[lane] = certain = most < splat(inner * inner)
            hit |= (certain == possible) << lane
            left |= (certain != possible) << lane
    return hit, left


@single_use
def _test_exactly(
    spheres: Spheres, sphere: int, doubtful: int, points: Floats, rows: Ints
) -> int:
    """Give those of the `doubtful` points that a sphere holds."""
    held = 0
    while doubtful:
        lane, doubtful = trailing_zeros(doubtful), doubtful & (doubtful - 1)
        exact = distance(points, int(rows[lane]), spheres.centres, sphere)
        held |= (exact < spheres.radii[sphere]) << lane
    return held
