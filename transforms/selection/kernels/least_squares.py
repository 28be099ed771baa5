"""Least squares and ridge by the normal equations, and leave-one-out by PRESS."""

from dataclasses import dataclass

from tidyverbs.core.kernels.jit import inner
from tidyverbs.core.kernels.simd import Vector, reduce_sum
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.selection.kernels.cholesky import rank_margin, unwhiten, whiten
from tidyverbs.selection.kernels.downdating import (
    FoldData,
    Workspace,
    form_gram,
    target_products,
)
from tidyverbs.selection.kernels.held_out import add_squared_errors, find_intercepts
from tidyverbs.selection.kernels.lanes import all_above


@dataclass(frozen=True)
class LeastSquares(Struct):
    """The settings of `LinearRegression` or `Ridge`."""

    penalised: bool
    floor: float
    """The smallest eigenvalue of the correlation matrix that the kernel takes on."""
    scale: bool
    """A `StandardScaler` comes first."""
    alpha: float
    tol: float
    """Singular values under this share of the largest are ignored, in any units."""


@inner
def gram(
    model: LeastSquares, data: FoldData, work: Workspace, size: int, block: int
) -> None:
    """Form the Gram matrix, and add the ridge to its diagonal."""
    form_gram(data, work, size, block)
    share = model.alpha / work.counts[0]
    for i in range(size * model.penalised):
        if model.scale:
            work.gram[i, i] += share * work.variances[i]
        else:
            work.gram[i, i] += model.alpha


@inner
def fit(
    model: LeastSquares,
    data: FoldData,
    work: Workspace,
    size: int,
    block: int,
    trace: Vector,
) -> Vector:
    """Find the coefficients. Give a margin that is above 1 if `tol` ignores nothing."""
    slopes = work.slopes
    target_products(data, work, size, block)
    for t in range(data.targets):
        for i in range(size):
            slopes[t, i] = work.vectors[t, i]
        whiten(work.root, size, slopes[t])
        unwhiten(work.root, size, slopes[t])
    find_intercepts(data, work, size)
    if model.scale:
        return 1.0 / (model.tol * model.tol * size * trace)
    return rank_margin(work, size, model.tol)


@inner
def held_out(
    model: LeastSquares, data: FoldData, work: Workspace, size: int, block: int
) -> bool:
    """Add the squared errors of the block that was fitted."""
    add_squared_errors(data, work, size, block, 0)
    return True


@inner
def leave_one_out(
    model: LeastSquares,
    data: FoldData,
    work: Workspace,
    size: int,
    block: int,
    margin: Vector,
) -> bool:
    """Add a block's squared errors from the fit to all rows, if their leverage lets."""
    held, means = data.held, work.means
    row, present = work.vectors[0], data.present[block]
    for i in range(size):
        row[i] = (held[work.columns[i], block] - means[0, i]) * present
    whiten(work.root, size, row)
    rest = 1.0 - 1.0 / work.counts[0]
    for i in range(size):
        rest -= row[i] * row[i]
    if not all_above(rest * min(1e4, margin), 1.0):
        return False
    for t in range(data.targets):
        truth = held[work.columns[size + t], block]
        error = work.intercepts[t] - truth
        for i in range(size):
            error += work.slopes[t, i] * held[work.columns[i], block]
        error = error / rest
        if data.predicts:
            work.predicted[0, t, block] = truth + error
        work.losses[0, 0] += reduce_sum(error * error * present)
    return True
