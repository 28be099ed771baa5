"""Expressions in the arguments whose columns are only read."""

import pickle

import polars as pl
import polars.selectors as cs
import pytest

from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import add_columns, read, summarise

x, y = pl.col("x"), pl.col("y")


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        (x, {"x": [1, 2, 3]}),
        (pl.col("x", "y"), {"x": [1, 2, 3], "y": [4, 5, 9]}),
        (x.shift(), {"x": [None, 1, 2]}),
        ((x + y).alias("^sum$"), {"^sum$": [5, 7, 12]}),
        (cs.numeric() * 2, {"x": [2, 4, 6], "y": [8, 10, 18]}),
        (y.max(), {"y": [9, 9, 9]}),
        ([x * x, "x", -x], {"x_2": [1, 4, 9], "x": [1, 2, 3], "x_3": [-1, -2, -3]}),
    ],
)
def test_an_expression_is_read_as_a_column(make_frame, on, expected):
    frame = make_frame(x=[1, 2, 3], y=[4, 5, 9])
    check = FrameChecks("verb", frame)
    names = check.numeric("on", on)
    assert check.numeric("on", names) == names
    assert {str(n): s.to_list() for n, s in read(frame, names).items()} == expected


def test_an_expression_and_the_column_that_it_is_named_after_stay_apart(make_frame):
    frame = make_frame(x=[1, 2, 3])
    check = FrameChecks("verb", frame)
    [by] = check.keys("by", x > 1, taken={"column": "x"})
    assert (check.schema[by], check.schema["x"]) == (pl.Boolean, pl.Int64)

    added = add_columns(frame, [by, "x"], lambda d: [d["x"] * d[by]], {"z": pl.Int64})
    assert added.lazy().collect().rows() == [(1, 0), (2, 2), (3, 3)]
    keys = summarise(frame, [by, "x"], lambda d: d[by].to_frame(by), {by: pl.Boolean})
    assert keys.lazy().collect().schema == keys.collect_schema() == {"x": pl.Boolean}


def test_a_checked_call_can_be_sent_to_another_process():
    check = FrameChecks("verb", pl.DataFrame({"x": [1]}))
    [by] = check.keys("by", x > 1)
    schema, name, seen = pickle.loads(pickle.dumps((check.schema, by, {by: 7})))
    assert (schema[name], seen[by], name.rowwise) == (pl.Boolean, 7, True)


def test_a_verbs_subject_is_no_expression():
    check = FrameChecks("verb", pl.DataFrame({"x": [1]}))
    assert check.numeric("features", x) == ["x"]
    with pytest.raises(TypeError, match=r"`features`.*with_columns"):
        check.numeric("features", x + 1)
