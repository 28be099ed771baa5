"""Mini-batches: shuffled rows in batches, and the loss and gradient of each batch."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints, readonly
from tidyverbs.core.threads import in_parallel, thread_count
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.engine.network import Network
from tidyverbs.networks.engine.scaling import Scaling

SHUFFLE_BUFFER = 2**16
"""Rows that are shuffled and copied at a time, so that this stays in the cache."""

_RUN = 16
"""Neighbouring rows that go to one buffer together, as they share cache lines."""


class LossSums(NamedTuple):
    """Totals over some rows, without the penalty. Those of disjoint rows add up."""

    rows: int
    loss: float
    gradient: Floats

    @property
    def mean_loss(self) -> float:
        """Give the loss for each row."""
        return self.loss / self.rows

    @np.errstate(all="ignore")
    def merge(self, other: "LossSums") -> "LossSums":
        """Total the rows of both."""
        gradient = self.gradient + other.gradient
        return LossSums(self.rows + other.rows, self.loss + other.loss, gradient)


class Examples(NamedTuple):
    """Raw feature columns, each row's class, and the scale to see them on."""

    columns: Sequence[Floats]
    codes: Codes
    scaling: Scaling


class Batches:
    """One or more chosen rows, in batches of at most `size`.

    Batches are even, since a last one of a few rows would take a full step on noise.
    Each is one or more blocks of rows. Only one batch of all the rows needs no copy.
    """

    def __init__(
        self, network: Network, examples: Examples, rows: Ints, size: int | None = None
    ) -> None:
        self._network, self._examples, self._rows = network, examples, rows
        size = min(size or len(rows), len(rows))
        self._count = -(-len(rows) // size)
        self._blocks_each = -(-size // network.block)
        self._per_buffer = -(-SHUFFLE_BUFFER // size)
        scale = examples.scaling.center, examples.scaling.factor
        self._source = self._table = FeatureColumns(examples.columns, *scale)
        self._codes, self._first_row = readonly(examples.codes), 0
        if self._count > 1 or len(rows) < self._source.rows:
            most = min(self._per_buffer * size, len(rows))
            self._buffer = np.empty((len(examples.columns), most))
            self._table = FeatureColumns(self._buffer, *scale)
            if self._count == 1:
                self._load(rows, 0)

    def total(self) -> LossSums:
        """Total the only batch, when there is no `size`."""
        return self._of_batch(0)

    def one_pass(self, rng: np.random.Generator) -> Iterator[LossSums]:
        """Shuffle, then total each batch when asked, at the weights of that moment."""
        if self._count == 1:
            yield self.total()
            return
        rows = _in_random_runs(self._rows, rng)
        for first in range(0, self._count, self._per_buffer):
            end = min(first + self._per_buffer, self._count)
            start, stop = (batch * len(rows) // self._count for batch in (first, end))
            self._load(rng.permutation(rows[start:stop]), start)
            yield from map(self._of_batch, range(first, end))

    def _load(self, rows: Ints, first_row: int) -> None:
        self._source.gather(rows, self._buffer)
        self._codes, self._first_row = readonly(self._examples.codes[rows]), first_row

    def _of_batch(self, batch: int) -> LossSums:
        if self._blocks_each == 1:
            return self._of_block(batch)
        blocks = range(batch * self._blocks_each, (batch + 1) * self._blocks_each)
        return functools.reduce(LossSums.merge, self._of_blocks(blocks))

    def _of_blocks(self, blocks: range) -> Iterator[LossSums]:
        # In waves, since each block holds a gradient until it is added.
        wave = max(thread_count(), 2**22 // len(self._network.weights))
        for first in range(0, len(blocks), wave):
            yield from in_parallel(self._of_block, blocks[first : first + wave])

    def _of_block(self, block: int) -> LossSums:
        rows, blocks = len(self._rows), self._count * self._blocks_each
        start = block * rows // blocks - self._first_row
        stop = (block + 1) * rows // blocks - self._first_row
        totals = self._network.loss_and_gradient(self._table, self._codes, start, stop)
        return LossSums(stop - start, *totals)


def _in_random_runs(rows: Ints, rng: np.random.Generator) -> Ints:
    if len(rows) <= SHUFFLE_BUFFER:
        return rows
    # Runs start anywhere, so that the rows left over differ from epoch to epoch.
    rows, whole = np.roll(rows, rng.integers(len(rows))), len(rows) // _RUN * _RUN
    runs = rows[:whole].reshape(-1, _RUN)
    runs[:] = runs.take(rng.permutation(len(runs)), axis=0)
    return rows
