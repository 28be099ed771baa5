import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tidyverbs as tv
from tests.timeseries import slow
from tests.timeseries.panels import VALUES, row_panels, time_panels
from tests.timeseries.slow import assert_close

PANEL = {"by": "key", "order_by": "time"}
EMA = {"window": None, "half_life": 2}


def average(frame, **options):
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = pl.DataFrame({"x": frame}, strict=False)
    result = frame.pipe(tv.moving_average, "x", name="mean", **options)
    return result.lazy().collect()["mean"].to_list()


def january(*days):
    return [day and date(2024, 1, day) for day in days]


# Each mean holds its own window's values only


def test_a_spike_leaves_no_trace():
    assert average([1, 1e17, 1, 2, 3, 4], window=2)[-3:] == [1.5, 2.5, 3.5]


def test_zeros_average_to_exactly_zero():
    assert average([337.91, 760.65, 391.62, 0, 0, 0, 0], window=3)[-2:] == [0, 0]


def test_float32_is_averaged_in_float64():
    values = pl.Series([1e-4, 9e4, 1e-4, 2e-4, 3e-4, 4e-4], dtype=pl.Float32)
    assert_close(average(values, window=2)[-3:], [1.5e-4, 2.5e-4, 3.5e-4], 1e-6)


def test_infinity_leaves_no_trace():
    assert average([1, inf, 3, 5, 7], window=2, min_samples=1) == [1, inf, inf, 4, 6]


def test_null_is_left_out_and_nan_spoils_its_own_windows():
    means = average([None, 1, nan, 3, 5, 7], window=2, min_samples=1)
    assert_close(means, [None, 1, nan, nan, 4, 6])


@pytest.mark.parametrize("skipped", [0, 3, 11])
def test_what_lies_under_a_null_is_never_seen(skipped):
    values = pl.lit(pl.Series([1.0, nan, 3.0, inf] * 4))
    values = pl.select(pl.when(values.is_finite()).then(values)).to_series()[skipped:]
    means = average(values, window=2, min_samples=1)
    assert means[1:] == ([1, 1, 3, 3] * 4)[skipped + 1 :]


def test_integers_do_not_overflow():
    small = pl.Series([120, 120, 100], dtype=pl.Int8)
    assert average(small, window=2) == [None, 120, 110]
    assert average([2**62] * 3, window=2) == [None, 2.0**62, 2.0**62]


@pytest.mark.usefixtures("_any_block")
@pytest.mark.parametrize("options", [{}, {"weights": [3, 3]}, {"center": True}])
def test_a_mean_is_finite_though_its_sum_is_not(options):
    values = [1e308, 1e308] * 5 + [-1e308, -1e308, inf, 5e-324, 5e-324]
    expected = [None] + [1e308] * 9 + [0, -1e308, inf, inf]
    assert_close(average(values, window=2, **options)[:-1], expected)
    assert average(values, window=2)[-1] == 5e-324


@pytest.mark.usefixtures("_any_block")
def test_a_long_windows_mean_is_finite_though_its_sum_is_not():
    assert_close(average([1e308] * 100, window=12), [None] * 11 + [1e308] * 89)


def test_a_mean_is_finite_though_its_sum_is_not_among_nulls():
    means = average([1e308, None, 1e308, 1e308], window=3, min_samples=2)
    assert means == [None, None, 1e308, 1e308]


def test_a_series_shorter_than_the_window_gives_nulls():
    assert average([1, 2], window=3) == [None, None]
    assert average([1, 2], window=10**12, min_samples=1, center=True) == [1.5, 1.5]


# Weights


def test_a_null_takes_its_weight_with_it():
    values, options = [2, None, 4, 6, 8], {"window": 3, "weights": [1, 2, 3]}
    means = average(values, min_samples=2, **options)
    assert means == [None, None, 14 / 4, 26 / 5, 40 / 6]
    assert average(values, min_samples=3, **options) == [None] * 4 + [40 / 6]


@pytest.mark.parametrize("scale", [1, 2.0**1022, 2.0**-1070])
def test_a_short_window_takes_the_newest_weights_whatever_their_scale(scale):
    weights = np.array([1, 2, 3]) * scale
    means = average([6, 12, 18], window=3, weights=weights, min_samples=1)
    assert means == [6, 9.6, 14]


def test_a_weight_of_zero_hides_its_value():
    options = {"window": 2, "weights": [1, 0], "min_samples": 1}
    assert average([6, 12, 18], **options) == [None, 6, 12]
    assert average([6, 12, inf], **options) == [None, 6, 12]


