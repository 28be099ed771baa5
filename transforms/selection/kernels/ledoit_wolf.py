"""LDA's covariance with Ledoit and Wolf's (2004) shrinkage: `shrinkage="auto"`.

Each class's correlations are shrunk by their own amount, which depends on fourth
moments. Those cannot be downdated, so this reads the training rows.
"""

from dataclasses import dataclass

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.core.kernels.simd import Vector, VectorArray, above
from tidyverbs.selection.kernels.downdating import FoldData, Workspace
from tidyverbs.selection.kernels.lanes import WIDTH
from tidyverbs.selection.kernels.lda import Discriminant, count_rows, unit_variance

BATCH = 4
"""Rows that go into a scatter matrix together, for each time that it is stored."""


@dataclass(frozen=True)
class LedoitWolfLda(Discriminant):
    """The settings, and each class's rows."""

    order: Ints
    edges: Ints
    """Class c has the rows `order[edges[c]:edges[c + 1]]`."""


@inner
def gram(
    model: LedoitWolfLda, data: FoldData, work: Workspace, size: int, block: int
) -> None:
    """Form the training rows times the classes' shrunk covariances, pooled."""
    pooled, scatter = work.gram, work.root
    inverse, unit = work.vectors[BATCH], work.vectors[BATCH + 1]
    _mark_training(data, work, block)
    rows = count_rows(data, work)
    for i in range(size):
        unit[i] = unit_variance(model, data, work, i)
        for j in range(i + 1):
            pooled[i, j] = 0.0
    for c in range(data.classes):
        _scatter(model, data, work, size, c)
        count, varying = max(work.counts[c], 1.0), _invert_variances(data, work, size)
        shrinkage = _shrinkage(model, data, work, size, c, varying)
        weight = rows * model.priors[block, c] / count
        kept, ridge = weight * (1.0 - shrinkage), weight * shrinkage * varying / size
        for i in range(size):
            for j in range(i + 1):
                pooled[i, j] += kept * scatter[i, j]
            constant = 1.0 - above(inverse[i], 0.0)
            pooled[i, i] += ridge * (scatter[i, i] + constant * count * unit[i])


@inner
def _mark_training(data: FoldData, work: Workspace, block: int) -> None:
    for row in range(len(work.training)):
        work.training[row] = 1.0
    for depth in range(data.starts[block], data.starts[block + 1]):
        for lane in range(WIDTH):
            if data.present[depth, lane]:
                work.training[data.sources[depth, lane], lane] = 0.0


@inlined
def _deviations(
    data: FoldData, work: Workspace, size: int, c: int, row: int, out: VectorArray
) -> None:
    """Write a row less its class's mean, or zeros where the row is held out."""
    trained, means = work.training[row], work.means
    part, place = row // WIDTH, row % WIDTH
    for i in range(size):
        out[i] = (data.rows[work.columns[i], part, place] - means[c, i]) * trained


@inner
def _scatter(
    model: LedoitWolfLda, data: FoldData, work: Workspace, size: int, c: int
) -> None:
    """Put the lower triangle of a class's scatter matrix in `root`."""
    scatter, rows = work.root, work.vectors
    for i in range(size):
        for j in range(i + 1):
            scatter[i, j] = 0.0
    for first in range(model.edges[c], model.edges[c + 1], BATCH):
        for k in range(BATCH):
            if first + k < model.edges[c + 1]:
                _deviations(data, work, size, c, model.order[first + k], rows[k])
            else:
                for i in range(size):
                    rows[k, i] = 0.0
        for i in range(size):
            r0, r1, r2, r3 = rows[0, i], rows[1, i], rows[2, i], rows[3, i]
            for j in range(i + 1):
                summed = scatter[i, j] + r0 * rows[0, j] + r1 * rows[1, j]
                scatter[i, j] = summed + r2 * rows[2, j] + r3 * rows[3, j]


@inner
def _invert_variances(data: FoldData, work: Workspace, size: int) -> Vector:
    """Invert the scatter matrix's diagonal, and count the columns that vary."""
    scatter, inverse, varying = work.root, work.vectors[BATCH], 0.0
    for i in range(size):
        varies = above(scatter[i, i], 1e-24 * data.squares[work.columns[i]])
        inverse[i] = varies / (scatter[i, i] + (1.0 - varies))
        varying += varies
    return varying


@inner
def _shrinkage(
    model: LedoitWolfLda,
    data: FoldData,
    work: Workspace,
    size: int,
    c: int,
    varying: Vector,
) -> Vector:
    """Give the correlations' sampling variance over their distance from the target."""
    scatter, vectors = work.root, work.vectors
    row, inverse = vectors[0], vectors[BATCH]
    correlations = varying  # the sum of their squares
    for i in range(size):
        squares = 0.0
        for j in range(i):
            squares += scatter[i, j] * inverse[j] * scatter[i, j]
        correlations += 2.0 * squares * inverse[i]
    fourth = 0.0
    for at in range(model.edges[c], model.edges[c + 1]):
        _deviations(data, work, size, c, model.order[at], row)
        length = 0.0
        for i in range(size):
            length += row[i] * row[i] * inverse[i]
        fourth += length * length
    variance = fourth - correlations / max(work.counts[c], 1.0)
    distance = correlations - varying * varying / size
    return max(min(variance, distance), 0.0) / max(distance, 1e-300)
