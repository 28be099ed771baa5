"""Build a BVH over spheres, and spread its searches over threads."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_blocks, in_parallel, thread_count
from tidyverbs.rce.kernels.bvh import BVH, Spheres, fill_nodes, new_bvh
from tidyverbs.rce.kernels.counts import new_counts
from tidyverbs.rce.kernels.int16_filter import MAX_NARROW_AXES
from tidyverbs.rce.kernels.kd_order import new_sorting, split_runs
from tidyverbs.rce.kernels.nearest import Query, find_nearest, new_matches
from tidyverbs.rce.kernels.set_cover import Cover, sweep
from tidyverbs.rce.kernels.stabbing import stab
from tidyverbs.rce.kernels.tiles import WIDTH, Batch, new_tile
from tidyverbs.rce.kernels.weights import new_weights

MAX_TASK_WORK = 4 * 10**8
"""Pairs times axes that take well under a second, even if no box rules any out."""
MAX_TASK_NEIGHBOURS = 2**18
_QUOTAS = (1024, 512, 256, 192, 128, 96, 64, 48, 32, 24, 16, 12, *range(10, 0, -1))

_THREAD = threading.local()

Scratch = TypeVar("Scratch")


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


_NO_CODES, _NO_FLAGS = np.empty(0, np.int32), np.empty((0, 0), bool)
_ONE_LEVEL = Levels(np.empty((0, 1, 2)), _NO_CODES)


def index_spheres(
    centres: Floats, radii: Floats, codes: Codes, keys: Floats | None = None
) -> BVH:
    """Index one or more finite spheres, in the k-d order of their centres or `keys`."""
    spheres, axes = Spheres(centres, radii, codes), centres.shape[1]
    tree = new_bvh(_kd_order(centres if keys is None else keys), axes)
    fill = functools.partial(fill_nodes, tree, tree.wide, spheres)
    in_blocks(fill, tree.leaves, 2**14 // axes + 1)
    fill(tree.leaves, len(tree.masks))
    return tree


def count_hits(
    tree: BVH, classes: int, points: Floats, exclusive: bool, title: str
) -> Hits:
    """Count and decide. If `exclusive`, any second class makes a tie."""
    batch, (count, axes) = _batch(tree, points), points.shape
    results = np.empty((classes + 1, count), np.int32)

    def work(start: int, stop: int) -> None:
        tile, counts = _scratch(new_tile, axes), new_counts(exclusive, results)
        stab(tree, tree.wide, batch, start, stop, tile, counts, None)

    in_blocks(work, count, _rows_per_task(tree, count, 2**25), title=title)
    return Hits(results[:-1], results[-1])


def weigh_hits(
    tree: BVH, classes: int, points: Floats, title: str, levels: Levels = _ONE_LEVEL
) -> Floats:
    """Give the soft hits: classes x levels x points."""
    batch, (count, axes) = _batch(tree, points), points.shape
    depth = levels.ratios.shape[1]
    hits = np.empty((classes, depth, count))

    def work(start: int, stop: int) -> None:
        tile = _scratch(new_tile, axes)
        weights = new_weights(*levels, hits, tile)
        stab(tree, tree.wide, batch, start, stop, tile, None, weights)

    rows = _rows_per_task(tree, count, 2**24, cost=2 * (axes + depth) // axes)
    in_blocks(work, count, rows, title=title)
    return hits


def neighbour_distances(
    points: Floats,
    codes: Codes | None,
    ranks: Sequence[int],
    title: str,
    within: float = np.inf,
) -> Floats:
    """Give each point's distances to its k-th nearest points: points x `ranks`.

    With `codes`, only other classes count; without, the nearest is the point itself. No
    distance is greater than `within`.
    """
    (count, axes), keys = points.shape, points
    classes = np.zeros(count, np.int32) if codes is None else codes
    # In many dimensions boxes rule out little, but a node of the own class is skipped.
    if axes > MAX_NARROW_AXES and np.bincount(classes).max() > count / 4:
        keys = np.column_stack([points, classes * min(np.ptp(points), 1e295)])
    tree = index_spheres(points, np.zeros(count), classes, keys)
    skipped = _NO_CODES if codes is None else codes
    gaps, winners = np.empty((count, len(ranks))), np.empty(count, np.int32)
    query = Query(skipped, _NO_FLAGS, within, np.array(ranks), gaps, winners)
    _find_nearest(tree, Batch(points, tree.rows), query, title)
    return gaps


def nearest_surface(
    tree: BVH, points: Floats, title: str, allowed: Flags = _NO_FLAGS
) -> tuple[Floats, Codes]:
    """Give each finite point's least distance less radius, among `allowed` classes.

    With `allowed`, which is points x classes, give that class too: if tied, the first.
    """
    gaps, codes = np.empty((len(points), 1)), np.empty(len(points), np.int32)
    query = Query(_NO_CODES, allowed, np.inf, np.array([1]), gaps, codes)
    _find_nearest(tree, _batch(tree, points), query, title)
    return gaps[:, 0], codes


def greedy_cover(tree: BVH, title: str) -> Ints:
    """Give the chosen spheres' places in the input.

    Each sweep goes from the largest sphere to the smallest, and takes those that add a
    quota of uncovered centres. The quota then falls. A sphere's gain can only shrink,
    so it is counted again only once its last count meets the quota.
    """
    count, axes = len(tree.rows), tree.corners.shape[1]
    by_size = np.lexsort((tree.rows, -tree.radii.ravel()[:count]))
    gains, chosen = np.full(count, count), np.zeros(count, bool)
    tile = new_tile(axes)
    cover = Cover(
        gains, chosen, tree.masks.copy(), tile.stack, tile.projected, tile.sizes
    )
    step = 10**9 // (count * axes) + 1
    with Progress(title, len(_QUOTAS)) as progress:
        for quota in _QUOTAS:
            due = by_size[gains[by_size] >= min(quota, count)]
            for start in range(0, len(due), step):
                sweep(tree, spheres := due[start : start + step], quota, cover)
                progress.advance(len(spheres) / len(due))
    return tree.rows[chosen]


def _find_nearest(tree: BVH, batch: Batch, query: Query, title: str) -> None:
    (count, axes), k = batch.table.shape, int(query.ranks.max())

    def work(start: int, stop: int) -> None:
        tile, best = _scratch(new_tile, axes), _scratch(new_matches, k)
        find_nearest(tree, tree.wide, batch, start, stop, tile, query, best)

    most = (MAX_TASK_NEIGHBOURS // k // WIDTH + 1) * WIDTH
    in_blocks(work, count, min(_rows_per_task(tree, count, 2**25), most), title=title)


def _scratch(make: Callable[[int], Scratch], size: int) -> Scratch:
    """Reuse this thread's working space, which takes longer to make than to use."""
    kept = vars(_THREAD)
    if kept.get(make.__name__, [None])[0] != size:
        kept[make.__name__] = size, make(size)
    scratch: Scratch = kept[make.__name__][1]
    return scratch


