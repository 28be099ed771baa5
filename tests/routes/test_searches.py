import numpy as np
import polars as pl
import pytest
from polars.exceptions import ColumnNotFoundError
from scipy.optimize import linear_sum_assignment

import tidyverbs as tv
from tidyverbs.routes.engine import evolution

XY = ["x", "y"]
EXACT = [tv.shortest_tour, tv.improve_tour, tv.bee_colony_tour]
SEARCHES = [*EXACT, tv.som_tour]
ENDS = [
    {"closed": True},
    {"closed": True, "start": 3},
    {"closed": True, "end": 3},
    {"closed": True, "start": 3, "end": 1},
    {"closed": False},
    {"closed": False, "start": 3},
    {"closed": False, "end": 3},
    {"closed": False, "start": 3, "end": 1},
]
every_search = pytest.mark.parametrize("search", SEARCHES)
every_kind_of_ends = pytest.mark.parametrize("ends", ENDS, ids=str)


def frame_of(points):
    return pl.DataFrame(np.array(points, float), XY, orient="row").with_row_index()


def scattered(count, seed=0):
    return frame_of(np.random.default_rng(seed).random((count, 2)))


def indices(count):
    return pl.DataFrame({"index": range(count)})


def length(tour):
    return tour["leg"].sum()


def optimum(matrix, closed, start=None, end=None):
    """Held and Karp's exact dynamic programme."""
    size = len(matrix)
    if closed and None in (start, end):
        start, end = 0, None
    best = np.full((1 << size, size), np.inf)
    for first in range(size) if start is None else [start]:
        best[1 << first, first] = 0
    for seen in range(1 << size):
        new = np.array([i for i in range(size) if not seen >> i & 1], int)
        grown = seen | 1 << new, new
        best[grown] = np.minimum(
            best[grown], (best[seen, :, None] + matrix).min(0)[new]
        )
    totals = best[-1] + (matrix[:, start] if closed else 0)
    return totals.min() if end is None else totals[end]


def assert_is_tour(tour, count, start=None, end=None, closed=True):
    order = tour["index"].to_list()
    assert sorted(order) == list(range(count))
    assert start in (None, order[0])
    assert end in (None, order[-1])
    assert tour["leg"].null_count() == (not closed)


def random_matrix(kind, size, rng):
    matrix = rng.integers(1, 100, (size, size)).astype(float)
    if kind == "symmetric":
        return matrix + matrix.T
    if kind == "negative":
        return matrix - 60
    if kind in (np.inf, 1e30):  # no way, but for some legs and one route that fits ENDS
        route = np.array([3, 0, 2, *range(4, size), 1])
        blocked = rng.random((size, size)) < 0.4
        blocked[route, np.roll(route, -1)] = False
        matrix[blocked] = kind
    return matrix


@every_kind_of_ends
@pytest.mark.parametrize("kind", ["symmetric", "asymmetric", "negative", np.inf, 1e30])
def test_any_small_matrix_is_solved_exactly(kind, ends):
    for size in (5, 7, 10):
        matrix = random_matrix(kind, size, np.random.default_rng(size))
        for search in EXACT:
            tour = indices(size).pipe(search, "index", distance=matrix, **ends)
            assert_is_tour(tour, size, **ends)
            assert length(tour) == optimum(matrix, **ends)


@pytest.mark.parametrize("search", EXACT)
@pytest.mark.parametrize(
    ("huge", "like"), [(2.0**63, 1e5), (1e308, 1e5), (-1e18, -1e5)], ids=str
)
def test_huge_entries_beside_infinite_ones_drown_no_others(search, huge, like):
    for size in range(5, 11):
        rng = np.random.default_rng(size)
        matrix = random_matrix(np.inf, size, rng)
        marked = rng.random(matrix.shape) < 0.15
        modest = np.where(marked, like, matrix)
        tour = indices(size).pipe(
            search, "index", distance=np.where(marked, huge, matrix)
        )
        measured = tour.pipe(tv.with_legs, "index", distance=modest)
        assert length(measured) == optimum(modest, closed=True)


@every_kind_of_ends
def test_small_sets_of_points_are_solved_exactly(ends):
    for size in (4, 7, 10):
        stops = scattered(size, seed=size)
        points = stops.select(XY).to_numpy()
        best = optimum(np.linalg.norm(points[:, None] - points, axis=2), **ends)
        for search in EXACT:
            tour = stops.pipe(search, XY, **ends)
            assert_is_tour(tour, size, **ends)
            assert length(tour) == pytest.approx(best)


