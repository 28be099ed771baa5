"""The nested estimate, and what is read from stored searches."""

from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.exceptions import ColumnNotFoundError
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import KFold, cross_val_predict

import tidyverbs as tv
from tests.selection.tables import ABCD, best, noise, small, table

STORED = Path(__file__).parent / "stored"


def skill(frame, assessment, column):
    """Give Q²: 1 for perfect predictions, and 0 for the mean."""
    squares = np.average(assessment[column] ** 2, weights=assessment["n"])
    return 1 - squares / frame["y"].var(ddof=0)


def test_on_noise_the_search_shows_skill_and_the_nested_estimate_none():
    frame = noise(60, 401)
    assessment = frame.pipe(
        tv.assess_annealing,
        cs.all(),
        target="y",
        model=PLSRegression(2),
        min_features=10,
        max_features=10,
        steps=5000,
    )
    assert skill(frame, assessment, "search_error") > 0.5
    assert skill(frame, assessment, "holdout_error") < 0.1


def test_replicates_fake_skill_unless_they_are_grouped():
    copies = np.repeat(noise(20, 100).to_numpy(), 3, axis=0)
    x = copies[:, :-1] + 0.01 * np.random.default_rng(1).normal(size=(60, 100))
    frame = table(x, copies[:, -1]).with_columns(sample=pl.int_range(60) // 3)
    options = {"target": "y", "model": PLSRegression(5), "steps": 1000, "chains": 1}
    shuffled, grouped = (
        frame.pipe(tv.assess_annealing, cs.starts_with("x"), groups=groups, **options)
        for groups in (None, "sample")
    )
    assert skill(frame, shuffled, "holdout_error") > 0.8
    assert skill(frame, grouped, "holdout_error") < 0.1


def test_each_fold_is_a_search_of_its_training_rows_tested_on_the_rest():
    frame, options = noise(20, 6), {"target": "y", "model": LinearRegression(), "cv": 3}
    assessment = frame.pipe(tv.assess_annealing, cs.all(), outer_cv=KFold(2), **options)
    train, test = frame[:10], frame[10:]
    found = best(train.pipe(tv.anneal_features, cs.all(), **options))

    def held_out(names):
        fitted = LinearRegression().fit(train[names], train["y"])
        return pytest.approx(
            ((test["y"] - fitted.predict(test[names])) ** 2).mean() ** 0.5
        )

    assert assessment.row(1, named=True) == {
        "fold": 1,
        "n": 10,
        "features": found["features"],
        "search_error": found["search_error"],
        "holdout_error": held_out(found["features"]),
        "all_features_error": held_out(frame.columns[:-1]),
    }


@pytest.mark.parametrize("components", [None, "auto"])
def test_the_baseline_has_its_components_tuned_in_each_outer_fold(components):
    frame = tv.load_gasoline()[:, ::20].rename({"octane": "y"})
    x, y, inner = frame.drop("y").to_numpy(), frame["y"].to_numpy(), KFold(3)
    assessment = frame.pipe(
        tv.assess_annealing,
        cs.all(),
        target="y",
        model=PLSRegression(1),
        components=components,
        cv=inner,
        outer_cv=KFold(2),
    )

    def held_out(names, count):
        fitted = PLSRegression(count).fit(frame[names][:30], y[:30])
        return pytest.approx(rmse(y[30:], fitted.predict(frame[names][30:])))

    errors = [
        rmse(y[:30], cross_val_predict(PLSRegression(count), x[:30], y[:30], cv=inner))
        for count in range(1, 20)
    ]
    row = assessment.row(1, named=True)
    assert row["all_features_error"] == held_out(
        frame.columns[1:], np.argmin(errors) + 1
    )
    assert row["holdout_error"] == held_out(row["features"], row.get("components", 1))
    assert ("components" in row) == bool(components)


@pytest.mark.parametrize("options", [{"cv": [([0], [1])]}, {"model": lambda x, y: 0}])
def test_what_cannot_be_nested_is_refused(options):
    options = {"target": "y", "model": LinearRegression()} | options
    with pytest.raises(TypeError, match=r"assess_annealing: `(cv|model)`"):
        small().pipe(tv.assess_annealing, ABCD, **options)


def test_a_stored_search_and_assessment_still_work():
    search = pl.scan_parquet(STORED / "search.parquet")
    assert small().pipe(tv.select_subset, search, also="y").columns == ["c", "d", "y"]
    assert small().pipe(tv.select_subset, search.filter(n_features=1)).columns == ["c"]
    assert tv.plot_search(search).data[-1].y.tolist() == [2]
    frequency = pl.read_parquet(STORED / "assessment.parquet").pipe(
        tv.selection_frequency
    )
    assert frequency.rows() == [("c", 1.0), ("d", 1.0)]


def search_of(objectives):
    sizes = range(1, len(objectives) + 1)
    names = [ABCD[:size] for size in sizes]
    return pl.DataFrame(
        {"n_features": sizes, "objective": objectives, "features": names}
    )


def test_only_rounding_counts_as_a_tie():
    assert best(search_of([0.3 + 1e-15, 0.3]))["n_features"] == 1
    assert best(search_of([0.3 + 1e-7, 0.3]))["n_features"] == 2


@pytest.mark.parametrize(
    ("search", "kind", "message"),
    [
        (search_of([1.0]).clear(), ValueError, "has no rows"),
        (search_of([1.0, None]), ValueError, '"objective" has a missing value'),
        (search_of([1.0]).drop("objective"), ColumnNotFoundError, "anneal_features"),
        (search_of([1.0]).explode("features"), TypeError, "lists of names"),
        (search_of([1.0]).with_columns(features=["z"]), ColumnNotFoundError, '"z"'),
    ],
)
def test_a_damaged_search_is_refused(search, kind, message):
    with pytest.raises(kind, match=f"select_subset: .*{message}"):
        small().pipe(tv.select_subset, search)


def test_too_many_features_for_every_subset_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 20 columns, not 21"):
        noise(3, 21).pipe(
            tv.every_subset, cs.all(), target="y", model=LinearRegression()
        )
