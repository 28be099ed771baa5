"""Greedy set cover: a few spheres that hold the centres that any of their class do."""

from dataclasses import dataclass

from tidyverbs.core.kernels.arrays import Flags, Ints
from tidyverbs.core.kernels.intrinsics import popcount, trailing_zeros
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.rce.kernels.bvh import BVH, MIXED, enter_frame, highs_of
from tidyverbs.rce.kernels.distance import distances
from tidyverbs.rce.kernels.float32_filter import radius_bounds
from tidyverbs.rce.kernels.tiles import SingleLanes, box_squares, squares


@dataclass(frozen=True)
class Cover(Struct):
    """The state of a greedy cover, in the tree's order."""

    gains: Ints
    """How many centres each sphere would add, when that was last counted."""
    chosen: Flags
    uncovered: Ints
    """For each node, a bit for each lane that leads to an uncovered centre."""
    stack: Ints
    projected: SingleLanes
    """The centres of a sphere's own leaf, in the frame of the leaf that it is in."""
    bounds: SingleLanes
    """Their inner radii, and their outer ones."""


@no_alloc_kernel
def sweep(tree: BVH, spheres: Ints, quota: int, cover: Cover) -> None:
    """Choose, in turn, each of `spheres` that adds at least `quota` centres."""
    for sphere in spheres:
        for take in range(2):  # count, and then take it if that is enough
            cover.gains[sphere] = _gain(tree, sphere >> 5, sphere & 31, take, cover)
            if cover.gains[sphere] < quota:
                break
            cover.chosen[sphere] = True


@inlined
def _gain(tree: BVH, home: int, place: int, take: int, cover: Cover) -> int:
    """Count the uncovered centres in a sphere, or with `take` mark them covered."""
    stack, uncovered, code = cover.stack, cover.uncovered, tree.codes[home, place]
    own, unit = tree.corners[home], 1 / (tree.radii[home, place] + 1e-300)
    stack[0], depth, gain, frame = len(uncovered) - 1, 1, 0, -1
    while depth:
        depth -= 1
        node = stack[depth]
        codes = tree.codes[node]
        near = uncovered[node] & ~((codes != code) & (codes != MIXED))
        if node < tree.leaves:
            if tree.frames[node] != frame:
                frame = tree.frames[node]
                norms = enter_frame(tree, node, own, cover.projected)
                radii = tree.radii[home] * tree.scales[node]
                cover.bounds[0], cover.bounds[1] = radius_bounds(radii, norms, len(own))
            held = _held(tree, node, near, home, place, cover)
            if take:
                uncovered[node] ^= held
            else:
                gain += popcount(held)
            continue
        gaps = box_squares(
            tree.corners[node], highs_of(tree, node), own, own, place, unit
        )
        near &= gaps < 1.001  # in radii, with room for rounding
        while near:
            lane, near = trailing_zeros(near), near & (near - 1)
            if uncovered[tree.children[node] + lane]:
                stack[depth], depth = tree.children[node] + lane, depth + 1
            else:  # all covered below, so later traversals skip it
                uncovered[node] ^= 1 << lane
    return gain


@inlined
def _held(tree: BVH, leaf: int, near: int, home: int, place: int, cover: Cover) -> int:
    """Give those of a leaf's `near` centres that a sphere holds."""
    square = squares(tree.projected[leaf], cover.projected, place)
    inner, outer = cover.bounds[0, place], cover.bounds[1, place]
    held: int = near & (square < inner * inner)
    if held != near & (square < outer * outer):
        centres, own = tree.corners[leaf], tree.corners[home]
        exact = distances(centres, centres, own, own, place)
        held = near & (exact < tree.radii[home, place])
    return held
