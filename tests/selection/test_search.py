"""What a search finds, what it reports, and how it stops."""

import itertools
import math
import pickle
import threading
from collections import Counter
from types import SimpleNamespace

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_diabetes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import tidyverbs as tv
from tests.selection.tables import ABCD, EXACT_ERRORS, best, noise, small, table
from tidyverbs.core import threads
from tidyverbs.selection.engine import budget, chain, scorer
from tidyverbs.selection.engine import search as searching
from tidyverbs.selection.engine.scorer import Scorer


class Refitted(LinearRegression):
    """No kernel stands in for a subclass."""


KERNEL, GENERAL = LinearRegression(), Refitted()
both_paths = pytest.mark.parametrize("model", [KERNEL, GENERAL], ids=["kernel", "any"])


def anneal(model=KERNEL, frame=None, features=None, **options):
    return (small() if frame is None else frame).pipe(
        tv.anneal_features,
        features or cs.all(),
        **{"target": "y", "model": model, "cv": "loo"} | options,
    )


def looked_up(features, target):
    return EXACT_ERRORS["".join(features.columns)]


@both_paths
def test_ties_go_to_the_smaller_subset(model):
    search = anneal(model, max_features=3)
    assert best(search)["features"] == ["c", "d"]
    for names, error in search.select("features", "search_error").rows():
        assert error == pytest.approx(EXACT_ERRORS["".join(names)], abs=1e-6)


def test_the_search_holds_the_best_subset_of_each_size():
    search = anneal(penalty=0.5)
    assert search.columns == [
        *("chain", "step", "temperature", "n_features"),
        *("search_error", "objective", "features", "kernel_share"),
    ]
    assert search.pipe(tv.best_subsets).select("n_features", "objective").rows() == [
        (2, 1.0),
        (3, 1.5),
        (4, 2.0),
        (1, pytest.approx(EXACT_ERRORS["c"] + 0.5)),
    ]


def test_a_long_search_is_thinned():
    search = anneal(steps=50_000, chains=2)
    assert search["step"].max() == 50_000
    assert 200 <= len(search) <= 210


def test_leave_one_out_pools_its_errors_so_one_row_folds_can_be_scored():
    assert best(anneal(min_features=2, max_features=2))["features"] == ["c", "d"]


def test_pls_is_never_tried_with_fewer_features_than_components(monkeypatch):
    monkeypatch.setattr(Scorer, "by_refitting", lambda *_: pytest.fail("was tried"))
    search = anneal(PLSRegression(2), min_features=1, max_features=3)
    assert best(search)["features"] == ["c", "d"]
    assert search["n_features"].min() == 2


def test_a_model_that_needs_many_features_is_given_them():
    def needy(features, target):
        if features.width < 30:
            raise ValueError("too few")
        return features.width

    assert best(anneal(needy, noise(4, 40), chains=1))["n_features"] == 30


def test_an_unfit_subset_never_wins_and_never_stops_the_search():
    def fussy(features, target):
        if "d" in features and "c" in features:
            return -math.inf if "a" in features else math.nan
        return looked_up(features, target)

    assert best(anneal(fussy))["features"] == ["c"]


def test_it_is_an_error_if_no_subset_can_be_scored():
    with pytest.raises(ValueError, match=r"anneal_features: no subset.*is nan"):
        anneal(scoring=lambda truth, predicted: math.nan)
    with pytest.raises(ValueError, match=r"no subset.*n_components"):
        anneal(make_pipeline(MinMaxScaler(), PLSRegression(5)))


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(1, 2, "a"), (2, 2, "ac"), (1, 3, "acd")]
)
def test_a_kept_feature_and_the_size_limits_are_hard(low, high, expected):
    search = anneal(keep="a", min_features=low, max_features=high)
    assert best(search)["features"] == list(expected)
    assert search["features"].list.contains("a").all()
    assert search["n_features"].is_between(low, high).all()


