import tracemalloc

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import tidyverbs as tv
from tests.regression import obvious
from tests.regression.obvious import assert_close, random_frame

LINE = pl.DataFrame({"x": [1, 2, 3, 4], "y": [13, 13, 15, 19]})
LEFT = [1, -1, -1, 1]
X = pl.col("x")


def residuals(frame, target="y", **options):
    return frame.pipe(tv.residualize, target, **options).lazy().collect()[:, -1]


def test_there_is_an_intercept_by_default():
    assert_close(residuals(LINE, on="x"), LEFT, atol=1e-12)
    through_zero = residuals(LINE, on="x", intercept=False)
    assert_close(through_zero, [23 / 3, 7 / 3, -1, -7 / 3])


def test_with_no_controls_the_mean_is_removed():
    assert_close(residuals(LINE), [-2, -2, 0, 4])
    assert_close(residuals(LINE, intercept=False), LINE["y"])


@pytest.mark.parametrize("hole", [None, np.nan])
def test_a_missing_value_spoils_only_its_row(make_frame, hole):
    frame = make_frame(x=[1.0, 2.0, hole, 3.0, 4.0], y=[13, 13, 19, 15, 19])
    assert_close(residuals(frame, on="x"), [1, -1, None, -1, 1], atol=1e-12)


@pytest.mark.parametrize("w", [pl.lit(5), pl.lit(0), pl.lit(0.1), 2 * X, X / 3 + 1e9])
@pytest.mark.parametrize("on", [["x", "w"], ["w", "x"]])
def test_a_constant_or_redundant_control_changes_nothing(w, on):
    frame = LINE.with_columns(w=w)
    assert_close(residuals(frame, on=on), LEFT, atol=1e-12 + 1e-15 * frame["w"].max())


def test_shares_that_add_up_to_one_in_float32_are_redundant():
    frame = random_frame(50).with_columns(c=1 - pl.col("a") - pl.col("b"))
    narrow = frame.cast(dict.fromkeys("abc", pl.Float32))
    expected = residuals(frame, on=["a", "b"])
    assert_close(residuals(narrow, on=["a", "b", "c"]), expected, atol=1e-5)


@pytest.mark.parametrize("x", [X + 1e9, X + 20240100, X + 1e15, X * 1e12, X * 1e-100])
def test_offsets_and_units_change_nothing(x):
    assert_close(residuals(LINE.with_columns(x), on="x"), LEFT, atol=1e-12)
    assert_close(residuals(LINE.with_columns(x, g=0), on="x", factors="g"), LEFT)


def test_a_group_without_degrees_of_freedom_gets_nulls_and_stops_no_other(make_frame):
    frame = make_frame(
        g=list("aaaabbc"), x=[1, 2, 3, 4, 1, 2, 1], y=[13, 13, 15, 19, 7, 1, 4]
    )
    assert_close(residuals(frame, on="x", by="g"), [*LEFT, None, None, None])


def test_a_factor_does_what_a_full_set_of_dummies_does():
    frame = pl.DataFrame({"g": list("aabbb"), "y": [1, 3, 10, 14, 12]})
    assert_close(residuals(frame, factors="g"), [-1, 1, -2, 2, 0])
    dummies = frame.to_dummies("g")
    assert_close(residuals(dummies, on=cs.starts_with("g")), [-1, 1, -2, 2, 0])
    with pytest.raises(
        TypeError, match=r'"g" is String.* Pass categories as `factors='
    ):
        residuals(frame, on="g")


@pytest.mark.parametrize(
    "case", obvious.reference("lm.json"), ids=lambda c: c["formula"]
)
def test_residuals_are_those_of_r(case):
    frame, target, options = obvious.lm_call(case)
    assert_close(residuals(frame, target, **options), case["residuals"], 1e-12, 1e-11)


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", [[], ["f"], ["f", "h"], ["f", "h", "k"]], ids=str)
@pytest.mark.parametrize("layout", ["whole", "interleaved", "contiguous"])
def test_each_target_and_group_is_fitted_on_its_own_rows(layout, factors, weights):
    frame = random_frame(1_500, holes=0.05, g=40, f=9, h=4, k=3).with_columns(
        g=pl.col("g").clip(0, 6) * (layout != "whole"),  # one large, six small
        h=pl.when(pl.col("w") > 0.2).then("h"),
    )
    frame = frame.sort("g") if layout == "contiguous" else frame
    options = {"on": ["a", "b"], "factors": factors, "weights": weights}
    by = None if layout == "whole" else "g"
    result = frame.pipe(tv.residualize, ["x", "y", "w"], by=by, **options)
    for group in result.partition_by("g"):
        for target in ("x", "y", "w"):
            expected, _ = obvious.fit(group, target, **options)
            assert_close(group[f"{target}_resid"], expected)


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("width", [10, 11, 12, 13, 30, 31])
def test_many_controls_with_redundant_ones_among_them(width):
    values = np.random.default_rng(0).normal(size=(700, width))
    values[:, 2], values[:, 5] = 1.0, values[:, 0] - values[:, 1]
    frame = pl.DataFrame(values).with_columns(y=np.sin(values).sum(axis=1))
    on = frame.columns[:-1]
    assert_close(residuals(frame, on=on), obvious.fit(frame, "y", on)[0])


def test_many_targets_get_what_each_would_get_alone():
    values = np.random.default_rng(0).normal(size=(30, 41))
    frame = pl.DataFrame(values, [f"c{i}" for i in range(41)])
    result = frame.pipe(tv.residualize, cs.numeric(), on="c0")
    assert result.width == 81
    for name in frame.columns[1:]:
        assert_close(result[f"{name}_resid"], obvious.fit(frame, name, ["c0"])[0])


