"""The parts of the search, each against a slow and obvious version."""

import copy

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from tidyverbs.core.kernels.arrays import readonly
from tidyverbs.routes.engine.candidates import candidates
from tidyverbs.routes.engine.chained_lk import DESCENT, REPAIR
from tidyverbs.routes.engine.greedy import greedy_order
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.engine.spec import RULES
from tidyverbs.routes.engine.symmetric import SymmetricTsp
from tidyverbs.routes.kernels.cheapest import CHEAPEST, cheapest
from tidyverbs.routes.kernels.child import new_child
from tidyverbs.routes.kernels.crossover import Population, cross
from tidyverbs.routes.kernels.held_karp import ascend, new_ascent, subtract_bottlenecks
from tidyverbs.routes.kernels.hungarian import reduce_costs
from tidyverbs.routes.kernels.kdtree import QUADRANTS, build_kdtree
from tidyverbs.routes.kernels.kicks import DRAWS, kick_and_repair
from tidyverbs.routes.kernels.metric import (
    EUCLIDEAN,
    MATRIX,
    Metric,
    legs_in_order,
    locate,
)
from tidyverbs.routes.kernels.tour import new_tour


def kicked(tsp, route, steps=30):
    """Descend and kick. Give the last tour and the best cycle."""
    tour = new_tour(tsp.encode(route))
    best, draws = tour.order.copy(), np.random.default_rng(0).random((steps, DRAWS))
    while tour.state["waiting"][0]:
        kick_and_repair(tsp.graph, tour, best, DESCENT, draws, np.zeros(1))
    kick_and_repair(tsp.graph, tour, best, REPAIR, draws, np.full(steps, 30.0))
    return tour, best


@pytest.mark.parametrize("count", [1, 8, 9, 17, 300])
@pytest.mark.parametrize("quadrant", [(0, 0), *QUADRANTS])
def test_the_tree_finds_the_nearest_points_among_many_ties(count, quadrant):
    points = np.random.default_rng(count).integers(0, 9, (count, 3)).astype(float)
    offsets = points - points[:, None]
    squares = (offsets**2).sum(axis=2, dtype=float)
    if quadrant != (0, 0):
        squares[(offsets[..., :2] * quadrant <= 0).any(axis=2)] = np.inf
    squares = np.pad(squares, ((0, 0), (0, 3)), constant_values=np.inf)

    found = build_kdtree(points).nearest(points, 3, quadrant)

    ours = np.take_along_axis(squares, found, axis=1)
    np.testing.assert_array_equal(ours, np.sort(squares)[:, :3])


def test_the_greedy_path_takes_the_shortest_links_first():
    metric = locate([np.array([7.0, 0, 100, 3, 101, 1, 15])], EUCLIDEAN)
    assert metric.legs(greedy_order(metric), closed=False).sum() == 101


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("ends", [(True,), (False,), (False, 2), (False, 2, 5)])
def test_kicks_and_moves_change_the_length_by_exactly_what_they_say(symmetric, ends):
    rng = np.random.default_rng(0)
    for size in range(7, 60):
        matrix = rng.integers(0, 50, (size, size)).astype(float)
        instance = Instance(
            Metric(readonly(matrix + symmetric * matrix.T), MATRIX), *ends
        )
        tsp, before = SymmetricTsp(instance), instance.pinned(rng.permutation(size))

        tour, best = kicked(tsp, before)

        last, best = tsp.decode(tour.order), tsp.decode(best)
        assert sorted(last) == sorted(best) == list(range(size))
        assert instance.length(last) == instance.length(best) + tour.state["excess"][0]
        assert instance.length(best) < instance.length(before)
        assert (tour.position == np.argsort(tour.order)).all()


