"""Cross-validated loss by model. A search compiles only the model that it is given."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from tidyverbs.core.kernels.intrinsics import static_dispatch
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, single_use
from tidyverbs.selection.kernels import lda, least_squares, pls
from tidyverbs.selection.kernels.cholesky import drop_redundant
from tidyverbs.selection.kernels.downdating import (
    DOUBT,
    FoldData,
    Subset,
    Workspace,
    choose,
    gather_products,
)
from tidyverbs.selection.kernels.lanes import all_above
from tidyverbs.selection.kernels.lda import Lda
from tidyverbs.selection.kernels.least_squares import LeastSquares
from tidyverbs.selection.kernels.pls import Pls

KernelSettings: TypeAlias = Pls | Lda | LeastSquares


class ErrorScale(NamedTuple):
    """How a summed loss becomes an error."""

    rows: int
    root: bool
    """The loss is squared errors, and not mistakes."""
    perfect: float
    """An error below this is rounding, and counts as 0."""


@no_alloc_kernel
def to_error(metric: ErrorScale, summed: float) -> float:
    """Give the RMSE, or the share misclassified."""
    error = math.sqrt(summed / metric.rows) if metric.root else summed / metric.rows
    return 0.0 if error < metric.perfect else error


@inlined
def to_loss(metric: ErrorScale, error: float) -> float:
    """Give the largest loss whose error is no more than `error`."""
    error = max(error, metric.perfect)
    return (error * error if metric.root else error) * metric.rows


_fit = static_dispatch({Lda: lda.fit, LeastSquares: least_squares.fit})
_held_out = static_dispatch({Lda: lda.held_out, LeastSquares: least_squares.held_out})
_leave_one_out = static_dispatch(
    {Lda: lda.leave_one_out, LeastSquares: least_squares.leave_one_out}
)


@no_alloc_kernel
def _whitened_loss(
    model: KernelSettings,
    data: FoldData,
    work: Workspace,
    subset: Subset,
    blocks: tuple[int, int],
    limit: float,
) -> float:
    """Sum the losses of a model that redundant columns do not change."""
    size = choose(data, work, subset)
    bulk = 0.0  # is above the largest eigenvalue in any fold
    for i in range(size):
        bulk += data.squares[work.columns[i]]
    while True:
        gather_products(data, work, size)
        result = _sum_blocks(model, data, work, size, blocks, limit, bulk)
        if not np.isnan(result):
            return result
        left = drop_redundant(data, work, size)
        if left == size or left == 0:
            return DOUBT
        size = left


@single_use
def _sum_blocks(
    model: KernelSettings,
    data: FoldData,
    work: Workspace,
    size: int,
    blocks: tuple[int, int],
    limit: float,
    bulk: float,
) -> float:
    """Single rows are scored from one fit to all rows, wherever that is safe."""
    everything = len(data.starts) - 2
    result, margin, fitted = 0.0, 0.0, -1
    for block in range(blocks[0], blocks[1]):
        wanted = everything if data.single else block
        while True:
            if fitted != wanted:
                margin = _fit(model)(model, data, work, size, wanted, bulk)
                fitted = wanted
            if not all_above(margin, 1.0):
                return DOUBT
            if wanted == block:
                result += _held_out(model)(model, data, work, size, block)
                break
            part = _leave_one_out(model)(model, data, work, size, block, margin)
            if not np.isnan(part):
                result += part
                break
            wanted = block
        if not result <= limit:
            break
    return result


LOSSES: dict[type, Callable[..., float]] = {
    Pls: pls.loss,
    Lda: _whitened_loss,
    LeastSquares: _whitened_loss,
}
"""Each sums a range of blocks' squared errors or mistakes.

The sum stops early once it passes `limit`, and is NaN if in doubt.
"""

loss_of = static_dispatch(LOSSES)
