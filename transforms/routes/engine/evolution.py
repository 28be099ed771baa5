"""A genetic algorithm: unrelated local optima are crossed until no child gains.

Kicks seldom change how a tour enters and leaves its clusters. Tours from random starts
differ in just that, and crossover assembles the best of their ways.
"""

import copy

import numpy as np

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.threads import in_parallel, thread_count
from tidyverbs.routes.engine.budget import TourBudget
from tidyverbs.routes.engine.chained_lk import descended, longest_legs, reconnected
from tidyverbs.routes.engine.symmetric import SymmetricTsp
from tidyverbs.routes.kernels.child import new_child
from tidyverbs.routes.kernels.crossover import Population, cross

MIN_TOURS, MAX_TOURS = 4, 300
MAX_STOPS = 20_000
"""Past this a population would take minutes, and hundreds of megabytes."""
SHARE, MAX_SHARE = 0.75, 0.9
"""The share of a budget that is planned for a population, and the most of its time."""
PATIENCE = 2
"""Generations without a gain that end the search."""


def evolved(
    tsp: SymmetricTsp,
    cycle: Ints,
    kicks: float,
    budget: TourBudget,
    rng: np.random.Generator,
) -> tuple[Ints, float]:
    """Breed a local optimum with as many others as these kicks and the clock afford.

    Gives the best cycle, and the kicks that are left.
    """
    size = len(cycle)
    # A tour's cost, in kicks. The generations and their work both grow with the size.
    founding, breeding = 60 + size / 7, size / 16 + size**2 / 30_000
    count = int(min(SHARE * kicks / (founding + breeding), MAX_TOURS))
    if count < MIN_TOURS or size > MAX_STOPS:
        return cycle, kicks
    share = SHARE * founding / (founding + breeding)
    clock, seeds = budget.from_now().until(share), rng.integers(2**63, size=count)

    def found(tour: int) -> list[Ints]:
        budget.report(share * tour / count)
        own = np.random.default_rng(seeds[tour])
        return [_founder(tsp, budget, own)] if clock.has_time() else []

    cycles = np.array(sum(in_parallel(found, range(1, count)), [cycle]))
    best = _bred(tsp, cycles, budget.until(MAX_SHARE), rng)
    return best, kicks - count * (founding + breeding)


def _founder(tsp: SymmetricTsp, budget: TourBudget, rng: np.random.Generator) -> Ints:
    """Make a local optimum from a random route, with its clusters in a good order."""
    instance, size = tsp.instance, tsp.instance.size
    cycle = tsp.encode(instance.pinned(rng.permutation(size)))
    if not tsp.directed:
        order = tsp.decode(descended(tsp, cycle, budget, depth=1))
        for cuts, steps in ((size // 10, 0), (size // 30, size // 30)):
            legs = longest_legs(instance, order, cuts)
            order = reconnected(instance, order, legs, steps, budget, rng)
        cycle = tsp.encode(order)
    return descended(tsp, cycle, budget, depth=3)


def _bred(
    tsp: SymmetricTsp, cycles: Ints, budget: TourBudget, rng: np.random.Generator
) -> Ints:
    """In each generation, cross every tour with the next in a random ring."""
    count, size = cycles.shape
    lengths = np.array([tsp.instance.length(tsp.decode(cycle)) for cycle in cycles])
    old = Population(cycles, cycles.argsort(), lengths)
    new = copy.deepcopy(old)
    tours = np.arange(count + 2)
    # The entropy lost when one more tour takes an edge that so many have.
    crowding = np.diff(tours * np.log(tours.clip(1)))
    # A pair's child depends on `old` alone, so any number of threads gives the same.
    threads = min(thread_count(), count)
    children = [new_child(size) for _ in range(threads)]
    pairs = np.empty((count, 3), np.int64)
    parts = np.array_split(pairs, threads)

    def breed(thread: int) -> None:
        cross(tsp.graph, old, new, parts[thread], children[thread], crowding)

    idle = 0
    while idle < PATIENCE and budget.has_time():
        ring = rng.permutation(count)
        pairs.T[:] = ring, np.roll(ring, 1), rng.integers(2**63, size=count)
        in_parallel(breed, range(threads))
        gained = (new.lengths < old.lengths * (1 - 1e-14)).any()  # more than rounding
        old, new, idle = new, old, 0 if gained else idle + 1
    return np.array(old.orders[old.lengths.argmin()])
