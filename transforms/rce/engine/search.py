"""Build a BVH over spheres, and spread its searches over threads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import (
    Array,
    Codes,
    Flags,
    Floats,
    Ints,
    aligned_zeros,
    readonly,
)
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_blocks, thread_count
from tidyverbs.rce.kernels.bvh import BVH, MIXED, Spheres, build_bvh
from tidyverbs.rce.kernels.counts import Counts
from tidyverbs.rce.kernels.float32_filter import fit_projection, project
from tidyverbs.rce.kernels.int16_filter import products_of
from tidyverbs.rce.kernels.kd_order import halve
from tidyverbs.rce.kernels.nearest import Matches, NearestQuery, find_nearest
from tidyverbs.rce.kernels.set_cover import Cover, sweep
from tidyverbs.rce.kernels.stabbing import stab
from tidyverbs.rce.kernels.tiles import WIDTH, Singles, new_tile
from tidyverbs.rce.kernels.weights import Weights

MAX_TASK_WORK = 4 * 10**8
"""Pairs times axes that take well under a second, even if no box rules any out."""
MAX_TASK_NEIGHBOURS = 2**18
_NO_CLASS = MIXED - 1
_QUOTAS = (1024, 512, 256, 192, 128, 96, 64, 48, 32, 24, 16, 12, *range(10, 0, -1))


class Hits(NamedTuple):
    """Some points' hits, and the decisions that follow from them."""

    hits: NDArray[Any]
    """Classes x points: counts, or sums of weights."""
    decisions: Codes
    """A class's code, or the number of classes plus `AMBIGUOUS` and so on."""
    margins: Floats | None = None
    """Only for weights."""


class Levels(NamedTuple):
    """Several radii for each sphere, to weigh hits by in one pass. See `Weights`."""

    ratios: Floats
    codes: Codes


_ONE_LEVEL = Levels(np.empty((0, 1, 2)), np.empty(0, np.int32))


def index_spheres(
    centres: Floats, radii: Floats, codes: Codes, *, by_class: bool = False
) -> BVH:
    """Index one or more finite spheres. `by_class` gives each class its own nodes."""
    projection, keys = fit_projection(centres), centres
    if by_class:
        keys = np.column_stack([centres, codes * min(1e6 / projection.scale, 1e300)])
    order = _kd_order(keys, projection.scale)
    return build_bvh(projection, Spheres(centres, radii, codes), order)


def count_hits(
    tree: BVH, classes: int, points: Floats, exclusive: bool, title: str
) -> Hits:
    """Count and decide. If `exclusive`, any second class makes a tie."""
    points, count, order = readonly(points), len(points), _query_order(tree, points)
    hits, decisions = np.empty((classes, count), np.int32), np.empty(count, np.int32)

    def work(start: int, stop: int) -> None:
        shapes = (classes, WIDTH), (classes,), (WIDTH,)
        sums, shared, spare = (aligned_zeros(*s, dtype=np.int32) for s in shapes)
        counts = Counts(exclusive, hits, decisions, sums, shared, spare)
        _stab(tree, points, order[start:stop], counts, None)

    in_blocks(work, count, _rows_per_task(tree, count, 2**26), title=title)
    return Hits(hits, decisions)


