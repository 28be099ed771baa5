"""Which rows of a stream are late, which must wait, and which must be kept.

The `order` here is that of the rows that a stream has kept, followed by a new batch.
"""

from collections.abc import Sequence

import numpy as np

from tidyverbs.core.kernels.arrays import Flags
from tidyverbs.core.ordering import Order
from tidyverbs.timeseries.engine.windows import RowWindow, Window


def passed(order: Order, held: Flags) -> Flags:
    """Flag the new rows that come before a kept one, or tie with a returned one.

    `held` says of each kept row whether it is yet to be returned.
    """
    rows, sizes = order.all_rows(), np.diff(order.starts)
    if not len(held):
        return np.zeros(len(rows), np.bool_)
    places, new = np.arange(len(rows)), rows >= len(held)
    newest_kept = np.maximum.reduceat(np.where(new, -1, places), order.starts[:-1])
    late = new & (places < np.repeat(newest_kept, sizes))

    # A tie is placed after the kept row, since it arrived later.
    closed = newest_kept >= 0
    closed[closed] = ~held[rows[newest_kept[closed]]]
    tied = order.times == np.repeat(order.times[newest_kept], sizes)
    return _by_row(order, late | (new & tied & np.repeat(closed, sizes)))


def repeated(order: Order) -> Flags:
    """Flag the rows that have the time of an earlier row in their series."""
    return _by_row(order, order.after_previous(np.equal))


def newest(order: Order) -> Flags:
    """Flag the rows that have their series' latest time."""
    latest = np.repeat(order.times[order.starts[1:] - 1], np.diff(order.starts))
    return _by_row(order, order.times == latest)


def needed(order: Order, windows: Sequence[Window]) -> Flags:
    """Flag the rows that a later window may hold, and always a series' last."""
    stops, sizes = order.starts[1:], np.diff(order.starts)
    flags = np.zeros(order.starts[-1], np.bool_)
    for window in windows:
        if isinstance(window, RowWindow):
            firsts = stops - max(window.back, 1)
            flags |= np.arange(len(flags)) >= np.repeat(firsts, sizes)
        else:
            horizons = window.horizon(order.times[stops - 1])
            flags |= order.times >= np.repeat(horizons, sizes)
    return _by_row(order, flags)


def _by_row(order: Order, by_place: Flags) -> Flags:
    if order.rows is None:
        return by_place
    flags = np.zeros_like(by_place)
    flags[order.rows[by_place]] = True
    return flags
