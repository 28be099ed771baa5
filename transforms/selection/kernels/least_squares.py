"""Least squares by the normal equations, and leave-one-out errors by PRESS."""

from typing import NamedTuple

from tidyverbs.core.kernels.jit import inlined
from tidyverbs.core.kernels.simd import Vector, reduce_sum
from tidyverbs.selection.kernels.cholesky import factorise, unwhiten, whiten
from tidyverbs.selection.kernels.downdating import (
    DOUBT,
    FoldData,
    Workspace,
    squared_error,
    target_product,
)
from tidyverbs.selection.kernels.lanes import all_above, in_lanes


class LeastSquares(NamedTuple):
    """`LinearRegression`'s settings."""

    tol: float
    """It ignores singular values under this share of the largest, in any units."""


@inlined
def fit(
    model: LeastSquares,
    data: FoldData,
    work: Workspace,
    size: int,
    block: int,
    bulk: float,
) -> Vector:
    """Find `slopes`, and give the margin of safety."""
    margin = factorise(data, work, size, block)
    slopes, root = in_lanes(work.slopes), in_lanes(work.root)
    trace = 0.0
    for i in range(size):
        slopes[i] = target_product(data, work, size, i, block)
        for j in range(i + 1):
            trace += root[i, j] * root[i, j]
    whiten(work, size, slopes)
    unwhiten(work, size, slopes)
    return min(1.0 / (model.tol * model.tol * bulk * trace), margin)


@inlined
def held_out(
    model: LeastSquares, data: FoldData, work: Workspace, size: int, block: int
) -> float:
    """Sum the squared errors of the block that was fitted."""
    return squared_error(data, work, size, block)


@inlined
def leave_one_out(
    model: LeastSquares,
    data: FoldData,
    work: Workspace,
    size: int,
    block: int,
    margin: Vector,
) -> float:
    """Sum a block's squared errors from the fit to all rows, by their leverages."""
    held, means = in_lanes(data.held), in_lanes(work.means)
    row, truth = in_lanes(work.vectors)[0], held[work.columns[size], block]
    present = in_lanes(data.present)[block]
    error = means[0, size] - truth
    for i in range(size):
        row[i] = (held[work.columns[i], block] - means[0, i]) * present
        error += in_lanes(work.slopes)[i] * row[i]
    whiten(work, size, row)
    rest = 1.0 - 1.0 / in_lanes(work.counts)[0]
    for i in range(size):
        rest -= row[i] * row[i]
    if not all_above(rest * min(1e4, margin), 1.0):
        return DOUBT
    error = error / rest
    in_lanes(work.predicted)[block] = truth + error
    return reduce_sum(error * error * present)
