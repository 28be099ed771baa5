"""What all the Spark verbs keep to."""

import doctest
import gc
import inspect
import os
import signal
import subprocess
import sys
import threading
import time

import polars as pl
import pyarrow as pa
import pytest
from polars.exceptions import ColumnNotFoundError
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors
from pyspark.sql.functions import col

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import (
    ZONE,
    assert_same,
    classic_env,
    panel,
    to_polars,
    to_spark,
    wait_until,
)
from tidyverbs.spark.engine.chunks import chunks
from tidyverbs.spark.engine.requirements import require_java
from tidyverbs.spark.engine.schemas import polars_zone

pytestmark = pytest.mark.spark


def chain(verbs, frame, key, time, x, y):
    """Every verb that keeps the columns of its frame, from `tv` or from `tvs`."""
    prototypes = pl.DataFrame({x: [-1.0, 1.0], "side": ["l", "r"]}).pipe(
        tv.with_lambda_radii, x, label="side"
    )
    frame = verbs.rce_classify(frame, prototypes)
    frame = verbs.feed_forward(frame, tv.network_weights((1, 1), [1, 0]), x)
    frame = verbs.moving_average(frame, y, window=2, by=key, order_by=time)
    frame = verbs.residualize(frame, y, on=x, factors=key)
    return verbs.eom_filter(frame, time, by=key)


@pytest.mark.parametrize("name", [name for name in tvs.__all__ if name in tv.__all__])
def test_arguments_and_defaults_are_those_of_the_polars_verb(name):
    def arguments(verb):
        parameters = inspect.signature(verb).parameters.values()
        return [
            (each.name, each.kind, each.default)
            for each in parameters
            if each.name != "lateness"
        ]

    assert arguments(getattr(tvs, name)) == arguments(getattr(tv, name))


@pytest.mark.parametrize("name", tvs.__all__)
def test_the_examples_give_what_they_show(spark, name):
    names = {"tv": tv, "tvs": tvs, "pl": pl, "spark": spark}
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(tvs, name), globs=names):
        runner.run(test)
    assert runner.tries
    assert not runner.failures


def test_names_are_literal(spark):
    rows = panel().select("id", "key", "time", "z", "y", "x", "v")
    odd = ["id", "*", "a.b", "^a.*$", "`q` 长", "group", "GROUP"]
    frame = to_spark(spark, rows).toDF(*odd)
    rows.columns = odd
    ours = chain(tvs, frame, *odd[1:5])
    ours = ours.transform(tvs.for_each_group, lambda group: group, by="*")
    expected = chain(tv, rows, *odd[1:5])
    assert ours.columns == expected.columns
    expected.columns = plain = ["id", *(f"c{i}" for i in range(1, expected.width))]
    assert_same(ours.toDF(*plain), expected)


def test_a_name_may_be_empty(spark):
    frame = spark.range(6).selectExpr("id % 2 * 1d", "id", "id * id").toDF("", "x", "y")
    counts = frame.transform(tvs.for_each_group, lambda g: g.select(pl.len()), by="")
    assert counts.columns == ["", "len"]
    assert sorted(map(tuple, counts.collect())) == [(0, 3), (1, 3)]
    pairs = frame.transform(tvs.partial_corr, ["x", "y"], by="").collect()
    assert sorted((row[""], row.n) for row in pairs) == [(0, 3), (1, 3)]

    train = pl.DataFrame({"": [0.0, 1.0], "parity": ["even", "odd"]})
    prototypes = train.pipe(tv.with_lambda_radii, "", label="parity")
    stored = spark.createDataFrame(prototypes.to_arrow()).toDF(*prototypes.columns)
    classes = frame.transform(tvs.rce_classify, stored).collect()
    assert [row.rce_class for row in classes] == ["even", "odd"] * 3


def test_an_empty_table_gives_what_it_gives_in_polars(spark):
    rows, frame = panel().clear(), to_spark(spark, panel(), 1).where("z > 99")
    names = "key", "time", "z", "y"
    assert_same(chain(tvs, frame, *names), chain(tv, rows, *names))
    pairs = frame.transform(tvs.partial_corr, ["x", "y", "z"])
    assert_same(pairs, rows.pipe(tv.partial_corr, ["x", "y", "z"]), order=["x", "y"])
    with pytest.raises(ValueError, match="fit_logistic: `frame` has no rows"):
        frame.transform(tvs.fit_logistic, "x", label="key")


