"""The kernels against scikit-learn, on plain data and on awkward data."""

import warnings

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.base import is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score, zero_one_loss
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import tidyverbs as tv
from tests.selection.tables import table
from tidyverbs.selection.engine import kernel_scorer
from tidyverbs.selection.engine.scorer import UNFIT, Scorer

MODELS = {
    "pls": PLSRegression(2, scale=False),
    "scaled pls": PLSRegression(3),
    "least squares": LinearRegression(),
    "lda": LDA(),
    "ridge": Ridge(3),
    "shrunk lda": LDA(solver="eigen", shrinkage=0.3),
    "ledoit-wolf lda": LDA(solver="lsqr", shrinkage="auto"),
}
MODELS |= {
    f"scaler and {name}": make_pipeline(StandardScaler(), model)
    for name, model in MODELS.items()
    if name != "scaled pls"
}
SPLITS = {"loo": LeaveOneOut(), "folds": KFold(2, shuffle=True, random_state=0)}


def every(name, options):
    return pytest.mark.parametrize(name, options.values(), ids=options.keys())


def classifies(model):
    return model is not None and is_classifier(model)


def sample(model, rows=21, columns=5, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    y = x[:, 0] - x[:, 1] + random.normal(size=rows)
    return x, y.argsort().argsort() * 3 // rows if classifies(model) else y


def ours(model, x, y, cv, **options):
    errors = table(x, y).pipe(
        tv.subset_error, cs.all(), target="y", model=model, cv=cv, **options
    )
    return errors["error"][0]


def theirs(model, x, y, cv):
    predicted = cross_val_predict(model, x, y, cv=cv)
    if classifies(model):
        return np.mean(predicted != y)
    return np.sqrt(np.mean((predicted - y) ** 2))


@pytest.fixture
def kernel_only(monkeypatch):
    monkeypatch.setattr(Scorer, "by_refitting", lambda *_: pytest.fail("handed over"))


def with_column(make):
    return lambda x: np.column_stack([x, make(x)])


ROUTINE = {
    "plain": lambda x: x,
    "constant": with_column(lambda x: np.full(len(x), 7.0)),
    "duplicate": with_column(lambda x: x[:, 1]),
    "sum": with_column(lambda x: x[:, 0] - 0.3 * x[:, 2]),
    "all dummies": with_column(lambda x: np.eye(2)[np.arange(len(x)) % 2]),
    "one exception": with_column(lambda x: 2.5 * (np.arange(len(x)) == 3)),
    "offset": lambda x: x + 1e6,
    "units": lambda x: x * [1e-2, 1, 1e2, 1, 3],
}
AWKWARD = {
    "constant fraction": with_column(lambda x: np.full(len(x), 0.1)),
    "near duplicate": with_column(lambda x: x[:, 1] + 1e-5 * np.sin(x[:, 0] * 99)),
    "outlier": with_column(
        lambda x: np.where(np.arange(len(x)) == 3, 1e9, x[:, 0] ** 2)
    ),
    "wild units": lambda x: x * [1e-6, 1, 1e6, 1, 3],
    "rare dummy": with_column(lambda x: np.eye(3)[[2, *np.arange(len(x) - 1) % 2]]),
    "wide": with_column(lambda x: np.sin(x @ np.arange(150).reshape(5, 30))),
}


@every("model", MODELS)
@every("cv", SPLITS)
@every("change", ROUTINE)
@pytest.mark.usefixtures("kernel_only")
def test_kernels_give_scikit_learns_error_by_themselves(model, cv, change):
    x, y = sample(model)
    x = change(x)
    assert ours(model, x, y, cv) == pytest.approx(theirs(model, x, y, cv), rel=1e-8)


@every("model", MODELS)
@every("cv", SPLITS)
@every("change", AWKWARD)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_awkward_data_gives_scikit_learns_error_too(model, cv, change):
    x, y = sample(model)
    x = change(x)
    assert ours(model, x, y, cv) == pytest.approx(theirs(model, x, y, cv), rel=1e-7)


@every("model", MODELS)
@pytest.mark.parametrize("pairs", [0, np.inf])
@pytest.mark.usefixtures("kernel_only")
def test_uneven_folds_work_with_products_stored_or_on_demand(model, pairs, monkeypatch):
    lay_out = kernel_scorer.lay_out
    monkeypatch.setattr(
        kernel_scorer, "lay_out", lambda *a, **k: lay_out(*a, **k | {"pairs": pairs})
    )
    x, y = sample(model, rows=150)
    tests = np.split(np.arange(150), [1, 3, 60, 64, 70, 71, 90, 99, 120, 125])
    cv = [(np.delete(np.arange(150), test), test) for test in tests]
    assert ours(model, x, y, cv) == pytest.approx(theirs(model, x, y, cv), rel=1e-10)


@every("model", MODELS)
@pytest.mark.usefixtures("kernel_only")
def test_long_work_is_cut_into_slices_that_add_up(model, monkeypatch):
    x, y = sample(model, rows=70)
    whole = ours(model, x, y, "loo")
    monkeypatch.setattr(kernel_scorer, "SLICE", 1)
    assert ours(model, x, y, "loo") == pytest.approx(whole, rel=1e-12)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("step", [1, 25], ids=["through rows", "through the Gram"])
@pytest.mark.usefixtures("kernel_only")
def test_ten_components_on_spectra_keep_their_digits(scale, step):
    data = tv.load_gasoline().to_numpy()
    x, y, model = data[:, 1::step], data[:, 0], PLSRegression(10, scale=scale)
    assert ours(model, x, y, KFold(5)) == pytest.approx(
        theirs(model, x, y, KFold(5)), rel=1e-9
    )


@every("cv", SPLITS)
@pytest.mark.parametrize("model", [LinearRegression(), PLSRegression(5)], ids=str)
@pytest.mark.parametrize("blur", [0, 1e-7])
@pytest.mark.usefixtures("kernel_only")
def test_a_perfect_fit_scores_zero_and_a_near_one_keeps_its_digits(model, cv, blur):
    x, y = sample(model, rows=40)
    y = x @ [1, 2, 3, 4, 5] + blur * y
    expected = theirs(model, x, y, cv) if blur else 0
    assert ours(model, x, y, cv) == pytest.approx(expected, rel=1e-5, abs=0)


@every("cv", SPLITS)
@pytest.mark.usefixtures("kernel_only")
def test_a_class_missing_from_a_fold_is_never_predicted_there(cv):
    x, y = sample(LDA())
    y[4] = -1
    assert ours(LDA(), x, y, cv) == theirs(LDA(), x, y, cv)


@pytest.mark.parametrize(("classes", "columns"), [(5, 2), (4, 5)])
@pytest.mark.usefixtures("kernel_only")
def test_lda_drops_the_faint_directions_that_scikit_learn_drops(classes, columns):
    rows = np.arange(20 * classes)
    x, y = np.random.default_rng(0).normal(size=(len(rows), columns)), rows % classes
    for label in range(classes):
        x[y == label] -= 0.97 * x[y == label].mean(axis=0)
    x[y == 0, 0] += 600
    cv = KFold(20)
    assert (
        ours(LDA(), x, y, cv)
        == theirs(LDA(), x, y, cv)
        != theirs(LDA(tol=1e-9), x, y, cv)
    )


def test_exact_ties_between_classes_fall_as_in_scikit_learn():
    x, y = np.array([[0.0, 1, 2, 1, 1, 2, 3, 2]]).T, np.repeat([0, 1], 4)
    x[[1, 5]] = 1.5
    model = LDA(priors=[0.5, 0.5])
    assert ours(model, x, y, StratifiedKFold(4)) == theirs(
        model, x, y, StratifiedKFold(4)
    )


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(fit_intercept=False),
        LinearRegression(positive=True),
        LinearRegression(tol=0.3),
        LDA(solver="lsqr", shrinkage=0.5),
        LDA(tol=0.6),
        LDA(solver="lsqr", shrinkage="auto", priors=[0.8, 0.1, 0.1]),
        Ridge(fit_intercept=False),
        LDA(priors=[0.8, 0.1, 0.1]),
    ],
    ids=str,
)
def test_a_models_settings_are_obeyed(model):
    x, y = sample(model)
    cv = SPLITS["folds"]
    expected = theirs(model, x + 3, y, cv)
    assert expected != theirs(type(model)(), x + 3, y, cv)
    assert ours(model, x + 3, y, cv) == pytest.approx(expected, rel=1e-10)


