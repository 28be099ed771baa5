import datetime as dt
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from pyspark.errors import StreamingQueryException

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import ZONE, assert_same, classic_env, panel, wait_until
from tests.spark.ticker import OPTIONS, arrive, drain, inbox
from tidyverbs.spark.engine import streams
from tidyverbs.spark.engine.buckets import Kind
from tidyverbs.spark.engine.source import Source

pytestmark = pytest.mark.spark

STORED = Path(__file__).parent / "stored"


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
    scratch = classic_env(SPARK_LOCAL_DIRS=str(tmp_path))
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
    monkeypatch.setattr(streams, "BUCKETS", 2)  # keys share a state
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


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        (
            "moving_stats",
            {"stats": ["std", "min"], "window": [4, "5d"], "closed": "left"},
        ),
        ("moving_average", {"half_life": "3d"}),
    ],
)
def test_rows_wait_to_be_put_in_order_and_silent_keys_come_out(
    spark, tmp_path, monkeypatch, verb, options
):
    monkeypatch.setattr(streams, "BUCKETS", 16)
    rows = panel(120).sort("time")
    end = rows["time"].max()
    # The first row of "new" comes last, when the stream's time has long passed it.
    rows = rows.with_columns(
        key=rows["key"].scatter([0, 30, 31], ["new", "silent", "silent"])
    )
    delayed = rows[55:60]
    arrive(tmp_path, 0, pl.concat([rows[1:55], rows[60:63]]))
    arrive(tmp_path, 1, pl.concat([rows[63:], delayed]))
    arrive(tmp_path, 2, rows[:1])

    options = {"columns": "y", "by": "key", "order_by": "time", **options}
    drain(
        getattr(tvs, verb)(inbox(spark, tmp_path), lateness="60h", **options), tmp_path
    )

    expected = getattr(tv, verb)(rows, **options)
    expected = expected.filter(pl.col("time") < end - dt.timedelta(hours=60))
    assert_same(spark.read.parquet(str(tmp_path / "out")), expected)


def test_keys_have_the_buckets_under_which_checkpoints_hold_their_state(spark):
    rows = spark.createDataFrame([("A", 1), (None, 2)], "key string, n int")
    packed = streams.messages(Source("moving_average", rows), ["key", "n"])
    packed = packed.where("kind = 0 and bucket >= 0")
    stored = rows.selectExpr("pmod(xxhash64(0, key, n), 1024)")
    assert sorted(packed.select("bucket").collect()) == sorted(stored.collect())


@pytest.fixture
def set_zone(spark):
    yield lambda zone: spark.conf.set("spark.sql.session.timeZone", zone)
    spark.conf.set("spark.sql.session.timeZone", ZONE)


def resume(spark, folder, **options):
    """Feed a stored checkpoint the next three days of two tickers."""
    counter = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", 6)
    rows = counter.load().selectExpr(
        "if(value % 2 = 0, 'A', 'B') ticker",
        "'X' venue",
        "timestamp_seconds(1704067200 + 86400 * (value div 2)) time",
        "double(value * value) price",
    )
    options = {"window": [2, "3d"], "order_by": "time", **options}
    drain(rows.transform(tvs.moving_average, "price", **options), folder, "once")
    written = pl.read_parquet(folder / "out" / "*.parquet").sort("price")
    return written.select(
        "price", "price_ma2", (3 * pl.col("price_ma3d")).round(9)
    ).rows()


SQUARES = [
    (n**2, (n**2 + (n - 2) ** 2) / 2, n**2 + (n - 2) ** 2 + (n - 4) ** 2)
    for n in range(4, 14)
]
"""From the third day on: a price, the mean of two days, and the sum of three."""


def test_a_checkpoint_of_0_1_0_resumes_but_not_with_its_keys_swapped(
    spark, tmp_path, set_zone
):
    """It has seen three days, and holds back the last."""
    shutil.copytree(STORED / "checkpoint_0_1_0", tmp_path / "checkpoint")
    set_zone("UTC")  # it was written under "Etc/UTC"
    with pytest.raises(StreamingQueryException, match="columns in another order"):
        resume(spark, tmp_path, by=["ticker", "venue"])
    assert resume(spark, tmp_path, by=["venue", "ticker"]) == SQUARES[:6]
    assert resume(spark, tmp_path, by=["venue", "ticker"], lateness="1d") == SQUARES


