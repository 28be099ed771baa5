"""Set true classes beside the answers of `rce_classify`."""

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import col

_TEXT = (pl.String, pl.Categorical, pl.Enum)


def truth_and_answer(
    check: FrameChecks, truth: Columns, prefix: str
) -> tuple[pl.Expr, pl.Expr]:
    """Give the true class and the given one, in types that can be compared."""
    answer = check.text("prefix", prefix) + "rce_class"
    check.made_by("rce_classify", [answer])
    truth = check.column("truth", truth, taken={"rce_class": answer})
    actual, given = col(truth), col(answer)
    types = check.schema[truth], check.schema[answer]
    if all(isinstance(dtype, _TEXT) for dtype in types):
        actual, given = actual.cast(pl.String), given.cast(pl.String)
    elif all(dtype.is_numeric() for dtype in types):
        if any(dtype.is_float() for dtype in types):
            # 0.1 as Float32 is the class 0.1, though the two differ as Float64.
            single = pl.Float32 in types and pl.Float64 in types
            common = pl.Float32 if single else pl.Float64
            actual, given = actual.cast(common).fill_nan(None), given.cast(common)
    elif types[0] != types[1] and pl.Null not in types:
        raise check.type_error(
            f'`truth` "{truth}" is {types[0]}, but the classes are {types[1]}. Cast it.'
        )
    return actual, given
