import io
import subprocess
import sys
from datetime import date, datetime
from itertools import pairwise
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.exceptions import ColumnNotFoundError
from polars.testing import assert_frame_equal

import tidyverbs as tv
from tests.timeseries.panels import row_panels, time_panels
from tests.timeseries.slow import assert_close

PANEL = {"by": "key", "order_by": "time"}
CUTS = st.lists(st.integers(0, 60), max_size=4)
CLOSED = st.sampled_from(["right", "left"])


def saved(stream):
    stream.state.write_parquet(file := io.BytesIO())
    return pl.read_parquet(file.getvalue())


def ticks(keys, days, values=None):
    times = pl.Series([day and date(2024, 1, day) for day in days], dtype=pl.Date)
    return pl.DataFrame(
        {"key": list(keys), "time": times, "x": values or [1] * len(days)}
    )


def assert_streams_as_the_verb(frame, cuts, lateness=None, **options):
    """Each batch is reversed, and goes to a new stream with the state shuffled."""
    if lateness is None:
        frame = frame.sort("time", maintain_order=True)
    frame, options = frame.with_row_index(), options | PANEL
    stream, results = tv.MovingAverageStream("x", lateness=lateness, **options), []
    for start, stop in pairwise([0, *sorted(cuts), 60]):
        results.append(frame[start:stop].reverse().pipe(stream.update))
        state = saved(stream).sample(fraction=1, shuffle=True, seed=0)
        stream = tv.MovingAverageStream("x", lateness=lateness, state=state, **options)
    streamed = pl.concat([*results, stream.flush()]).sort("index")

    verb = tv.moving_stats if "stats" in options else tv.moving_average
    expected = frame.pipe(verb, "x", **options)
    assert_frame_equal(streamed, expected, rel_tol=1e-11, abs_tol=1e-13)


@given(row_panels(), CUTS, st.integers(1, 6), st.booleans(), CLOSED)
def test_any_cuts_give_the_verbs_row_means(frame, cuts, size, weighted, closed):
    weights = range(1, size + 1) if weighted else None
    assert_streams_as_the_verb(
        frame, cuts, window=size, weights=weights, min_samples=1, closed=closed
    )


@given(time_panels(), CUTS, CLOSED)
def test_any_cuts_give_the_verbs_statistics_over_time(panel, cuts, closed):
    frame, window = panel
    assert_streams_as_the_verb(
        frame, cuts, window=window, stats=["mean", "std"], closed=closed
    )


@given(row_panels(), CUTS, CLOSED)
def test_any_cuts_give_the_verbs_means_over_rows_and_time_at_once(frame, cuts, closed):
    assert_streams_as_the_verb(frame, cuts, window=[3, "1i"], closed=closed)