def test_a_column_weighs_each_row(make_frame):
    frame = make_frame(x=[10.0, 20, inf, 40, 50, 60], volume=[1, 3, 0, 0, None, 2])
    options = {"window": 2, "min_samples": 1}
    expected = [10, 17.5, 20, None, None, 60]
    assert average(frame, weights="volume", **options) == expected
    assert average(frame, weights=pl.col("volume") / 8, **options) == expected


def test_a_selector_skips_the_weights():
    frame = pl.DataFrame({"x": [1, 3], "volume": [1, 3]})
    result = frame.pipe(tv.moving_average, cs.numeric(), window=2, weights="volume")
    assert result.row(1) == (3, 3, 2.5)


def test_a_negative_weight_is_located(make_frame):
    frame = make_frame(key=["a", "a"], time=[7, 8], x=[1, 2], volume=[1, -5])
    with pytest.raises(ValueError, match='is -5 in "time" = 8 within "key" = a'):
        average(frame, window=2, weights="volume", **PANEL)


# Order and groups


def test_rows_are_averaged_in_date_order_and_stay_put(make_frame):
    frame = make_frame(time=january(3, 1, 2), x=[30, 10, 20])
    assert average(frame, window=2, order_by="time") == [25, None, 15]


def test_groups_are_kept_apart_and_a_forgotten_by_is_an_error(make_frame):
    frame = make_frame(key=list("ABAB"), time=january(1, 1, 2, 2), x=[1, 100, 3, 300])
    assert average(frame, window=2, **PANEL) == [None, None, 2, 200]
    with pytest.raises(ValueError, match=r'repeats "time" = 2024-01-01.*`by=`'):
        average(frame, window=2, order_by="time")


@pytest.mark.parametrize("times", [january(1, None, 3), [1.0, nan, 3.0]])
def test_a_missing_time_is_an_error(make_frame, times):
    with pytest.raises(ValueError, match='`order_by` "time" is missing in row 1'):
        average(make_frame(time=times, x=[10, 20, 30]), window=2, order_by="time")


@pytest.mark.parametrize(
    "ascending",
    [
        pl.Series([-inf, -2.5, -1.0, 1e-300]),
        pl.Series([-(2**63), 0, 1, 2**63 - 1]),
        pl.Series([0, 2**63 - 1, 2**63, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([-(2**70), 0, 1, 2**70], dtype=pl.Int128),
        pl.Series([Decimal(x) for x in ("-1.5", "0.1", "0.2", "10")]),
        pl.Series([time(hour) for hour in (1, 2, 3, 23)]),
        pl.Series(["2023-12", "20231202", "2023-12-02 00:01", "2023-12-02T00:01:00.5"]),
        pl.Series(["2023-01", "2023-02", "2023-10", "2024-01"], dtype=pl.Categorical),
        pl.Series(
            [
                "2024-11-03T11:00+05:45",
                "2024-11-03T01:30:00-04:00",
                "2024-11-03T06:00:00Z",
                "2024-11-03T01:15:00,25-0500",
            ]
        ),
    ],
    ids=lambda series: str(series.dtype),
)
def test_any_times_or_numbers_give_the_order(ascending):
    frame = pl.DataFrame({"time": ascending, "x": [2, 4, 8, 16]})[[2, 3, 1, 0]]
    assert average(frame, window=2, order_by="time") == [6, 12, 3, None]


def test_several_columns_give_the_order():
    frame = pl.DataFrame({"year": [24, 23, 23], "month": [1, 12, 2], "x": [8, 4, 2]})
    assert average(frame, window=2, order_by=["year", "month"]) == [6, 3, None]


@pytest.mark.usefixtures("_any_block")
@pytest.mark.parametrize("scales", [(1, 1, 1), (2**59, 1, 2**59), (0.1, 1e300, 1)])
def test_columns_of_any_range_give_the_order(scales):
    digits = np.random.default_rng(0).permutation(125)
    keys = [digits // 25 - 2, digits // 5 % 5 - 2, digits % 5 - 2]
    columns = {n: key * s for n, key, s in zip("abc", keys, scales, strict=True)}
    frame = pl.DataFrame(columns | {"x": digits})
    means = average(frame, window=2, order_by=["a", "b", "c"])
    assert means == [x - 0.5 if x else None for x in digits]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-01-02", "01/02/2024"], '"01/02/2024".*str.to_date'),
        (["2024-01-02", "2024-02-30"], '"2024-02-30"'),
        (["2024-01-02T10:00Z", "2024-01-02T11:00"], "mixes times with an offset"),
        (["2024-01-02", "2024-01-02T11:00:00.000000001"], "finer than a microsecond"),
    ],
)
def test_text_that_has_no_sure_order_is_refused(make_frame, times, message):
    with pytest.raises(ValueError, match=f'`order_by` "time".*{message}'):
        average(make_frame(time=times, x=[1, 2]), window=2, order_by="time")


# Time windows


@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [2, 3, 0, 1]])
def test_tied_times_share_a_mean(rows):
    frame = pl.DataFrame({"time": january(1, 2, 2, 3), "x": [10, 20, 60, 40]})
    means = average(frame[rows], window="2d", order_by="time")
    assert means == [[10, 30, 30, 40][row] for row in rows]


