"""A Spark on this machine alone."""

import os
import sys
import warnings
from collections.abc import Mapping

from pyspark.sql import SparkSession
from pyspark.util import is_remote_only

from tidyverbs.spark.engine.requirements import require_java


def local_session(
    master: str = "local[*]", *, config: Mapping[str, str] | None = None
) -> SparkSession:
    """Give the running session, or start one on 127.0.0.1 with no web UI.

    It is for trying things out, and for tests. It needs Java 17 or later. The verbs
    work in any session, classic or Spark Connect.

    Parameters
    ----------
    master
        Spark's name for how much of this machine to use.
    config
        More of Spark's settings.

    Examples
    --------
    >>> tvs.local_session().range(3).count()
    3
    """
    if running := SparkSession.getActiveSession():
        return running
    if is_remote_only():
        raise RuntimeError(
            "local_session needs the whole of `pyspark`. With `pyspark-client`, start "
            'a remote session: `SparkSession.builder.remote("sc://...").getOrCreate()`.'
        )
    require_java()
    # Spark reads these two from the environment alone.
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        # Under any other limit, Spark measures every column of a batch after each row.
        "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
        "spark.sql.shuffle.partitions": str(os.cpu_count() or 1),
        **(config or {}),
    }
    builder = SparkSession.builder.master(master).config(map={**settings})
    with warnings.catch_warnings():
        # A local Connect server starts with its settings, and is then sent them again.
        warnings.filterwarnings("ignore", "Failed to set .*CANNOT_MODIFY")
        return builder.getOrCreate()
