"""Lay a task's rows out by fold, as the kernels take them."""

import numpy as np

from tidyverbs.core.kernels.arrays import (
    Codes,
    Flags,
    Floats,
    Ints,
    aligned_zeros,
    readonly,
)
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.engine.folds import Folds
from tidyverbs.selection.kernels.downdating import COLLAPSED, FoldData, Workspace
from tidyverbs.selection.kernels.lanes import WIDTH

MAX_TABLE_BYTES = 256 << 20
"""The most that a table of cross-products may take. Past it they come on demand."""

_TABLE_SLICE = 10**10
"""Multiplications between two chances for Ctrl-C."""

_SHALLOW = 8
"""Up to this many rows in a fold, forming a cross-product beats fetching it."""


def place_rows(folds: Folds) -> tuple[Ints, Ints]:
    """Give each block's start, and each held-out row's place in depth x lanes.

    Folds of like size share a block, so that little padding is needed.
    """
    sizes = np.diff(folds.starts)
    order = np.argsort(-sizes, kind="stable")
    starts = np.cumsum([0, *sizes[order][::WIDTH], 0])
    block, lane = np.divmod(np.repeat(np.argsort(order), sizes), WIDTH)
    depth = np.arange(len(folds.tests)) - np.repeat(folds.starts[:-1], sizes)
    return starts, (starts[block] + depth) * WIDTH + lane


def training_counts(classes: Codes, folds: Folds, starts: Ints, places: Ints) -> Floats:
    """Count the training rows by block, class and lane."""
    totals, blocks = np.bincount(classes), len(starts) - 1
    depth, lane = np.divmod(places, WIDTH)
    block = np.searchsorted(starts, depth, side="right") - 1
    cells = (block * len(totals) + classes[folds.tests]) * WIDTH + lane
    held = np.bincount(cells, minlength=blocks * len(totals) * WIDTH)
    return (totals[:, None] - held.reshape(blocks, -1, WIDTH)).astype(np.float64)


def lay_out(
    x: Floats,
    target: Floats,
    classes: Codes,
    folds: Folds,
    starts: Ints,
    places: Ints,
    *,
    tables: bool,
    fewest: int,
    predicts: bool,
) -> FoldData:
    """Copy the data into lanes. `fewest` is the fewest training rows of a class."""
    (count, features), class_count = x.shape, int(classes.max()) + 1
    columns = features + 1 + class_count
    rows = np.zeros((columns, -(-count // WIDTH) * WIDTH))
    rows[features, :count] = target
    rows[features + 1 + classes, np.arange(count)] = 1.0
    exact = np.zeros(columns, np.bool_)

    def shift(first: int, last: int) -> None:
        part, middles = rows[first:last, :count], middle(x[:, first:last])
        np.subtract(x.T[first:last], middles[:, None], out=part)
        exact[first:last] = _exact(part, middles, fewest)

    in_blocks(shift, features, max(1, 2**18 // count))

    present = np.zeros(starts[-1] * WIDTH)
    present[places] = 1.0
    if np.array_equal(places, folds.tests) and len(present) == rows.shape[1]:
        held = rows  # leave-one-out
    else:
        sources = np.zeros(len(present), np.int64)
        sources[places] = folds.tests
        held = rows.take(sources, axis=1)
        held *= present
    held = held.reshape(columns, -1, WIDTH)

    budget = MAX_TABLE_BYTES * tables
    return FoldData(
        features=features,
        classes=class_count,
        single=len(folds) == len(folds.tests),
        predicts=predicts,
        rows=readonly(rows.reshape(columns, -1, WIDTH)),
        held=readonly(held),
        present=readonly(present.reshape(-1, WIDTH)),
        starts=readonly(starts),
        squares=readonly(np.einsum("ij,ij->i", rows, rows)),
        margins=readonly(rows @ rows[features:].T),
        products=readonly(_products(rows, budget)),
        held_products=readonly(_held_products(held, starts, budget)),
        exact=readonly(exact),
    )


def middle(x: Floats) -> Floats:
    """Pick a middling value of each column: subtracting it keeps a constant exact."""
    sample = np.sort(x[:: len(x) // 128 + 1], axis=0)
    return sample[len(sample) // 2]  # type: ignore[no-any-return]


def make_workspace(data: FoldData, room: int, square: int, vectors: int) -> Workspace:
    """Make scratch space for `room` features, and a Gram matrix for `square`."""

    def lanes(*shape: int) -> Floats:
        # An odd length keeps the rows of a matrix out of each other's cache lines.
        return aligned_zeros(*shape[:-1], shape[-1] | 1, WIDTH)

    return Workspace(
        columns=np.empty(room + 2, np.uint32),
        exact=np.empty(room + 2, np.bool_),
        products=np.empty((square, square | 1)),
        counts=lanes(data.classes),
        means=lanes(data.classes, room + 1),
        variances=lanes(room),
        units=lanes(room),
        gram=lanes(square, square),
        root=lanes(square, square),
        small_root=lanes(data.classes, data.classes),
        slopes=lanes(room + 2),
        vectors=lanes(vectors, room),
        scores=lanes(2, data.classes),
        predicted=lanes(len(data.present)),
    )


def _exact(shifted: Floats, middles: Floats, fewest: int) -> Flags:
    """Find the columns whose variance in any fold is either plain to see, or 0.

    Those are whole numbers, and columns of one whole number with a few exceptions.
    Other constants leave rounding in scikit-learn's means, which it then scales up.
    """
    exact: Flags = middles == np.round(middles)
    values = shifted[exact]
    squares = values * values
    least = 4 * COLLAPSED * squares.sum(axis=1)
    whole = (values == np.round(values)).all(axis=1) & (least < 1)
    sparse = np.count_nonzero(values, axis=1) < fewest
    distinct = ((squares > least[:, None]) | (values == 0)).all(axis=1)
    exact[exact] = whole | (sparse & distinct)
    return exact


def _products(rows: Floats, budget: int) -> Floats:
    columns, count = rows.shape
    if 8 * columns**2 > budget:
        return np.empty((0, 0))
    table, step = np.zeros((columns, columns)), _TABLE_SLICE // columns**2
    for first in range(0, count, step):
        part = rows[:, first : first + step]
        table += part @ part.T
    return table


def _held_products(held: Floats, starts: Ints, budget: int) -> Floats:
    columns, blocks = len(held), len(starts) - 1
    if starts[1] <= _SHALLOW or 8 * WIDTH * blocks * columns**2 > budget:
        return np.empty((0, 0, 0, WIDTH))
    table = aligned_zeros(columns, columns, blocks, WIDTH)
    for block in range(blocks - 1):
        for first in range(starts[block], starts[block + 1], 1024):
            part = held[:, first : min(first + 1024, starts[block + 1])]
            part = np.ascontiguousarray(part.transpose(2, 0, 1))
            table[:, :, block] += (part @ part.transpose(0, 2, 1)).transpose(1, 2, 0)
    return table