def test_other_columns_come_back_untouched(spark):
    frame = spark.range(3).selectExpr(
        "id",
        "cast(id / 3 as decimal(38, 18)) amount",
        "map('k', id) tags",
        "named_struct('at', timestamp'2024-03-10 12:00', 'all', array(id)) nested",
        "timestamp_ntz'2024-03-10 02:30' naive",
        "interval 1 day span",
        "cast('x' as binary) bytes",
        "null nothing",
        "if(id = 0, null, array(named_struct('never null', id), null)) structs",
        "if(id = 0, null, parse_json('[1]')) variant",
    )
    vectors = [(i, Vectors.dense(i) if i else None) for i in range(3)]
    frame = frame.join(spark.createDataFrame(vectors, ["id", "vector"]), "id").sort(
        "id"
    )
    means = frame.transform(tvs.moving_average, "amount", window=1, order_by="id")
    assert means.drop("amount_ma1").schema == frame.schema
    again = means.transform(tvs.for_each_group, lambda group: group, by="id")
    assert again.dtypes == means.dtypes
    assert str(again.drop("amount_ma1").sort("id").collect()) == str(frame.collect())


def test_an_empty_array_of_no_type_comes_back(spark):
    frame = spark.range(1).selectExpr("id", "1 x", "array() none")
    means = frame.transform(tvs.moving_average, "x", window=1, order_by="id")
    assert means.collect() == [(0, 1, [], 1.0)]


