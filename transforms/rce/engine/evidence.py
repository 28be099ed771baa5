"""From hits to confidence, by additive smoothing.

A few imaginary hits, shared evenly by the classes, join every row's own. So one hit
counts for less than 200, and a row with none favours no class.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.core.threads import in_blocks
from tidyverbs.rce.engine.search import Hits
from tidyverbs.rce.kernels.counts import AMBIGUOUS, MISSING, UNKNOWN

COUNTED_PRIOR = 1.0
SOFT_PRIOR = 0.2
"""Less than a counted hit, as nearly every soft hit is."""
TIE = 1e-12
"""Sums of weights that differ by less than this share differ only by rounding."""
_TIE_BREAK = 1e-6


class Ranking(NamedTuple):
    """The two classes with the most hits."""

    leaders: Codes
    first: Floats
    second: Floats
    total: Floats

    @classmethod
    def of(cls, hits: Floats) -> "Ranking":
        """Rank along the first axis, which is the classes'."""
        leaders = np.zeros(hits.shape[1:], np.int32)
        first, second = hits[0], np.zeros(hits.shape[1:])
        for code, mine in enumerate(hits[1:], 1):
            np.maximum(leaders, np.int32(code) * (mine > first), out=leaders)
            np.maximum(second, np.minimum(first, mine), out=second)
            first = np.maximum(first, mine)
        return cls(leaders, first, second, hits.sum(axis=0))

    def margins(self) -> Floats:
        """Give the leader's probability less the runner-up's, and 0 for a tie."""
        lead = self.first - self.second
        return lead / (self.total + SOFT_PRIOR) * (lead > self.first * TIE)


def decide_softly(hits: Floats, points: Floats, min_margin: float | None) -> Hits:
    """Decide by the soft rule. A tie, or too small a margin, is ambiguous."""
    classes, count = hits.shape
    decisions, margins = np.empty(count, np.int32), np.empty(count)

    def work(start: int, stop: int) -> None:
        ranking = Ranking.of(hits[:, start:stop])
        chosen, margin = ranking.leaders, ranking.margins()
        chosen[(margin == 0) | (margin < (min_margin or 0))] = classes + AMBIGUOUS
        chosen[ranking.first == 0] = classes + UNKNOWN
        if not (finite := np.isfinite(points[start:stop])).all():
            chosen[~finite.all(axis=1)] = classes + MISSING
        decisions[start:stop], margins[start:stop] = chosen, margin

    in_blocks(work, count, 2**15)
    return Hits(hits, decisions, margins)


def probabilities(hits: NDArray[Any], chosen: Codes, soft: bool) -> Floats:
    """Give rows x classes. A millionth of a hit puts the `chosen` class first."""
    smoothed = np.add(
        hits.T, (SOFT_PRIOR if soft else COUNTED_PRIOR) / len(hits), order="C"
    )
    smoothed[np.arange(len(chosen)), chosen] += _TIE_BREAK
    return smoothed / smoothed.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]
