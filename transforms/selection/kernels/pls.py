"""Partial least squares by the kernel algorithm of Dayal and MacGregor (1997).

A fit passes through every smaller count of components, and scores each candidate
count on its way.
"""

from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.kernels.intrinsics import static_dispatch
from tidyverbs.core.kernels.jit import inlined, inner, non_literal
from tidyverbs.core.kernels.simd import VectorArray, above, reduce_sum, sqrt
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.selection.kernels.downdating import (
    DOUBT,
    FoldData,
    Workspace,
    centre,
    form_gram,
    gather_products,
    target_products,
)
from tidyverbs.selection.kernels.held_out import (
    add_squared_errors,
    decide,
    find_intercepts,
    score_classes,
)
from tidyverbs.selection.kernels.lanes import dot

ODDS = 8.0
"""The log odds that PLS-DA's scores stand for, where one leads another by 1."""

EXHAUSTED = 1e-13
"""A component with less than this share of its columns' variance is past the rank."""


@dataclass(frozen=True)
class Pls(Struct):
    """`PLSRegression`'s settings, for one target."""

    counts: Ints
    """The candidate counts of components, in rising order."""
    scale: bool
    max_gram: int
    """A larger subset is multiplied through its rows, which is then less work."""


@dataclass(frozen=True)
class Pls2(Pls):
    """`PLSRegression`'s settings, for several targets or for classes."""

    scale_targets: bool
    tol: float
    max_iter: int


@inner
def loss(
    model: Pls,
    data: FoldData,
    work: Workspace,
    size: int,
    blocks: tuple[int, int],
    limit: float,
) -> float:
    """Sum each candidate's loss over some blocks, until all have passed `limit`."""
    if size <= model.max_gram:
        gather_products(data, work, size)
    for candidate in range(len(model.counts)):
        work.losses[candidate, 0] = 0.0 if model.counts[candidate] <= size else np.inf
        work.losses[candidate, 1] = 0.0
    lowest = 0.0
    for block in range(*blocks):
        if not centre(data, work, size, block, model.scale):
            return DOUBT
        if not _fit(model, data, work, size, block):
            return DOUBT
        lowest = np.inf
        for candidate in range(len(model.counts)):
            lowest = min(lowest, work.losses[candidate, 0])
        if lowest > limit:
            break
    return lowest if lowest < np.inf else DOUBT


@inner
def _fit(model: Pls, data: FoldData, work: Workspace, size: int, block: int) -> bool:
    """Fit and score a block, and say whether every component stood clear of rounding.

    `vectors` holds each target's deflated cross-products, the Gram matrix's diagonal,
    and then each component's rotation and loading.
    """
    vectors, slopes = work.vectors, work.slopes
    units, targets = work.units, data.targets
    if size <= model.max_gram:
        form_gram(data, work, size, block)
    target_products(data, work, size, block)
    variance = 0.0
    for i in range(size):
        vectors[targets, i] = work.variances[i] * units[i] * units[i]
        variance += vectors[targets, i]
        for t in range(targets):
            slopes[t, i] = 0.0

    unexplained, alive, doubts, candidate = variance, 1.0, 0.0, non_literal(0)
    for a in range(min(model.counts[len(model.counts) - 1], size)):
        at = targets + 1 + 2 * a
        rotation, loading = vectors[at], vectors[at + 1]
        _weights(model)(model, data, work, size, rotation)
        for earlier in range(targets + 1, at, 2):
            overlap = dot(vectors[earlier + 1], rotation, size)
            for i in range(size):
                rotation[i] -= overlap * vectors[earlier, i]
        if size <= model.max_gram:
            _multiply(work.gram, size, rotation, loading)
        else:
            _multiply_by_rows(data, work, size, block, rotation, loading)

        norm = gross = explained = 0.0
        for i in range(size):
            norm += rotation[i] * loading[i]
            gross += rotation[i] * rotation[i] * vectors[targets, i]
            explained += loading[i] * loading[i]
        clear = above(norm, 1e-8 * gross) * above(unexplained, 1e-11 * variance)
        doubts += 1.0 - clear
        alive *= above(norm, EXHAUSTED * gross + 1e-280)
        inverse = alive / (norm * alive + (1.0 - alive))
        unexplained -= explained * inverse
        for t in range(targets):
            gain = dot(rotation, vectors[t], size) * inverse
            for i in range(size):
                vectors[t, i] -= gain * loading[i]
                slopes[t, i] += gain * rotation[i] * units[i]
        for i in range(size):
            loading[i] *= inverse

        if a + 1 == model.counts[candidate]:
            find_intercepts(data, work, size)
            _add_loss(model)(data, work, size, block, candidate)
            candidate += 1
    return not data.strict or reduce_sum(doubts) == 0


@inlined
def _only_target(
    model: Pls, data: FoldData, work: Workspace, size: int, weights: VectorArray
) -> None:
    for i in range(size):
        weights[i] = work.vectors[0, i]


