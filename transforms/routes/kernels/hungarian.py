"""The Hungarian method, for the reduced costs of an asymmetric matrix.

Every tour leaves and enters each stop once, so to lower a whole row or column changes
no ranking. The edges of least reduced cost are far more often those of the best tour.
"""

from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.kernels.jit import inner, no_alloc_kernel, non_literal
from tidyverbs.core.kernels.structs import Struct

MAX_READS = 10**9
"""Entries to read before settling for the duals so far, which are valid too."""


@dataclass(frozen=True)
class _Columns(Struct):
    """What is known of each column."""

    dual: Floats
    owner: Ints
    """The row that it is assigned to, or -1."""
    cost: Floats
    """The shortest augmenting path found that ends at it."""
    before: Ints
    """The column before it on that path, or -1 for the new row."""
    settled: Flags


def reduce_costs(matrix: Floats) -> None:
    """Lower rows and columns in place, to no less than 0. The diagonal is infinite."""
    size, read = len(matrix), 0
    matrix -= matrix.min(axis=1, keepdims=True)
    columns = _Columns(
        matrix.min(axis=0),
        np.full(size, -1),
        np.empty(size),
        np.empty(size, np.int64),
        np.empty(size, np.bool_),
    )
    for row in range(size):
        if read < MAX_READS:
            read += size * _augment(matrix, row, columns)
    matrix -= columns.dual
    matrix -= matrix.min(axis=1, keepdims=True)


@no_alloc_kernel
def _augment(matrix: Floats, new: int, columns: _Columns) -> int:
    """Give a row a column by the shortest augmenting path. Count the rows read."""
    dual, owner, cost = columns.dual, columns.owner, columns.cost
    before, settled = columns.before, columns.settled
    for j in range(len(dual)):
        cost[j], settled[j] = np.inf, False
    column, rows = _dijkstra_step(matrix[new], 0.0, non_literal(-1), columns), 1
    while owner[column] >= 0:
        row, rows = matrix[owner[column]], rows + 1
        base = cost[column] - row[column] + dual[column]
        column = _dijkstra_step(row, base, column, columns)
    for j in range(len(dual)):
        if settled[j]:
            dual[j] += cost[j] - cost[column]
    while before[column] >= 0:
        owner[column], column = owner[before[column]], before[column]
    owner[column] = new
    return rows


@inner
def _dijkstra_step(row: Floats, base: float, held: int, columns: _Columns) -> int:
    """Relax the edges from the owner of `held`, and settle the nearest column."""
    dual, owner, cost = columns.dual, columns.owner, columns.cost
    before, settled = columns.before, columns.settled
    nearest, least = 0, np.inf
    for j in range(len(row)):
        if not settled[j]:
            if base + row[j] - dual[j] < cost[j]:
                cost[j], before[j] = base + row[j] - dual[j], held
            if cost[j] < least or (cost[j] == least and owner[j] < 0):
                nearest, least = j, cost[j]
    settled[nearest] = True
    return nearest
