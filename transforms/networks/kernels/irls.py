"""The sums of iteratively reweighted least squares (IRLS) for a logistic regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.core.kernels.jit import no_alloc_kernel, non_literal, single_use
from tidyverbs.networks.kernels import activations, gemm, tiles
from tidyverbs.networks.kernels.gemm import Lines
from tidyverbs.networks.kernels.tiles import Source, Tile

NEGLIGIBLE = 1e-12
"""A wrong class that is less likely than this adds nothing to the information."""

_FLOOR = 1e-8
"""The true class counts as at least this likely, so a misfit row keeps a curvature."""


class Derivatives(NamedTuple):
    """What `add_derivatives` adds to. A part that is not wanted is empty."""

    gradient: Floats
    grams: Floats
    """For each pair of classes a > b, the flat lower triangle of X' diag(pa pb) X."""


def spare_lines(sizes: Sequence[int]) -> int:
    """Count the spare lines that the Gram matrices take in a tile."""
    return sizes[0] + max(sizes[1], 2) + 2


@no_alloc_kernel
def add_derivatives(
    weights: Floats,
    source: Source,
    start: int,
    stop: int,
    codes: Codes,
    tile: Tile,
    whitener: Floats,
    out: Derivatives,
) -> float:
    """Give the rows' summed cross-entropy, and add its first and second derivatives.

    A `whitener` that is not empty is the transposed inverse Cholesky factor of the
    information, for two classes. Each row then also counts half its leverage in either
    class, which gives Firth's adjusted score and leaves the loss as it is.
    """
    values, scores, shares, tops, totals, spare, panel = tile
    lines, width = values.shape
    units, one, loss = len(weights) // lines, non_literal(1), 0.0
    for first in range(start, stop, width):
        rows = min(width, stop - first)
        tiles.read(source, first, rows, values)
        gemm.weighted_sums(weights, units, one, values, scores[-units:], panel)
        activations.softmax(scores, tops, totals, shares)
        truths, clipped = codes[first : first + rows], spare[lines:-1]
        if len(out.grams):
            _clip(shares, truths, clipped)
        loss += activations.cross_entropy(scores, tops, totals, shares, truths)
        if len(out.grams):
            products, counts = spare[:lines], spare[-1]
            for r in range(width):
                counts[r] = 1.0
            if len(whitener):
                gemm.weighted_sums(whitener, lines, one, values, products, panel)
                _add_leverages(products, clipped, counts, shares[1])
            _add_grams(values, clipped, counts, tops, products, out.grams)
        if len(out.gradient):
            gemm.add_products(values, shares[-units:], out.gradient, non_literal(0))
    return loss


@single_use
def _clip(shares: Lines, truths: Codes, out: Lines) -> None:
    for k in range(len(shares)):
        for r in range(shares.shape[1]):
            out[k, r] = 0.0 if shares[k, r] < NEGLIGIBLE else shares[k, r]
    for r in range(len(truths)):
        out[np.uint32(truths[r]), r] = max(shares[np.uint32(truths[r]), r], _FLOOR)


@single_use
def _add_leverages(
    whitened: Lines, shares: Lines, counts: Lines, errors: Lines
) -> None:
    """Add each row's leverage h to its count, and h (p - 1/2) to its error."""
    for i in range(len(whitened)):
        for r in range(len(counts)):
            part = shares[0, r] * shares[1, r] * whitened[i, r] * whitened[i, r]
            counts[r] += part
            errors[r] += part * (shares[1, r] - 0.5)


@single_use
def _add_grams(
    values: Lines,
    shares: Lines,
    counts: Lines,
    variances: Lines,
    weighted: Lines,
    grams: Floats,
) -> None:
    pair = 0
    for a in range(len(shares)):
        for b in range(a):
            for r in range(len(counts)):
                variances[r] = shares[a, r] * shares[b, r] * counts[r]
            for i in range(len(values)):
                for r in range(len(counts)):
                    weighted[i, r] = values[i, r] * variances[r]
            gemm.add_products(values, weighted, grams[pair], non_literal(1))
            pair += 1
