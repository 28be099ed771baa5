"""A self-organizing map: a ring of neurons that the stops pull into a tour.

The neighbourhood starts wide and narrows. A wide one leaves the ring so smooth that a
few neurons describe it, so the ring starts small and gains neurons as it narrows.
"""

import math

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.candidates import nearest
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.kernels.som import train

ROUNDS = 300
FIRST_RING = 24
"""Neurons at the start."""
WIDTH, LAST_WIDTH = 2.0, 0.7
"""The neighbourhood's standard deviation in neurons: while the ring grows, and last."""
LAST_RATE = 0.8
"""The share of the learning rate that is left at the end."""
SHOWN = 2
"""Stops shown in a round, for each neuron."""


def som_order(
    neurons: int,
    learning_rate: float,
    instance: Instance,
    budget: TourBudget,
    rng: np.random.Generator,
) -> Ints:
    """Train the ring, or for a path a chain, and read the stops off along it."""
    metric, closed, start, end = instance
    points = metric.table
    size, full = len(points), max(neurons * len(points), FIRST_RING)
    narrowing = full / FIRST_RING * WIDTH / LAST_WIDTH
    ring = points[rng.integers(size, size=3)]
    for _, spent in budget.slices(budget.steps(ROUNDS), 1):
        wanted = FIRST_RING * narrowing**spent
        ring = _resized(ring, min(round(wanted), full), closed)
        for neuron, stop in ((0, start), (-1, end)):
            if stop is not None:
                ring[neuron] = points[stop]
        width = WIDTH * len(ring) / wanted
        offsets = np.arange(math.ceil(2.5 * width) + 1)
        rate = learning_rate * LAST_RATE**spent
        pulls = rate * np.exp(-0.5 * (offsets / width) ** 2)
        shown = points[rng.choice(size, min(SHOWN * len(ring), size), False)]
        free = np.array([start is not None, len(ring) - (end is not None)])
        train(ring, shown, nearest(ring, shown, 1).ravel(), pulls, closed, free)

    winners = nearest(ring, points, 1).ravel()
    along = np.gradient(ring, axis=0)[winners]
    order = np.lexsort([((points - ring[winners]) * along).sum(axis=1), winners])
    return instance.pinned(order)


def _resized(ring: Floats, size: int, closed: bool) -> Floats:
    """Space this many neurons along the ring, as densely as its own are."""
    line = np.vstack([ring, ring[:1]]) if closed else ring
    at = np.linspace(0, len(line) - 1, size, endpoint=not closed)
    return np.column_stack([np.interp(at, np.arange(len(line)), x) for x in line.T])