def test_every_feature_is_kept_if_every_one_is_needed():
    assert best(anneal(features=["c", "d"]))["features"] == ["c", "d"]


@pytest.mark.parametrize("moves", ["add", "drop", "flip", "shift", "swap"])
def test_a_search_with_nothing_to_choose_gives_the_only_subset(moves):
    for options in ({"keep": ABCD}, {"min_features": 4}):
        assert anneal(moves=moves, **options)["n_features"].unique().item() == 4
    assert best(anneal(features="c", moves=moves))["features"] == ["c"]


def test_every_chain_begins_at_the_start_with_the_kept_features():
    search = anneal(start=["d", "b"], keep="a", steps=0, chains=3)
    assert search["features"].to_list() == [["a", "b", "d"]] * 3


@pytest.mark.parametrize(
    ("moves", "changes"),
    [
        ("flip", {(1, 0), (0, 1)}),
        ("swap", {(1, 1)}),
        ("shift", {(1, 1)}),
        ({"add": 2, "swap": 1}, {(0, 1), (1, 1)}),
        ({"drop": 1, "swap": 9}, {(1, 0), (1, 1)}),
    ],
)
def test_only_the_chosen_moves_are_made(moves, changes):
    search = anneal(
        lambda features, target: 1.0,
        noise(4, 200),
        start=[f"x{i}" for i in range(50)],
        moves=moves,
        temp=1,
        steps=40,
        chains=1,
    )
    path = list(map(set, search["features"].to_list()))
    assert {(len(a - b), len(b - a)) for a, b in zip(path, path[1:])} == changes  # noqa: B905, RUF007


def test_the_temperature_can_follow_rs_schedule():
    search = anneal(temp=10, steps=9999, chains=1).filter(pl.col("step") > 0)
    done = (search["step"].to_numpy() - 1) // 10 * 10
    np.testing.assert_allclose(search["temperature"], 10 / np.log(done + math.e))
    assert search["temperature"][-1] == pytest.approx(1.086, abs=5e-4)


def test_at_a_fixed_temperature_subsets_are_visited_as_boltzmann_says():
    search = anneal(
        lambda features, target: {"a": 0, "b": 2}[features.columns[0]],
        features=["a", "b"],
        max_features=1,
        moves="swap",
        temp=2,
        tmax=10**6,
        steps=1000,
        chains=30,
    )
    share = (search["search_error"] == 2).mean()
    assert share == pytest.approx(1 / (1 + math.e), abs=0.03)


def test_the_calibrated_search_does_not_depend_on_the_targets_units():
    frame = noise(30, 20)
    plain = anneal(frame=frame, steps=500)
    scaled = anneal(frame=frame.with_columns(pl.col("y") * 2**20), steps=500)
    assert plain["features"].to_list() == scaled["features"].to_list()
    np.testing.assert_allclose(plain["temperature"] * 2**20, scaled["temperature"])


@pytest.mark.parametrize("model", [KERNEL, PLSRegression(2), LDA()], ids=str)
def test_the_default_search_matches_an_exhaustive_one(model):
    frame = table(*load_diabetes(return_X_y=True))
    if isinstance(model, LDA):
        frame = tv.load_wines().rename({"vintage": "y"})
    for seed in range(3):
        every = frame.pipe(
            tv.every_subset, cs.all(), target="y", model=model, seed=seed
        )
        lowest = (every["error"] + 0.002 * every["n_features"]).min()
        found = best(anneal(model, frame, cv=10, penalty=0.002, seed=seed))
        assert found["objective"] == pytest.approx(lowest)


@pytest.mark.parametrize("model", [KERNEL, LDA()])
def test_a_search_with_fewer_steps_than_features_finds_the_relevant_ones(model):
    relevant, frame = ["x17", "x1500", "x2999"], noise(200, 3_000)
    y = pl.sum_horizontal(relevant)
    frame = frame.with_columns(y=y if model is KERNEL else y > 0)
    search = anneal(model, frame, cv=5, max_features=3, steps=2_500, chains=1)
    assert best(search)["features"] == relevant


