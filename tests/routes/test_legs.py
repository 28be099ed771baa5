import math

import numpy as np
import polars as pl
import pytest

import tidyverbs as tv


def legs(points, **options):
    frame = pl.DataFrame(np.array(points, dtype=float), orient="row")
    return frame.pipe(tv.with_legs, frame.columns, **options)["leg"].to_list()


def test_a_leg_leads_to_the_next_row_and_an_open_path_has_no_last_one(make_frame):
    stops = make_frame(x=[0, 3, 3], y=[0, 0, 4])
    for closed, expected in ((True, [3, 4, 5]), (False, [3, 4, None])):
        result = stops.pipe(tv.with_legs, ["x", "y"], closed=closed).lazy().collect()
        assert result["leg"].to_list() == expected


def test_one_and_three_coordinates_are_measured_too():
    assert legs([[1], [4], [2]]) == [3, 2, 1]
    assert legs([[0, 0, 0], [1, 2, 2]]) == [3, 3]
    assert legs([[0, 0, 0], [1, 1, 1]], distance="EUC_3D") == [2, 2]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("EUC_2D", [3, 13, 14]), ("CEIL_2D", [3, 13, 15]), ("ATT", [1, 4, 5])],
)
def test_tsplib_rules_round_each_leg_and_a_half_goes_up(rule, expected):
    assert legs([[0, 0], [2.5, 0], [10, 10]], distance=rule) == expected


def test_geo_reads_degrees_and_minutes_truncated_towards_zero():
    equator = [[0, 0], [0, 0.5], [0, -0.5], [0, 1.0]]
    d12, d23, _, d41 = legs(equator, distance="GEO")
    assert (d12, d23, d41) == (93, 186, 112)
    assert legs([[0, 0.5]], distance="GEO") == [0]


def test_geo_agrees_with_the_formula_that_tsplib_prints():
    points = (
        np.random.default_rng(0).uniform((-89, -179), (89, 179), (2000, 2)).round(2)
    )
    lat, lon = (3.141592 * (np.trunc(points) + 5 * np.fmod(points, 1) / 3) / 180).T
    q1, q2 = np.cos(lon - np.roll(lon, -1)), np.cos(lat - np.roll(lat, -1))
    q3 = np.cos(lat + np.roll(lat, -1))
    expected = 6378.388 * np.arccos(0.5 * ((1 + q1) * q2 - (1 - q1) * q3)) + 1
    assert legs(points, distance="GEO") == expected.astype(int).tolist()


def test_haversine_agrees_with_scikit_learn_and_crosses_the_date_line():
    from sklearn.metrics.pairwise import haversine_distances

    points = np.random.default_rng(0).uniform((-90, -180), (90, 180), (50, 2))
    expected = 6371.0088 * np.diag(haversine_distances(np.radians(points)), 1)
    found = legs(points, distance="haversine")[:-1]
    np.testing.assert_allclose(found, expected, rtol=1e-10)
    degree = 6371.0088 * math.pi / 180
    assert legs([[0, 179.5], [0, -179.5]], distance="haversine")[0] == pytest.approx(
        degree
    )


def test_longitude_in_the_place_of_latitude_is_refused():
    with pytest.raises(ValueError, match=r"latitude .* is -122.4 in row 0"):
        legs([[-122.4, 37.8], [-118.2, 34.1]], distance="haversine")


@pytest.mark.parametrize("verb", [tv.with_legs, tv.shortest_tour, tv.plot_tour])
@pytest.mark.parametrize(
    "names",
    [("lon", "lat"), ("LONG", "LAT"), ("stop_lng", "stop_lat"), ("gpsLon", "Latitude")],
)
def test_columns_named_longitude_then_latitude_are_refused(verb, names):
    stops = pl.DataFrame([[-1.55, 53.8], [-0.13, 51.51]], names, orient="row")
    with pytest.raises(ValueError, match=rf"Pass \['{names[1]}', '{names[0]}'\]"):
        stops.pipe(verb, names, distance="haversine")


@pytest.mark.parametrize(
    "names", [("along", "flat"), ("lat_lon_0", "lat_lon_1"), ("long_lat", "long_lon")]
)
def test_names_that_only_resemble_a_swap_are_taken(names):
    stops = pl.DataFrame([[90, 0], [90, 120]], names, orient="row")
    assert stops.pipe(tv.with_legs, names, distance="haversine")["leg"].sum() < 1e-9


def test_a_matrix_is_read_from_row_to_column_in_any_container():
    matrix = [[0, 1, 9], [9, 0, 1], [1, 9, 0]]
    for distance in (matrix, np.asfortranarray(matrix), pl.DataFrame(np.array(matrix))):
        assert sum(legs([[0], [1], [2]], distance=distance)) == 3
        assert sum(legs([[2], [1], [0]], distance=distance)) == 27


@pytest.mark.parametrize("verb", [tv.with_legs, tv.improve_tour])
@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([0, 1, 1, 0], "each index once.* is 1 in row 2"),
        ([0, 1, 2, 3, 0], "each index once.* is 0 in row 4"),
        ([1, 2, 3, 4], "from 0 to 3, .* is 4 in row 3"),
        ([0, -1], "is -1 in row 1"),
        ([0.0, 1.5], "is 1.5 in row 1"),
    ],
)
def test_indices_that_are_no_tour_of_the_matrix_are_refused(verb, indices, message):
    with pytest.raises(ValueError, match=message):
        pl.DataFrame({"index": indices}).pipe(verb, "index", distance=np.ones((4, 4)))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, 1], [1]], "differ in length: row 1 has 1"),
        ([[0, None], [1, 0]], "no value from 0 to 1"),
        (pl.DataFrame({"from": ["a", "b"], "a": [0, 1]}), '"from" is String'),
        ([[0, 1, 2], [1, 0, 2]], "must be square"),
        ([["0", "1"], ["1", "0"]], "matrix of numbers"),
        ([[np.nan, 1], [np.nan, 0]], "no value from 1 to 0"),
        (np.ma.masked_equal([[0, 7], [1, 0]], 7), "no value from 0 to 1"),
        ("manhattan", "must be one of"),
    ],
)
def test_a_bad_distance_fails_at_the_call(matrix, message):
    stops = pl.LazyFrame(schema={"index": pl.Int64})
    with pytest.raises((TypeError, ValueError), match=f"with_legs: .*{message}"):
        stops.pipe(tv.with_legs, "index", distance=matrix)


@pytest.mark.parametrize("verb", [tv.with_legs, tv.shortest_tour])
def test_legs_are_refreshed_but_another_kind_of_leg_is_kept(verb):
    stops = pl.DataFrame({"x": [0, 2], "leg": [9.0, 9.0]})
    assert stops.pipe(verb, "x")["leg"].to_list() == [2, 2]
    with pytest.raises(ValueError, match='"leg" is in `coords`'):
        stops.pipe(verb, "leg")
    named = stops.with_columns(leg=pl.Series(["out", "home"]))
    with pytest.raises(ValueError, match=r"already has .*`name=`"):
        named.pipe(verb, "x")
    assert named.pipe(verb, "x", name="km").rows() == [(0, "out", 2), (2, "home", 2)]
