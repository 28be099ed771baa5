"""The Fisher-Yates shuffle, with Lemire's unbiased integers."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.kernels.jit import kernel
from tidyverbs.small.kernels.lehmer import PERIOD

Rows: TypeAlias = NDArray[np.uint32]


@kernel
def swap(rows: Rows, ends: Ints, at: int, draws: Ints) -> int:
    """Swap each row from `at` with one of the rest of its group; give the next `at`."""
    group = 0
    for draw in draws:
        if at == ends[group]:
            group += 1
        choices = ends[group] - at
        step, rest = divmod(draw * choices, PERIOD)
        # Lemire's rejection: drop the few draws that would favour some choices.
        if draw < PERIOD and (rest >= choices or rest >= PERIOD % choices):
            rows[at], rows[at + step] = rows[at + step], rows[at]
            at += 1
    return at
