"""Feature scales: standard deviations, and weights by mutual information."""

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.core.threads import in_parallel

BINS = 8
MIN_WEIGHT = 0.01
"""No feature is dropped outright, so a wild value in any one makes a row unknown."""
TAIL, MAX_INFLATION = 0.05, 5


def deviations(points: Floats) -> Floats:
    """Give each feature's standard deviation, dividing by n. A constant one gets 1."""

    def deviation(values: Floats) -> float:
        low, span = values.min(), np.ptp(values)
        # Over the span, no square overflows or underflows.
        return float(((values - low) / span).std() * span or span) if span else 1.0

    return np.array(in_parallel(deviation, list(points.T)))


def candidate_deviations(points: Floats) -> list[Floats]:
    """Give the `deviations`, and a second set if a few wild values inflate any.

    A slip or a fill value such as 9999 would squeeze all the other rows together. In
    the second set, such a feature has the deviation of its winsorised values.
    """
    low, high = np.quantile(points, [TAIL, 1 - TAIL], axis=0)
    plain, robust = deviations(points), deviations(points.clip(low, high))
    inflated = (low < high) & (plain > MAX_INFLATION * robust)
    return [plain, np.where(inflated, robust, plain)] if inflated.any() else [plain]


def relevance(points: Floats, codes: Codes) -> Floats:
    """Give each feature's mutual information with the class, as a share of the most.

    A feature is cut into bins by mid-rank, so that neither its unit nor an outlier
    matters, and equal values share a bin.
    """
    classes = int(codes.max()) + 1

    def information(values: Floats) -> float:
        _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
        bins = (2 * ties.cumsum() - ties) * BINS // (2 * len(values))
        table = np.bincount(bins[places] * classes + codes, minlength=BINS * classes)
        table = table.reshape(BINS, classes)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(values)
        seen = table > 0
        return max(float(table[seen] @ np.log(table[seen] / expected[seen])), 0)

    found = np.array(in_parallel(information, list(points.T)))
    return found / found.max() if found.any() else np.ones(len(found))


def weighted(scales: Floats, shares: Floats, power: float) -> Floats:
    """Shrink each feature by a power of its `relevance`."""
    return scales / np.maximum(shares**power, MIN_WEIGHT)