def test_every_reported_error_is_the_subsets_own():
    frame, model = noise(40, 30), PLSRegression(2)
    search = anneal(model, frame, cv=20, steps=3000, chains=1, seed=4)
    for row in search.gather_every(4).iter_rows(named=True):
        alone = frame.pipe(
            tv.subset_error, row["features"], target="y", model=model, cv=20, seed=4
        )
        assert row["search_error"] == pytest.approx(alone["error"][0], rel=1e-10)


def test_a_subset_that_the_kernel_doubts_is_scored_by_scikit_learn_mid_search():
    frame = small().with_columns(pl.col("c") * 1e9)
    assert best(anneal(frame=frame))["search_error"] == pytest.approx(
        best(anneal(GENERAL, frame))["search_error"]
    )
    assert best(anneal(frame=frame))["search_error"] > 1  # it ignores the small column


def test_a_doubted_subset_is_passed_over_where_refitting_would_take_hours(monkeypatch):
    monkeypatch.setattr(scorer, "MAX_REFITTED", 10)
    frame = small().with_columns(pl.col("c") * 1e9)
    assert best(anneal(frame=frame))["features"] == ["c"]
    with pytest.raises(ValueError, match="Use fewer folds"):
        anneal(frame=frame, keep=["c", "d"])


def test_least_squares_outgrows_its_rows_only_when_asked_to():
    options = {"frame": noise(8, 30), "cv": 2, "steps": 20, "chains": 1}
    assert anneal(temp=1e9, moves="add", **options)["n_features"].max() == 3
    assert anneal(min_features=9, **options)["n_features"].min() >= 9


def smoothed(derivative):
    """Filter gasoline's ends, where the outer columns are all but copies."""
    data = tv.load_gasoline().to_numpy()
    x = savgol_filter(data[:, 1:61], 21, 2, deriv=derivative)
    return table(x.astype(np.float32).astype(np.float64), data[:, 0])


@pytest.mark.parametrize("derivative", [0, 1, 2])
@pytest.mark.parametrize("model", [KERNEL, PLSRegression(8), LDA()], ids=str)
def test_filtered_spectra_stay_on_the_kernels(model, derivative):
    frame = smoothed(derivative)
    if isinstance(model, LDA):
        frame = frame.with_columns(pl.col("y") > 87.5)
    found = best(search := anneal(model, frame, cv=5))
    assert search["kernel_share"].min() > 0.99
    alone = frame.pipe(
        tv.subset_error, found["features"], target="y", model=model, cv=5
    )
    digits = 1e-2 if isinstance(model, PLSRegression) else 1e-4
    assert found["search_error"] == pytest.approx(alone["error"][0], rel=digits)


def test_a_search_says_how_much_of_it_ran_on_a_kernel():
    assert set(anneal()["kernel_share"]) == {1}
    assert set(anneal(GENERAL, steps=5)["kernel_share"]) == {0}
    wild = small().with_columns(pl.col("c") * 1e9)
    assert 0 < anneal(frame=wild)["kernel_share"].mean() < 1


def test_a_signal_in_the_gap_between_two_near_copies_is_found():
    frame = noise(50, 6).with_columns(x1=pl.col("x0") + 3e-5 * pl.col("y"))
    assert best(anneal(frame=frame, penalty=0.01))["features"] == ["x0", "x1"]


def test_a_smooth_loss_leads_a_classifier_on_from_no_errors():
    classes = np.arange(60) % 2
    x = np.random.default_rng(0).normal(size=(60, 300))
    x[:, :8] += 2.5 * classes[:, None]
    x[:, 8] += 12 * classes
    start = [f"x{i}" for i in range(8)]
    search = anneal(LDA(), table(x, classes), cv=5, start=start, steps=2_000, chains=1)
    assert (best(search)["search_error"], best(search)["features"]) == (0, ["x8"])


