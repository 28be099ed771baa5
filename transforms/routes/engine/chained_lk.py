"""Chained Lin-Kernighan: kick the tour, repair it, and keep the result if good.

Before the kicks, the longest legs are reconnected among themselves, which orders the
clusters. After them, the tours of two parallel chains are merged.
"""

import functools

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.threads import in_parallel
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.greedy import greedy_order
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.engine.symmetric import SymmetricTsp
from tidyverbs.routes.kernels.kicks import DRAWS, kick_and_repair
from tidyverbs.routes.kernels.lin_kernighan import MoveLimits
from tidyverbs.routes.kernels.tour import new_tour

FIRST_DESCENT = MoveLimits(depth=50, reach=50_000, nodes=256)
REPAIR = MoveLimits(depth=8, reach=5_000, new_edges_only=True)
SUBPROBLEM_REPAIR = MoveLimits(depth=25, reach=5_000)
"""Reordering clusters takes deeper moves than mending a neighbourhood."""
TEMPERATURE, FULL_KICKS = 3.0, 12
"""The first temperature, in typical legs, and the kicks a stop that it calls for."""
MIN_PREPARED = 64
"""With fewer stops, a greedy start and penalties cost more time than they save."""
MAX_ROUNDS = 100
"""Rounds of ascent: one for every four stops, up to this."""
MAX_TANGLED = 5_000
"""Past this many stops a tangled order is dropped: untangling takes quadratic time."""
ASCENT_SHARE, CHAINS_SHARE = 0.2, 0.85
"""The shares of a time limit at which the penalties' ascent and the chains end."""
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
    cuts = 0 if tsp.directed else instance.size // 10

    def reconnect(order: Ints, legs: Ints, kicks: float) -> Ints:
        return _reconnected(
            instance, order, legs, min(kicks, np.floor(steps / 8)), budget, rng
        )

    # A stop in a tight cluster has no candidate outside it, so no move reorders such
    # clusters. In the subproblem of the long legs' ends alone, it has.
    if cuts >= MIN_CUTS:
        [order] = _chains(tsp, order, 0, budget, rng)
    while cuts >= MIN_CUTS and budget.has_time():
        longest = np.argsort(instance.metric.legs(order, False), kind="stable")[-cuts:]
        order, cuts = reconnect(order, longest, 3 * cuts // 2), cuts // 2

    routes = _chains(tsp, order, steps, budget.until(CHAINS_SHARE), rng, count=2)
    order, other = sorted(routes, key=instance.length)
    # Tour merging: keep the edges that both routes have, and search among the rest.
    unshared = np.flatnonzero(abs(np.diff(np.argsort(other)[order])) != 1)
    if tsp.directed or len(unshared) < MIN_CUTS or not budget.has_time():
        return order
    return reconnect(order, unshared, 2 * len(unshared) if steps < np.inf else steps)


def _reconnected(
    instance: Instance,
    order: Ints,
    legs: Ints,
    steps: float,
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
    [route] = _chains(
        tsp, np.arange(len(ends)), steps, budget.quiet(), rng, SUBPROBLEM_REPAIR
    )
    visit = np.argsort(route)

    segment = np.arange(len(firsts)).repeat(lasts - firsts + 1)
    along = np.sign(visit[tails] - visit[heads])[segment] * np.arange(instance.size)
    return order[np.argsort(visit[heads][segment] * 2 * instance.size + along)]


def _chains(
    tsp: SymmetricTsp,
    order: Ints,
    steps: float,
    budget: TourBudget,
    rng: np.random.Generator,
    repair: MoveLimits = REPAIR,
    count: int = 1,
) -> list[Ints]:
    """Descend from a route, kick it in parallel chains, and give each one's best."""
    graph, tour = tsp.graph, new_tour(tsp.encode(order))
    best, no_draws = tour.order, np.zeros((1, DRAWS))  # a descent needs no copy
    while tour.work["waiting"] and budget.has_time():
        kick_and_repair(graph, tour, best[:0], FIRST_DESCENT, no_draws, no_draws[0, :1])
    chains = [(new_tour(best, active=False), best.copy()) for _ in range(count)]
    legs = np.sort(tsp.instance.metric.legs(tsp.decode(best), tsp.instance.closed))
    leg = min(legs.mean(), 3 * legs[len(legs) // 2])  # a few huge legs do not count
    # In a small tour, a deep move finds nothing that another kick would not.
    repair = repair._replace(depth=min(max(len(best) // 20, 1), repair.depth))

    def advance(draws: Floats, temperatures: Floats, chain: int) -> None:
        kick_and_repair(graph, *chains[chain], repair, draws[chain], temperatures)

    done = 0
    for kicks, spent in budget.slices(steps, min(64 + len(order), 256)):
        # Annealing pays only where there will be kicks enough to cool down.
        total = done / spent if done else (steps if budget.seconds == np.inf else 1)
        first = TEMPERATURE * leg * min(total / len(order) / FULL_KICKS, 1)
        temperatures = first * np.maximum(1 - spent - np.arange(kicks) / total, 0)
        draws, done = rng.random((count, kicks, DRAWS)), done + kicks
        in_parallel(functools.partial(advance, draws, temperatures), range(count))
    return [tsp.decode(best) for _, best in chains]
