"""Hold-out errors on public near-infrared spectra, ours against the field's methods.

The files are no part of the project. `--spectra FOLDER` names a folder with
tecator.csv, peach.csv, plums.csv, incombustibles.csv and milk.csv, each with its
targets and then the channels x1, x2, and so on. Without it, only gasoline is run.
"""

import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import ElasticNetCV, LassoLarsCV, LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyverbs as tv

SPLITS, MAX_COMPONENTS = 10, 15
FOLDS = KFold(5, shuffle=True, random_state=0)


def snv(x):
    return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)


def first_derivative(x):
    return savgol_filter(snv(x), 15, 2, deriv=1)


def second_derivative(x):
    return savgol_filter(x, 11, 2, deriv=2)


def trimmed(x):
    return snv(savgol_filter(x[:, 40:], 11, 2))


TASKS = {  # file, target, preprocessing, training rows
    "fat": ("tecator", "fat", snv, 150),
    "protein": ("tecator", "protein", second_derivative, 150),
    "water": ("tecator", "water", snv, 150),
    "peach brix": ("peach", "brix", first_derivative, 38),
    "plum brix": ("plums", "brix", first_derivative, 30),
    "plum firmness": ("plums", "firmness", first_derivative, 30),
    "incombustibles": ("incombustibles", "content", trimmed, 46),
}
MILK = ("milk", "mixture", first_derivative, 90)


def split(x, y, rows):
    """List (training x, training y, new x, their y) for some fixed random splits."""
    orders = (np.random.default_rng(seed).permutation(len(y)) for seed in range(SPLITS))
    return [(x[o[:rows]], y[o[:rows]], x[o[rows:]], y[o[rows:]]) for o in orders]


def load(file, target, prepare, rows):
    path = Path(os.environ["SPECTRA"]) / f"{file}.csv"
    frame = pl.read_csv(path, infer_schema_length=None)
    x = frame.select(r"^x\d+$").to_numpy()
    return split(prepare(x), frame[target].to_numpy(), rows)


def pls_path(x, y):
    """Give unscaled PLS's slopes for each count of components, by NIPALS."""
    x, y, rotations, loadings, slopes = x - x.mean(axis=0), y - y.mean(), [], [], []
    for _ in range(min(MAX_COMPONENTS, x.shape[1], len(y) - 1)):
        rotation = weight = y @ x
        for earlier, loading in zip(rotations, loadings, strict=True):
            rotation = rotation - (loading @ weight) * earlier
        score = x @ weight
        norm = score @ score + 1e-300
        rotations.append(rotation)
        loadings.append(score @ x / norm)
        slopes.append(rotation * (score @ y) / norm)
        x, y = x - np.outer(score, loadings[-1]), y - score * (score @ y) / norm
    return np.cumsum(slopes, axis=0)


def pls_errors(x, y, folds=10):
    """Give the cross-validated sum of squares for each count of components."""
    fold_of, total = np.random.default_rng(0).permutation(len(y)) % folds, 0
    for fold in range(folds):
        train, test = fold_of != fold, fold_of == fold
        predicted = (x[test] - x[train].mean(axis=0)) @ pls_path(x[train], y[train]).T
        total += np.square(predicted + y[train].mean() - y[test, None]).sum(axis=0)
    return total


def tuned_pls(x, y, new):
    return y.mean() + (new - x.mean(axis=0)) @ pls_path(x, y)[pls_errors(x, y).argmin()]


