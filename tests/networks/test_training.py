import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import expit
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import tidyverbs as tv
from tidyverbs.core import threads
from tidyverbs.networks.engine import descent


def table(x, y):
    return pl.DataFrame(x, orient="row").with_columns(y=y)


def noisy(rows=500, features=3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, features))
    return x, x[:, 0] - x[:, 1] + rng.logistic(size=rows) > 0.5


def years_and_their_squares():
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 1_000)
    return np.c_[year, year**2], (year - 2005) ** 2 / 50 + rng.logistic(size=1_000) > 1


def rare_class():
    x, _ = noisy(10_000)
    return x, x[:, 0] + np.random.default_rng(1).logistic(size=10_000) > 6


def one_far_value(far):
    x, y = noisy(2_000)
    x[y.argmax(), 0] = far
    return x, y


def skewed():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 3, size=(2_000, 3))
    return x, x[:, 0] - x[:, 1] + rng.logistic(size=2_000) > 0


def logistic(frame, **options):
    return frame.pipe(tv.fit_logistic, cs.all(), label="y", **options)


def network(frame, **options):
    return frame.pipe(tv.train_network, cs.all(), label="y", **options)


def shares(frame, weights):
    return frame.pipe(tv.feed_forward, weights).select(cs.starts_with("probability_"))


def accuracy(frame, weights):
    return (
        frame.pipe(tv.feed_forward, weights)["predicted_class"] == frame["y"]
    ).mean()


@pytest.mark.parametrize(
    ("load", "c", "options"),
    [
        (noisy, np.inf, {}),
        (noisy, np.inf, {"batch_size": 32}),
        (noisy, 0.01, {"optimizer": "sgd"}),
        (years_and_their_squares, np.inf, {}),
        (rare_class, np.inf, {}),
        (skewed, np.inf, {}),
        (skewed, np.inf, {"batch_size": 500, "tolerance": 1e-3}),
        (lambda: noisy(2_000, 120), np.inf, {}),
        (lambda: noisy(120_000), np.inf, {}),
        (lambda: datasets.load_breast_cancer(return_X_y=True), 1, {}),
        (lambda: datasets.load_wine(return_X_y=True), 1, {}),
        (lambda: datasets.load_iris(return_X_y=True), 1, {"batch_size": 32}),
    ],
)
def test_fit_logistic_reaches_scikit_learns_optimum_on_raw_features(load, c, options):
    x, y = load()
    frame, l2 = table(x, y), 1 / (c * len(y))
    best = LogisticRegression(C=c, solver="newton-cholesky", tol=1e-9).fit(scale(x), y)
    optimum = log_loss(y, best.predict_proba(scale(x))) + l2 / 2 * np.sum(best.coef_**2)

    fit = logistic(frame, l2=l2, **options)

    slopes = fit.drop_nulls("input")["estimate"].to_numpy().reshape(x.shape[1], -1)
    penalty = l2 / 2 * np.sum((slopes.T * x.std(axis=0)) ** 2)
    loss = log_loss(y, shares(frame, fit)) + penalty
    assert loss == pytest.approx(optimum, abs=1e-9)


@pytest.mark.parametrize("optimizer", ["auto", "lbfgs", "adagrad", "sgd"])
@pytest.mark.parametrize("far", [9_999, 999_999_999, 3e38])
def test_a_far_value_on_its_own_side_leaves_the_coefficients_alone(far, optimizer):
    x, y = one_far_value(far)
    near = x[:, 0] < far
    best = LogisticRegression(C=np.inf, tol=1e-9).fit(x[near], y[near])
    fit = logistic(table(x, y), optimizer=optimizer)
    assert_allclose(fit["estimate"], np.r_[best.coef_[0], best.intercept_], rtol=1e-3)


