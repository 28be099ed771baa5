"""The exponentially weighted mean, as a recurrence on the mean and its total weight.

Each new mean is a blend of the old one and the value, so nothing can overflow, and a
mean outlives a gap in which its weight underflows to 0.
"""

from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel

EMPTY = (0.0, 0.0, 0.0, np.nan)
"""The state of a series with no rows. Streams store these fields, in this order.

They are the mean; its total weight; the values seen, up to `min_samples`; and the
result before the latest time.
"""


class Decay(NamedTuple):
    """How old values fade. The half-life is in rows, or in ticks if there are times."""

    half_life: float
    min_samples: float
    closed_left: bool


@no_alloc_kernel.fused
def exponential_means(
    values: Floats,
    weights: Floats | None,
    times: Ints | None,
    starts: Ints,
    own: int,
    decay: Decay,
    states: Floats,
    out: Floats,
) -> bool:
    """Write the means from the place `own` on, and advance each series' state.

    A row whose weight is 0, or whose value or weight is not finite, is passed over.
    Too few values give NaN. Say whether all values, weights and results are finite.
    """
    known_gap, known_factor = np.uint64(1), np.exp2(-1 / decay.half_life)
    regular = True
    for series in range(len(starts) - 1):
        start, state = starts[series], states[series]
        first, stop = max(start, own), min(starts[series + 1], own + len(out))
        mean, total, count, before = state[0], state[1], state[2], state[3]
        result = mean if count >= decay.min_samples else np.nan
        for index in range(first, stop):
            place, factor = np.uint64(index), 1.0
            if index > start and (times is None or times[place] != times[index - 1]):
                if times is not None:
                    gap = np.uint64(times[place]) - np.uint64(times[index - 1])
                    if gap != known_gap:
                        known_gap = gap
                        known_factor = np.exp2(-float(gap) / decay.half_life)
                factor, before = known_factor, result
            value, weight = values[place], 1.0 if weights is None else weights[place]
            if abs(value) < np.inf and 0 < weight < np.inf:
                old, total = total, total * factor + weight
                kept = old / total * factor
                result = mean = mean * kept + value * (1 - kept)
                if count < decay.min_samples:
                    count, regular = count + 1, False
                    result = mean if count >= decay.min_samples else np.nan
            else:
                total, regular = factor * total, False
            out[np.uint64(index - own)] = before if decay.closed_left else result
        state[0], state[1], state[2], state[3] = mean, total, count, before
        if times is not None and not decay.closed_left:
            for index in range(stop - 1, first, -1):
                if times[np.uint64(index)] == times[np.uint64(index - 1)]:
                    out[np.uint64(index - 1 - own)] = out[np.uint64(index - own)]
    return regular and not decay.closed_left
