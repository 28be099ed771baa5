import math
from datetime import timedelta
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tidyverbs as tv
from tests.timeseries.panels import row_panels
from tests.timeseries.slow import assert_close
from tidyverbs.timeseries.engine import chunks

rng = np.random.default_rng(0)


def ema(frame, half_life, **options):
    if not isinstance(frame, pl.DataFrame):
        frame = pl.DataFrame({"x": frame}, strict=False)
    return tv.moving_average(frame, "x", half_life=half_life, name="y", **options)["y"]


@pytest.mark.parametrize("half_life", [0.3, 5, 1e4])
def test_rows_agree_with_pandas(half_life):
    x = pl.Series(rng.normal(50, 9, 2_000)).scatter([0, 7, 8, 500], None)
    expected = pd.Series(x.to_numpy()).ewm(halflife=half_life, min_periods=3).mean()
    assert_close(ema(x, half_life, min_samples=3), pl.from_pandas(expected))


@pytest.mark.parametrize("half_life", [timedelta(minutes=90), timedelta(days=3)])
def test_times_agree_with_pandas(half_life):
    times = pl.Series(rng.integers(1, 10**7, 500).cumsum()).cast(pl.Datetime("ms"))
    frame = pl.DataFrame({"time": times, "x": rng.normal(50, 9, 500)})
    theirs = frame["x"].to_pandas().ewm(halflife=half_life, times=times.to_numpy())
    means = ema(frame.reverse(), half_life, order_by="time").reverse()
    assert_close(means, theirs.mean().to_numpy())


def test_a_null_carries_the_mean_on_and_a_nan_spoils_its_own_row():
    means = ema([None, 8, None, nan, inf, 25], 1)
    assert_close(means, [None, 8, 8, nan, inf, 24])


def test_a_mean_outlives_any_gap_and_a_spike_does_not():
    frame = pl.DataFrame({"time": [0, 10**6, 10**7], "x": [1e300, None, 0.1]})
    assert ema(frame, "1i", order_by="time").to_list() == [1e300, 1e300, 0.1]


def test_a_constant_stays_exactly_itself():
    assert ema([0.1] * 5_000, 300).unique().to_list() == [0.1]


def test_the_name_has_the_half_life():
    frame = pl.DataFrame({"t": ["2024-01-01"], "x": [1]})
    result = tv.moving_average(frame, "x", half_life=[20, 2.5, "1w"], order_by="t")
    assert result.columns[2:] == ["x_ema20", "x_ema2.5", "x_ema1w"]


@pytest.mark.usefixtures("_any_block")
@given(row_panels(), st.sampled_from(["right", "left"]), st.booleans())
def test_ties_and_weights_follow_the_definition(frame, closed, weighted):
    frame = frame.with_columns(
        pl.col("time") // 3, w=pl.col("time") % 3 if weighted else 1
    )
    rows, expected = frame.rows(), []
    for key, time, own, own_weight in rows:
        pairs = [
            (x, w * 0.5 ** ((time - t) / 4))
            for k, t, x, w in rows
            if k == key and t <= time - (closed == "left") and w
            if x is not None and math.isfinite(x)
        ]
        if closed == "right" and own_weight and not math.isfinite(own or 0):
            expected.append(own)
        elif total := sum(w for _, w in pairs):
            expected.append(sum(x * w for x, w in pairs) / total)
        else:
            expected.append(None)
    options = {"by": "key", "order_by": "time", "weights": "w" if weighted else None}
    assert_close(ema(frame, "4i", closed=closed, **options), expected)


@pytest.mark.parametrize("half_life", [0.5, "2i"])
@pytest.mark.parametrize("by", [None, "key"])
def test_chunks_and_batches_give_the_bits_of_one_pass(half_life, by, monkeypatch):
    """A spike and a run of nulls outlast a halo, so that some chunks start wrong."""
    x = pl.Series(rng.random(6_000)).scatter(900, 1e300)
    x.scatter(range(3_000, 4_500), None)
    frame = pl.DataFrame({"x": x, "key": np.arange(6_000) % 2}).with_row_index("time")
    whole = ema(frame, half_life, by=by, order_by="time")
    stream = tv.MovingAverageStream(
        "x", half_life=half_life, by=by, order_by="time", name="y"
    )
    batches = [*map(stream.update, frame.iter_slices(1_100)), stream.flush()]
    assert pl.concat(batches).sort("time")["y"].equals(whole)
    monkeypatch.setattr(chunks, "BLOCK", 256)
    assert ema(frame, half_life, by=by, order_by="time").equals(whole)
