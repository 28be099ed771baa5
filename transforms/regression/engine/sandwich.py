"""Sandwich estimators of covariance: robust, clustered, Newey-West and Driscoll-Kraay.

Each sums the estimates' scores within clusters, and then the products of those sums.
The small-sample corrections are fixest's.
"""

import numpy as np

from tidyverbs.core.checks import quoted
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.regression.engine import clusters
from tidyverbs.regression.engine.blocks import window
from tidyverbs.regression.engine.cholesky import inverse_cholesky
from tidyverbs.regression.engine.design import Design
from tidyverbs.regression.engine.residuals import Slopes
from tidyverbs.regression.engine.scores import Influence, JackknifeScores, Scores
from tidyverbs.regression.engine.spec import TableSpec
from tidyverbs.regression.kernels.solve import Solution


class Sandwich:
    """The covariance of one fit's estimates, in each group."""

    def __init__(self, call: TableSpec, design: Design, solution: Solution) -> None:
        spec, n, used = call.spec, solution.n, design.used()
        self._lags, self._sigma = call.lags, solution.sigma[:, None]
        self._parts = _scores(call, design, solution, used)
        self.nested = clusters.nested_factors(design, used)
        """Whether each factor is nested in the clusters: (groups, factors)."""
        counts = [np.bincount(p.groups, minlength=len(n)) for p in self._parts[:2]]
        self.most_tested: Ints = np.max(counts, axis=0) - 1
        """The most terms that the clusters can test together."""
        self.df: Ints = solution.df
        """The degrees of freedom of the tests."""
        fitted = solution.df > 0
        with np.errstate(all="ignore"):
            scale = n / solution.df
            if spec.cluster or spec.order_by:
                self.df = np.min(counts, axis=0) - 1
                rank = solution.rank - _nested_rank(design, self.nested)
                scale = (n - 1) / (n - rank) * (self.df + 1) / self.df
        self._scale = np.where(fitted & (self.df > 0), scale, np.nan)
        if design.frame.rows is None and fitted.any() and (self.df < 1).all():
            raise _one_cluster(call, int(np.argmin(np.max(counts, axis=1))))

    def add_levels(self, codes: Codes, count: int) -> None:
        """Prepare for influences that have `effects`, at these (factors, rows)."""
        for part in self._parts:
            part.add_levels(codes, count)

    def variances(self, influence: Influence) -> tuple[Floats, Flags]:
        """Give each estimate's variance, and flag those that two ways made negative.

        These get the larger one-way variance, as MacKinnon, Nielsen and Webb advise.
        """
        parts = [p.meat(influence, self._lags, full=False) for p in self._parts]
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
            whitened = root @ np.where(tested, estimates, 0)[:, :, None]
            squares = (whitened**2).sum(axis=(1, 2))
            return np.where(definite, squares / self._scale, np.nan)

        parts = [p.meat(influence, self._lags, full=True) for p in self._parts]
        one_way = np.fmin.reduce([statistic(part) for part in parts[:2]])
        if len(parts) == 1:
            return one_way, np.zeros(len(one_way), bool)
        two_way = statistic(parts[0] + parts[1] - parts[2])
        replaced = np.isnan(two_way) & ~np.isnan(one_way)
        return np.where(replaced, one_way, two_way), replaced


def _scores(
    call: TableSpec, design: Design, solution: Solution, used: Flags
) -> list[Scores]:
    """Sum by each set of clusters. Two ways take their intersection as a third."""
    frame, spec = design.frame, call.spec
    [residuals] = Slopes.of(solution, len(spec.on)).apply(design.sample)
    weights = None if frame.weights is None else window(frame.weights)
    if spec.cluster:
        found = clusters.clusterings(frame, used)
    else:
        found = [
            (clusters.times if spec.order_by else clusters.single_rows)(frame, used)
        ]
    if call.vcov == "hc3":
        weights = np.ones(len(used)) if weights is None else weights
        return [JackknifeScores(design, solution, found[0], residuals, weights)]
    if weights is not None:
        np.multiply(residuals, weights, out=residuals, where=used)
    return [Scores(design, solution.origin, part, residuals) for part in found]


def _nested_rank(design: Design, nested: Flags) -> Ints:
    """Count the nested factors' degrees of freedom, but for the constant among them."""
    rank = np.zeros(len(nested), np.int64)
    for factors, groups in clusters.patterns(nested):
        if factors and design.fixed_effects:
            rank[groups] = design.fixed_effects.subset(factors).rank[groups] - 1
    return rank


def _one_cluster(call: TableSpec, place: int) -> ValueError:
    spec = call.spec
    arg = "cluster" if spec.cluster else "order_by"
    names = spec.cluster[place : place + 1] or spec.order_by
    where = "each group's rows" if spec.by else "the rows of the fit"
    return spec.check.error(
        f"`{arg}` names {quoted(names)}, which has one value in {where}. "
        "Standard errors need at least two, and are reliable only with dozens."
    )