def test_a_null_does_not_count_towards_min_samples():
    frame = pl.DataFrame({"time": january(1, 2, 3), "x": [10, 20, None]})
    means = average(frame, window="2d", order_by="time", min_samples=2)
    assert means == [None, 15, None]


def test_a_day_follows_the_clock_and_24_hours_do_not():
    times = pl.Series([datetime(2024, 3, 9, 12), datetime(2024, 3, 10, 12)])
    times = times.dt.replace_time_zone("America/New_York")  # 23 hours apart
    frame = pl.DataFrame({"time": times, "x": [10, 20]})
    assert average(frame, window="1d", order_by="time") == [10, 20]
    assert average(frame, window="24h", order_by="time") == [10, 15]


def test_a_later_window_can_open_earlier():
    times = [
        datetime(2023, 2, 28, 12),
        datetime(2023, 3, 30, 23),
        datetime(2023, 3, 31),
    ]
    frame = pl.DataFrame({"time": times, "x": [1, 10, 100]})
    assert average(frame, window="1mo", order_by="time") == [1, 10, 37]


@pytest.mark.parametrize("window", ["450y", "160000d"])
def test_a_window_may_reach_back_before_nanoseconds_begin(window):
    times = pl.Series(january(1, 2)).cast(pl.Datetime("ns"))
    frame = pl.DataFrame({"time": times, "x": [10, 20]})
    assert average(frame, window=window, order_by="time") == [10, 15]


@pytest.mark.parametrize(
    ("window", "expected"),
    [("1d", [10, 20, 60, 5]), ("2d", [15, 40, 60, 5]), ("3d", [15, 30, 40, 5])],
)
def test_a_centred_duration_is_open_before_and_closed_after(window, expected):
    frame = pl.DataFrame({"time": january(1, 2, 3, 5), "x": [10, 20, 60, 5]})
    assert average(frame, window=window, order_by="time", center=True) == expected


@pytest.mark.parametrize("window", ["500y", "180000d"])
def test_a_centred_window_may_reach_past_the_last_nanosecond(window):
    time = pl.Series(january(1, 2)).cast(pl.Datetime("ns"))
    frame = pl.DataFrame({"time": time, "x": [10, 20]})
    assert average(frame, window=window, order_by="time", center=True) == [15, 15]


def test_a_duration_reads_integers_as_yyyymmdd():
    frame = pl.DataFrame({"time": [20240131, 20240201, 20240203], "x": [10, 20, 5]})
    assert average(frame, window="2d", order_by="time") == [10, 15, 5]
    with pytest.raises(ValueError, match="has 7, which is no"):
        average(frame.with_columns(time=7), window="2d", order_by="time")


def test_integers_take_a_window_of_their_own_units():
    frame = pl.DataFrame({"time": [1, 2, 4, 9], "x": [10, 20, 60, 5]})
    assert average(frame, window="3i", order_by="time") == [10, 15, 40, 5]


@pytest.mark.parametrize("dtype", [pl.Duration("ms"), pl.Duration("ns"), pl.Time])
def test_an_elapsed_time_or_a_time_of_day_takes_a_duration(dtype):
    minutes = pl.Series([1, 2, 4, 9]) * (60 * 10**9)
    times = minutes.cast(pl.Time if dtype == pl.Time else pl.Duration("ns")).cast(dtype)
    frame = pl.DataFrame({"time": times, "x": [10, 20, 60, 5]})
    assert average(frame, window="3m", order_by="time") == [10, 15, 40, 5]


