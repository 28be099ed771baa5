"""A user's matrix of distances: checked, and made fit to search."""

import contextlib
from collections.abc import Iterable
from typing import cast

import numpy as np
import polars as pl

from tidyverbs.core.arrays import matrix as as_matrix
from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import read
from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.threads import in_blocks

BAND = 256
"""Rows at a time, so that Ctrl-C need not wait for a pass over a whole matrix."""


def checked_matrix(check: Checks, distance: object) -> Floats:
    """Want a square of numbers. Its diagonal is never read."""
    if isinstance(distance, pl.DataFrame):
        columns = FrameChecks(check.verb, distance).numeric(
            "distance", distance.columns
        )
        distance = as_matrix(read(distance, columns), columns)
    try:
        matrix = np.asarray(distance)
    except ValueError:
        sizes = [np.size(row) for row in cast(Iterable[Floats], distance)]
        row = int(np.argmax(np.not_equal(sizes, len(sizes))))
        raise check.error(
            f"the {len(sizes):,} rows of `distance` differ in length: "
            f"row {row} has {sizes[row]:,}."
        ) from None
    if matrix.ndim == 2 and matrix.dtype == object:  # None is then located, as NaN is
        with contextlib.suppress(TypeError, ValueError):
            matrix = matrix.astype(np.float64)
    if matrix.dtype.kind not in "iuf" or matrix.ndim != 2:
        raise check.type_error(
            "`distance` must be the name of a rule or a square matrix of numbers, but "
            f"this {type(distance).__name__} has the shape {matrix.shape} and holds "
            f"{matrix.dtype.name}."
        )
    if matrix.shape[0] != matrix.shape[1]:
        raise check.error(f"`distance` must be square, not {matrix.shape}.")
    known = (matrix > -np.inf) & ~np.ma.getmask(distance)  # type: ignore[call-overload]
    np.fill_diagonal(known, True)
    if not known.all():
        row, column = np.unravel_index(known.argmin(), known.shape)
        raise check.error(
            f"`distance` has no value from {row} to {column}. "
            "Write `inf` where there is no way."
        )
    return readonly(matrix.astype(np.float64, copy=False))


def submatrix(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    """Copy these rows and columns."""
    part = np.empty((len(rows), len(columns)))

    def fill(start: int, stop: int) -> None:
        part[start:stop] = matrix[rows[start:stop]].take(columns, axis=1)

    in_blocks(fill, len(rows), BAND)
    return part


def is_symmetric(matrix: Floats) -> bool:
    """Tell whether every way back is as long as the way there."""
    bands = (slice(start, start + BAND) for start in range(0, len(matrix), BAND))
    return all(np.array_equal(matrix[band], matrix[:, band].T) for band in bands)


def searchable(matrix: Floats) -> Floats:
    """Make a matrix finite and not negative, in place. Routes keep their ranking."""
    np.fill_diagonal(matrix, 0)
    _clamp_big_m(matrix)
    matrix -= matrix.min()
    return unitless(matrix)


def unitless(values: Floats) -> Floats:
    """Scale to a largest size of 1 and round to 40 significant bits, in place.

    A change of unit alters only the last few bits, so a search sees the same numbers.
    """
    values /= _largest(values) or 1.0
    bits = values.view(np.int64)
    bits += 1 << 12
    bits &= -1 << 13
    return readonly(values)


def _clamp_big_m(matrix: Floats) -> None:
    """Shrink the "big M" values that forbid or force a leg, so sums keep the others.

    Infinity, or a huge number of either sign, would round the other distances away.
    It need only outweigh a whole route of those, among which may be a lesser big M.
    """
    top, route = _largest(matrix), 2 * len(matrix)
    high, low = matrix == top, matrix == -top
    matrix[high | low] = 0
    if top / route > _largest(matrix):
        _clamp_big_m(matrix)
        top = route * _largest(matrix) or 1.0
    matrix[high], matrix[low] = top, -top
    np.ldexp(matrix, -np.frexp(top)[1], out=matrix)  # exact, and now no sum overflows


def _largest(matrix: Floats) -> float:
    return float(max(matrix.max(), -matrix.min()))
