"""Lay a task's rows out by fold, as the kernels take them."""

import math

import numpy as np

from tidyverbs.core.kernels.arrays import (
    Codes,
    Flags,
    Floats,
    Ints,
    aligned_zeros,
)
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.engine.folds import Folds
from tidyverbs.selection.kernels.downdating import COLLAPSED, FoldData, Workspace
from tidyverbs.selection.kernels.lanes import WIDTH

MAX_TABLE_BYTES = 256 << 20
"""The most that a table of cross-products may take. Past it they come on demand."""

_TABLE_SLICE = 10**10
"""Multiplications between two chances for Ctrl-C."""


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
    targets: Floats,
    classes: Codes,
    folds: Folds,
    placement: tuple[Ints, Ints],
    *,
    pairs: float,
    fewest: int,
    classifies: bool,
    single: bool,
    predicts: bool,
    strict: bool,
) -> FoldData:
    """Copy the data into lanes, with the tables that so many `pairs` make worthwhile.

    `fewest` is the fewest training rows of a class.
    """
    (count, features), (starts, places) = x.shape, placement
    class_count, first_class = int(classes.max()) + 1, features + targets.shape[1]
    columns = first_class + class_count
    rows = aligned_zeros(columns, -(-count // WIDTH) * WIDTH)
    shifts, exact = np.zeros(first_class), np.zeros(columns, np.bool_)
    if not classifies:
        shifts[features:] = _middle(targets)
    rows[features:first_class, :count] = (targets - shifts[features:]).T
    rows[first_class + classes, np.arange(count)] = 1.0

    def shift(first: int, last: int) -> None:
        part = rows[first:last, :count]
        shifts[first:last] = middles = _middle(x[:, first:last])
        np.subtract(x.T[first:last], middles[:, None], out=part)
        exact[first:last] = _exact(part, middles, fewest)

    in_blocks(shift, features, max(1, 2**18 // count))
    squares = np.einsum("ij,ij->i", rows, rows)
    if not strict:  # a search need not copy what scikit-learn makes of a constant
        exact |= squares == 0

    present, sources = (
        np.zeros(starts[-1] * WIDTH),
        np.zeros(starts[-1] * WIDTH, np.int64),
    )
    present[places], sources[places] = 1.0, folds.tests
    if np.array_equal(places, folds.tests) and len(present) == rows.shape[1]:
        held = rows  # leave-one-out
    else:
        held = aligned_zeros(columns, len(sources))
        rows.take(sources, axis=1, out=held, mode="clip")  # "raise" would make a copy
        held *= present
    held = held.reshape(columns, -1, WIDTH)

    uses = pairs / columns**2  # of each entry in a table
    return FoldData(
        n_rows=count,
        features=features,
        targets=targets.shape[1],
        classes=class_count,
        classifies=classifies,
        single=single,
        predicts=predicts,
        strict=strict,
        shifts=shifts,
        rows=rows.reshape(columns, -1, WIDTH),
        held=held,
        present=present.reshape(-1, WIDTH),
        sources=sources.reshape(-1, WIDTH),
        starts=starts,
        squares=squares,
        margins=rows @ rows[features:].T,
        products=_products(rows, uses),
        held_products=_held_products(held, starts, uses),
        exact=exact,
    )


def _middle(x: Floats) -> Floats:
    """Pick a middling value of each column: subtracting it keeps a constant exact."""
    sample = np.sort(x[:: len(x) // 128 + 1], axis=0)
    return sample[len(sample) // 2]  # type: ignore[no-any-return]


def make_workspace(
    data: FoldData,
    room: int,
    square: int,
    vectors: int,
    candidates: int = 1,
    rows: int = 0,
) -> Workspace:
    """Make scratch space for `room` features, and a Gram matrix for `square`."""
    outputs, wide = max(data.classes, data.targets), room + data.targets + 3
    # An odd length keeps the rows of a matrix out of each other's cache lines.
    wide, square = wide | 1, square | 1
    shapes = {
        "counts": (data.classes,),
        "means": (data.classes, wide),
        "variances": (wide,),
        "units": (room,),
        "gram": (square + 3, square),
        "root": (square, square),
        "small": (outputs, outputs),
        "slopes": (outputs, wide),
        "intercepts": (outputs,),
        "scores": (4, outputs),
        "vectors": (vectors, wide),
        "offsets": (data.classes, wide),
        "scalars": (2,),
        "training": (rows,),
        "predicted": (candidates, outputs, len(data.present) * data.predicts),
    }
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    lanes = aligned_zeros(ends[-1], WIDTH)
    return Workspace(
        columns=np.empty(wide, np.uint32),
        exact=np.empty(wide, np.bool_),
        products=np.empty((square, square)),
        losses=np.zeros((candidates, 2)),
        **{
            name: lanes[end - math.prod(shape) : end].reshape(*shape, WIDTH)
            for (name, shape), end in zip(shapes.items(), ends, strict=True)
        },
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


def _products(rows: Floats, uses: float) -> Floats:
    columns, count = rows.shape
    if uses < 1 / 8 or 8 * columns**2 > MAX_TABLE_BYTES:
        return np.empty((0, 0))
    table, step = np.zeros((columns, columns)), _TABLE_SLICE // columns**2
    for first in range(0, count, step):
        part = rows[:, first : first + step]
        table += part @ part.T
    return table


def _held_products(held: Floats, starts: Ints, uses: float) -> Floats:
    columns, blocks = len(held), len(starts) - 1
    # Each use saves the operations by which a fold's rows outnumber one slow fetch.
    pays = starts[1] > 8 and uses * (starts[1] - 8) > 30 + starts[1] / 4
    if not pays or 8 * WIDTH * blocks * columns**2 > MAX_TABLE_BYTES:
        return np.empty((0, 0, 0, WIDTH))
    table = aligned_zeros(columns, columns, blocks, WIDTH)
    for block in range(blocks - 1):
        for first in range(starts[block], starts[block + 1], 1024):
            part = held[:, first : min(first + 1024, starts[block + 1])]
            part = np.ascontiguousarray(part.transpose(2, 0, 1))
            table[:, :, block] += (part @ part.transpose(0, 2, 1)).transpose(1, 2, 0)
    return table
