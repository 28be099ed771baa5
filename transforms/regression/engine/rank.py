"""The exact rank of fixed effects: connected components for two, elimination for more.

Without the redundant levels the effects are unique, so the iteration that finds them is
well posed, and the levels that remain are the degrees of freedom.
"""

import numpy as np

from tidyverbs.core.checks import Checks
from tidyverbs.core.groups import Groups, rows_by_group
from tidyverbs.core.kernels.arrays import Flags, readonly
from tidyverbs.core.progress import Progress
from tidyverbs.regression.kernels import elimination
from tidyverbs.regression.kernels.elimination import Constraints, Triangulation
from tidyverbs.regression.kernels.schur import Incidence, connect

MAX_INACTIVE = 10_000
"""The most inactive levels in one connected component: 400 MB of constraints."""
_FEW_INACTIVE = 100


def redundant_levels(
    check: Checks, incidence: Incidence, count: int, fewest: int, subset: Flags
) -> Flags:
    """Mark a largest set of the other factors' `count` levels that can be dropped.

    More rows can only make fewer redundant. So if the rows in a `subset` of the first
    factor's levels leave the `fewest` possible, the rest need not be read.
    """
    if len(incidence.levels) == 1:
        parents = np.arange(count)
        connect(incidence, parents)
        return np.equal(parents, np.arange(count))
    if subset.sum() < len(subset) / 3:
        found = _triangulate(incidence, count, subset)
        few = found.ends[:, 2].max() <= _FEW_INACTIVE
        if few and (free := _free_levels(check, found)[:count]).sum() == fewest:
            return free
    return _free_levels(check, _triangulate(incidence, count, subset | True))[:count]


def _triangulate(incidence: Incidence, count: int, subset: Flags) -> Triangulation:
    starts, levels, weights = incidence
    sizes = np.diff(starts)
    kept = np.flatnonzero(subset.repeat(sizes) & (weights > 0))
    first = np.arange(count, count + len(sizes), dtype=np.int32).repeat(sizes)
    rows = readonly(np.column_stack([codes.take(kept) for codes in (*levels, first)]))

    solver, order = np.full((2, count + len(sizes)), elimination.UNSOLVED)
    ends = np.zeros((len(sizes) + 2, 3), np.int64)
    found = Triangulation(rows, solver, order, np.empty(len(rows), np.int64), ends)
    cells, starts = rows_by_group(Groups(rows.ravel(), order))
    unsolved = np.full(len(rows), rows.shape[1], np.int32)
    rows_of, cursor = cells // rows.shape[1], (0, 0, 0, 0, 0, 0)
    while cursor[0] < len(rows):
        cursor = elimination.triangulate(found, starts, rows_of, unsolved, cursor)
    return found._replace(ends=ends[: cursor[-1] + 1])


def _free_levels(check: Checks, found: Triangulation) -> Flags:
    """Mark the levels that no row determines."""
    inactive = found.ends[:, 2]
    if (most := int(inactive.max())) > MAX_INACTIVE:
        raise check.error(
            "`factors` overlap too thinly to count their degrees of freedom: "
            f"{most:,} levels are loose, and the limit is {MAX_INACTIVE:,}. "
            "Use two factors, or merge rare levels."
        )
    pivots, levels, form = np.empty((3, most), np.int64)
    random = np.random.default_rng(0).integers(elimination.PRIME, size=most)
    matrix, values = np.empty((most, most), np.int32), np.zeros_like(found.solver)
    system = Constraints(matrix, pivots, levels, random, form, values)
    free, cursor, done = found.solver < 0, (0, 0, 0), 0
    with Progress(check.verb, int(inactive.sum())) as progress:
        while cursor[0] < len(inactive) - 1:
            cursor = elimination.constrain(found, system, free, cursor)
            before, done = done, int(inactive[: cursor[0] + 1].sum() + cursor[2])
            progress.advance(done - before)
    return free
