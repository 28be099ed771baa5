"""An untidy panel, and the way from Polars to Spark and back."""

import datetime as dt
import os
import time

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal
from pyspark.sql.functions import lit

ZONE = "America/New_York"
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SQL_CONFIG = {
    "spark.sql.execution.arrow.maxRecordsPerBatch": "17",
    "spark.sql.session.timeZone": ZONE,
    "spark.sql.shuffle.partitions": "2",
}
CONFIG = {
    "spark.driver.extraJavaOptions": QUICK_START,
    # On a busy machine, a new process may take long to answer or to send a heartbeat.
    "spark.network.timeout": "600s",
    "spark.python.authenticate.socketTimeout": "600s",
    **SQL_CONFIG,
}


def panel(rows=600, seed=0):
    """Shuffled series with nulls, NaNs, and keys that are null or differ by case."""
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, rows))
    keys = ["a", "A", "", None, "ticker with a long name", "长"]

    def with_gaps(values):
        values = np.where(rng.random(rows) < 0.02, np.nan, values)
        return pl.Series(values).scatter(rng.choice(rows, rows // 20), None)

    start = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    times = [start + dt.timedelta(hours=7 * int(i)) for i in rng.permutation(rows)]
    return pl.DataFrame(
        {
            "id": np.arange(rows) + 2**60,
            "key": pl.Series(keys).gather(rng.integers(len(keys), size=rows)),
            "time": pl.Series(times).dt.convert_time_zone(ZONE),
            "x": x + 1e6,
            "z": z,
            "y": with_gaps(2 * x - z + noise),
            "v": with_gaps(noise + rng.normal(size=rows)),
        }
    )


def to_spark(spark, frame, partitions=3):
    """Scatter the rows over partitions, with an empty one before them."""
    rows = spark.createDataFrame(frame.to_arrow())
    empty = spark.range(1, numPartitions=1).where("id < 0")
    nulls = [lit(None).cast(field.dataType) for field in rows.schema]
    return empty.select(*nulls).toDF(*rows.columns).union(rows.repartition(partitions))


def to_polars(frame):
    table = pl.DataFrame(frame.toArrow())
    zoned = pl.selectors.datetime(time_zone="*")
    return table.with_columns(zoned.dt.convert_time_zone(ZONE))


def assert_same(ours, expected, order="id", tolerance=1e-8):
    """Compare a Spark or Polars result with the Polars verb's, in any order of rows."""
    ours = ours if isinstance(ours, pl.DataFrame) else to_polars(ours)
    expected = expected.cast({pl.selectors.enum(): pl.String})
    assert_frame_equal(
        ours.sort(order), expected.sort(order), rel_tol=tolerance, abs_tol=tolerance
    )


def classic_env(**more):
    """Give the environment of a child process that is to start a Spark of its own."""
    modes = "SPARK_API_MODE", "SPARK_CONNECT_", "SPARK_REMOTE", "SPARK_LOCAL_REMOTE"
    return {k: v for k, v in os.environ.items() if not k.startswith(modes)} | more


def wait_until(condition):
    """Wait for another process, for longer than the busiest machine needs."""
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
