"""Standardisation of features for training, folded back into the weights."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Flags, Floats
from tidyverbs.core.threads import in_blocks
from tidyverbs.networks.engine.cholesky import Cholesky, symmetric
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.engine.network import Network, block_count
from tidyverbs.networks.engine.spec import TrainingSpec
from tidyverbs.networks.kernels.moments import add_moments
from tidyverbs.networks.kernels.tiles import ThreadTiles

MAX_DECORRELATED = 1_000
"""Past this many features, decorrelating each step would cost more than it saves."""

_REDUNDANT = 1e-12
"""A feature is redundant if errors this small in the correlations can make it so."""


class Moments(NamedTuple):
    """A summary of some rows, which merges with that of other rows."""

    rows: int
    mean: Floats
    scatter: Floats
    """Each feature's sum of squares about its mean; as a matrix, the products too."""
    low: Floats
    high: Floats

    @np.errstate(all="ignore")
    def merge(self, other: "Moments") -> "Moments":
        """Summarise the rows of both."""
        rows, gap = self.rows + other.rows, other.mean - self.mean
        share = other.rows / rows
        between = np.outer(gap, gap) if self.scatter.ndim == 2 else gap * gap
        scatter = self.scatter + other.scatter + between * (self.rows * share)
        ends = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(rows, self.mean + gap * share, scatter, *ends)


def moments(table: FeatureColumns, *, products: bool) -> Moments:
    """Summarise columns of one or more rows, with `products` to decorrelate them."""
    features = len(table)
    products = products and features <= MAX_DECORRELATED
    # Each block's summary is kept until the end, so it must be the smaller of the two.
    most = max(400_000 // features, 2 * features if products else 100)
    cost = features * (16 + products * features)
    block = math.ceil(table.rows / block_count(table.rows, most, cost))
    tiles = ThreadTiles((features, 1), block)

    @np.errstate(all="ignore")
    def of_block(start: int, stop: int) -> Moments:
        # Measured from a row of its own, a constant is exactly 0 and offsets vanish.
        origin, count = table.gather(np.array([start]))[:, 0], stop - start
        source = table.scaled(np.array([origin, np.ones(features)]))
        out, lower = np.zeros((4, features)), np.zeros((features * products, features))
        add_moments(source, start, stop, tiles.own.values, out, lower.ravel())
        sums, mean = out[0], out[0] / count
        if products:
            scatter = symmetric(lower) - np.outer(sums, mean)
        else:
            scatter = out[1] - sums * mean
        return Moments(count, origin + mean, scatter, *(origin + out[2:]))

    return functools.reduce(Moments.merge, in_blocks(of_block, table.rows, block))


class Scaling(NamedTuple):
    """Training sees `(feature - center) * factor`."""

    center: Floats
    factor: Floats
    decorrelation: Cholesky | None = None
    """A logistic regression's Hessian at zero weights, up to a multiple."""

    @property
    def scales(self) -> Floats:
        """Give the centres and the factors as kernels take them."""
        return np.array([self.center, self.factor])

    def reach(self, summary: Moments) -> float:
        """Give the size of the largest scaled value."""
        ends = np.array([summary.low, summary.high])
        return float(np.abs((ends - self.center) * self.factor).max())

    def penalties(self, spec: TrainingSpec) -> Floats:
        """Give the `l2` of each scaled feature. Unless `scale`, it is in raw units."""
        return spec.l2 * (np.ones(len(self.factor)) if spec.scale else self.factor**2)

    def independent(self) -> Flags:
        """Flag the features neither constant nor, unpenalised, set by earlier ones."""
        assert self.decorrelation
        return self.decorrelation.kept

    def folded_into(self, network: Network) -> Network:
        """Give the network that does to raw features what this does to scaled ones."""
        raw = Network(network.sizes, network.weights.copy())
        weights, biases = raw.layers[0][:-1], raw.layers[0][-1]
        weights *= self.factor[:, None]
        biases -= (weights * self.center[:, None]).sum(axis=0)
        return raw

    def unfolded(self, raw: Network) -> Network:
        """Give the network that `folded_into` would turn into `raw`."""
        inverse = 1 / np.where(self.factor > 0, self.factor, np.inf)
        return Scaling(-self.center * self.factor, inverse).folded_into(raw)


def chosen_scaling(spec: TrainingSpec, summary: Moments) -> Scaling:
    """Give the scaling that `scale` asks for.

    With no hidden layer and no fixed rate only the optimum matters, not the path to it.
    Features are then standardised in any case, and `scale` decides what is penalised.
    """
    if not spec.scale and (spec.hidden or spec.learning_rate):
        return Scaling(np.zeros(len(summary.mean)), np.ones(len(summary.mean)))
    scaling = _standardised(spec.check, spec.features, summary)
    if summary.scatter.ndim == 1:
        return scaling
    factor = scaling.factor
    hessian = summary.scatter / summary.rows * factor * factor[:, None]
    hessian[np.diag_indices_from(hessian)] += 4 * scaling.penalties(spec)
    return scaling._replace(decorrelation=Cholesky(hessian, _REDUNDANT))


def _standardised(check: Checks, names: Sequence[str], summary: Moments) -> Scaling:
    """Scale to mean 0 and variance 1. A constant feature becomes 0."""
    products = summary.scatter.ndim == 2
    variance = (
        np.diag(summary.scatter) if products else summary.scatter
    ) / summary.rows
    if not np.isfinite(variance).all():
        name = names[int(np.isfinite(variance).argmin())]
        raise check.error(
            f'in `features`, the variance of "{name}" overflows. Use a larger unit.'
        )
    return Scaling(summary.mean, np.where(variance > 1e-300, variance, np.inf) ** -0.5)


def robust_scaling(scaling: Scaling, features: FeatureColumns) -> Scaling:
    """Rescale each feature whose outliers dominate its variance by its quantiles.

    Tanh units saturate harmlessly on outliers, but never learn from so slight a spread.
    """
    # The quartiles of 64 random rows lie within the middle 95%, bar a chance of 1e-11.
    rows = np.random.default_rng(0).integers(features.rows, size=64)
    lower, upper = np.sort(features.gather(rows))[:, [16, 47]].T
    suspects = np.flatnonzero((upper - lower) * scaling.factor < 0.4)
    if not len(suspects):
        return scaling
    places = (np.array([0.025, 0.25, 0.5, 0.75, 0.975]) * features.rows).astype(int)
    low, lower, middle, upper, high = features.in_groups(
        lambda lines: np.sort(lines)[:, places], suspects, np.arange(features.rows)
    ).T
    center, factor = scaling.center.copy(), scaling.factor.copy()
    spread = (high - low) / 4  # for a normal feature, its standard deviation
    # A sparse feature has no bulk, and only its far values tell anything.
    chosen = (upper - lower > 1e-150) & (spread * factor[suspects] < 0.1)
    center[suspects[chosen]], factor[suspects[chosen]] = (
        middle[chosen],
        1 / spread[chosen],
    )
    return Scaling(center, factor)
