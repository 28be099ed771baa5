"""Ensembles and votes: what they predict on new rows, and what they store."""

import io
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    SGDClassifier,
)
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import tidyverbs as tv
from tests.selection.tables import ABCD, noise, small, table
from tidyverbs.core import threads

STORED = Path(__file__).parent / "stored"
GASOLINE, WINES = tv.load_gasoline(), tv.load_wines()
SPECTRA, OCTANE = GASOLINE.drop("octane").to_numpy(), GASOLINE["octane"].to_numpy()


def plain_table(seed, rows=200, correlation=0.0):
    """Make 100 columns, of which five matter. Give x, y and a mask of those."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 100)) + correlation * random.normal(size=(rows, 1))
    matters = random.permutation(100) < 5
    return x, x[:, matters].sum(axis=1) + random.normal(size=rows), matters


def test_the_ensemble_predicts_gasoline_better_than_pls_with_any_count():
    ours, theirs = np.empty(60), np.empty((10, 60))
    for train, test in KFold(4, shuffle=True, random_state=0).split(SPECTRA):
        x, y, new = SPECTRA[train], OCTANE[train], SPECTRA[test]
        ours[test] = tv.AnnealingRegressor().fit(x, y).predict(new)
        for count in range(10):
            pls = PLSRegression(count + 1, scale=False)
            theirs[count, test] = pls.fit(x, y).predict(new)
    assert rmse(OCTANE, ours) < min(rmse(OCTANE, each) for each in theirs)


def test_on_noise_nothing_shows_skill_on_new_rows():
    frame = noise(1_060, 80)
    x, y = frame.drop("y").to_numpy(), frame["y"].to_numpy()
    selector = tv.AnnealingSelector(LinearRegression(), members=8)
    for model in (tv.AnnealingRegressor(members=8), make_pipeline(selector, Ridge())):
        assert model.fit(x[:60], y[:60]).score(x[60:], y[60:]) < 0.02
    classifier = tv.AnnealingClassifier(members=8).fit(x[:60], y[:60] > 0)
    assert classifier.score(x[60:], y[60:] > 0) < 0.55


def test_by_default_a_tables_units_make_no_difference():
    random = np.random.default_rng(0)
    x, units = random.normal(size=(200, 40)), 10 ** random.uniform(-6, 6, 40)
    y = x[:, :30].sum(axis=1) + random.normal(size=200)
    for model, target in [
        (tv.AnnealingRegressor(members=3), y),
        (tv.AnnealingClassifier(members=3), y > 0),
    ]:
        plain = model.fit(x, target).coef_
        assert np.count_nonzero(plain) > 20
        np.testing.assert_allclose(model.fit(x * units, target).coef_ * units, plain)


def test_by_default_a_spectrum_is_not_scaled():
    unscaled = {"estimator": PLSRegression(scale=False), "components": "auto"}
    ours, expected = (
        tv.AnnealingRegressor(members=3, **options).fit(SPECTRA, OCTANE).coef_
        for options in ({}, unscaled)
    )
    np.testing.assert_array_equal(ours, expected)


def test_by_default_a_target_of_small_numbers_is_predicted_as_well_as_the_others():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 20))
    y = x[:, :5] + x[:, 5:10] + 0.2 * random.normal(size=(300, 5))
    y = y[:, :2] * [1e3, 1e-3] + 7
    predicted = tv.AnnealingRegressor(members=4).fit(x[:100], y[:100]).predict(x[100:])
    errors = rmse(y[100:], predicted, multioutput="raw_values")
    assert (errors < 0.2 * y.std(axis=0)).all()


@pytest.mark.parametrize("target", ["a", ["a", "b"]])
def test_an_ensemble_of_no_rows_is_refused(target):
    with pytest.raises(ValueError, match="needs at least 2"):
        small().head(0).pipe(tv.anneal_ensemble, ["c", "d"], target=target)


@pytest.mark.parametrize(("seed", "correlation"), [(0, 0), (1, 0), (2, 1.5)])
def test_a_vote_keeps_the_columns_that_matter_and_few_others(seed, correlation):
    x, y, matters = plain_table(seed, correlation=correlation)
    selector = tv.AnnealingSelector(LinearRegression()).fit(x, y)
    assert selector.strategy_ == "vote"
    assert selector.support_[matters].all()
    assert selector.support_.sum() <= 15


def test_a_vote_keeps_under_half_of_a_spectrum_and_reports_its_error():
    model = PLSRegression(scale=False)
    selector = tv.AnnealingSelector(model, components="auto", keep=[0])
    selector.fit(GASOLINE.drop("octane"), OCTANE)
    assert selector.support_[0]
    assert 0.3 < selector.support_.mean() < 0.5
    kept = selector.get_feature_names_out().tolist()
    options = {"target": "octane", "model": model, "components": "auto"}
    _, error, count = GASOLINE.pipe(tv.subset_error, kept, **options).row(0)
    assert selector.search_error_ == pytest.approx(error)
    assert (selector.n_components_, selector.kernel_share_) == (count, 1)
    shares = dict(selector.search_.pipe(tv.selection_frequency).rows())
    expected = [shares.get(name, 0) for name in selector.feature_names_in_]
    np.testing.assert_allclose(selector.frequency_, expected)


@pytest.mark.parametrize(
    ("options", "strategy"),
    [
        ({}, "vote"),
        ({"keep": "c", "bands": 2, "cv": 3, "penalty": 0}, "vote"),
        ({"strategy": "best"}, "best"),
        ({"strategy": "vote", "steps": 50}, "vote"),
        ({"penalty": 0.1}, "best"),
        ({"min_features": 1}, "best"),
        ({"max_features": 4}, "best"),
        ({"start": "a"}, "best"),
        ({"steps": 50}, "best"),
        ({"chains": 2}, "best"),
    ],
)
def test_the_selector_votes_unless_its_search_is_steered(options, strategy):
    selector = tv.AnnealingSelector(LinearRegression(), **options)
    selector.fit(small().drop("y"), small()["y"])
    assert selector.strategy_ == strategy
    assert selector.get_feature_names_out().tolist() == ["c", "d"]


def test_members_are_refused_where_nothing_votes():
    with pytest.raises(ValueError, match="`members` is for a vote"):
        tv.AnnealingSelector(Ridge(), members=3, penalty=1).fit(SPECTRA, OCTANE)


@pytest.mark.parametrize(("low", "high"), [(1, 3), (30, 40)])
def test_a_vote_obeys_the_limits_on_its_size(low, high):
    x, y, _ = plain_table(0)
    limits = {"min_features": low, "max_features": high}
    selector = tv.AnnealingSelector(Ridge(), strategy="vote", members=6, **limits)
    assert low <= selector.fit(x, y).support_.sum() <= high


def test_after_ctrl_c_the_finished_searches_vote():
    calls = []

    def objective(features, target):
        calls.append(None)
        if len(calls) == 40:
            raise KeyboardInterrupt
        return features.width - 2.0 * ("c" in features)

    selector = tv.AnnealingSelector(objective)
    with pytest.raises(tv.SearchInterrupted):
        selector.fit(small().drop("y"), small()["y"])
    assert selector.get_feature_names_out().tolist() == ["c"]
    assert not selector.finished_


@pytest.mark.parametrize(
    "model",
    [
        PLSRegression(3),
        LinearRegression(),
        make_pipeline(StandardScaler(), Ridge(5)),
        make_pipeline(MinMaxScaler(), Lasso(0.01)),
    ],
    ids=["pls", "least squares", "ridge", "no kernel"],
)
@pytest.mark.parametrize("target", [["alcohol"], ["alcohol", "proline"]])
def test_members_that_keep_everything_are_the_model_itself(model, target):
    frame = WINES.drop("vintage")
    x = frame.drop(target)
    options = {"target": target, "model": model, "keep": x.columns, "members": 2}
    ensemble = frame.pipe(tv.anneal_ensemble, cs.all(), **options)
    predicted = x.pipe(tv.with_prediction, ensemble).select(cs.ends_with("_predicted"))
    expected = model.fit(x, frame[target].to_numpy()).predict(x)
    np.testing.assert_allclose(predicted, expected.reshape(len(x), -1), rtol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        LDA(),
        LDA(solver="lsqr", shrinkage="auto"),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(
            StandardScaler(), SGDClassifier("modified_huber", random_state=0)
        ),
        KNeighborsClassifier(),
    ],
    ids=["lda", "ledoit-wolf", "logistic", "not a softmax", "not linear"],
)
@pytest.mark.parametrize("without", ["", "Barolo"])
def test_classifiers_that_keep_everything_are_the_model_itself(model, without):
    frame = WINES.filter(pl.col("vintage") != without)
    x, y = frame.drop("vintage"), frame["vintage"]
    ours = tv.AnnealingClassifier(model, keep=x.columns, members=2).fit(x, y)
    expected = model.fit(x, y).predict_proba(x)
    np.testing.assert_allclose(ours.predict_proba(x), expected, atol=1e-8)
    assert hasattr(ours, "coef_") != isinstance(model, KNeighborsClassifier)
    if hasattr(ours, "coef_"):
        scores = (x.to_numpy() @ ours.coef_.T + ours.intercept_).squeeze()
        np.testing.assert_allclose(ours.decision_function(x), scores, atol=1e-7)


def test_the_regressor_is_the_verb():
    ensemble = GASOLINE.pipe(tv.anneal_ensemble, cs.all(), target="octane", members=5)
    fitted = tv.AnnealingRegressor(members=5).fit(
        GASOLINE.drop("octane").to_pandas(), OCTANE
    )
    fitted = pickle.loads(pickle.dumps(fitted))
    assert ensemble["term"].to_list() == ["(Intercept)", *fitted.feature_names_in_]
    np.testing.assert_allclose(ensemble["estimate"], [fitted.intercept_, *fitted.coef_])
    np.testing.assert_array_equal(ensemble["frequency"][1:], fitted.frequency_)
    assert ((fitted.coef_ != 0) == (fitted.frequency_ > 0)).all()


def test_one_seed_gives_one_ensemble_at_any_number_of_threads(monkeypatch):
    def ensemble(count, seed=0):
        monkeypatch.setattr(threads.pl, "thread_pool_size", lambda: count)
        options = {"target": "octane", "members": 6, "seed": seed}
        return GASOLINE.pipe(tv.anneal_ensemble, cs.all(), **options)

    assert_frame_equal(ensemble(1), ensemble(3), check_exact=True)
    assert not ensemble(1).equals(ensemble(1, seed=1))


@pytest.mark.parametrize("model", [KNeighborsRegressor(), PoissonRegressor(), max])
def test_a_table_is_only_for_a_linear_model(model):
    frame = noise(20, 3).with_columns(pl.col("y").abs())
    with pytest.raises(TypeError, match="AnnealingRegressor"):
        frame.pipe(tv.anneal_ensemble, cs.all(), target="y", model=model)


@pytest.mark.parametrize(
    "ensemble", [tv.AnnealingRegressor(LDA()), tv.AnnealingClassifier(Ridge())]
)
def test_an_estimator_of_the_other_kind_is_refused(ensemble):
    with pytest.raises(
        TypeError, match=r"`estimator` must be a (regressor|classifier)"
    ):
        ensemble.fit(SPECTRA, OCTANE > 87)


@pytest.mark.parametrize("cv", [3, "loo", GroupKFold(3)], ids=str)
@pytest.mark.parametrize("kind", [tv.AnnealingRegressor, tv.AnnealingSelector])
def test_no_member_splits_a_group(kind, cv):
    seen = []

    class Spy(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.train_ = set(X[:, 0])
            return self

        def predict(self, X):
            seen.append(self.train_.isdisjoint(X[:, 0]))
            return X[:, 0]

    groups = np.random.default_rng(0).permutation(75) // 3
    x = np.column_stack([groups, np.arange(75)])
    kind(Spy(), cv=cv, keep=[0], members=3).fit(x, np.sin(groups), groups)
    assert len(seen) > 6
    assert all(seen)


def test_members_keep_a_splitters_order_in_time():
    class Forecast(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.last_ = X.max()
            return self

        def predict(self, X):
            assert X.min() > self.last_
            return X[:, 0]

    time = np.arange(50.0)
    tv.AnnealingRegressor(Forecast(), cv=TimeSeriesSplit(3), members=3).fit(
        time[:, None], time
    )


@pytest.mark.parametrize("model", [None, LDA()], ids=["pls-da", "lda"])
def test_a_table_for_classes_predicts_them_in_their_own_type(model):
    wines = WINES.with_columns(
        pl.col("vintage").cast(pl.Enum(["Grignolino", "Barolo", "Barbera"]))
    )
    options = {"target": "vintage", "model": model, "members": 8}
    ensemble = wines[::2].pipe(tv.anneal_ensemble, cs.all(), **options)
    new = wines[1::2].pipe(tv.with_prediction, ensemble)
    assert new["vintage_predicted"].dtype == new["vintage"].dtype
    assert (new["vintage_predicted"] == new["vintage"]).mean() > 0.9
    blank = wines.with_columns(cs.numeric() * np.nan).pipe(tv.with_prediction, ensemble)
    assert blank["vintage_predicted"].is_null().all()


@pytest.mark.parametrize("classes", [False, True])
def test_a_table_survives_a_csv_file_though_its_names_are_numbers(classes):
    frame = table(SPECTRA[:, ::3], OCTANE).rename(lambda name: name[1:] or "999")
    if classes:
        frame = frame.with_columns((pl.col("999") > 87).cast(pl.String) + "!")
    ensemble = frame.pipe(tv.anneal_ensemble, cs.all(), target="999", members=3)
    restored = pl.read_csv(io.StringIO(ensemble.write_csv()))
    assert_frame_equal(
        *(frame.pipe(tv.with_prediction, each) for each in (ensemble, restored)),
        check_exact=True,
    )


def test_stored_ensembles_still_predict():
    ensemble = pl.scan_parquet(STORED / "ensemble.parquet")
    result = small().drop("a", "b").pipe(tv.with_prediction, ensemble, prefix="old_")
    np.testing.assert_allclose(result["old_y_predicted"], result["y"])
    classes = pl.read_parquet(STORED / "ensemble_of_classes.parquet")
    result = small().select(ABCD).pipe(tv.with_prediction, classes)
    assert "".join(result["half_predicted"]) == "uuuuvvvv"


TABLE = pl.DataFrame(
    {
        "target": ["u", "u", "u", "v", "v"],
        "term": ["(Intercept)", "a", "b", "(Intercept)", "b"],
        "estimate": [1.0, 2.0, 0.0, 5.0, -1.0],
    }
)


def test_a_missing_value_spoils_only_the_predictions_that_use_it():
    frame = pl.DataFrame({"a": [1, None, 3], "b": [1.0, 2.0, np.nan]})
    assert frame.pipe(tv.with_prediction, TABLE).drop("a", "b").to_dict(
        as_series=False
    ) == {
        "u_predicted": [3, None, 7],
        "v_predicted": [4, 3, None],
    }


@pytest.mark.parametrize("cuts", [[], [7, 40_000, 40_001, 590_000]])
def test_predictions_are_the_same_however_the_rows_are_chunked(cuts):
    a, b = np.random.default_rng(0).integers(100, size=(2, 600_000))
    parts = zip(np.split(a, cuts), np.split(b / 2, cuts), strict=True)
    frame = pl.concat([pl.DataFrame(list(p), ["a", "b"]) for p in parts], rechunk=False)
    ensemble = TABLE[:3].with_columns(estimate=pl.Series([1.0, 2.0, 6.0]))
    predicted = frame.pipe(tv.with_prediction, ensemble)["u_predicted"]
    np.testing.assert_array_equal(predicted, 1 + 2 * a + 3 * b)


@pytest.mark.parametrize(
    ("ensemble", "message"),
    [
        (TABLE.clear(), "has no rows"),
        (TABLE[1:], r'no "\(Intercept\)" for "u"'),
        (pl.concat([TABLE, TABLE[1]]), 'the term "a" twice for "u"'),
        (
            TABLE.with_columns(TABLE["estimate"].clone().scatter(2, None)),
            "missing value in row 2",
        ),
    ],
)
def test_a_damaged_table_is_refused(ensemble, message):
    with pytest.raises(ValueError, match=f"with_prediction: .*{message}"):
        small().pipe(tv.with_prediction, ensemble)
