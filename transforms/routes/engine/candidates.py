"""Candidate lists: the few stops to which a search tries to link each stop.

They are the best of a wider pool, by distance or by alpha-nearness, and the nearest in
each quadrant, which are what links one cluster to the next.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.core.threads import in_blocks
from tidyverbs.routes.kernels.cheapest import CHEAPEST, cheapest
from tidyverbs.routes.kernels.held_karp import (
    SpanningTree,
    ascend,
    new_ascent,
    subtract_bottlenecks,
)
from tidyverbs.routes.kernels.kdtree import QUADRANTS, build_kdtree
from tidyverbs.routes.kernels.metric import Metric

NEAREST, PER_QUADRANT = 10, 2
"""A point's pool."""
BEST = 5
"""The candidates chosen from a pool, beside those that it requires."""
BLOCK = 4096


class _Pool(NamedTuple):
    """A row of neighbours for each stop. The stop itself pads a short row."""

    near: Codes
    required: Flags


def candidates(
    metric: Metric, rounds: int, has_time: Callable[[], bool]
) -> tuple[Codes, Floats, Floats]:
    """Give the lists, their distances, and the penalties after `rounds` of ascent."""
    pool = _point_pool(metric) if metric.has_points else _matrix_pool(metric.table)
    penalties, tree = np.zeros(len(pool.near)), None
    if rounds:
        ascent = new_ascent(*_chosen(metric, pool, penalties, tree))
        penalties, tree = ascend(ascent, rounds, has_time)
        del ascent  # its edges take as much memory as the lists will
    return *_chosen(metric, pool, penalties, tree), penalties


def nearest(points: Floats, queries: Floats, count: int) -> Ints:
    """List the `count` points nearest each query, on all threads."""
    tree = build_kdtree(points)
    found = in_blocks(
        lambda a, b: tree.nearest(queries[a:b], count), len(queries), 2048
    )
    return np.vstack(found)


def cheapest_columns(matrix: Floats) -> tuple[Codes, Floats]:
    """List each row's cheapest columns and their costs, on all threads."""
    parts = in_blocks(lambda a, b: cheapest(matrix, a, b), len(matrix), 128)
    near, costs = map(np.concatenate, zip(*parts, strict=True))
    return near, costs


def _matrix_pool(matrix: Floats) -> _Pool:
    """Pool each row's cheapest columns, and require those in other directions."""
    near, _ = cheapest_columns(matrix)
    required = np.zeros(near.shape, np.bool_)
    required[:, CHEAPEST:] = True
    return _Pool(near, required)


def _point_pool(metric: Metric) -> _Pool:
    # Quadrants are taken in the two widest coordinates: on the globe, along the ground.
    widths = np.ptp(metric.table, axis=0)
    tree = build_kdtree(metric.table[:, np.argsort(-widths, kind="stable")])
    shape = len(tree.ids), 1 + NEAREST + PER_QUADRANT * len(QUADRANTS)
    pool = _Pool(np.empty(shape, np.int32), np.empty(shape, np.bool_))

    def fill(start: int, stop: int) -> None:
        stops, queries = tree.ids[start:stop], tree.points[start:stop]
        lists = [tree.nearest(queries, PER_QUADRANT, way) for way in QUADRANTS]
        # The lowest bit is 0 for a quadrant's nearest, so it sorts before its repeats.
        keys = 2 * np.hstack([*lists, tree.nearest(queries, 1 + NEAREST)]) + 1
        keys[:, : PER_QUADRANT * len(lists) : PER_QUADRANT] -= 1
        keys.sort()
        near = keys >> 1
        near[:, 1:][near[:, 1:] == near[:, :-1]] = -1
        pool.near[stops] = np.where(near < 0, stops[:, None], near)
        pool.required[stops] = ~keys & 1

    in_blocks(fill, shape[0], BLOCK)
    return pool


def _chosen(
    metric: Metric, pool: _Pool, penalties: Floats, tree: SpanningTree | None
) -> tuple[Codes, Floats]:
    """Keep the best and the required, and sort them by distance plus penalty."""
    shape = len(penalties), BEST + len(QUADRANTS)
    lists, distances = np.empty(shape, np.int32), np.empty(shape)

    def choose(start: int, stop: int) -> None:
        near, stops = pool.near[start:stop].astype(np.int64), np.arange(start, stop)
        costs = metric.between(stops.repeat(near.shape[1]), near.ravel())
        costs = np.where(near == stops[:, None], np.inf, costs.reshape(near.shape))
        rows, scores = np.arange(stop - start)[:, None], costs + penalties[near]
        if tree is not None:
            subtract_bottlenecks(tree, start, near, scores)
        keep = pool.required[start:stop].copy()
        keep[rows, scores.argsort(kind="stable")[:, :BEST]] = True
        costs[~keep] = np.inf
        ranks = (costs + penalties[near]).argsort(kind="stable")[:, : shape[1]]
        lists[start:stop], distances[start:stop] = near[rows, ranks], costs[rows, ranks]

    in_blocks(choose, len(penalties), BLOCK)
    return lists, distances
