"""The parts of the search, each against a slow and obvious version."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from tidyverbs.core.kernels.arrays import readonly
from tidyverbs.routes.engine.chained_lk import REPAIR
from tidyverbs.routes.engine.greedy import greedy_order
from tidyverbs.routes.engine.instance import Instance
from tidyverbs.routes.engine.spec import RULES
from tidyverbs.routes.engine.symmetric import SymmetricTsp
from tidyverbs.routes.kernels.held_karp import set_penalties
from tidyverbs.routes.kernels.hungarian import reduce_costs
from tidyverbs.routes.kernels.kdtree import QUADRANTS, build_kdtree
from tidyverbs.routes.kernels.kicks import ENDLESS
from tidyverbs.routes.kernels.lin_kernighan import descend
from tidyverbs.routes.kernels.metric import (
    EUCLIDEAN,
    MATRIX,
    Metric,
    legs_in_order,
    locate,
)
from tidyverbs.routes.kernels.tour import new_tour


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
    metric = locate(np.array([[7.0], [0], [100], [3], [101], [1], [15]]), EUCLIDEAN)
    assert metric.legs(greedy_order(metric), closed=False).sum() == 101


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("ends", [(True,), (False,), (False, 2), (False, 2, 5)])
def test_a_descent_changes_the_length_by_exactly_what_it_says(symmetric, ends):
    rng = np.random.default_rng(0)
    for size in range(7, 60):
        matrix = rng.integers(0, 50, (size, size)).astype(float)
        instance = Instance(
            Metric(readonly(matrix + symmetric * matrix.T), MATRIX), *ends
        )
        tsp, before = SymmetricTsp(instance), instance.pinned(rng.permutation(size))
        tour = new_tour(tsp.encode(before))

        change = descend(tsp.graph, tour, REPAIR, 0.0, ENDLESS)

        after = tsp.decode(tour.order)
        assert sorted(after) == list(range(size))
        assert instance.length(after) == instance.length(before) + change
        assert (tour.position == np.argsort(tour.order)).all()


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
    searched = locate(points, rule).legs(np.arange(100), closed=True)
    np.testing.assert_array_equal(legs_in_order(list(points.T), rule), searched)


@pytest.mark.parametrize("ends", [(True,), (False,), (False, 2, 5)])
def test_penalties_make_the_spanning_tree_like_a_tour_and_count_in_no_length(ends):
    points = np.random.default_rng(0).random((300, 2))
    instance = Instance(locate(points, EUCLIDEAN), *ends)
    tsp, before = SymmetricTsp(instance), instance.pinned(np.arange(300))
    set_penalties(tsp.graph, lambda: True)

    def leaves(penalties):
        tree = minimum_spanning_tree(
            cdist(points, points) + penalties + penalties[:, None] + 1
        )
        return (np.bincount(np.ravel(tree.nonzero())) == 1).sum()

    assert leaves(tsp.graph.penalties[:300]) < 0.7 * leaves(np.zeros(300))
    tour = new_tour(tsp.encode(before))
    change = descend(tsp.graph, tour, REPAIR, 0.0, ENDLESS)
    after = tsp.decode(tour.order)
    assert instance.length(after) == pytest.approx(instance.length(before) + change)


def test_a_lattice_keeps_its_ties():
    points = 0.1 * np.indices((12, 12)).reshape(2, -1).T
    graph = SymmetricTsp(Instance(locate(points, EUCLIDEAN), closed=True)).graph
    set_penalties(graph, lambda: True)
    assert not graph.penalties.reshape(12, 12)[1:-1].any()
