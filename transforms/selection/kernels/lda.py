"""Linear discriminant analysis, with no shrinkage or a fixed one."""

from dataclasses import dataclass

from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.core.kernels.simd import Vector, above, reduce_sum, sqrt
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.selection.kernels.cholesky import rank_margin, unwhiten, whiten
from tidyverbs.selection.kernels.downdating import FoldData, Workspace, form_gram
from tidyverbs.selection.kernels.held_out import decide, score_classes
from tidyverbs.selection.kernels.jacobi_svd import drop_faint, none_is_faint
from tidyverbs.selection.kernels.lanes import Lanes, all_above

ROWS, SLACK = range(2)
"""In `scalars`: the training rows, and how far a faint direction can move a score."""


@dataclass(frozen=True)
class Discriminant(Struct):
    """The settings of `LinearDiscriminantAnalysis`, whatever its shrinkage."""

    penalised: bool
    floor: float
    """The smallest eigenvalue of the correlation matrix that the kernel takes on."""
    scale: bool
    """A `StandardScaler` comes first."""
    tol: float
    """As in least squares, which the solver "lsqr" is."""
    priors: Lanes
    """Block, class, lanes."""
    log_priors: Lanes
    tied: float
    """A lead of no more than this is in doubt."""


@dataclass(frozen=True)
class Lda(Discriminant):
    """Those of one with no shrinkage, or a fixed one."""

    shrinkage: float
    truncates: bool
    """It drops faint directions, as the default solver does."""


@inlined
def count_rows(data: FoldData, work: Workspace) -> Vector:
    """Count the training rows."""
    rows = 0.0
    for c in range(data.classes):
        rows += work.counts[c]
    work.scalars[ROWS] = rows
    return rows


@inner
def unit_variance(
    model: Discriminant, data: FoldData, work: Workspace, i: int
) -> Vector:
    """Give the variance that the estimator sees as 1, in the subset's column i."""
    counts, means = work.counts, work.means
    rows, mean, squares = work.scalars[ROWS], 0.0, work.variances[i]
    for c in range(data.classes):
        mean += counts[c] * means[c, i] / rows
    for c in range(data.classes):
        squares += counts[c] * (means[c, i] - mean) * (means[c, i] - mean)
    scaled = above(squares, 1e-20 * data.squares[work.columns[i]]) * (1.0 * model.scale)
    return scaled * squares / rows + (1.0 - scaled)


@inner
def gram(model: Lda, data: FoldData, work: Workspace, size: int, block: int) -> None:
    """Form the pooled scatter matrix, and shrink it towards its mean variance."""
    form_gram(data, work, size, block)
    count_rows(data, work)
    scatter, unit, mean = work.gram, work.vectors[0], 0.0
    for i in range(size * model.penalised):
        unit[i] = unit_variance(model, data, work, i)
        mean += scatter[i, i] / (unit[i] * size)
    for i in range(size * model.penalised):
        for j in range(i + 1):
            scatter[i, j] *= 1.0 - model.shrinkage
        scatter[i, i] += model.shrinkage * mean * unit[i]


@inner
def whiten_means(
    model: Discriminant,
    data: FoldData,
    work: Workspace,
    size: int,
    block: int,
    trace: Vector,
) -> Vector:
    """Put the whitened class means in `vectors`. Give the margin of `rank_margin`."""
    centres = work.vectors
    for c in range(data.classes):
        for i in range(size):
            centres[c, i] = work.means[c, i]
        whiten(work.root, size, centres[c])
    return rank_margin(work, size, model.tol)


@inner
def fit(
    model: Lda, data: FoldData, work: Workspace, size: int, block: int, trace: Vector
) -> Vector:
    """Whiten the class means, and find the offsets that `jacobi_svd` takes."""
    margin = whiten_means(model, data, work, size, block, trace)
    centres, priors = work.vectors, model.priors[block]
    between = 0.0
    for i in range(size * _may_truncate(model, data, size)):
        middle = 0.0
        for c in range(data.classes):
            middle += priors[c] * centres[c, i]
        for c in range(data.classes):
            offset = (centres[c, i] - middle) * sqrt(priors[c])
            work.offsets[c, i] = offset
            between += offset * offset
    scalars = work.scalars
    scalars[SLACK] = 1e-3 * sqrt(between * scalars[ROWS] * data.classes)
    return margin