@pytest.mark.parametrize("optimizer", ["adagrad", "sgd"])
def test_a_far_value_does_not_hide_its_feature_from_a_network(optimizer):
    plain, odd = (table(*one_far_value(far)) for far in (1, 999_999))
    options = {"hidden": 10, "epochs": 10, "optimizer": optimizer}
    expected = accuracy(plain, network(plain, **options))
    assert accuracy(odd, network(odd, **options)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("optimizer", ["auto", "lbfgs", "sgd"])
@pytest.mark.parametrize("c", [0.1, 1e6])
def test_without_scale_the_optimum_is_that_of_the_raw_penalty(c, optimizer):
    x, y = noisy()
    x = x * [1e-2, 1e3, 1] + [0, 5e4, 0]
    best = LogisticRegression(C=c, solver="newton-cholesky", tol=1e-12).fit(x, y)
    fit = logistic(table(x, y), l2=1 / (c * len(y)), scale=False, optimizer=optimizer)
    assert_allclose(fit["estimate"], np.r_[best.coef_[0], best.intercept_], rtol=1e-3)


@pytest.mark.parametrize("epochs", [2, 5, 9])
def test_a_fit_cut_short_keeps_the_lowest_loss_that_it_met(epochs):
    x, y = rare_class()
    fit = logistic(table(x, y), epochs=epochs)
    lowest = fit.pipe(tv.loss_by_epoch)["loss"].min()
    assert log_loss(y, shares(table(x, y), fit)) == pytest.approx(lowest)


def test_the_coefficients_are_log_odds_in_the_features_own_units():
    x, y = noisy()
    x = x * [1, 100, 0.01] + [5, 0, -1]
    best = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-9).fit(x, y)

    fit = logistic(table(x, y))

    assert fit["term"].to_list() == ["column_0", "column_1", "column_2", "(Intercept)"]
    assert fit.select("class", "baseline").unique().rows() == [(True, False)]
    assert_allclose(fit["estimate"], np.r_[best.coef_[0], best.intercept_], rtol=1e-4)


@pytest.mark.parametrize("optimizer", ["adagrad", "sgd"])
def test_a_fixed_rate_takes_the_textbooks_steps(optimizer):
    x, y = noisy()
    design, w, squares, losses = np.c_[x, np.ones(len(x))], np.zeros(4), 0, []
    for _ in range(5):
        losses.append(log_loss(y, expit(design @ w)) + 0.1 / 2 * w[:3] @ w[:3])
        g = (expit(design @ w) - y) @ design / len(x) + 0.1 * np.r_[w[:3], 0]
        squares += g**2
        w -= 0.5 * g / (np.sqrt(squares) + 1e-10 if optimizer == "adagrad" else 1)

    fit = logistic(
        table(x, y),
        optimizer=optimizer,
        learning_rate=0.5,
        l2=0.1,
        epochs=5,
        scale=False,
    )

    assert_allclose(fit["estimate"], w, rtol=1e-10)
    assert_allclose(fit.pipe(tv.loss_by_epoch)["loss"], losses, rtol=1e-10)


def test_constant_and_redundant_features_get_no_weight_and_change_nothing():
    frame = table(*noisy())
    padded = frame.with_columns(
        tenth=0.1, total=pl.col("column_0") + pl.col("column_1")
    )
    fit = logistic(padded)
    assert fit["estimate"][3:5].to_list() == [0, 0]
    assert_allclose(shares(padded, fit), shares(frame, logistic(frame)), atol=1e-3)
    constant = network(padded, epochs=1).filter(term="tenth")
    assert constant["estimate"].unique().to_list() == [0]


@pytest.mark.parametrize("train", [logistic, network])
def test_units_and_offsets_change_nothing(train):
    x, y = noisy()
    plain, odd = table(x, y), table(x * [1e-30, 1e30, 1] + [0, 0, 1e9], y)
    assert_allclose(
        shares(odd, train(odd, epochs=5)),
        shares(plain, train(plain, epochs=5)),
        atol=1e-5,
    )


def test_fit_logistic_is_the_network_with_no_hidden_layer():
    frame, options = table(*noisy()), {"l2": 0.01, "batch_size": 50, "epochs": 3}
    assert_frame_equal(network(frame, hidden=(), **options), logistic(frame, **options))


