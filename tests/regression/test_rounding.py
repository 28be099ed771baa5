import io

import numpy as np
import polars as pl
import pytest

import tidyverbs as tv
from tests.regression import obvious
from tests.regression.obvious import assert_close, random_frame

A, B = pl.col("a"), pl.col("b")


def through_csv(frame, **options):
    return pl.read_csv(io.StringIO(frame.write_csv(**options)))


JOURNEYS = {
    "Float32": lambda f: f.cast(pl.Float32).cast(pl.Float64),
    "Float32 in a CSV file": lambda f: through_csv(f.cast(pl.Float32)),
    "Float32 to 9 decimals": lambda f: through_csv(
        f.cast(pl.Float32).cast(pl.Float64), float_precision=9
    ),
    "8 decimals": lambda f: through_csv(f, float_precision=8),
    "10 decimals": lambda f: through_csv(f, float_precision=10),
    "Decimal": lambda f: f.cast(pl.Decimal(38, 9)),
    **{
        f"{digits} digits": lambda f, digits=digits: through_csv(
            f, float_precision=digits - 1, float_scientific=True
        )
        for digits in (8, 12, 15)
    },
}
TIES = {
    "sum": {"c": A + B},
    "small difference": {"a": 100 * A + B, "b": 100 * A, "c": B},
    "kelvin": {"c": A + 273.15},
    "large offset": {"a": A + 1000, "c": (A + 1000) / 0.3048},
    "shares": {"a": A.exp() / 50, "c": 1 - A.exp() / 50 - B},
}


@pytest.mark.parametrize("tie", TIES.values(), ids=TIES)
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64], ids=str)
@pytest.mark.parametrize("options", [{}, {"factors": "g"}, {"by": "g"}], ids=str)
def test_the_rounding_of_its_type_leaves_a_control_redundant(tie, dtype, options):
    frame = random_frame(300, g=3).with_columns(**tie)
    assert_c_is_redundant(frame.cast(dict.fromkeys("abc", dtype)), **options)


@pytest.mark.parametrize("journey", JOURNEYS.values(), ids=JOURNEYS)
@pytest.mark.parametrize("options", [{}, {"factors": "g"}, {"by": "g"}], ids=str)
def test_a_tolerance_drops_a_total_that_was_rounded_on_its_way(journey, options):
    frame = random_frame(300, g=3).with_columns(c=A + B)
    frame = frame.with_columns(journey(frame.select("a", "b", "c")))
    assert_c_is_redundant(frame, tolerance=1e-7, **options)


def assert_c_is_redundant(frame, **options):
    found = frame.pipe(tv.partial_corr, ["x", "y"], on=["a", "b", "c"], **options)
    expected = frame.pipe(tv.partial_corr, ["x", "y"], on=["a", "b"], **options)
    assert found["df"].to_list() == expected["df"].to_list()
    assert_close(found["estimate"], expected["estimate"])

    nothing_left = frame.pipe(tv.partial_corr, ["c", "y"], on=["a", "b"], **options)
    assert nothing_left["estimate"].is_null().all()


@pytest.mark.parametrize(
    "fit",
    [
        lambda f, **k: tv.residualize(f, "y", **k)["y_resid"],
        lambda f, **k: tv.regression_terms(f, "y", **k)["estimate"][:3],
        lambda f, **k: tv.regression_summary(f, "y", **k).row(0)[:4],
        lambda f, **k: tv.plot_partial(f, ["x", "y"], **k).data[0].y,
        lambda f, **k: tv.Residualizer(**k).fit_transform(f)[:, 1],
    ],
)
def test_only_a_tolerance_drops_a_rounded_total(fit):
    frame = random_frame(50).with_columns(c=(A + B).round(8))
    parts = fit(frame, on=["a", "b"])
    assert np.allclose(fit(frame, on=["a", "b", "c"], tolerance=1e-7), parts)
    assert not np.allclose(fit(frame, on=["a", "b", "c"]), parts)


def test_a_tolerance_hides_no_misfit():
    frame = random_frame(50).with_columns(y=A + 1e-9 * B)
    assert frame.pipe(tv.regression_summary, "y", on="a", tolerance=0.1)["sigma"][0] > 0


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Decimal(18, 2)], ids=str)
def test_an_ask_price_is_kept_beside_its_bid(dtype):
    cents = random_frame(2_000, bid=200_000, gap=2).with_columns(
        pl.col("x", "y") + 20 * pl.col("gap"), pl.col("bid") + 1_400_000
    )
    cents = cents.with_columns(ask=pl.col("bid") + pl.col("gap") + 1)
    dollars = cents.with_columns(pl.col("bid", "ask").cast(dtype) / 100)
    found = dollars.pipe(tv.partial_corr, ["x", "y"], on=["bid", "ask"])
    expected = cents.pipe(tv.partial_corr, ["x", "y"], on=["bid", "gap"])
    assert_close(found["estimate"], expected["estimate"], atol=1e-7)