@inlined
def _may_truncate(model: Lda, data: FoldData, size: int) -> bool:
    """Two classes or one feature have just one direction, which is never faint."""
    return model.truncates and data.classes > 2 and size > 1


@inner
def held_out(
    model: Lda, data: FoldData, work: Workspace, size: int, block: int
) -> bool:
    """Drop any faint direction, and add the mistakes of the block that was fitted."""
    if _may_truncate(model, data, size) and not none_is_faint(work, data.classes, size):
        drop_faint(work.offsets, work.vectors, data.classes, size)
    return add_mistakes(model, data, work, size, block)


@inner
def add_mistakes(
    model: Discriminant, data: FoldData, work: Workspace, size: int, block: int
) -> bool:
    """Add the mistakes of the block that was fitted, and say if none was a tie."""
    centres, slopes = work.vectors, work.slopes
    intercepts, rows = work.intercepts, work.scalars[ROWS]
    for c in range(data.classes):  # scores are taken relative to the first class's
        intercepts[c] = model.log_priors[block, c]
        for i in range(size):
            slopes[c, i] = rows * (centres[c, i] - centres[0, i])
            intercepts[c] -= 0.5 * slopes[c, i] * (centres[c, i] + centres[0, i])
        unwhiten(work.root, size * (c > 0), slopes[c])

    mistakes, surrogates, closest = 0.0, 0.0, 1e300
    for depth in range(data.starts[block], data.starts[block + 1]):
        score_classes(data, work, size, depth, 1)
        wrong, surrogate, lead = decide(data, work, depth, 0, 1.0)
        mistakes, surrogates = mistakes + wrong, surrogates + surrogate
        closest = min(closest, lead)
    work.losses[0, 0] += reduce_sum(mistakes)
    work.losses[0, 1] += reduce_sum(surrogates)
    return all_above(closest, model.tied)


@inner
def leave_one_out(
    model: Lda, data: FoldData, work: Workspace, size: int, block: int, margin: Vector
) -> bool:
    """Add a block's mistakes from the fit to all rows, by Sherman and Morrison.

    Say whether that was safe. If not, nothing is added.
    """
    centres, held = work.vectors, data.held
    row, own = centres[data.classes], centres[data.classes + 1]
    first_class, present = data.features, data.present[block]
    for i in range(size):
        row[i] = held[work.columns[i], block]
    whiten(work.root, size, row)

    count, leverage = 2.0 - 2.0 * present, 0.0
    for c in range(data.classes):
        count += held[first_class + c, block] * work.counts[c]
    for i in range(size):
        offset = row[i]
        for c in range(data.classes):
            offset -= held[first_class + c, block] * centres[c, i]
        own[i] = offset
        leverage += offset * offset
    stretch = count / (count - 1.0)  # without the row, its class's mean moves away
    rest = 1.0 - stretch * leverage
    if not all_above(rest * min(1e4, margin), 1.0):
        return False

    scalars, gain = work.scalars, stretch / rest
    for c in range(data.classes):
        distance = along = 0.0
        for i in range(size):
            offset = row[i] - centres[c, i]
            distance += offset * offset
            along += offset * own[i]
        distance += gain * along * along
        distance *= 1.0 + held[first_class + c, block] * (stretch * stretch - 1.0)
        prior = model.log_priors[block, c]
        work.scores[0, c] = prior - 0.5 * (scalars[ROWS] - 1.0) * distance
    wrong, surrogate, lead = decide(data, work, block, 0, 1.0)
    if not all_above(lead, scalars[SLACK] + model.tied):
        return False
    work.losses[0, 0] += reduce_sum(wrong)
    work.losses[0, 1] += reduce_sum(surrogate)
    return True
