from functools import partial

import polars as pl

from tests.contract.case import Case


def rows():
    return pl.DataFrame(
        {"n": [3, 0, 10, 1, 90, 7], "m": [4, 1, 0, 5, 9, 2], "g": list("abaabb")}
    )


drawing = partial(Case, "with_lehmer", rows, (), depends_on=("order",))
# The groups of one shuffle share its stream of random numbers.
shuffling = partial(
    Case,
    "shuffle_rows",
    rows,
    (),
    does="reorders",
    collects=True,
    depends_on=("other groups",),
)
counting = partial(
    Case,
    "with_fibonacci",
    rows,
    ("n",),
    streams=True,
    numbers=("n",),
    depends_on=("units",),
)

CASES = [
    drawing({"seed": 1}),
    drawing({"seed": 7, "low": 1, "high": 7}, variant="dice"),
    shuffling({"seed": 1}),
    shuffling({"seed": 1, "by": "g"}, variant="by"),
    counting({}),
    counting({"modulo": 1000}, variant="modulo"),
    counting({"dtype": pl.String}, variant="text"),
    Case("with_point", rows, (["n", "m"],), streams=True, numbers=("n", "m")),
]
