"""Build a BVH over spheres, and spread its searches over threads."""

import numpy as np

from tidyverbs.core.kernels.arrays import (
    Codes,
    Flags,
    Floats,
    Ints,
    aligned_zeros,
    readonly,
)
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_blocks, thread_count
from tidyverbs.rce.kernels import float32_filter as filter32
from tidyverbs.rce.kernels.bvh import BVH, MIXED, build_bvh
from tidyverbs.rce.kernels.hits import Hits, Tally, count_hits
from tidyverbs.rce.kernels.kd_order import halve
from tidyverbs.rce.kernels.nearest import Frontier, NearestQuery, find_nearest
from tidyverbs.rce.kernels.set_cover import Cover, sweep
from tidyverbs.rce.kernels.tiles import WIDTH, Singles, new_tile

MAX_TASK_WORK = 4 * 10**8
"""Pairs times axes that take well under a second, even if no box rules any out."""
_QUOTAS = (1024, 512, 256, 192, 128, 96, 64, 48, 32, 24, 16, 12, *range(10, 0, -1))


def index_spheres(
    centres: Floats, radii: Floats, codes: Codes, *, by_class: bool = False
) -> BVH:
    """Index one or more finite spheres. `by_class` gives each class its own nodes."""
    projection = filter32.fit_projection(centres)
    keys = projected = _project(projection, centres)
    if by_class:
        keys = np.column_stack([projected, codes.astype(np.float32) * 1e6])
    return build_bvh(projection, centres, projected, radii, codes, _kd_order(keys))


def hits(tree: BVH, classes: int, points: Floats, exclusive: bool, title: str) -> Hits:
    """Give the hits and decisions. If `exclusive`, any second class makes a tie."""
    points, (count, axes) = readonly(points), points.shape
    if len(tree.rows) < 256 or count <= WIDTH:  # sorting would cost more than it saves
        order = np.arange(count)
    else:
        order = _kd_order(_project(tree.projection, points), 2**22)
    found = Hits(np.empty((classes, count), np.int32), np.empty(count, np.int32))

    def work(start: int, stop: int) -> None:
        shapes = (classes, WIDTH), (classes,), (WIDTH,)
        tally = Tally(*(aligned_zeros(*shape, dtype=np.int32) for shape in shapes))
        count_hits(
            tree, points, order[start:stop], exclusive, new_tile(axes), tally, found
        )

    in_blocks(work, count, _rows_per_task(tree, count, 2**26), title=title)
    return found


def nearest_enemy(tree: BVH, within: float, title: str) -> Floats:
    """Give each centre's distance to another class, or `within` if that is less."""
    query = _query(tree.centres, tree.projected, tree.codes, np.empty((0, 0), bool))
    query.gap[:] = within
    _search(tree, query, np.arange(len(tree.rows)), title)
    result = np.empty_like(query.gap)
    result[tree.rows] = query.gap
    return result


def nearest_class(tree: BVH, points: Floats, allowed: Flags, title: str) -> Codes:
    """Give the `allowed` class with the least distance less radius; if tied, the first.

    Every point must be finite, and allow a class that the tree holds.
    """
    projected = _project(tree.projection, points)
    no_class = np.full(len(points), MIXED - 1, np.int32)
    query = _query(points, projected, no_class, np.ascontiguousarray(allowed))
    _search(tree, query, _kd_order(projected), title)
    return query.code


def greedy_cover(tree: BVH, title: str) -> Flags:
    """Mark the chosen spheres, in the order of the input.

    Each sweep goes from the largest sphere to the smallest, and takes those that add a
    quota of uncovered centres. The quota then falls. A sphere's gain can only shrink,
    so it is counted again only once its last count meets the quota.
    """
    count = len(tree.rows)
    by_size = np.lexsort((tree.rows, -tree.radii))
    gains, chosen = np.full(count, count), np.zeros(count, bool)
    cover = Cover(gains, chosen, tree.masks.copy(), new_tile(0).stack)
    step = 10**9 // tree.centres.size + 1
    with Progress(title, len(_QUOTAS)) as progress:
        for quota in _QUOTAS:
            due = by_size[gains[by_size] >= min(quota, count)]
            for start in range(0, len(due), step):
                sweep(tree, spheres := due[start : start + step], quota, cover)
                progress.advance(len(spheres) / len(due))
    result = np.empty_like(chosen)
    result[tree.rows] = chosen
    return result


def _project(projection: filter32.Projection, points: Floats) -> Singles:
    points, projected = readonly(points), np.empty(points.shape, np.float32)
    in_blocks(
        lambda a, b: filter32.project_rows(projection, points[a:b], projected[a:b]),
        len(points),
        2**17 // points.shape[1] + 1,
    )
    return projected


def _kd_order(points: Singles, longest: int = 2**32) -> Ints:
    """Order points as a k-d tree's leaves, within runs of `longest`, a power of two."""
    count = len(points)
    order, bits = np.arange(count), points.view(np.int32)
    size = min(1 << (count - 1).bit_length(), longest)
    while size > WIDTH:
        # One level at a time, until there are short tasks for all threads.
        enough = size <= min(max(count // thread_count(), 4096), 2**20)
        stop = WIDTH if enough else size // 2

        def work(a: int, b: int, size: int = size, stop: int = stop) -> None:
            halve(points, bits, order[a:b], size, stop)

        in_blocks(work, count, size)
        size = stop
    return order


def _query(
    points: Floats, projected: Singles, own: Codes, allowed: Flags
) -> NearestQuery:
    slack = filter32.slack(filter32.squared_norms(projected))
    gap = np.full(len(points), np.inf)
    code = np.full(len(points), np.iinfo(np.int32).max, np.int32)
    return NearestQuery(readonly(points), projected, slack, own, allowed, gap, code)


def _search(tree: BVH, query: NearestQuery, order: Ints, title: str) -> None:
    count, axes = query.points.shape

    def work(start: int, stop: int) -> None:
        front = Frontier(*np.empty((3, WIDTH), np.float32))
        find_nearest(tree, query, order[start:stop], new_tile(axes), front)

    in_blocks(work, count, _rows_per_task(tree, count, 2**22), title=title)


def _rows_per_task(tree: BVH, rows: int, least: int) -> int:
    """Cut a search into short tasks of whole tiles, of `least` pairs times axes."""
    size = tree.centres.size
    return (
        min(MAX_TASK_WORK // size, max(rows // 8, least // size)) // WIDTH + 1
    ) * WIDTH
