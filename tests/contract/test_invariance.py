"""A result depends on the rows that it is about, and on nothing else."""

import numpy as np
import polars as pl
import polars.selectors as cs

from tests.contract.case import assert_same, every, gives_frame

CENTS = 0.01


def free_of(what, condition=lambda case: True):
    return every(lambda c: gives_frame(c) and what not in c.depends_on and condition(c))


@free_of("other groups", lambda case: "by" in case.kwargs)
def test_a_group_has_the_result_that_it_would_have_alone(case):
    frame, by = case.frame(), case.kwargs["by"]
    together = case(frame)
    for key, group in frame.group_by(by, maintain_order=True):
        keys = dict(zip([by] if isinstance(by, str) else by, key, strict=True))
        assert_same(together.filter(**keys), case(group))


@free_of("order")
def test_the_order_of_the_rows_changes_no_value(case):
    frame = case.frame().with_row_index("_row")
    results = [case(frame), case(frame.sample(fraction=1, shuffle=True, seed=0))]
    schema = results[0].schema
    plain = [n for n, t in schema.items() if not (t.is_float() or t.is_nested())]
    assert_same(*(result.sort(plain or cs.all()) for result in results))


@free_of("units", lambda case: case.numbers)
def test_another_unit_only_rescales_the_result(case):
    frame = case.frame().cast(dict.fromkeys(case.numbers, pl.Float64))
    rescaled = frame.with_columns(pl.col(case.numbers) * CENTS)
    before, after = (_flat(case(source)) for source in (frame, rescaled))
    assert_same(after.select(~cs.float()), before.select(~cs.float()))
    old, new = (result.select(cs.float()).to_numpy() for result in (before, after))
    fits = [
        np.isclose(new / CENTS**power, old, rtol=1e-6, atol=1e-9, equal_nan=True)
        for power in (-2, -1, 0, 1, 2)
    ]
    assert np.any(fits, axis=0).all()


def _flat(frame):
    for name, dtype in frame.schema.items():
        if dtype == pl.Struct:
            return _flat(frame.unnest(name, separator="."))
    return frame
