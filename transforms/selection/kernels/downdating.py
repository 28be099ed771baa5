"""Gram downdating: a fold's cross-products are those of all rows, less its own.

Kernels answer NaN, here called `DOUBT`, wherever rounding could make them differ from
scikit-learn, which is then asked instead.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.kernels.jit import inlined, single_use
from tidyverbs.core.kernels.simd import Vector, above, reduce_sum, sqrt
from tidyverbs.selection.kernels.lanes import in_lanes

Subset: TypeAlias = NDArray[np.uint32]
"""Positions of features, in rising order."""
Position: TypeAlias = np.uint32

DOUBT = np.nan
COLLAPSED = 1e-6
"""A difference under this share of its terms has too few digits left."""


class FoldData(NamedTuple):
    """The data, laid out by fold. An axis in lanes holds the folds of one block.

    The columns are the features, the target, and a 0/1 column for each class. A
    regression has one class. The last block holds nothing out: it fits all rows.
    """

    features: int
    classes: int
    single: bool
    """Each fold holds out one row."""
    predicts: bool
    """Predictions are wanted, and not only their loss."""
    rows: Floats
    """Column, row. Features are shifted to about 0, and zeros pad the rows."""
    held: Floats
    """Column, depth, lanes: the held-out rows, padded with zeros."""
    present: Floats
    """Depth, lanes: 1 for a held-out row and 0 for padding."""
    starts: Ints
    """Where each block starts along the depth."""
    squares: Floats
    """Column: the sum of squares over all rows."""
    margins: Floats
    """Column, then target and classes: cross-products over all rows."""
    products: Floats
    """Column, column: cross-products over all rows. Empty if formed on demand."""
    held_products: Floats
    """Column, column, block, lanes: over held-out rows. Empty if formed on demand."""
    exact: Flags
    """Column: where it has next to no variance, it is exactly constant."""


class Workspace(NamedTuple):
    """One thread's scratch space. The floats from `counts` on are in lanes."""

    columns: Subset
    """The subset, then the target, then the first class."""
    exact: Flags
    products: Floats
    counts: Floats
    """Class: its training rows."""
    means: Floats
    """Class, column."""
    variances: Floats
    """Column: its training sum of squares about the class means."""
    units: Floats
    """Column: what scales it, or 0 if it is constant."""
    gram: Floats
    """Column, column: scaled cross-products about the class means."""
    root: Floats
    """Column, column: see `cholesky.invert`."""
    small_root: Floats
    """Class, class."""
    slopes: Floats
    """Column: a linear model's coefficient."""
    vectors: Floats
    """As many more values for each column as the model needs."""
    scores: Floats
    """Three values for each class."""
    predicted: Floats
    """Depth: the predictions for the held-out rows."""


@inlined
def choose(data: FoldData, work: Workspace, subset: Subset) -> int:
    """Make `subset` the one that is worked on, and give its size."""
    for i in range(len(subset)):
        work.columns[i] = subset[i]
        work.exact[i] = data.exact[subset[i]]
    work.columns[len(subset)] = data.features
    work.columns[len(subset) + 1] = data.features + 1
    return len(subset)


@single_use
def gather_products(data: FoldData, work: Workspace, size: int) -> None:
    """Fetch or form the subset's cross-products over all rows."""
    rows = in_lanes(data.rows)
    for i in range(size):
        for j in range(i):
            a, b = work.columns[i], work.columns[j]
            if len(data.products):
                work.products[i, j] = data.products[a, b]
            else:
                product = 0.0
                for row in range(rows.shape[1]):
                    product += rows[a, row] * rows[b, row]
                work.products[i, j] = reduce_sum(product)


@inlined
def held_product(data: FoldData, a: Position, b: Position, block: int) -> Vector:
    """Fetch or form two columns' cross-product over the held-out rows."""
    if len(data.held_products):
        return in_lanes(data.held_products)[a, b, block]
    held, product = in_lanes(data.held), 0.0
    for depth in range(data.starts[block], data.starts[block + 1]):
        product += held[a, depth] * held[b, depth]
    return product


