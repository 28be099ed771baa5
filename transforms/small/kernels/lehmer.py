"""Lehmer's multiplicative congruential generator, vectorised by jumping ahead."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, kernel

MULTIPLIER = 16_807
MODULUS = 2**31 - 1
PERIOD = MODULUS - 1

_RUN = 1024
_POWERS = np.array([pow(MULTIPLIER, i + 1, MODULUS) for i in range(_RUN)], np.uint32)


@inlined
def _after(state: int, step: int) -> int:
    """Give the state `step + 1` draws on: no draw waits for another, so SIMD works."""
    product = np.int64(np.uint32(state)) * np.int64(_POWERS[step])
    folded = (product & MODULUS) + (product >> 31)  # as 2**31 is 1, modulo MODULUS
    return int(folded - MODULUS if folded > MODULUS else folded)


@kernel
def fill_floats(values: Floats, state: int, low: float, high: float) -> None:
    """Scale the draws that follow `state` to `[low, high)`."""
    top = np.nextafter(high, low)  # rounding could otherwise reach `high`
    for start in range(0, len(values), _RUN):
        run = values[start : start + _RUN]
        for i in range(len(run)):
            share = np.int32(_after(state, i)) / MODULUS
            run[i] = min(low + (high - low) * share, top)
        state = _after(state, _RUN - 1)


@kernel
def fill_integers(values: Ints, state: int, low: int, high: int) -> None:
    """Do the same in exact integer arithmetic."""
    for start in range(0, len(values), _RUN):
        run = values[start : start + _RUN]
        for i in range(len(run)):
            scaled = np.int64(np.uint32(high - low)) * np.uint32(_after(state, i))
            run[i] = low + ((scaled + (scaled >> 31) + 1) >> 31)  # scaled // MODULUS
        state = _after(state, _RUN - 1)
