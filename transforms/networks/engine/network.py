"""A multilayer perceptron as arrays: its forward pass and its back-propagation."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tidyverbs.core.kernels.arrays import Codes, Floats, readonly
from tidyverbs.core.threads import in_blocks, thread_count
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.kernels import backprop, irls
from tidyverbs.networks.kernels.tiles import MAX_TILE_ROWS, Source, ThreadTiles, Tile

Scalar = TypeVar("Scalar", bound=np.generic)

MIN_TASK = 2**22
"""Multiplications that are worth handing to another thread."""

_MAX_TASK = 2**28
"""Multiplications between two chances to answer Ctrl-C."""

_LONG_RUN = 2_000
"""Rows that are read from one column at the memory's full speed."""

_NO_WHITENER = readonly(np.empty(0))

_MAX_FLOAT32_BIAS = 100
"""A larger bias cancels a feature's offset, and too many of Float32's digits too."""


class Network:
    """Layers of tanh units, then a softmax. One output stands for two classes.

    `weights` is flat: for each layer, every input's weights to all its units, and
    then their biases. It is not copied. Change it in place, since `layers` are views.
    """

    def __init__(self, sizes: Sequence[int], weights: Floats | None = None) -> None:
        self.sizes = tuple(sizes)
        self.classes = max(sizes[-1], 2)
        self.weights = np.zeros(weight_count(sizes)) if weights is None else weights
        self.layers = self.split(self.weights)
        self.dtype: type[np.float32 | np.float64] = np.float64
        """The type of its products in training."""
        self._sizes, self._weights = np.array(sizes, np.int64), readonly(self.weights)

    def __reduce__(self) -> tuple[type["Network"], tuple[Sequence[int], Floats]]:
        return Network, (self.sizes, self.weights)  # pickle would copy the views apart

    @property
    def cost(self) -> int:
        """Count the multiplications that take as long as a row's forward pass."""
        return len(self.weights) + 16 * sum(self.sizes)

    @property
    def block(self) -> int:
        """Count the rows that make a short task, in little memory."""
        rows = min(2**20 // sum(self.sizes), _MAX_TASK // len(self.weights))
        return rows // MAX_TILE_ROWS * MAX_TILE_ROWS or max(rows, 16)

    def split(self, flat: NDArray[Scalar]) -> list[NDArray[Scalar]]:
        """View flat values as an (inputs + 1) x units matrix for each layer."""
        layers, start = [], 0
        for inputs, units in pairwise(self.sizes):
            stop = start + (inputs + 1) * units
            layers.append(flat[start:stop].reshape(inputs + 1, units))
            start = stop
        return layers

    def dtype_for(self, features: FeatureColumns) -> type[np.float32 | np.float64]:
        """Follow Float32 features where it pays, which is with hidden layers."""
        if features.itemsize == 8 or len(self.layers) == 1:
            return np.float64
        fits = max(-self.weights.min(), self.weights.max()) <= np.finfo(np.float32).max
        is_safe = fits and np.abs(self.layers[0][-1]).max() <= _MAX_FLOAT32_BIAS
        return np.float32 if is_safe else np.float64

    def predict(
        self, features: FeatureColumns, title: str | None = None
    ) -> tuple[Floats, Codes]:
        """Give classes x rows of probabilities, and each row's likeliest class.

        A row with a feature that is not finite has NaN for every probability, and -1.
        """
        shares = np.empty((self.classes, features.rows))
        winners = np.empty(features.rows, np.int32)
        # Rows are independent, so here the blocks may be evened out over the threads.
        work = features.rows * self.cost
        threads = min(thread_count(), work // MIN_TASK + 1)
        block = features.rows // ((work // _MAX_TASK // threads + 1) * threads) + 1
        dtype = self.dtype_for(features)
        if self.sizes[1:] == (1,):  # `read_sum` needs no lines for the inputs
            tiles = ThreadTiles((0, 1), block, 0, dtype, _LONG_RUN)
        else:
            tiles = self.tiles(block, dtype)
        source = features.scaled(np.array([[0.0], [1.0]]).repeat(len(features), 1))
        inputs = self._sizes, self._weights, source

        def fill(start: int, stop: int) -> None:
            backprop.predict(*inputs, start, stop, tiles.own, shares, winners)
            if dtype is np.float32 and winners[start:stop].min() < 0:
                # Of the spoiled rows, the finite ones are only too large for Float32.
                rows = start + np.flatnonzero(winners[start:stop] < 0)
                lines = features.gather(rows)
                if (finite := np.isfinite(lines).all(axis=0)).any():
                    again = self.predict(FeatureColumns(lines[:, finite]))
                    shares[:, rows[finite]], winners[rows[finite]] = again

        in_blocks(fill, features.rows, block, title=title)
        return shares, winners

    def tiles(self, rows: int, dtype: DTypeLike, spare: int = 0) -> ThreadTiles:
        """Make room for blocks of so many rows."""
        most = min(self.block, MAX_TILE_ROWS)
        if len(self.layers) == 1:  # reading is then the work, and needs the L2 cache
            most = min(max(2**15 // self.sizes[0], 88), most)
        return ThreadTiles(self.sizes, rows, spare, dtype, most)

    def add_gradient(
        self,
        source: Source,
        start: int,
        stop: int,
        codes: Codes,
        tile: Tile,
        gradient: Floats,
    ) -> float:
        """Sum the cross-entropy of some rows, and add its slopes to any `gradient`."""
        inputs = self._weights, source, start, stop, codes, tile
        if len(self.layers) > 1:
            return backprop.add_gradient(self._sizes, *inputs, gradient)
        # Newton's kernel, so that a logistic fit compiles only one.
        out = irls.Derivatives(gradient, np.empty((0, 0)))
        return irls.add_derivatives(*inputs, _NO_WHITENER, out)


def block_count(rows: int, most: int, cost: int) -> int:
    """Count blocks of at most `most` rows: one if the work is slight, else pairs.

    More than two blocks of a small batch would cost more to add up than they save.
    """
    if rows <= most and (rows < 64 or rows * cost < MIN_TASK):
        return 1
    return min(2 * math.ceil(rows / most / 2), rows)


def weight_count(sizes: Sequence[int]) -> int:
    """Count the weights and biases of a network with layers of these sizes."""
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def untrained(sizes: Sequence[int], rng: np.random.Generator) -> Network:
    """Start from Glorot's random weights, or from zeros if no layer is hidden."""
    network = Network(sizes)
    if len(sizes) > 2:
        for layer in network.layers:
            bound = np.sqrt(6 / sum(layer.shape))
            rng.random(out=layer)  # twice as fast as `uniform`
            layer *= 2 * bound
            layer -= bound
    return network
