import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import tidyverbs as tv
from tests.regression import obvious
from tests.regression.obvious import assert_close, random_frame

FITS = pytest.mark.parametrize(
    "case", obvious.reference("lm.json"), ids=lambda case: case["formula"]
)
BOTH = pytest.mark.parametrize("verb", [tv.regression_terms, tv.regression_summary])


@FITS
def test_the_terms_are_those_of_r(case):
    frame, target, options = obvious.lm_call(case)
    result = frame.pipe(tv.regression_terms, target, **options)
    expected = pl.DataFrame(case["coefficients"])
    assert result["term"].to_list() == expected["term"].to_list()
    for ours, theirs in zip(result[:, 1:5], expected.drop("term"), strict=True):
        assert_close(ours, theirs, 1e-12, 0)


@FITS
def test_the_summary_is_that_of_r(case):
    frame, target, options = obvious.lm_call(case)
    result = frame.pipe(tv.regression_summary, target, **options)
    keys = ["n", "df_residual", "sigma", "r_squared", "adj_r_squared", "f", "f_p"]
    assert result.row(0)[:7] == pytest.approx([case[k] for k in keys], rel=1e-12, abs=0)


def test_longley_has_twelve_certified_digits():
    frame = obvious.reference("longley.csv")
    certified = obvious.reference("longley_certified.json")
    terms = frame.pipe(tv.regression_terms, "y", on=frame.columns[1:])
    summary = frame.pipe(tv.regression_summary, "y", on=frame.columns[1:])
    for name in ("estimate", "std_error"):
        assert_close(terms[name], certified[name], 1e-12, 0)
    for name, key in {
        "sigma": "sigma",
        "r_squared": "r_squared",
        "statistic": "f",
    }.items():
        assert_close(summary[name], [certified[key]], 1e-12, 0)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("factors", [[], ["f", "h"]], ids=str)
def test_a_weighted_fit_follows_the_textbook(factors, intercept):
    frame = random_frame(80, f=3, h=2).with_columns(pl.col("w").floor())
    options = {"on": ["a", "b"], "factors": factors, "intercept": intercept}
    terms = frame.pipe(tv.regression_terms, "y", weights="w", **options)
    summary = frame.pipe(tv.regression_summary, "y", weights="w", **options)

    rows = frame.filter(pl.col("w") > 0).to_dummies(["f", "h"], separator="")
    names = ["a", "b", *["f0"] * (not intercept), "f1", "f2", "h1"][
        : 9 if factors else 2
    ]
    names = ["(Intercept)"] * intercept + names
    x = rows.with_columns(pl.lit(1).alias("(Intercept)")).select(names).to_numpy()
    y, w = rows["y"].to_numpy(), rows["w"].to_numpy()
    inverse = np.linalg.inv(x.T * w @ x)
    slopes, df, tested = (
        inverse @ (x.T * w @ y),
        len(y) - len(names),
        len(names) - intercept,
    )
    left = w @ (y - x @ slopes) ** 2
    total = w @ (y - intercept * np.average(y, weights=w)) ** 2
    f = (total - left) / tested / (left / df)

    assert terms["term"].to_list() == names
    assert_close(terms["estimate"], slopes)
    assert_close(terms["std_error"], np.sqrt(inverse.diagonal() * left / df))
    adjusted = 1 - left / df / (total / (len(y) - intercept))
    expected = [len(y), df, (left / df) ** 0.5, 1 - left / total, adjusted, f]
    assert summary.row(0)[:7] == pytest.approx([*expected, stats.f.sf(f, tested, df)])


@BOTH
@pytest.mark.usefixtures("any_blocks")
def test_each_group_gets_the_table_it_would_get_alone(verb):
    frame = random_frame(150, holes=0.05, g=12, f=5, h=2)
    options = {"on": "a", "factors": ["f", "h"]}
    alone = [
        group.pipe(verb, "y", **options).select(pl.lit(key, pl.Int64).alias("g"), "*")
        for (key,), group in frame.partition_by("g", as_dict=True).items()
    ]
    assert_frame_equal(frame.pipe(verb, "y", by="g", **options), pl.concat(alone))


def test_absorbing_lists_only_the_slopes_and_leaves_them_as_they_were():
    frame = random_frame(200, holes=0.05, f=9, h=4)
    options = {"on": ["a", "b"], "factors": ["f", "h"], "weights": "w"}
    listed = frame.pipe(tv.regression_terms, "y", **options)
    absorbed = frame.pipe(tv.regression_terms, "y", absorb=True, **options)
    assert_frame_equal(absorbed, listed[1:3], rel_tol=1e-10)


@pytest.mark.parametrize("absorb", [False, True])
def test_a_control_that_a_factor_determines_has_no_estimate(absorb):
    frame = random_frame(40, year=4).with_columns(post=pl.col("year") > 1)
    options = {"factors": "year", "absorb": absorb}
    terms = frame.pipe(tv.regression_terms, "y", on=["post", "a"], **options)
    assert terms.filter(term="post")["estimate"].item() is None
    without = frame.pipe(tv.regression_terms, "y", on="a", **options)
    assert_frame_equal(terms.drop_nulls(), without)


@pytest.mark.parametrize("factors", [["f"], ["f", "h"]], ids=str)
def test_a_factor_loses_no_digit_to_an_offset(factors):
    far = random_frame(200, f=9, h=3).with_columns(pl.col("y", "a") + 1e12)
    near = far.with_columns(pl.col("y", "a") - 1e12)
    for verb, rows in (tv.regression_summary, 0), (tv.regression_terms, slice(1, None)):
        ours, right = (f.pipe(verb, "y", on="a", factors=factors) for f in (far, near))
        assert_frame_equal(ours[rows], right[rows], rel_tol=1e-10, abs_tol=0)


def test_too_many_levels_to_list_point_to_absorbing():
    frame = random_frame(2_002).with_row_index("f")
    with pytest.raises(ValueError, match=r'"f", whose 2,002 levels .*`absorb=True`'):
        frame.pipe(tv.regression_terms, "y", factors="f")


def test_no_degrees_of_freedom_give_nulls(make_frame):
    frame = make_frame(x=[1, 2], y=[7, 1])
    terms = frame.pipe(tv.regression_terms, "y", on="x").lazy().collect()
    assert terms.rows() == [("(Intercept)", *[None] * 6), ("x", *[None] * 6)]
    summary = frame.pipe(tv.regression_summary, "y", on="x").lazy().collect()
    assert summary.rows() == [(2, 0, *[None] * 6)]


def test_a_perfect_fit_tests_no_term_against_rounding():
    frame = random_frame(20).with_columns(y=pl.col("a") / 3)
    terms = frame.pipe(tv.regression_terms, "y", on=["a", "b"])
    assert_close(terms["estimate"], [0, 1 / 3, 0])
    assert terms.select("std_error", "p_value").rows() == [(0, None)] * 3
    summary = frame.pipe(tv.regression_summary, "y", on=["a", "b"])
    assert summary.row(0) == (20, 17, 0, 1, 1, np.inf, 0, None)


def test_there_is_no_f_test_without_terms_or_without_variation():
    frame = pl.DataFrame({"y": [1, 2, 3], "flat": [0.1] * 3})
    mean_only = frame.pipe(tv.regression_summary, "y")
    assert mean_only.row(0) == (3, 2, pytest.approx(1), 0, 0, None, None, None)
    flat = frame.pipe(tv.regression_summary, "flat", on="y")
    assert flat.row(0) == (3, 1, 0, *[None] * 5)
