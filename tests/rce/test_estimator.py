import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tidyverbs as tv

X, Y = [[0], [1], [4], [5]], ["ok", "ok", "bad", "bad"]
QUERIES = [[0.5], [2.5], [50]]


@parametrize_with_checks(
    [
        tv.RCEClassifier(),
        tv.RCEClassifier(prune=True, rule="exclusive", lambda_max=5),
        tv.RCEClassifier(rule="soft", enemies=2, scale=True, lambda_max="auto"),
        tv.RCEClassifierCV(),
    ]
)
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_a_text_reject_label_marks_both_kinds_of_reject():
    model = tv.RCEClassifier(lambda_max=10, reject_label="unknown").fit(X, Y)
    assert model.predict(QUERIES).tolist() == ["ok", "unknown", "unknown"]


@pytest.mark.parametrize(
    "labels", [np.uint8([255, 0]), np.uint64([2**63 + 1, 0]), np.array([True, False])]
)
def test_minus_one_stays_minus_one_beside_unsigned_labels(labels):
    model = tv.RCEClassifier(reject_label=-1).fit(X, labels.repeat(2))
    assert model.predict(QUERIES).tolist() == [int(labels[0]), -1, -1]


@pytest.mark.parametrize(
    ("labels", "reject", "error"),
    [(Y, "ok", ValueError), (Y, -1, TypeError), ([0, 0, 1, 1], "unknown", TypeError)],
)
def test_a_reject_label_must_be_new_and_of_the_labels_kind(labels, reject, error):
    with pytest.raises(error, match="RCEClassifier: `reject_label`"):
        tv.RCEClassifier(reject_label=reject).fit(X, labels)


def test_the_rule_decides_only_what_is_rejected():
    model = tv.RCEClassifier(rule="exclusive").fit(X[:3], Y[:3])
    assert model.predict([[2.5]]) == ["ok"]
    assert model.set_params(reject_label="?").predict([[2.5]]) == ["?"]
    assert model.set_params(rule="vote").predict([[2.5]]) == ["ok"]


def test_probabilities_sum_to_one_and_back_the_prediction_even_far_away():
    model, queries = tv.RCEClassifier(lambda_max=10).fit(X, Y), [[0.5], [2.4], [50]]
    proba = model.predict_proba(queries)
    np.testing.assert_allclose(
        proba, [[1 / 6, 5 / 6], [0.5, 0.5], [0.5, 0.5]], atol=1e-5
    )
    assert model.predict(queries).tolist() == ["ok", "ok", "bad"]
    assert roc_auc_score(["ok", "ok", "bad"], proba[:, 1]) == 1


@pytest.mark.parametrize("rule", ["vote", "exclusive", "soft"])
def test_confidence_grows_with_the_hits_and_is_nil_without_any(rule):
    X, y = [[0]] * 200 + [[10], [20]], ["many"] * 200 + ["one", "other"]
    model, queries = tv.RCEClassifier(rule=rule).fit(X, y), [[0], [10], [1e6]]
    many, one, none = model.predict_proba(queries).max(axis=1)
    assert many > 0.99 > one > 0.5
    assert none == pytest.approx(1 / 3, abs=1e-4)
    scores = model.decision_function(queries)
    assert scores.argmax(axis=1).tolist() == [0, 1, 2]
    assert (scores > 0).sum(axis=1).tolist() == [1, 1, 1]
    assert scores[0, 0] > scores[1, 1] > 1e-4 > scores[2, 2]


def test_the_decision_function_is_the_verbs_margin_with_a_sign():
    model = tv.RCEClassifier(rule="soft").fit(X, Y)
    rows = pl.DataFrame({"x0": [0.5, 4.2]}).pipe(
        tv.rce_classify, model.prototypes_, rule="soft"
    )
    expected = rows["rce_margin"].to_numpy() * [1, -1]
    np.testing.assert_allclose(
        model.decision_function([[0.5], [4.2]]), expected, atol=1e-5
    )


def test_a_class_that_was_never_seen_scores_lowest():
    X, y = load_iris(return_X_y=True)
    known, rows = (y > 0) & (np.arange(150) % 2 == 0), np.arange(150) % 2 == 1
    model = tv.RCEClassifier(lambda_max="auto", scale=True).fit(X[known], y[known])
    assert roc_auc_score(y[rows] > 0, model.score_samples(X[rows])) > 0.98


def test_a_lone_class_is_certain():
    model = tv.RCEClassifier(lambda_max=1).fit(X, ["ok"] * 4)
    assert model.predict_proba(QUERIES).tolist() == [[1]] * 3


