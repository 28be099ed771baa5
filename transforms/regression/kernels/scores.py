"""The scores of a sandwich estimator: their sums by cluster, and Bartlett's window."""

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.core.kernels.jit import no_alloc_kernel


@no_alloc_kernel
def sum_by_cluster(
    column: Floats,
    groups: Codes,
    origins: Floats,
    clusters: Codes,
    weights: Floats,
    sums: Floats,
) -> None:
    """Add each row's weighted value, less its group's origin, to its cluster's sum.

    A row of cluster -1 is skipped. An empty column is all ones.
    """
    for i in range(len(clusters)):
        if clusters[i] >= 0:
            value = column[i] - origins[np.uint32(groups[i])] if len(column) else 1.0
            sums[np.uint32(clusters[i])] += weights[i] * value


@no_alloc_kernel.fused
def add_loadings(
    sums: Floats, start: int, groups: Codes, loadings: Floats, scores: Floats
) -> None:
    """Add `sums[:, c] @ loadings[groups[c]]` to the scores of clusters from `start`."""
    for at in range(len(scores)):
        group = groups[start + at]
        for j in range(len(sums)):
            total = sums[j, start + at]
            for t in range(scores.shape[1]):
                scores[at, t] += total * loadings[group, j, t]


@no_alloc_kernel.fused
def bartlett(scores: Floats, groups: Codes, lags: int, smoothed: Floats) -> None:
    """Add twice its weighted lags to each of the last scores, in `smoothed`."""
    first = len(scores) - len(smoothed)
    for c in range(first, len(scores)):
        for lag in range(1, min(lags, c) + 1):
            if groups[c - lag] != groups[c]:
                break
            weight = 2 - 2 * lag / (lags + 1)
            for t in range(scores.shape[1]):
                smoothed[c - first, t] += weight * scores[c - lag, t]
