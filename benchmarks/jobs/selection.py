"""Feature selection against scikit-learn and ikpls."""

import io
import itertools
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
from ikpls.fast_cross_validation.numpy import PLS as FastPLS
from sklearn.base import clone, is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.feature_selection import (
    SelectKBest,
    SequentialFeatureSelector,
    f_regression,
)
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyverbs as tv
from benchmarks import spectra
from benchmarks.race import Entrant, Job, Race
from tidyverbs.pipelines.gasoline import PUBLISHED_RESULT as WAVELENGTHS
from tidyverbs.pipelines.wine import PUBLISHED_RESULT as VARIABLES

PLS = PLSRegression(2, scale=False)
TEN_FOLDS = KFold(10, shuffle=True, random_state=0)
BEST_KNOWN = 0.2160

quality = spectra.quality


class GrowingPLS(PLSRegression):
    """Use no more components than features, or forward selection could not start."""

    def fit(self, X, y):
        self.n_components = min(self.n_components, X.shape[1])
        return super().fit(X, y)


def gasoline():
    return tv.load_gasoline().rename({"octane": "y"})


def wines():
    return tv.load_wines().rename({"vintage": "y"})


def bundled(load):
    x, y = load(return_X_y=True)
    return pl.DataFrame(x).with_columns(y=y)


