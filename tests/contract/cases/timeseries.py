from datetime import date

import polars as pl

from tests.contract.case import Case


def panel():
    days = [(1, 31), (1, 30), (1, 30), (2, 29), (1, 29), (2, 1), (2, 28), (3, 1)]
    return pl.DataFrame(
        {
            "price": [10, 20, 60, 5, 7, 90, 33, 41],
            "ticker": list("ABAABABA"),
            "day": [date(2024, month, day) for month, day in days],
        }
    )


def averaging(variant, **kwargs):
    return Case(
        "moving_average", panel, ("price",), kwargs, numbers=("price",), variant=variant
    )


CASES = [
    averaging("plain", window=3),
    averaging("rows", window=2, by="ticker", order_by="day"),
    averaging("time", window="1mo", by="ticker", order_by="day"),
    averaging("weights", window=3, weights=(1, 2, 3), center=True, min_samples=1),
]
