"""Vectorised tanh, softmax and cross-entropy, by range reduction.

Their sums keep their order, so a row's result does not depend on where the row stands.
"""

import math

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.networks.kernels.gemm import Lines

_EXP_SERIES = tuple(
    (1 / math.factorial(n), 1 / math.factorial(n + 1)) for n in range(12, -1, -2)
)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52
"""Adding this leaves the nearest integer in a float's last bits."""


@inlined.fused
def _nearest_power(x: float, extra: int) -> tuple[float, float]:
    """Give the whole number n nearest to x, and 2**(n + extra)."""
    rounded = np.float64(x + _ROUNDER)
    bits = np.int64((rounded.view(np.int64) + 1023 + extra) << 52)
    return rounded - _ROUNDER, bits.view(np.float64)


@inner.fused
def tanh(values: Lines, powers: Floats) -> None:
    """Replace each value by its tanh, to a few units in the last place.

    The C library's tanh cannot be vectorised. Here x = y + n log(2) / 2, and tanh(y)
    from Lambert's continued fraction is p / q. So exp(2x) is 2**n (q + p) / (q - p).
    Two short loops overlap their rounds better than one; `powers` is a spare line.
    """
    for j in range(values.shape[0]):
        for r in range(values.shape[1]):
            x = values[j, r]
            x = 20.0 if x > 20 else x  # tanh(20) is 1.0
            x = -20.0 if x < -20 else x
            n, powers[r] = _nearest_power(x * (2 / math.log(2)), 0)
            values[j, r] = x - n * (math.log(2) / 2)
        for r in range(values.shape[1]):
            y, power = values[j, r], powers[r]
            s = y * y
            p, q = y * (10395 + s * (1260 + s * 21)), 10395 + s * (4725 + s * (210 + s))
            above, below = q + p, q - p
            values[j, r] = ((power - 1) * above + 2 * p) / (power * above + below)


@inner
def tanh_backward(errors: Lines, values: Lines) -> None:
    """Replace each value of a tanh by its slope times the error in it."""
    for j in range(values.shape[0]):
        for r in range(values.shape[1]):
            values[j, r] = errors[j, r] * (1 - values[j, r] * values[j, r])


@inlined.fused
def _exp(x: float) -> float:
    """Give exp(x) for x up to 0, as 2**n times a short series: this too vectorises."""
    x = -746.0 if x < -746 else x  # exp(-746) is 0.0
    # By way of 2**(n + 64), which is never subnormal.
    n, power = _nearest_power(x * (1 / math.log(2)), 64)
    x, even, odd = x - n * _LN2_HIGH - n * _LN2_LOW, 0.0, 0.0
    for a, b in _EXP_SERIES:  # two chains of products take half as long as one
        even, odd = even * (x * x) + a, odd * (x * x) + b
    return (even + x * odd) * power * 2.0**-64


@inner.fused
def softmax(scores: Lines, tops: Floats, totals: Floats, shares: Floats) -> None:
    """Write each row's top score, its total of exp(score - top), and their shares."""
    if len(scores) == 2:  # the top class needs no exp
        for r in range(len(tops)):
            first, second = scores[0, r], scores[1, r]
            tops[r] = second if second > first else first
            totals[r] = _exp(-abs(second - first))
        for r in range(len(tops)):
            odds, is_second = totals[r], scores[1, r] > scores[0, r]
            totals[r], share = 1 + odds, 1 / (1 + odds)
            shares[0, r] = odds * share if is_second else share
            shares[1, r] = share if is_second else odds * share
        return
    for r in range(len(tops)):
        tops[r], totals[r] = -np.inf, 0.0
    for k in range(len(scores)):
        for r in range(len(tops)):
            tops[r] = scores[k, r] if scores[k, r] > tops[r] else tops[r]
    for k in range(len(scores)):
        for r in range(len(tops)):
            shares[k, r] = _exp(scores[k, r] - tops[r])
            totals[r] += shares[k, r]
    for k in range(len(scores)):
        for r in range(len(tops)):
            shares[k, r] /= totals[r]


@inner
def cross_entropy(
    scores: Lines, tops: Floats, totals: Floats, shares: Floats, codes: Codes
) -> float:
    """Give the summed loss, and turn `shares` into its slope in each score."""
    loss, product = 0.0, 1.0
    for r in range(len(codes)):
        # Not by way of the true class's share, which can underflow.
        loss += tops[r] - scores[np.uint32(codes[r]), r]
        shares[np.uint32(codes[r]), r] -= 1
        product *= totals[r]
        if product > 1e100:  # one logarithm serves many rows
            loss, product = loss + math.log(product), 1.0
    for r in range(len(codes), len(tops)):
        for k in range(len(shares)):
            shares[k, r] = 0.0
    return loss + math.log(product)
