"""A simulated bee colony's search, in slices of turns."""

import numpy as np

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.engine.symmetric import SymmetricTsp
from tidyverbs.routes.kernels.bee_colony import (
    BEST,
    WORKERS,
    Colony,
    Neighborhood,
    take_turns,
)
from tidyverbs.routes.kernels.kicks import DRAWS
from tidyverbs.routes.kernels.tour import new_tour


def colony_order(
    bees: int,
    workers: int,
    accept_worse: float,
    neighborhood: Neighborhood,
    instance: Instance,
    budget: TourBudget,
    rng: np.random.Generator,
) -> Ints:
    """Let every bee take its turns, and give the shortest route that any has seen."""
    tsp, size = SymmetricTsp(instance), instance.size
    routes = [instance.pinned(rng.permutation(size)) for _ in range(WORKERS + workers)]
    orders = np.array([tsp.encode(route) for route in routes])
    lengths = np.array([tsp.graph.legs(order, True).sum() for order in orders])
    orders[BEST], lengths[BEST] = orders[lengths.argmin()], lengths.min()
    colony = Colony(orders, orders.argsort(), lengths, bees, accept_worse)

    trial, turn = new_tour(orders[0]), 0
    steps = budget.steps(min(neighborhood.steps * size, neighborhood.max_steps))
    for count, _ in budget.slices(bees * steps, 1 + 10_000 // size):
        draws = rng.random((count, DRAWS))
        take_turns(tsp.graph, colony, neighborhood, trial, turn, draws, rng)
        turn += count
    return tsp.decode(orders[BEST])
