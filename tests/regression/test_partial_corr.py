import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from scipy import stats

import tidyverbs as tv
from tests.regression import obvious
from tests.regression.obvious import assert_close, random_frame
from tidyverbs.regression.engine import spec

TABLE = pl.DataFrame(
    {
        "x": [2, 1, 4, 3, 7, 5, 9, 6],
        "y": [1, 3, 2, 6, 4, 8, 5, 9],
        "z": range(1, 9),
        "g": list("aaabbbcc"),
    }
)
X, Y, Z, A = (pl.col(name) for name in "xyza")
FIGURES = ["estimate", "statistic", "p_value", "conf_low", "conf_high"]


def pair(frame, **options):
    return frame.pipe(tv.partial_corr, ["x", "y"], **options)


def assert_gives(result, estimate, df, p_value):
    row = result.select("estimate", "df", "p_value").row(0)
    assert row == pytest.approx((estimate, df, p_value), rel=1e-12, abs=0)


def assert_like_obvious(result, frame, others=(), on=(), **options):
    expected = [
        obvious.correlation(
            frame, x, y, [*on, *(o for o in others if o not in (x, y))], **options
        )
        for x, y in result.select("x", "y").rows()
    ]
    for name, values in zip(
        ["estimate", "n", "df"], np.transpose(expected), strict=True
    ):
        assert_close(result[name], values)


@pytest.mark.parametrize("change", [X, X * 1e9, Z * 1e-9, Z + 1e9], ids=str)
@pytest.mark.parametrize("on", [["z"], ["z", "one"], ["z", "twice"]], ids=str)
def test_units_offsets_and_idle_controls_change_nothing(change, on):
    frame = TABLE.with_columns(change, one=1, twice=2 * Z)
    assert_gives(pair(frame, on=on), -((4489 / 5525) ** 0.5), 5, 0.005559176347137626)


def test_a_variable_with_nothing_left_gives_null():
    on_a_line = pair(TABLE.with_columns(y=2 * Z + 1), on="z")
    x = pl.Series([1, 1, 1, 5, 5, 5, 2, 2])
    for result in (on_a_line, pair(TABLE.with_columns(x=x), factors="g")):
        assert result.select(FIGURES).row(0) == (None,) * 5


def test_a_factor_costs_its_levels():
    result = pair(TABLE, factors="g")
    assert_gives(result, -((121 / 309) ** 0.5), 4, 0.18386874121639152)


def test_incomplete_rows_are_left_out_in_every_form():
    frame = TABLE.clone()
    frame[0, "z"] = frame[7, "x"] = None
    matrix = frame.pipe(tv.partial_corr, ["x", "y", "z"], given_others=True)
    for result in (pair(frame, on="z"), matrix):
        assert result["n"][0] == 6
        assert_gives(result, -0.9580169906772134, 3, 0.010261012272439099)


def test_spearman_ranks_and_then_removes():
    result = pair(TABLE, on="z", method="spearman")
    assert_close(result["estimate"], [-((100 / 143) ** 0.5)], 1e-12, 0)


@pytest.mark.parametrize("seed", range(20))
def test_more_columns_than_rows_give_nulls(seed):
    frame = random_frame(4, seed).drop("w")
    result = frame.pipe(tv.partial_corr, cs.all(), given_others=True)
    assert result.select(FIGURES).null_count().row(0) == (15,) * 5


@pytest.mark.parametrize("case", obvious.reference("partial_correlation.json"))
def test_the_figures_are_those_of_r(case):
    frame = obvious.reference(case["data"] + ".csv")
    options = obvious.controls(frame, case["controls"]) | {"method": case["method"]}
    result = frame.pipe(tv.partial_corr, [case["x"], case["y"]], **options)
    assert_gives(result, case["estimate"], case["df"], case["p"])
    assert_close(result["statistic"], [case["t"]], 1e-12, 0)
    assert result["n"].item() == case["n"]


@pytest.mark.parametrize("confidence", [0.95, 0.5])
def test_the_interval_is_fishers(confidence):
    interval = stats.pearsonr(TABLE["x"], TABLE["y"]).confidence_interval(confidence)
    result = pair(TABLE, confidence=confidence)
    assert result.select("conf_low", "conf_high").row(0) == pytest.approx(interval)
    r, high = pair(TABLE, on="z").select("estimate", "conf_high").row(0)
    assert np.arctanh(high) - np.arctanh(r) == pytest.approx(1.959964 / (8 - 4) ** 0.5)