@pytest.mark.parametrize("factors", [[], ["f"], ["f", "h"]], ids=str)
def test_nearly_collinear_controls_agree_with_qr(factors):
    rng, rows = np.random.default_rng(0), 200_000
    left = np.linalg.qr(rng.normal(size=(rows, 5)))[0]
    right = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    design = left * np.geomspace(1, 1e-8, 5) @ right
    assert np.linalg.cond(design / design.std(axis=0)) > 5e7
    y = left.sum(axis=1) * rows**0.5 + rng.normal(size=rows)
    frame = pl.DataFrame(design, list("abcde")).with_columns(
        y=y, f=rng.integers(3, size=rows), h=rng.integers(2, size=rows)
    )
    dummies = [frame[f].to_dummies(drop_first=True).to_numpy() for f in factors]
    q = np.linalg.qr(np.column_stack([np.ones(rows), *dummies, design]))[0]
    expected = y - q @ (q.T @ y)

    error = residuals(frame, on=list("abcde"), factors=factors).to_numpy() - expected
    assert np.linalg.norm(error) < 1e-6 * np.linalg.norm(expected)


def test_a_row_of_weight_zero_gets_a_residual_but_has_no_say():
    more = pl.DataFrame({"x": [10, 5], "y": [33, 0], "w": [0, None]})
    frame = pl.concat([LINE.with_columns(w=pl.lit(2, pl.Int64)), more])
    for factors in ([], ["g"]):
        result = residuals(
            frame.with_columns(g=1), on="x", weights="w", factors=factors
        )
        assert_close(result, [*LEFT, 3, None])


def test_selectors_leave_each_other_their_columns():
    frame = random_frame(20, g=2).select("y", "a", "b", "w", "g")
    named = residuals(frame, on=["a", "b"], weights="w", by="g")
    assert_close(residuals(frame, on=cs.numeric(), weights="w", by="g"), named)
    result = residuals(frame, cs.numeric(), on=cs.matches("a|b"), weights="w", by="g")
    assert_close(result, named)
    with pytest.raises(ValueError, match='"y" cannot be both'):
        residuals(frame, on=["a", "y"])


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"factors": ["g", "h"]}], ids=str)
@pytest.mark.parametrize("name", ["a", "y"])
def test_a_number_that_cannot_be_squared_is_refused(name, options, value):
    frame = random_frame(600, g=2, h=2)
    frame[500, name] = value
    with pytest.raises(ValueError, match=f'residualize: "{name}" holds .* in row 500'):
        residuals(frame, on=["b", "a", "c"], **options)


def test_an_infinity_is_shown_with_its_group_unless_its_row_is_left_out(make_frame):
    x, y = [np.inf, 2, 4, 5, 1, -np.inf, 3], [None, 1, 2, 3, 4, 5, 6]
    frame = make_frame(day=["Mon"] * 4 + ["Tue"] * 3, x=np.array(x), y=y)
    with pytest.raises(ValueError, match='infinity in row 5, where "day" is Tue'):
        residuals(frame, on="x", by="day")


def test_a_column_too_small_to_square_is_not_taken_for_a_constant():
    with pytest.raises(ValueError, match=r'"x" holds .* rescale it'):
        residuals(LINE.with_columns(X * 1e-200), on="x")


@pytest.mark.parametrize("weight", [-1.0, np.inf])
def test_a_senseless_weight_is_refused(weight):
    frame = LINE.with_columns(w=pl.Series([1.0, None, weight, 1.0]))
    with pytest.raises(ValueError, match=r'`weights` .* "w" is \S+ in row 2'):
        residuals(frame, weights="w")


def test_the_unit_of_weights_changes_nothing_until_it_is_refused():
    assert_close(residuals(LINE.with_columns(w=1e-100), on="x", weights="w"), LEFT)
    with pytest.raises(ValueError, match=r'"w" holds .* rescale it'):
        residuals(LINE.with_columns(w=1e-300), on="x", weights="w")


def test_a_nan_weight_is_a_missing_one():
    frame = pl.DataFrame({"y": [1, 3, 8], "w": [1.0, 1.0, np.nan]})
    assert_close(residuals(frame, weights="w"), [-1, 1, None])


def test_one_name_cannot_serve_several_columns():
    with pytest.raises(
        ValueError, match="`name` names one column, but `columns` has 2"
    ):
        LINE.pipe(tv.residualize, ["x", "y"], name="left")


def test_a_prefix_goes_before_each_name_and_excludes_a_name():
    assert LINE.pipe(tv.residualize, ["x", "y"], prefix="my_").columns[2:] == [
        "my_x_resid",
        "my_y_resid",
    ]
    with pytest.raises(ValueError, match="`name` and `prefix` exclude each other"):
        LINE.pipe(tv.residualize, "y", name="left", prefix="my_")


def test_too_many_controls_are_refused_at_the_call():
    frame = pl.LazyFrame(schema={f"c{i}": pl.Float64 for i in range(2_002)})
    with pytest.raises(ValueError, match="`on` has 2,001 columns"):
        frame.pipe(tv.residualize, "c0", on=cs.all())


def test_one_fit_copies_no_design_matrix():
    values = np.random.default_rng(0).normal(size=(400_000, 20))
    frame = pl.DataFrame(values).rename({"column_0": "y"})
    residuals(frame.head(50), on=cs.all())
    tracemalloc.start()
    residuals(frame, on=cs.all())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * frame["y"].estimated_size() + 5e6 * pl.thread_pool_size()


def test_an_infinity_in_a_row_of_weight_zero_gives_null():
    frame = pl.DataFrame(
        {"x": [1.0, 2, 3, 4, np.inf], "y": [13, 13, 15, 19, 0], "w": [1, 1, 1, 1, 0]}
    )
    assert_close(residuals(frame, on="x", weights="w"), [*LEFT, None])