def simulated(rows, columns, *, classes=0):
    """Make correlated features, of which eight carry the target, with noise of 1."""
    random = np.random.default_rng(0)
    x = random.standard_normal((columns, rows))
    x[1:] += 0.7 * x[:-1]
    y = x[random.choice(columns, 8, replace=False)].sum(axis=0)
    y += random.standard_normal(rows)
    if classes:
        y = np.array(list("abcdefgh"))[y.argsort().argsort() * classes // rows]
    return pl.DataFrame({f"x{i}": column for i, column in enumerate(x)} | {"y": y})


def arrays(frame):
    return frame.drop("y").to_numpy(), frame["y"].to_numpy()


def anneal(frame, model, **options):
    return frame.pipe(
        tv.anneal_features, cs.numeric(), target="y", model=model, **options
    )


def best(search):
    return search.pipe(tv.best_subsets).row(0, named=True)


def describe(search, _rivals):
    found = best(search.lazy().collect())
    return f"{found['n_features']} features, error {found['search_error']:.4f}"


def warm_up():
    for model in (PLS, LinearRegression(), LDA()):
        frame = simulated(40, 10, classes=2 * isinstance(model, LDA))
        anneal(frame, model, steps=10)
        frame.pipe(tv.subset_error, cs.numeric(), target="y", model=model)


def one_step(frame, subset, model, cv, steps):
    """Time a step of one chain that scores a new subset of this size, in full.

    It is so hot that it accepts all, so no scoring stops early. Our tables of
    cross-products are made once for all the steps, so a step's time leaves them out.
    """
    options = {"start": subset, "moves": "swap", "temp": 1e12, "chains": 1}
    return Entrant(lambda: anneal(frame, model, cv=cv, steps=steps, **options), steps)


def pls_evaluation():
    frame = gasoline()
    x, y = arrays(frame.select(*WAVELENGTHS, "y"))
    folds = np.empty(len(y), int)
    for fold, (_, test) in enumerate(TEN_FOLDS.split(x)):
        folds[test] = fold

    def squares(truth, predicted):
        return np.square(truth - predicted[-1]).sum()

    def ikpls(algorithm):
        model = FastPLS(algorithm, scale_X=False, scale_Y=False)
        # On so few rows, its worker processes would cost more than they save.
        with redirect_stdout(io.StringIO()):  # it prints a line, even when told not to
            return model.cross_validate(x, y, 2, folds, squares, n_jobs=1, verbose=0)

    return Race(
        one_step(frame, WAVELENGTHS, PLS, 10, 200_000),
        {
            "ikpls 1": partial(ikpls, 1),
            "ikpls 2": partial(ikpls, 2),
            "scikit-learn": lambda: cross_val_predict(PLS, x, y, cv=TEN_FOLDS),
        },
    )


def lda_evaluation():
    # Thirteen features have so few subsets of 7 that a chain would remember them all.
    frame = wines()
    extra = np.random.default_rng(0).normal(size=(len(frame), 40))
    x, y = arrays(frame.select(*VARIABLES, "y"))
    return Race(
        one_step(frame.hstack(pl.DataFrame(extra)), VARIABLES, LDA(), "loo", 50_000),
        {"cross_val_predict": lambda: cross_val_predict(LDA(), x, y, cv=LeaveOneOut())},
    )


def other_evaluation(model):
    """Score 8 of breast cancer's 30 features, which also predict the first of them."""
    frame = bundled(load_breast_cancer)
    if not is_classifier(model):
        frame = frame.drop("y").rename({"column_0": "y"})
    subset = frame.columns[1:9]
    x, y = arrays(frame.select(*subset, "y"))
    predict = partial(cross_val_predict, model, x, y, cv=TEN_FOLDS)
    return Race(
        one_step(frame, subset, model, TEN_FOLDS, 5_000),
        {
            "cross_val_predict": predict,
            "cross_val_predict, all cores": partial(predict, n_jobs=-1),
        },
    )


def ensemble_fit():
    x, y = arrays(gasoline())
    return Race(lambda: tv.AnnealingRegressor().fit(x, y))


def predicting(rows):
    frame = untidy(rows)
    ensemble = frame.head(200).pipe(tv.anneal_ensemble, cs.numeric(), target="y")
    intercept, *slopes = ensemble["estimate"]
    terms = map(pl.Expr.mul, map(pl.col, ensemble["term"][1:]), slopes)
    expression = intercept + pl.sum_horizontal(terms)
    return Race(
        lambda: frame.pipe(tv.with_prediction, ensemble),
        {"Polars": lambda: frame.with_columns(y_predicted=expression)},
    )


def best_known():
    frame = gasoline()

    def ten_seeds():
        return [anneal(frame, PLS, cv="loo", penalty=0.01, seed=s) for s in range(10)]

    def note(searches, _):
        hits = sum(best(search)["objective"] <= BEST_KNOWN for search in searches)
        return f"{hits} of 10 seeds reach {BEST_KNOWN:.4f}" + " **MISSED**" * (hits < 8)

    return Race(Entrant(ten_seeds, 10), note=note)


def against_forward(make_frame, model, size):
    """Choose `size` features on the same ten folds, and compare the pooled errors."""
    frame, classifies = make_frame(), isinstance(model, LDA)
    x, y = arrays(frame)
    cv = StratifiedKFold(10, shuffle=True, random_state=0) if classifies else TEN_FOLDS
    ours = tv.AnnealingSelector(model, cv=cv, min_features=size, max_features=size)
    theirs = SequentialFeatureSelector(
        GrowingPLS(**model.get_params()) if isinstance(model, PLSRegression) else model,
        n_features_to_select=size,
        scoring="accuracy" if classifies else "neg_mean_squared_error",
        cv=cv,
        n_jobs=-1,
    )

    def error(selector):
        names = np.array(frame.drop("y").columns)[selector.get_support()].tolist()
        return frame.pipe(tv.subset_error, names, target="y", model=model, cv=cv)[0, 1]

    def note(fitted, rivals):
        mine, other = error(fitted), error(*rivals.values())
        return f"error {mine:.4f} against {other:.4f}" + " **WORSE**" * (mine > other)

    return Race(
        Entrant(lambda: [ours.fit(x, y) for _ in range(10)][-1], 10),
        {"SequentialFeatureSelector": lambda: theirs.fit(x, y)},
        note=note,
    )


def against_exhaustive(make_frame, model, penalty):
    frame = make_frame()

    def exhaustive():
        every = frame.pipe(
            tv.every_subset, cs.numeric(), target="y", model=model, cv=TEN_FOLDS
        )
        return (every["error"] + penalty * every["n_features"]).min()

    def ten_seeds():
        return [
            anneal(frame, model, cv=TEN_FOLDS, penalty=penalty, seed=s)
            for s in range(10)
        ]

    def note(searches, rivals):
        (lowest,) = rivals.values()
        hits = sum(best(s)["objective"] <= lowest * (1 + 1e-9) for s in searches)
        return f"{hits} of 10 seeds find the optimum"

    return Race(Entrant(ten_seeds, 10), {"every_subset": exhaustive}, note=note)


def far_from_gasoline(make_frame, model, **options):
    frame = make_frame()
    return Race(lambda: anneal(frame, model, **options), note=describe)


def goals() -> Iterator[Job]:
    once = partial(Job, warm_up=warm_up)
    yield Job("one PLS evaluation: 6 wavelengths, 10 folds", pls_evaluation, ratio=500)
    yield Job(
        "one LDA evaluation: 7 variables, leave-one-out", lda_evaluation, ratio=10_000
    )
    for name, model in {
        "ridge": Ridge(),
        "scaler and ridge": make_pipeline(StandardScaler(), Ridge()),
        "scaler and PLS": make_pipeline(StandardScaler(), PLS),
        "LDA, fixed shrinkage": LDA(solver="lsqr", shrinkage=0.2),
        "LDA, Ledoit-Wolf": LDA(solver="lsqr", shrinkage="auto"),
    }.items():
        race = partial(other_evaluation, model)
        yield Job(f"one evaluation: {name}, 569 x 8, 10 folds", race, ratio=100)
    yield Job("AnnealingRegressor on gasoline", ensemble_fit, seconds=0.2)
    yield once("default search on gasoline, leave-one-out", best_known, seconds=2)

    cancer, diabetes = (
        partial(bundled, load_breast_cancer),
        partial(bundled, load_diabetes),
    )
    for name, make_frame, model, size in [
        ("PLS, 4 of gasoline's 401", gasoline, PLS, 4),
        ("LDA, 6 of the wines' 13", wines, LDA(), 6),
        ("LDA, 8 of breast cancer's 30", cancer, LDA(), 8),
    ]:
        race = partial(against_forward, make_frame, model, size)
        yield once(f"AnnealingSelector: {name}", race, ratio=100)

    for name, make_frame, model, penalty in [
        ("LDA, wines", wines, LDA(), 0.002),
        ("least squares, diabetes", diabetes, LinearRegression(), 0.05),
        (
            "PLS, 17 wavelengths",
            lambda: gasoline()[:, [0, *range(1, 402, 25)]],
            PLS,
            0.01,
        ),
        ("LDA, 16 of breast cancer's", lambda: cancer()[:, 14:], LDA(), 0.001),
    ]:
        race = partial(against_exhaustive, make_frame, model, penalty)
        yield once(f"against exhaustive search: {name}", race)

    wide, tall = partial(simulated, 200, 20_000), partial(simulated, 100_000, 200)
    for name, make_frame, model, cv in [
        ("200 x 20,000, scaled PLS", wide, PLSRegression(2), 10),
        ("200 x 20,000, LDA", partial(wide, classes=2), LDA(), 10),
        ("100,000 x 200, scaled PLS", tall, PLSRegression(2), 10),
        ("100,000 x 200, scaled PLS, leave-one-out", tall, PLSRegression(2), "loo"),
        ("100,000 x 200, LDA, leave-one-out", partial(tall, classes=3), LDA(), "loo"),
        ("gasoline, scaled PLS, 10 components", gasoline, PLSRegression(10), 10),
    ]:
        race = partial(far_from_gasoline, make_frame, model, cv=cv, penalty=0.005)
        yield once(f"default search: {name}", race, megabytes=2000)


def untidy(rows, columns=20, *, classes=0):
    """Add text and categorical groups, mix the types, and cut into many chunks."""
    tiny = np.random.default_rng(1).permutation(rows) // 3
    frame = (
        simulated(rows, columns, classes=classes)
        .with_columns(pl.col("x0").cast(pl.Float32), (pl.col("x1") * 99).cast(pl.Int32))
        .with_columns(tiny=pl.Series(tiny))
        .with_columns(
            pl.col("tiny").cast(pl.String),
            huge=pl.when(pl.col("tiny") < rows // 9)
            .then(pl.col("tiny") % 9)
            .cast(pl.String)
            .cast(pl.Categorical),
        )
    )
    return pl.concat(frame.iter_slices(rows // 20), rechunk=False)


def scored(rows, model, *, columns=20, lazy=False, groups=None):
    classifies = isinstance(model, LDA)
    frame = untidy(rows, columns, classes=4 * classifies)
    source = frame.lazy() if lazy else frame
    options = {"target": "y", "model": model, "groups": groups}
    options["cv"] = 10 if groups else TEN_FOLDS

    def ours():
        return (
            source.pipe(tv.subset_error, cs.numeric(), **options).lazy().collect()[0, 1]
        )

    def theirs():
        x, y = arrays(frame.drop("tiny", "huge"))
        predicted = cross_val_predict(model, x, y, cv=TEN_FOLDS)
        return (
            np.mean(predicted != y)
            if classifies
            else np.mean((predicted - y) ** 2) ** 0.5
        )

    return Race(ours, {"cross_val_predict": theirs}, None if groups else np.isclose)


def searched(rows, verb, model, *, columns=20, lazy=False, **options):
    frame = untidy(rows, columns, classes=4 * isinstance(model, LDA))
    source = frame.lazy() if lazy else frame
    return Race(
        lambda: source.pipe(verb, cs.numeric(), target="y", model=model, **options)
    )


def reading(rows, read):
    frame = untidy(rows)
    search = anneal(frame.head(100), PLS).sample(rows, with_replacement=True, seed=0)
    return Race(lambda: read(frame, search))


INTERFACES = {
    "Polars": lambda frame: frame,
    "pandas": pl.DataFrame.to_pandas,
    "array": pl.DataFrame.to_numpy,
}


def examples(rows, estimator, interface):
    frame = untidy(rows, classes=4 * is_classifier(estimator))
    return INTERFACES[interface](frame.drop("y", "tiny", "huge")), frame["y"].to_numpy()


def fitting(rows, estimator):
    x, y = examples(rows, estimator, "Polars")
    return Race(lambda: clone(estimator).fit(x, y))


def applying(rows, estimator, rival, method, interface):
    """Race a fitted estimator against scikit-learn's plain one of the same form."""
    x, y = examples(rows, estimator, interface)
    ours, theirs = (
        getattr(clone(each).fit(x[:200], y[:200]), method)
        for each in (estimator, rival)
    )
    return Race(partial(ours, x), {type(rival).__name__: partial(theirs, x)})


def estimator_races(rows):
    for estimator, rival, methods in [
        (tv.AnnealingSelector(PLS), SelectKBest(f_regression, k=8), ["transform"]),
        (tv.AnnealingRegressor(), LinearRegression(), ["predict"]),
        (
            tv.AnnealingClassifier(),
            LDA(),
            ["predict", "predict_proba", "decision_function"],
        ),
    ]:
        name = type(estimator).__name__
        yield f"{name}.fit", partial(fitting, rows, estimator)
        for method, interface in itertools.product(methods, INTERFACES):
            race = partial(applying, 20 * rows, estimator, rival, method, interface)
            yield f"{name}.{method}: {interface}", race


def breadth(scale: str) -> Iterator[Job]:
    rows = {"small": 1_000, "usual": 5_000, "large": 50_000}[scale]
    search = partial(searched, rows, tv.anneal_features)
    races = {
        "subset_error: PLS": partial(scored, rows, PLS),
        "subset_error: LDA, lazy": partial(scored, rows, LDA(), lazy=True),
        "subset_error: least squares, tiny groups": partial(
            scored, rows, LinearRegression(), groups="tiny"
        ),
        "subset_error: PLS, one huge group": partial(scored, rows, PLS, groups="huge"),
        "subset_error: PLS, wide": partial(scored, 100, PLS, columns=rows // 5),
        "subset_error: ridge": partial(scored, rows, Ridge()),
        "every_subset": partial(searched, rows, tv.every_subset, PLS, columns=10),
        "anneal_features: PLS, tiny groups": partial(search, PLS, groups="tiny"),
        "anneal_features: LDA, lazy": partial(search, LDA(), lazy=True),
        "anneal_features: bands, wide": partial(
            searched, 100, tv.anneal_features, PLS, columns=rows // 25, bands=20
        ),
        "anneal_features: ridge": partial(search, Ridge()),
        "anneal_features: lasso": partial(search, Lasso(), cv=3, steps=10),
        "anneal_ensemble": partial(searched, rows, tv.anneal_ensemble, None),
        "with_prediction": partial(predicting, 20 * rows),
        "assess_annealing": partial(searched, rows, tv.assess_annealing, PLS),
        **dict(estimator_races(rows)),
    }
    for name, read in {
        "best_subsets": lambda _, search: tv.best_subsets(search),
        "best_subsets: lazy": lambda _, search: tv.best_subsets(
            search.lazy()
        ).collect(),
        "select_subset": tv.select_subset,
        "selection_frequency": lambda _, search: tv.selection_frequency(search),
        "plot_search": lambda _, search: tv.plot_search(search),
        "plot_selection": tv.plot_selection,
    }.items():
        races[name] = partial(reading, rows, read)
    yield from (Job(name, race) for name, race in races.items())
