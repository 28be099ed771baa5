"""Any number of threads gives one result, on frames that are really cut into blocks."""

import functools

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression

import tidyverbs as tv
from tidyverbs.core import threads

X, XY = ["a", "b", "c"], ["a", "b"]
ALL, MANY, SOME, FEW = 2_200_000, 700_000, 60_000, 3_000
LAGS = [f"lag{i}" for i in range(9)]
SERIES = {"by": "firm", "order_by": "time"}
FIT = {"on": X, "factors": ["firm", "site"]}
SEARCH = {"target": "y", "model": PLSRegression(1), "steps": 30}


@functools.cache
def table():
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, ALL))
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": a - b + noise}).with_columns(
        *(pl.col("a").shift(-lag).alias(name) for lag, name in enumerate(LAGS, 1)),
        kind=pl.col("y") > 0,
        firm=rng.integers(0, 300, ALL),
        site=rng.integers(0, 40, ALL),
        time=rng.permutation(ALL),
        date=pl.Series(rng.integers(19_000, 20_000, ALL)).cast(pl.Date),
    )


def prototypes():
    return table().head(FEW).pipe(tv.with_lambda_radii, X, label="kind")


def weights():
    return table().head(FEW).pipe(tv.train_network, X, label="kind", hidden=8, epochs=1)


def call(verb, rows, *args, **kwargs):
    return pytest.param(verb, rows, args, kwargs, id=verb)


CALLS = [
    call("moving_average", ALL, "y", window=50),
    call("moving_average", MANY, "y", window="9d", by="firm", order_by="date"),
    call("moving_average", MANY, "y", half_life=20, **SERIES),
    call("moving_stats", MANY, "y", stats=["std", "max"], window=20, **SERIES),
    call("moving_regression", MANY, "y", on=XY, window=30, **SERIES),
    call("eom_filter", MANY, "date", by="firm"),
    call("residualize", MANY, "y", on=X),
    call("residualize", MANY, "y", on=X, by="firm"),
    call("residualize", MANY, "y", **FIT),
    call("partial_corr", MANY, ["a", "y"], on="b", method="spearman"),
    call("regression_terms", MANY, "y", on=X, vcov="hc3"),
    call("regression_terms", MANY, "y", on=X, hac_lags=3, order_by="date"),
    call("regression_summary", MANY, "y", **FIT, cluster=["firm", "site"]),
    call("with_lambda_radii", SOME, X, label="kind", enemies=3),
    call("tune_prototypes", SOME // 3, X, label="kind", max_error=0.1),
    call("rce_classify", MANY // 2, prototypes),
    call("rce_classify", MANY // 2, prototypes, rule="soft"),
    call("every_subset", FEW, X + LAGS, target="y", model=LinearRegression()),
    call("anneal_features", FEW, X, **SEARCH, chains=4),
    call("assess_annealing", FEW, X, **SEARCH),
    call("anneal_ensemble", FEW, X, target="y"),
    call("shortest_tour", FEW, XY, steps=200),
    call("shortest_tour", FEW, XY, by="firm"),
    call("fit_logistic", MANY, X, label="kind"),
    call("train_network", MANY // 2, X, label="kind", epochs=1, batch_size=100_000),
    call("feed_forward", MANY, weights),
    call("with_lehmer", MANY, seed=1),
    call("shuffle_rows", MANY, seed=1, by="firm"),
]


@pytest.mark.parametrize(("verb", "rows", "args", "kwargs"), CALLS)
def test_one_result_at_any_number_of_threads(verb, rows, args, kwargs, monkeypatch):
    args = [arg() if callable(arg) else arg for arg in args]
    pool, uses = threads._pool, []
    monkeypatch.setattr(threads, "_pool", lambda: uses.append(1) or pool())

    def with_threads(count):
        monkeypatch.setattr(threads.pl, "thread_pool_size", lambda: count)
        return table().head(rows).pipe(getattr(tv, verb), *args, **kwargs)

    assert_frame_equal(with_threads(1), with_threads(5), check_exact=True)
    assert uses, "the work was never cut into blocks"
