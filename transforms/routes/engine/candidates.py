"""Candidate lists: the few stops to which a search tries to link each stop."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.threads import in_blocks
from tidyverbs.routes.kernels.kdtree import QUADRANTS, build_kdtree
from tidyverbs.routes.kernels.metric import Metric

NEAREST = 5
"""Neighbours among points, besides the nearest in each quadrant."""
CHEAPEST, DIRECTIONS = 9, 4
"""Neighbours in a matrix: the cheapest, and the cheapest in other directions."""


def nearest(points: Floats, queries: Floats, count: int) -> Ints:
    """List the `count` points nearest each query, on all threads."""
    tree = build_kdtree(points)
    found = in_blocks(
        lambda a, b: tree.nearest(queries[a:b], count), len(queries), 2048
    )
    return np.vstack(found)


def candidates(metric: Metric) -> tuple[Ints, Floats]:
    """List each stop's neighbours and their distances, nearest first.

    A short list is padded with infinite distances.
    """
    if not metric.has_points:
        return cheapest(metric.table)
    # Quadrants are taken in the two widest coordinates: on the globe, along the ground.
    points = metric.table[:, np.argsort(-np.ptp(metric.table, axis=0), kind="stable")]
    tree = build_kdtree(points)
    near = np.empty((len(points), NEAREST + len(QUADRANTS)), np.int64)
    costs = np.empty(near.shape)

    def fill(start: int, stop: int) -> None:
        stops, queries = tree.ids[start:stop], tree.points[start:stop]
        lists = [tree.nearest(queries, 1, quadrant) for quadrant in QUADRANTS]
        found = np.sort(np.hstack([tree.nearest(queries, NEAREST + 1), *lists]))
        lengths = metric.between(stops.repeat(found.shape[1]), found.clip(0).ravel())
        lengths = lengths.reshape(found.shape)
        repeated = np.diff(found, prepend=-1) == 0
        lengths[repeated | (found == stops[:, None])] = np.inf
        ranks = np.argsort(lengths, kind="stable")[:, :-1]  # the stop itself goes
        costs[stops] = np.take_along_axis(lengths, ranks, axis=1)
        near[stops] = np.take_along_axis(found, ranks, axis=1)

    in_blocks(fill, len(points), 4096)
    return near, costs


def cheapest(matrix: Floats) -> tuple[Ints, Floats]:
    """List each row's cheapest columns and their costs, as `candidates` does.

    A matrix has no quadrants. In their place, the later picks pass over any column that
    is cheaper to reach from an earlier pick, and so lies in the same direction.
    """
    near = np.empty((len(matrix), CHEAPEST + DIRECTIONS), np.int64)
    costs = np.empty(near.shape)

    def fill(start: int, stop: int) -> None:
        rows, each = matrix[start:stop].copy(), np.arange(stop - start)
        rows[each, start + each] = np.inf
        shadowed = np.zeros(rows.shape, np.bool_)
        for k in range(near.shape[1]):
            if k >= CHEAPEST:
                rows[shadowed] = np.inf
            near[start:stop, k] = picks = rows.argmin(axis=1)
            costs[start:stop, k], rows[each, picks] = rows[each, picks], np.inf
            shadowed |= matrix[picks] < rows

    in_blocks(fill, len(matrix), 128)
    return near, costs