def test_a_subclass_is_not_taken_for_its_parent():
    class Shifted(LinearRegression):
        def predict(self, X):
            return super().predict(X) + 100

    assert ours(Shifted(), *sample(None), 3) > 90


@pytest.mark.parametrize(
    "cv", [RepeatedKFold(n_splits=3, n_repeats=3, random_state=0), TimeSeriesSplit(2)]
)
def test_splits_that_are_no_partition_pool_all_their_predictions(cv):
    x, y = sample(None)
    misses = [
        LinearRegression().fit(x[train], y[train]).predict(x[test]) - y[test]
        for train, test in cv.split(x)
    ]
    expected = np.sqrt(np.mean(np.concatenate(misses) ** 2))
    assert ours(LinearRegression(), x, y, cv) == pytest.approx(expected, rel=1e-10)


@every("model", MODELS)
@every("cv", SPLITS)
@pytest.mark.usefixtures("kernel_only")
def test_scoring_sees_the_pooled_predictions(model, cv):
    x, y = sample(model)
    y = np.array(list("cab"))[y] if classifies(model) else y + 50
    scoring = zero_one_loss if classifies(model) else mean_absolute_error
    expected = scoring(y, cross_val_predict(model, x, y, cv=cv))
    assert ours(model, x, y, cv, scoring=scoring) == pytest.approx(expected, rel=1e-10)