def edges(cycle):
    return set(map(frozenset, zip(cycle, np.roll(cycle, 1), strict=True)))


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("ends", [(True,), (False,), (False, 2), (False, 2, 5)])
def test_a_child_is_a_whole_route_that_is_shorter_by_what_it_says(symmetric, ends):
    rng, ring, joined = np.random.default_rng(0), np.arange(6), 0
    for size in range(7, 60, 4):
        matrix = rng.integers(0, 50, (size, size)).astype(float)
        instance = Instance(Metric(matrix + symmetric * matrix.T, MATRIX), *ends)
        tsp = SymmetricTsp(instance)
        routes = [instance.pinned(rng.permutation(size)) for _ in ring]
        cycles = np.array([tsp.encode(route) for route in routes])
        lengths = np.array([instance.length(route) for route in routes])
        new, child = (
            Population(cycles, cycles.argsort(), lengths),
            new_child(len(cycles.T)),
        )

        for _ in range(8):
            old, new = new, copy.deepcopy(new)
            pairs = np.column_stack(
                [ring, np.roll(ring, 1), rng.integers(2**63, size=6)]
            )
            cross(tsp.graph, old, new, pairs, child, np.arange(8.0))

            assert (new.positions == new.orders.argsort()).all()
            assert (new.lengths <= old.lengths).all()
            for a, b, _ in pairs:
                route = tsp.decode(new.orders[a])
                assert sorted(route) == list(range(size))
                assert (route == instance.pinned(route)).all()
                assert instance.length(route) == pytest.approx(new.lengths[a])
                inherited = edges(old.orders[a]) | edges(old.orders[b])
                joined += not edges(new.orders[a]) <= inherited
        assert new.lengths.sum() < lengths.sum()
    assert joined


@pytest.mark.parametrize("values", [2, 10, 10_000])
def test_reduced_costs_make_the_best_assignment_free_and_change_no_ranking(values):
    rng = np.random.default_rng(values)
    for size in range(6, 60):
        before = rng.integers(values, size=(size, size)).astype(float)
        np.fill_diagonal(before, np.inf)
        reduce_costs(after := before.copy())

        assert after.min() == after[linear_sum_assignment(before)].sum() == 0
        tours = [rng.permutation(size) for _ in range(5)]
        legs = [(tour, np.roll(tour, 1)) for tour in tours]
        assert len({before[leg].sum() - after[leg].sum() for leg in legs}) == 1


@pytest.mark.parametrize("name", RULES)
def test_the_legs_reported_are_the_very_ones_that_a_search_measures(name):
    rule, counts = RULES[name]
    points = np.random.default_rng(0).uniform(-80, 80, (100, counts[-1]))
    searched = locate(list(points.T), rule).legs(np.arange(100), closed=True)
    np.testing.assert_array_equal(legs_in_order(list(points.T), rule), searched)


@pytest.mark.parametrize("ends", [(True,), (False,), (False, 2, 5)])
def test_penalties_make_the_spanning_tree_like_a_tour_and_count_in_no_length(ends):
    points = np.random.default_rng(0).random((300, 2))
    instance = Instance(locate(list(points.T), EUCLIDEAN), *ends)
    tsp = SymmetricTsp(instance, rounds=50)

    def leaves(penalties):
        costs = cdist(points, points) + penalties + penalties[:, None] + 1
        return (
            np.bincount(np.ravel(minimum_spanning_tree(costs).nonzero())) == 1
        ).sum()

    assert leaves(tsp.graph.penalties[:300]) < 0.7 * leaves(np.zeros(300))
    tour, best = kicked(tsp, instance.pinned(np.arange(300)))
    last, best = (instance.length(tsp.decode(cycle)) for cycle in (tour.order, best))
    assert last == pytest.approx(best + tour.state["excess"][0])


def test_a_lattice_keeps_its_ties():
    metric = locate(list(0.1 * np.indices((12, 12)).reshape(2, -1)), EUCLIDEAN)
    _, _, penalties = candidates(metric, 50, lambda: True)
    assert not penalties.reshape(12, 12)[1:-1].any()


def test_alpha_is_how_much_an_edge_would_lengthen_the_minimum_spanning_tree():
    matrix = np.random.default_rng(0).integers(-20, 20, (15, 15)) * 2.0 + 0.25
    matrix += matrix.T
    np.fill_diagonal(matrix, np.inf)
    near = matrix.argsort()[:, :-1].copy()
    alphas = np.take_along_axis(matrix, near, axis=1)

    _, tree = ascend(new_ascent(near.astype(np.int32), alphas), 0, lambda: True)
    subtract_bottlenecks(tree, 0, near, alphas)

    for (a, k), alpha in np.ndenumerate(alphas):
        forced, b = matrix.copy(), near[a, k]
        forced[a, b] = forced[b, a] = -99
        length = minimum_spanning_tree(forced).sum() + 99 + matrix[a, b]
        assert alpha == length - minimum_spanning_tree(matrix).sum()


def test_a_matrix_gives_its_cheapest_columns_and_then_those_in_other_directions():
    places = np.array([0.0, *range(1, 15), -50, -60])
    near, costs = cheapest(abs(places - places[:, None]), 0, 1)
    assert near[0, : CHEAPEST + 1].tolist() == [*range(1, CHEAPEST + 1), 15]
    assert costs[0, CHEAPEST:].tolist() == [50, np.inf, np.inf, np.inf]