def test_the_network_is_as_accurate_as_scikit_learns_on_digits():
    x, y = datasets.load_digits(return_X_y=True)
    test = np.arange(len(y)) % 3 == 0
    rival = MLPClassifier(random_state=0).fit(x[~test], y[~test])
    weights = network(table(x[~test], y[~test]))
    ours = accuracy(table(x[test], y[test]), weights)
    assert ours >= rival.score(x[test], y[test]) - 0.005


@pytest.mark.parametrize("optimizer", ["adagrad", "sgd"])
def test_several_layers_learn_rings_from_rows_sorted_by_class(optimizer):
    frame = table(*datasets.make_circles(400, noise=0.03, random_state=0)).sort("y")
    weights = network(frame, hidden=(16, 8), optimizer=optimizer, batch_size=16)
    assert accuracy(frame, weights) > 0.97


@pytest.mark.parametrize("hidden", [2_000, (300, 300), (100,) * 5, (20,) * 8], ids=str)
def test_wide_and_deep_networks_train_well_by_default(hidden):
    frame = tv.load_bupa().rename({"selector": "y"})
    network(frame, hidden=hidden, epochs=1)  # its first steps do not diverge
    losses = network(frame, hidden=hidden, epochs=12).pipe(tv.loss_by_epoch)["loss"]
    assert losses[-1] < 0.62  # guessing by the classes' sizes has 0.68


def test_early_stopping_keeps_the_weights_of_the_best_epoch():
    frame = table(*noisy(200, 30))
    weights = network(frame, validation=0.3, patience=4)
    losses = weights.pipe(tv.loss_by_epoch)["validation_loss"]
    best = losses.arg_min() + 1
    assert len(losses) == best + 4
    until_then = network(frame, validation=0.3, epochs=best)
    assert weights["estimate"].equals(until_then["estimate"])


def test_the_seed_decides_the_result_and_the_threads_do_not(monkeypatch):
    frame, options = table(*noisy(30_000)), {"batch_size": 20_000, "epochs": 2}
    expected = network(frame, **options)
    assert not network(frame, **options, seed=1).equals(expected)
    for count in (1, 5):
        monkeypatch.setattr(threads.pl, "thread_pool_size", lambda count=count: count)
        assert network(frame, **options).equals(expected)


@pytest.mark.parametrize("train", [logistic, network])
@pytest.mark.parametrize(
    ("l2", "epochs", "sign"),
    [(0, 1, "ended at"), (0, 20, "ended at"), (1, 200, "overf")],
)
def test_divergence_is_an_error(train, l2, epochs, sign):
    with pytest.raises(ValueError, match=f"diverged: the loss {sign}.*`learning_rate`"):
        train(table(*noisy()), optimizer="sgd", learning_rate=1e3, l2=l2, epochs=epochs)


def test_giving_up_unasked_is_a_warning(monkeypatch):
    monkeypatch.setattr(descent, "MAX_EPOCHS", 3)
    with pytest.warns(UserWarning, match="train_network: .*not settled after 3 epochs"):
        network(table(*noisy()), epochs=None)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": 1}, {}, '"y" has 1'),
        ({"y": pl.int_range(pl.len())}, {}, '1,000 classes, but "y" has 1,500'),
        ({"y": pl.col("y").shift()}, {}, '"y" is missing in row 0'),
        ({"z": pl.col("column_0").shift()}, {}, '"z" is null in row 0'),
        ({"z": pl.col("column_0") * 1e200}, {}, '"z" overflows'),
        ({}, {"validation": 1}, "leaves none"),
        ({}, {"hidden": (10**5, 10**5)}, "at most 10,000,000 weights"),
        ({}, {"hidden": 10**6}, "at most 100,000 hidden units"),
        ({}, {"hidden": [1] * 200}, "at most 100 layers"),
    ],
)
def test_what_cannot_be_learned_is_explained(columns, options, message):
    with pytest.raises(ValueError, match=f"train_network: .*{message}"):
        network(table(*noisy(1_500)).with_columns(**columns), **options)


