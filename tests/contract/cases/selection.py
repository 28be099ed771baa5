import polars as pl
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import tidyverbs as tv
from tests.contract.case import Case

FEATURES = ["a", "b", "c"]
PLS = {"target": "y", "model": PLSRegression(1), "groups": "batch"}
LDA = {"target": "kind", "model": LinearDiscriminantAnalysis(), "cv": "loo"}
SEARCH = {"keep": "a", "steps": 40, "chains": 3}
SCORES = {
    "does": "summarises",
    "numbers": (*FEATURES, "y"),
    "depends_on": ("units", "order"),
}


def samples():
    return pl.DataFrame(
        {
            "a": [1, 0, 2, 5, 3, 1, 4, 2],
            "b": [3, 1, 4, 1, 5, 9, 2, 6],
            "c": [2, 1, 4, 3, 7, 5, 9, 6],
            "y": [5, 3, 9, 4, 12, 15, 10, 11],
            "kind": list("uuvuvvuv"),
            "batch": [0, 0, 1, 1, 2, 2, 3, 3],
        }
    )


def search():
    return samples().pipe(tv.anneal_features, FEATURES, **PLS, steps=40)


def assessment():
    return samples().pipe(tv.assess_annealing, FEATURES, **PLS, steps=40)


def ensemble():
    return samples().pipe(tv.anneal_ensemble, FEATURES, target="y", members=3)


CASES = [
    Case("subset_error", samples, (FEATURES,), PLS, **SCORES),
    Case("subset_error", samples, (FEATURES,), LDA, "summarises", variant="classes"),
    Case("every_subset", samples, (FEATURES,), PLS, collects=True, **SCORES),
    Case(
        "anneal_features", samples, (FEATURES,), PLS | SEARCH, collects=True, **SCORES
    ),
    Case(
        "anneal_features",
        samples,
        (FEATURES,),
        LDA | SEARCH,
        "summarises",
        collects=True,
        variant="classes",
    ),
    Case(
        "assess_annealing", samples, (FEATURES,), PLS | SEARCH, collects=True, **SCORES
    ),
    Case(
        "anneal_ensemble",
        samples,
        (FEATURES,),
        PLS | {"members": 3},
        collects=True,
        **SCORES,
    ),
    Case(
        "with_prediction",
        samples,
        (ensemble,),
        streams=True,
        numbers=("a",),
        depends_on=("units",),
    ),
    Case("best_subsets", search, does="summarises", depends_on=("order",)),
    Case("select_subset", samples, (search,), {"also": "y"}, "summarises"),
    Case("selection_frequency", assessment, does="summarises"),
    Case("plot_search", search, does="plots", collects=True),
    Case("plot_selection", samples, (search,), does="plots", collects=True),
]
