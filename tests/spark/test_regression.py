import numpy as np
import polars as pl
import pytest

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import assert_same, panel, to_spark

pytestmark = pytest.mark.spark


def firms():
    """A panel with a factor of many levels, one nested in it, and weights of 0."""
    rng = np.random.default_rng(2)
    firm = rng.integers(130, size=600)
    return panel().with_columns(
        firm=firm,
        sector=pl.Series(firm % 4.0).scatter([5, 6], [None, float("nan")]),
        twice=2 * pl.col("z"),
        w=pl.Series(rng.integers(4, size=600)).scatter(7, None),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"by": "key", "factors": "sector", "weights": "w"},
        {"weights": "w", "intercept": False},
        {"factors": ["key", "sector"], "intercept": False},
        {"factors": ["key", "firm", "sector"], "weights": "w"},
    ],
    ids=["by group", "no factor", "few levels", "many levels"],
)
def test_residuals_equal_those_of_polars(spark, options):
    rows, options = firms(), {"on": ["x", "z", "twice"], **options}
    ours = to_spark(spark, rows).transform(tvs.residualize, ["y", "v"], **options)
    assert_same(ours, rows.pipe(tv.residualize, ["y", "v"], **options), tolerance=1e-7)


def test_a_row_of_no_weight_gets_null_unless_its_levels_were_fitted(spark):
    rows = pl.DataFrame(
        {
            "id": range(9),
            "a": [*"ppqq", *"pqpAz"],
            "b": [*"rrss", *"rssrr"],
            "y": [1, 3, 10, 14, 5, 5, 5, 5, 5],
            "w": [1, 1, 1, 1, 0, 0, 0, 0, 0],
        }
    )
    options = {"factors": ["a", "b"], "weights": "w"}
    ours = to_spark(spark, rows).transform(tvs.residualize, "y", **options)
    expected = [-1.0, 1, -2, 2, 3, -7, None, None, None]
    assert_same(ours, rows.with_columns(y_resid=pl.Series(expected, strict=False)))


@pytest.mark.parametrize(
    "options",
    [
        {"by": "key", "method": "spearman"},
        {"factors": "sector", "confidence": 0.9},
        {"factors": ["firm", "key"], "given_others": True},
    ],
    ids=["by group", "pairs that lack different rows", "many levels"],
)
def test_correlations_equal_those_of_polars(spark, options):
    rows = firms().with_columns(u=pl.col("w").fill_null(0).sqrt())
    options = {"columns": ["y", "x", "v", "u"], "on": ["z", "twice"], **options}
    ours = to_spark(spark, rows).transform(tvs.partial_corr, **options)
    expected = rows.pipe(tv.partial_corr, **options)
    assert_same(ours, expected, order=pl.selectors.string(), tolerance=1e-7)


@pytest.mark.parametrize("factors", [[], ["side"]], ids=["alone", "with a factor"])
def test_a_tolerance_drops_a_total_that_was_rounded(spark, factors):
    a, b, y, v = np.random.default_rng(0).normal(size=(4, 60))
    controls = pl.DataFrame({"a": a, "b": b, "total": a + b}).cast(pl.Float32)
    rows = controls.cast(pl.Float64).with_columns(
        id=np.arange(60), y=y, v=v, side=a > 0
    )
    frame, options = to_spark(spark, rows), {"on": controls.columns, "factors": factors}
    options["tolerance"] = 1e-7

    design = rows.select("a", "b", *factors, one=1).to_numpy().astype(float)
    left = y - design @ np.linalg.lstsq(design, y)[0]
    ours = frame.transform(tvs.residualize, "y", **options)
    assert_same(ours, rows.with_columns(y_resid=left))
    pair = frame.transform(tvs.partial_corr, ["y", "v"], **options).first()
    assert pair.df == 60 - design.shape[1] - 1


def test_a_key_that_is_named_like_a_result_gets_a_prefix(spark):
    rows, options = panel().rename({"key": "n"}), {"columns": ["x", "y"], "by": "n"}
    ours = to_spark(spark, rows).transform(tvs.partial_corr, **options)
    assert_same(ours, rows.pipe(tv.partial_corr, **options), order="by_n")


def test_ranks_of_a_whole_table_are_refused(spark):
    rows = to_spark(spark, panel())
    with pytest.raises(ValueError, match='"spearman" needs `by`'):
        rows.transform(tvs.partial_corr, ["x", "y"], method="spearman")


def test_two_factors_of_very_many_levels_are_refused(spark, monkeypatch):
    monkeypatch.setattr("tidyverbs.spark.engine.chunks.CHUNK_BYTES", 10**6)
    rows = spark.range(2_100, numPartitions=1).selectExpr("id y", "id a", "-id b")
    with pytest.raises(ValueError, match='"b" take the fit past 2,000 columns'):
        rows.transform(tvs.residualize, "y", factors=["a", "b"])


@pytest.mark.parametrize("factor", ["sector", "firm"])
def test_an_infinity_is_refused_and_not_absorbed(spark, factor):
    rows = firms().with_columns(z=pl.col("z").replace(firms()["z"][0], np.inf))
    with pytest.raises(ValueError, match='residualize: "z" holds an infinity'):
        to_spark(spark, rows).transform(tvs.residualize, "z", factors=factor)
