"""The scores of a sandwich estimator: their sums by cluster, and Bartlett's window."""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel
from tidyverbs.core.kernels.pointers import floats_at, prefetch

_AHEAD = 16
"""A cluster's rows lie far apart, so each is prefetched so many rows early."""


class Clusters(NamedTuple):
    """Sets of rows whose scores are summed: clusters, times or single rows."""

    rows: Ints
    starts: Ints
    """Cluster c has `rows[starts[c]:starts[c + 1]]`."""
    groups: Codes
    """Each cluster's group, in ascending order."""

    def part(self, start: int, stop: int) -> "Clusters":
        """View some of the clusters."""
        return Clusters(
            self.rows, self.starts[start : stop + 1], self.groups[start:stop]
        )


class Fitted(NamedTuple):
    """A fit's rows. With `x = [1, *row] - origin[g]`, a residual is `line[g] @ x`."""

    columns: Ints
    """The addresses of the controls and the target."""
    weights: Floats
    """Empty if all are 1."""
    origin: Floats
    line: Floats


class Influence(NamedTuple):
    """How far some estimates move with each row's weighted residual.

    For row i of group g, that is `x[:-1] @ loadings[g] + effects[codes[:, i]].sum(0)`.
    """

    loadings: Floats
    codes: Codes
    effects: Floats
    classical: Floats
    """The estimates' classical variances if sigma is 1: (groups, estimates)."""


@no_alloc_kernel.fused
def sum_scores(
    clusters: Clusters, fitted: Fitted, influence: Influence, x: Floats, out: Floats
) -> None:
    """Add up each cluster's scores in `out`. `x` is scratch: (2, columns)."""
    (rows, starts, groups), (columns, weights, origin, line) = clusters, fitted
    loadings, codes, effects, _ = influence
    for c, g in enumerate(groups):
        for j in range(len(columns)):
            x[1, j] = 0.0
        for place in range(starts[c], starts[c + 1]):
            row, residual = rows[place], line[g, 0]
            ahead = 8 * rows[min(place + _AHEAD, len(rows) - 1)]
            for j in range(len(columns)):
                prefetch(columns[j] + ahead)
                x[0, j] = floats_at(columns[j])[row] - origin[g, j + 1]
                residual += line[g, j + 1] * x[0, j]
            residual *= weights[row] if len(weights) else 1.0
            x[1, 0] += residual
            for j in range(1, len(columns)):
                x[1, j] += residual * x[0, j - 1]
            for f in range(len(codes)):
                level = codes[f, row]
                for t in range(out.shape[1]):
                    out[c, t] += residual * effects[level, t]
        for j in range(len(columns)):
            total = x[1, j]
            for t in range(out.shape[1]):
                out[c, t] += total * loadings[g, j, t]


@no_alloc_kernel.fused
def bartlett(
    scores: Floats, groups: Codes, lags: int, smoothed: Floats, variances: Floats
) -> None:
    """Add twice its weighted lags to each of the last scores, which `smoothed` holds.

    Its product with the score goes to `variances`, whose last row is the last group's.
    """
    first, lowest = len(scores) - len(smoothed), groups[-1] - len(variances) + 1
    for c in range(first, len(scores)):
        at, group = c - first, groups[c] - lowest
        for lag in range(1, min(lags, c) + 1):
            if groups[c - lag] != groups[c]:
                break
            weight = 2 - 2 * lag / (lags + 1)
            for t in range(scores.shape[1]):
                smoothed[at, t] += weight * scores[c - lag, t]
        for t in range(scores.shape[1]):
            variances[group, t] += scores[c, t] * smoothed[at, t]
