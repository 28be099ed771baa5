from math import inf, nan

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import tidyverbs as tv
from tests.timeseries import slow
from tests.timeseries.panels import row_panels, time_panels
from tests.timeseries.slow import assert_close

STATS = ["sum", "mean", "std", "min", "max", "zscore"]
PANEL = {"by": "key", "order_by": "time"}
SIDES = st.sampled_from([{}, {"closed": "left"}, {"center": True}])


def moving(stat, values, **options):
    frame = pl.DataFrame({"x": values}, strict=False).with_row_index("time")
    options = {"stats": stat, "order_by": "time", "name": "y"} | options
    return frame.pipe(tv.moving_stats, "x", **options)["y"].to_list()


def assert_equals_the_slow_version(frame, windows, min_samples, **options):
    result = tv.moving_stats(
        frame, "x", stats=STATS, min_samples=min_samples, **PANEL, **options
    )
    x = frame["x"].to_list()
    for stat in STATS:
        expected = [
            slow.statistic(
                stat, [x[i] for i in rows if i is not None], own, min_samples
            )
            for rows, own in zip(windows, x, strict=True)
        ]
        actual = result[f"x_{stat}{options['window']}"]
        assert_close(actual, expected, absolute=1e-14 * (stat == "zscore"))


@pytest.mark.usefixtures("_any_block")
@given(row_panels(), st.integers(1, 7), SIDES, st.booleans(), st.booleans())
def test_row_windows_equal_the_slow_version(frame, size, side, partial, in_order):
    frame = frame.sort("key", "time") if in_order else frame
    windows = slow.row_windows(frame, size, **side)
    least = 1 if partial else size
    assert_equals_the_slow_version(frame, windows, least, window=size, **side)


@pytest.mark.usefixtures("_any_block")
@given(time_panels(), st.integers(1, 3), st.sampled_from(["right", "left"]))
def test_time_windows_equal_the_slow_version(panel, least, closed):
    frame, window = panel
    windows = slow.time_windows(frame, window, closed=closed)
    assert_equals_the_slow_version(frame, windows, least, window=window, closed=closed)


@pytest.mark.parametrize("window", [20, "20i"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_spikes_and_an_offset_cost_no_digits(window, offset):
    x = offset + np.random.default_rng(0).normal(size=200)
    x[[30, 79, 120]] = 1e15
    for stat in ("std", "zscore"):
        expected = [
            slow.statistic(stat, x[i - 19 : i + 1], x[i], 20) for i in range(19, 200)
        ]
        assert_close(moving(stat, x, window=window)[19:], expected, 1e-14, 1e-14)


@pytest.mark.parametrize("window", [3, "3i"])
def test_a_constant_window_has_no_deviation_and_no_zscore(window):
    values = [1e15, 0.3, *[0.1] * 20]
    assert moving("std", values, window=window)[4:] == [0] * 18
    assert moving("zscore", values, window=window)[4:] == [None] * 18


def test_a_constant_window_has_no_zscore_beside_a_huge_value_or_before_a_jump():
    assert moving("zscore", [1e300, 5, 5], window=2)[2] is None
    assert moving("zscore", [5, 5, 9], window=2, closed="left")[2] is None


def test_one_value_has_no_deviation():
    assert moving("std", [1, None, 3, 3], window=2, min_samples=1) == [None] * 3 + [0]
    assert moving("std", [1, 2], window=1) == [None, None]


def test_a_nan_spoils_an_extreme_and_an_infinity_is_one():
    values = [1, nan, 3, -inf, 5, 6]
    assert_close(moving("min", values, window=2), [None, nan, nan, -inf, -inf, 5])
    assert_close(moving("max", values, window=2), [None, nan, nan, 3, 5, 6])


def test_a_deviation_is_finite_though_its_squares_are_not():
    values = [1e300, -1e300, 1, 3]
    assert_close(
        moving("std", values, window=2)[1:], np.array([2e300, 1e300, 2]) / 2**0.5
    )
    assert_close(moving("zscore", values, window=2)[1:], np.array([-1, 1, 1]) / 2**0.5)


def test_a_weighted_sum_keeps_the_scale_of_its_weights():
    assert moving("sum", [1, 2, 3], window=2, weights=[10, 100]) == [None, 210, 320]
    assert moving("sum", [1, 2, 3], window=2, weights="x") == [None, 5, 13]


def test_names_go_by_column_then_statistic_then_window(make_frame):
    result = make_frame(a=[1], b=[2]).pipe(
        tv.moving_stats, ["a", "b"], stats=["min", "max"], window=[1, 2], prefix="_"
    )
    assert result.collect_schema().names()[2:7] == [
        *("_a_min1", "_a_min2", "_a_max1", "_a_max2", "_b_min1")
    ]


@pytest.mark.parametrize("by", [None, "key"])
@pytest.mark.parametrize(
    "options",
    [
        {"window": [3, 7], "stats": ["mean", "max", "zscore"], "min_samples": 2},
        {"window": "1mo", "stats": ["sum", "std"]},
        {"window": 4, "stats": "mean", "weights": "volume"},
        {"window": 3, "weights": [1, 2, 3], "center": True},
        {"half_life": [2, "5d"], "weights": "volume"},
    ],
)
def test_each_column_of_a_wide_frame_gives_what_it_does_alone(make_frame, options, by):
    rng = np.random.default_rng(0)
    frame = make_frame(
        key=rng.integers(3, size=60),
        date=np.datetime64("2024-01-01") + 2 * rng.permutation(60),
        volume=rng.integers(10**6, size=60),
        huge=rng.normal(size=60) * 1e300,
        gaps=pl.Series(rng.random(60), dtype=pl.Float32).scatter([0, 7, 59], None),
        tiny=np.append(rng.normal(size=59) * 1e-30, nan),
    )
    verb = tv.moving_stats if "stats" in options else tv.moving_average
    columns, alone = ["volume", "huge", "gaps", "tiny"], frame
    for column in columns:
        alone = verb(alone, column, by=by, order_by="date", **options)
    together = verb(frame, columns, by=by, order_by="date", **options)
    assert_frame_equal(together, alone, rel_tol=1e-9, abs_tol=0)


def test_a_large_panel_equals_polars():
    rng, count = np.random.default_rng(0), 600_000
    frame = pl.DataFrame({"key": rng.integers(3, size=count), "x": rng.random(count)})
    stats = ["sum", "std", "min", "max"]
    result = frame.pipe(tv.moving_stats, "x", stats=stats, window=250, by="key")
    for stat in stats:
        expected = getattr(pl.col("x"), f"rolling_{stat}")(250).over("key")
        assert_close(result[f"x_{stat}250"], frame.select(expected).to_series(), 1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stats": "median"}, '`stats` must be one of "sum"'),
        ({"stats": None}, "`stats` must be one of"),
        ({"stats": []}, "cannot be an empty list"),
        ({"stats": ["min", "min"]}, 'both be called "x_min2"'),
        ({"stats": ["sum", "std"], "weights": [1, 2]}, 'not for "std"'),
    ],
)
def test_a_bad_argument_fails_before_any_data_is_read(options, message):
    with pytest.raises(ValueError, match=f"moving_stats: .*{message}"):
        tv.moving_stats(pl.LazyFrame(schema={"x": pl.Int8}), "x", window=2, **options)
