import polars as pl

from tests.contract.case import Case


def rows():
    return pl.DataFrame(
        {"n": [3, 0, 10, 1, 90, 7], "m": [4, 1, 0, 5, 9, 2], "g": list("abaabb")}
    )


CASES = [
    Case("with_lehmer", rows, kwargs={"seed": 1}),
    Case("with_lehmer", rows, (), {"seed": 7, "low": 1, "high": 7}, variant="dice"),
    *(
        Case(
            "shuffle_rows", rows, (), kwargs, "reorders", collects=True, variant=variant
        )
        for variant, kwargs in {"": {"seed": 1}, "by": {"seed": 1, "by": "g"}}.items()
    ),
    *(
        Case(
            "with_fibonacci",
            rows,
            ("n",),
            options,
            streams=True,
            numbers=("n",),
            variant="-".join(options),
        )
        for options in ({}, {"modulo": 1000}, {"dtype": pl.String})
    ),
    Case("with_point", rows, (["n", "m"],), streams=True, numbers=("n", "m")),
]
