from math import inf, nan

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import tidyverbs as tv
from tests.timeseries import slow
from tests.timeseries.slow import assert_close

PANEL = {"by": "key", "order_by": "time"}


def returns(count=120):
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, count))
    frame = pl.DataFrame({"a": a, "b": b, "c": c, "y": 1 + a - 2 * b + noise})
    times = pl.Series(rng.permutation(count)).cast(pl.Date)
    return frame.with_columns(key=pl.Series(rng.integers(2, size=count)), time=times)


def one_series(count=120):
    times = pl.int_range(pl.len()).cast(pl.Date)
    return returns(count).with_columns(key=0, time=times)


def lstsq_fits(frame, on, windows, min_samples, intercept=True):
    """Fit each window alone, by NumPy's singular value decomposition."""
    table = frame.select(*on, "y").cast(pl.Float64).to_numpy()
    complete, fits = ~np.isnan(table).any(axis=1), []
    for row, rows in enumerate(windows):
        held = table[[i for i in rows if i is not None and complete[i]]]
        if len(held) < max(min_samples, len(on) + intercept):
            fits.append([None] * (len(on) + 2 + intercept))
            continue
        shifted = held - held[0] * intercept
        centre = shifted.mean(axis=0) * intercept
        x, y = (shifted - centre)[:, :-1], (shifted - centre)[:, -1]
        slopes = np.linalg.lstsq(x, y)[0]
        own, means = table[row] - held[0] * intercept - centre, held.mean(axis=0)
        fits.append(
            [means[-1] - means[:-1] @ slopes] * intercept
            + [*slopes, 1 - ((y - x @ slopes) ** 2).sum() / (y @ y)]
            + [own[-1] - own[:-1] @ slopes if complete[row] else None]
        )
    return list(zip(*fits, strict=True))


def assert_fits(frame, on, windows, min_samples, tolerance=1e-9, **options):
    result = tv.moving_regression(
        frame, "y", on=on, min_samples=min_samples, **PANEL, **options
    )
    intercept = options.get("intercept", True)
    expected = lstsq_fits(frame, on, windows, min_samples, intercept)
    for ours, theirs in zip(result.drop(frame.columns), expected, strict=True):
        assert_close(ours, theirs, tolerance, tolerance)


@pytest.mark.usefixtures("_any_block")
@pytest.mark.parametrize("on", [["a"], ["a", "b", "c"]], ids=len)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("closed", ["right", "left"])
def test_complete_rows_are_fitted_as_by_numpy(on, intercept, closed):
    frame = returns()
    frame = frame.with_columns(
        frame["a"].scatter([3, 50], None), frame["y"].scatter([7, 90], nan)
    )
    options = {"intercept": intercept, "closed": closed}
    rows = slow.row_windows(frame, 9, closed=closed)
    assert_fits(frame, on, rows, 9, window=9, **options)
    assert_fits(frame, on, rows, 5, window=9, **options)
    times = slow.time_windows(frame, "2w", closed=closed)
    assert_fits(frame, on, times, 1, window="2w", **options)


@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("tick", [1e15, 1e300, inf])
def test_a_bad_tick_leaves_no_trace(column, tick):
    clean = one_series()
    spiked = clean.with_columns(clean[column].scatter(39, tick))
    fits = [
        tv.moving_regression(f, "y", on=["a", "b"], window=20) for f in (clean, spiked)
    ]
    assert fits[0][59:].equals(fits[1][59:])
    if tick == inf:
        assert fits[1]["beta_a"][39:59].is_nan().all(ignore_nulls=False)


def test_an_offset_costs_the_slopes_no_digits():
    frame = one_series().with_columns(pl.col("a", "y") + 1e9)
    result = frame.pipe(tv.moving_regression, "y", on=["a", "b"], window=20)
    expected = lstsq_fits(frame, ["a", "b"], slow.row_windows(frame, 20), 20)
    assert_close(result["beta_a"], expected[1])
    assert_close(result["resid"], expected[4], absolute=3e-7)


@pytest.mark.usefixtures("_any_block")
@pytest.mark.parametrize("intercept", [True, False])
def test_an_ask_beside_a_bid_keeps_its_slope(intercept):
    """The normal equations alone would have no digit right."""
    frame = returns().with_columns(b=pl.col("a") + 1e-8 * pl.col("b"))
    frame = frame.with_columns(frame["c"].scatter([11, 60], None))
    on, options = ["a", "b", "c"], {"tolerance": 1e-4, "intercept": intercept}
    assert_fits(frame, on, slow.row_windows(frame, 15), 10, window=15, **options)
    assert_fits(frame, on, slow.time_windows(frame, "30d"), 10, window="30d", **options)


@pytest.mark.parametrize(
    "third",
    [
        pl.lit(0.1),
        pl.col("a") * 0.1 + 0.3 - pl.col("a") / 10,
        pl.col("a"),
        0.3 * pl.col("a") - 0.7 * pl.col("b") + 5,
        pl.col("a") + pl.col("b") + 1e9,
        (pl.col("a") + pl.col("b") + 100).cast(pl.Float32),
    ],
    ids=["constant", "nearly", "repeated", "combined", "far from 0", "Float32"],
)
def test_a_slope_that_the_window_cannot_determine_gives_nulls(third):
    frame = one_series().with_columns(c=third)
    result = frame.pipe(tv.moving_regression, "y", on=["a", "b", "c"], window=20)
    assert set(result.drop(frame.columns).null_count().row(0)) == {len(frame)}


def test_too_few_rows_give_nulls_and_just_enough_a_perfect_fit():
    frame = pl.DataFrame({"x": [1, 3, 3], "y": [2, 8, 9]})
    result = frame.pipe(tv.moving_regression, "y", on="x", window=2, min_samples=1)
    assert result.drop("x", "y").rows() == [(None,) * 4, (-1, 3, 1, 0), (None,) * 4]


def test_a_constant_target_has_no_slope_and_no_r_squared():
    result = tv.moving_regression(
        one_series().with_columns(y=0.1), "y", on="a", window=7
    ).select("intercept", "beta_a", "r_squared", "resid")
    assert result[6:].unique().rows() == [(0.1, 0, None, 0)]


def test_a_control_may_be_the_time_or_an_expression(make_frame):
    frame = make_frame(t=[3, 1, 2], y=[9, 1, 4])
    options = {"window": 3, "order_by": "t"}
    fits = tv.moving_regression(frame, "y", on=["t", pl.col("t") ** 2], **options)
    fits = fits.lazy().collect()
    assert fits.columns[2:] == ["intercept", "beta_t", "beta_t_2", "r_squared", "resid"]
    assert_close(fits.row(0)[2:], [0, 0, 1, 1, 0], absolute=1e-12)
    with pytest.raises(ValueError, match="matches no free column"):
        tv.moving_regression(frame, "y", on=cs.numeric(), **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"on": "y"}, ValueError, '"y" cannot be both'),
        ({"on": []}, ValueError, "`on` must name at least one"),
        (
            {"on": [pl.col("a") + i for i in range(33)]},
            ValueError,
            "32 columns at most",
        ),
        ({"window": [5, 6]}, TypeError, "`window` must be one window"),
        ({"intercept": "no"}, TypeError, "`intercept` must be True or False"),
    ],
)
def test_a_bad_argument_fails_before_any_data_is_read(options, error, message):
    with pytest.raises(error, match=f"moving_regression: .*{message}"):
        tv.moving_regression(
            returns().lazy(), "y", **{"on": "a", "window": 5} | options
        )
