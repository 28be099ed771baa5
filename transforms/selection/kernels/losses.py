"""Cross-validated loss by model. Only the model that is asked for is compiled."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.intrinsics import static_dispatch
from tidyverbs.core.kernels.jit import inlined, inner, no_alloc_kernel, non_literal
from tidyverbs.core.kernels.simd import Vector
from tidyverbs.core.kernels.structs import Struct, call_at, code_address
from tidyverbs.selection.kernels import lda, least_squares, ledoit_wolf, pls
from tidyverbs.selection.kernels.cholesky import (
    SMALLEST_EIGENVALUE,
    drop_redundant,
    invert,
)
from tidyverbs.selection.kernels.downdating import (
    DOUBT,
    FoldData,
    Subset,
    Workspace,
    centre,
    gather_products,
    take_subset,
)
from tidyverbs.selection.kernels.lanes import all_above
from tidyverbs.selection.kernels.lda import Lda
from tidyverbs.selection.kernels.least_squares import LeastSquares
from tidyverbs.selection.kernels.ledoit_wolf import LedoitWolfLda
from tidyverbs.selection.kernels.pls import Pls, Pls2
from tidyverbs.selection.kernels.ties import ROUNDING

Factorised: TypeAlias = LeastSquares | Lda | LedoitWolfLda
KernelSettings: TypeAlias = Pls | Factorised

COLLINEAR = np.inf
"""The answer for a subset in which some columns all but repeat the others."""


class ErrorScale(NamedTuple):
    """How a summed loss becomes an error."""

    cells: int
    """Held-out rows, times the targets."""
    root: bool
    """The loss is squared errors, and not mistakes."""
    perfect: float
    """An error below this is rounding, and counts as 0."""


@no_alloc_kernel
def best_candidate(scale: ErrorScale, losses: Floats) -> tuple[float, float, int]:
    """Give the lowest error, its mean surrogate and its candidate.

    The error is the RMSE, or the share misclassified. The surrogate settles a tie, and
    after that the first candidate wins.
    """
    best, lowest, result = 0, np.inf, np.inf
    for candidate in range(len(losses)):
        error = losses[candidate, 0] / scale.cells
        error = math.sqrt(error) if scale.root else error
        error = 0.0 if error < scale.perfect else error
        key = error + 0.5 * losses[candidate, 1] / (scale.cells * scale.cells)
        if key * (1 + ROUNDING) < lowest:
            best, lowest, result = candidate, key, error
    return result, losses[best, 1] / scale.cells, best


@inlined
def to_loss(scale: ErrorScale, error: float) -> float:
    """Give the largest loss whose error is no more than `error`."""
    error = max(error, scale.perfect)
    return (error * error if scale.root else error) * scale.cells


@inlined
def _never(
    model: Any, data: FoldData, work: Workspace, size: int, block: int, margin: Vector
) -> bool:
    return False


_STEPS: dict[type, tuple[Any, ...]] = {
    LeastSquares: (
        least_squares.gram,
        least_squares.fit,
        least_squares.held_out,
        least_squares.leave_one_out,
    ),
    Lda: (lda.gram, lda.fit, lda.held_out, lda.leave_one_out),
    LedoitWolfLda: (ledoit_wolf.gram, lda.whiten_means, lda.add_mistakes, _never),
}
_gram, _fit, _held_out, _leave_one_out = (
    static_dispatch({kind: steps[i] for kind, steps in _STEPS.items()})
    for i in range(4)
)


@inner
def _sum_without_redundant(
    model: LeastSquares | Lda,
    data: FoldData,
    work: Workspace,
    size: int,
    blocks: tuple[int, int],
    limit: float,
) -> float:
    """Sum the losses, and if that fails, try again with no redundant column."""
    while True:
        gather_products(data, work, size)
        result = _sum_blocks(model, data, work, size, blocks, limit)
        if result < np.inf or model.penalised:
            return result
        # With no penalty, columns that are exact sums of others change nothing.
        left = drop_redundant(data, work, size)
        if left == size or left == 0:
            return result
        size = left


@inner
def _sum_blocks(
    model: Factorised,
    data: FoldData,
    work: Workspace,
    size: int,
    blocks: tuple[int, int],
    limit: float,
) -> float:
    """Single rows are scored from one fit to all rows, wherever that is safe."""
    everything = len(data.starts) - 2
    work.losses[0, 0] = work.losses[0, 1] = 0.0
    margin, fitted = 0.0, -1
    for block in range(*blocks):
        wanted = everything if data.single else block
        while True:
            if fitted != wanted:
                if not centre(data, work, size, wanted, False):
                    return DOUBT
                _gram(model)(model, data, work, size, wanted)
                trace = invert(work.gram, work.root, size)
                margin = _fit(model)(model, data, work, size, wanted, trace)
                margin, fitted = min(1.0 / (model.floor * trace), margin), wanted
                if not all_above(margin, 1.0):
                    apart = all_above(1.0 / SMALLEST_EIGENVALUE, trace)
                    return DOUBT if apart else COLLINEAR
            if wanted == block:
                if not _held_out(model)(model, data, work, size, block):
                    return DOUBT
                break
            if _leave_one_out(model)(model, data, work, size, block, margin):
                break
            wanted = block
        if not work.losses[0, 0] <= limit:
            break
    return work.losses[0, 0]  # type: ignore[no-any-return]


_loss = static_dispatch(
    {
        Pls: pls.loss,
        Pls2: pls.loss,
        LeastSquares: _sum_without_redundant,
        Lda: _sum_without_redundant,
        LedoitWolfLda: _sum_blocks,
    }
)


@no_alloc_kernel
def loss(
    model: KernelSettings,
    data: FoldData,
    work: Workspace,
    size: int,
    blocks: tuple[int, int],
    limit: float,
) -> float:
    """Fill `work.losses` for the first `size` of `work.columns`, and give the lowest.

    It sums over a range of blocks, and stops early once that passes `limit`. It may
    answer `DOUBT` or `COLLINEAR`.
    """
    take_subset(data, work, size)
    return _loss(model)(model, data, work, size, blocks, limit)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class BoundLoss(Struct):
    """`loss` and its arguments by address, so that one chain serves every model."""

    code: int
    model: int
    data: int
    work: int
    blocks: int
    columns: Subset
    losses: Floats


UNBOUND = BoundLoss(0, 0, 0, 0, 0, np.empty(0, np.uint32), np.empty((0, 2)))
"""For a chain whose subsets are all scored in Python."""


def bind_loss(model: KernelSettings, data: FoldData, work: Workspace) -> BoundLoss:
    """Compile the model's loss. The result holds while these three are alive."""
    code = code_address(loss, model, data, work, 0, (0, 0), 0.0)
    addresses = model.address, data.address, work.address
    return BoundLoss(code, *addresses, len(data.starts) - 2, work.columns, work.losses)


@inlined
def call_loss(bound: BoundLoss, subset: Subset, size: int, limit: float) -> float:
    """Give the loss of the first `size` of `subset`, over all the folds."""
    for i in range(size):
        bound.columns[i] = subset[i]
    blocks = non_literal(0), bound.blocks
    arguments = bound.model, bound.data, bound.work, size, blocks, limit
    return call_at(bound.code, arguments)
