"""The forward pass and back-propagation of a multilayer perceptron, tile by tile.

A network's tile has a line for each input and hidden unit, with a line of ones after
each layer, and then the classes' scores.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import inner, kernel, non_literal
from tidyverbs.networks.kernels import activations, gemm, tiles


@kernel
def predict(
    sizes: Ints,
    weights: Floats,
    addresses: Ints,
    scales: Floats,
    start: int,
    stop: int,
    out: Floats,
    winners: Codes,
) -> None:
    """Write each class's probability to a line of `out`, and the likeliest or -1."""
    tile = tiles.new_tile(_lines(sizes), stop - start)
    scores, results = tile[-len(out) :], tiles.new_tile(len(out) + 2, stop - start)
    tops, totals, shares = results[0], results[1], results[2:]
    panel = np.empty(gemm.PANEL_SIZE)
    for first in range(start, stop, tile.shape[1]):
        rows = min(tile.shape[1], stop - first)
        tiles.read(addresses, scales, first, rows, tile)
        _forward(sizes, weights, tile, panel)
        activations.softmax(scores, tops, totals, shares)
        best = winners[first:]
        for r in range(rows):
            best[r] = -1
        for k in range(len(out) - 1, -1, -1):
            line = out[k, first:]
            for r in range(rows):
                line[r] = shares[k, r]
                is_top = (scores[k, r] == tops[r]) & (totals[r] > 0)  # not if NaN
                best[r] = k if is_top else best[r]


@kernel
def add_gradient(
    sizes: Ints,
    weights: Floats,
    addresses: Ints,
    scales: Floats,
    start: int,
    stop: int,
    codes: Codes,
    gradient: Floats,
) -> float:
    """Give the rows' summed cross-entropy, and add its slopes to `gradient`."""
    loss, classes = 0.0, max(sizes[-1], 2)
    tile = tiles.new_tile(_lines(sizes), stop - start)
    scores, results = tile[-classes:], tiles.new_tile(classes + 2, stop - start)
    tops, totals, shares = results[0], results[1], results[2:]
    panel = np.empty(gemm.PANEL_SIZE)
    spare = tiles.new_tile(len(tile) - sizes[0], stop - start)
    for first in range(start, stop, tile.shape[1]):
        rows = min(tile.shape[1], stop - first)
        tiles.read(addresses, scales, first, rows, tile)
        _forward(sizes, weights, tile, panel)
        activations.softmax(scores, tops, totals, shares)
        truths = codes[first : first + rows]
        loss += activations.cross_entropy(scores, tops, totals, shares, truths)

        errors, line, at = shares[-sizes[-1] :], len(tile) - classes, len(weights)
        for depth in range(len(sizes) - 2, -1, -1):
            count, units = sizes[depth], sizes[depth + 1]
            line, at = line - count - 1, at - (count + 1) * units
            inputs = tile[line : line + count + 1]
            gemm.add_products(inputs, errors, gradient[at:], non_literal(0))
            if depth:
                back, layer = spare[:count], weights[at:]
                gemm.weighted_sums(layer, non_literal(1), units, errors, back, panel)
                errors = tile[line : line + count]
                activations.tanh_backward(back, errors)
    return loss


@inner
def _lines(sizes: Ints) -> int:
    lines: int = max(sizes[-1], 2)
    for depth in range(len(sizes) - 1):
        lines += sizes[depth] + 1
    return lines


@inner
def _forward(sizes: Ints, weights: Floats, tile: Floats, panel: Floats) -> None:
    """Fill a tile from its inputs. A single output is scored against a line of 0."""
    line = at = 0
    for depth in range(len(sizes) - 1):
        count, units = sizes[depth] + 1, sizes[depth + 1]
        inputs, line = tile[line : line + count], line + count
        is_hidden = depth + 2 < len(sizes)
        sums = tile[line : line + units] if is_hidden else tile[-units:]
        for r in range(tile.shape[1]):
            tile[line + units * is_hidden, r] = is_hidden
        gemm.weighted_sums(weights[at:], units, non_literal(1), inputs, sums, panel)
        if is_hidden:
            activations.tanh(sums, tile[-1])  # the scores' line is yet to be written
        at += count * units