@inner
def _power_iteration(
    model: Pls2, data: FoldData, work: Workspace, size: int, weights: VectorArray
) -> None:
    """Find the weights as NIPALS does, as a mix of the targets' cross-products.

    Each fold stops at the iteration where scikit-learn would, to give its numbers.
    """
    vectors, small, scores = work.vectors, work.small, work.scores
    mix, before, image, scales = scores[0], scores[1], scores[2], scores[3]
    trace = 0.0
    for t in range(data.targets):
        variance = max(work.variances[size + t], 1e-300)
        varies = above(variance, 1e-13 * data.squares[data.features + t] + 1e-300)
        scales[t] = varies / sqrt(variance) if model.scale_targets else varies
        for u in range(t + 1):
            product = dot(vectors[t], vectors[u], size) * scales[t] * scales[u]
            small[t, u] = small[u, t] = product
        trace += small[t, t]
    unset = 1.0
    for t in range(data.targets):  # start from the first target that is not spent
        mix[t] = unset * above(small[t, t], 1e-24 * trace)
        unset -= mix[t]
        before[t] = 0.0

    moving = 1.0 - unset
    for _ in range(model.max_iter):
        for t in range(data.targets):
            image[t] = dot(small[t], mix, data.targets)
        shrink = 1.0 / sqrt(dot(mix, image, data.targets) + 1e-300)
        change = 2.0 - 2.0 * shrink * dot(before, image, data.targets)
        for t in range(data.targets):
            before[t] += moving * (shrink * mix[t] - before[t])
            mix[t] = image[t] * shrink / (trace + 1e-300)
        moving *= above(change, model.tol)
        if reduce_sum(moving) == 0:
            break
    for i in range(size):
        weights[i] = 0.0
        for t in range(data.targets):
            weights[i] += before[t] * scales[t] * vectors[t, i]


@inner
def _add_errors_or_mistakes(
    data: FoldData, work: Workspace, size: int, block: int, candidate: int
) -> None:
    if not data.classifies:
        add_squared_errors(data, work, size, block, candidate)
        return
    for depth in range(data.starts[block], data.starts[block + 1]):
        score_classes(data, work, size, depth, non_literal(0))
        wrong, surrogate, _ = decide(data, work, depth, candidate, ODDS)
        work.losses[candidate, 0] += reduce_sum(wrong)
        work.losses[candidate, 1] += reduce_sum(surrogate)


_weights = static_dispatch({Pls: _only_target, Pls2: _power_iteration})
_add_loss = static_dispatch({Pls: add_squared_errors, Pls2: _add_errors_or_mistakes})


@inlined
def _multiply(
    gram: VectorArray, size: int, vector: VectorArray, out: VectorArray
) -> None:
    """Multiply by the Gram matrix, four rows at a time. Both have three to spare."""
    for i in range(0, size, 4):
        t0 = t1 = t2 = t3 = 0.0
        for j in range(size):
            t0 += gram[i, j] * vector[j]
            t1 += gram[i + 1, j] * vector[j]
            t2 += gram[i + 2, j] * vector[j]
            t3 += gram[i + 3, j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = t0, t1, t2, t3


@inlined
def _four_values(x: VectorArray, part: int, r: int) -> tuple[float, ...]:
    return x[part, r], x[part, r + 1], x[part, r + 2], x[part, r + 3]


@inner
def _multiply_by_rows(
    data: FoldData,
    work: Workspace,
    size: int,
    block: int,
    vector: VectorArray,
    out: VectorArray,
) -> None:
    """Multiply `vector` by the Gram matrix, without forming that."""
    held, units = data.held, work.units
    means, rows = work.means[0], data.rows
    scaled, mean = work.variances, 0.0  # the variances have served
    for i in range(size):
        scaled[i] = vector[i] * units[i]
        mean += scaled[i] * means[i]
    for i in range(size):
        out[i] = 0.0 - work.counts[0] * mean * means[i]
    # Four rows at a time, so that no sum waits for the one before it.
    for part in range(rows.shape[1]):
        for r in range(0, 8, 4):
            t0 = t1 = t2 = t3 = 0.0
            for i in range(size):
                x0, x1, x2, x3 = _four_values(rows[work.columns[i]], part, r)
                t0 += scaled[i] * x0
                t1 += scaled[i] * x1
                t2 += scaled[i] * x2
                t3 += scaled[i] * x3
            for i in range(size):
                x0, x1, x2, x3 = _four_values(rows[work.columns[i]], part, r)
                out[i] += t0 * x0 + t1 * x1 + t2 * x2 + t3 * x3
    for depth in range(data.starts[block], data.starts[block + 1]):
        score = 0.0
        for i in range(size):
            score += scaled[i] * held[work.columns[i], depth]
        for i in range(size):
            out[i] -= score * held[work.columns[i], depth]
    for i in range(size):
        out[i] *= units[i]