@every_kind_of_ends
def test_the_map_keeps_the_ends_and_comes_close_to_our_best(ends):
    stops = scattered(150)
    tour = stops.pipe(tv.som_tour, XY, **ends)
    best = stops.pipe(tv.shortest_tour, XY, steps=200, **ends)
    assert_is_tour(tour, 150, **ends)
    assert length(tour) < 1.12 * length(best)


@pytest.mark.parametrize("search", EXACT)
def test_an_open_path_keeps_its_fixed_ends(search):
    matrix = [[0, 2, 9, 7], [2, 0, 6, 4], [9, 6, 0, 3], [7, 4, 3, 0]]
    options = {"distance": matrix, "closed": False, "start": 0}
    free = indices(4).pipe(search, "index", **options)
    fixed = indices(4).pipe(search, "index", end=3, **options)
    assert (free["index"].to_list(), length(free)) == ([0, 1, 3, 2], 9)
    assert (fixed["index"].to_list(), length(fixed)) == ([0, 1, 2, 3], 11)


def test_an_asymmetric_tour_runs_the_cheap_way_and_the_map_refuses_it():
    matrix = [[0, 1, 9], [9, 0, 1], [1, 9, 0]]
    backwards = pl.DataFrame({"index": [0, 2, 1]})
    for search in EXACT:
        tour = backwards.pipe(search, "index", distance=matrix)
        assert (tour["index"].to_list(), length(tour)) == ([0, 1, 2], 3)
    with pytest.raises(ValueError, match=r"som_tour: .*use `shortest_tour`"):
        backwards.pipe(tv.som_tour, "index", distance=matrix)


def test_some_rows_of_a_matrix_make_a_tour_of_their_own():
    matrix = random_matrix("asymmetric", 30, np.random.default_rng(0))
    some = [29, 4, 17, 8, 0, 21, 13, 2, 9]
    tour = indices(30)[some].pipe(tv.shortest_tour, "index", distance=matrix)
    assert length(tour) == optimum(matrix[np.ix_(some, some)], closed=True)


def test_a_cheap_cycle_hidden_in_a_large_asymmetric_matrix_is_found():
    rng = np.random.default_rng(0)
    matrix, hidden = rng.integers(10, 1000, (200, 200)), rng.permutation(200)
    matrix[hidden, np.roll(hidden, -1)] = 10
    tour = indices(200).pipe(tv.improve_tour, "index", distance=matrix)
    assert length(tour) == 2000


def test_jobs_that_may_not_wait_between_machines_are_ordered_near_the_lower_bound():
    work = np.random.default_rng(0).random((300, 20))
    done = work.cumsum(axis=1)
    delays = (done[:, None] - (done - work)).max(axis=2)
    np.fill_diagonal(delays, np.inf)
    jobs = pl.DataFrame({"job": range(300)})

    order = jobs.pipe(tv.shortest_tour, "job", distance=delays, steps=1_000)

    assert order["leg"].sum() < 1.01 * delays[linear_sum_assignment(delays)].sum()


@every_search
@pytest.mark.parametrize("scale", [1, 1e4, 1e-30, 1e30])
def test_the_unit_makes_no_difference(search, scale):
    box = frame_of(np.array([[0, 0], [0.3, 0.4], [0.3, 0], [0, 0.4]]) * scale)
    assert length(box.pipe(search, XY)) / scale == pytest.approx(1.4, rel=1e-12)
    angles = np.random.default_rng(0).permutation(16) * np.pi / 8
    ring = frame_of(np.column_stack([np.cos(angles), np.sin(angles)]) * scale)
    perimeter = 32 * np.sin(np.pi / 16)
    assert length(ring.pipe(search, XY)) / scale == pytest.approx(perimeter, rel=1e-12)


@every_search
def test_two_stops_and_a_repeated_stop_work_and_nan_is_refused(search):
    assert length(frame_of([[0, 0], [3, 4]]).pipe(search, XY)) == 10
    repeated = frame_of([[0, 0], [3, 4], [0, 0]]).pipe(search, XY)
    assert (len(repeated), length(repeated)) == (3, 10)
    with pytest.raises(ValueError, match='"y" is nan in row 1'):
        frame_of([[0, 0], [3, np.nan]]).pipe(search, XY)


@pytest.mark.parametrize("closed", [True, False])
def test_a_shuffled_grid_gets_a_route_of_unit_legs(closed):
    grid = frame_of(np.indices((20, 20)).reshape(2, -1).T).sample(
        400, shuffle=True, seed=0
    )
    tour = grid.pipe(tv.shortest_tour, XY, closed=closed, steps=2000)
    assert length(tour) == 399 + closed


