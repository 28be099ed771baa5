"""`partial_corr`: partial correlations, and their tests."""

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame, summarise
from tidyverbs.regression.engine.correlations import SCHEMA, CorrelationSpec
from tidyverbs.regression.engine.spec import RegressionSpec


def partial_corr(
    frame: Frame,
    columns: Columns,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    by: Inputs | None = None,
    method: str = "pearson",
    given_others: bool = False,
    confidence: float = 0.95,
    tolerance: float = 0.0,
) -> Frame:
    """Correlate each pair of columns, once the controls are taken out of both.

    Gives `x, y, estimate, n, df, statistic, p_value, conf_low, conf_high`: a two-sided
    t test, and Fisher's interval. A pair uses the rows that have both its columns and
    every control. Its figures are null if nothing is left of either column.

    Parameters
    ----------
    columns
        Two or more numeric columns.
    on
        Numeric controls. A redundant one costs no degree of freedom.
    factors
        Categorical controls, of any type and with any number of levels.
    by
        Give the pairs of each of these groups.
    method
        "pearson", or "spearman", which first ranks `columns` and `on`.
    given_others
        Control each pair for all the rest of `columns` too.
    confidence
        The level of the interval. Spearman's has Bonett and Wright's variance.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.

    Examples
    --------
    >>> data = pl.DataFrame({"a": [2, 4, 15, 20], "b": [1, 2, 3, 4], "z": [0, 0, 1, 1]})
    >>> pairs = data.pipe(tv.partial_corr, ["a", "b"], on="z")
    >>> pairs.select("x", "y", pl.col("estimate", "p_value").round(6), "df")
    shape: (1, 5)
    ┌─────┬─────┬──────────┬──────────┬─────┐
    │ x   ┆ y   ┆ estimate ┆ p_value  ┆ df  │
    │ --- ┆ --- ┆ ---      ┆ ---      ┆ --- │
    │ str ┆ str ┆ f64      ┆ f64      ┆ i64 │
    ╞═════╪═════╪══════════╪══════════╪═════╡
    │ a   ┆ b   ┆ 0.919145 ┆ 0.257762 ┆ 1   │
    └─────┴─────┴──────────┴──────────┴─────┘
    """
    check = FrameChecks("partial_corr", frame)
    spec = RegressionSpec.checked(
        check, "columns", columns, on=on, factors=factors, by=by, tolerance=tolerance
    )
    call = CorrelationSpec.checked(spec, method, given_others, confidence)
    frame = check.guarded(frame)
    return summarise(frame, spec.inputs, call.compute, spec.schema(SCHEMA))