def weigh_hits(
    tree: BVH, classes: int, points: Floats, title: str, levels: Levels = _ONE_LEVEL
) -> Floats:
    """Give the soft hits: classes x levels x points."""
    points, (count, axes) = readonly(points), points.shape
    depth = levels.ratios.shape[1]
    order, hits = _query_order(tree, points), np.empty((classes, depth, count))

    def work(start: int, stop: int) -> None:
        lanes, sums = aligned_zeros(axes, WIDTH), aligned_zeros(classes, depth, WIDTH)
        weights = Weights(*levels, hits, lanes, np.empty(WIDTH, np.int32), sums)
        _stab(tree, points, order[start:stop], None, weights)

    rows = _rows_per_task(tree, count, 2**24, cost=2 * (axes + depth) // axes)
    in_blocks(work, count, rows, title=title)
    return hits


def nearest_centres(
    tree: BVH,
    ranks: Sequence[int],
    title: str,
    *,
    enemies: bool,
    within: float = np.inf,
) -> Floats:
    """Give each centre's distances to its k-th nearest centres: centres x `ranks`.

    The tree's radii must be 0. With `enemies`, only other classes count; without, the
    nearest is the centre itself. No distance is greater than `within`.
    """
    centres, _, codes = tree.spheres
    query = _query(centres, tree.projected, codes if enemies else _NO_CLASS, None)
    return _restored(_nearest(tree, query, ranks, within, title)[0], tree.rows)


def nearest_surface(
    tree: BVH, points: Floats, title: str, allowed: Flags | None = None
) -> tuple[Floats, Codes]:
    """Give each finite point's least distance less radius, among `allowed` classes.

    With `allowed`, which is points x classes, give that class too: if tied, the first.
    """
    order = _query_order(tree, points)
    points = readonly(points.take(order, axis=0))
    allowed = None if allowed is None else allowed[order]
    query = _query(points, project(tree.projection, points), _NO_CLASS, allowed)
    gaps, codes = _nearest(tree, query, [1], np.inf, title)
    return _restored(gaps[:, 0], order), _restored(codes, order)


def greedy_cover(tree: BVH, title: str) -> Flags:
    """Mark the chosen spheres, in the order of the input.

    Each sweep goes from the largest sphere to the smallest, and takes those that add a
    quota of uncovered centres. The quota then falls. A sphere's gain can only shrink,
    so it is counted again only once its last count meets the quota.
    """
    count = len(tree.rows)
    by_size = np.lexsort((tree.rows, -tree.spheres.radii))
    gains, chosen = np.full(count, count), np.zeros(count, bool)
    tile = new_tile(tree.spheres.centres.shape[1])
    cover = Cover(gains, chosen, tree.nodes.masks.copy(), tile.stack, tile.spot)
    step = 10**9 // tree.spheres.centres.size + 1
    with Progress(title, len(_QUOTAS)) as progress:
        for quota in _QUOTAS:
            due = by_size[gains[by_size] >= min(quota, count)]
            for start in range(0, len(due), step):
                sweep(tree, spheres := due[start : start + step], quota, cover)
                progress.advance(len(spheres) / len(due))
    return _restored(chosen, tree.rows)


def _restored(values: Array, rows: Ints) -> Array:
    """Put values back in the order of the input."""
    result: Array = np.empty_like(values)
    result[rows] = values
    return result


def _query(
    points: Floats, projected: Singles, own: Codes | int, allowed: Flags | None
) -> NearestQuery:
    padded = np.empty(len(points) + WIDTH, np.float32)
    padded[:-WIDTH], padded[-WIDTH:] = own, _NO_CLASS
    allowed = np.empty((0, 0), bool) if allowed is None else allowed
    return NearestQuery(points, projected, padded, np.ascontiguousarray(allowed))


def _nearest(
    tree: BVH, query: NearestQuery, ranks: Sequence[int], within: float, title: str
) -> tuple[Floats, Codes]:
    (count, axes), k = query.points.shape, max(ranks)
    gaps, codes = np.empty((count, len(ranks))), np.zeros(count, np.int32)

    def work(start: int, stop: int) -> None:
        block, size = NearestQuery._make(part[start:] for part in query), stop - start
        least, bounds = np.full((size, k), within), np.zeros(size + WIDTH, np.float32)
        wide = tree.quantized
        products = wide and products_of(block.projected[:size], wide)
        best = Matches(least, codes[start:], bounds)
        find_nearest(tree, block, np.arange(size), new_tile(axes), products, best)
        gaps[start:stop] = least[:, np.subtract(k, ranks)]

    most = (MAX_TASK_NEIGHBOURS // k // WIDTH + 1) * WIDTH
    in_blocks(work, count, min(_rows_per_task(tree, count, 2**22), most), title=title)
    return gaps, codes


def _stab(
    tree: BVH,
    points: Floats,
    rows: Ints,
    counts: Counts | None,
    weights: Weights | None,
) -> None:
    products = None
    if tree.quantized is not None:
        products = products_of(project(tree.projection, points[rows]), tree.quantized)
    stab(tree, points, rows, new_tile(points.shape[1]), products, counts, weights)


def _query_order(tree: BVH, points: Floats) -> Ints:
    if len(tree.rows) < 256:  # sorting would cost more than it saves
        return np.arange(len(points))
    return _kd_order(points, tree.projection.scale, 2**22)


def _kd_order(points: Floats, scale: float, longest: int = 2**32) -> Ints:
    """Order points as a k-d tree's leaves, within runs of `longest`, a power of two."""
    points, count = readonly(points), len(points)
    order, size = np.arange(count), min(1 << (count - 1).bit_length(), longest)
    while size > WIDTH:
        # One level at a time, until there are short tasks for all threads.
        enough = size <= min(max(count // thread_count(), 4096), 2**20)
        stop = WIDTH if enough else size // 2

        def work(a: int, b: int, size: int = size, stop: int = stop) -> None:
            halve(points, scale, order[a:b], size, stop)

        in_blocks(work, count, size)
        size = stop
    return order


def _rows_per_task(tree: BVH, rows: int, least: int, cost: int = 1) -> int:
    """Cut a search into short tasks of whole tiles, of `least` pairs times axes."""
    size = tree.spheres.centres.size
    most = min(MAX_TASK_WORK // (size * cost), max(rows // 8, least // size))
    return (most // WIDTH + 1) * WIDTH
