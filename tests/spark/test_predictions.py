import polars as pl
import polars.selectors as cs
import pytest

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import assert_same, panel, to_spark
from tidyverbs.rce.engine.index import PrototypeIndex

pytestmark = pytest.mark.spark


def labelled():
    label = pl.when(pl.col("z") > 0).then(pl.lit("up")).otherwise(pl.lit("down"))
    return panel(80, seed=1).fill_nan(None).drop_nulls("y").with_columns(label=label)


def test_rows_are_classified_as_in_polars(spark):
    rows = panel()
    prototypes = labelled().pipe(tv.with_lambda_radii, ["y", "x"], label="label")
    options = {"rule": "exclusive", "prefix": "p_"}
    expected = rows.pipe(tv.rce_classify, prototypes, **options)
    assert expected["p_rce_status"].n_unique() == 4

    ours = to_spark(spark, rows).transform(tvs.rce_classify, prototypes, **options)
    assert_same(ours, expected)
    stored = to_spark(spark, prototypes)
    assert_same(
        to_spark(spark, rows).transform(tvs.rce_classify, stored, **options), expected
    )


def test_tuned_prototypes_keep_their_rule_and_scales_in_a_spark_table(spark):
    train = panel(200, seed=1).with_columns(up=pl.col("z") > 0)
    tuned = train.pipe(tv.tune_prototypes, ["z", "x"], label="up", max_error=0.1)
    expected = panel().pipe(tv.rce_classify, tuned)
    assert expected["rce_margin"].n_unique() > 10
    stored = to_spark(spark, tuned)
    assert_same(to_spark(spark, panel()).transform(tvs.rce_classify, stored), expected)


def test_a_worker_builds_the_index_once_for_all_its_tasks(spark, monkeypatch, tmp_path):
    log = tmp_path / "builders"
    note = f"import os\nwith open({str(log)!r}, 'a') as f: print(os.getpid(), file=f)"

    class Witness:
        """Notes each process that unpickles the model, and so builds its index."""

        def __reduce__(self):
            return exec, (note, {})

    def witnessed(prototypes):
        model = PrototypeIndex(prototypes)
        model.witness = Witness()
        return model

    monkeypatch.setattr("tidyverbs.spark.predictions.PrototypeIndex", witnessed)
    prototypes = labelled().pipe(tv.with_lambda_radii, ["y", "x"], label="label")
    rows = to_spark(spark, panel(), partitions=16)
    assert len(rows.transform(tvs.rce_classify, prototypes).collect()) == 600

    builders = log.read_text().split()
    assert len(builders) == len(set(builders)) < 16


def test_a_network_gives_the_same_probabilities_and_a_class_that_spark_can_hold(spark):
    rows = panel()
    classes = pl.Series([3, 200, 7], dtype=pl.UInt8)
    weights = tv.network_weights(
        (2, 2, 3), [i / 9 - 1 for i in range(15)], classes=classes
    )
    features = cs.by_name("y", "z")
    ours = to_spark(spark, rows).transform(tvs.feed_forward, weights.lazy(), features)
    expected = rows.pipe(tv.feed_forward, weights, features)
    assert_same(ours, expected.cast({"predicted_class": pl.Int16}))


def test_classes_that_differ_by_case_alone_are_refused(spark):
    weights = tv.network_weights((1, 1), [1, 0], features=["z"], classes=["a", "A"])
    with pytest.raises(ValueError, match='"probability_a" and "probability_A"'):
        to_spark(spark, panel()).transform(tvs.feed_forward, weights)
