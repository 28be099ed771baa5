"""Chained Lin-Kernighan: descend, then kick the tour, repair it, and keep it if good.

A stop in a tight cluster has no candidate outside it, so no move reorders such
clusters. In the subproblem of the long legs' ends alone, it has: see `reconnected`.
"""

import functools

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.threads import in_parallel
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.engine.symmetric import SymmetricTsp
from tidyverbs.routes.kernels.kicks import DRAWS, kick_and_repair
from tidyverbs.routes.kernels.lin_kernighan import MoveLimits
from tidyverbs.routes.kernels.tour import new_tour

DESCENT = MoveLimits(depth=50, reach=50_000)
REPAIR = MoveLimits(depth=8, reach=5_000, new_edges_only=True)
SUBPROBLEM_REPAIR = MoveLimits(depth=25, reach=5_000)
"""Reordering clusters takes deeper moves than mending a neighbourhood."""
TEMPERATURE, FULL_KICKS = 3.0, 12
"""The first temperature, in typical legs, and the kicks a stop that it calls for."""
SLICE = 12_800
"""Nodes times depth that a descent tries between two looks at the clock."""


def descended(
    tsp: SymmetricTsp, cycle: Ints, budget: TourBudget, depth: int = DESCENT.depth
) -> Ints:
    """Make moves of up to `depth` exchanges until none gains."""
    tour, no_draws = new_tour(cycle), np.zeros((1, DRAWS))
    limits = MoveLimits(depth, DESCENT.reach, nodes=SLICE // depth)
    while tour.state["waiting"][0] and budget.has_time():
        kick_and_repair(tsp.graph, tour, cycle[:0], limits, no_draws, no_draws[0, :1])
    return tour.order


def kicked(
    tsp: SymmetricTsp,
    cycle: Ints,
    steps: float,
    budget: TourBudget,
    rng: np.random.Generator,
    repair: MoveLimits = REPAIR,
    count: int = 1,
) -> list[Ints]:
    """Kick a local optimum in parallel chains, and give each one's best cycle."""
    if not steps:
        return [cycle] * count
    chains = [(new_tour(cycle, active=False), cycle.copy()) for _ in range(count)]
    legs = np.sort(tsp.instance.metric.legs(tsp.decode(cycle), tsp.instance.closed))
    leg = min(legs.mean(), 3 * legs[len(legs) // 2])  # a few huge legs do not count
    # In a small tour, a deep move finds nothing that another kick would not.
    repair = repair._replace(depth=min(max(len(cycle) // 20, 1), repair.depth))

    def advance(draws: Floats, temperatures: Floats, chain: int) -> None:
        kick_and_repair(tsp.graph, *chains[chain], repair, draws[chain], temperatures)

    done, size = 0, tsp.instance.size
    for kicks, spent in budget.from_now().slices(steps, min(96 + size, 256)):
        # Annealing pays only where there will be kicks enough to cool down.
        total = done / spent if done else (steps if budget.seconds == np.inf else 1)
        first = TEMPERATURE * leg * min(total / size / FULL_KICKS, 1)
        temperatures = first * np.maximum(1 - spent - np.arange(kicks) / total, 0)
        draws, done = rng.random((count, kicks, DRAWS)), done + kicks
        in_parallel(functools.partial(advance, draws, temperatures), range(count))
    return [best for _, best in chains]


def longest_legs(instance: Instance, order: Ints, count: int) -> Ints:
    """Give the positions in a route from which its longest legs leave."""
    return np.argsort(instance.metric.legs(order, False), kind="stable")[-count:]


def reconnected(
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
    tsp, budget = SymmetricTsp(instance.subset(order[ends])), budget.quiet()
    heads, tails = np.searchsorted(ends, [firsts, lasts])
    long = heads != tails
    tsp.graph.fixed_edge[heads[long]] = tails[long]
    tsp.graph.fixed_edge[tails[long]] = heads[long]
    cycle = descended(tsp, tsp.encode(np.arange(len(ends))), budget)
    [cycle] = kicked(tsp, cycle, steps, budget, rng, SUBPROBLEM_REPAIR)
    visit = np.argsort(tsp.decode(cycle))

    segment = np.arange(len(firsts)).repeat(lasts - firsts + 1)
    along = np.sign(visit[tails] - visit[heads])[segment] * np.arange(instance.size)
    return order[np.argsort(visit[heads][segment] * 2 * instance.size + along)]
