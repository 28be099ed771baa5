"""The meat of a sandwich estimator: products of the scores, summed by cluster.

An estimate's score in a row is the row's weighted residual times its influence. That is
linear in the controls and the dummies, so one pass over the rows serves all estimates.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tidyverbs.core.kernels.arrays import Codes, Floats, readonly
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel, thread_count
from tidyverbs.regression.engine.blocks import window
from tidyverbs.regression.engine.clusters import Clusters
from tidyverbs.regression.engine.design import Design
from tidyverbs.regression.kernels.scores import add_loadings, bartlett, sum_by_cluster
from tidyverbs.regression.kernels.solve import Solution

_BLOCK_VALUES = 2**19


class Influence(NamedTuple):
    """How far some estimates move with each row's weighted residual.

    For a row of group g that is `([1, *controls] - origin[g]) @ loadings[g]`, plus the
    `effects` of its levels if any are listed.
    """

    loadings: Floats
    classical: Floats
    """The estimates' classical variances if sigma is 1: (groups, estimates)."""
    effects: Floats | None = None


class Scores:
    """Each cluster's weighted sum of the controls, and of the dummies."""

    def __init__(
        self, design: Design, origin: Floats, clusters: Clusters, weights: Floats
    ) -> None:
        frame, columns = design.frame, [np.empty(0), *design.sample.columns[:-1]]
        self._title, self._weights = frame.spec.check.verb, readonly(weights)
        self._ids, self.groups = clusters
        self._sums = np.zeros((len(columns), len(self.groups)))
        self._cells: csr_array | None = None
        groups = frame.group_ids

        def add(j: int) -> None:
            column, origins = readonly(window(columns[j])), origin[:, j].copy()
            sum_by_cluster(
                column, groups, origins, self._ids, self._weights, self._sums[j]
            )

        in_parallel(add, range(len(columns)))

    def add_levels(self, codes: Codes, count: int) -> None:
        """Sum the dummies of so many levels too. `codes` is (factors, rows)."""
        rows = np.flatnonzero(self._ids >= 0)
        weights, ids = (
            np.tile(part[rows], len(codes)) for part in (self._weights, self._ids)
        )
        places = ids, codes.take(rows, axis=1).ravel()
        self._cells = csr_array((weights, places), (len(self.groups), count))

    def of(self, start: int, stop: int, influence: Influence) -> Floats:
        """Give the scores of some clusters: (clusters, estimates)."""
        if influence.effects is None:
            scores = np.zeros((stop - start, influence.loadings.shape[2]))
        else:
            assert self._cells is not None
            scores = self._cells[start:stop] @ influence.effects
        loadings = readonly(influence.loadings)
        if (group := self.groups[start]) == self.groups[stop - 1]:
            scores += self._sums[:, start:stop].T @ loadings[group]
        else:
            add_loadings(self._sums, start, self.groups, loadings, scores)
        return scores

    def meat(self, influence: Influence, lags: int, *, full: bool) -> Floats:
        """Sum each group's products of scores: all of them, or only the squares."""
        count, width = influence.classical.shape
        total = np.zeros((count, width, width) if full else (count, width))
        influence = influence._replace(loadings=readonly(influence.loadings))

        def work(start: int) -> tuple[Codes, Floats]:
            first, stop = max(start - reach, 0), min(start + step, len(self.groups))
            scores, groups = self.of(first, stop, influence), self.groups[start:stop]
            own = smoothed = scores[start - first :]
            if lags:
                smoothed = own.copy()
                bartlett(scores, self.groups[first:stop], lags, smoothed)
            cuts = np.flatnonzero(np.diff(groups, prepend=-1))
            if not full:
                return groups[cuts], np.add.reduceat(own * smoothed, cuts)
            ends = pairwise([*cuts.tolist(), len(own)])
            return groups[cuts], np.array([own[a:b].T @ smoothed[a:b] for a, b in ends])

        reach = lags and min(lags, int(np.bincount(self.groups).max(initial=0)))
        work_each = (width + 1) * (1 + (len(self._sums) + reach) // 64)
        step = max(_BLOCK_VALUES // work_each, width * full, _BLOCK_VALUES // 2**12, 1)
        blocks, turn = range(0, len(self.groups), step), 4 * thread_count()
        with Progress(self._title, len(blocks)) as progress:
            for at in range(0, len(blocks), turn):  # in turns, to bound the memory
                for groups, found in in_parallel(work, blocks[at : at + turn]):
                    total[groups] += found
                    progress.advance()
        return (total + total.mT) / 2 if full else total


class JackknifeScores(Scores):
    """HC3: each row is a cluster, and its residual is that of a fit without it."""

    def __init__(
        self,
        design: Design,
        solution: Solution,
        rows: Clusters,
        residuals: Floats,
        weights: Floats,
    ) -> None:
        super().__init__(design, solution.origin, rows, weights)
        self._basis = Influence(readonly(solution.basis.mT), np.empty(0))
        self._residuals = np.empty(len(self.groups) + 1)
        self._residuals[rows.ids] = residuals

    def of(self, start: int, stop: int, influence: Influence) -> Floats:
        """Give some rows' scores: NaN for an estimate that one of them decides."""
        pull, weights = (
            super().of(start, stop, influence),
            self._sums[0, start:stop, None],
        )
        basis = super().of(start, stop, self._basis)
        spare = 1 - np.einsum("ij,ij->i", basis, basis)[:, None] / weights
        if (alone := spare < 1e-9).any():  # a leverage of 1
            classical = influence.classical[self.groups[start:stop]]
            moved = pull**2 > 1e-12 * weights * classical
            spare = np.where(alone, np.where(moved, np.nan, np.inf), spare)
        pull *= self._residuals[start:stop, None] / spare
        return pull
