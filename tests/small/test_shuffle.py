from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.stats import chisquare

import tidyverbs as tv
from tidyverbs.core.kernels.arrays import readonly
from tidyverbs.small.kernels.fisher_yates import swap

both_generators = pytest.mark.parametrize("seeded", [int, tv.LehmerRng])


def rows(count):
    return pl.select(row=pl.int_range(count))


def assert_all_24_orders_are_as_likely(orders):
    counts = Counter(map(tuple, orders))
    assert len(counts) == 24
    assert chisquare(list(counts.values())).pvalue > 0.001


@both_generators
def test_every_order_of_four_rows_is_as_likely_over_seeds(seeded):
    four = rows(4)
    assert_all_24_orders_are_as_likely(
        four.pipe(tv.shuffle_rows, seed=seeded(seed))["row"] for seed in range(1, 2401)
    )


def test_every_order_is_as_likely_over_one_generators_shuffles():
    four, rng = rows(4), tv.LehmerRng(1)
    assert_all_24_orders_are_as_likely(
        four.pipe(tv.shuffle_rows, seed=rng)["row"] for _ in range(2400)
    )


@both_generators
def test_every_order_is_as_likely_within_groups(seeded):
    frame = rows(240_000).select(
        group=pl.col("row") % 60_000, card=pl.col("row") // 60_000
    )
    result = frame.pipe(tv.shuffle_rows, seed=seeded(1), by="group")
    assert result["group"].equals(frame["group"])
    assert_all_24_orders_are_as_likely(
        result["card"].to_numpy().reshape(4, -1).T.tolist()
    )


def test_a_long_shuffle_is_the_textbook_one():
    count, state, period = 70_000, 892053144, 2**31 - 2
    expected, at = list(range(count)), 0
    while at < count:
        state = state * 16807 % (period + 1)
        step, rest = divmod((state - 1) * (count - at), period)
        if rest >= period % (count - at):
            expected[at], expected[at + step] = expected[at + step], expected[at]
            at += 1
    result = rows(count).pipe(tv.shuffle_rows, seed=tv.LehmerRng(1))
    assert result["row"].to_list() == expected


def test_draws_that_would_bias_the_choice_are_dropped():
    # 2**31 - 2 draws leave two over when shared among four choices.
    order, ends = np.arange(4, dtype=np.uint32), readonly(np.array([4]))
    assert swap(order, ends, 0, np.array([0, 2**30 - 1])) == 0
    assert swap(order, ends, 0, np.array([2**31 - 2, 2**31 - 1])) == 0
    assert swap(order, ends, 0, np.array([1])) == 1


def test_null_is_a_group_and_keys_combine(make_frame):
    keys = {"a": [None, "x"] * 50, "b": [1] * 50 + [2] * 50}
    frame = make_frame(**keys, row=range(100))
    result = frame.pipe(tv.shuffle_rows, seed=0, by=["a", "b"]).lazy().collect()
    assert result.drop("row").to_dict(as_series=False) == keys
    assert sorted(result["row"]) == list(range(100))
    assert not result.filter(pl.col("a").is_null())["row"].is_sorted()


@pytest.mark.parametrize("seed", [None, tv.LehmerRng(1)], ids=["unseeded", "lehmer"])
def test_a_lazy_shuffle_splits_cleanly_and_the_next_one_differs(seed):
    shuffled = rows(100).lazy().pipe(tv.shuffle_rows, seed=seed)
    train, test = shuffled.head(80).collect(), shuffled.tail(20).collect()
    assert sorted([*train["row"], *test["row"]]) == list(range(100))
    assert not rows(100).pipe(tv.shuffle_rows, seed=seed).head(80).equals(train)


def test_a_lazy_shuffle_splits_cleanly_though_its_input_has_no_fixed_order():
    fickle = rows(100).lazy().map_batches(lambda df: df.sample(100, shuffle=True))
    shuffled = fickle.pipe(tv.shuffle_rows, seed=1)
    train, test = shuffled.head(80).collect(), shuffled.tail(20).collect()
    assert sorted([*train["row"], *test["row"]]) == list(range(100))


def test_a_sorted_flag_does_not_survive():
    result = rows(100).sort("row").lazy().pipe(tv.shuffle_rows, seed=0).sort("row")
    assert result.collect().equals(rows(100))
