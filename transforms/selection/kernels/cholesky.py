"""The inverse Cholesky factor of a Gram matrix, for least squares and LDA."""

from tidyverbs.core.kernels.jit import inner
from tidyverbs.core.kernels.simd import Vector, VectorArray, above, reduce_sum, sqrt
from tidyverbs.selection.kernels.downdating import FoldData, Workspace
from tidyverbs.selection.kernels.lanes import dot

REDUNDANT = 1e-13
"""A column with less of its variance left than this is a sum of earlier ones."""

SMALLEST_EIGENVALUE = 1e-8
"""Of a correlation matrix. Below it, digits run out, and scikit-learn's LDA cuts."""

SMALLEST_SEARCHED = 1e-11
"""The eigenvalue down to which a search gets the digits that it needs."""


@inner
def invert(gram: VectorArray, root: VectorArray, size: int) -> Vector:
    """Make the lower triangle `root` such that `root @ gram @ root.T` is the identity.

    A column of zeros gets a row of zeros, and so does a redundant one. The result is
    the trace of the inverse correlation matrix, whose reciprocal is under the smallest
    eigenvalue; a redundant column makes it huge. `root` must be 0 above its diagonal.
    """
    trace = 0.0
    for i in range(size):
        row, pivot = root[i], gram[i, i]
        for j in range(i):
            row[j] = 0.0 - gram[i, j]
        whiten(root, i, row)
        for j in range(i):
            pivot -= row[j] * row[j]
        unwhiten(root, i, row)
        free = above(pivot, REDUNDANT * gram[i, i])
        trace += (1.0 - free) * above(gram[i, i], 0.0) * 1e300
        factor = free / sqrt(max(pivot, 1e-300))
        row[i] = 1.0
        for j in range(i + 1):
            row[j] *= factor
            trace += row[j] * row[j] * gram[j, j]
    return trace


@inner
def rank_margin(work: Workspace, size: int, tol: float) -> Vector:
    """Give a margin that is above 1 if no singular value is under `tol` of the largest.

    scikit-learn's least squares ignores such values, in the columns' own units.
    """
    largest = inverse = 0.0  # bounds on the Gram matrix's eigenvalue and its inverse's
    for i in range(size):
        largest += work.gram[i, i]
        inverse += dot(work.root[i], work.root[i], i + 1)
    return 1.0 / (tol * tol * largest * inverse)


@inner
def whiten(root: VectorArray, size: int, vector: VectorArray) -> None:
    """Replace `vector` with `root @ vector`.

    It takes four rows at a time, so that no sum waits for the one before it. Where
    fewer are left, it takes one of them more than once.
    """
    for a in range(size - 1, -1, -4):
        b, c, d = max(a - 1, 0), max(a - 2, 0), max(a - 3, 0)
        ta = tb = tc = td = 0.0
        for j in range(a + 1):
            value = vector[j]
            ta += root[a, j] * value
            tb += root[b, j] * value
            tc += root[c, j] * value
            td += root[d, j] * value
        vector[a], vector[b], vector[c], vector[d] = ta, tb, tc, td


@inner
def unwhiten(root: VectorArray, size: int, vector: VectorArray) -> None:
    """Replace `vector` with `vector @ root`, four columns at a time.

    That turns a model's whitened slopes into its plain ones.
    """
    last = size - 1
    for a in range(0, size, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        ta = tb = tc = td = 0.0
        for i in range(a, size):
            value = vector[i]
            ta += root[i, a] * value
            tb += root[i, b] * value
            tc += root[i, c] * value
            td += root[i, d] * value
        vector[a], vector[b], vector[c], vector[d] = ta, tb, tc, td


@inner
def drop_redundant(data: FoldData, work: Workspace, size: int) -> int:
    """Drop the columns that are sums of others in every row, and count those left."""
    gram, root, means = work.gram, work.root, work.products
    rows = 0.0
    for c in range(data.classes):
        rows += data.squares[data.features + data.targets + c]
    for i in range(size):
        a = work.columns[i]
        if data.classes > 1 and data.squares[a] == 0 and not data.exact[a]:
            return size  # scikit-learn's LDA scales up this constant's rounding
        means[i, i] = 0.0  # the diagonal of `products` is spare
        for c in range(data.classes):
            means[i, i] += data.margins[a, data.targets + c] / rows
        for j in range(i + 1):
            product = work.products[i, j] if j < i else data.squares[a]
            gram[i, j] = product - rows * means[i, i] * means[j, j]
    invert(gram, root, size)
    left = 0
    for i in range(size + data.targets + 1):
        if i >= size or reduce_sum(root[i, i]) > 0:
            work.columns[left] = work.columns[i]
            # Were one now constant in a fold, it would matter which had been dropped.
            work.exact[left] = False
            left += 1
    return left - data.targets - 1
