"""Verbs that read a table more than once."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from pyspark.errors import PySparkException

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import assert_same, panel, to_spark
from tidyverbs.spark.engine.source import Source

pytestmark = pytest.mark.spark
CHANGED = "`frame` gave other rows when it was read again"


def drawn(spark, noise=1.0):
    """Give a frame whose `y` differs by about `noise` each time that it is read."""

    def draw(batches):
        for batch in batches:
            ids = batch["id"].to_numpy()
            y = ids + noise * np.random.default_rng().normal(size=len(ids))
            rows = pl.DataFrame({"x": ids % 7, "y": y})
            yield from rows.to_arrow().to_batches()

    return spark.range(50, numPartitions=1).mapInArrow(draw, "x long, y double")


def test_a_frame_that_changes_between_passes_is_refused(spark):
    with pytest.raises(PySparkException, match=f"residualize: {CHANGED}"):
        drawn(spark).transform(tvs.residualize, "y").first()
    source = Source("twice", drawn(spark))
    source.reduce(["y"], len, max)
    with pytest.raises(ValueError, match=f"twice: {CHANGED}"):
        source.reduce(["x", "y"], len, max)


def test_persisting_such_a_frame_makes_it_fit(spark):
    rows = drawn(spark).persist()
    left = pl.DataFrame(rows.transform(tvs.residualize, "y").toArrow())
    rows.unpersist()
    assert left["y_resid"].to_list() == pytest.approx(left["y"] - left["y"].mean())


def test_last_digits_may_change_as_those_of_sparks_sums_do(spark):
    left = drawn(spark, 1e-13).transform(tvs.residualize, "y").sort("y").first()
    assert left.y_resid == pytest.approx(-24.5)


@pytest.mark.parametrize("by", [None, pl.lit("one series")])
def test_a_file_that_is_rewritten_after_the_call_is_refused(spark, tmp_path, by):
    file = tmp_path / "days.csv"
    file.write_text("20240130\n20240131\n20240201\n")
    ends = spark.read.csv(str(file), "day int").transform(tvs.eom_filter, "day", by=by)
    file.write_text("20240129\n20240130\n20240201\n")
    with pytest.raises(PySparkException, match=f"eom_filter: {CHANGED}"):
        ends.collect()


def test_wide_summaries_are_merged_in_a_tree(spark, monkeypatch):
    monkeypatch.setattr("tidyverbs.spark.engine.passes.MAX_FLAT_COLUMNS", 1)
    monkeypatch.setattr("tidyverbs.spark.engine.reduction.BRANCHES", 2)
    ours = to_spark(spark, panel()).transform(tvs.partial_corr, ["x", "y"], on="z")
    assert_same(ours, panel().pipe(tv.partial_corr, ["x", "y"], on="z"), order="x")


def test_blocks_are_prepared_once_and_come_back_whole(spark, monkeypatch):
    monkeypatch.setattr("tidyverbs.spark.engine.reduction.PIECE_BYTES", 50)

    def prepare(data):
        return data["id"].to_list(), np.random.default_rng().random()

    source = Source("blocks", spark.range(900, numPartitions=2))
    with source.blocks(["id"], prepare) as blocks:
        first, second = (blocks.reduce(lambda b: [b], list.__add__) for _ in range(2))
    assert first == second
    assert [i for ids, _ in first for i in ids] == list(range(900))


@pytest.mark.parametrize("cell", ["NA", "2,5"])
def test_a_selector_that_skips_numbers_read_as_text_is_refused(spark, cell):
    rows = spark.range(9, numPartitions=2).selectExpr(
        "id t", "id x", "'A' name", f"if(id = 8, '{cell}', string(id)) amount"
    )
    with pytest.raises(TypeError, match=f"would skip \"amount\".*'{cell}'"):
        rows.transform(tvs.moving_average, cs.numeric(), window=2, order_by="t")
    with pytest.raises(TypeError, match=r'partial_corr: .*would skip "amount"'):
        rows.transform(tvs.partial_corr, cs.numeric())


def test_text_is_judged_by_the_whole_column_and_not_by_a_partition(spark):
    rows = spark.range(9, numPartitions=3).selectExpr(
        "id t", "id x", "if(id < 2, string(id), 'none') code"
    )
    means = rows.transform(tvs.moving_average, cs.numeric(), window=2, order_by="t")
    assert means.columns == ["t", "x", "code", "x_ma2"]
