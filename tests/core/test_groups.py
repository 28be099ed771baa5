from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidyverbs.core import groups as grouping
from tidyverbs.core import threads
from tidyverbs.core.groups import group_ids, rows_by_group
from tidyverbs.core.kernels import factorize


def assert_grouped_as(keys, labels):
    numbers = {}
    expected = [numbers.setdefault(label, len(numbers)) for label in labels]

    groups = group_ids(keys)
    order, starts = rows_by_group(groups)

    assert groups.ids.tolist() == expected
    assert groups.firsts.tolist() == np.unique(expected, return_index=True)[1].tolist()
    assert order.tolist() == np.argsort(expected, kind="stable").tolist()
    assert order[starts[:-1]].tolist() == groups.firsts.tolist()
    assert starts[-1] == len(expected)


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 2))))
def test_groups_are_numbered_as_a_dict_would_number_them(rows):
    frame = pl.DataFrame(rows, {"a": pl.String, "b": pl.Int64}, orient="row")
    assert_grouped_as(frame.get_columns(), rows)


@pytest.mark.parametrize(
    "values",
    [
        pl.Series(["", "\0", "a", "a\0", "twelve bytes", "twelve byteZ", "长"]),
        pl.Series(["", "thirteen byte", "thirteen bytE", "a"]),
        pl.Series(["b", "a"], dtype=pl.Categorical),
        pl.Series(["b", "a"], dtype=pl.Enum(["a", "unused", "b"])),
        pl.Series([b"", b"a", b"a" * 20]),
        pl.Series([False, True]),
        pl.Series([0, 1, -1, -128], dtype=pl.Int8),
        pl.Series([0, 1, 2**63, 2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
        pl.Series([0, 1, 2**64, 2**64 + 1], dtype=pl.Int128),
        pl.Series([0.0, 1.5, np.nan, np.inf]),
        pl.Series([Decimal("0.0"), Decimal("0.1")]),
        pl.Series([date(1970, 1, 1), date(1969, 12, 31)]),
        pl.Series([datetime(1970, 1, 1), datetime(2024, 1, 1)]),
        pl.Series([[], [1], [None], [1, 2]]),
        pl.Series([{"a": 1, "b": "x"}, {"a": 1, "b": None}, {"a": None, "b": None}]),
        pl.Series([], dtype=pl.Null),
    ],
    ids=lambda values: str(values.dtype),
)
def test_any_type_is_a_key_and_null_is_none_of_its_values(values):
    picks = np.random.default_rng(0).integers(len(values) + 1, size=60)
    key = values.extend_constant(None, 1).gather(picks).alias("^odd.*$")
    assert_grouped_as([key[3:]], picks[3:])
    assert_grouped_as([pl.concat([key[:7], key[7:]], rechunk=False)], picks)
    assert_grouped_as([key.clear()], [])


def test_what_lies_under_a_null_does_not_split_its_group():
    frame = pl.DataFrame({"number": [1, 2, 3], "text": ["a", "b", "c"]})
    for key in frame.select(pl.when(pl.col("number") > 2).then(pl.all())):
        assert_grouped_as([key], [None, None, 3])


def test_both_zeros_are_one_group_and_so_is_every_nan():
    assert_grouped_as([pl.Series([0.0, np.nan, -0.0, -np.nan])], "abab")


def test_keys_with_one_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda key: key.str.len_bytes())
    labels = ["a long key, one", "a long key, two", None, "a long key, one"]
    assert_grouped_as([pl.Series(labels)], labels)


@pytest.mark.parametrize("distinct", [50, 200_000])
def test_threads_agree_on_the_numbers(distinct, monkeypatch):
    monkeypatch.setattr(threads.pl, "thread_pool_size", lambda: 3)
    monkeypatch.setattr(grouping, "_ROUND", 50_000)
    monkeypatch.setattr(factorize, "_MAX_ROWS", 7_000)
    labels = np.random.default_rng(0).integers(distinct, size=400_000)
    text = pl.Series(labels).cast(pl.String).replace("7", None)
    assert_grouped_as([text], labels.tolist())