def test_closed_left_holds_the_past_only():
    assert average([1, 2, 4, nan], window=2, closed="left") == [None, None, 1.5, 3]
    frame = pl.DataFrame({"time": january(1, 2, 2, 3, 4), "x": [10, 20, 60, 40, 0]})
    means = average(frame, window="2d", order_by="time", closed="left")
    assert means == [None, 10, 10, 30, 40]


# Names and arguments


def test_each_window_has_its_own_min_samples_and_all_take_a_prefix():
    frame = pl.DataFrame({"x": [1, 3, 5]})
    result = tv.moving_average(
        frame, "x", window=[2, 3], min_samples=[1, 2], prefix="p"
    )
    assert result.drop("x").to_dict(as_series=False) == {
        "px_ma2": [1, 2, 4],
        "px_ma3": [None, 2, 3],
    }


def test_an_expression_gives_the_groups(make_frame):
    frame = make_frame(time=january(6, 7, 8, 9), x=[1, 3, 5, 7])
    week = pl.col("time").dt.truncate("1w")
    assert average(frame, window=2, by=week, order_by="time") == [None, 2, None, 6]


def test_each_column_meets_each_window(make_frame):
    frame = make_frame(key=[1, 1], time=january(1, 5), x=[1, 3], y=[10, 30])
    windows = [2, timedelta(days=1, hours=2)]
    result = frame.pipe(tv.moving_average, cs.numeric(), window=windows, **PANEL)
    assert result.lazy().collect().drop("key", "time", "x", "y").row(1, named=True) == {
        "x_ma2": 2,
        "x_ma1d2h": 3,
        "y_ma2": 20,
        "y_ma1d2h": 30,
    }


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"columns": "text"}, TypeError, '`columns` must be numeric, but "text"'),
        ({"window": 0}, ValueError, "`window` must be at least 1, not 0"),
        ({"window": 2.5}, TypeError, "`window` must be an integer"),
        ({"window": np.timedelta64(2, "ns")}, TypeError, "`window` takes a duration"),
        ({"weights": {1: 5, 2: 6}}, TypeError, "`weights` must be a list"),
        ({"window": []}, ValueError, "`window` cannot be an empty list"),
        ({"window": [2, 2]}, ValueError, 'both be called "x_ma2"'),
        ({"window": [2, 3], "name": "m"}, ValueError, "`name` is for one"),
        ({"window": "30"}, ValueError, 'a duration above 0.*not "30"'),
        ({"window": "-3d"}, ValueError, "a duration above 0"),
        ({"window": "0d"}, ValueError, "a duration above 0"),
        ({"window": timedelta(-1)}, ValueError, "`window` must be above 0"),
        ({"window": "501y"}, ValueError, "500 years at most"),
        ({"window": "3d"}, ValueError, "needs one column of times in `order_by`"),
        ({"window": ["3d", "3i"], "order_by": "n"}, ValueError, "cannot mix"),
        ({"window": "3m", "order_by": "n"}, ValueError, 'For months, write "3mo"'),
        ({"window": "3i", "order_by": "text"}, TypeError, "must be integers"),
        ({"window": "1q", "center": True}, ValueError, "an odd number of months"),
        ({"window": "3d", "weights": [1]}, ValueError, "`weights` needs a `window`"),
        ({"order_by": "list"}, TypeError, "`order_by` must be times or numbers"),
        ({"min_samples": 3}, ValueError, "`min_samples` must be at most `window`"),
        ({"weights": [1, -1]}, ValueError, "`weights` must be at least 0"),
        ({"weights": [1, 2, 3]}, ValueError, "`weights` must be as many as `window`"),
        ({"weights": [0, 0]}, ValueError, "`weights` must have a number above 0"),
        ({"weights": [1, nan]}, ValueError, "`weights` cannot be nan"),
        ({"weights": "text"}, TypeError, '`weights` must be numeric, but "text"'),
        ({"min_samples": [1, 1]}, ValueError, "one for each of the 1 windows"),
        ({"closed": "both"}, ValueError, "`closed` must be one of"),
        ({"closed": "left", "center": True}, ValueError, "`center` looks ahead"),
        ({"name": "a", "prefix": "b"}, ValueError, "takes no `prefix`"),
        ({"window": "1mo", "order_by": "age"}, ValueError, "no fixed length"),
        ({"window": "1d", "order_by": "real"}, TypeError, "1899"),
        ({"window": None}, TypeError, "needs a `window`"),
        ({"half_life": 2}, ValueError, "`half_life` takes the place of `window`"),
        (EMA | {"half_life": 0}, ValueError, "`half_life` must be above 0"),
        (EMA | {"half_life": "1q"}, ValueError, 'no fixed length.*"91d"'),
        (EMA | {"half_life": "1d"}, ValueError, "needs one column of times"),
        (EMA | {"center": True}, ValueError, "cannot go with `half_life`"),
        (EMA | {"weights": [1, 2]}, ValueError, "`weights` needs a `window`"),
        ({"weights": [1] * 20_001}, ValueError, "20,000 numbers at most"),
    ],
)
def test_a_bad_argument_fails_before_any_data_is_read(options, error, message):
    types = {"x": pl.Float64, "n": pl.Int64, "text": pl.String, "list": pl.List(int)}
    frame = pl.LazyFrame(schema=types | {"age": pl.Duration, "real": pl.Float64})
    with pytest.raises(error, match=f"moving_average: .*{message}"):
        tv.moving_average(frame, **{"columns": "x", "window": 2} | options)


