"""Linear discriminant analysis, as scikit-learn's default solver does it."""

from typing import NamedTuple

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, above, reduce_sum, sqrt
from tidyverbs.selection.kernels.cholesky import (
    factorise,
    unwhiten,
    whiten,
)
from tidyverbs.selection.kernels.downdating import DOUBT, FoldData, Workspace
from tidyverbs.selection.kernels.jacobi_svd import drop_faint, none_is_faint
from tidyverbs.selection.kernels.lanes import all_above, in_lanes


class Lda(NamedTuple):
    """`LinearDiscriminantAnalysis`'s settings."""

    priors: Floats
    """Block, class, lanes."""
    log_priors: Floats
    tied: float
    """A lead of no more than this is in doubt."""


@inlined
def fit(
    model: Lda, data: FoldData, work: Workspace, size: int, block: int, bulk: float
) -> Vector:
    """Put the whitened class means in `vectors`, and give the margin of safety."""
    margin = factorise(data, work, size, block)
    centres, means = in_lanes(work.vectors), in_lanes(work.means)
    priors, offsets = in_lanes(model.priors)[block], in_lanes(work.vectors)
    for c in range(data.classes):
        for i in range(size):
            centres[c, i] = means[c, i]
        whiten(work, size, centres[c])

    # The offsets that `jacobi_svd` takes. Two classes or one feature have just one.
    between = 0.0
    for i in range(size * (data.classes > 2 and size > 1)):
        middle = 0.0
        for c in range(data.classes):
            middle += priors[c] * centres[c, i]
        for c in range(data.classes):
            offset = (centres[c, i] - middle) * sqrt(priors[c])
            offsets[2 * data.classes + c, i] = offset
            between += offset * offset
    rows = 0.0
    for c in range(data.classes):
        rows += in_lanes(work.counts)[c]
    # The training rows, and how far dropping a faint direction could move a score.
    scalars = in_lanes(work.slopes)
    scalars[0], scalars[1] = rows, 1e-3 * sqrt(between * rows * data.classes)
    return margin


@inlined
def held_out(
    model: Lda, data: FoldData, work: Workspace, size: int, block: int
) -> float:
    """Count the mistakes of the block that was fitted."""
    centres, held = in_lanes(work.vectors), in_lanes(data.held)
    slopes = centres[data.classes :]
    scores, intercepts = in_lanes(work.scores)[0], in_lanes(work.scores)[1]
    rows, offsets = in_lanes(work.slopes)[0], centres[2 * data.classes :]
    several = data.classes > 2 and size > 1
    if several and not none_is_faint(work, offsets, data.classes, size):
        drop_faint(offsets, centres, data.classes, size)

    # Scores are taken relative to the first class's.
    scores[0] = in_lanes(model.log_priors)[block, 0]
    for c in range(1, data.classes):
        intercepts[c] = in_lanes(model.log_priors)[block, c]
        for i in range(size):
            slopes[c, i] = rows * (centres[c, i] - centres[0, i])
            intercepts[c] -= 0.5 * slopes[c, i] * (centres[c, i] + centres[0, i])
        unwhiten(work, size, slopes[c])

    mistakes, closest = 0.0, 1e300
    for depth in range(data.starts[block], data.starts[block + 1]):
        for c in range(1, data.classes):
            score = intercepts[c]
            for i in range(size):
                score += slopes[c, i] * held[work.columns[i], depth]
            scores[c] = score
        wrong, lead = _decide(data, work, depth)
        mistakes, closest = mistakes + wrong, min(closest, lead)
    return reduce_sum(mistakes) if all_above(closest, model.tied) else DOUBT


@inlined
def leave_one_out(
    model: Lda, data: FoldData, work: Workspace, size: int, block: int, margin: Vector
) -> float:
    """Count a block's mistakes from the fit to all rows, by Sherman and Morrison."""
    centres, held = in_lanes(work.vectors), in_lanes(data.held)
    row, own = centres[data.classes], centres[data.classes + 1]
    members, present = held[data.features + 1 :], in_lanes(data.present)[block]
    for i in range(size):
        row[i] = held[work.columns[i], block]
    whiten(work, size, row)

    count, leverage = 2.0 - 2.0 * present, 0.0
    for c in range(data.classes):
        count += members[c, block] * in_lanes(work.counts)[c]
    for i in range(size):
        offset = row[i]
        for c in range(data.classes):
            offset -= members[c, block] * centres[c, i]
        own[i] = offset
        leverage += offset * offset
    stretch = count / (count - 1.0)  # without the row, its class's mean moves away
    rest = 1.0 - stretch * leverage
    if not all_above(rest * min(1e4, margin), 1.0):
        return DOUBT

    scalars, gain = in_lanes(work.slopes), stretch / rest
    for c in range(data.classes):
        distance = along = 0.0
        for i in range(size):
            offset = row[i] - centres[c, i]
            distance += offset * offset
            along += offset * own[i]
        distance += gain * along * along
        distance *= 1.0 + members[c, block] * (stretch * stretch - 1.0)
        prior = in_lanes(model.log_priors)[block, c]
        in_lanes(work.scores)[0, c] = prior - 0.5 * (scalars[0] - 1.0) * distance
    wrong, lead = _decide(data, work, block)
    return reduce_sum(wrong) if all_above(lead, scalars[1] + model.tied) else DOUBT


@inlined
def _decide(data: FoldData, work: Workspace, depth: int) -> tuple[Vector, Vector]:
    """Predict the class with the best score. Give 1 for a mistake, and its lead."""
    scores, present = in_lanes(work.scores)[0], in_lanes(data.present)[depth]
    best, second, choice = scores[0], -1e300, 0.0
    for c in range(1, data.classes):
        choice = max(choice, above(scores[c], best) * c)
        second = max(second, min(best, scores[c]))
        best = max(best, scores[c])
    in_lanes(work.predicted)[depth] = choice
    truth = in_lanes(data.held)[data.features, depth]
    wrong = above(choice, truth) + above(truth, choice)
    return wrong * present, best - second + (1.0 - present) * 1e300
