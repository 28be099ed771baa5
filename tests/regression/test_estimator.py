import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import tidyverbs as tv
from tests.regression.obvious import random_frame

FRAME = random_frame(120, f=4, h=3).select("x", "a", "f", "y", pl.format("h{}", "h"))
OPTIONS = {"on": "a", "factors": ["f", "h"]}


@estimator_checks.parametrize_with_checks([tv.Residualizer(), tv.Residualizer(on=0)])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_scikit_learns_checks_of_names_pass(check):
    check("Residualizer", tv.Residualizer(on=0))


def test_training_rows_get_what_the_verb_gives_under_their_own_names():
    frame = random_frame(120, holes=0.1, f=4, h=3).select(FRAME.columns)
    frame[3, "f"] = None
    weights = np.arange(120.0) % 5
    model = tv.Residualizer(**OPTIONS).set_output(transform="polars")
    result = model.fit_transform(frame, sample_weight=weights)
    expected = frame.with_columns(w=weights).pipe(
        tv.residualize, ["x", "y"], weights="w", **OPTIONS
    )
    assert_frame_equal(result.fill_nan(None), expected.select(x="x_resid", y="y_resid"))


def test_test_rows_never_reach_the_fit():
    model = pickle.loads(pickle.dumps(tv.Residualizer(**OPTIONS).fit(FRAME[:80])))
    design = FRAME.select("a", "f", "h").to_dummies(["f", "h"]).to_numpy()
    targets = FRAME.select("x", "y").to_numpy()
    fitted = (
        LinearRegression(tol=1e-12).fit(design[:80], targets[:80]).predict(design[80:])
    )
    np.testing.assert_allclose(model.transform(FRAME[80:]), targets[80:] - fitted)
    np.testing.assert_allclose(model.transform(FRAME[80]), targets[80:81] - fitted[:1])


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_numpy,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().astype({"h": "category", "f": "category"}),
        lambda frame: frame.to_pandas().set_axis(range(5), axis=1),
        lambda frame: frame.rename({"x": "*", "h": "^h.*$"}),
    ],
)
def test_every_kind_of_input_gives_the_same_numbers(convert):
    expected = tv.Residualizer(**OPTIONS).fit_transform(FRAME)
    result = tv.Residualizer(on=1, factors=[2, -1]).fit_transform(convert(FRAME))
    np.testing.assert_allclose(result, expected)


def test_a_level_is_known_by_its_value_whatever_its_type():
    model = tv.Residualizer(on="a", factors=cs.string() | cs.integer()).fit(FRAME)
    recast = FRAME.cast({"h": pl.Categorical, "f": pl.Float64})
    np.testing.assert_array_equal(model.transform(recast), model.transform(FRAME))
    with pytest.raises(TypeError, match='"f" is String, but was Int64 in `fit`'):
        model.transform(FRAME.cast({"f": pl.String}))


def test_an_unseen_level_is_an_error():
    model = tv.Residualizer(**OPTIONS).fit(FRAME)
    with pytest.raises(ValueError, match="\"h\" is 'new' in row 0, a level that `fit`"):
        model.transform(FRAME.with_columns(h=pl.lit("new")))


@pytest.mark.parametrize("levels", [("a", "q"), ("c", "p")])
def test_levels_that_the_usable_rows_never_linked_are_an_error(levels):
    train = pl.DataFrame(
        {"f": list("aabbc"), "h": list("ppqqp"), "y": [1, 3, 5, 9, None]}
    )
    model = tv.Residualizer(factors=["f", "h"]).fit(train)
    np.testing.assert_allclose(model.transform(train)[:, 0], [-1, 1, -2, 2, np.nan])
    with pytest.raises(ValueError, match=f"in row 0, \"f\" is '{levels[0]}'"):
        model.transform(pl.DataFrame([(*levels, 1)], train.schema, orient="row"))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"on": "a"}, TypeError, '"h" is String'),
        ({"on": 5}, ValueError, "`on` must be at most 4"),
        ({"on": cs.numeric(), "factors": "h"}, ValueError, "none is left"),
        ({"on": "a", "factors": ["h", "x"]}, ValueError, "no degree of freedom"),
    ],
)
def test_a_senseless_fit_is_refused(options, error, message):
    with pytest.raises(error, match=f"Residualizer: .*{message}"):
        tv.Residualizer(**options).fit(FRAME)


def test_a_gap_in_one_feature_does_not_excuse_unlinked_levels():
    train = pl.DataFrame({"f": list("aabb"), "h": list("ppqq"), "x": [1, 3, 5, 9]})
    model = tv.Residualizer(factors=["f", "h"]).fit(train.with_columns(y="x"))
    with pytest.raises(ValueError, match="in row 0"):
        model.transform(pl.DataFrame({"f": "a", "h": "q", "x": np.nan, "y": 1}))