# Against other versions


@pytest.mark.usefixtures("_any_block")
@given(row_panels(), st.integers(1, 9), st.booleans(), st.booleans(), st.data())
def test_row_windows_equal_the_slow_version(frame, size, center, in_order, data):
    weights = st.lists(st.integers(0, 3), min_size=size, max_size=size).filter(any)
    options = {
        "center": center,
        "min_samples": data.draw(st.none() | st.integers(1, size)),
        "weights": data.draw(st.none() | weights),
        "closed": "right" if center else data.draw(st.sampled_from(["right", "left"])),
    }
    frame = frame.sort("key", "time") if in_order else frame
    means = average(frame, window=size, **PANEL, **options)
    assert_close(means, slow.row_means(frame, size, **options))


@pytest.mark.usefixtures("_any_block")
@pytest.mark.parametrize("weighted", [False, True])
@given(st.lists(VALUES.filter(bool), min_size=60), st.integers(1, 16), st.booleans())
def test_a_long_series_with_no_nulls_equals_the_slow_version(
    weighted, values, size, center
):
    weights = [(1 + k) % 3 for k in range(size)] if weighted else None
    options = {"center": center, "weights": weights}
    frame = pl.DataFrame({"key": 0, "time": range(len(values)), "x": values})
    means = average(values, window=size, **options)
    assert_close(means, slow.row_means(frame, size, **options))


@pytest.mark.usefixtures("_any_block")
@given(time_panels(), st.integers(1, 3))
def test_time_windows_equal_the_slow_version(panel, min_samples):
    frame, window = panel
    means = average(frame, window=window, min_samples=min_samples, **PANEL)
    assert_close(means, slow.time_means(frame, window, min_samples))


@pytest.mark.usefixtures("_any_block")
@given(time_panels())
def test_centred_time_windows_equal_the_slow_version(panel):
    frame, half = panel
    twice = re.sub("[0-9]+", lambda count: str(2 * int(count[0])), half)
    means = average(frame, window=twice, center=True, **PANEL)
    assert_close(means, slow.time_means(frame, half, ahead=half))


@pytest.mark.usefixtures("_any_block")
def test_a_long_series_is_sorted_whatever_its_ties_and_outliers():
    rng = np.random.default_rng(0)
    times = [-(2**63), 2**63 - 1, *[7] * 50, *rng.integers(0, 40, 100).tolist()]
    frame = pl.DataFrame({"time": times, "x": rng.random(len(times))})
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    expected = [
        frame.filter(pl.col("time").cast(pl.Int128) - t <= 0)
        .filter(pl.col("time").cast(pl.Int128) - t > -3)["x"]
        .mean()
        for t in frame["time"]
    ]
    assert_close(average(frame, window="3i", order_by="time"), expected)


@pytest.mark.parametrize("series", [1, 40, 3_000])
def test_a_large_shuffled_panel_equals_polars(series):
    rng, count = np.random.default_rng(0), 300_000
    frame = pl.DataFrame(
        {
            "key": pl.Series(rng.integers(series, size=count)).cast(pl.String),
            "time": pl.Series(rng.permutation(count) * 10**11).cast(pl.Datetime("ns")),
            "x": pl.Series(rng.integers(100, size=count)).replace(0, None),
        }
    )
    result = frame.pipe(tv.moving_average, "x", window=[4, "3d"], **PANEL)
    expected = frame.select(
        x_ma4=pl.col("x").rolling_mean(4).over("key", order_by="time"),
        x_ma3d=pl.col("x").rolling_mean_by("time", "3d").over("key"),
    )
    for column in expected:
        assert_close(result[column.name], column)
