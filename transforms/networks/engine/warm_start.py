"""Warm starts for Newton's method: a sample's optimum, or one-shot averaging.

From zero, a long table takes about six passes. From a sample's optimum it takes two,
and from the mean of its chunks' own optima, one. A start changes no result.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.networks.engine.dataset import Chunk, Dataset, Reduce
from tidyverbs.networks.engine.fit import Fit
from tidyverbs.networks.engine.network import Network
from tidyverbs.networks.engine.newton import FEW_COEFFICIENTS, MANY_ROWS, newton
from tidyverbs.networks.engine.scaling import Scaling, chosen_scaling
from tidyverbs.networks.engine.spec import TrainingSpec

MIN_CHUNK_ROWS = 5_000
"""A shorter chunk's optimum is too biased to be worth averaging."""


def surveyed(spec: TrainingSpec, reduce: Reduce) -> Dataset:
    """Gather remote chunks' classes, moments, sample and mean optimum, in one pass."""

    def summarise(chunk: Chunk) -> tuple[Chunk, Floats]:
        return chunk.sample(), _weighted_optimum(spec, chunk)

    def merge(
        one: tuple[Chunk, Floats], other: tuple[Chunk, Floats]
    ) -> tuple[Chunk, Floats]:
        sample = one[0].merge_samples(other[0])
        if len(sample.classes) > 1:  # refuse an id before all its values are gathered
            spec.sizes(sample.classes)
        # A chunk that lacks a class has fewer weights, and one with no optimum none.
        fewer, more = sorted([one[1], other[1]], key=len)
        return sample, more + fewer if len(more) == len(fewer) else more

    sample, sums = reduce(summarise, merge)
    return Dataset(sample, reduce, sums[1:] / sums[0] if len(sums) else None)


def warm_start(spec: TrainingSpec, dataset: Dataset, fit: Fit) -> None:
    """Move the fit of a long table near to its optimum, if that can be guessed."""
    if dataset.rows < MANY_ROWS or dataset.coefficients > FEW_COEFFICIENTS:
        return
    sample = Dataset(dataset.local.sample())
    if not (start := _finite_optimum(spec, sample, fit.scaling)):
        return
    fit.network, fit.scaling = start.network, start.scaling
    count = len(fit.network.weights)
    if dataset.mean_optimum is not None and len(dataset.mean_optimum) == count:
        mean = fit.scaling.unfolded(Network(fit.network.sizes, dataset.mean_optimum))
        own, other = (sample.mean_loss(n, fit.scaling) for n in (fit.network, mean))
        # At the true optimum the excess is half a chi-square, of `count` degrees.
        if (other - own) * sample.rows < count + 10:
            fit.network = mean


def _weighted_optimum(spec: TrainingSpec, chunk: Chunk) -> Floats:
    """Give 1 and a chunk's best raw weights, all times its rows; or else nothing."""
    rows = Dataset(chunk)
    is_wanted = spec.seeks_optimum and spec.optimizer in ("auto", "newton")
    is_cheap = 0 < rows.coefficients <= FEW_COEFFICIENTS
    if is_wanted and is_cheap and rows.rows >= MIN_CHUNK_ROWS:
        scaling = chosen_scaling(spec, chunk.moments)
        if fit := _finite_optimum(spec, rows, scaling):
            raw = fit.scaling.folded_into(fit.network)
            return np.append(rows.rows, rows.rows * raw.weights)
    return np.empty(0)


def _finite_optimum(spec: TrainingSpec, rows: Dataset, scaling: Scaling) -> Fit | None:
    fit = Fit(Network(spec.sizes(rows.local.classes)), scaling)
    infinite = newton(spec._replace(epochs=20, tolerance=1.0), rows, fit)
    return fit if fit.has_converged and not infinite.any() else None
