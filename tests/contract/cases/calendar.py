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


def filtering(variant, streams=False, **kwargs):
    return Case(
        "eom_filter",
        panel,
        ("day",),
        kwargs,
        "filters",
        streams=streams,
        variant=variant,
    )


CASES = [
    filtering("months", by="ticker"),
    filtering("weeks", by="ticker", every="1w", keep_unfinished=True, period="week"),
    filtering("calendar", streams=True, rule="calendar", period="month"),
    Case("with_julian_day", panel, ("day",), streams=True),
    Case(
        "with_gregorian_date",
        panel,
        ("price",),
        streams=True,
        numbers=("price",),
        depends_on=("units",),
    ),
]
NOT_VERBS = ["month_ends"]
