"""What reaches a user's model, splitter and metric, and what their failures mean."""

import threading

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import sklearn
from sklearn import metrics
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import tidyverbs as tv
from tests.selection.tables import ABCD, noise, small


def error(frame, model, features=None, **options):
    features = features or cs.starts_with("x")
    result = frame.pipe(tv.subset_error, features, target="y", model=model, **options)
    return result["error"].item()


def test_every_thread_has_the_scikit_learn_settings_of_the_call():
    seen = set()

    def spy(features, target):
        seen.add(sklearn.get_config()["transform_output"])
        return 1.0

    with sklearn.config_context(transform_output="pandas"):
        small().pipe(tv.anneal_features, ABCD, target="y", model=spy, chains=4)
        lazy = small().lazy().pipe(tv.subset_error, ABCD, target="y", model=spy)
    elsewhere = threading.Thread(target=lazy.collect)
    elsewhere.start()
    elsewhere.join()
    assert seen == {"pandas"}


@pytest.mark.parametrize("verb", [tv.anneal_features, tv.every_subset])
@pytest.mark.parametrize("fault", [OSError, KeyError, TypeError, RuntimeError])
def test_a_failure_that_is_not_the_subsets_fault_is_raised(verb, fault):
    def flaky(features, target):
        if features.columns == ["c", "d"]:
            raise fault("not about the numbers")
        return float(features.width)

    with pytest.raises(fault, match="not about the numbers"):
        small().pipe(verb, ABCD, target="y", model=flaky)


def test_an_invalid_parameter_is_raised_as_it_is():
    with pytest.raises(TypeError, match="The 'alpha' parameter"):
        error(noise(9, 2), Lasso(alpha=-1))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String, pl.Date])
