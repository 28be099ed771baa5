import re
import warnings

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import expit
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import tidyverbs as tv
from tidyverbs.networks.engine import fitting


def fit(x, y, **options):
    """Give the estimates, and the terms that a warning names."""
    frame = pl.DataFrame(x, orient="row").with_columns(y=y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        weights = frame.pipe(tv.fit_logistic, cs.all(), label="y", **options)
    assert len(caught) <= 1
    assert all("separated" in str(warning.message) for warning in caught)
    named = re.findall(r"column_(\d+)", str(caught[0].message)) if caught else []
    return weights["estimate"].to_numpy(), sorted(map(int, named))


def overlapping(rows=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 2))
    return x, x[:, 0] - x[:, 1] + rng.logistic(size=rows) > 0


def with_a_dummy_in_one_class(rows=300):
    x, y = overlapping(rows)
    return np.c_[x, np.isin(np.arange(rows), np.flatnonzero(y)[:3])], y


def is_separated(x, y):
    """Look for scores that put no row's class below another, by a linear program."""
    design, eye = np.c_[np.ones(len(x)), x], np.eye(y.max() + 1)
    margins = np.array(
        [
            np.kron(row, eye[k] - e)
            for row, k in zip(design, y, strict=True)
            for e in eye
        ]
    )
    best = linprog(-margins.sum(axis=0), -margins, 0 * margins[:, 0], bounds=(-1, 1))
    return best.fun < -1e-6


def firth_by_the_book(x, y):
    design, w = np.c_[x, np.ones(len(x))], np.zeros(x.shape[1] + 1)
    for _ in range(3_000):
        p = expit(design @ w)
        inverse = np.linalg.inv(design.T * (p * (1 - p)) @ design)
        leverage = p * (1 - p) * np.sum(design @ inverse * design, axis=1)
        w += inverse @ design.T @ (y - p + leverage * (0.5 - p)) / 2
    return w


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tolerance": 0},
        {"tolerance": 0.1},
        {"scale": False},
        {"optimizer": "lbfgs"},
        {"optimizer": "sgd"},
        {"batch_size": 4, "tolerance": 1e-4},
    ],
    ids=str,
)
def test_firth_adds_a_half_to_each_cell_of_a_two_by_two_table(options):
    x, y = np.repeat([[0], [1]], [9, 5], axis=0), np.repeat([0, 1], [7, 7])
    estimates, terms = fit(x, y, **options)
    intercept = np.log(2.5 / 7.5)
    assert_allclose(estimates, [np.log(5.5 / 0.5) - intercept, intercept], atol=1e-7)
    assert terms == [0]


def test_the_warning_names_the_method_and_the_users_line():
    frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]})
    with pytest.warns(UserWarning, match='fit_logistic: .* by "x".*Firth') as caught:
        weights = frame.lazy().pipe(tv.fit_logistic, "x", label="y").collect()
    assert caught[0].filename == __file__
    assert weights["history"][0].startswith('{"penalty": "firth"')


X, Y = with_a_dummy_in_one_class()


@pytest.mark.parametrize(
    ("x", "y", "terms"),
    [
        (X, Y, [2]),
        (np.c_[X[:, :2], 1 - X[:, 2]], Y, [2]),
        (np.c_[X[:, :2], X[:, 1] + X[:, 2]], Y, [1, 2]),
        (X[:, :2], X[:, 1] > 0.3, [1]),
        (X[:40, :2], X[:40, 0] > X[:40, 1], [0, 1]),
    ],
    ids=["dummy", "its complement", "difference", "complete", "complete by two"],
)
def test_estimates_are_firths_in_any_units_and_order(x, y, terms):
    expected = firth_by_the_book(x, y)
    units = np.array([1e-9, 1e9, 1e-4])[: x.shape[1]]
    for rows, unit in [(slice(None), 1), (np.argsort(-x[:, 0]), units)]:
        estimates, named = fit((x[rows] + 100) * unit, y[rows])
        assert_allclose(estimates[:-1] * unit, expected[:-1], rtol=1e-5)
        assert named == terms


@pytest.mark.parametrize("classes", [2, 3])
def test_separation_is_found_where_a_linear_program_finds_it(classes):
    rng, verdicts = np.random.default_rng(classes), []
    for _ in range(40):
        x = np.c_[rng.normal(size=30), rng.integers(3, size=30), rng.random(30) < 0.2]
        y = (x @ rng.normal(size=(3, classes)) + rng.gumbel(size=(30, classes))).argmax(
            1
        )
        y[:classes] = range(classes)
        verdicts.append(is_separated(x, y))
        assert bool(fit(x, y)[1]) == verdicts[-1]
    assert 5 < sum(verdicts) < 35


def test_three_separated_rows_are_found_among_many():
    assert fit(*with_a_dummy_in_one_class(110_000))[1] == [2]


def test_one_pair_out_of_order_is_no_separation():
    x, y = np.arange(1_000.0)[:, None], np.arange(1_000) >= 500
    y[[499, 500]] = True, False
    best = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-14)
    estimates, terms = fit(x, y)
    assert estimates[0] == pytest.approx(best.fit(x - 500, y).coef_.item(), rel=1e-6)
    assert not terms


def test_redundant_features_change_nothing_in_firths_fit():
    estimates, terms = fit(np.c_[X, 1 - X[:, 2], np.ones(len(X))], Y)
    assert_allclose(estimates, np.insert(fit(X, Y)[0], 3, [0, 0]), atol=1e-7)
    assert terms == [2]


@pytest.mark.parametrize("options", [{}, {"scale": False}], ids=str)
def test_several_classes_get_the_ridge_that_the_warning_states(options):
    x, y = datasets.load_iris(return_X_y=True)
    with pytest.warns(UserWarning, match="`l2=0.0067` on standardised features"):
        weights = tv.fit_logistic(
            pl.DataFrame(x).with_columns(y=y), cs.all(), label="y", **options
        )
    best = LogisticRegression(C=1 / (0.0067 * 150), tol=1e-12).fit(scale(x), y)
    slopes = weights["estimate"].to_numpy()[:-3].reshape(4, 3).T * x.std(axis=0)
    assert_allclose(slopes, best.coef_, atol=1e-5)


def test_validation_does_not_hide_separation():
    assert fit(X[:, :2], X[:, 1] > 0, validation=0.2)[1] == [1]


@pytest.mark.parametrize(
    "options", [{"l2": 1e-6}, {"epochs": 50}, {"learning_rate": 0.1, "tolerance": 1e-4}]
)
def test_a_penalty_or_a_path_of_the_users_own_is_left_alone(options):
    assert not fit(X, Y, **options)[1]


@pytest.mark.parametrize(
    ("x", "y", "terms"),
    [(X, Y, [2]), (X[:, :2], X[:, 0] > X[:, 1], [0, 1]), (X[:, :2], Y, [])],
)
def test_too_many_coefficients_for_newton_get_the_ridge(x, y, terms, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_COEFFICIENTS", 2)
    monkeypatch.setattr(fitting, "FEW_COEFFICIENTS", 2)
    estimates, named = fit(x, y)
    assert named == terms
    assert_allclose(estimates, fit(x, y, l2=0.0033 if terms else 1e-14)[0], atol=1e-6)