@pytest.mark.parametrize(
    "bands", [4, [["x0", "x1", "x2"], cs.matches("x[345]"), ["x8", "x7", "x6"]]]
)
def test_bands_come_and_go_whole(bands):
    frame = noise(30, 12).with_columns(y=pl.col("x4") - pl.col("x8"))
    search = anneal(frame=frame, bands=bands)
    assert best(search)["features"] == [f"x{i}" for i in range(3, 9)]
    for names in search["features"]:
        counts = Counter(int(name[1:]) // 3 for name in names)
        assert all(counts[band] in (0, 3) for band in range(3))


def test_keeping_a_feature_keeps_its_band_and_limits_count_features():
    search = anneal(frame=noise(30, 12), bands=4, keep="x1", max_features=7)
    assert set(search["n_features"]) == {3, 6}
    assert (search["features"].list.head(3).list.join("") == "x0x1x2").all()


def test_the_search_minimises_the_given_scoring():
    search = anneal(features=["a", "b", "c"], scoring=mean_absolute_error)
    every = small().pipe(
        tv.every_subset,
        ["a", "b", "c"],
        target="y",
        model=GENERAL,
        cv="loo",
        scoring=mean_absolute_error,
    )
    assert best(search)["search_error"] == pytest.approx(every["error"].min())


@pytest.mark.parametrize("scoring", [r2_score, lambda y, p: -abs(y - p).max()])
def test_a_score_where_higher_is_better_is_refused_before_the_search(
    scoring, monkeypatch
):
    monkeypatch.setattr(Scorer, "__init__", lambda *_, **__: pytest.fail("began"))
    with pytest.raises(ValueError, match="`scoring` must give an error"):
        anneal(scoring=scoring)


def test_a_function_with_other_arguments_is_refused_before_the_search():
    with pytest.raises(TypeError, match=r"function of \(truth, predicted\)"):
        anneal(scoring=abs)
    with pytest.raises(TypeError, match=r"function of \(features, target\)"):
        anneal(lambda names: len(names))


def test_chains_run_side_by_side_and_never_score_a_subset_twice(monkeypatch):
    monkeypatch.setattr(threads.pl, "thread_pool_size", lambda: 2)
    scored, workers, both = [], set(), threading.Event()

    def spy(features, target):
        scored.append(tuple(features.columns))
        workers.add(threading.get_ident())
        if len(workers) > 1:
            both.set()
        assert both.wait(20)
        return float(features.sum_horizontal()[0])

    anneal(spy, noise(4, 9), chains=6, max_features=4)
    assert both.is_set()
    assert len(scored) == len(set(scored)) > 50


@pytest.mark.parametrize("model", [KERNEL, looked_up], ids=["kernel", "any"])
def test_one_seed_gives_one_history_however_the_work_is_sliced(model, monkeypatch):
    expected = anneal(model, seed=3)
    assert not anneal(model, seed=4).equals(expected)
    monkeypatch.setattr(searching, "SLICE", 1e-6)
    for count in (1, 2):
        monkeypatch.setattr(threads.pl, "thread_pool_size", lambda count=count: count)
        assert_frame_equal(anneal(model, seed=3), expected, check_exact=True)


def test_a_time_limit_cools_and_ends_an_endless_search(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            self.now += 0.1
            return self.now

    clock = Clock()
    for module in (searching, chain):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(chain, "OPERATIONS_PER_SECOND", 1e5)
    search = anneal(steps=10**14, time_limit=100, chains=1)
    assert best(search)["features"] == ["c", "d"]
    assert search["temperature"][-1] == 0 < search["temperature"].max()


def test_a_hurried_chain_still_calibrates_its_temperature(monkeypatch):
    ticks = itertools.count(step=0.1)
    for module in (searching, chain):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=ticks.__next__))
    monkeypatch.setattr(chain, "OPERATIONS_PER_SECOND", 1e6)

    def temperature(**options):
        search = anneal(frame=noise(30, 12), cv=5, chains=1, **options)
        return search.filter(pl.col("temperature") > 0)["temperature"]

    hurried, usual = (
        temperature(steps=10**14, time_limit=100),
        temperature(steps=20_000),
    )
    assert hurried.tail(20).median() == pytest.approx(usual.tail(20).median(), rel=0.3)
    assert hurried.head(20).median() > 1.3 * hurried.tail(20).median()