def _batch(tree: BVH, points: Floats) -> Batch:
    if len(tree.rows) < 256 or len(points) <= WIDTH:  # sorting would not pay
        return Batch(points, np.arange(len(points)))
    points = np.ascontiguousarray(points)
    return Batch(points, _kd_order(points, 2**22))


def _kd_order(points: Floats, longest: int = 2**32) -> Ints:
    """Order points as a k-d tree's leaves, within runs of `longest`."""
    points, count = np.ascontiguousarray(points), len(points)
    order, short = np.arange(count), min(max(count // thread_count(), 4096), 2**20)

    def split(run: list[int]) -> list[list[int]]:
        # One split at a time, until there are short tasks for all threads.
        job, size = new_sorting(points, order, run), run[1] - run[0]
        left = split_runs(job, size if size <= short else 1)
        return job.runs[:left].tolist()  # type: ignore[no-any-return]

    starts = range(0, count - WIDTH, longest)
    runs = [[start, min(start + longest, count)] for start in starts]
    while runs:
        runs = [part for parts in in_parallel(split, runs) for part in parts]
    return order


def _rows_per_task(tree: BVH, rows: int, least: int, cost: int = 1) -> int:
    """Cut a search into short tasks of whole tiles, of `least` pairs times axes."""
    size = tree.projected.size
    most = min(MAX_TASK_WORK // (size * cost), max(rows // 8, least // size))
    return (most // WIDTH + 1) * WIDTH