def test_the_cube_of_a_quarterly_trend_is_kept():
    powers = {f"t{k}": np.arange(2010, 2020, 0.25) ** k for k in range(1, 4)}
    frame = random_frame(40).with_columns(**powers)
    assert frame.pipe(tv.regression_summary, "y", on=list(powers))["df"].item() == 36


@pytest.mark.parametrize("factors", [[], ["g"]], ids=str)
def test_a_float32_control_far_from_zero_keeps_its_slope_and_its_error(factors):
    far = random_frame(500, g=3).with_columns((A / A.std() + 1e7).cast(pl.Float32))
    far = far.with_columns(y=2 * (A.cast(pl.Float64) - 1e7) + B / 100)
    near = far.with_columns(A.cast(pl.Float64) - 1e7)
    ours, right = (
        frame.pipe(tv.regression_terms, "y", on="a", factors=factors).row(1)
        for frame in (far, near)
    )
    assert ours == pytest.approx(right)


@pytest.mark.parametrize("journey", JOURNEYS.values(), ids=JOURNEYS)
def test_a_small_real_difference_survives_rounding(journey):
    frame = random_frame(300).with_columns(c=A + B + 1e-5 * pl.col("v"))
    frame = frame.with_columns(journey(frame.select("a", "b", "c")))
    summary = frame.pipe(tv.regression_summary, "y", on=["a", "b", "c"])
    assert summary["df"].item() == 296


@pytest.mark.parametrize("offset", [1e6, 2.0**22, 1.7e9])
def test_short_decimals_on_a_large_offset_are_not_taken_for_rounding(offset):
    frame = random_frame(100).with_columns(a=(A > 0) / 2, c=A + 1e-6 * B)
    expected, _ = obvious.fit(frame, "y", ["a"])
    shifted = frame.with_columns(A + offset, near=pl.col("c") + 1e-6 * B)
    terms = shifted.pipe(tv.regression_terms, "y", on=["a", "c", "near"])
    assert terms["estimate"].null_count() == 0
    assert_close(shifted.pipe(tv.residualize, "y", on="a")["y_resid"], expected)


def test_powers_of_whole_years_are_exact():
    powers = {f"t{k}": np.arange(1990.0, 2021) ** k for k in range(1, 5)}
    frame = random_frame(31).with_columns(**powers)
    assert frame.pipe(tv.regression_summary, "y", on=list(powers))["df"].item() == 26


@pytest.mark.parametrize(
    ("largest", "unit"),
    [(86_400, 1e-3), (9e6, 1e-2), (9e8, 1e-2), (90, 1e-6), (9e4, 0.25)],
    ids=str,
)
def test_a_difference_of_a_few_last_digits_is_real(largest, unit):
    """Such as the times of a request and its answer, or a sum with and without fees."""
    rng = np.random.default_rng(0)
    sent, delay = rng.integers(largest / unit, size=500), rng.integers(5, size=500)
    frame = random_frame(500).with_columns(
        a=np.round(sent * unit, 6), b=np.round((sent + delay) * unit, 6), c=delay
    )
    frame = frame.with_columns(pl.col("y") + pl.col("c"))
    expected, _ = obvious.fit(frame, "y", ["a", "c"])
    found = frame.pipe(tv.residualize, "y", on=["a", "b"])["y_resid"]
    assert_close(found, expected, atol=1e-4)
    pairs = [frame.pipe(tv.partial_corr, [x, "y"], on="a")["estimate"] for x in "bc"]
    assert_close(*pairs, atol=1e-4)


def test_a_misfit_finer_than_the_digits_of_an_exact_control_is_reported():
    frame = random_frame(200).with_columns((1000 * A).round(3))
    frame = frame.with_columns(y=2 * A + 1e-4 * B)
    expected, df = obvious.fit(frame, "y", ["a"])
    sigma = frame.pipe(tv.regression_summary, "y", on="a")["sigma"].item()
    assert sigma == pytest.approx(np.linalg.norm(expected) / df**0.5)
