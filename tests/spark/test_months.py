import datetime as dt

import polars as pl
import pytest

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import assert_same, panel, to_spark

pytestmark = pytest.mark.spark


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rule": "calendar", "every": "1q", "period": "quarter"},
        {"by": "key", "every": "1w", "keep_unfinished": "ended", "period": "week"},
        {"by": "key", "keep_unfinished": True},
    ],
    ids=str,
)
def test_month_ends_are_those_of_polars_in_the_sessions_zone(spark, options):
    rows = panel().with_columns(time=pl.when(pl.col("z") < 2).then("time"))
    ours = to_spark(spark, rows).transform(tvs.eom_filter, "time", **options)
    assert_same(ours, rows.pipe(tv.eom_filter, "time", **options))


@pytest.mark.parametrize("count", [5, 200])
def test_a_column_of_dates_is_filtered_without_python(spark, count, capsys):
    days = pl.Series(range(-100, count - 100)).cast(pl.Date).extend_constant(None, 1)
    rows = pl.DataFrame({"a.b": days}).with_columns(id=pl.int_range(pl.len()))
    ours = to_spark(spark, rows).transform(tvs.eom_filter, "a.b")
    expected = rows.pipe(tv.eom_filter, "a.b")
    assert len(expected) == {5: 0, 200: 7}[count]
    assert_same(ours, expected)
    ours.explain()
    assert "MapInArrow" not in capsys.readouterr().out


def test_a_persisted_table_gives_the_same_month_ends(spark):
    frame = to_spark(spark, panel()).persist()
    ours = frame.transform(tvs.eom_filter, "time", by="key")
    assert_same(ours, panel().pipe(tv.eom_filter, "time", by="key"))
    frame.unpersist()


def test_whether_a_series_is_finished_depends_on_rows_far_from_it(spark):
    series = {
        "goes on": [20240328, 20240401, 20240829],
        "stops with the others": [20240327, 20240328],
        "stops early": [20240326, 20240327],
        "closed at weekends": [20241127, 20241128],
        "on Tuesdays": [20240903, 20241105, 20241112, 20241119, 20241126],
        "monthly": [20240805, 20240905, 20241005],
        "open at weekends": [20241102, 20241103, *range(20241104, 20241109), 20241128],
    }
    rows = [(name, day) for name, days in series.items() for day in days]
    rows = pl.DataFrame(rows, ["name", "date"], orient="row")
    holidays = iter([dt.date(2024, 11, 29)])
    ends = to_spark(spark, rows, partitions=1).transform(
        tvs.eom_filter, "date", by="name", holidays=holidays
    )
    assert sorted(map(tuple, ends.collect())) == [
        ("closed at weekends", 20241128),
        ("goes on", 20240328),
        ("goes on", 20240401),
        ("goes on", 20240829),
        *(("monthly", day) for day in series["monthly"]),
        ("on Tuesdays", 20240903),
        ("on Tuesdays", 20241126),
        ("stops with the others", 20240328),
    ]


def test_a_forgotten_by_is_an_error_at_the_call(spark):
    days = [20210528, 20210528, 20210531, 20210601, 20210601]
    rows = to_spark(spark, pl.DataFrame({"date": days}))
    with pytest.raises(ValueError, match=r"2021-05-31.*1 against 2.*`by=\[\]`"):
        rows.transform(tvs.eom_filter, "date")
    assert rows.transform(tvs.eom_filter, "date", by=[]).collect() == [(20210531,)]


def test_text_that_is_no_date_is_a_value_error_at_the_call(spark):
    rows = to_spark(spark, pl.DataFrame({"date": ["2024-01-31", "31/01/2024"]}))
    with pytest.raises(ValueError, match='eom_filter: `date` "date" has "31/01/2024"'):
        rows.transform(tvs.eom_filter, "date")
