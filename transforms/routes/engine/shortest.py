"""The stages of `shortest_tour` and `improve_tour`.

A first tour descends to a local optimum, and its longest legs are reconnected among
themselves, which orders the clusters. It is bred with others, if the budget affords
them. Two chains of kicks take the rest of the budget, and their tours are merged.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.chained_lk import (
    descended,
    kicked,
    longest_legs,
    reconnected,
)
from tidyverbs.routes.engine.evolution import evolved
from tidyverbs.routes.engine.greedy import greedy_order
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.engine.symmetric import SymmetricTsp

MIN_PAIRED = 32
"""With fewer stops, one chain takes all the kicks sooner than a second thread wakes."""
MIN_PREPARED = 64
"""With fewer, a greedy start and penalties cost more time than they save."""
MIN_BRED, MIN_BRED_DIRECTED = 400, 30
"""With fewer, kicks find the optimum sooner than a population does."""
MAX_ROUNDS = 100
"""Rounds of ascent: one for every four stops, up to this."""
MAX_TANGLED = 5_000
"""Past this many stops a tangled order is dropped: untangling takes quadratic time."""
ASCENT_SHARE, CHAINS_SHARE = 0.2, 0.85
"""The ascent's share of a time limit, and the chains' share of what is left to them."""
MIN_CUTS = 10
"""Long legs are cut in rounds: a tenth of all legs, then half as many, down to this."""


def shortest_order(
    instance: Instance, budget: TourBudget, rng: np.random.Generator
) -> Ints:
    """Search from a greedy route."""
    small = instance.size < MIN_PREPARED
    order = np.arange(instance.size) if small else greedy_order(instance.metric)
    return _search(instance, instance.opened(order), budget, rng)


def improved_order(
    instance: Instance, budget: TourBudget, rng: np.random.Generator
) -> Ints:
    """Search from the order in which the stops are numbered."""
    order = np.arange(instance.size)
    if instance.size > MAX_TANGLED:
        greedy = instance.opened(greedy_order(instance.metric))
        order = (
            greedy if 2 * instance.length(greedy) < instance.length(order) else order
        )
    return _search(instance, order, budget, rng)


def _search(
    instance: Instance, order: Ints, budget: TourBudget, rng: np.random.Generator
) -> Ints:
    prepared = budget.max_steps != 0 and instance.size >= MIN_PREPARED
    rounds = prepared * min(instance.size // 4, MAX_ROUNDS)
    tsp = SymmetricTsp(instance, rounds, budget.until(ASCENT_SHARE).has_time)
    size = instance.size * (3 if tsp.directed else 1)  # those are the hardest
    # Enough kicks to solve small problems, and then in proportion to the size.
    steps = budget.steps(min(25 + size**2 // 14, 6_000 + size // 3))
    most = np.floor(steps / 8)  # for a subproblem

    cycle = descended(tsp, tsp.encode(order), budget)
    if size < MIN_PAIRED:
        return tsp.decode(*kicked(tsp, cycle, 2 * steps, budget, rng))
    if not tsp.directed and instance.size >= 10 * MIN_CUTS:
        order = _with_clusters_ordered(instance, tsp.decode(cycle), most, budget, rng)
        cycle = descended(tsp, tsp.encode(order), budget)
    if instance.size >= (MIN_BRED_DIRECTED if tsp.directed else MIN_BRED):
        cycle, kicks = evolved(tsp, cycle, 2 * steps, budget, rng)
        steps = np.floor(kicks / 2)
    clock = budget.from_now().until(CHAINS_SHARE)
    routes = map(tsp.decode, kicked(tsp, cycle, steps, clock, rng, count=2))
    order, other = sorted(routes, key=instance.length)
    # Tour merging: keep the edges that both routes have, and search among the rest.
    unshared = np.flatnonzero(abs(np.diff(np.argsort(other)[order])) != 1)
    if tsp.directed or len(unshared) < MIN_CUTS or not budget.has_time():
        return order
    steps = min(2 * len(unshared), most) if most < np.inf else most
    return reconnected(instance, order, unshared, steps, budget, rng)


def _with_clusters_ordered(
    instance: Instance,
    order: Ints,
    most: float,
    budget: TourBudget,
    rng: np.random.Generator,
) -> Ints:
    """Reconnect fewer and fewer of the longest legs, with at `most` so many kicks."""
    cuts = instance.size // 10
    while cuts >= MIN_CUTS and budget.has_time():
        legs, steps = longest_legs(instance, order, cuts), min(3 * cuts // 2, most)
        order, cuts = reconnected(instance, order, legs, steps, budget, rng), cuts // 2
    return order