def test_the_slopes_are_kept_and_a_pandas_index_names_the_controls():
    frame = random_frame(50, holes=0.05, f=3).select("x", "y", "a", "b", "f")
    data = frame.with_columns(twice=2 * pl.col("a")).to_pandas()
    model = tv.Residualizer(on=data.columns[[2, 3, 5]], factors=data.columns[4:5])
    options = {"on": ["a", "b"], "factors": "f", "absorb": True}
    expected = [
        [*tv.regression_terms(frame, y, **options)["estimate"], 0] for y in "xy"
    ]
    np.testing.assert_allclose(model.fit(data).coef_, expected)


def test_a_pandas_index_of_numbers_holds_labels_and_a_list_holds_positions():
    data = FRAME.select("a", "x", "y").to_pandas().set_axis([1, 2, 3], axis=1)
    by_label = tv.Residualizer(on=data.columns[:1]).fit_transform(data)
    np.testing.assert_allclose(by_label, tv.Residualizer(on=[0]).fit_transform(data))
    with pytest.raises(ValueError, match="no column 11"):
        tv.Residualizer(on=data.columns[:1] + 10).fit(data)


@pytest.mark.parametrize("arg", ["on", "factors"])
def test_a_control_that_depends_on_other_rows_is_refused(arg):
    above = pl.col("a") > pl.col("a").median()
    with pytest.raises(ValueError, match='"a" looks at other rows'):
        tv.Residualizer(**{arg: above}).fit(FRAME.select("a", "y"))


def test_a_computed_control_is_computed_again_for_later_rows():
    frame, square = FRAME.select("a", "y"), pl.col("a") ** 2
    computed = tv.Residualizer(on=["a", square]).fit(frame[:80]).transform(frame[80:])
    frame = frame.with_columns(b=square)
    stored = tv.Residualizer(on=["a", "b"]).fit(frame[:80]).transform(frame[80:])
    np.testing.assert_allclose(computed, stored)


def test_an_unseen_level_can_get_the_mean_effect():
    train, test = FRAME.filter(pl.col("f") > 0), FRAME.filter(f=0)
    weights = np.linspace(1, 2, len(train))
    model = tv.Residualizer(**OPTIONS, handle_unknown="mean")
    model.fit(train, sample_weight=weights)
    as_seen = [model.transform(test.with_columns(f=f)) for f in (1, 2, 3)]
    mass = np.bincount(train["f"], weights)[1:]
    expected = np.average(as_seen, axis=0, weights=mass)
    np.testing.assert_allclose(model.transform(test), expected)
    assert np.isnan(model.transform(test.with_columns(f=None))).all()


def test_an_unseen_site_in_a_known_region_gets_the_mean_of_all():
    train = pl.DataFrame({"site": [*"aabbcc"], "region": [*"nnnnss"], "y": range(6)})
    test = pl.DataFrame({"site": [*"dab"], "region": [*"nns"], "y": [10, 10, 10]})
    model = tv.Residualizer(factors=["site", "region"], handle_unknown="mean")
    np.testing.assert_allclose(model.fit(train).transform(test)[:, 0], [7.5, 9.5, 7.5])


def test_each_site_can_be_left_out_in_turn():
    remove = tv.Residualizer(**OPTIONS, handle_unknown="mean")
    model, y = make_pipeline(remove, LinearRegression()), np.arange(120.0)
    scores = cross_val_score(model, FRAME, y, groups=FRAME["f"], cv=LeaveOneGroupOut())
    assert np.isfinite(scores).all()


def test_an_offset_costs_later_rows_no_digits():
    far = FRAME.with_columns(pl.col("a", "y") + 1e12)
    near = far.with_columns(pl.col("a", "y") - 1e12)
    ours, right = (tv.Residualizer(**OPTIONS).fit_transform(f) for f in (far, near))
    np.testing.assert_allclose(ours, right, atol=1e-10)


def test_a_pipeline_can_no_longer_predict_from_the_confounder():
    frame = random_frame(300).select("a", x=pl.col("a") + np.sin(np.arange(300)) / 10)
    cleaned = make_pipeline(tv.Residualizer(on="a"), LinearRegression())
    y = frame["a"].to_numpy()
    assert cross_val_score(LinearRegression(), frame.select("x"), y).mean() > 0.9
    assert cross_val_score(cleaned, frame, y).mean() < 0.05


@pytest.mark.parametrize("name", ["a", "y"])
def test_transform_refuses_an_infinity(name):
    model = tv.Residualizer(**OPTIONS).fit(FRAME)
    with pytest.raises(ValueError, match=f'Residualizer: "{name}" holds an infinity'):
        model.transform(FRAME.with_columns(pl.col(name) / 0))
