"""Candidate lists: the few stops to which a search tries to link each stop.

They are the best of a wider pool, by distance or by alpha-nearness, and the nearest in
each quadrant, which are what links one cluster to the next.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.threads import in_blocks
from tidyverbs.routes.kernels.cheapest import CHEAPEST, cheapest
from tidyverbs.routes.kernels.held_karp import (
    SpanningTree,
    ascend,
    subtract_bottlenecks,
)
from tidyverbs.routes.kernels.kdtree import QUADRANTS, build_kdtree
from tidyverbs.routes.kernels.metric import Metric

NEAREST, PER_QUADRANT = 10, 2
"""A point's pool."""
BEST = 5
"""The candidates chosen from a pool, beside those that it requires."""
BLOCK = 4096


class CandidatePool(NamedTuple):
    """A row of neighbours for each stop. Infinite costs pad a short row."""

    near: Ints
    costs: Floats
    required: Flags


def candidates(
    metric: Metric, rounds: int, has_time: Callable[[], bool]
) -> tuple[Ints, Floats, Floats]:
    """Give the lists, their distances, and the penalties after `rounds` of ascent."""
    pool = _point_pool(metric) if metric.has_points else matrix_pool(metric.table)
    near, costs = _chosen(pool, penalties := np.zeros(len(pool.near)), None)
    if rounds:
        penalties, tree = ascend(metric, near, costs, rounds, has_time)
        near, costs = _chosen(pool, penalties, tree)
    return near, costs, penalties


def nearest(points: Floats, queries: Floats, count: int) -> Ints:
    """List the `count` points nearest each query, on all threads."""
    tree = build_kdtree(points)
    found = in_blocks(
        lambda a, b: tree.nearest(queries[a:b], count), len(queries), 2048
    )
    return np.vstack(found)


def matrix_pool(matrix: Floats) -> CandidatePool:
    """Pool each row's cheapest columns, and require those in other directions."""
    parts = in_blocks(lambda a, b: cheapest(matrix, a, b), len(matrix), 128)
    near, costs = map(np.concatenate, zip(*parts, strict=True))
    required = np.zeros(near.shape, np.bool_)
    required[:, CHEAPEST:] = True
    return CandidatePool(near, costs, required)


def _point_pool(metric: Metric) -> CandidatePool:
    # Quadrants are taken in the two widest coordinates: on the globe, along the ground.
    widths = np.ptp(metric.table, axis=0)
    tree = build_kdtree(metric.table[:, np.argsort(-widths, kind="stable")])
    shape = len(tree.ids), 1 + NEAREST + PER_QUADRANT * len(QUADRANTS)
    pool = CandidatePool(
        np.empty(shape, np.int64), np.empty(shape), np.empty(shape, np.bool_)
    )

    def fill(start: int, stop: int) -> None:
        stops, queries = tree.ids[start:stop], tree.points[start:stop]
        lists = [tree.nearest(queries, PER_QUADRANT, way) for way in QUADRANTS]
        # The lowest bit is 0 for a quadrant's nearest, so it sorts before its repeats.
        keys = 2 * np.hstack([*lists, tree.nearest(queries, 1 + NEAREST)]) + 1
        keys[:, : PER_QUADRANT * len(lists) : PER_QUADRANT] -= 1
        keys.sort()
        near = np.where(keys < 0, stops[:, None], keys >> 1)
        costs = metric.between(stops.repeat(shape[1]), near.ravel()).reshape(near.shape)
        costs[near == stops[:, None]] = np.inf
        costs[:, 1:][near[:, 1:] == near[:, :-1]] = np.inf
        pool.near[stops], pool.costs[stops], pool.required[stops] = (
            near,
            costs,
            ~keys & 1,
        )

    in_blocks(fill, shape[0], BLOCK)
    return pool


def _chosen(
    pool: CandidatePool, penalties: Floats, tree: SpanningTree | None
) -> tuple[Ints, Floats]:
    """Keep the best and the required, and sort them by distance plus penalty."""

    def choose(start: int, stop: int) -> tuple[Ints, Floats]:
        near, costs = pool.near[start:stop], pool.costs[start:stop]
        rows, scores = np.arange(stop - start)[:, None], costs + penalties[near]
        if tree is not None:
            subtract_bottlenecks(tree, start, near, scores)
        keep = pool.required[start:stop].copy()
        keep[rows, scores.argsort(kind="stable")[:, :BEST]] = True
        costs = np.where(keep, costs, np.inf)
        ranks = (costs + penalties[near]).argsort(kind="stable")[
            :, : BEST + len(QUADRANTS)
        ]
        return near[rows, ranks], costs[rows, ranks]

    near, costs = map(
        np.concatenate, zip(*in_blocks(choose, len(penalties), BLOCK), strict=True)
    )
    return near, costs
