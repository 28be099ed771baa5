"""Chained Lin-Kernighan: kick the tour, repair it, and keep the result if good.

Before the kicks, the longest legs are reconnected among themselves, which orders the
clusters. After them, the tours of two parallel chains are merged.
"""

from collections.abc import Sequence
from operator import methodcaller

import numpy as np

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.threads import in_parallel
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.greedy import greedy_order
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.engine.symmetric import SymmetricTsp
from tidyverbs.routes.kernels.held_karp import set_penalties
from tidyverbs.routes.kernels.kicks import kick_and_repair
from tidyverbs.routes.kernels.lin_kernighan import CandidateGraph, MoveLimits, descend
from tidyverbs.routes.kernels.tour import new_tour

FIRST_DESCENT, REPAIR = MoveLimits(50, reach=50_000), MoveLimits(25, reach=5_000)
TEMPERATURE, FULL_KICKS = 2.0, 12
"""The first temperature, in typical legs, and the kicks a stop that it calls for."""
MAX_TANGLED = 5_000
"""Past this many stops a tangled order is dropped: untangling takes quadratic time."""
ASCENT_SHARE, CHAINS_SHARE = 0.2, 0.96
"""The shares of a time limit at which the penalties' ascent and the chains end."""
MIN_CUTS = 10
"""Long legs are cut in rounds: a tenth of all legs, then half as many, down to this."""


def shortest_order(
    instance: Instance, budget: TourBudget, rng: np.random.Generator
) -> Ints:
    """Search from a greedy route."""
    return _search(
        instance, instance.opened(greedy_order(instance.metric)), budget, rng
    )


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
    tsp = SymmetricTsp(instance)
    nodes = instance.size * (2 if tsp.directed else 1)
    # Enough kicks to solve small problems, and then in proportion to the size.
    steps = budget.steps(min(25 + nodes**2 // 14, 3_000 + nodes // 3))
    if steps and instance.metric.has_points:
        set_penalties(tsp.graph, budget.until(ASCENT_SHARE).has_time)
    cuts = 0 if tsp.directed else instance.size // 10

    def reconnect(order: Ints, legs: Ints, kicks: int) -> Ints:
        return _reconnected(
            instance, order, legs, int(min(kicks, steps / 4)), budget, rng
        )

    # A stop in a tight cluster has no candidate outside it, so no move reorders such
    # clusters. In the subproblem of the long legs' ends alone, it has.
    if cuts >= MIN_CUTS:
        [order] = _chains(tsp, order, 0, budget, [rng])
    while cuts >= MIN_CUTS and budget.has_time():
        longest = np.argsort(instance.metric.legs(order, False), kind="stable")[-cuts:]
        order, cuts = reconnect(order, longest, cuts), cuts // 2

    routes = _chains(tsp, order, steps, budget.until(CHAINS_SHARE), rng.spawn(2))
    order, other = sorted(routes, key=instance.length)
    # Tour merging: keep the edges that both routes have, and search among the rest.
    unshared = np.flatnonzero(abs(np.diff(np.argsort(other)[order])) != 1)
    if tsp.directed or len(unshared) < MIN_CUTS or not budget.has_time():
        return order
    return reconnect(order, unshared, 4 * len(unshared))


def _reconnected(
    instance: Instance,
    order: Ints,
    legs: Ints,
    steps: int,
    budget: TourBudget,
    rng: np.random.Generator,
) -> Ints:
    """Cut these legs, and search with each segment contracted to a fixed edge."""
    # The route's own ends are segments of one stop, since a node has one fixed edge.
    lasts = np.union1d(legs, [0, instance.size - 2, instance.size - 1])
    firsts = np.append(0, lasts[:-1] + 1)
    ends = np.union1d(firsts, lasts)
    tsp = SymmetricTsp(instance.subset(order[ends]))
    heads, tails = np.searchsorted(ends, [firsts, lasts])
    long = heads != tails
    tsp.graph.fixed_edge[heads[long]] = tails[long]
    tsp.graph.fixed_edge[tails[long]] = heads[long]
    [route] = _chains(tsp, np.arange(len(ends)), steps, budget.quiet(), [rng])
    visit = np.argsort(route)

    segment = np.arange(len(firsts)).repeat(lasts - firsts + 1)
    along = np.sign(visit[tails] - visit[heads])[segment] * np.arange(instance.size)
    return order[np.argsort(visit[heads][segment] * 2 * instance.size + along)]


class _KickChain:
    """One run of kicks, and the best cycle that it has met."""

    def __init__(self, graph: CandidateGraph, cycle: Ints, rng: np.random.Generator):
        self.graph, self.tour, self.rng = graph, new_tour(cycle, active=False), rng
        self.best, self._excess = cycle.copy(), 0.0

    def kick(self, count: int, temperature: float) -> None:
        self._excess += kick_and_repair(
            self.graph, self.tour, REPAIR, temperature, count, self.rng
        )
        if self._excess < 0:
            self.best[:], self._excess = self.tour.order, 0.0


def _chains(
    tsp: SymmetricTsp,
    order: Ints,
    steps: float,
    budget: TourBudget,
    rngs: Sequence[np.random.Generator],
) -> list[Ints]:
    """Descend from a route, kick it in parallel chains, and give the best of each."""
    (metric, closed, _, _), tour = tsp.instance, new_tour(tsp.encode(order))
    while tour.work["waiting"] and budget.has_time():
        descend(tsp.graph, tour, FIRST_DESCENT, 0.0, 256)

    chains = [_KickChain(tsp.graph, tour.order, rng) for rng in rngs]
    legs = metric.legs(tsp.decode(tour.order), closed)
    leg = float(min(legs.mean(), 3 * np.median(legs)))  # a few huge legs do not count
    # A slice ends in a wait for the other chains and a copy of the best tour.
    size, done = min(4 + len(order) // 8, 256), 0
    for count, spent in budget.slices(steps, size):
        # Annealing pays only where there will be kicks enough to cool down.
        share = min(done / spent / len(order) / FULL_KICKS, 1.0) if spent else 0.0
        temperature, done = TEMPERATURE * leg * share * (1 - spent), done + count
        in_parallel(methodcaller("kick", count, temperature), chains)
    return [tsp.decode(chain.best) for chain in chains]