@inlined
def centre(data: FoldData, work: Workspace, size: int, block: int, scale: bool) -> bool:
    """Find counts, means, variances and units, and say whether they can be trusted."""
    counts, means = in_lanes(work.counts), in_lanes(work.means)
    variances, units = in_lanes(work.variances), in_lanes(work.units)
    for i in range(size):
        a = work.columns[i]
        variances[i] = data.squares[a] - held_product(data, a, a, block)
    for c in range(data.classes):
        member = np.uint32(data.features + 1 + c)
        counts[c] = data.squares[member] - held_product(data, member, member, block)
        share = 1.0 / max(counts[c], 1.0)
        for i in range(size + 1):
            a = work.columns[i]
            left = data.margins[a, 1 + c] - held_product(data, a, member, block)
            means[c, i] = left * share
            if i < size:
                variances[i] -= left * left * share
    doubts = 0.0
    for i in range(size):
        varies = above(variances[i], COLLAPSED * data.squares[work.columns[i]])
        if not work.exact[i]:
            doubts += 1.0 - varies
        variances[i] *= varies
        units[i] = varies / sqrt(variances[i] + (1.0 - varies)) if scale else varies
    return reduce_sum(doubts) == 0


@single_use
def form_gram(data: FoldData, work: Workspace, size: int, block: int) -> None:
    """Fill `gram`, after `gather_products` and `centre`."""
    counts, means = in_lanes(work.counts), in_lanes(work.means)
    gram, units = in_lanes(work.gram), in_lanes(work.units)
    for i in range(size):
        for j in range(i):
            held = held_product(data, work.columns[i], work.columns[j], block)
            product = work.products[i, j] - held
            for c in range(data.classes):
                product -= counts[c] * means[c, i] * means[c, j]
            gram[i, j] = gram[j, i] = product * units[i] * units[j]
        gram[i, i] = in_lanes(work.variances)[i] * units[i] * units[i]


@inlined
def target_product(
    data: FoldData, work: Workspace, size: int, i: int, block: int
) -> Vector:
    """Give the centred cross-product of the subset's column i and the target."""
    a, means = work.columns[i], in_lanes(work.means)
    product = data.margins[a, 0] - held_product(data, a, work.columns[size], block)
    product -= in_lanes(work.counts)[0] * means[0, i] * means[0, size]
    return product


@inlined
def squared_error(data: FoldData, work: Workspace, size: int, block: int) -> float:
    """Sum the held-out rows' squared errors under `slopes`."""
    slopes, means = in_lanes(work.slopes), in_lanes(work.means)
    intercept = means[0, size]
    for i in range(size):
        intercept -= slopes[i] * means[0, i]

    first, last = data.starts[block], data.starts[block + 1]
    if len(data.held_products) and last - first > size and not data.predicts:
        # A quadratic form needs no rows, but a near-perfect fit drowns in its rounding.
        products = in_lanes(data.held_products)
        slopes[size], slopes[size + 1] = -1.0, intercept
        squares = crosses = 0.0
        for i in range(size + 2):
            a, cross = work.columns[i], 0.0
            for j in range(i):
                cross += slopes[j] * products[a, work.columns[j], block]
            crosses += 2.0 * slopes[i] * cross
            squares += slopes[i] * slopes[i] * products[a, a, block]
        if reduce_sum(squares + crosses) > COLLAPSED * reduce_sum(squares):
            return reduce_sum(squares + crosses)

    held, loss = in_lanes(data.held), 0.0
    for depth in range(first, last):
        predicted = intercept
        for i in range(size):
            predicted += slopes[i] * held[work.columns[i], depth]
        in_lanes(work.predicted)[depth] = predicted
        error = predicted - held[work.columns[size], depth]
        loss += error * error * in_lanes(data.present)[depth]
    return reduce_sum(loss)
