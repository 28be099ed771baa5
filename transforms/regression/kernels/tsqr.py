"""Tall-skinny QR (TSQR): Householder reflections fold rows into a small triangle R.

R is that of `[1, columns - origin]`, and stands in for the rows in any least-squares
fit. Cross products would be quicker to make, but they square the condition number. The
origin lies among the rows, so a large offset is gone before any rounding happens.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints, aligned_zeros, readonly
from tidyverbs.core.kernels.jit import (
    inlined,
    inner,
    no_alloc_kernel,
    non_literal,
    single_use,
)
from tidyverbs.core.kernels.pointers import ColumnPointers, floats_at, prefetch
from tidyverbs.core.kernels.simd import (
    REGISTER_BYTES,
    Vector,
    reduce_sum,
    slice_loader,
    store_slice,
)

_TILE = 256
"""Rows folded in at a time: few enough to stay in the processor's nearest cache."""
_LANES = REGISTER_BYTES // 8
_vector = slice_loader(_LANES)
_WIDE = 12
"""From so many columns on, four reflections at a time are quicker than two."""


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
        _add(self, *arrays, tile[:-1], tile[-1], np.empty(width), _wide(width))

    def merged(self, other: "QRFactor") -> "QRFactor":
        """Give the factor of the rows of both, which have the same groups."""
        assert other.r.shape == self.r.shape
        origin = np.where((self.n > 0)[:, None], self.origin, other.origin)
        total = QRFactor(self.n + other.n, origin, self.r.copy())
        width = origin.shape[1]
        tile = aligned_zeros(width, width + -width % _LANES)
        for group, moved in enumerate(other.moved_to(origin)):
            tile[:, :width] = moved
            _merge(total.r[group], tile, _wide(width))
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


def _wide(width: int) -> int | None:
    """Give None for a narrow fit, so that numba does not compile the fours for it."""
    return _WIDE if width > _WIDE else None


@no_alloc_kernel.reassociated
def _add(
    qr: QRFactor,
    columns: Ints,
    weights: Floats,
    starts: Ints,
    tile: Floats,
    mass: Floats,
    sums: Floats,
    wide: int | None,
) -> None:
    """Fold rows in, a tile at a time. The constant is reflected as they are loaded."""
    n, origin, r = qr
    for group in range(len(n)):
        for start in range(starts[group], starts[group + 1], _TILE):
            rows = min(_TILE, starts[group + 1] - start)
            for i in range(rows):
                mass[i] = weights[np.uint64(start + i)] if len(weights) else 1.0
            if not _sum_columns(columns, start, mass[:rows], origin[group], sums):
                _drop_missing(columns, start, mass[:rows])
                _sum_columns(columns, start, mass[:rows], origin[group], sums)
            usable, total = 0, 0.0
            for i in range(rows):
                weight = mass[i] if mass[i] > 0 else 0.0
                usable, total = usable + (weight > 0), total + weight
                tile[0, i] = math.sqrt(weight) if len(weights) else weight
            if usable == 0:
                continue
            if n[group] == 0:
                for j in range(1, len(tile)):
                    origin[group, j] = sums[j] / total
                _sum_columns(columns, start, mass[:rows], origin[group], sums)

            head, scale = _reflection(r[group], non_literal(0), total)
            for j in range(1, len(tile)):
                for ahead in range(start + rows, start + 2 * rows, 8):
                    prefetch(columns[j - 1] + 8 * ahead)  # arrives as this tile folds
                along = (sums[j] + head * r[group, j, 0]) * scale
                r[group, j, 0] += along * head
                column = floats_at(columns[j - 1] + 8 * start)
                _load(tile[j], column, tile[0, :rows], origin[group, j], along)
            n[group] += usable
            _fold(r[group], tile, rows, non_literal(1), wide)


@inner.reassociated
def _sum_columns(
    columns: Ints, start: int, mass: Floats, origin: Floats, sums: Floats
) -> bool:
    """Sum each weighted column about its origin, and say if no value was missing."""
    complete = True
    for j in range(len(columns)):
        column, centre, total = floats_at(columns[j] + 8 * start), origin[j + 1], 0.0
        for i in range(len(mass)):
            term = (column[i] - centre) * mass[i]
            total += term if mass[i] > 0 else 0.0
        sums[j + 1] = total
        complete &= total == total
    return complete


@single_use
def _drop_missing(columns: Ints, start: int, mass: Floats) -> None:
    for j in range(len(columns)):
        column = floats_at(columns[j] + 8 * start)
        for i in range(len(mass)):
            mass[i] = mass[i] if column[i] == column[i] else 0.0


@inner
def _load(
    to: Floats, column: Floats, roots: Floats, origin: float, along: float
) -> None:
    """Copy a reflected column in. The origin must go first, so no reassociation."""
    for i in range(len(roots)):
        value = (column[i] - origin + along) * roots[i]
        to[i] = value if roots[i] > 0 else 0.0


@no_alloc_kernel
def _merge(r: Floats, other: Floats, wide: int | None) -> None:
    _fold(r, other, len(other), non_literal(0), wide)


