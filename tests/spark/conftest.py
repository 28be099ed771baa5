"""One Spark for all these tests.

Spark's own variables choose the kind of session. `SPARK_API_MODE=connect` puts a local
Connect server in between, and `SPARK_REMOTE` names a server that runs on this machine.
"""

import os

import pytest


def pytest_ignore_collect(config):
    """Without `-m spark`, import nothing that needs PySpark or Java."""
    return config.getoption("markexpr") == "not spark" or None


@pytest.fixture(scope="session")
def spark():
    from pyspark.sql import SparkSession

    import tidyverbs.spark as tvs
    from tests.spark.tables import CONFIG, SQL_CONFIG

    if "SPARK_REMOTE" in os.environ:
        session = SparkSession.builder.config(map=SQL_CONFIG).getOrCreate()
    else:
        session = tvs.local_session("local[2]", config=CONFIG)
    yield session
    session.stop()


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """Cut even a small partition into several chunks."""
    monkeypatch.setattr("tidyverbs.spark.engine.chunks.CHUNK_BYTES", 3_000)
