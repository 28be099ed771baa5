"""The sums of iteratively reweighted least squares (IRLS) for a logistic regression."""

from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import kernel, non_literal, single_use
from tidyverbs.networks.kernels import activations, gemm, tiles

NEGLIGIBLE = 1e-12
"""A wrong class that is less likely than this adds nothing to the information."""

_FLOOR = 1e-8
"""The true class counts as at least this likely, so a misfit row keeps a curvature."""


class Derivatives(NamedTuple):
    """What `add_derivatives` adds to."""

    gradient: Floats
    grams: Floats
    """For each pair of classes a > b, the flat lower triangle of X' diag(pa pb) X.

    It is empty if only the gradient is wanted.
    """


@kernel
def add_derivatives(
    weights: Floats,
    addresses: Ints,
    scales: Floats,
    start: int,
    stop: int,
    codes: Codes,
    whitener: Floats,
    out: Derivatives,
) -> float:
    """Give the rows' summed cross-entropy, and add its first and second derivatives.

    A `whitener` that is not empty is the transposed inverse Cholesky factor of the
    information, for two classes. Each row then also counts half its leverage in either
    class, which gives Firth's adjusted score and leaves the loss as it is.
    """
    lines = len(addresses) + 1
    units = len(weights) // lines
    classes = max(units, 2)
    room = tiles.new_tile(2 * lines + 3 * classes + 3, stop - start)
    tile, spare, rest = room[:lines], room[lines : 2 * lines], room[2 * lines :]
    scores, shares = rest[:classes], rest[classes : 2 * classes]
    clipped, tops, totals, counts = rest[2 * classes : -3], rest[-3], rest[-2], rest[-1]
    loss, width, panel = 0.0, room.shape[1], np.empty(gemm.PANEL_SIZE)
    for first in range(start, stop, width):
        rows = min(width, stop - first)
        tiles.read(addresses, scales, first, rows, tile)
        for r in range(width):
            scores[0, r], counts[r] = 0.0, 1.0
        gemm.weighted_sums(weights, units, non_literal(1), tile, scores[-units:], panel)
        activations.softmax(scores, tops, totals, shares)
        truths = codes[first : first + rows]
        if len(out.grams):
            _clip(shares, truths, clipped)
        loss += activations.cross_entropy(scores, tops, totals, shares, truths)
        if len(whitener):
            gemm.weighted_sums(whitener, lines, non_literal(1), tile, spare, panel)
            _add_leverages(spare, clipped, counts, shares[1])
        gemm.add_products(tile, shares[-units:], out.gradient, non_literal(0))
        if len(out.grams):
            _add_grams(tile, clipped, counts, tops, spare, out.grams)
    return loss


@single_use
def _clip(shares: Floats, truths: Codes, out: Floats) -> None:
    for k in range(len(shares)):
        for r in range(shares.shape[1]):
            out[k, r] = 0.0 if shares[k, r] < NEGLIGIBLE else shares[k, r]
    for r in range(len(truths)):
        out[np.uint32(truths[r]), r] = max(shares[np.uint32(truths[r]), r], _FLOOR)


@single_use
def _add_leverages(
    whitened: Floats, shares: Floats, counts: Floats, errors: Floats
) -> None:
    """Add each row's leverage h to its count, and h (p - 1/2) to its error."""
    for i in range(len(whitened)):
        for r in range(len(counts)):
            part = shares[0, r] * shares[1, r] * whitened[i, r] * whitened[i, r]
            counts[r] += part
            errors[r] += part * (shares[1, r] - 0.5)


@single_use
def _add_grams(
    tile: Floats,
    shares: Floats,
    counts: Floats,
    variances: Floats,
    weighted: Floats,
    grams: Floats,
) -> None:
    pair = 0
    for a in range(len(shares)):
        for b in range(a):
            for r in range(len(counts)):
                variances[r] = shares[a, r] * shares[b, r] * counts[r]
            for i in range(len(tile)):
                for r in range(len(counts)):
                    weighted[i, r] = tile[i, r] * variances[r]
            gemm.add_products(tile, weighted, grams[pair], non_literal(1))
            pair += 1
