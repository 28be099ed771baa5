from datetime import date

import numpy as np
import polars as pl
import pytest

import tidyverbs as tv
from tests.regression import obvious
from tests.regression.obvious import assert_close, random_frame
from tidyverbs.regression.engine import rank, schur

F, H = pl.col("f"), pl.col("h")


def assert_fits_like_dummies(frame, factors, on=("a",)):
    expected, df = obvious.fit(frame, "y", on, factors)
    options = {"on": on, "factors": factors}
    assert frame.pipe(tv.regression_summary, "y", **options)["df"].item() == df
    assert_close(frame.pipe(tv.residualize, "y", **options)["y_resid"], expected)


def chain(links):
    """Levels that hang together in one long line, the worst case for an iteration."""
    place = pl.int_range(pl.len()) // 2
    return random_frame(4 * links).with_columns(f=place // 2, h=(place + 1) // 2)


@pytest.mark.parametrize("seed", range(40))
def test_the_degrees_of_freedom_are_exact_however_thinly_factors_cross(seed):
    rng = np.random.default_rng(seed)
    levels = {name: rng.integers(2, 30) for name in "fhkmn"[: 2 + seed % 4]}
    frame = random_frame(rng.integers(10, 90), seed, holes=0.05, island=3, **levels)
    frame = frame.with_columns(pl.col(*levels) + 100 * pl.col("island") * (seed % 3))
    assert_fits_like_dummies(frame, list(levels))


@pytest.mark.parametrize("third", [F // 3, H, F - H, F * 10 + H, pl.lit(0)], ids=str)
def test_a_nested_repeated_or_derived_factor_counts_only_for_what_it_adds(third):
    frame = random_frame(300, f=12, h=7).with_columns(k=third)
    assert_fits_like_dummies(frame, ["f", "h", "k"])


def test_three_factors_made_of_pairs_have_their_exact_rank():
    frame = random_frame(700, i=8, j=8, t=5).with_columns(
        f=pl.col("i") * 10 + pl.col("j"),
        h=pl.col("i") * 10 + pl.col("t"),
        k=pl.col("j") * 10 + pl.col("t"),
    )
    assert_fits_like_dummies(frame, ["f", "h", "k"])


def test_a_control_that_the_factors_explain_is_redundant():
    frame = random_frame(400, f=30, h=7).with_columns(b=F.sin() + H.sqrt(), c=F / 7)
    assert_fits_like_dummies(frame, ["f", "h"], on=["b", "a", "c"])


def test_a_long_chain_of_levels_converges():
    assert_fits_like_dummies(chain(150), ["f", "h"])


PLACE = pl.int_range(pl.len())
THIN = {
    "chain": {"f": PLACE // 6, "h": (PLACE + 3) // 6},
    "wide chain": {"f": PLACE // 6, "h": PLACE // 6 + pl.col("k")},
    "tree": {
        "f": PLACE // 4,
        "h": pl.when(PLACE % 4 < 2).then(PLACE // 4).otherwise(PLACE // 8),
    },
    "grid": {"f": PLACE // 4, "h": PLACE // 4 + PLACE % 2 + 70 * (PLACE // 2 % 2)},
}


@pytest.mark.parametrize("shape", THIN.values(), ids=THIN)
@pytest.mark.parametrize("more", [[], ["k"]], ids=str)
def test_thinly_connected_factors_take_few_iterations(monkeypatch, shape, more):
    monkeypatch.setattr(schur, "MAX_ITERATIONS", 200 if more else 80)
    frame = random_frame(20_000, k=3).with_columns(**shape)
    frame = frame.with_columns(pl.col("y") + F.sqrt() - H / 50, b=F.sin() + H / 9)
    options = {"on": ["a", "b"], "factors": ["f", "h", *more], "weights": "w"}
    result = frame.pipe(tv.residualize, "y", **options)
    for factor in options["factors"]:
        sums = result.group_by(factor).agg(pl.col("y_resid").dot("w"))
        assert sums["y_resid"].abs().max() < 1e-8
    terms = frame.pipe(tv.regression_terms, "y", absorb=True, **options)
    assert terms["estimate"].is_null().to_list() == [False, True]


@pytest.mark.parametrize("factors", [["f", "h"], ["f", "h", "k"]], ids=str)
def test_very_uneven_weights_converge_to_the_right_fit(factors):
    frame = random_frame(600, f=100, h=60, k=9).with_columns(w=1e4 ** pl.col("w"))
    expected, _ = obvious.fit(frame, "y", ["a"], factors, "w")
    result = frame.pipe(tv.residualize, "y", on="a", factors=factors, weights="w")
    assert_close(result["y_resid"], expected, atol=1e-6)


def test_an_iteration_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(schur, "MAX_ITERATIONS", 5)
    with pytest.raises(ValueError, match="`factors` did not converge in 5 iterations"):
        chain(150).pipe(tv.residualize, "y", factors=["f", "h"])


def test_factors_too_loose_to_count_are_refused(monkeypatch):
    monkeypatch.setattr(rank, "MAX_INACTIVE", 2)
    frame = random_frame(200, f=150, h=150, k=150)
    with pytest.raises(ValueError, match="`factors` overlap too thinly"):
        frame.pipe(tv.residualize, "y", factors=["f", "h", "k"])


def test_many_levels_leave_residuals_that_no_level_or_control_explains():
    frame = random_frame(300_000, f=20_000, h=1_000).with_columns(pl.col("y") + F + H)
    options = {"on": "a", "factors": ["f", "h"]}
    result = frame.pipe(tv.residualize, "y", **options)
    for factor in "fh":
        means = result.group_by(factor).agg(pl.mean("y_resid"))
        assert means["y_resid"].abs().max() < 1e-8
    assert abs(result.select(pl.corr("a", "y_resid")).item()) < 1e-12
    df = frame.pipe(tv.regression_summary, "y", **options)["df"].item()
    assert df == len(frame) - frame["f"].n_unique() - 1_000


def test_a_group_of_tiny_numbers_is_fitted_as_well_as_one_of_large_numbers():
    frame = random_frame(600, g=2, f=40, h=30)
    options, unit = {"factors": ["f", "h"], "by": "g"}, 1e-20 ** pl.col("g")
    scaled = frame.with_columns(pl.col("y") * unit).pipe(tv.residualize, "y", **options)
    expected = frame.pipe(tv.residualize, "y", **options)["y_resid"]
    assert_close(scaled.select(pl.col("y_resid") / unit).to_series(), expected)


def test_a_row_of_weight_zero_gets_null_if_its_levels_are_not_settled():
    rows = [("a", "p", 1, 1), ("a", "p", 3, 1), ("b", "q", 5, 1), ("b", "q", 9, 1)]
    rows += [("a", "p", 7, 0), ("a", "q", 7, 0), ("c", "p", 7, 0), ("a", "r", 7, 0)]
    frame = pl.DataFrame(rows, ["f", "h", "y", "w"], orient="row")
    result = frame.pipe(tv.residualize, "y", factors=["f", "h"], weights="w")
    assert_close(result["y_resid"], [-1, 1, -2, 2, 5, None, None, None])


@pytest.mark.parametrize(
    "levels",
    [
        pl.Series([True, False, None]),
        pl.Series([0.5, 2.0, np.nan]),
        pl.Series([date(2024, 1, 1), date(2024, 1, 2), None]),
        pl.Series(["a", "b", None], dtype=pl.Categorical),
        pl.Series(["a", "b", None], dtype=pl.Enum(["b", "unused", "a"])),
        pl.Series([{"a": 1}, {"a": 2}, None]),
    ],
    ids=lambda levels: str(levels.dtype.base_type()),
)
def test_a_factor_may_have_any_type_and_a_missing_level_gives_null(levels):
    frame = pl.DataFrame({"g": levels[[0, 0, 1, 1, 2, 2]], "y": [1, 3, 10, 14, 5, 6]})
    result = frame.pipe(tv.residualize, "y", factors="g")
    assert_close(result["y_resid"], [-1, 1, -2, 2, None, None])
    terms = frame.pipe(tv.regression_terms, "y", factors="g")
    assert_close(terms["estimate"][1:].abs(), [10])


@pytest.mark.parametrize(
    "ids", [F - 7, F * 2**59, (F * 20 - 120).cast(pl.Int8)], ids=str
)
def test_integer_ids_may_have_any_sign_and_span(ids):
    assert_fits_like_dummies(random_frame(300, f=12).with_columns(ids), ["f"])


@pytest.mark.parametrize("seed", range(12))
def test_a_few_late_rows_that_link_factors_count_in_the_rank(seed):
    frame = random_frame(1_500, seed, holes=0.02, h=6, k=4)
    place = pl.int_range(pl.len())
    third = pl.when(place < 1_500 - 3 * (seed % 4)).then(H // 2).otherwise("k")
    frame = frame.with_columns(f=place // 10, k=third if seed < 8 else pl.col("k"))
    assert_fits_like_dummies(frame, ["f", "h", "k"])


def test_more_columns_than_a_vector_and_rows_in_several_parts(monkeypatch):
    monkeypatch.setattr(schur, "_PART_ROWS", 50)
    more = {f"p{i}": (pl.col("a") * i).sin() + H * i for i in range(1, 11)}
    frame = random_frame(2_000, holes=0.01, f=60, h=9, k=4).with_columns(**more)
    assert_fits_like_dummies(frame, ["f", "h", "k"], on=list(more))


@pytest.mark.parametrize("rows", [900, 1_200, 1_600])
def test_many_inactive_levels_give_the_exact_rank(rows):
    frame = random_frame(rows, f=300, h=300, k=300)
    dummies = frame.select("f", "h", "k").to_dummies().to_numpy()
    df = frame.pipe(tv.regression_summary, "y", factors=["f", "h", "k"])["df"].item()
    assert df == rows - np.linalg.matrix_rank(dummies.astype(float))


def test_a_rank_that_takes_several_calls_of_its_kernels_is_exact():
    """All pairs of a full table leave the degrees of freedom of its interaction."""
    i, j, t = np.indices((170, 160, 30)).reshape(3, -1)
    pairs = {"f": i * 1_000 + j, "h": i * 1_000 + t, "k": j * 1_000 + t}
    frame = pl.DataFrame({"y": np.sin(i * j * t), **pairs})
    summary = frame.pipe(tv.regression_summary, "y", factors=list(pairs))
    assert summary["df"].item() == 169 * 159 * 29
