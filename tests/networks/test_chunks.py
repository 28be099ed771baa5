"""The fit on remote chunks, as Spark runs it, with pickle in the place of Spark."""

import functools
import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import tidyverbs as tv
from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import read
from tidyverbs.networks.engine.dataset import to_chunk
from tidyverbs.networks.engine.fitting import trained_weights
from tidyverbs.networks.engine.spec import training_spec
from tidyverbs.networks.engine.warm_start import surveyed


def table(rows, classes):
    """Rows sorted by class, so that most chunks lack some."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    y = (x @ rng.normal(size=(3, classes)) + rng.gumbel(size=(rows, classes))).argmax(1)
    return pl.DataFrame(x).with_columns(y=y).sort("y", descending=True)


def in_chunks(frame):
    """Give the weights, and the number of passes."""
    defaults = tv.fit_logistic.__kwdefaults__.values()
    check = FrameChecks("fit_logistic", frame)
    spec, passes = training_spec(check, cs.all(), "y", (), *defaults), []
    parts = frame.iter_slices(len(frame) // 7)
    stored = [pickle.dumps(to_chunk(spec, read(p, frame.columns))) for p in parts]

    def reduce(summarise, merge):
        passes.append(summarise)
        return functools.reduce(merge, map(summarise, map(pickle.loads, stored)))

    return trained_weights(spec, surveyed(spec, reduce)), len(passes)


def assert_same_as_whole(weights, frame):
    whole = frame.pipe(tv.fit_logistic, cs.all(), label="y")
    assert_frame_equal(weights.drop("history"), whole.drop("history"), abs_tol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_long_table_takes_a_survey_and_at_most_three_passes(classes):
    weights, passes = in_chunks(frame := table(120_000, classes))
    assert_same_as_whole(weights, frame)
    assert passes <= 4


@pytest.mark.parametrize("classes", [2, 4])
def test_chunks_that_are_alike_leave_one_pass_after_the_survey(classes):
    frame = table(210_003, classes).sample(fraction=1, shuffle=True, seed=0)
    weights, passes = in_chunks(frame := frame.with_columns(cs.float() * 3 + 50))
    assert_same_as_whole(weights, frame)
    assert passes == 2


def test_chunks_that_differ_reach_the_same_optimum():
    frame = table(120_000, 2).with_columns(pl.col("column_0") ** 3).sort("column_0")
    assert_same_as_whole(in_chunks(frame)[0], frame)


@pytest.mark.parametrize("classes", [2, 4])
def test_separation_is_found_across_chunks(classes):
    frame = table(300, classes).with_columns(rare=pl.int_range(pl.len()) < 2)
    with pytest.warns(UserWarning, match='separated by "rare":'):
        assert_same_as_whole(in_chunks(frame)[0], frame)


def test_an_id_is_refused_as_a_label_while_chunks_merge():
    with pytest.raises(ValueError, match='1,000 classes, but "y" has 1,500'):
        in_chunks(table(3_500, 2).with_columns(y=pl.int_range(pl.len())))
