"""A multilayer perceptron as arrays: its forward pass and its back-propagation."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.core.threads import in_blocks, thread_count
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.kernels import backprop, irls
from tidyverbs.networks.kernels.tiles import MAX_TILE_ROWS

MIN_TASK = 2**22
"""Multiplications that are worth handing to another thread."""


class Network:
    """Layers of tanh units, then a softmax. One output stands for two classes.

    `weights` is flat: for each layer, every input's weights to all its units, and
    then their biases. Change it in place, since `layers` are views of it.
    """

    def __init__(self, sizes: Sequence[int], weights: Floats | None = None) -> None:
        self.sizes = tuple(sizes)
        self.classes = max(sizes[-1], 2)
        self.weights = np.zeros(weight_count(sizes))
        if weights is not None:
            self.weights[:] = weights
        self.layers = self.split(self.weights)
        self._sizes = np.array(sizes, np.int64)

    def __reduce__(self) -> tuple[type["Network"], tuple[Sequence[int], Floats]]:
        return Network, (self.sizes, self.weights)  # pickle would copy the views apart

    @property
    def block(self) -> int:
        """Count the rows that make a short task, in little memory."""
        rows = min(2**20 // sum(self.sizes), 2**28 // len(self.weights))
        return rows // MAX_TILE_ROWS * MAX_TILE_ROWS or max(rows, 16)

    def split(self, flat: Floats) -> list[Floats]:
        """View flat values as an (inputs + 1) x units matrix for each layer."""
        layers, start = [], 0
        for inputs, units in pairwise(self.sizes):
            stop = start + (inputs + 1) * units
            layers.append(flat[start:stop].reshape(inputs + 1, units))
            start = stop
        return layers

    def predict(
        self, features: FeatureColumns, title: str | None = None
    ) -> tuple[Floats, Codes]:
        """Give classes x rows of probabilities, and each row's likeliest class.

        A row with a feature that is not finite has NaN for every probability, and -1.
        """
        shares = np.empty((self.classes, features.rows))
        winners = np.empty(features.rows, np.int32)
        scales = np.repeat([[0.0], [1.0]], self.sizes[0], axis=1)
        inputs = self._sizes, self.weights, features.addresses, scales

        def fill(start: int, stop: int) -> None:
            backprop.predict(*inputs, start, stop, shares, winners)

        # Rows are independent, so here the blocks may be evened out over the threads.
        work = features.rows * (len(self.weights) + 16 * sum(self.sizes))
        threads = min(thread_count(), work // MIN_TASK + 1)
        blocks = max(math.ceil(features.rows / self.block / threads), 1) * threads
        in_blocks(fill, features.rows, features.rows // blocks + 1, title=title)
        return shares, winners

    def loss_and_gradient(
        self,
        features: FeatureColumns,
        scales: Floats,
        codes: Codes,
        start: int,
        stop: int,
    ) -> tuple[float, Floats]:
        """Sum the cross-entropy of some rows, and its gradient in `weights`."""
        gradient = np.zeros(len(self.weights))
        rows = features.addresses, scales, start, stop, codes
        if len(self.layers) > 1:
            loss = backprop.add_gradient(self._sizes, self.weights, *rows, gradient)
        else:  # Newton's kernel, so that a logistic fit compiles only one
            out = irls.Derivatives(gradient, np.empty((0, 0)))
            loss = irls.add_derivatives(self.weights, *rows, np.empty(0), out)
        return loss, gradient


def weight_count(sizes: Sequence[int]) -> int:
    """Count the weights and biases of a network with layers of these sizes."""
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def untrained(sizes: Sequence[int], rng: np.random.Generator) -> Network:
    """Start from Glorot's random weights, or from zeros if no layer is hidden."""
    network = Network(sizes)
    if len(sizes) > 2:
        for layer in network.layers:
            bound = np.sqrt(6 / sum(layer.shape))
            layer[:] = rng.uniform(-bound, bound, layer.shape)
    return network
