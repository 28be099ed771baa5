"""Greedy set cover: a few spheres that hold the centres that any of their class do."""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import no_alloc_kernel, single_use
from tidyverbs.rce.kernels.bvh import BVH, MIXED
from tidyverbs.rce.kernels.distance import box_distance, distance
from tidyverbs.rce.kernels.tiles import WIDTH, box_squares, load, splat, squares


class Cover(NamedTuple):
    """The state of a greedy cover, in the tree's order."""

    gains: Ints
    """How many centres each sphere would add, when that was last counted."""
    chosen: Flags
    uncovered: Ints
    """For each node, a bit for each lane that leads to an uncovered centre."""
    stack: Ints
    spot: Floats
    """Working space for `box_distance`."""


@no_alloc_kernel
def sweep(tree: BVH, spheres: Ints, quota: int, cover: Cover) -> None:
    """Choose, in turn, each of `spheres` that adds at least `quota` centres."""
    for sphere in spheres:
        for take in range(2):  # count, and then take it if that is enough
            cover.gains[sphere] = _gain(tree, sphere, take, cover)
            if cover.gains[sphere] < quota:
                break
            cover.chosen[sphere] = True


@single_use
def _gain(tree: BVH, sphere: int, take: int, cover: Cover) -> int:
    """Count the uncovered centres in a sphere, or with `take` mark them covered."""
    _, (centres, radii, _), projected, lanes, nodes, _, tight, _ = tree
    stack, uncovered, radius = cover.stack, cover.uncovered, radii[sphere]
    centre, label = (projected[sphere], splat(lanes.labels[sphere >> 5, sphere & 31]))
    inner, outer = (
        lanes.inner[sphere >> 5, sphere & 31],
        lanes.outer[sphere >> 5, sphere & 31],
    )
    blurred = 1.1 * inner < outer  # too small, so far from the origin, for Float32
    stack[0], depth, gain = len(uncovered) - 1, 1, 0
    while depth:
        depth -= 1
        node = stack[depth]
        if (
            blurred
            and box_distance(nodes.boxes[node], centres, sphere, cover.spot) >= radius
        ):
            continue
        labels = load(lanes.labels, node)
        near = uncovered[node] & ~((labels != label) & (labels != splat(float(MIXED))))
        if node < len(lanes.inner):
            square = squares(lanes.lows[node], centre)
            held = near & (square < splat(inner * inner))
            doubtful = near & (square < splat(outer * outer)) & ~held
            while doubtful:
                lane, doubtful = trailing_zeros(doubtful), doubtful & (doubtful - 1)
                exact = distance(centres, node * WIDTH + lane, centres, sphere)
                held |= (exact < radius) << lane
            if take:
                uncovered[node] ^= held
            else:
                gain += popcount(held)
            continue
        gap = box_squares(lanes.lows[node], lanes.highs[node], centre, centre)
        near &= gap < splat(tight[sphere] * tight[sphere])
        while near:
            lane, near = trailing_zeros(near), near & (near - 1)
            if uncovered[nodes.children[node] + lane]:
                stack[depth], depth = nodes.children[node] + lane, depth + 1
            else:  # all covered below, so later traversals skip it
                uncovered[node] ^= 1 << lane
    return gain
