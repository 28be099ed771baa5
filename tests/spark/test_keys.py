"""Keys, factors and labels that are more than a plain column."""

import polars as pl
import polars.selectors as cs
import pytest

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import assert_same, panel, to_spark

pytestmark = pytest.mark.spark


def spellings():
    """Give a panel whose `key` is spelt in many ways, and `same`, spelt in one."""
    keys = pl.Series(["a", "A", "á", "b", "B", None] * 20)
    return panel(120).with_columns(
        key=keys, same=keys.replace({"a": "A", "á": "A", "b": "B"})
    )


def collated(spark, key="key collate UNICODE_CI_AI"):
    rows = to_spark(spark, spellings(), 2)
    return rows.selectExpr(*(f"{key} key" if n == "key" else n for n in rows.columns))


def rows_of(frame):
    """Read through Arrow, as Spark 4.0.0's `collect` gives no rows of collated text."""
    return set(pl.DataFrame(frame.toArrow()).rows())


@pytest.mark.parametrize(
    ("verb", "subject", "role", "options"),
    [
        ("moving_average", "y", "by", {"window": 2, "order_by": "time"}),
        ("eom_filter", "time", "by", {"keep_unfinished": True}),
        ("residualize", "y", "factors", {"on": "z"}),
    ],
)
def test_keys_follow_their_collation_and_keep_their_spelling(
    spark, verb, subject, role, options
):
    ours = getattr(tvs, verb)(collated(spark), subject, **{role: "key"}, **options)
    expected = getattr(tv, verb)(spellings(), subject, **{role: "same"}, **options)
    assert_same(ours, expected)
    assert dict(ours.dtypes)["key"] == "string collate UNICODE_CI_AI"


def test_a_group_is_named_by_one_spelling_and_its_rows_keep_theirs(spark):
    def chain(rows):
        return rows.select(spelt=pl.col("key").unique().sort().str.join())

    ours = collated(spark).transform(tvs.for_each_group, chain, by="key")
    assert rows_of(ours) == {("A", "Aaá"), ("B", "Bb"), (None, "")}


def test_a_collation_counts_inside_a_struct(spark):
    rows = collated(spark, "named_struct('k', key collate UNICODE_CI_AI)")
    ours = rows.transform(tvs.partial_corr, ["y", "z"], by="key")
    expected = spellings().pipe(tv.partial_corr, ["y", "z"], by="same")
    assert rows_of(ours.select("key.k", "n")) == set(
        expected.select("same", "n").rows()
    )


def test_labels_follow_their_collation(spark):
    rows, options = collated(spark).where("key is not null"), {"epochs": 2}
    fit = rows.transform(tvs.fit_logistic, "z", label="key", **options)
    known = spellings().drop_nulls("same")
    expected = known.pipe(tv.fit_logistic, "z", label="same", **options)
    ours = pl.DataFrame(fit.toArrow())
    assert_same(tv.feed_forward(known, ours), tv.feed_forward(known, expected))


@pytest.mark.parametrize(
    ("verb", "subject", "options"),
    [
        (
            "moving_average",
            "y",
            {
                "window": 2,
                "by": [pl.col("time").dt.month(), "key"],
                "order_by": -cs.last(),
            },
        ),
        ("residualize", "y", {"on": pl.col("z") ** 2, "factors": pl.col("z") > 0}),
        ("partial_corr", ["y", "z"], {"by": pl.col("time").dt.year()}),
    ],
)
def test_columns_that_are_only_read_may_be_expressions(spark, verb, subject, options):
    rows = panel(200).drop("v").with_columns(rank=pl.col("z").rank())
    ours = getattr(tvs, verb)(to_spark(spark, rows, 2), subject, **options)
    expected = getattr(tv, verb)(rows, subject, **options)
    assert_same(ours, expected, order=expected.columns[0])


def test_an_expression_names_the_groups_of_a_chain(spark):
    odd = (pl.col("id") % 2).alias("odd")
    sums = spark.range(5).transform(tvs.for_each_group, lambda g: g.sum(), by=odd)
    assert sorted(map(tuple, sums.collect())) == [(0, 6), (1, 4)]


def test_an_expression_that_looks_at_other_rows_is_refused(spark):
    with pytest.raises(ValueError, match="must treat each row alone"):
        spark.range(3).transform(
            tvs.moving_average, "id", window=2, order_by=pl.col("id").rank()
        )
