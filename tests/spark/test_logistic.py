import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tidyverbs as tv
import tidyverbs.spark as tvs
from tests.spark.tables import assert_same, panel, to_spark

pytestmark = pytest.mark.spark


def assert_same_fit(fit, expected):
    fit = pl.DataFrame(fit.toArrow())
    assert_frame_equal(fit.drop("history"), expected.drop("history"), rel_tol=1e-7)
    assert_frame_equal(tv.loss_by_epoch(fit), tv.loss_by_epoch(expected), rel_tol=1e-7)


@pytest.mark.parametrize(
    ("label", "options"),
    [
        (pl.col("y").fill_null(0) > 0, {"features": ["x", "z"], "tolerance": 1e-4}),
        (
            pl.when(pl.col("z") > 2)
            .then(pl.lit("a rare one"))
            .otherwise(pl.col("key").str.to_lowercase())
            .fill_null("?"),
            {"features": "z", "scale": False, "l2": 0.1, "epochs": 3},
        ),
        (pl.col("z") > 0, {"features": "x", "learning_rate": 0.1, "epochs": 3}),
    ],
    ids=["two classes", "classes that some partitions lack", "a fixed rate"],
)
def test_every_step_is_that_of_polars(spark, label, options):
    rows = panel().with_columns(label=label)
    frame = to_spark(spark, rows, partitions=2)
    fit = frame.transform(tvs.fit_logistic, label="label", **options)
    expected = rows.pipe(tv.fit_logistic, label="label", **options)

    assert_same_fit(fit, expected)
    assert len(tv.loss_by_epoch(pl.DataFrame(fit.toArrow()))) >= 3
    predicted = frame.transform(tvs.feed_forward, fit)
    assert_same(predicted, rows.pipe(tv.feed_forward, expected), tolerance=1e-6)


def test_separated_classes_get_firths_estimates(spark):
    rows = pl.DataFrame({"x": [0] * 5 + [1] * 2, "y": [0, 0, 0, 1, 1, 1, 1]})
    with pytest.warns(UserWarning, match='separated by "x".*Firth'):
        fit = to_spark(spark, rows, 2).transform(tvs.fit_logistic, "x", label="y")
    assert fit.first().estimate == pytest.approx(math.log(2.5 / 0.5 * 3.5 / 2.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "y"}, '`features` must be finite, but "y" is .* in some row'),
        ({"label": "key"}, '`label` "key" is missing in some row'),
        ({"batch_size": 10}, "`batch_size` must be None on Spark"),
        ({"validation": 0.1}, "`validation` draws rows by their order"),
    ],
)
def test_what_cannot_be_fitted_is_a_value_error(spark, options, message):
    rows = to_spark(spark, panel().with_columns(up=pl.col("x") > 1e6))
    with pytest.raises(ValueError, match=f"fit_logistic: {message}"):
        rows.transform(tvs.fit_logistic, **{"features": "z", "label": "up", **options})