@single_use
def _fold(r: Floats, tile: Floats, rows: int, first: int, wide: int | None) -> None:
    """Reflect the rows of `tile` into `r`, from column `first` on.

    Reflections are applied two or four at a time, which spares trips to the cache.
    """
    j, width = first, len(tile)
    if wide is not None:
        for column in range(width):  # fill up the last vector
            for i in range(rows, rows + -rows % _LANES):
                tile[column, i] = 0.0
        while width - j >= wide:
            stop = j + 4 + (width - j) % 2
            a = _reflect_two(r, tile, rows, j, stop)
            b = _reflect_two(r, tile, rows, j + 2, stop)
            _apply_four(r, tile, rows, j, stop, a + b)
            j += 4
    for rest in range(j, width, 2):
        _reflect_two(r, tile, rows, rest, width)


@inner.reassociated
def _reflect_two(
    r: Floats, tile: Floats, rows: int, j: int, stop: int
) -> tuple[float, ...]:
    """Reflect columns j and j + 1 away, and update the columns up to `stop`.

    Give the two reflections' heads and scales.
    """
    squares = cross = 0.0
    k = min(j + 1, stop - 1)
    for i in range(rows):
        squares += tile[j, i] * tile[j, i]
        cross += tile[j, i] * tile[k, i]
    head_j, scale_j = _reflection(r, j, squares)
    if k == j:
        return head_j, scale_j, 0.0, 0.0
    along_j = (cross + head_j * r[k, j]) * scale_j
    r[k, j] += along_j * head_j
    squares = cross = 0.0
    for i in range(rows):
        tile[k, i] = value = tile[k, i] + along_j * tile[j, i]
        squares += value * value
        cross += value * tile[j, i]
    head_k, scale_k = _reflection(r, k, squares)

    for later in range(k + 1, stop):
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
    return head_j, scale_j, head_k, scale_k


@inner
def _apply_four(
    r: Floats,
    tile: Floats,
    rows: int,
    j: int,
    start: int,
    reflections: tuple[float, ...],
) -> None:
    """Apply the four reflections from j on to the columns from `start` on, in pairs."""
    c10 = c20 = c21 = c30 = c31 = c32 = 0.0
    for i in range(0, rows, _LANES):
        a, b, c, d = _four(tile, j, i)
        c10, c20, c21 = c10 + b * a, c20 + c * a, c21 + c * b
        c30, c31, c32 = c30 + d * a, c31 + d * b, c32 + d * c
    crosses = (*_sums(c10, c20, c21, c30), reduce_sum(c31), reduce_sum(c32))
    for x in range(start, len(tile), 2):
        x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = 0.0
        for i in range(0, rows, _LANES):
            a, b, c, d = _four(tile, j, i)
            p, q = _vector(tile, x, i), _vector(tile, x + 1, i)
            x0, x1, x2, x3 = x0 + p * a, x1 + p * b, x2 + p * c, x3 + p * d
            y0, y1, y2, y3 = y0 + q * a, y1 + q * b, y2 + q * c, y3 + q * d
        u = _in_turn(r[x, j:], _sums(x0, x1, x2, x3), crosses, reflections)
        v = _in_turn(r[x + 1, j:], _sums(y0, y1, y2, y3), crosses, reflections)
        for i in range(0, rows, _LANES):
            a, b, c, d = _four(tile, j, i)
            p, q = _vector(tile, x, i), _vector(tile, x + 1, i)
            store_slice(tile, x, i, p + a * u[0] + b * u[1] + c * u[2] + d * u[3])
            store_slice(tile, x + 1, i, q + a * v[0] + b * v[1] + c * v[2] + d * v[3])


@inlined
def _four(tile: Floats, j: int, i: int) -> tuple[Vector, ...]:
    a, b = _vector(tile, j, i), _vector(tile, j + 1, i)
    return a, b, _vector(tile, j + 2, i), _vector(tile, j + 3, i)


@inlined
def _sums(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[float, ...]:
    return reduce_sum(a), reduce_sum(b), reduce_sum(c), reduce_sum(d)


@inlined
def _in_turn(
    r: Floats,
    dots: tuple[float, ...],
    crosses: tuple[float, ...],
    reflections: tuple[float, ...],
) -> tuple[float, ...]:
    """Give how far four reflections move a column along each, and update its `r`."""
    c10, c20, c21, c30, c31, c32 = crosses
    h0, s0, h1, s1, h2, s2, h3, s3 = reflections
    a0 = (dots[0] + h0 * r[0]) * s0
    a1 = (dots[1] + h1 * r[1] + a0 * c10) * s1
    a2 = (dots[2] + h2 * r[2] + a0 * c20 + a1 * c21) * s2
    a3 = (dots[3] + h3 * r[3] + a0 * c30 + a1 * c31 + a2 * c32) * s3
    r[0], r[1] = r[0] + a0 * h0, r[1] + a1 * h1
    r[2], r[3] = r[2] + a2 * h2, r[3] + a3 * h3
    return a0, a1, a2, a3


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
