"""Standardisation of features for training, folded back into the weights."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.threads import in_blocks
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.engine.network import Network
from tidyverbs.networks.engine.spec import TrainingSpec
from tidyverbs.networks.kernels.moments import add_moments
from tidyverbs.networks.kernels.steps import eliminate

MAX_DECORRELATED = 1_000
"""Past this many features, decorrelating each step would cost more than it saves."""

REDUNDANT = 1e-11
"""A feature with less than this share of its variance to itself adds nothing."""


class Moments(NamedTuple):
    """A summary of some rows, which merges with that of other rows."""

    rows: int
    mean: Floats
    scatter: Floats
    """Each feature's sum of squares about its mean; as a matrix, the products too."""

    @np.errstate(all="ignore")
    def merge(self, other: "Moments") -> "Moments":
        """Summarise the rows of both."""
        rows, gap = self.rows + other.rows, other.mean - self.mean
        share = other.rows / rows
        between = np.outer(gap, gap) if self.scatter.ndim == 2 else gap * gap
        scatter = self.scatter + other.scatter + between * (self.rows * share)
        return Moments(rows, self.mean + gap * share, scatter)


def moments(columns: Sequence[Floats], *, products: bool) -> Moments:
    """Summarise columns of one or more rows, with `products` to decorrelate them."""
    table, features = FeatureColumns(columns), len(columns)
    products = products and features <= MAX_DECORRELATED

    @np.errstate(all="ignore")
    def of_block(start: int, stop: int) -> Moments:
        # Measured from a row of its own, a constant is exactly 0 and offsets vanish.
        origin, count = table.gather(np.array([start]))[:, 0], stop - start
        out = np.zeros((features + 1 if products else 2, features))
        scales = np.array([origin, np.ones(features)])
        add_moments(table.addresses, scales, start, stop, out)
        sums, mean = out[-1], out[-1] / count
        scatter = out[:-1] - np.outer(sums, mean) if products else out[0] - sums * mean
        return Moments(count, origin + mean, scatter)

    # Each block's summary is kept until the end, so it must be the smaller of the two.
    block = max(400_000 // features, 2 * features if products else 100)
    blocks = in_blocks(of_block, table.rows, block)
    return functools.reduce(Moments.merge, blocks)


class Scaling(NamedTuple):
    """Training sees `(feature - center) * factor`."""

    center: Floats
    factor: Floats
    correlations: Floats | None = None
    penalty: Floats | float = 1.0
    """How many times `l2` falls on the weights of each scaled feature."""

    def folded_into(self, network: Network) -> Network:
        """Give the network that does to raw features what this does to scaled ones."""
        raw = Network(network.sizes, network.weights)
        weights, biases = raw.layers[0][:-1], raw.layers[0][-1]
        weights *= self.factor[:, None]
        biases -= (weights * self.center[:, None]).sum(axis=0)
        return raw


def chosen_scaling(spec: TrainingSpec, summary: Moments) -> Scaling:
    """Give the scaling that `scale` asks for.

    With no hidden layer and no fixed rate only the optimum matters, not the path to it.
    Features are then standardised in any case, and `scale` decides what is penalised.
    """
    if not spec.scale and (spec.hidden or spec.learning_rate):
        return Scaling(np.zeros(len(summary.mean)), np.ones(len(summary.mean)))
    scaling = standardised(spec.check, spec.features, summary)
    return scaling if spec.scale else scaling._replace(penalty=scaling.factor**2)


def standardised(check: Checks, names: Sequence[str], summary: Moments) -> Scaling:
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
    factor = np.where(variance > 1e-300, variance, np.inf) ** -0.5
    if not products:
        return Scaling(summary.mean, factor)
    correlations = summary.scatter / summary.rows * factor * factor[:, None]
    return Scaling(summary.mean, factor, correlations)


def robust_scaling(scaling: Scaling, columns: Sequence[Floats]) -> Scaling:
    """Rescale each feature whose outliers dominate its variance by its quantiles.

    Tanh units saturate harmlessly on outliers, but never learn from so slight a spread.
    """
    count = len(columns[0])
    rows = np.random.default_rng(0).choice(count, min(count, 500), replace=False)
    sample = np.sort(FeatureColumns(columns).gather(rows))
    places = np.array([0.025, 0.25, 0.5, 0.75, 0.975]) * len(rows)
    low, lower, middle, upper, high = sample[:, places.astype(int)].T
    spread = (high - low) / 4  # for a normal feature, its standard deviation
    has_bulk = upper - lower > 1e-150  # a sparse one has only its far values
    is_squeezed = has_bulk & (spread * scaling.factor < 0.1)
    return Scaling(
        np.where(is_squeezed, middle, scaling.center),
        np.divide(1, spread, out=scaling.factor.copy(), where=is_squeezed),
    )


def decorrelating_basis(correlations: Floats, l2: Floats) -> Floats:
    """Give as rows the mixes of features along which the loss curves about equally.

    This is the inverse of the Cholesky factor of the curvature at zero weights, by
    elimination, so that a redundant feature gets a row of zeros and is never moved.
    """
    size = len(correlations)
    table = np.hstack([correlations + np.diag(4 * l2), np.eye(size)])
    eliminate(table, REDUNDANT)
    return table[:, size:].copy()