@given(row_panels(), CUTS, CLOSED, st.booleans())
def test_any_cuts_give_the_verbs_exponential_averages(frame, cuts, closed, timed):
    frame = frame.with_columns(pl.col("time") // (4 if timed else 1))
    half_life = ["2i", "9i"] if timed else [0.5, "9i"]
    assert_streams_as_the_verb(
        frame, cuts, half_life=half_life, min_samples=[1, 2], closed=closed
    )


@pytest.mark.parametrize(
    "options",
    [{"window": 3}, {"window": "5i"}, {"half_life": 2}, {"half_life": "3i"}],
    ids=str,
)
@settings(max_examples=12)
@given(row_panels(), CUTS, CLOSED, st.randoms(use_true_random=True))
def test_rows_within_the_lateness_are_put_in_order(options, frame, cuts, closed, rng):
    arrivals = pl.Series([time + rng.randint(0, 9) for time in frame["time"]])
    frame = frame[arrivals.cast(pl.Int64).arg_sort()]
    assert_streams_as_the_verb(frame, cuts, "9i", closed=closed, **options)


def test_a_silent_keys_rows_come_out_as_the_streams_time_moves_on():
    stream = tv.MovingAverageStream("x", window="9d", lateness="2d", **PANEL)
    assert stream.update(ticks("aa", [3, 2], [30, 10])).is_empty()
    assert stream.update(ticks("b", [4])).is_empty()  # day 2 is just within reach
    assert stream.update(ticks("ba", [6, 1], [1, 2]))["x_ma9d"].to_list() == [2, 6, 14]

    assert stream.advance(date(2024, 1, 6)).is_empty()
    assert stream.advance(ticks=stream.due - 1).is_empty()
    assert stream.due == stream.latest(ticks("zz", [7, None]))
    assert stream.advance(ticks=stream.due)["time"].to_list() == [date(2024, 1, 4)]
    assert stream.advance(date(2024, 1, 9))["time"].to_list() == [date(2024, 1, 6)]
    assert stream.due is None


def test_only_a_row_behind_its_own_keys_results_is_late():
    stream = tv.MovingAverageStream("x", window="30d", lateness="1d", **PANEL)
    stream.update(ticks("aab", [5, 20, 20], [10, 0, 0]))
    batch = ticks("aaab", [4, 5, 6, 1], [0, 0, 30, 7])
    assert stream.late_rows(batch).to_list() == [True, True, False, False]
    assert stream.update(batch[2:])["x_ma30d"].to_list() == [7, 20]


@pytest.mark.parametrize(
    ("days", "time", "wrong"),
    [
        ([20240130, 20240131], 20240201, date(2024, 2, 1)),
        (["2024-01-30", "2024-01-31"], "2024-02-01", 20240201),
        ([datetime(2024, 1, 30), datetime(2024, 1, 31)], date(2024, 2, 1), 0),
    ],
)
def test_advance_takes_a_time_of_the_columns_own_kind(days, time, wrong):
    stream = tv.MovingAverageStream("x", window=1, order_by="t", lateness="1d")
    assert stream.advance(time).is_empty()
    stream.update(pl.DataFrame({"t": days, "x": [1, 2]}))
    with pytest.raises(TypeError, match='`time` must be like the values of "t"'):
        stream.advance(wrong)
    assert stream.advance(time)["x"].to_list() == [1]


def test_a_window_of_the_past_waits_for_no_tie():
    stream = tv.MovingAverageStream("x", window="2d", closed="left", **PANEL)
    assert stream.update(ticks("aa", [1, 2], [10, 20]))["x_ma2d"].to_list() == [
        None,
        10,
    ]
    assert stream.update(ticks("aa", [2, 3], [60, 0]))["x_ma2d"].to_list() == [10, 30]


def test_an_exponential_average_keeps_one_row_for_each_group():
    stream = tv.MovingAverageStream("x", half_life=50, by="key")
    for _ in range(3):
        stream.update(ticks("abab", [1] * 4))
    assert stream.state["key"].to_list() == ["a", "b"]


@pytest.mark.parametrize(
    ("window", "utc"),
    [
        ("1mo", [(2, 29, 17, 0), (3, 31, 3, 0), (3, 31, 5, 0)]),
        ("1d", [(11, 2, 5, 15), (11, 3, 5, 30), (11, 3, 6, 0)]),
        ("1d", [(3, 10, 7, 15), (3, 11, 6, 30), (3, 11, 7, 0)]),
    ],
    ids=["a short month", "clocks go back", "clocks went forward"],
)
def test_a_row_is_kept_for_a_later_window_that_opens_earlier(window, utc):
    times = pl.Series([datetime(2024, *time) for time in utc])
    times = times.dt.convert_time_zone("America/New_York")
    frame = pl.DataFrame({"key": "a", "time": times, "x": [1, 10, 100]})
    stream = tv.MovingAverageStream("x", window=window, name="mean", **PANEL)
    results = [*map(stream.update, frame.iter_slices(1)), stream.flush()]
    assert pl.concat(results)["mean"].to_list() == [1, 10, 37]


def test_the_newest_time_is_held_until_a_later_one_or_a_flush():
    stream = tv.MovingAverageStream("x", window="2d", name="mean", **PANEL)
    assert stream.update(ticks("aa", [1, 2], [10, 20]))["mean"].to_list() == [10]
    assert stream.update(ticks("a", [2], [60])).is_empty()
    assert stream.update(ticks("a", [3], [40]))["mean"].to_list() == [30, 30]
    assert stream.flush()["mean"].to_list() == [40]
    assert stream.flush().is_empty()

    with pytest.raises(ValueError, match="out of order"):
        stream.update(ticks("a", [3]))
    stream.update(ticks("a", [4], [60]))
    assert stream.flush()["mean"].to_list() == [50]


@pytest.mark.parametrize(
    ("window", "days"), [(1, [30]), (3, [29, 30]), ("3d", [28, 29, 30])]
)
def test_the_state_holds_the_open_windows_only(window, days):
    stream = tv.MovingAverageStream("x", window=window, **PANEL)
    for day in range(1, 31):
        stream.update(ticks("ab", [day, day]))
    assert stream.state["time"].dt.day().to_list() == sorted(days * 2)


@pytest.mark.parametrize("window", [2, "2d"])
def test_a_row_out_of_order_is_an_error_that_leaves_the_state(window):
    stream = tv.MovingAverageStream("x", window=window, **PANEL)
    stream.update(ticks("aab", [4, 5, 1]))
    before = stream.state
    with pytest.raises(ValueError, match='2024-01-03 within "key" = a is out of order'):
        stream.update(ticks("baa", [2, 6, 3]))
    assert_frame_equal(stream.state, before)


@pytest.mark.parametrize(
    ("window", "late"), [(2, [1, 1, 0, 1, 0, 1, 0]), ("2d", [1, 0, 0, 0, 0, 1, 0])]
)
def test_late_rows_are_those_that_update_refuses(window, late):
    stream = tv.MovingAverageStream("x", window=window, **PANEL)
    stream.update(ticks("aab", [4, 5, 1]))
    batch = ticks("aaaabbc", [4, 5, 6, 6, 2, None, 1])
    flags = stream.late_rows(batch)
    assert flags.to_list() == late

    for row in flags.arg_true():
        with pytest.raises(ValueError, match=r"out of order|repeats|missing"):
            stream.update(batch.filter(~flags.clone().scatter(row, False)))
    assert len(stream.update(batch.filter(~flags))) >= 3


def test_arrow_batches_lazy_frames_and_widening_types_follow_each_other():
    stream = tv.MovingAverageStream("x", window=2, by="key")
    batches = [
        pl.DataFrame({"key": ["a"], "x": [None]}),
        pl.DataFrame({"key": ["a"], "x": [1]}).to_arrow().to_batches()[0],
        pl.LazyFrame({"x": [2.5], "key": ["a"]}),
        pl.DataFrame({"key": ["a"], "x": [4]}).to_arrow(),
    ]
    means = [stream.update(batch)["x_ma2"].item() for batch in batches]
    assert means == [None, None, 1.75, 3.25]


def test_the_state_does_not_keep_the_text_of_past_batches():
    stream = tv.MovingAverageStream("x", window=2, by="key")
    tags = pl.Series([["a"]], dtype=pl.List(pl.Enum(["a"])))
    for number in range(5):
        batch = pl.select(x=pl.int_range(5_000), key=number, tags=pl.lit(tags).first())
        stream.update(batch.with_columns(note=pl.format("a long note on row {}", "x")))
    kept = stream.state.to_arrow(compat_level=pl.CompatLevel.newest())
    assert kept.get_total_buffer_size() < 2_000


def test_a_batch_of_another_shape_is_refused():
    stream = tv.MovingAverageStream("x", window=2, **PANEL)
    stream.update(ticks("a", [1]))
    with pytest.raises(ValueError, match=r'"extra", but those before it had'):
        stream.update(ticks("a", [2]).with_columns(extra=1))
    with pytest.raises(TypeError, match='"key" is Int64 in `batch`, but was String'):
        stream.update(ticks([1], [2]))
    with pytest.raises(TypeError, match="`batch` must be a Polars DataFrame"):
        stream.update([1, 2])


def test_selectors_and_odd_names_work():
    frame = ticks("aaa", [1, 2, 3], [2, 4, 8]).rename({"x": "^x.*$", "key": "*"})
    options = {"window": [2, "9d"], "by": "*", "order_by": cs.date()}
    first = tv.MovingAverageStream(cs.numeric(), **options)
    first.update(frame[:2])
    second = tv.MovingAverageStream(cs.numeric(), state=first.state, **options)
    second.update(frame[2:])
    assert second.flush().row(0)[2:] == (8, 6, 14 / 3)


def test_a_stream_that_has_seen_nothing_can_be_saved_and_flushed():
    state = saved(tv.MovingAverageStream("x", window=2))
    stream = tv.MovingAverageStream("x", window=2, state=state)
    assert stream.flush().is_empty()
    assert stream.update(pl.DataFrame({"x": [1, 3]}))["x_ma2"].to_list() == [None, 2]


def test_a_stored_state_carries_on():
    """The stream had taken 10, 20 and 60 for "a" on days 1, 2, 2, and 5 for "b"."""
    state = pl.read_parquet(Path(__file__).with_name("stream_state.parquet"))
    stream = tv.MovingAverageStream("x", window="2d", state=state, **PANEL)
    results = pl.concat([stream.update(ticks("a", [3], [40])), stream.flush()])
    assert results.drop("time").rows() == [
        ("a", 20, 30),
        ("a", 60, 30),
        ("b", 5, 5),
        ("a", 40, 40),
    ]


def test_lateness_may_be_added_to_a_stored_state():
    state = pl.read_parquet(Path(__file__).with_name("stream_state.parquet"))
    options = {"window": "2d", "lateness": "1d"} | PANEL
    stream = tv.MovingAverageStream("x", state=state.reverse(), **options)
    assert stream.late_rows(ticks("aa", [1, 2])).to_list() == [True, False]
    results = stream.update(ticks("aa", [5, 3], [1, 40]))
    assert results["x_ma2d"].to_list() == [5, 30, 30, 40]


def test_a_stored_state_of_version_2_carries_on():
    """The stream had taken 8, 2 and 5 on days 1, 2 and 9, and held the last."""
    state = pl.read_parquet(Path(__file__).with_name("stream_state_2.parquet"))
    options = {"half_life": 1, "lateness": "3d"} | PANEL
    stream = tv.MovingAverageStream("x", state=state, **options)
    assert stream.update(ticks("a", [8], [11])).is_empty()
    assert_close(stream.flush()["x_ema1"], [8, 6.4])


def test_a_reordered_state_keeps_the_order_of_arrival():
    stream = tv.MovingAverageStream("x", window=3, weights=[1, 0, 0])
    stream.update(pl.DataFrame({"x": [1, 2, 3]}))
    state = stream.state.reverse()
    stream = tv.MovingAverageStream("x", window=3, weights=[1, 0, 0], state=state)
    assert stream.update(pl.DataFrame({"x": [4, 5]}))["x_ma3"].to_list() == [2, 3]


def test_a_state_from_a_later_release_is_refused():
    stream = tv.MovingAverageStream("x", window=2)
    stream.update(pl.DataFrame({"x": [1]}))
    later = stream.state.with_columns(stream_settings=pl.lit('{"version": 3}'))
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        tv.MovingAverageStream("x", window=2, state=later)
    with pytest.raises(ValueError, match='"stream_row" in `state` must be'):
        tv.MovingAverageStream("x", window=2, state=stream.state.drop("stream_row"))


def test_another_process_carries_on_with_categories_of_its_own(tmp_path):
    frame = ticks("abbaab", [1, 1, 2, 2, 2, 3], [1, 2, 4, 8, 16, 32])
    frame = frame.cast({"key": pl.Categorical})
    stream = tv.MovingAverageStream("x", window="2d", **PANEL)
    before = stream.update(frame[:4])
    stream.state.write_parquet(tmp_path / "state")
    frame[4:].write_parquet(tmp_path / "rest")
    script = """
import polars as pl, tidyverbs as tv
others = pl.Series(["z", "b"], dtype=pl.Categorical)
state, rest = pl.read_parquet("state"), pl.read_parquet("rest")
options = {"window": "2d", "by": "key", "order_by": "time"}
stream = tv.MovingAverageStream("x", state=state, **options)
pl.concat([stream.update(rest), stream.flush()]).write_parquet("after")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    results = pl.concat([before, pl.read_parquet(tmp_path / "after")])
    expected = frame.pipe(tv.moving_average, "x", window="2d", **PANEL)
    assert_frame_equal(results.sort("x"), expected)


def test_a_column_with_an_empty_name_keeps_it():
    batch = pl.DataFrame({"": ["a"], "x": [1]})
    stream = tv.MovingAverageStream("x", window=2)
    stream.update(batch)
    resumed = tv.MovingAverageStream("x", window=2, state=saved(stream))
    assert resumed.update(batch).to_dicts() == [{"": "a", "x": 1, "x_ma2": 1}]


def test_a_state_from_elsewhere_is_refused():
    stream = tv.MovingAverageStream("x", window=2, **PANEL)
    stream.update(ticks("a", [1]))
    others = [{"window": 3}, {"by": None}, {"closed": "left"}]
    for other in [*others, {"window": None, "half_life": 2}]:
        options = {"window": 2} | PANEL | other
        with pytest.raises(ValueError, match="`state` is from a stream with"):
            tv.MovingAverageStream("x", state=stream.state, **options)
    with pytest.raises(ColumnNotFoundError, match='no column "stream_held"'):
        tv.MovingAverageStream("x", window=2, state=ticks("a", [1]))
    with pytest.raises(ValueError, match="must be true or false"):
        tv.MovingAverageStream(
            "x", window=2, state=stream.state.with_columns(stream_held=1)
        )


def test_an_expression_must_treat_each_row_alone():
    week, batches = pl.col("time").dt.week(), [ticks("a", [7]), ticks("aa", [8, 9])]
    stream = tv.MovingAverageStream("x", window=2, by=week, order_by="time")
    stream.update(batches[0])
    stream = tv.MovingAverageStream(
        "x", window=2, by=week, order_by="time", state=saved(stream)
    )
    assert stream.update(batches[1])["x_ma2"].to_list() == [None, 1]
    stream = tv.MovingAverageStream("x", window=2, by=pl.col("x").cum_sum())
    with pytest.raises(ValueError, match="may depend on other rows"):
        stream.update(batches[0])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 2, "lateness": "1d"}, ValueError, "needs a column of times"),
        ({"window": 2, "lateness": 3, **PANEL}, TypeError, '"3i"'),
        ({"window": 2, "lateness": "1mo", **PANEL}, ValueError, "no fixed length"),
        ({"half_life": 2, "stats": "std"}, ValueError, "`stats` need a `window`"),
    ],
)
def test_bad_arguments_fail_before_any_batch(options, error, message):
    with pytest.raises(error, match=message):
        tv.MovingAverageStream("x", **options)


def test_a_stream_refuses_center():
    with pytest.raises(ValueError, match="`center` needs rows that have not arrived"):
        tv.MovingAverageStream("x", window=3, center=True)
