"""The held-out loss of a linear model: squared errors, or mistakes and a surrogate."""

from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.core.kernels.simd import Vector, above, reduce_sum, sqrt
from tidyverbs.selection.kernels.downdating import COLLAPSED, FoldData, Workspace


@inlined
def find_intercepts(data: FoldData, work: Workspace, size: int) -> None:
    """Complete a regression's `slopes`, so that it passes through the means."""
    slopes, means = work.slopes, work.means
    for t in range(data.targets):
        intercept = means[0, size + t]
        for i in range(size):
            intercept -= slopes[t, i] * means[0, i]
        work.intercepts[t] = intercept


@inner
def add_squared_errors(
    data: FoldData, work: Workspace, size: int, block: int, candidate: int
) -> None:
    """Add a block's squared errors to the candidate's loss."""
    slopes, held = work.slopes, data.held
    first, last = data.starts[block], data.starts[block + 1]
    tall = len(data.held_products) > 0 and last - first > size and not data.predicts
    for t in range(data.targets):
        loss = _quadratic_form(data, work, size, block, t) if tall else -1.0
        if loss < 0:
            squares = 0.0
            for depth in range(first, last):
                predicted = work.intercepts[t]
                for i in range(size):
                    predicted += slopes[t, i] * held[work.columns[i], depth]
                if data.predicts:
                    work.predicted[candidate, t, depth] = predicted
                error = predicted - held[work.columns[size + t], depth]
                squares += error * error * data.present[depth]
            loss = reduce_sum(squares)
        work.losses[candidate, 0] += loss


@inner
def _quadratic_form(
    data: FoldData, work: Workspace, size: int, block: int, t: int
) -> float:
    """Sum squared errors with no rows. Give -1 for a fit that drowns in rounding."""
    slopes, products = work.slopes, data.held_products
    for other in range(data.targets):
        slopes[t, size + other] = -1.0 * (other == t)
    slopes[t, size + data.targets] = work.intercepts[t]
    squares = crosses = 0.0
    for i in range(size + data.targets + 1):
        a, cross = work.columns[i], 0.0
        for j in range(i):
            cross += slopes[t, j] * products[a, work.columns[j], block]
        crosses += 2.0 * slopes[t, i] * cross
        squares += slopes[t, i] * slopes[t, i] * products[a, a, block]
    loss = reduce_sum(squares + crosses)
    return loss if loss > COLLAPSED * reduce_sum(squares) else -1.0


@inlined
def score_classes(
    data: FoldData, work: Workspace, size: int, depth: int, first: int
) -> None:
    """Fill `scores` for the rows at `depth`. Classes before `first` have no slopes."""
    slopes, held = work.slopes, data.held
    for c in range(max(data.targets, data.classes)):
        score = work.intercepts[c]
        for i in range(size * (c >= first)):
            score += slopes[c, i] * held[work.columns[i], depth]
        work.scores[0, c] = score


@inlined
def decide(
    data: FoldData, work: Workspace, depth: int, candidate: int, odds: float
) -> tuple[Vector, Vector, Vector]:
    """Judge `scores`: give 1 for a mistake, the surrogate, and the size of the margin.

    The margin is the true class's lead, and `odds` turns it into log odds. The
    surrogate is a sigmoid of that, with the logistic's slope at 0. Its tails are
    heavier, so that it still falls once no row is near a mistake.
    """
    scores, present = work.scores, data.present[depth]
    own, rival = 0.0, -1e100
    for c in range(max(data.targets, data.classes)):
        member = data.held[data.features + c, depth]
        own += member * scores[0, c]
        rival = max(rival, scores[0, c] - member * 1e300)
        if data.predicts:
            work.predicted[candidate, c, depth] = scores[0, c]
    margin = odds * (own - rival)
    surrogate = 0.5 - 0.5 * margin / sqrt(margin * margin + 4.0)
    distance = max(margin, 0.0 - margin) + (1.0 - present) * 1e300
    return (1.0 - above(margin, 0.0)) * present, surrogate * present, distance