def test_mllib_still_works_in_the_session(spark):
    """Its models hold their session, which must stay one that Java can serialize."""
    rows = [(Vectors.dense(x), x, x // 2) for x in range(4)]
    rows = spark.createDataFrame(rows, ["features", "x", "label"])
    assert rows.transform(tvs.partial_corr, ["x", "label"]).first().n == 4
    scored = LogisticRegression(maxIter=2).fit(rows).transform(rows)
    assert [row.prediction for row in scored.collect()] == [0, 0, 1, 1]


def test_a_worker_does_not_search_its_modules_for_garbage_after_each_task(spark):
    def look(group):
        return pl.DataFrame({"seen": any(o is vars(pl) for o in gc.get_objects())})

    # Of so many tasks, some are not the first in their workers.
    frame = spark.range(1).transform(tvs.for_each_group, look, by="id")
    assert not all(frame.first().seen for _ in range(10))


def test_a_worker_takes_as_many_threads_as_its_task_has_cores(spark):
    def look(group):
        return pl.DataFrame({"threads": pl.thread_pool_size()})

    seen = to_polars(spark.range(9).transform(tvs.for_each_group, look, by="id"))
    assert set(seen["threads"]) == {1}


def has_ended(process):
    try:
        os.kill(process, 0)  # sends nothing
    except ProcessLookupError:
        return True
    return False


@pytest.fixture(params=["script", "notebook"])
def sigint_handler(request, spark):
    """A notebook puts Python's own handler in the place of PySpark's."""
    before = signal.getsignal(signal.SIGINT)
    if request.param == "notebook":
        signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("sigint_handler")
def test_ctrl_c_cancels_the_job_and_the_session_goes_on(spark, tmp_path):
    begun, released = tmp_path / "begun", tmp_path / "released"

    def stall(batches):
        begun.write_text(str(os.getpid()))
        while not released.exists():
            time.sleep(0.1)
        yield from batches

    def press():
        wait_until(lambda: begun.exists() and begun.read_text())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    rows = spark.range(9, numPartitions=1).selectExpr("id x", "id * id y")
    threading.Thread(target=press, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            tvs.partial_corr(rows.mapInArrow(stall, rows.schema), ["x", "y"])
        wait_until(lambda: has_ended(int(begun.read_text())))
    finally:
        released.touch()
    assert rows.transform(tvs.partial_corr, ["x", "y"]).first().n == 9


def test_chunks_are_bounded_and_never_cut_a_group():
    numbers = [-5] * 3 + [0] * 9 + [1, 2, 3, 4] + [7] * 2
    batches = pa.table({"group": numbers}).to_batches(2)

    def sizes(**options):
        return [len(chunk) for chunk in chunks(batches, 32, **options)]

    assert sizes(grouped=False) == [4, 4, 4, 4, 2]
    assert sizes(grouped=False, made=1) == [2] * 9
    assert sizes(grouped=True) == [12, 4, 2]


@pytest.mark.parametrize(
    ("columns", "options", "error", "message"),
    [
        (["id x"], {"columns": "X"}, ColumnNotFoundError, '"X", which isn\'t'),
        (["id x", "id X_RESID"], {}, ValueError, "could not tell the columns"),
        (["id x", "id x"], {}, ValueError, '2 columns called "x"'),
        (["id x", "map(1, 2) m"], {"by": "m"}, TypeError, "cannot group by m:map"),
        (["id x", "interval 1 year i"], {}, TypeError, '"i" is interval year'),
    ],
)
def test_what_spark_cannot_do_is_refused_at_the_call(
    spark, columns, options, error, message
):
    frame = spark.range(3).selectExpr(*columns)
    with pytest.raises(error, match=f"residualize: .*{message}"):
        frame.transform(tvs.residualize, **{"columns": "x", **options})


@pytest.mark.parametrize("name", sorted({*tvs.__all__} - {"local_session"}))
def test_a_spark_column_is_refused_by_name(spark, name):
    verb, frame = getattr(tvs, name), spark.range(3)
    _, second, *others = inspect.signature(verb).parameters
    with pytest.raises(TypeError, match=f"{name}: `{second}` cannot take a Spark Col"):
        verb(frame, frame.id)
    with pytest.raises(TypeError, match=f"`{others[0]}` cannot take a Spark Column"):
        verb(frame, "id", **{others[0]: ["id", col("id")]})


def test_a_polars_frame_is_sent_to_the_polars_verbs():
    with pytest.raises(TypeError, match="must be a Spark DataFrame, not polars"):
        tvs.residualize(panel(), "x")


def test_a_zone_that_polars_lacks_is_refused_only_where_it_matters(spark):
    frame = to_spark(spark, panel())
    spark.conf.set("spark.sql.session.timeZone", "GMT+5:30")
    try:
        with pytest.raises(ValueError, match=r'"time" is in the time zone "GMT\+5:30"'):
            frame.transform(tvs.eom_filter, "time", rule="calendar")
        options = {"columns": "y", "window": 2, "order_by": "id"}
        ours = frame.transform(tvs.moving_average, **options)
        assert_same(ours, panel().pipe(tv.moving_average, **options))
    finally:
        spark.conf.set("spark.sql.session.timeZone", ZONE)


@pytest.mark.parametrize(
    ("spelling", "zone"),
    [("Z", "UTC"), ("GMT+00:00", "UTC"), ("UTC+1", "Etc/GMT-1"), ("-08", "Etc/GMT+8")],
)
def test_sparks_spellings_of_an_offset_are_understood(spelling, zone):
    assert polars_zone(spelling) == zone


def test_only_a_local_session_needs_java(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import tidyverbs.spark as tvs\n"
        "print(tvs.moving_average.__name__)\n"
        "tvs.local_session()\n"
    )
    env = classic_env(JAVA_HOME="nowhere", PATH="")
    run = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=env
    )
    assert run.stdout == "moving_average\n"
    assert "RuntimeError: local_session needs" in run.stderr.splitlines()[-1]


def test_a_missing_pyspark_is_named():
    code = "import sys; sys.modules['pyspark'] = None; import tidyverbs.spark"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: tidyverbs.spark needs PySpark" in run.stderr


def test_a_java_that_is_missing_or_too_old_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(RuntimeError, match="there is none in JAVA_HOME"):
        require_java()
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'openjdk version \"11.0.2\" 2019-01-15' >&2")
    java.chmod(0o755)
    with pytest.raises(RuntimeError, match=r"17 or later, but there is Java 11\.0\.2"):
        require_java()
