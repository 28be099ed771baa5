"""Tall-skinny QR (TSQR): Householder reflections fold rows into a small triangle R.

R is that of `[1, columns - origin]`, and stands in for the rows in any least-squares
fit. Cross products would be quicker to make, but they square the condition number. The
origin lies among the rows, so a large offset is gone before any rounding happens.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints, aligned_zeros, readonly
from tidyverbs.core.kernels.jit import inner, no_alloc_kernel, non_literal
from tidyverbs.core.kernels.pointers import ColumnPointers, floats_at, prefetch

_TILE = 256
"""Rows folded in at a time: few enough to stay in the processor's nearest cache."""


class QRFactor(NamedTuple):
    """The R factor of each of a number of groups. Column 0 is the constant."""

    n: Ints
    """Rows that are complete and have a weight above zero: (groups,)."""
    origin: Floats
    """What was taken off each column: (groups, columns)."""
    r: Floats
    """Transposed, so that each column is contiguous: (groups, columns, columns)."""

    @classmethod
    def empty(cls, groups: int, variables: int) -> Self:
        """Make the factor of no rows."""
        shape = (groups, variables + 1)
        return cls(
            np.zeros(groups, np.int64), np.zeros(shape), np.zeros((*shape, shape[1]))
        )

    def add(self, columns: ColumnPointers, weights: Floats, starts: Ints) -> None:
        """Take in rows: `starts[g]:starts[g + 1]` for group g. Weights may be empty."""
        width = len(columns.addresses) + 1
        assert (len(starts) - 1, width) == self.origin.shape
        assert starts[-1] == columns.rows
        assert len(weights) in (0, columns.rows)
        tile = aligned_zeros(width + 1, _TILE)
        arrays = columns.addresses, readonly(weights), readonly(starts)
        _add(self, *arrays, tile[:-1], tile[-1])

    def merged(self, other: "QRFactor") -> "QRFactor":
        """Give the factor of the rows of both, which have the same groups."""
        assert other.r.shape == self.r.shape
        origin = np.where((self.n > 0)[:, None], self.origin, other.origin)
        total = QRFactor(self.n + other.n, origin, self.r.copy())
        for group, moved in enumerate(other.moved_to(origin)):
            _fold(total.r[group], moved, len(moved), 0)
        return total

    def moved_to(self, origin: Floats | float) -> Floats:
        """Copy R as it would be with another origin: only its top row moves."""
        r = self.r.copy()
        with np.errstate(all="ignore"):  # an infinity is reported by the solution
            r[:, :, 0] += r[:, :1, 0] * (self.origin - origin)
        return r

    def of(self, groups: slice) -> "QRFactor":
        """View some of the groups."""
        return QRFactor(self.n[groups], self.origin[groups], self.r[groups])


@no_alloc_kernel.reassociated
def _add(
    factor: QRFactor,
    columns: Ints,
    weights: Floats,
    starts: Ints,
    tile: Floats,
    mass: Floats,
) -> None:
    """Fold rows in, a tile at a time. The constant is reflected as they are loaded."""
    n, origin, r = factor
    for group in range(len(n)):
        for start in range(starts[group], starts[group + 1], _TILE):
            rows = min(_TILE, starts[group + 1] - start)
            usable, total = _weigh(mass, columns, weights, start, rows)
            if usable == 0:
                continue
            for i in range(rows):
                tile[0, i] = math.sqrt(mass[i]) if len(weights) else mass[i]
            head, scale = _reflection(r[group], non_literal(0), total)
            for j in range(1, len(tile)):
                column = floats_at(columns[j - 1] + 8 * start)
                for ahead in range(start + rows, start + 2 * rows, 8):
                    prefetch(columns[j - 1] + 8 * ahead)  # arrives as this tile folds
                if n[group] == 0:
                    origin[group, j] = _load(tile, j, column, mass[:rows], 0.0) / total
                along = _load(tile, j, column, mass[:rows], origin[group, j])
                along = (along + head * r[group, j, 0]) * scale
                r[group, j, 0] += along * head
                for i in range(rows):
                    tile[j, i] = (tile[j, i] + along) * tile[0, i]
            n[group] += usable
            _fold(r[group], tile, rows, non_literal(1))


@inner.reassociated
def _weigh(
    mass: Floats, columns: Ints, weights: Floats, start: int, rows: int
) -> tuple[int, float]:
    """Give each row its weight, or 0 if it lacks a value. Count and sum the rest."""
    for i in range(rows):
        mass[i] = weights[np.uint64(start + i)] if len(weights) else 1.0
    for j in range(len(columns)):
        column = floats_at(columns[j] + 8 * start)
        for i in range(rows):
            mass[i] = mass[i] if column[i] == column[i] else 0.0
    usable, total = 0, 0.0
    for i in range(rows):
        mass[i] = mass[i] if mass[i] > 0 else 0.0
        usable += mass[i] > 0
        total += mass[i]
    return usable, total


@inner.reassociated
def _load(tile: Floats, j: int, column: Floats, mass: Floats, origin: float) -> float:
    """Copy a column in, less its origin, and give its weighted sum."""
    total = 0.0
    for i in range(len(mass)):
        shifted = column[i] - origin
        tile[j, i] = value = shifted if mass[i] > 0 else 0.0
        total += value * mass[i]
    return total


@no_alloc_kernel.reassociated
def _fold(r: Floats, tile: Floats, rows: int, first: int) -> None:
    """Reflect the rows of `tile` into `r`, from column `first` on.

    Reflections are applied two at a time, which halves the writing to the tile.
    """
    for j in range(first, len(tile), 2):
        squares = cross = 0.0
        k = min(j + 1, len(tile) - 1)
        for i in range(rows):
            squares += tile[j, i] * tile[j, i]
            cross += tile[j, i] * tile[k, i]
        head_j, scale_j = _reflection(r, j, squares)
        if k == j:
            return
        along_j = (cross + head_j * r[k, j]) * scale_j
        r[k, j] += along_j * head_j
        squares = cross = 0.0
        for i in range(rows):
            tile[k, i] = value = tile[k, i] + along_j * tile[j, i]
            squares += value * value
            cross += value * tile[j, i]
        head_k, scale_k = _reflection(r, k, squares)

        for later in range(k + 1, len(tile)):
            along_j = along_k = 0.0
            for i in range(rows):
                along_j += tile[j, i] * tile[later, i]
                along_k += tile[k, i] * tile[later, i]
            along_j = (along_j + head_j * r[later, j]) * scale_j
            along_k += along_j * cross
            along_k = (along_k + head_k * r[later, k]) * scale_k
            r[later, j] += along_j * head_j
            r[later, k] += along_k * head_k
            for i in range(rows):
                tile[later, i] += along_j * tile[j, i] + along_k * tile[k, i]


@inner
def _reflection(r: Floats, j: int, squares: float) -> tuple[float, float]:
    """Take `squares` into the diagonal, by Householder's I + scale v v'.

    Give the `head` of v, whose other entries are the tile's column j, and `scale`.
    """
    if squares < 1e-290:  # nothing to reflect, and `scale` would overflow
        return 0.0, 0.0
    old = r[j, j]
    r[j, j] = new = -math.copysign(math.sqrt(old * old + squares), old)
    return old - new, 1 / (new * (old - new))