def cars(x, y, new, runs=50):
    """Competitive adaptive reweighted sampling: shrink a set, and keep its best."""
    random, (rows, features) = np.random.default_rng(0), x.shape
    kept, errors, count = np.arange(features), {}, pls_errors(x, y).argmin()
    for size in np.geomspace(features, 2, runs).round().astype(int):
        drawn = random.permutation(rows)[: rows * 4 // 5]
        path = pls_path(x[np.ix_(drawn, kept)], y[drawn])
        weights = np.abs(path[min(count, len(path) - 1)])
        strongest = np.argsort(-weights)[:size]
        chances = weights[strongest] / weights[strongest].sum()
        kept = np.unique(random.choice(kept[strongest], features, p=chances))
        errors[tuple(kept)] = pls_errors(x[:, kept], y, 5).min()
    best = list(min(errors, key=errors.get))
    return tuned_pls(x[:, best], y, new[:, best])


def predicting(model):
    return lambda x, y, new: model.fit(x, y).predict(new)


def after_selector(shares, x, y, new):
    model = PLSRegression(int(pls_errors(x, y).argmin()) + 1, scale=False)
    kept = tv.AnnealingSelector(model).fit(x, y).support_
    shares.append(kept.mean())
    return tuned_pls(x[:, kept], y, new[:, kept])


def methods(shares):
    net = ElasticNetCV(
        l1_ratio=[0.1, 0.5, 0.9], alphas=40, eps=1e-4, cv=FOLDS, n_jobs=-1
    )
    lasso = LassoLarsCV(cv=FOLDS)
    return {
        "`AnnealingRegressor()`": predicting(tv.AnnealingRegressor()),
        "`AnnealingSelector`, then PLS": partial(after_selector, shares),
        "elastic net": predicting(make_pipeline(StandardScaler(), net)),
        "lasso": predicting(make_pipeline(StandardScaler(), lasso)),
        "CARS, then PLS": cars,
    }


def mean_rmse(predict, splits):
    with warnings.catch_warnings(action="ignore"):  # the rivals' notes on convergence
        misses = [predict(x, y, new) - truth for x, y, new, truth in splits]
    return np.mean([np.sqrt(np.mean(np.square(miss))) for miss in misses])


def show(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def regression():
    tasks = {
        name: load(*task) for name, task in TASKS.items() if "SPECTRA" in os.environ
    }
    public, gasoline = len(tasks), tv.load_gasoline().to_numpy()
    tasks["gasoline"] = split(gasoline[:, 1:], gasoline[:, 0], 45)
    baseline, shares = [mean_rmse(tuned_pls, each) for each in tasks.values()], []
    print("Hold-out RMSE over that of tuned PLS on all channels.\n")
    show("", *tasks, *["geometric mean, without gasoline"] * bool(public))
    show(*["---"] * (len(tasks) + 1 + bool(public)))
    for name, predict in methods(shares).items():
        ratios = np.divide(
            [mean_rmse(predict, each) for each in tasks.values()], baseline
        )
        mean = [np.exp(np.log(ratios[:public]).mean())] if public else []
        show(name, *(f"{ratio:.3f}" for ratio in [*ratios, *mean]))
    print(f"\nThe selector keeps {np.mean(shares):.0%} of the channels.")
    print("Goals: 0.88 for the regressor, with no task above 1.00. For the selector,")
    print("0.97 with none above 1.05, and at most half of the channels.")


def milk():
    splits = load(*MILK)
    for name, model in [
        ("AnnealingClassifier()", tv.AnnealingClassifier()),
        ("shrinkage LDA on all channels", LDA(solver="lsqr", shrinkage="auto")),
    ]:
        right = np.mean(
            [model.fit(x, y).score(new, truth) for x, y, new, truth in splits]
        )
        print(f"Milk, nine classes: {name} gets {right:.2%} right.")


def plain_table():
    found, others = [], []
    for seed in range(SPLITS):
        random = np.random.default_rng(seed)
        x, matters = random.normal(size=(200, 100)), random.permutation(100) < 5
        y = x[:, matters].sum(axis=1) + random.normal(size=200)
        kept = tv.AnnealingSelector(LinearRegression()).fit(x, y).support_
        found.append(kept[matters].sum())
        others.append(kept[~matters].sum())
    print(
        f"200 x 100, of which 5 matter: the selector keeps at least {min(found)}, "
        f"and {min(others)} to {max(others)} others. Goal: all 5, and at most 10."
    )


def noise():
    random = np.random.default_rng(0)
    x = savgol_filter(random.normal(size=(1_060, 400)), 21, 2)
    splits = split(x, random.normal(size=len(x)), 60)
    skill = max(tv.AnnealingRegressor().fit(*s[:2]).score(*s[2:]) for s in splits)
    print(f"Pure noise: the ensemble's best hold-out R² is {skill:.3f}.")


def quality():
    regression()
    print()
    if "SPECTRA" in os.environ:
        milk()
    plain_table()
    noise()
