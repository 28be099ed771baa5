"""A tour for each group, which must be the tour of that group alone."""

import threading
from datetime import date

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import tidyverbs as tv
from tidyverbs.core.progress import Progress

XY = ["x", "y"]
SEARCHES = [tv.shortest_tour, tv.improve_tour, tv.bee_colony_tour, tv.som_tour]
WESTERNMOST = pl.col("x") == pl.col("x").min()


def rounds(sizes=(1, 2, 5, 9, 30, 130)):
    """Mix the stops of some drivers, one of whom is null."""
    rng = np.random.default_rng(0)
    drivers = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    x, y = rng.random((2, len(drivers)))
    stops = pl.DataFrame({"driver": drivers, "x": x, "y": y}).with_row_index()
    return stops.with_columns(pl.col("driver").replace(3, None))


def each_alone(stops, verb, *args, **options):
    return pl.concat(
        g.pipe(verb, *args, **options) for g in stops.partition_by("driver")
    )


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start": WESTERNMOST, "distance": "haversine"},
        {"start": 0, "end": -1, "closed": False},
        {"end": WESTERNMOST, "closed": False},
    ],
)
def test_each_group_gets_the_tour_that_it_would_get_alone(search, options):
    stops = rounds()
    together = stops.pipe(search, XY, by="driver", steps=20, **options)
    assert together.equals(each_alone(stops, search, XY, steps=20, **options))


@pytest.mark.parametrize("closed", [True, False])
def test_legs_stay_within_their_group_and_rows_stay_put(make_frame, closed):
    stops = make_frame(van=["a", None, "a", "b", None, "a"], km=[0, 10, 3, 5, 14, 4])
    result = stops.pipe(tv.with_legs, "km", by="van", closed=closed).lazy().collect()
    expected = [3, 4, 1, 0, 4, 4] if closed else [3, 4, 1, None, None, None]
    assert result["leg"].to_list() == expected
    assert result["km"].to_list() == [0, 10, 3, 5, 14, 4]


@pytest.mark.parametrize("verb", [tv.with_legs, tv.shortest_tour, tv.improve_tour])
def test_groups_may_share_a_depot_in_one_matrix_but_not_repeat_it(verb):
    minutes = np.random.default_rng(0).integers(1, 99, (30, 30))
    stops = pl.DataFrame(
        {"driver": [1] * 20 + [2] * 11, "index": [*range(20), 0, *range(20, 30)]}
    )
    together = stops.pipe(verb, "index", by="driver", distance=minutes)
    assert together.equals(each_alone(stops, verb, "index", distance=minutes))
    with pytest.raises(ValueError, match="is 0 in row 31 in the group driver = 2"):
        pl.concat([stops, stops[20]]).pipe(verb, "index", by="driver", distance=minutes)


@pytest.mark.parametrize("verb", [tv.with_legs, tv.shortest_tour])
def test_an_expression_groups_as_its_column_would(verb):
    days = pl.date_range(date(2024, 1, 1), date(2024, 3, 31), eager=True)
    stops = rounds([len(days)]).with_columns(day=days)
    month = pl.col("day").dt.truncate("1mo")
    expected = stops.with_columns(m=month).pipe(verb, XY, by="m").drop("m")
    assert_frame_equal(stops.lazy().pipe(verb, XY, by=month).collect(), expected)


def test_a_selector_skips_the_groups_and_legs_may_not_replace_them():
    stops = rounds().drop("index")
    tours = stops.pipe(tv.shortest_tour, cs.numeric(), by="driver")
    assert tours.equals(stops.pipe(tv.shortest_tour, XY, by="driver"))
    with pytest.raises(ValueError, match='"driver" is in `by`'):
        stops.pipe(tv.with_legs, XY, by="driver", name="driver")


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        ({"start": 2}, 'is row 2, but there are 2 in the group van = "b"'),
        ({"end": pl.col("km") == 4}, 'one row in the group van = "b", not 0'),
        ({"end": pl.col("km") < 4}, 'van = "a", not 2: rows 0 and 2'),
        (
            {"start": -1, "end": pl.col("km").is_in([0, 6]), "closed": False},
            'both row 3 in the group van = "b"',
        ),
    ],
)
def test_an_end_that_a_group_lacks_is_an_error_that_names_the_group(ends, message):
    stops = pl.DataFrame({"van": [*"ababa"], "km": [0, 5, 3, 6, 4]})
    with pytest.raises(ValueError, match=message):
        stops.pipe(tv.shortest_tour, "km", by="van", **ends)


def test_no_rows_make_no_tours():
    options = {"by": "driver", "start": WESTERNMOST, "end": -1, "closed": False}
    tours = rounds().clear().pipe(tv.shortest_tour, XY, **options)
    assert tours.shape == (0, 5)


def test_the_limit_on_stops_is_for_each_group():
    stops = pl.DataFrame({"van": np.arange(10_002) % 2, "km": 0})
    assert len(stops.pipe(tv.bee_colony_tour, "km", by="van")) == 10_002
    with pytest.raises(ValueError, match="has 10,002 rows in the group km = 0"):
        stops.pipe(tv.bee_colony_tour, "van", by="km")


@pytest.mark.parametrize("search", SEARCHES)
def test_a_time_limit_that_is_too_short_still_gives_every_group_a_tour(search):
    stops = rounds([40] * 30)
    tours = stops.pipe(search, XY, by="driver", start=WESTERNMOST, time_limit=1e-3)
    assert sorted(tours["index"]) == list(range(len(stops)))
    starts = tours.select(WESTERNMOST.first().over("driver")).to_series()
    assert starts.all()


def test_ctrl_c_also_ends_the_groups_that_other_threads_are_searching(monkeypatch):
    def interrupt(_, steps=1):
        if steps and threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rounds([50] * 64).pipe(tv.shortest_tour, XY, by="driver", steps=10**12)
