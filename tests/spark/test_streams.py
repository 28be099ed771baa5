import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import assert_same, panel, wait_until
from tests.spark.ticker import OPTIONS, arrive, drain, inbox
from tidyverbs.spark.engine import streams
from tidyverbs.spark.engine.source import Source

pytestmark = pytest.mark.spark


def test_a_killed_query_carries_on_with_no_row_lost_or_doubled(spark, tmp_path):
    rows = panel(300).sort("time")
    for number, part in enumerate(rows.iter_slices(100)):
        arrive(tmp_path, number, part.sort("id"))

    # It dies in the second file, after the state has taken in that file's rows.
    program = [
        sys.executable,
        "-m",
        "tests.spark.ticker",
        tmp_path,
        str(rows["id"][150]),
    ]
    root = Path(__file__).parents[2]
    scratch = {**os.environ, "SPARK_LOCAL_DIRS": str(tmp_path)}
    with subprocess.Popen(program, cwd=root, env=scratch, process_group=0) as driver:
        try:
            stalled = tmp_path / "stalled"
            wait_until(lambda: stalled.exists() or driver.poll() is not None)
            assert stalled.exists()
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
    assert spark.read.parquet(str(tmp_path / "out")).count() == 100

    drain(inbox(spark, tmp_path).transform(tvs.moving_average, **OPTIONS), tmp_path)
    written = spark.read.parquet(str(tmp_path / "out"))
    assert_same(written, rows.pipe(tv.moving_average, **OPTIONS))


def test_a_late_row_gets_null_and_the_query_goes_on(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tidyverbs.spark.engine.streams.BUCKETS", 2
    )  # keys share a state
    rows = panel(300).sort("time")
    late = pl.concat(
        [rows[10:13], rows[13:14].with_columns(time=None)], how="vertical_relaxed"
    )
    timely = pl.concat([rows[:10], rows[14:]])
    arrive(tmp_path, 0, timely[:100])
    arrive(tmp_path, 1, timely[100:150])
    arrive(tmp_path, 2, pl.concat([timely[150:], late]))

    options = {"columns": ["y", "v"], "window": "3d", "by": "key", "order_by": "time"}
    stream = inbox(spark, tmp_path).withWatermark("time", "1 second")
    drain(stream.transform(tvs.moving_average, **options), tmp_path)

    means = timely.pipe(tv.moving_average, **options)
    released = means.filter(pl.col("time") < pl.col("time").max().over("key"))
    written = spark.read.parquet(str(tmp_path / "out"))
    assert_same(written, pl.concat([released, late], how="diagonal"))


def test_keys_have_the_buckets_under_which_checkpoints_hold_their_state(spark):
    rows = spark.createDataFrame([("A", 1), (None, 2)], "key string, n int")
    packed = streams.packed(Source("moving_average", rows), ["key", "n"])
    stored = rows.selectExpr("pmod(xxhash64(0, key, n), 1024)")
    assert sorted(packed.select("bucket").collect()) == sorted(stored.collect())


def test_verbs_that_treat_each_row_alone_take_a_stream(spark, tmp_path):
    arrive(tmp_path, 0, panel())
    weights = tv.network_weights((1, 1), [1, 0], features=["y"])

    def chain(verbs, rows):
        return verbs.eom_filter(
            verbs.feed_forward(rows, weights), "time", rule="calendar"
        )

    drain(chain(tvs, inbox(spark, tmp_path)), tmp_path)
    assert_same(spark.read.parquet(str(tmp_path / "out")), chain(tv, panel()))


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("eom_filter", {"date": "time"}),
        ("eom_filter", {"date": "time", "by": "key"}),
        ("residualize", {"columns": "y"}),
        ("residualize", {"columns": "y", "by": "key"}),
        ("partial_corr", {"columns": ["x", "y"]}),
        ("fit_logistic", {"features": "x", "label": "key"}),
        ("for_each_group", {"chain": lambda rows: rows, "by": "key"}),
        ("moving_average", {**OPTIONS, "center": True}),
    ],
)
def test_what_needs_later_rows_refuses_a_stream(spark, tmp_path, verb, options):
    arrive(tmp_path, 0, panel(1))
    with pytest.raises(ValueError, match=f"{verb}: .* a stream has no"):
        inbox(spark, tmp_path).transform(getattr(tvs, verb), **options)


def test_a_model_cannot_be_a_stream(spark, tmp_path):
    arrive(tmp_path, 0, panel(1))
    with pytest.raises(ValueError, match="`weights` must be a table, not a stream"):
        spark.range(1).transform(tvs.feed_forward, inbox(spark, tmp_path))


def test_a_second_average_of_one_stream_is_refused_at_the_call(spark, tmp_path):
    arrive(tmp_path, 0, panel(1))
    means = inbox(spark, tmp_path).transform(tvs.moving_average, **OPTIONS)
    with pytest.raises(ValueError, match="allows a stream only one `moving_average`"):
        means.transform(tvs.moving_average, "z", window=2, order_by="time")
