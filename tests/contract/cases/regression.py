import numpy as np
import polars as pl

from tests.contract.case import Case


def panel():
    numbers = np.random.default_rng(0).integers(1, 100, (36, 4))
    return pl.DataFrame(numbers, ["signal", "gain", "size", "cap"]).with_columns(
        sector=pl.Series(["oil", "oil", "bank", "oil", "tech", "bank"] * 6),
        land=pl.Series((["de"] * 5 + ["fr"] * 4) * 4),
        month=pl.Series(["jan", "feb"] * 18),
        week=np.arange(36) // 4,
    )


PAIR, NUMBERS = ["signal", "gain"], ("signal", "size")
PLAIN = {"on": "size"}
CROSSED = {"on": "size", "factors": ["sector", "land"], "by": "month"}
WEIGHTED = CROSSED | {"weights": "cap"}
CLUSTERED = WEIGHTED | {"absorb": "land", "cluster": "week"}
LAGGED = CROSSED | {"hac_lags": 2, "order_by": "week"}


def cases(verb, subject, does, **variants):
    return [
        Case(
            verb, panel, (subject,), kwargs, does, does == "plots", False, NUMBERS, name
        )
        for name, kwargs in variants.items()
    ]


CASES = [
    *cases("residualize", "signal", "adds", plain=PLAIN, weighted=WEIGHTED),
    *cases(
        "partial_corr",
        [*PAIR, "cap"],
        "summarises",
        plain=PLAIN,
        ranked=CROSSED | {"method": "spearman", "given_others": True},
    ),
    *cases(
        "regression_terms",
        "signal",
        "summarises",
        plain=PLAIN,
        weighted=WEIGHTED,
        clustered=CLUSTERED,
    ),
    *cases(
        "regression_summary", "signal", "summarises", weighted=WEIGHTED, lagged=LAGGED
    ),
    *cases("plot_partial", PAIR, "plots", plain=PLAIN | {"factors": "sector"}),
]