def test_a_stored_checkpoint_with_waiting_rows_resumes(spark, tmp_path, set_zone):
    """It has seen three days with a `lateness` of 12 hours."""
    shutil.copytree(STORED / "checkpoint_with_lateness", tmp_path / "checkpoint")
    set_zone("UTC")
    assert resume(spark, tmp_path, by="ticker", lateness="12h") == SQUARES[:6]


def test_a_stored_checkpoint_keeps_its_windows_for_keys_that_it_never_saw(
    spark, tmp_path, set_zone
):
    """It has seen three days, and holds back the last."""
    shutil.copytree(STORED / "checkpoint_with_template", tmp_path / "checkpoint")
    set_zone("UTC")
    strangers = pl.col("ticker").str.to_lowercase()
    with pytest.raises(StreamingQueryException, match=r'with \{"window": \["2", "3d"'):
        resume(spark, tmp_path, by=strangers, window=[2, "4d"])
    assert resume(spark, tmp_path, by="ticker") == SQUARES[:6]


def test_other_columns_are_refused_even_if_only_new_keys_arrive(spark, tmp_path):
    rows = panel(40).sort("time")
    first, second = rows.filter(key="a"), rows.filter(key="A")
    arrive(tmp_path, 0, first)
    drain(tvs.moving_average(inbox(spark, tmp_path), **OPTIONS), tmp_path)
    arrive(tmp_path, 1, second)
    with pytest.raises(StreamingQueryException, match="but those before it had"):
        drain(tvs.moving_average(inbox(spark, tmp_path).drop("z"), **OPTIONS), tmp_path)
    drain(tvs.moving_average(inbox(spark, tmp_path), **OPTIONS), tmp_path)
    expected = pl.concat([first, second]).pipe(tv.moving_average, **OPTIONS)
    assert_same(spark.read.parquet(str(tmp_path / "out")), expected)


def test_with_no_keys_the_time_goes_to_the_one_bucket_in_use(spark):
    source = Source("moving_average", spark.range(1))
    sent = streams.messages(source, [], lambda rows: 7).where("bucket >= 0")
    [(own, rows), (told, time)] = sent.select("bucket", "kind").sort("kind").collect()
    assert (told, rows, time) == (own, Kind.ROWS, Kind.TIME)


def test_a_restart_is_refused_if_it_would_lose_state_and_else_goes_on(
    spark, tmp_path, set_zone
):
    rows = panel(40).sort("time").with_columns(key=pl.lit("A"), z=1.0)
    options = {"columns": "x", "window": "1mo", "order_by": "time"}

    def restart(by, zone=ZONE, **casts):
        set_zone(zone)
        stream = inbox(spark, tmp_path)
        for name, dtype in casts.items():
            stream = stream.withColumn(name, stream[name].cast(dtype))
        drain(stream.transform(tvs.moving_average, by=by, **options), tmp_path)

    arrive(tmp_path, 0, rows[:20])
    restart(["z", "key"])
    arrive(tmp_path, 1, rows[20:])
    with pytest.raises(StreamingQueryException, match=r"`by` is .* was written with"):
        restart(["key", "z"])
    with pytest.raises(StreamingQueryException, match=r'"z" (int, "key"|is Int32)'):
        restart(["z", "key"], z="int")
    with pytest.raises(StreamingQueryException, match="Asia/Tokyo"):
        restart(["z", "key"], "Asia/Tokyo")
    restart(["z", "key"], "US/Eastern")
    written = spark.read.parquet(str(tmp_path / "out"))
    assert_same(written, rows.pipe(tv.moving_average, **options)[:-1])


def test_a_collated_key_of_a_stream_is_refused(spark, tmp_path):
    arrive(tmp_path, 0, panel(1))
    rows = inbox(spark, tmp_path).selectExpr("key collate UTF8_LCASE key", "time", "y")
    with pytest.raises(TypeError, match="cannot follow a collation"):
        rows.transform(tvs.moving_average, **OPTIONS)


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
        (
            "moving_regression",
            {"target": "y", "on": "x", "window": 5, "order_by": "time"},
        ),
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