def test_a_splitter_gets_the_groups_as_they_are(dtype):
    groups = pl.Series(np.random.default_rng(0).permutation(60) // 5 * 7).cast(dtype)
    frame, seen = noise(60, 3).with_columns(g=groups), []

    class Spy(GroupKFold):
        def split(self, X, y, groups):
            seen.append(groups)
            return super().split(X, y, groups)

    x, y, model = frame[:, :3], frame["y"], LinearRegression()
    predicted = cross_val_predict(model, x, y, groups=groups, cv=GroupKFold(3))
    expected = pytest.approx(metrics.root_mean_squared_error(y, predicted))
    assert error(frame, model, cv=Spy(3), groups="g") == expected
    tv.AnnealingSelector(model, cv=Spy(3), steps=1).fit(x, y, groups)
    assert all(np.array_equal(given, groups.to_numpy()) for given in seen)


def labelled(classes):
    return noise(30, 2).with_columns(y=pl.int_range(30) % classes)


@pytest.mark.parametrize(
    ("scoring", "classes"),
    [
        (metrics.log_loss, 2),
        (metrics.log_loss, 3),
        (metrics.brier_score_loss, 2),
        (lambda truth, p: 1 - metrics.roc_auc_score(truth, p), 2),
        (lambda truth, p: -metrics.average_precision_score(truth, p), 2),
    ],
)
def test_a_metric_of_probabilities_is_never_given_labels(scoring, classes):
    with pytest.raises(ValueError, match=r"reads probabilities.*neg_log_loss"):
        error(labelled(classes), LDA(), scoring=scoring)


@pytest.mark.parametrize(
    "scoring",
    [
        metrics.zero_one_loss,
        metrics.mean_absolute_error,
        lambda truth, predicted: np.mean(truth != predicted),
        lambda truth, predicted: np.mean(truth != (predicted > 0.5)),
    ],
)
def test_a_metric_of_labels_is_taken(scoring):
    assert error(labelled(2), LDA(), scoring=scoring) == error(labelled(2), LDA())


@pytest.mark.parametrize("third", [pl.lit(0.1), pl.col("x0") - 3 * pl.col("x1")])
@pytest.mark.parametrize("cv", ["loo", 3])
@pytest.mark.parametrize("offset", [0, 1e5])
@pytest.mark.parametrize(
    "model",
    [
        PLSRegression(3),
        PLSRegression(3, scale=False),
        make_pipeline(MinMaxScaler(), PLSRegression(3)),
    ],
    ids=str,
)
def test_pls_stops_at_the_rank_where_it_is_least_squares(third, cv, offset, model):
    frame = noise(12, 2).with_columns(pl.col("x0") + offset)
    assert error(frame.with_columns(x2=third), model, cv=cv) == pytest.approx(
        error(frame, LinearRegression(), cv=cv), rel=1e-6
    )


def test_fewer_columns_than_a_fixed_count_of_components_stay_unfit():
    with pytest.raises(ValueError, match="n_components"):
        error(noise(12, 2), PLSRegression(3))


@pytest.mark.parametrize(
    ("model", "classes", "scoring", "method", "metric"),
    [
        (LDA(), 2, "roc_auc", "decision_function", metrics.roc_auc_score),
        (SVC(), 2, "roc_auc", "decision_function", metrics.roc_auc_score),
        (LDA(), 3, "balanced_accuracy", "predict", metrics.balanced_accuracy_score),
        (
            LDA(),
            3,
            "average_precision",
            "decision_function",
            metrics.average_precision_score,
        ),
        (
            LogisticRegression(),
            3,
            "neg_log_loss",
            "predict_proba",
            lambda *a: -metrics.log_loss(*a),
        ),
        (LinearRegression(), 5, metrics.get_scorer("r2"), "predict", metrics.r2_score),
    ],
)
def test_a_scorer_gives_the_negated_score_of_the_pooled_responses(
    model, classes, scoring, method, metric
):
    frame, cv = labelled(classes), KFold(5)
    x, y = frame.drop("y").to_numpy(), frame["y"].to_numpy()
    score = metric(y, cross_val_predict(model, x, y, cv=cv, method=method))
    assert error(frame, model, cv=cv, scoring=scoring) == pytest.approx(-score)


def test_a_users_own_scorer_gets_each_folds_fitted_estimator():
    def slope(estimator, X, y):
        return estimator.coef_[0]

    frame = noise(12, 2).with_columns(y=3 * pl.col("x0"))
    assert error(frame, LinearRegression(), scoring=slope) == pytest.approx(-3)


@pytest.mark.parametrize(
    ("model", "scoring", "message"),
    [
        (LDA(), "roc_auc", "does not suit.*multi_class"),
        (SVC(), "neg_log_loss", "does not suit.*predict_proba"),
        (LDA(), "acuracy", "get_scorer_names"),
    ],
)
def test_a_scorer_that_cannot_work_says_why(model, scoring, message):
    with pytest.raises(ValueError, match=message):
        error(labelled(3), model, scoring=scoring)


def holed():
    frame = noise(30, 3).with_columns(y=pl.col("x1"))
    return frame.with_columns(frame["x1"].scatter([0, 7], None))


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(random_state=0),
        make_pipeline(SimpleImputer(), LinearRegression()),
    ],
    ids=["tree", "imputer"],
)
def test_nan_passes_through_to_a_model_that_takes_it(model):
    x, y, cv = holed().drop("y").to_numpy(), holed()["y"], KFold(3)
    expected = metrics.root_mean_squared_error(y, cross_val_predict(model, x, y, cv=cv))
    assert error(holed(), model, cv=cv) == pytest.approx(expected)
    selector = tv.AnnealingSelector(model, cv=2, members=2).fit(x, y)
    assert np.isnan(selector.transform(x)).sum() == 2
    regressor = tv.AnnealingRegressor(model, cv=2, members=2).fit(x, y)
    assert np.isfinite(regressor.predict(x)).all()


@pytest.mark.parametrize("model", [Lasso(), make_pipeline(MinMaxScaler(), Lasso())])
def test_nan_is_located_for_a_model_that_does_not_take_it(model):
    with pytest.raises(ValueError, match='"x1" is null in row 0'):
        error(holed(), model)
    with pytest.raises(ValueError, match=r'"x1" is missing.* row 0'):
        tv.AnnealingRegressor(model).fit(holed().drop("y"), holed()["y"])