def test_spearmans_interval_has_bonett_and_wrights_variance():
    result = pair(TABLE, on="z", method="spearman")
    r, high = result.select("estimate", "conf_high").row(0)
    margin = 1.959964 * ((1 + r**2 / 2) / (8 - 4)) ** 0.5
    assert np.arctanh(high) - np.arctanh(r) == pytest.approx(margin)


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("given_others", [False, True])
@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("factors", [[], ["f", "h"]], ids=str)
def test_every_pair_of_every_group_uses_its_own_rows(factors, method, given_others):
    frame = random_frame(250, holes=0.04, g=3, f=4, h=3).with_columns(
        pl.col("v", "b").fill_nan(0.0), X.round()
    )
    frame[0, "g"] = 9
    columns, options = list("vxby"), {"on": ["a"], "factors": factors, "method": method}
    result = frame.pipe(
        tv.partial_corr, columns, by="g", given_others=given_others, **options
    )
    assert result["g"].unique(maintain_order=True).to_list()[0] == 9
    for (key,), group in result.partition_by("g", as_dict=True).items():
        assert (group["x"] + group["y"]).to_list() == [
            "vx",
            "vb",
            "vy",
            "xb",
            "xy",
            "by",
        ]
        others = columns if given_others else ()
        assert_like_obvious(group, frame.filter(g=key), others, **options)


@pytest.mark.parametrize("columns", ["xyvab", "bavyx", "ayxbv"])
@pytest.mark.parametrize(
    "ties",
    [
        {"b": 2 * A},
        {"b": pl.lit(3)},
        {"b": X + Y},
        {"b": X - 1e6 * Y, "a": pl.col("c") / 3},
        {"b": X + Y, "a": X - Y},
        {"b": X + Y, "a": X + Y + pl.col("v")},
    ],
)
def test_given_others_survives_redundant_columns(ties, columns):
    frame = random_frame(30).with_columns(**ties)
    result = frame.pipe(tv.partial_corr, list(columns), on="c", given_others=True)
    scaled = frame.with_columns(pl.all() / pl.all().abs().max())
    assert_like_obvious(result, scaled, columns, ["c"])


def test_a_perfect_correlation_is_certain():
    result = pair(TABLE.with_columns(y=Z - 3 * X), on="z")
    assert result.select("estimate", "conf_high").row(0) == pytest.approx((-1, -1))
    assert result["p_value"].item() < 1e-30


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("x", {}, "`columns` must have at least two"),
        (["x", "y"], {"confidence": 95}, "`confidence` must be between 0 and 1"),
        (["x", "y"], {"method": "kendall"}, "`method` must be one of"),
    ],
)
def test_a_senseless_call_is_refused(columns, options, message):
    with pytest.raises(ValueError, match=f"partial_corr: {message}"):
        TABLE.lazy().pipe(tv.partial_corr, columns, **options)


def test_a_key_that_is_named_like_a_result_gets_a_prefix(make_frame):
    frame = make_frame(**TABLE.rename({"g": "n"}).with_columns(by_n=1).to_dict())
    result = pair(frame, by=["n", "by_n"]).lazy().collect()
    assert result.columns[:3] == ["by_by_n", "by_n", "x"]
    assert result["by_by_n", "n"].rows() == [("a", 3), ("b", 3), ("c", 2)]


def test_a_result_too_long_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr(spec, "MAX_RESULT_ROWS", 8)
    with pytest.raises(ValueError, match="3 groups of `by` would give 9 rows"):
        TABLE.pipe(tv.partial_corr, ["x", "y", "z"], by="g")


@pytest.mark.parametrize(
    "dtype",
    [pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(9, 2), pl.Boolean],
    ids=str,
)
def test_spearman_ranks_every_type_as_polars_does(dtype):
    frame = random_frame(200, holes=0.05).with_columns(
        (X * 5).abs().floor().fill_nan(None).cast(dtype),
        pl.col("y").fill_nan(None).round(),
    )
    ranked = frame.drop_nulls(["x", "y"]).select(pl.col("x", "y").rank())
    expected = ranked.select(pl.corr("x", "y")).to_series()
    assert_close(pair(frame, method="spearman")["estimate"], expected)