def test_a_default_chain_whose_subsets_grow_cools_sooner(monkeypatch):
    monkeypatch.setattr(budget, "BUDGET", 2e7)
    monkeypatch.setattr(budget, "_steps", lambda _, spec: spec.steps or 10_000)
    options = {"model": PLSRegression(2), "frame": noise(40, 400), "cv": 5, "chains": 1}
    small, large = anneal(penalty=1, **options), anneal(**options)
    assert 1_500 <= large["step"].max() < 0.75 * small["step"].max()
    assert large["temperature"][-1] == 0 < large["temperature"].max()
    monkeypatch.setattr(searching, "SLICE", 1e-4)
    assert_frame_equal(anneal(**options), large, check_exact=True)
    assert anneal(steps=9_000, **options)["step"].max() == 9_000


def test_compiling_does_not_use_up_the_time_limit(monkeypatch):
    expected, advance = anneal(), chain.annealing.advance
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    def compile_for_a_minute(*arguments):
        clock.now = 60.0
        return advance(*arguments)

    monkeypatch.setattr(searching, "time", clock)
    monkeypatch.setattr(chain.annealing, "advance", compile_for_a_minute)
    assert_frame_equal(anneal(time_limit=1), expected)


def test_even_the_shortest_time_limit_gives_a_subset():
    assert len(anneal(GENERAL, time_limit=1e-9)) >= 1


def test_ctrl_c_leaves_the_best_of_the_finished_subsets():
    errors = []

    def scoring(truth, predicted):
        if set(predicted) == set(truth):  # the check that lower is better
            return mean_absolute_error(truth, predicted)
        if len(errors) == 3:
            raise KeyboardInterrupt
        errors.append(mean_absolute_error(truth, predicted))
        return errors[-1]

    with pytest.raises(KeyboardInterrupt, match="unfinished") as caught:
        anneal(scoring=scoring, start="a", max_features=2, keep="a", chains=1)
    assert isinstance(caught.value, tv.SearchInterrupted)
    assert best(pickle.loads(pickle.dumps(caught.value)).search)["objective"] == min(
        errors
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_features": 5}, "`min_features` is 5, but there are 4"),
        ({"min_features": 3, "max_features": 2}, "`max_features` is 2"),
        ({"keep": ["a", "b"], "max_features": 1}, "`keep` comes to 2"),
        ({"model": PLSRegression(3), "max_features": 2}, "`n_components` is 3"),
        ({"keep": "y"}, '`keep` names "y", not among `features`'),
        ({"start": ABCD, "max_features": 2}, "`start` comes to 4"),
        ({"bands": 5}, "`bands` must be at most 4"),
        ({"bands": [["a", "c"]]}, "follow one another"),
        ({"bands": [["a", "b"], ["b", "c"]]}, "overlap"),
        ({"bands": 2, "min_features": 3, "max_features": 3}, "no choice of `bands`"),
        ({"moves": {"jump": 1}}, "`moves` must be one of"),
        ({"moves": {"add": 0}}, "share above 0"),
        ({"penalty": -1}, "`penalty` must be at least 0"),
        ({"chains": 10**6}, "`chains` must be at most"),
        ({"features": ["a", "y"]}, '"y" cannot be both `target`'),
        ({"frame": small().with_columns(b=None)}, '"b" is null in row 0'),
    ],
)
def test_impossible_requests_say_why(options, message):
    with pytest.raises(ValueError, match=f"anneal_features: .*{message}"):
        anneal(**options)
