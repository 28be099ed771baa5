import polars as pl

import tidyverbs as tv
from tests.contract.case import Case

XY = ["x", "y"]


def rows():
    return pl.DataFrame(
        {
            "x": [0, 1, 4, 5, 9, 2],
            "y": [1, 0, 3, 5, 2, 7],
            "kind": ["ok", "ok", "bad", "bad", "ok", "odd"],
        }
    )


def prototypes():
    return rows().pipe(tv.with_lambda_radii, XY, label="kind")


def classified():
    return rows().pipe(tv.rce_classify, prototypes().head(4))


def tuned():
    return rows().pipe(tv.tune_prototypes, XY, label="kind")


def weighed():
    return rows().pipe(tv.rce_classify, tuned().head(4))


LEARN = {"label": "kind"}
OPTIONS = {"enemies": 2, "scale": True, "lambda_max": "auto"}
CASES = [
    Case("tune_prototypes", rows, (XY,), LEARN, collects=True, numbers=("x", "y")),
    Case(
        "with_lambda_radii",
        rows,
        (XY,),
        LEARN | OPTIONS,
        numbers=("x", "y"),
        variant="scaled",
    ),
    Case(
        "rce_classify",
        rows,
        (tuned,),
        streams=True,
        numbers=("x", "y"),
        variant="tuned",
        depends_on=("units",),
    ),
    Case("plot_coverage", weighed, (), {"truth": "kind"}, "plots", collects=True),
    Case("with_lambda_radii", rows, (XY,), LEARN, numbers=("x", "y")),
    Case(
        "rce_classify",
        rows,
        (prototypes,),
        streams=True,
        numbers=("x", "y"),
        depends_on=("units",),
    ),
    Case("prune_prototypes", prototypes, does="filters"),
    Case("feature_grid", rows, (XY,), {"points": 3}, "summarises", numbers=("x", "y")),
    Case("rce_scores", classified, (), {"truth": "kind"}, "summarises"),
    Case("plot_regions", classified, (XY,), {}, "plots", True, numbers=("x", "y")),
    Case("plot_footprints", prototypes, does="plots", collects=True),
]
NOT_VERBS = ["reject_scorer"]
