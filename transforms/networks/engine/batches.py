"""Mini-batches: shuffled rows in batches, and the loss and gradient of each batch."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints, readonly
from tidyverbs.core.threads import in_parallel, thread_count
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.engine.network import Network, block_count

SHUFFLE_BUFFER = 2**16
"""Rows that are shuffled and copied at a time, so that this stays in the cache."""

_RUN = 16
"""Neighbouring rows that go to one buffer together, as they share cache lines."""


class LossSums(NamedTuple):
    """Totals over some rows, without the penalty. Those of disjoint rows add up."""

    rows: int
    loss: float
    gradient: Floats
    grams: Floats | float = 0.0
    """The parts of the Hessian, for Newton's method."""

    @property
    def mean_loss(self) -> float:
        """Give the loss for each row."""
        return self.loss / self.rows

    @np.errstate(all="ignore")
    def merge(self, other: "LossSums") -> "LossSums":
        """Total the rows of both, in the arrays of the first."""
        return LossSums(*map(operator.iadd, self, other))


def summed_blocks(
    work: Callable[[int], LossSums], blocks: range, size: int
) -> LossSums:
    """Total blocks in parallel: in waves, as each holds `size` numbers until added."""
    wave = max(thread_count(), 2**22 // size)
    waves = (blocks[first : first + wave] for first in range(0, len(blocks), wave))
    sums = itertools.chain.from_iterable(in_parallel(work, part) for part in waves)
    return functools.reduce(LossSums.merge, sums)


class Batches:
    """One or more chosen rows, in batches of at most `size`.

    Batches are even, since a last one of a few rows would take a full step on noise.
    Each is one or more blocks of rows. Only one batch of all the rows needs no copy.
    """

    def __init__(
        self,
        network: Network,
        features: FeatureColumns,
        scales: Floats,
        codes: Codes,
        rows: Ints | range | None = None,
        size: int | None = None,
    ) -> None:
        self._network = network
        self._rows = range(len(codes)) if rows is None else rows
        size = min(size or len(self._rows), len(self._rows))
        self._count = -(-len(self._rows) // size)
        self._blocks_each = block_count(size, network.block, network.cost)
        block = -(-len(self._rows) // (self._count * self._blocks_each))
        self._tiles = network.tiles(block, network.dtype, max(network.sizes[1:]))
        self._per_buffer = -(-SHUFFLE_BUFFER // size)
        self._all_features, self._source = features, features.scaled(scales)
        self._all_codes = self._codes = readonly(codes)
        self._first_row = 0
        if self._count > 1 or len(self._rows) < len(codes):
            most = min(self._per_buffer * size, len(self._rows))
            self._buffer = np.empty((len(features), most), network.dtype)
            self._source = FeatureColumns(self._buffer).scaled(scales)
            if self._count == 1:
                self._load(np.asarray(self._rows), 0)

    def total(self) -> LossSums:
        """Total the only batch, when there is no `size`."""
        return self._of_batch(0)

    def loss(self) -> LossSums:
        """Do the same with no backward pass, and so with an empty gradient."""
        return self._of_batch(0, slopes=False)

    def one_pass(self, rng: np.random.Generator) -> Iterator[LossSums]:
        """Shuffle, then total each batch when asked, at the weights of that moment."""
        if self._count == 1:
            yield self.total()
            return
        rows = _in_random_runs(np.asarray(self._rows), rng)
        for first in range(0, self._count, self._per_buffer):
            end = min(first + self._per_buffer, self._count)
            start, stop = (batch * len(rows) // self._count for batch in (first, end))
            self._load(rng.permutation(rows[start:stop]), start)
            yield from map(self._of_batch, range(first, end))

    def _load(self, rows: Ints, first_row: int) -> None:
        self._all_features.copy(rows, self._buffer)
        self._codes, self._first_row = readonly(self._all_codes[rows]), first_row

    def _of_batch(self, batch: int, *, slopes: bool = True) -> LossSums:
        size = len(self._network.weights) * slopes
        if self._blocks_each == 1:
            return self._of_block(size, batch)
        blocks = range(batch * self._blocks_each, (batch + 1) * self._blocks_each)
        return summed_blocks(functools.partial(self._of_block, size), blocks, size + 1)

    def _of_block(self, size: int, block: int) -> LossSums:
        rows, blocks = len(self._rows), self._count * self._blocks_each
        start = block * rows // blocks - self._first_row
        stop = (block + 1) * rows // blocks - self._first_row
        inputs = self._source, start, stop, self._codes, self._tiles.own
        gradient = np.zeros(size)
        loss = self._network.add_gradient(*inputs, gradient)
        return LossSums(stop - start, loss, gradient)


def _in_random_runs(rows: Ints, rng: np.random.Generator) -> Ints:
    if len(rows) <= SHUFFLE_BUFFER:
        return rows
    # Runs start anywhere, so that the rows left over differ from epoch to epoch.
    rows, whole = np.roll(rows, rng.integers(len(rows))), len(rows) // _RUN * _RUN
    runs = rows[:whole].reshape(-1, _RUN)
    runs[:] = runs.take(rng.permutation(len(runs)), axis=0)
    return rows