@pytest.mark.parametrize(
    ("train", "features", "options", "names"),
    [
        (logistic, 3, {}, ["newton"]),
        (logistic, 120, {}, ["lbfgs", "newton"]),
        (logistic, 120, {"l2": 0.1}, ["lbfgs"]),
        (logistic, 3, {"validation": 0.2}, ["lbfgs"]),
        (logistic, 3, {"batch_size": 50, "epochs": 2}, ["adagrad"]),
        (logistic, 3, {"learning_rate": 0.1}, ["adagrad"]),
        (logistic, 3, {"optimizer": "sgd", "epochs": 9}, ["sgd"]),
        (logistic, 3, {"optimizer": "sgd"}, ["sgd", "newton"]),
        (network, 3, {"epochs": 2}, ["adagrad"]),
        (network, 3, {"epochs": 2, "batch_size": None}, ["lbfgs"]),
    ],
)
def test_each_epoch_names_the_optimizer_that_ran(train, features, options, names):
    losses = train(table(*noisy(2_000, features)), **options).pipe(tv.loss_by_epoch)
    assert losses["optimizer"].unique(maintain_order=True).to_list() == names


@pytest.mark.parametrize("batch_size", [64, None])
def test_float32_features_train_the_same_network_to_their_precision(batch_size):
    x, y = noisy(2_000)
    frame = table(np.add(x, [2020, 0, 0]).astype(np.float32), y)
    single, double = (
        network(rows, epochs=5, batch_size=batch_size)["estimate"]
        for rows in (frame, frame.cast({pl.Float32: pl.Float64}))
    )
    assert_allclose(single, double, rtol=1e-2, atol=1e-4)
    assert not single.equals(double)


def test_a_wide_fit_takes_few_epochs_and_one_newton_step():
    losses = logistic(table(*noisy(2_000, 150))).pipe(tv.loss_by_epoch)
    assert len(losses) < 20
    assert losses["optimizer"][-2:].to_list() == ["lbfgs", "newton"]


def test_newton_takes_the_textbooks_steps():
    x, y = noisy()
    design, w, losses = np.c_[x, np.ones(len(x))], np.zeros(4), []
    for _ in range(4):
        p = expit(design @ w)
        losses.append(log_loss(y, p))
        w -= np.linalg.solve(design.T * (p * (1 - p)) @ design, (p - y) @ design)
    fit = logistic(table(x, y), epochs=4)
    assert_allclose(fit.pipe(tv.loss_by_epoch)["loss"], losses, rtol=1e-10)


def test_a_long_table_starts_from_a_sample_and_takes_few_passes():
    x, y = noisy(120_000)
    best = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, y)
    fit = logistic(table(x, y))
    assert_allclose(fit["estimate"], np.r_[best.coef_[0], best.intercept_], atol=1e-6)
    assert len(fit.pipe(tv.loss_by_epoch)) <= 3


@pytest.mark.parametrize(
    ("train", "options", "other"),
    [
        (logistic, {"optimizer": "newton", "batch_size": 9}, "batch_size"),
        (logistic, {"optimizer": "newton", "validation": 0.1}, "validation"),
        (logistic, {"optimizer": "lbfgs", "learning_rate": 1}, "learning_rate"),
        (network, {"optimizer": "newton", "batch_size": None}, "hidden"),
    ],
)
def test_an_optimizer_refuses_the_arguments_that_it_would_ignore(train, options, other):
    with pytest.raises(ValueError, match=f"cannot be used with `{other}`"):
        train(table(*noisy()), **options)


def test_the_label_cannot_be_a_feature():
    with pytest.raises(ValueError, match='"y" cannot be both'):
        table(*noisy()).pipe(tv.fit_logistic, ["column_0", "y"], label="y")


@pytest.mark.parametrize("sign", [-1, 1])
def test_float32_features_train_as_float64_do_beside_the_largest_float32(sign):
    x = np.random.default_rng(0).normal(0, 0.01, (500, 2)).astype(np.float32)
    x[5] = sign * np.finfo(np.float32).max
    frame = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x[:, 0] > x[:, 1]})
    single, double = (
        rows.pipe(tv.train_network, ["a", "b"], label="y", hidden=8, epochs=5)
        for rows in (frame, frame.cast({pl.Float32: pl.Float64}))
    )
    np.testing.assert_allclose(single["estimate"], double["estimate"], rtol=1e-9)
