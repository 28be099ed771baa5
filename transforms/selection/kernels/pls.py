"""Partial least squares with one target, after Dayal and MacGregor (1997)."""

from typing import NamedTuple

from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, single_use
from tidyverbs.core.kernels.simd import VectorArray, above
from tidyverbs.selection.kernels.downdating import (
    DOUBT,
    FoldData,
    Subset,
    Workspace,
    centre,
    choose,
    form_gram,
    gather_products,
    squared_error,
    target_product,
)
from tidyverbs.selection.kernels.lanes import all_above, in_lanes


class Pls(NamedTuple):
    """`PLSRegression`'s settings."""

    components: int
    scale: bool
    max_gram: int
    """A larger subset is multiplied through its rows, which is then less work."""


@no_alloc_kernel
def loss(
    model: Pls,
    data: FoldData,
    work: Workspace,
    subset: Subset,
    blocks: tuple[int, int],
    limit: float,
) -> float:
    """Sum the squared errors of some blocks, stopping once they pass `limit`."""
    size = choose(data, work, subset)
    if size <= model.max_gram:
        gather_products(data, work, size)
    result = 0.0
    for block in range(blocks[0], blocks[1]):
        if not (
            centre(data, work, size, block, model.scale)
            and _fit(model, data, work, size, block)
        ):
            return DOUBT
        result += squared_error(data, work, size, block)
        if result > limit:
            break
    return result


@single_use
def _fit(model: Pls, data: FoldData, work: Workspace, size: int, block: int) -> bool:
    """Find `slopes`, and say whether every component stood clear of rounding."""
    vectors, slopes = in_lanes(work.vectors), in_lanes(work.slopes)
    gram, units = in_lanes(work.gram), in_lanes(work.units)
    weights, diagonal = vectors[0], vectors[1]
    if size <= model.max_gram:
        form_gram(data, work, size, block)
    variance = 0.0
    for i in range(size):
        weights[i] = target_product(data, work, size, i, block) * units[i]
        diagonal[i] = in_lanes(work.variances)[i] * units[i] * units[i]
        variance += diagonal[i]
        slopes[i] = 0.0

    unexplained, clear = variance, 1.0
    for a in range(model.components):
        rotation, loading = vectors[2 + 2 * a], vectors[3 + 2 * a]
        for i in range(size):
            rotation[i] = weights[i]
        for earlier in range(a):
            overlap = 0.0
            for i in range(size):
                overlap += vectors[3 + 2 * earlier, i] * rotation[i]
            for i in range(size):
                rotation[i] -= overlap * vectors[2 + 2 * earlier, i]

        if size <= model.max_gram:
            for i in range(size):
                product = 0.0
                for j in range(size):
                    product += gram[i, j] * rotation[j]
                loading[i] = product
        else:
            _multiply_by_rows(data, work, size, block, rotation, loading)

        norm = gross = explained = covariance = 0.0
        for i in range(size):
            norm += rotation[i] * loading[i]
            gross += rotation[i] * rotation[i] * diagonal[i]
            explained += loading[i] * loading[i]
            covariance += rotation[i] * weights[i]
        clear *= above(norm, 1e-8 * gross + 1e-280)
        clear *= above(unexplained, 1e-11 * variance)
        inverse = 1.0 / norm
        unexplained -= explained * inverse
        for i in range(size):
            loading[i] *= inverse
            weights[i] -= covariance * loading[i]
            slopes[i] += covariance * inverse * rotation[i] * units[i]
    return all_above(clear, 0.0)


@inlined
def _multiply_by_rows(
    data: FoldData,
    work: Workspace,
    size: int,
    block: int,
    vector: VectorArray,
    out: VectorArray,
) -> None:
    """Multiply `vector` by the Gram matrix, without forming that."""
    held, units = in_lanes(data.held), in_lanes(work.units)
    means, rows = in_lanes(work.means)[0], data.rows
    scaled, mean = in_lanes(work.variances), 0.0  # the variances have served
    for i in range(size):
        scaled[i] = vector[i] * units[i]
        mean += scaled[i] * means[i]
    for i in range(size):
        out[i] = 0.0 - in_lanes(work.counts)[0] * mean * means[i]
    # Four rows at a time, so that no sum waits for the one before it.
    for part in range(rows.shape[1]):
        for r in range(0, 8, 4):
            t0 = t1 = t2 = t3 = 0.0
            for i in range(size):
                x = rows[work.columns[i], part]
                t0 += scaled[i] * x[r]
                t1 += scaled[i] * x[r + 1]
                t2 += scaled[i] * x[r + 2]
                t3 += scaled[i] * x[r + 3]
            for i in range(size):
                x = rows[work.columns[i], part]
                out[i] += t0 * x[r] + t1 * x[r + 1] + t2 * x[r + 2] + t3 * x[r + 3]
    for depth in range(data.starts[block], data.starts[block + 1]):
        score = 0.0
        for i in range(size):
            score += scaled[i] * held[work.columns[i], depth]
        for i in range(size):
            out[i] -= score * held[work.columns[i], depth]
    for i in range(size):
        out[i] *= units[i]