@pytest.mark.parametrize(
    "series", [pl.Series, lambda name, y: pd.Series(y, name=name, dtype="string")]
)
@pytest.mark.parametrize("labels", [["ok", None, "bad", "bad"], ["ok"] * 4])
def test_a_null_label_or_a_lone_class_is_an_error_that_names_it(series, labels):
    with pytest.raises(ValueError, match=r'RCEClassifier: .*"state"'):
        tv.RCEClassifier().fit(X, series("state", labels))


@pytest.mark.parametrize("convert", ["clone", "lazy", "to_pandas", "to_arrow"])
def test_its_prototypes_are_the_verbs_from_any_kind_of_frame(convert):
    train = pl.DataFrame({"a": [0.0, 1, 4, 5], "^b$": [1.0, 0, 2, 2], "state": Y})
    features = getattr(train.drop("state"), convert)()
    model = tv.RCEClassifier(prune=True).fit(features, train["state"])
    expected = train.pipe(tv.with_lambda_radii, ["a", "^b$"], label="state")
    assert (
        model.prototypes_.rows(named=True) == tv.prune_prototypes(expected).to_dicts()
    )
    assert model.feature_names_in_.tolist() == ["a", "^b$"]
    assert pickle.loads(pickle.dumps(model)).predict(features).tolist() == Y


def test_features_may_bear_the_names_that_it_adds():
    features = pl.DataFrame({"lambda": [0, 3], "prototype": [0, 4], "y": [0, 0]})
    model = tv.RCEClassifier().fit(features, [7, 8])
    assert model.prototypes_["lambda"].to_list() == [5, 5]
    classified = features.pipe(tv.rce_classify, model.prototypes_)
    assert_frame_equal(
        classified.select("rce_class"), pl.DataFrame({"rce_class": [7, 8]})
    )


def test_the_scorer_charges_its_cost_for_a_reject_and_one_for_an_error():
    model = tv.RCEClassifier(reject_label="?").fit(X, Y)
    queries, truth = [[0], [50], [5], [1]], ["ok", "ok", "bad", "bad"]
    assert tv.reject_scorer(0.2)(model, queries, truth) == pytest.approx(1 - 1.2 / 4)
    assert tv.reject_scorer(1)(model, queries, truth) == model.score(queries, truth)


def test_a_grid_search_trades_coverage_for_accuracy():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), tv.RCEClassifier(reject_label=-1)),
        {"rceclassifier__lambda_max": [0.4, np.inf]},
        scoring={"cheap": tv.reject_scorer(0), "dear": tv.reject_scorer(0.9)},
        refit="dear",
        cv=3,
        n_jobs=2,
    ).fit(*load_iris(return_X_y=True))
    assert search.cv_results_["rank_test_cheap"].tolist() == [1, 2]
    assert search.cv_results_["rank_test_dear"].tolist() == [2, 1]


def test_prototypes_assigned_to_a_model_count():
    model = tv.RCEClassifier(reject_label="?").fit(X, Y)
    model.prototypes_ = model.prototypes_.filter(y="ok")
    assert model.predict([[0], [5]]).tolist() == ["ok", "?"]
    assert model.classes_.tolist() == ["ok"]
    other = tv.RCEClassifier().fit(np.eye(4), Y)
    with pytest.raises(ValueError, match='must have the features "x0", not'):
        model.prototypes_ = other.prototypes_


def test_a_failed_fit_leaves_no_earlier_model_behind():
    model = tv.RCEClassifier().fit(X, Y)
    with pytest.raises(ValueError, match="one class"):
        model.fit([[0, 0], [1, 1]], ["new", "new"])
    with pytest.raises(NotFittedError):
        model.predict([[0, 0]])


def test_two_features_of_one_name_are_refused():
    with pytest.raises(ValueError, match="unique"):
        tv.RCEClassifier().fit(pd.DataFrame(np.eye(2), columns=["a", "a"]), [0, 1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X[["b", "a"]], "same order"),
        (lambda X: X.assign(b=np.nan), "NaN"),
        (lambda X: X.assign(b=np.inf), "infinite"),
        (lambda X: X[:0], "0 sample"),
    ],
)
def test_pandas_rows_are_checked_before_they_are_classified(spoil, message):
    X = pl.DataFrame({"a": [0, 4], "b": [0.5, 0.5]}).to_pandas()
    model = tv.RCEClassifier().fit(X, [7, 8])
    assert model.predict(X).tolist() == [7, 8]
    with pytest.raises(ValueError, match=message):
        model.predict(spoil(X))
