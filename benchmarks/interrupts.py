"""Press Ctrl-C at several moments of each long verb, and time the wait."""

import functools
import re
import signal
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
import polars.selectors as cs

import tidyverbs as tv
from benchmarks.race import duration

MOMENTS = (0.1, 0.7, 2.0)
"""Seconds into the call."""
X, XY = cs.starts_with("column"), ["column_0", "column_1"]


@functools.lru_cache(maxsize=1)
def table(rows: int, columns: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    features = {f"column_{i}": rng.normal(size=rows) for i in range(columns)}
    return pl.DataFrame(features).with_columns(
        y=rng.normal(size=rows),
        kind=rng.integers(0, 2, rows),
        **{key: rng.integers(0, rows // 4, rows) for key in ("firm", "worker")},
        time=rng.permutation(rows),
    )


def prototypes(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.head(20_000).pipe(tv.with_lambda_radii, X, label="kind")


def calls(family: str) -> list[tuple[Callable[..., object], int, int, dict]]:
    """List a family's long verbs, each with its frame's shape and its arguments."""
    from sklearn.cross_decomposition import PLSRegression

    learn, search = {"features": X, "label": "kind"}, {"steps": 10**8}
    select = {"features": X, "target": "y", "model": PLSRegression(2)}
    absorb = {"factors": ["firm", "worker"]}
    return {
        "rce": [
            (tv.with_lambda_radii, 500_000, 32, learn),
            (tv.tune_prototypes, 500_000, 32, learn),
            (tv.rce_classify, 500_000, 32, {"prototypes": prototypes}),
        ],
        "selection": [
            (tv.anneal_features, 20_000, 200, select | search),
            (tv.assess_annealing, 20_000, 200, select | search),
            (tv.anneal_ensemble, 20_000, 200, select | search),
            (tv.every_subset, 20_000, 20, select),
        ],
        "timeseries": [
            (tv.moving_average, 20_000_000, 1, {"columns": X} | window)
            for window in (
                {"window": 3, "by": "firm", "order_by": "time"},
                {"window": 3, "order_by": ["column_0", "time"], "columns": "y"},
                {"window": 20_000, "weights": range(1, 20_001)},
            )
        ]
        + [
            (
                tv.moving_regression,
                2_000_000,
                32,
                {"target": "y", "on": X, "window": 99},
            )
        ],
        "regression": [
            (tv.residualize, 10_000_000, 5, {"columns": "y", "on": X} | absorb),
            (tv.partial_corr, 10_000_000, 5, {"columns": X, "method": "spearman"}),
            (
                tv.regression_summary,
                10_000_000,
                5,
                {"target": "y", "on": X, "cluster": ["firm", "worker"]} | absorb,
            ),
            (tv.regression_terms, 50_000, 1_500, {"target": "y", "on": X}),
        ],
        "routes": [
            (tv.shortest_tour, 1_000_000, 2, {"coords": XY}),
            (
                tv.shortest_tour,
                1_000_000,
                2,
                {"coords": XY, "by": pl.row_index() % 999},
            ),
            (tv.improve_tour, 1_000_000, 2, {"coords": XY}),
            (tv.som_tour, 1_000_000, 2, {"coords": XY}),
            (tv.bee_colony_tour, 10_000, 2, {"coords": XY} | search),
        ],
        "networks": [
            (tv.train_network, 2_000_000, 20, learn | {"hidden": (500, 500)}),
            (tv.fit_logistic, 2_000_000, 100, learn),
        ],
        "small": [(tv.shuffle_rows, 20_000_000, 1, {"by": "firm"})],
        "mastermind": [(play_mastermind, 100_000, 1, {})],
    }.get(family, [])


def play_mastermind(_: pl.DataFrame) -> pl.DataFrame:
    return tv.mastermind_codes(5, 10).pipe(tv.play_mastermind)


def run(families: Sequence[str], pattern: str) -> None:
    print("| verb | frame | longest wait |\n| --- | --- | --- |")
    for family in families:
        for verb, rows, columns, given in calls(family):
            if re.search(pattern, verb.__name__):
                frame = table(rows, columns)
                made = {k: v(frame) if v is prototypes else v for k, v in given.items()}
                call = functools.partial(verb, frame, **made)
                _wait(call, 10)  # compiles
                worst = max(_wait(call, moment) for moment in MOMENTS)
                cell = duration(worst) + ", **1 s MISSED**" * (worst > 1)
                print(
                    f"| `{verb.__name__}` | {rows:,} x {columns:,} | {cell} |",
                    flush=True,
                )


def _wait(call: Callable[[], object], moment: float) -> float:
    """Give the time from Ctrl-C to the end of the call, or 0 if it ended first."""
    main = threading.main_thread().ident or 0
    timer = threading.Timer(moment, signal.pthread_kill, (main, signal.SIGINT))
    pressed = time.perf_counter() + moment
    try:
        timer.start()
        call()
        timer.cancel()
        timer.join()
    except KeyboardInterrupt:
        pass
    return max(time.perf_counter() - pressed, 0)