@every_kind_of_ends
def test_repeating_every_place_adds_nothing_to_the_length(ends):
    places = scattered(9)
    crowd = pl.concat([places.drop("index")] * 40).with_row_index()
    tour = crowd.pipe(tv.shortest_tour, XY, **ends)
    assert_is_tour(tour, 360, **ends)
    assert length(tour) <= length(places.pipe(tv.shortest_tour, XY, **ends)) + 1e-12


def test_a_depot_may_be_both_the_first_row_and_the_last():
    places = scattered(30)
    path = pl.concat([places, places.head(1)]).pipe(
        tv.shortest_tour, XY, closed=False, start=0, end=-1
    )
    assert length(path) == pytest.approx(length(places.pipe(tv.shortest_tour, XY)))


def test_far_clusters_are_each_visited_once():
    rng = np.random.default_rng(0)
    centres = np.indices((4, 4)).reshape(2, -1).T * 1000.0
    stops = frame_of(rng.permutation(centres.repeat(40, axis=0)) + rng.random((640, 2)))
    legs = stops.pipe(tv.shortest_tour, XY, steps=1000)["leg"]
    assert (legs.filter(legs > 10) / 1000).round(1).to_list() == [1] * 16


@pytest.mark.parametrize("ends", ENDS[3:], ids=str)
def test_tight_crowded_clusters_are_toured_as_well_as_their_centres(ends):
    centres = scattered(30)
    points = np.tile(centres.select(XY).to_numpy(), (200, 1))
    stops = frame_of(points + 1e-8 * np.random.default_rng(0).random(points.shape))
    tour = stops.pipe(tv.shortest_tour, XY, steps=400, **ends)
    assert_is_tour(tour, 6000, **ends)
    best = length(centres.pipe(tv.shortest_tour, XY, **ends))
    assert length(tour) == pytest.approx(best, rel=1e-4)


def towns(count, centres, spread):
    rng = np.random.default_rng(0)
    points = rng.random((centres, 2))[rng.integers(centres, size=count)]
    return frame_of(points + rng.normal(0, spread, points.shape))


@pytest.mark.parametrize("ends", [ENDS[0], ENDS[4], ENDS[7]], ids=str)
def test_clustered_stops_get_as_short_a_route_from_any_seed(ends):
    stops = towns(500, 25, 0.004)
    tours = [stops.pipe(tv.shortest_tour, XY, seed=s, **ends) for s in range(3)]
    for tour in tours:
        assert_is_tour(tour, 500, **ends)
    assert max(map(length, tours)) < 1.0002 * min(map(length, tours))


def test_a_population_breeds_the_same_tour_on_any_number_of_threads(monkeypatch):
    tours = []
    for threads in (1, 5):
        monkeypatch.setattr(evolution, "thread_count", lambda count=threads: count)
        tours.append(towns(600, 5, 0.05).pipe(tv.shortest_tour, XY, steps=1500))
    assert tours[0].equals(tours[1])


@every_search
def test_stops_on_a_line_are_visited_in_order(search):
    stops = pl.DataFrame({"x": np.random.default_rng(0).permutation(30)})
    assert length(stops.pipe(search, "x", closed=False)) == 29


@every_search
def test_deliveries_across_the_date_line_run_from_depot_to_home(search):
    east = np.random.default_rng(0).permutation(21)
    stops = pl.DataFrame({"id": east, "lat": 0, "lon": (east + 350) % 360 - 180})
    ends = {"start": pl.col("id") == 20, "end": pl.col("id") == 0, "closed": False}
    path = stops.pipe(search, ["lat", "lon"], distance="haversine", **ends)
    assert path["id"].to_list() == list(range(20, -1, -1))


@pytest.mark.parametrize("distance", ["euclidean", "EUC_2D", "GEO", "haversine"])
@pytest.mark.parametrize("closed", [True, False])
def test_improving_never_lengthens_even_where_rounding_rewards_a_detour(
    distance, closed
):
    options = {"distance": distance, "closed": closed}
    for seed in range(5):
        points = np.random.default_rng(seed).integers(0, 8, (60, 2)) * 0.4
        tour = frame_of(points).pipe(tv.with_legs, XY, **options)
        for steps in (0, 50, 1):
            better = tour.pipe(tv.improve_tour, XY, steps=steps, seed=seed, **options)
            assert length(better) < length(tour) or better.equals(tour)
            tour = better


def test_a_large_tangle_is_improved_as_well_as_a_fresh_search():
    stops = scattered(6000)
    improved = stops.pipe(tv.improve_tour, XY, steps=0)
    assert_is_tour(improved, 6000, start=0)
    assert (
        length(improved) < 0.75 * 6000**0.5
    )  # the optimum is near 0.72 times the root


