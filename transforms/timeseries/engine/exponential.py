"""Exponential averages on several threads, by speculation on each chunk's start.

A chunk within a series starts afresh from its halo, by the end of which the recurrence
has nearly always forgotten what came before, to the last bit. That is checked against
the chunk before, and a chunk that started wrong is done again. So the result is exactly
that of one pass, however the rows are cut into chunks or a stream's batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Flags, Floats, readonly
from tidyverbs.core.ordering import Order
from tidyverbs.core.threads import in_parallel
from tidyverbs.timeseries.engine.chunks import (
    Chunk,
    Reader,
    Writer,
    all_valid,
    cut,
    finished,
)
from tidyverbs.timeseries.engine.windows import HalfLife
from tidyverbs.timeseries.kernels.exponential import EMPTY, Decay, exponential_means


def empty_states(count: int, outputs: int) -> Floats:
    """Give the state of no rows, for each of `count` series and each new column."""
    return np.tile(EMPTY, (count, outputs, 1))


def exponential_averages(
    columns: Sequence[Sequence[str]],
    half_lives: Sequence[HalfLife],
    data: Data,
    order: Order,
    title: str,
    states: Floats | None = None,
) -> list[pl.Series]:
    """Average each column, given with any weights, by each half-life in turn.

    Each series goes on from its `states`, which are advanced to its last row.
    """
    passes = []
    for names in columns:
        readers = [Reader(data[name], order) for name in names]
        for half_life in half_lives:
            passes.append(_Pass(readers, half_life, Writer(len(data[names[0]]))))
    if states is None:
        states = empty_states(len(order.starts) - 1, len(passes))

    def series_in(chunk: Chunk) -> slice:
        first = int(order.starts.searchsorted(chunk.low, "right")) - 1
        return slice(first, first + len(chunk.part.starts) - 1)

    def guess(task: tuple[Chunk, int]) -> tuple[Floats, Floats]:
        chunk, number = task
        own = states[series_in(chunk), number].copy()
        if chunk.low > order.series_at(chunk.low)[0]:
            own[0] = EMPTY
        return passes[number].run(chunk, own, warm_up=True), own

    tasks = [
        (chunk, number)
        for number, one in enumerate(passes)
        for chunk in cut(order, [one.half_life])
    ]
    guesses = in_parallel(guess, tasks, title=title)
    for (chunk, number), (guessed, after) in zip(tasks, guesses, strict=True):
        known = states[series_in(chunk), number]
        if chunk.low < chunk.start and known[0].tobytes() != guessed.tobytes():
            passes[number].run(chunk, after := known.copy(), warm_up=False)
        known[:] = after
    return finished([one.writer for one in passes])


@dataclass(frozen=True)
class _Pass:
    """One column's average by one half-life."""

    readers: Sequence[Reader]
    half_life: HalfLife
    writer: Writer

    def run(self, chunk: Chunk, states: Floats, *, warm_up: bool) -> Floats:
        """Write a chunk and advance `states`. Give the state at the chunk's start."""
        columns = [reader.read(chunk) for reader in self.readers]
        values, valid = columns[0].array, all_valid([c.valid for c in columns])
        weights = columns[1].array if len(columns) > 1 else None
        if valid is not None:  # a null weighs nothing
            weights = readonly(np.where(valid, 1.0 if weights is None else weights, 0))
        life, own = self.half_life, chunk.own
        times = None if life.span is None else chunk.part.times
        decay = Decay(life.length, float(life.min_samples), life.closed_left)

        def advance(first: int, out: Floats) -> bool:
            starts = chunk.part.starts
            return exponential_means(
                values, weights, times, starts, first, decay, states, out
            )

        if warm_up:
            advance(0, np.empty(own.start))
        start: Floats = states[0].copy()
        out = self.writer.buffer(chunk)
        missing = None if advance(own.start, out) else np.isnan(out)
        if missing is not None and not life.closed_left:
            _spoil(values[own], None if weights is None else weights[own], out, missing)
        self.writer.write(chunk, out, chunk.nulls(missing))
        return start


def _spoil(values: Floats, weights: Floats | None, out: Floats, missing: Flags) -> None:
    """Give a NaN or an infinity, which the recurrence passed over, to its own row."""
    spoiled = ~np.isfinite(values)
    if weights is not None:
        values = np.where(np.isfinite(weights), values, np.nan)
        spoiled = ~np.isfinite(values) & (weights != 0)
    out[spoiled], missing[spoiled] = values[spoiled], False
