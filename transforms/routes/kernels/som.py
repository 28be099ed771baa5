"""Kohonen's update of a self-organizing map whose neurons form a ring or a chain."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel

WINDOW = 4
"""Neurons on either side of a stop's last known winner that may have overtaken it."""


@no_alloc_kernel
def train(
    ring: Floats, points: Floats, winners: Ints, pulls: Floats, closed: bool, free: Ints
) -> None:
    """Pull neurons towards each point in turn. Only those in the range `free` move."""
    size = len(ring)
    for p in range(len(points)):
        winner, least = 0, np.inf
        for offset in range(-WINDOW, WINDOW + 1):
            i, square = _neuron(winners[p] + offset, size, closed), 0.0
            if 0 <= i < size:
                for axis in range(3):
                    square += (points[p, axis] - ring[i, axis]) ** 2
                if square < least:
                    winner, least = i, square
        for offset in range(1 - len(pulls), len(pulls)):
            i = _neuron(winner + offset, size, closed)
            if free[0] <= i < free[1]:
                for axis in range(3):
                    pull = pulls[abs(offset)]
                    ring[i, axis] += pull * (points[p, axis] - ring[i, axis])


@inlined
def _neuron(index: int, size: int, closed: bool) -> int:
    return index % size if closed and not 0 <= index < size else index
