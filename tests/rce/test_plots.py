import numpy as np
import polars as pl
import pytest

import tidyverbs as tv

TRAIN = pl.DataFrame(
    {"x": [0, 1, 5], "<i>y": [0, 0, 3], "z": [0, 0, 0], "kind": ["<b>a", "<b>a", "b"]}
)
AXES = TRAIN.columns[:3]


def learn(axes, train=TRAIN):
    return train.pipe(tv.with_lambda_radii, AXES[:axes], label="kind")


def grid(axes):
    points = TRAIN.pipe(tv.feature_grid, AXES[:axes], points=9, bounds=(-4, 8))
    return points.pipe(tv.rce_classify, learn(axes))


def test_a_grid_in_any_order_is_an_image_shaded_by_the_winners_hits():
    rows = grid(2)
    image = rows.sample(fraction=1, shuffle=True, seed=0).pipe(
        tv.plot_regions, AXES[:2]
    )
    won = rows["hits_<b>a"] * rows["rce_class"].eq_missing("<b>a")
    np.testing.assert_array_equal(image.data[0].z, won.to_numpy().reshape(9, 9))


@pytest.mark.parametrize(("axes", "kind"), [(2, "scatter"), (3, "scatter3d")])
def test_other_rows_are_dots_and_unknown_ones_are_left_out(axes, kind):
    rows = grid(axes)[1:]
    traces = rows.pipe(tv.plot_regions, AXES[:axes]).data
    assert {trace.type for trace in traces} == {kind}
    assert (
        sum(len(trace.x) for trace in traces) == (rows["rce_status"] != "unknown").sum()
    )


@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize(("axes", "radius"), [(1, 4), (2, 5), (3, 5)])
def test_a_footprint_is_drawn_at_its_radius(axes, radius, shift):
    train = TRAIN.with_columns(pl.col("x") + shift)
    outline, centre = learn(axes, train).pipe(tv.plot_footprints).data[2:]
    steps = [outline[axis] - centre[axis][0] for axis in "xyz"[: max(axes, 2)]]
    lengths = np.linalg.norm(steps, axis=0)
    np.testing.assert_allclose(lengths[~np.isnan(lengths)], radius, rtol=1e-5)


def test_names_and_labels_stay_text():
    for picture in (grid(3).pipe(tv.plot_regions, AXES), tv.plot_footprints(learn(3))):
        assert picture.data[0].name == "&lt;b&gt;a"
        assert (
            picture.layout.scene.yaxis.title.text == "\N{FULLWIDTH LESS-THAN SIGN}i>y"
        )


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(
        ValueError, match="plot_regions: `features` must be two or three"
    ):
        grid(2).pipe(tv.plot_regions, "x")
    wide = TRAIN.with_columns(w=0).pipe(
        tv.with_lambda_radii, [*AXES, "w"], label="kind"
    )
    with pytest.raises(ValueError, match=r"plot_footprints: .*4 features"):
        wide.pipe(tv.plot_footprints)
    with pytest.raises(ValueError, match="Prune or sample"):
        learn(2).sample(20_001, with_replacement=True, seed=0).pipe(tv.plot_footprints)


def test_a_scenes_titles_show_no_escapes():
    train = TRAIN.rename({"x": "fat %", "<i>y": "R&D"})
    prototypes = train.pipe(tv.with_lambda_radii, train.columns[:3], label="kind")
    scene = prototypes.pipe(tv.plot_footprints).layout.scene
    assert (scene.xaxis.title.text, scene.yaxis.title.text) == ("fat %", "R&D")


def test_a_scaled_footprint_is_an_ellipse_in_the_features_own_units():
    train = pl.DataFrame({"x": [0, 6], "y": [0, 800], "kind": ["a", "b"]})
    prototypes = train.pipe(tv.with_lambda_radii, ["x", "y"], label="kind", scale=True)
    outline = prototypes.pipe(tv.plot_footprints).data[0]
    lengths = np.hypot(outline.x / 3, outline.y / 400)[:-1]
    np.testing.assert_allclose(lengths, 8**0.5, rtol=1e-5)


def test_the_faintest_soft_hit_is_still_drawn():
    rows = TRAIN.pipe(tv.feature_grid, AXES[:2], points=9, bounds=(-4, 8))
    rows = rows.pipe(tv.rce_classify, learn(2), rule="soft")
    image = rows.pipe(tv.plot_regions, AXES[:2]).data[1]
    np.testing.assert_array_equal(
        image.z.ravel() > 0, rows["rce_class"].eq_missing("b")
    )


def test_ten_classes_get_ten_colours():
    train = pl.DataFrame({"x": range(10), "kind": range(10)})
    dots = learn(1, train).pipe(tv.plot_footprints).data[1::2]
    assert len({trace.marker.color for trace in dots}) == 10


def test_error_is_drawn_against_coverage_from_the_largest_margin_down(make_frame):
    rows = make_frame(
        y=["a", "a", "b", "b", "b", None],
        rce_class=["b", "a", "b", "b", None, "a"],
        rce_margin=[0.5, 0.9, 0.5, 0.2, 0.1, 0.7],
    )
    curve, end = rows.pipe(tv.plot_coverage, truth="y").data
    np.testing.assert_allclose([curve.x, curve.y], [[0.2, 0.6, 0.8], [0, 1 / 3, 1 / 4]])
    assert (end.x, end.y) == ([0.8], [0.25])
    assert not len(
        rows.filter(rce_margin=0.1).pipe(tv.plot_coverage, truth="y").data[0].x
    )


def test_counted_hits_have_no_margin_to_draw():
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match='rule="soft"'):
        TRAIN.pipe(tv.rce_classify, learn(2)).pipe(tv.plot_coverage, truth="kind")
