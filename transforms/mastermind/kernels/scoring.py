"""Mastermind's scores by bitboards: two population counts for a pair of codes.

Each colour has a field of one bit for each peg. A code's first word marks where the
colour stands: bits shared with another code are black pegs. Its second word marks how
often, filling the field from the bottom: shared bits are matches, duplicates and all.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.kernels.intrinsics import popcount
from tidyverbs.core.kernels.jit import inlined, kernel

Bits: TypeAlias = NDArray[np.int64]
"""A row of two words for each code."""

WORD = 64
BATCH = 128
"""Guesses measured side by side, so that no count waits for the one before."""
ONE_BIT = 2**36
"""Entropy is summed in whole parts of a bit, so that equal entropies tie exactly."""

POSSIBLE, WORST, PARTS, GAIN = range(4)
"""The rows of `partitions`: whether a guess can win, its largest part, its number of
parts, and the information gained over all secrets."""


@kernel
def to_bits(symbols: NDArray[np.uint8], colors: Ints) -> Bits:
    """Encode rows of symbols. One whose entry in `colors` is -1 matches nothing."""
    count, pegs = symbols.shape
    bits = np.empty((count, 2), np.int64)
    field = -1 if pegs == WORD else (1 << pegs) - 1
    for row in range(count):
        places = counts = 0
        for peg in range(pegs):
            color = colors[symbols[row, peg]]
            if color >= 0:
                shift = color * pegs
                places |= 1 << (shift + peg)
                counts |= ((counts << 1) | (1 << shift)) & (field << shift)
        bits[row, 0], bits[row, 1] = places, counts
    return bits


@inlined
def _answer(places: int, counts: int, codes: Bits, row: int, pegs: int) -> int:
    black: int = popcount(places & codes[row, 0])
    matches: int = popcount(counts & codes[row, 1])
    return black * (pegs + 1) + matches


@kernel
def answers(guess: Ints, secrets: Bits, pegs: int) -> Ints:
    """Give each secret's answer to one guess, as `black * (pegs + 1) + matches`."""
    result = np.empty(len(secrets), np.int64)
    for row in range(len(secrets)):
        result[row] = _answer(guess[0], guess[1], secrets, row, pegs)
    return result


@kernel
def partitions(guesses: Bits, secrets: Bits, pegs: int, logs: Ints) -> Ints:
    """Measure the parts into which each guess's answers split the secrets."""
    result = np.zeros((4, len(guesses)), np.int64)
    sizes = np.zeros(((pegs + 1) ** 2, BATCH), np.uint32)
    for start in range(0, len(guesses), BATCH):
        batch = guesses[start : start + BATCH]
        for row in range(len(secrets)):
            places, counts = secrets[row, 0], secrets[row, 1]
            for i in range(len(batch)):
                sizes[np.uint64(_answer(places, counts, batch, i, pegs)), i] += 1
        wins, worst = result[POSSIBLE, start:], result[WORST, start:]
        parts, gain = result[PARTS, start:], result[GAIN, start:]
        for i in range(len(batch)):
            wins[i], gain[i] = sizes[-1, i], len(secrets) * logs[len(secrets)]
        for black in range(pegs + 1):
            for matches in range(black, pegs + 1):
                part = sizes[black * (pegs + 1) + matches]
                for i in range(len(batch)):
                    worst[i] = max(worst[i], part[i])
                    parts[i] += part[i] > 0
                for i in range(len(batch)):
                    gain[i] -= part[i] * logs[part[i]]
                    part[i] = 0
    return result


@kernel
def logarithms(top: int) -> Ints:
    """Tabulate log2 in parts of `ONE_BIT`, with log(ab) exactly log(a) + log(b)."""
    logs = np.zeros(top + 1, np.int64)
    for a in range(2, top + 1):
        if not logs[a]:  # a prime
            logs[a] = int(math.log2(a) * ONE_BIT + 0.5)
        for b in range(2, min(a, top // a) + 1):
            logs[a * b] = logs[a] + logs[b]
    return logs
