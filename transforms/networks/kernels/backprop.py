"""The forward pass and back-propagation of a multilayer perceptron, tile by tile."""

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import inner, no_alloc_kernel, non_literal
from tidyverbs.networks.kernels import activations, gemm, tiles
from tidyverbs.networks.kernels.tiles import Source, Tile


@no_alloc_kernel
def predict(
    sizes: Ints,
    weights: Floats,
    source: Source,
    start: int,
    stop: int,
    tile: Tile,
    out: Floats,
    winners: Codes,
) -> None:
    """Write each class's probability to a line of `out`, and the likeliest or -1."""
    values, scores, shares, tops, totals, _, _ = tile
    for first in range(start, stop, len(tops)):
        rows = min(len(tops), stop - first)
        if len(weights) == sizes[0] + 1:  # a single unit uses each value only once
            tiles.read_sum(source, first, rows, weights, scores[1])
        else:
            tiles.read(source, first, rows, values)
            _forward(sizes, weights, tile)
        activations.softmax(scores, tops, totals, shares)
        best = winners[first:]
        for r in range(rows):
            best[r] = -1
        for k in range(len(out) - 1, -1, -1):
            line, score, share = out[k, first:], scores[k], shares[k]
            for r in range(rows):
                line[r] = share[r]
                is_top = (score[r] == tops[r]) & (totals[r] > 0)  # not if NaN
                best[r] = k if is_top else best[r]


@no_alloc_kernel
def add_gradient(
    sizes: Ints,
    weights: Floats,
    source: Source,
    start: int,
    stop: int,
    codes: Codes,
    tile: Tile,
    gradient: Floats,
) -> float:
    """Give the rows' summed cross-entropy, and add its slopes to any `gradient`.

    The tile needs a spare line for each unit of the largest hidden layer.
    """
    values, scores, shares, tops, totals, spare, panel = tile
    loss = 0.0
    for first in range(start, stop, len(tops)):
        rows = min(len(tops), stop - first)
        tiles.read(source, first, rows, values)
        _forward(sizes, weights, tile)
        activations.softmax(scores, tops, totals, shares)
        truths = codes[first : first + rows]
        loss += activations.cross_entropy(scores, tops, totals, shares, truths)
        if not len(gradient):
            continue

        errors, slopes = scores[-sizes[-1] :], shares[-sizes[-1] :]
        for k in range(len(errors)):  # in the tile's type
            for r in range(len(tops)):
                errors[k, r] = slopes[k, r]
        line, at = len(values), len(weights)
        for depth in range(len(sizes) - 2, -1, -1):
            count, units = sizes[depth], sizes[depth + 1]
            line, at = line - count - 1, at - (count + 1) * units
            inputs = values[line : line + count + 1]
            gemm.add_products(inputs, errors, gradient[at:], non_literal(0))
            if depth:
                back, layer = spare[:count], weights[at:]
                gemm.weighted_sums(layer, non_literal(1), units, errors, back, panel)
                errors = values[line : line + count]
                activations.tanh_backward(back, errors)
    return loss


@inner
def _forward(sizes: Ints, weights: Floats, tile: Tile) -> None:
    """Fill a tile from its inputs, up to the classes' scores."""
    values, scores, _, tops, _, _, panel = tile
    line = at = 0
    for depth in range(len(sizes) - 1):
        count, units = sizes[depth] + 1, sizes[depth + 1]
        inputs, line = values[line : line + count], line + count
        is_hidden = depth + 2 < len(sizes)
        sums = values[line : line + units] if is_hidden else scores[-units:]
        gemm.weighted_sums(weights[at:], units, non_literal(1), inputs, sums, panel)
        if is_hidden:
            activations.tanh(sums, tops)  # which is yet to be written
        at += count * units
