import polars as pl
import polars.selectors as cs
import pytest
from pyspark.errors import PythonException

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import assert_same, panel, to_spark

pytestmark = pytest.mark.spark


@pytest.mark.parametrize(
    "options",
    [
        {"columns": cs.float(), "window": [3, "2d"], "by": "key", "min_samples": 2},
        {"columns": "y", "window": 3, "center": True, "name": "y"},
        {"columns": "y", "window": 2, "by": ["key", "sign"]},
    ],
    ids=["rows and days over a change of clocks", "one series", "NaN, null, -0 keys"],
)
def test_means_equal_those_of_polars(spark, options):
    signs = pl.Series([0.0, -0.0, None, float("nan"), 1.0] * 120)
    rows = panel().with_columns(sign=signs)
    ours = to_spark(spark, rows).transform(
        tvs.moving_average, order_by="time", **options
    )
    assert_same(ours, rows.pipe(tv.moving_average, order_by="time", **options))


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("moving_average", {"half_life": "2d", "prefix": "p_"}),
        (
            "moving_stats",
            {"stats": ["std", "max"], "window": [5, "9d"], "closed": "left"},
        ),
        ("moving_regression", {"on": ["x", "z"], "window": 30, "min_samples": 9}),
    ],
)
def test_the_other_windows_equal_those_of_polars(spark, verb, options):
    options = {"by": "key", "order_by": "time", **options}
    ours = getattr(tvs, verb)(to_spark(spark, panel()), "y", **options)
    assert_same(ours, getattr(tv, verb)(panel(), "y", **options))


def test_text_is_ordered_as_times_and_weights_may_be_an_iterator(spark):
    times = ["2024-01-01T09:00+05:00", "2024-01-01T05:00Z", "2024-01-01T01:00-05:00"]
    rows = to_spark(spark, pl.DataFrame({"time": times, "y": [4, 8, 16]}))
    means = rows.transform(
        tvs.moving_average, "y", window=2, order_by="time", weights=iter([1, 3])
    )
    assert [row.y_ma2 for row in means.sort("y").collect()] == [None, 7, 14]


def test_order_by_is_required(spark):
    with pytest.raises(ValueError, match="moving_average: `order_by` is required"):
        to_spark(spark, panel()).transform(tvs.moving_average, "y", window=2)


def test_bad_data_fail_in_the_verbs_words_with_no_false_row_number(spark):
    rows = to_spark(spark, pl.DataFrame({"day": [1, None], "y": [1, 2]}))
    means = rows.transform(tvs.moving_average, "y", window=2, order_by="day")
    with pytest.raises(PythonException, match='"day" is missing in some row'):
        means.collect()