@pytest.mark.parametrize(("neighborhood", "seeds"), [("bridge", 30), ("swap", 3)])
def test_the_colony_finds_the_path_of_19_from_any_seed(neighborhood, seeds):
    i, j = np.indices((20, 20))
    options = {"distance": np.where(j > i, j - i, 1.5 * (i - j)), "closed": False}
    for seed in range(seeds):
        path = indices(20).pipe(
            tv.bee_colony_tour, "index", neighborhood=neighborhood, seed=seed, **options
        )
        assert (path["index"].to_list(), length(path)) == (list(range(20)), 19)


@every_kind_of_ends
@pytest.mark.parametrize("kind", ["symmetric", "asymmetric"])
def test_scouts_alone_come_upon_the_best_of_few_routes(kind, ends):
    matrix = random_matrix(kind, 7, np.random.default_rng(0))
    colony = {"bees": 1000, "workers": 0, "neighborhood": "swap", "steps": 40}
    tour = indices(7).pipe(
        tv.bee_colony_tour, "index", distance=matrix, **colony, **ends
    )
    assert_is_tour(tour, 7, **ends)
    assert length(tour) == optimum(matrix, **ends)


@every_search
def test_a_seed_repeats_and_another_differs(search):
    stops = scattered(2000)
    first, again, other = (stops.pipe(search, XY, steps=99, seed=s) for s in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@every_search
@pytest.mark.parametrize("time_limit", [1e-9, 0.02])
def test_a_time_limit_ends_an_endless_search_with_a_whole_tour(search, time_limit):
    ends = {"closed": False, "start": 5, "end": 7}
    tour = scattered(300).pipe(search, XY, time_limit=time_limit, **ends)
    assert_is_tour(tour, 300, **ends)


@pytest.mark.parametrize(
    ("ends", "error", "message"),
    [
        ({"start": 9}, ValueError, "`start` is row 9, but there are 9"),
        ({"end": "depot"}, TypeError, "`end` must be a row's number or a condition"),
        (
            {"end": pl.col("x") > 0},
            ValueError,
            "`end` must match .* not 9: rows 0 and 1",
        ),
        ({"end": pl.col("z") > 0}, ColumnNotFoundError, "in `end`"),
        ({"end": pl.col("index")}, TypeError, "in `end`"),
        ({"start": 8, "end": -1, "closed": False}, ValueError, "`start` .* both row 8"),
    ],
)
def test_ends_that_are_no_single_row_are_refused(ends, error, message):
    with pytest.raises(error, match=f"shortest_tour: {message}"):
        scattered(9).pipe(tv.shortest_tour, XY, **ends)


@every_search
def test_too_many_stops_are_refused(search):
    with pytest.raises(ValueError, match="has 1,000,001 rows, and the limit is"):
        indices(1_000_001).pipe(search, "index")


def integer_points(count):
    return frame_of(np.random.default_rng(count).integers(0, 30, (count, 2)))


@every_search
@pytest.mark.parametrize("make", [scattered, integer_points])
@pytest.mark.parametrize("count", [5, 40, 400])
def test_another_unit_or_origin_gives_the_very_same_tour(search, make, count):
    stops = make(count)
    expected = stops.pipe(search, XY, steps=30)["index"]
    for factor, shift in ((1609.344, 0), (1e-7, 0), (0.3, 17)):
        converted = stops.with_columns(pl.col(XY) * factor + shift)
        assert converted.pipe(search, XY, steps=30)["index"].equals(expected)


@pytest.mark.parametrize("search", EXACT)
@pytest.mark.parametrize("kind", ["symmetric", "asymmetric", np.inf])
def test_minutes_and_hours_give_the_very_same_tour(search, kind):
    minutes = random_matrix(kind, 120, np.random.default_rng(0))
    tours = [
        indices(120).pipe(search, "index", distance=matrix, steps=30)["index"]
        for matrix in (minutes, minutes / 60)
    ]
    assert tours[0].equals(tours[1])


@pytest.mark.parametrize("search", [tv.shortest_tour, tv.bee_colony_tour, tv.som_tour])
@pytest.mark.parametrize("closed", [True, False])
def test_the_order_of_the_rows_makes_no_difference(search, closed):
    stops = scattered(300)
    options = {"start": pl.col("index") == 7, "closed": closed, "steps": 10}
    shuffled = stops.sample(fraction=1, shuffle=True, seed=0)
    assert shuffled.pipe(search, XY, **options).equals(
        stops.pipe(search, XY, **options)
    )


def test_one_absurdly_far_stop_does_not_blur_the_others():
    stops = pl.concat([scattered(200).select(XY), pl.DataFrame({"x": -1e9, "y": 0.0})])
    legs = stops.pipe(tv.shortest_tour, XY)["leg"]
    assert legs.filter(legs < 10).sum() < 11.5
