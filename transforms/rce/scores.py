"""Score a classifier that may decline to answer."""

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Frame
from tidyverbs.rce.engine.truth import truth_and_answer


def rce_scores(frame: Frame, *, truth: Columns, prefix: str = "") -> Frame:
    """Give one row that says how many rows were answered, and how many rightly.

    `n` counts the rows whose truth is known. `coverage` is the share of them that were
    given a class, `accuracy_accepted` the share of those that were right, and
    `accuracy` the share of all `n` that were right. A share of nothing is null.

    Parameters
    ----------
    frame
        The result of `rce_classify`.
    truth
        The true class.
    prefix
        The one that `rce_classify` was given.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 1, 2, 2], "rce_class": [1, None, 2, 1]})
    >>> frame.pipe(tv.rce_scores, truth="y")
    shape: (1, 4)
    ┌─────┬──────────┬───────────────────┬──────────┐
    │ n   ┆ coverage ┆ accuracy_accepted ┆ accuracy │
    │ --- ┆ ---      ┆ ---               ┆ ---      │
    │ i64 ┆ f64      ┆ f64               ┆ f64      │
    ╞═════╪══════════╪═══════════════════╪══════════╡
    │ 4   ┆ 0.75     ┆ 0.666667          ┆ 0.5      │
    └─────┴──────────┴───────────────────┴──────────┘
    """
    check = FrameChecks("rce_scores", frame)
    actual, given = truth_and_answer(check, truth, prefix)
    known = actual.is_not_null()
    n, accepted, right = pl.col("n"), pl.col("accepted"), pl.col("right")
    counts = check.guarded(frame).select(
        n=known.sum().cast(pl.Int64),
        accepted=(known & given.is_not_null()).sum(),
        right=(known & actual.eq_missing(given)).sum(),
    )
    return counts.select(
        n,
        coverage=(accepted / n).fill_nan(None),
        accuracy_accepted=(right / accepted).fill_nan(None),
        accuracy=(right / n).fill_nan(None),
    )
