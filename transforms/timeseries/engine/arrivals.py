"""A stream's reorder buffer: which rows are late, which are due, and which are kept.

The `state` here has the rows that a stream has kept, followed by any new batch, and
`order` is theirs. Flags are by row.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.ordering import Order
from tidyverbs.timeseries.engine.arrow_buffers import boolean_series
from tidyverbs.timeseries.engine.exponential import empty_states
from tidyverbs.timeseries.engine.spec import WindowSpec
from tidyverbs.timeseries.engine.stream_state import StreamState, compacted
from tidyverbs.timeseries.engine.windows import RowWindow, TimeWindow


def late(spec: WindowSpec, order: Order, state: StreamState) -> Flags:
    """Flag the rows that come before a settled one, or would change a returned one."""
    rows, sizes = order.all_rows(), np.diff(order.starts)
    waiting = state.waiting[rows]
    if waiting.all():
        return ~waiting
    places = np.arange(len(rows))
    settled = np.maximum.reduceat(np.where(waiting, -1, places), order.starts[:-1])
    refused = places < np.repeat(settled, sizes)
    if spec.counts_rows or spec.shares_ties:
        # A tie is placed after the settled row, since it arrived later.
        returned = (settled >= 0) & ~state.held[rows[settled]]
        tied = order.times == np.repeat(order.times[settled], sizes)
        refused |= tied & np.repeat(returned, sizes)
    return _by_row(order, refused & waiting, len(rows))


def repeated(order: Order) -> Flags:
    """Flag the rows that have the time of an earlier row in their series."""
    return _by_row(order, order.after_previous(np.equal), len(order.times))


def newest(order: Order) -> Flags:
    """Flag the rows that have their series' latest time."""
    latest = np.repeat(order.times[order.starts[1:] - 1], np.diff(order.starts))
    return since(order, latest)


def since(order: Order, times: Ints) -> Flags:
    """Flag the rows at or after a time, which is one for all or one for each place."""
    return _by_row(order, order.times >= times, len(order.times))


def release(
    spec: WindowSpec, data: Data, order: Order, state: StreamState, after: StreamState
) -> tuple[list[pl.Series], StreamState]:
    """Make the new columns for the rows that `after` no longer holds, and trim it."""
    if spec.half_lives:
        results, emas, needed = _averaged(spec, data, order, state, after.held)
        after = replace(after, emas=emas)
    else:
        results = spec.results(data, order)
        needed = _needed(spec, order.among(~after.waiting), len(state.rows))
    kept = needed | after.held
    rows, held, waiting = compacted(after.rows, kept), after.held, after.waiting
    return results, StreamState(rows, held[kept], waiting[kept], after.emas)


def _needed(spec: WindowSpec, order: Order, count: int) -> Flags:
    """Flag the rows that a window to come may hold, and always a series' last."""
    stops, sizes = order.starts[1:], np.diff(order.starts)
    flags = np.zeros(order.starts[-1], np.bool_)
    for window in spec.windows:
        if isinstance(window, RowWindow):  # the newest row's own may be yet to come
            firsts = stops - max(window.back + spec.shares_ties, 1)
            flags |= np.arange(len(flags)) >= np.repeat(firsts, sizes)
        elif isinstance(window, TimeWindow):
            horizons = window.horizon(order.times[stops - 1])
            flags |= order.times >= np.repeat(horizons, sizes)
    return _by_row(order, flags, count)


def _averaged(
    spec: WindowSpec, data: Data, order: Order, state: StreamState, held: Flags
) -> tuple[list[pl.Series], Floats, Flags]:
    """Carry on each series' recurrences, which its last returned row stands for."""
    order, outputs = order.among(~held), len(spec.names)
    rows = order.all_rows()
    firsts, lasts = rows[order.starts[:-1]], rows[order.starts[1:] - 1]
    states, resumed = empty_states(len(firsts), outputs), ~state.held[firsts]
    if state.emas is not None:
        states[resumed] = state.emas[firsts[resumed]]
    # Such a row gives its time alone, since its value is in the state already.
    new, values = boolean_series(state.held), dict(data)
    for name in spec.columns:
        values[name] = pl.select(pl.when(new).then(data[name])).to_series()
    results = spec.results(values, order, states)

    needed = np.zeros_like(held)
    needed[lasts] = True
    kept = np.flatnonzero(needed | held)
    emas = empty_states(len(kept), outputs)
    emas[kept.searchsorted(lasts)] = states
    return results, emas, needed


def _by_row(order: Order, by_place: Flags, count: int) -> Flags:
    if order.rows is None:
        return by_place
    flags = np.zeros(count, np.bool_)
    flags[order.rows[by_place]] = True
    return flags
