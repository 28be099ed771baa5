"""Sandwich estimators of covariance: robust, clustered, Newey-West and Driscoll-Kraay.

Each sums the estimates' scores within clusters, and then the products of those sums.
The small-sample corrections are fixest's.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tidyverbs.core.checks import quoted
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints, readonly
from tidyverbs.core.kernels.pointers import ColumnPointers
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel, thread_count
from tidyverbs.regression.engine import clusters
from tidyverbs.regression.engine.blocks import window
from tidyverbs.regression.engine.cholesky import inverse_cholesky
from tidyverbs.regression.engine.design import Design
from tidyverbs.regression.engine.spec import TableSpec
from tidyverbs.regression.kernels.scores import (
    Clusters,
    Fitted,
    Influence,
    bartlett,
    sum_scores,
)
from tidyverbs.regression.kernels.solve import Solution

_BLOCK_VALUES = 2**19
_NO_CODES: Codes = readonly(np.empty((0, 0), np.int32))


def influence_of(loadings: Floats, classical: Floats) -> Influence:
    """Give the influence on estimates that no listed level has a part in."""
    return Influence(loadings, _NO_CODES, np.empty((0, 0)), classical)


class Sandwich:
    """The covariance of one fit's estimates, in each group."""

    def __init__(self, call: TableSpec, design: Design, solution: Solution) -> None:
        frame, spec, n = design.frame, call.spec, solution.n
        self._call, self._sigma, self.basis = (
            call,
            solution.sigma[:, None],
            solution.basis,
        )
        self._pointers = ColumnPointers(  # which must outlive `_fitted`
            in_parallel(window, design.sample.columns), len(frame.group_ids)
        )
        weights = np.empty(0) if frame.weights is None else window(frame.weights)
        line = solution.coefficients[:, -1].copy()
        self._fitted = Fitted(
            self._pointers.addresses, readonly(weights), solution.origin, line
        )

        used = design.used()
        self.nested = clusters.nested_factors(design, used)
        """Whether each factor is nested in the clusters: (groups, factors)."""
        if spec.cluster:
            self._parts = clusters.clusterings(frame, used)
        else:
            self._parts = [
                (clusters.times if spec.order_by else clusters.single_rows)(frame, used)
            ]
        counts = [np.bincount(p.groups, minlength=len(n)) for p in self._parts[:2]]
        self.most_tested: Ints = np.max(counts, axis=0) - 1
        """The most terms that the clusters can test together."""
        self.df: Ints = solution.df
        """The degrees of freedom of the tests."""
        with np.errstate(all="ignore"):
            scale = n / solution.df
            if spec.cluster or spec.order_by:
                self.df = np.min(counts, axis=0) - 1
                rank = solution.rank - _nested_rank(design, self.nested)
                scale = (n - 1) / (n - rank) * (self.df + 1) / self.df
                if (
                    frame.rows is None
                    and (solution.df > 0).any()
                    and (self.df < 1).all()
                ):
                    raise _one_cluster(call, int(np.argmin(np.max(counts, axis=1))))
        self._scale = np.where((solution.df > 0) & (self.df > 0), scale, np.nan)

    def variances(self, influence: Influence) -> tuple[Floats, Flags]:
        """Give each estimate's variance, and flag those that two ways made negative.

        These get the larger one-way variance, as MacKinnon, Nielsen and Webb advise.
        """
        parts = [self._meat(p, influence, full=False) for p in self._parts]
        total = parts[0] if len(parts) == 1 else parts[0] + parts[1] - parts[2]
        sigma = self._sigma
        noise = 1e-20 * sigma**2 * influence.classical + 1e-12 * sum(parts)
        negative = (total < -noise) & (sigma > 0) & (self._scale > 0)[:, None]
        total = np.where(negative, np.max(parts[:2], axis=0), total)
        return total * ((total > noise) & (sigma > 0)) * self._scale[:, None], negative

    def wald(self, estimates: Floats, influence: Influence) -> tuple[Floats, Flags]:
        """Give the Wald statistic of the estimates that have a classical variance.

        It is NaN if their covariance is singular. If a two-way one is not positive
        definite, the smaller one-way statistic stands in, and the group is flagged.
        """
        tested = influence.classical > 0
        classical = influence.classical * self._sigma**2

        def statistic(covariance: Floats) -> Floats:
            floors = 1e-10 * np.maximum(covariance.diagonal(0, 1, 2), classical)
            root = inverse_cholesky(covariance, np.where(tested, floors, np.inf))
            definite = ((root.diagonal(0, 1, 2) > 0) == tested).all(axis=1)
            definite &= tested.sum(axis=1) <= self.most_tested
            squares = ((root @ np.where(tested, estimates, 0)[:, :, None]) ** 2).sum(
                axis=(1, 2)
            )
            return np.where(definite, squares / self._scale, np.nan)

        parts = [self._meat(p, influence, full=True) for p in self._parts]
        one_way = np.fmin.reduce([statistic(part) for part in parts[:2]])
        if len(parts) == 1:
            return one_way, np.zeros(len(one_way), bool)
        two_way = statistic(parts[0] + parts[1] - parts[2])
        replaced = np.isnan(two_way) & ~np.isnan(one_way)
        return np.where(replaced, one_way, two_way), replaced

    def _meat(self, parts: Clusters, influence: Influence, *, full: bool) -> Floats:
        """Sum the products of the clusters' scores: all, or only the squares."""
        groups, width = influence.classical.shape
        lags = self._call.lags
        total = np.zeros((groups, width, width) if full else (groups, width))

        def work(block: tuple[int, int]) -> tuple[slice, Floats]:
            start, stop = block
            halo = parts.part(max(start - lags, 0), stop)
            scores = self._scores(halo, influence)
            own, owners = scores[start - stop :], parts.groups[start:stop]
            smoothed, some = (
                own.copy() if lags else own,
                np.arange(owners[0], owners[-1] + 2),
            )
            found = np.zeros((len(some) - 1, width))
            bartlett(scores, halo.groups, lags, smoothed, found)
            if full:
                cuts = pairwise(owners.searchsorted(some).tolist())
                found = np.array([own[a:b].T @ smoothed[a:b] for a, b in cuts])
            return slice(some[0], some[-1]), found

        rows = max(_BLOCK_VALUES // (width + len(self._fitted.columns)), 2 * width)
        blocks, turn = list(_blocks(parts, rows, lags)), 4 * thread_count()
        with Progress(self._call.spec.check.verb, len(blocks)) as progress:
            for first in range(0, len(blocks), turn):  # in turns, to bound the memory
                for some, found in in_parallel(work, blocks[first : first + turn]):
                    total[some] += found
                    progress.advance()
        return (total + total.mT) / 2 if full else total

    def _scores(self, parts: Clusters, influence: Influence) -> Floats:
        scores = _summed(parts, self._fitted, influence)
        if self._call.vcov != "hc3":
            return scores
        # Where every residual is 1, the scores are the influence times the weight.
        first, last = parts.groups[0], parts.groups[-1] + 1
        local = parts._replace(groups=readonly(parts.groups - first))
        origin, weights = self._fitted.origin[first:last], self._fitted.weights
        line = np.zeros_like(origin)
        line[:, 0] = 1.0
        ones = self._fitted._replace(origin=origin, line=line)
        mass = weights[parts.rows[parts.starts[:-1]], None] if len(weights) else 1.0

        def squared(loadings: Floats) -> Floats:
            pull = influence_of(np.ascontiguousarray(loadings), influence.classical)
            return _summed(local, ones, pull) ** 2 / mass

        spare = 1 - squared(self.basis[first:last].mT).sum(axis=1, keepdims=True)
        if (alone := spare < 1e-9).any():
            # Without a row of leverage 1, the estimates that it moves do not exist.
            pull = squared(influence.loadings[first:last])
            moved = pull > 1e-12 * influence.classical[parts.groups]
            spare = np.where(alone, np.where(moved, np.nan, np.inf), spare)
        scores /= spare
        return scores


def _summed(parts: Clusters, fitted: Fitted, influence: Influence) -> Floats:
    scores = np.zeros((len(parts.groups), influence.loadings.shape[2]))
    sum_scores(parts, fitted, influence, np.empty((2, len(fitted.columns))), scores)
    return scores


def _blocks(parts: Clusters, rows: int, lags: int) -> Iterator[tuple[int, int]]:
    """Cut the clusters into blocks of about so many rows, and well over the lags."""
    cuts = parts.starts.searchsorted(np.arange(0, parts.starts[-1], rows))
    cuts -= cuts % min(4 * lags + 1, len(parts.starts))
    return pairwise(np.unique([*cuts, len(parts.groups)]).tolist())


def _nested_rank(design: Design, nested: Flags) -> Ints:
    """Count the nested factors' degrees of freedom, but for the constant among them."""
    rank = np.zeros(len(nested), np.int64)
    for factors, groups in clusters.patterns(nested):
        if factors and design.fixed_effects:
            rank[groups] = design.fixed_effects.subset(factors).rank[groups] - 1
    return rank


def _one_cluster(call: TableSpec, place: int) -> ValueError:
    spec = call.spec
    arg, names = (
        ("cluster", [spec.cluster[place]])
        if spec.cluster
        else ("order_by", spec.order_by)
    )
    where = "each group's rows" if spec.by else "the rows of the fit"
    return spec.check.error(
        f"`{arg}` names {quoted(names)}, which has one value in {where}. "
        "Standard errors need at least two, and are reliable only with dozens."
    )