@every("model", {name: m for name, m in MODELS.items() if classifies(m)})
@every("cv", SPLITS)
@every("change", {name: ROUTINE[name] for name in ("units", "one exception")})
@pytest.mark.usefixtures("kernel_only")
def test_lda_gives_scikit_learns_probabilities(model, cv, change):
    x, y = sample(model)
    x = change(x)
    expected = log_loss(
        y, cross_val_predict(model, x, y, cv=cv, method="predict_proba")
    )
    assert ours(model, x, y, cv, scoring="neg_log_loss") == pytest.approx(expected)


def several_targets(x, y):
    return np.column_stack([y, 30 * x[:, 2] + np.sin(9 * y), x[:, 3] * x[:, 4] + 5])


@every("model", {name: m for name, m in MODELS.items() if not classifies(m)})
@pytest.mark.parametrize(("rows", "cv"), [(21, LeaveOneOut()), (150, KFold(3))])
def test_several_targets_pool_their_errors(model, rows, cv, monkeypatch):
    monkeypatch.setattr(Scorer, "by_refitting", lambda *_: UNFIT)
    x, y = sample(model, rows)
    y = several_targets(x, y)
    frame = pl.DataFrame(x).with_columns(u=y[:, 0], v=y[:, 1], w=y[:, 2])
    every = frame.pipe(
        tv.every_subset, cs.all(), target=list("uvw"), model=model, cv=cv
    )
    assert every["error"][-1] == pytest.approx(theirs(model, x, y, cv), rel=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        PLSRegression(2),
        PLSRegression(3, scale=False),
        make_pipeline(MinMaxScaler(), PLSRegression(2)),
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 4])
def test_pls_takes_text_for_classes_and_predicts_the_highest_indicator(model, classes):
    x, y = sample(None, rows=80)
    codes, cv = y.argsort().argsort() * classes // 80, KFold(5)
    values = cross_val_predict(model, x, np.eye(classes)[codes], cv=cv)
    labels = np.array(list("abcd"))[codes]
    assert ours(model, x, labels, cv) == np.mean(values.argmax(axis=1) != codes)
    if classes == 2:
        area = roc_auc_score(codes, values[:, 1])
        assert ours(model, x, labels, cv, scoring="roc_auc") == pytest.approx(-area)


@pytest.mark.parametrize("cell", ["NA", "1,5", "1.5"])
def test_misread_numbers_are_not_taken_for_classes(cell):
    x, _ = sample(None)
    with pytest.raises(TypeError, match=f"looks like numbers.*'{cell}'"):
        ours(PLSRegression(2), x, [cell, *map(str, range(20))], 3)


@pytest.mark.parametrize(
    "make",
    [
        PLSRegression,
        lambda count: PLSRegression(count, scale=False),
        lambda count: make_pipeline(MinMaxScaler(), PLSRegression(count)),
    ],
)
@pytest.mark.parametrize(
    ("components", "counts"), [("auto", range(1, 15)), ([9, 2], [2, 9])]
)
@pytest.mark.parametrize("scoring", [None, "neg_root_mean_squared_error"])
def test_components_are_chosen_by_the_same_folds(make, components, counts, scoring):
    data = tv.load_gasoline().to_numpy()
    x, y, cv = data[:, 1::30], data[:, 0], KFold(3, shuffle=True, random_state=0)
    errors = {count: theirs(make(count), x, y, cv) for count in counts}
    options = {"model": make(1), "components": components, "scoring": scoring}
    found = table(x, y).pipe(tv.subset_error, cs.all(), target="y", cv=cv, **options)
    count = min(errors, key=errors.get)
    assert found.row(0) == (14, pytest.approx(errors[count], rel=1e-8), count)


def test_a_constant_target_is_predicted_perfectly():
    x, y = sample(None)
    with warnings.catch_warnings(action="ignore"):  # scikit-learn's own remark on it
        assert ours(PLSRegression(), x, 0 * y + 3, 3) == 0
