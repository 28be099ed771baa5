import numpy as np
import polars as pl
import pytest

import tidyverbs as tv

STOPS = pl.DataFrame({"x": [0, 3, 3], "y": [0, 0, 4], "z": [1, 2, 0]})


def test_a_closed_tour_is_drawn_back_to_its_start_and_an_open_one_is_not():
    closed = STOPS.pipe(tv.plot_tour, ["x", "y"])
    path = STOPS.pipe(tv.plot_tour, ["x", "y"], closed=False)
    assert list(closed.data[0].y) == [0, 0, 4, 0]
    assert [list(trace.y) for trace in path.data] == [[0, 0, 4], [0], [4]]
    assert path.layout.title.text == "3 stops, length 7"


def test_a_map_has_north_up_true_shapes_and_no_jump_at_the_date_line():
    stops = pl.DataFrame({"lat": [59, 61], "lon": [179, -179]})
    figure = stops.pipe(tv.plot_tour, ["lat", "lon"], distance="haversine")
    assert list(figure.data[0].x) == [179, 181, 179]
    assert figure.layout.yaxis.title.text == "lat"
    assert figure.layout.yaxis.scaleratio == pytest.approx(2)


def test_one_coordinate_three_and_a_matrix_are_drawn_too():
    assert list(STOPS.pipe(tv.plot_tour, "x").data[0].y) == [0, 1, 2, 0]
    assert list(STOPS.pipe(tv.plot_tour, ["x", "y", "z"]).data[0].z) == [1, 2, 0, 1]
    circle = STOPS.pipe(tv.plot_tour, "z", distance=[[0, 1, 9], [9, 0, 1], [1, 9, 0]])
    assert list(circle.data[0].y) == pytest.approx([-0.5, -0.5, 1, -0.5])
    assert circle.layout.title.text == "3 stops, length 3"


def test_names_and_labels_stay_text():
    stops = STOPS.with_columns(note=pl.lit("</script>")).rename({"x": "<b>x</b>"})
    figure = stops.pipe(tv.plot_tour, ["<b>x</b>", "y"], label="note")
    assert figure.layout.xaxis.title.text == "&lt;b&gt;x&lt;/b&gt;"
    assert set(figure.data[0].hovertext) == {"&lt;/script&gt;"}


def test_a_label_of_decimal_commas_is_no_skipped_coordinate():
    stops = pl.DataFrame({"x": [0, 3, 3], "y": [0, 0, 4], "kg": ["1,5", "2", "0,5"]})
    figure = stops.pipe(tv.plot_tour, pl.selectors.numeric(), label="kg")
    assert figure.layout.title.text == "3 stops, length 12"


def test_three_axes_show_their_names_without_escapes():
    stops = STOPS.rename({"x": "fat %", "y": "R&D"})
    scene = stops.pipe(tv.plot_tour, stops.columns).layout.scene
    assert (scene.xaxis.title.text, scene.yaxis.title.text) == ("fat %", "R&D")


def test_each_group_is_drawn_as_its_own_tour():
    stops = pl.DataFrame({"van": ["a", "<b>", "a", "<b>"], "x": [0, 5, 3, 6], "y": 0})
    figure = stops.pipe(tv.plot_tour, ["x", "y"], by="van", label="x")
    drawn = {trace.name: list(trace.x) for trace in figure.data}
    assert drawn == {"a": [0, 3, 0], "&lt;b&gt;": [5, 6, 5], "start": [0, 5]}
    assert figure.data[0].hovertext[1] == "a<br>3"
    assert figure.layout.title.text == "2 tours, 4 stops, length 8"


def test_many_tours_share_a_few_traces_with_gaps_between_them():
    stops = pl.DataFrame({"van": np.arange(2_000) // 2, "x": range(2_000)})
    figure = stops.pipe(tv.plot_tour, "x", by="van", closed=False)
    assert len(figure.data) < 20
    np.testing.assert_array_equal(figure.data[0].y[:5], [0, 1, np.nan, 0, 1])
    assert sum(np.isfinite(trace.x).sum() for trace in figure.data[:-2]) == 2_000
