"""Gram downdating: a fold's cross-products are those of all rows, less its own.

Kernels answer NaN, here called `DOUBT`, wherever rounding could make them differ from
scikit-learn, which is then asked instead.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.core.kernels.simd import Vector, above, reduce_sum, sqrt
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.selection.kernels.lanes import Lanes

Subset: TypeAlias = NDArray[np.uint32]
"""Positions of features, in rising order."""
Position: TypeAlias = np.uint32

DOUBT = np.nan
COLLAPSED = 1e-6
"""A difference under this share of its terms has too few digits left."""


@dataclass(frozen=True)
class FoldData(Struct):
    """The data, laid out by fold. An axis in lanes holds the folds of one block.

    The columns are the features, the targets, and a 0/1 column for each class. A
    regression has one class, and LDA no target. PLS-DA is a regression whose targets
    are 0/1 columns. The last block holds nothing out: it fits all rows.
    """

    n_rows: int
    features: int
    targets: int
    classes: int
    classifies: bool
    single: bool
    """Each fold holds out one row, which is scored from the fit to all rows."""
    predicts: bool
    """Predictions are wanted, and not only their loss."""
    strict: bool
    """Seven digits must be right. A search takes four, or two for PLS at its rank."""
    shifts: Floats
    """Feature or target: what was subtracted, to bring it to about 0."""
    rows: Lanes
    """Column, row. Zeros pad the rows."""
    held: Lanes
    """Column, depth, lanes: the held-out rows, padded with zeros."""
    present: Lanes
    """Depth, lanes: 1 for a held-out row and 0 for padding."""
    sources: Ints
    """Depth, lanes: each held-out row's number."""
    starts: Ints
    """Where each block starts along the depth."""
    squares: Floats
    """Column: the sum of squares over all rows."""
    margins: Floats
    """Column, then targets and classes: cross-products over all rows."""
    products: Floats
    """Column, column: cross-products over all rows. Empty if formed on demand."""
    held_products: Lanes
    """Column, column, block, lanes: over held-out rows. Empty if formed on demand."""
    exact: Flags
    """Column: where it has next to no variance, it is exactly constant."""


@dataclass(frozen=True)
class Workspace(Struct):
    """One thread's scratch space.

    An output is a target, or a class's score. A candidate is a count of components.
    """

    columns: Subset
    """The subset, then the targets, then the first class."""
    exact: Flags
    products: Floats
    losses: Floats
    """Candidate, then the summed loss and a classifier's summed surrogate."""
    counts: Lanes
    """Class: its training rows."""
    means: Lanes
    """Class, column."""
    variances: Lanes
    """Column: its training sum of squares about the class means."""
    units: Lanes
    """Column: what scales it, or 0 if it is constant."""
    gram: Lanes
    """Column, column: scaled cross-products about the class means."""
    root: Lanes
    """Column, column: see `cholesky.invert`. It stays 0 above its diagonal."""
    small: Lanes
    """Output, output."""
    slopes: Lanes
    """Output, column: a linear model's coefficients."""
    intercepts: Lanes
    scores: Lanes
    """Four values for each output."""
    vectors: Lanes
    """As many more values for each column as the model needs."""
    offsets: Lanes
    """Class, column: see `jacobi_svd`."""
    scalars: Lanes
    training: Lanes
    """Row: 1 if it is trained on. Only for a model that reads single rows."""
    predicted: Lanes
    """Candidate, output, depth: for the held-out rows, if the data `predicts`."""


@inlined
def take_subset(data: FoldData, work: Workspace, size: int) -> None:
    """Complete `columns`, which begins with the subset, and fill `exact`."""
    for i in range(size):
        work.exact[i] = data.exact[work.columns[i]]
    for t in range(data.targets + 1):
        work.columns[size + t] = data.features + t


@inner
def gather_products(data: FoldData, work: Workspace, size: int) -> None:
    """Fetch or form the subset's cross-products over all rows."""
    rows = data.rows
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
        return data.held_products[a, b, block]
    held, product = data.held, 0.0
    for depth in range(data.starts[block], data.starts[block + 1]):
        product += held[a, depth] * held[b, depth]
    return product


@inner
def centre(data: FoldData, work: Workspace, size: int, block: int, scale: bool) -> bool:
    """Find counts, means, variances and units, and say whether they can be trusted."""
    counts, means = work.counts, work.means
    variances, units = work.variances, work.units
    for i in range(size + data.targets):
        a = work.columns[i]
        variances[i] = data.squares[a] - held_product(data, a, a, block)
    for c in range(data.classes):
        member = np.uint32(data.features + data.targets + c)
        counts[c] = data.squares[member] - held_product(data, member, member, block)
        share = 1.0 / max(counts[c], 1.0)
        for i in range(size + data.targets):
            a = work.columns[i]
            held = held_product(data, a, member, block)
            summed = data.margins[a, data.targets + c] - held
            means[c, i] = summed * share
            variances[i] -= summed * summed * share
    doubts = 0.0
    for i in range(size):
        varies = above(variances[i], COLLAPSED * data.squares[work.columns[i]])
        if not work.exact[i]:
            doubts += 1.0 - varies
        variances[i] *= varies
        units[i] = varies / sqrt(variances[i] + (1.0 - varies)) if scale else varies
    return reduce_sum(doubts) == 0  # type: ignore[no-any-return]


@inner
def form_gram(data: FoldData, work: Workspace, size: int, block: int) -> None:
    """Fill `gram`, after `gather_products` and `centre`."""
    counts, means = work.counts, work.means
    gram, units = work.gram, work.units
    for i in range(size):
        for j in range(i):
            held = held_product(data, work.columns[i], work.columns[j], block)
            product = work.products[i, j] - held
            for c in range(data.classes):
                product -= counts[c] * means[c, i] * means[c, j]
            gram[i, j] = gram[j, i] = product * units[i] * units[j]
        gram[i, i] = work.variances[i] * units[i] * units[i]


@inner
def target_products(data: FoldData, work: Workspace, size: int, block: int) -> None:
    """Put each target's centred, scaled cross-products with the subset in `vectors`."""
    means, count = work.means, work.counts[0]
    for t in range(data.targets):
        for i in range(size):
            a = work.columns[i]
            held = held_product(data, a, work.columns[size + t], block)
            product = data.margins[a, t] - held
            product -= count * means[0, i] * means[0, size + t]
            work.vectors[t, i] = product * work.units[i]
