from datetime import date

import polars as pl

from tests.contract.case import Case


def panel():
    days = [(1, 31), (1, 30), (1, 30), (2, 29), (1, 29), (2, 1), (2, 28), (3, 1)]
    return pl.DataFrame(
        {
            "price": [10, 20, 60, 5, 7, 90, 33, 41],
            "volume": [3, 1, 4, 8, 5, 9, 2, 6],
            "ticker": list("ABAABABA"),
            "day": [date(2024, month, day) for month, day in days],
        }
    )


def moving(verb, variant, depends_on=(), **kwargs):
    numbers = ("price", "volume") if "volume" in kwargs.values() else ("price",)
    return Case(
        f"moving_{verb}",
        panel,
        ("price",),
        kwargs,
        numbers=numbers,
        variant=variant,
        depends_on=depends_on,
    )


PANEL = {"by": "ticker", "order_by": "day"}
FIVE = ("mean", "std", "min", "max", "zscore")

CASES = [
    moving("average", "plain", ("order",), window=3),
    moving("average", "rows", window=2, **PANEL),
    moving("average", "time", window="1mo", weights="volume", **PANEL),
    moving(
        "average",
        "weights",
        ("order",),
        window=3,
        weights=(1, 2, 3),
        center=True,
        min_samples=1,
    ),
    moving("average", "exponential", half_life="1w", **PANEL),
    moving("stats", "rows", stats=FIVE, window=2, **PANEL),
    moving("stats", "time", stats=FIVE, window="1mo", closed="left", **PANEL),
    moving("regression", "rows", on="volume", window=3, **PANEL),
    moving("regression", "time", on="volume", window="2mo", **PANEL),
]
