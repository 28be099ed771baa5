"""One Spark for all these tests, whose two executors are processes of their own."""

import pytest


def pytest_ignore_collect(config):
    """Without `-m spark`, import nothing that needs PySpark or Java."""
    return config.getoption("markexpr") == "not spark" or None


@pytest.fixture(scope="session")
def spark():
    import tidyverbs.spark as tvs
    from tests.spark.tables import CONFIG

    session = tvs.local_session("local-cluster[2,1,1024]", config=CONFIG)
    yield session
    session.stop()


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """Cut even a small partition into several chunks."""
    monkeypatch.setattr("tidyverbs.spark.engine.chunks.CHUNK_BYTES", 3_000)
