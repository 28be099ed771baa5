"""The fit that Spark merges from chunks, here with plain slices of a frame."""

import functools
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tidyverbs as tv
from tests.regression.obvious import assert_close, random_frame
from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import read
from tidyverbs.regression.engine.correlations import CorrelationSpec
from tidyverbs.regression.engine.pooled import PooledFit, pooled_correlations
from tidyverbs.regression.engine.spec import RegressionSpec

FRAME = (
    random_frame(600, holes=0.03, f=130, h=4, w0=4)
    .sort("f")
    .with_columns(pl.col("a").round() + 1e12, k=pl.col("f") % 3)
)
FACTORS = pytest.mark.parametrize("factors", [[], ["h", "k"], ["h", "f", "k"]], ids=str)


def chunks(frame):
    return [frame[:0], *frame.with_columns(part=pl.col("f") // 30).partition_by("part")]


def reducer(frame):
    def reduce(inputs, summarise, merge, **_):
        parts = (pickle.dumps(summarise(read(c, inputs))) for c in chunks(frame))
        return functools.reduce(merge, map(pickle.loads, parts))

    return reduce


def pooled_residuals(frame, **options):
    spec = RegressionSpec.checked(FrameChecks("", frame), "columns", "y", **options)
    compute = PooledFit(spec, reducer(frame)).residuals(reducer(frame))
    return pl.concat(compute(read(chunk, spec.inputs))[0] for chunk in chunks(frame))


@FACTORS
@pytest.mark.parametrize(
    "more", [{}, {"weights": "w0"}, {"weights": "w0", "intercept": False}], ids=str
)
def test_residuals_are_those_of_the_whole(factors, more):
    options = {"on": ["a", "b"], "factors": factors, **more}
    expected = FRAME.pipe(tv.residualize, "y", **options)["y_resid"]
    assert_close(pooled_residuals(FRAME, **options), expected.to_numpy())


@FACTORS
def test_correlations_are_those_of_the_whole(factors):
    frame = FRAME.with_columns(pl.col("v", "c").fill_nan(0))
    columns, options = list("xvyc"), {"on": "a", "factors": factors}
    spec = RegressionSpec.checked(FrameChecks("", frame), "columns", columns, **options)
    call = CorrelationSpec.checked(spec, "pearson", False, 0.95)
    expected = frame.pipe(tv.partial_corr, columns, **options)
    assert_frame_equal(
        pooled_correlations(call, reducer(frame)), expected, rel_tol=1e-9
    )


def test_a_tolerance_counts_the_spread_between_chunks():
    frame = FRAME.with_columns(b=pl.col("f") // 30 + 1e-9 * pl.col("c").fill_nan(0))
    found = pooled_residuals(frame, on="b", factors="f", tolerance=1e-7)
    assert_close(found, np.array(pooled_residuals(frame, on=(), factors="f")))
