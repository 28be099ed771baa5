"""An ensemble as a table of coefficients, which is a stored format, and back."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.arrays import floats
from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, collected
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.kernels.linear import add_products

INTERCEPT = "(Intercept)"

BLOCK = 1 << 15
"""Rows whose sums stay in the cache while every term is added."""


class LinearPredictor(NamedTuple):
    """One target's coefficients, or those of each of its classes."""

    target: str
    classes: pl.Series | None
    terms: list[str]
    slopes: Floats
    """Term, then target or class."""
    intercepts: Floats

    @property
    def dtype(self) -> pl.DataType:
        """The type of its predictions."""
        return pl.Float64() if self.classes is None else self.classes.dtype

    def predict(self, data: Data) -> pl.Series:
        """Give each row's value, or the class with the highest. NaN gives null."""
        rows = len(next(iter(data.values()), ()))
        columns = [floats(data[term]) for term in self.terms]
        sums = np.repeat(self.intercepts[:, None], rows, axis=1)

        def add(first: int, last: int) -> None:
            for column, slopes in zip(columns, self.slopes, strict=True):
                add_products(sums, slopes, column, first, last)

        in_blocks(add, rows, BLOCK)
        if self.classes is None:
            return pl.Series(sums[0], nan_to_null=True)
        best = np.where(np.isnan(sums).any(axis=0), np.nan, sums.argmax(axis=0))
        return self.classes.gather(pl.Series(best, nan_to_null=True).cast(pl.UInt32))


def coefficient_table(
    targets: list[str],
    classes: pl.Series | None,
    features: list[str],
    linear: tuple[Floats, Floats],
    frequency: Floats,
) -> pl.DataFrame:
    """Make the table. Each target or class has its intercept first."""
    slopes, intercepts = linear
    output = np.repeat(np.arange(len(slopes)), len(features) + 1)
    table = {
        "target": pl.Series(targets).gather(output * (classes is None)),
        "term": [INTERCEPT, *features] * len(slopes),
        "estimate": np.column_stack([intercepts, slopes]).ravel(),
        "frequency": np.tile(np.append(1.0, frequency), len(slopes)),
    }
    return pl.DataFrame(
        table if classes is None else {**table, "class": classes[output]}
    )


def read_predictors(verb: str, ensemble: AnyFrame) -> list[LinearPredictor]:
    """Check a table, which may have been edited or have come back from a CSV file."""
    check = FrameChecks(verb, ensemble, "ensemble")
    check.made_by("anneal_ensemble", ["target", "term", "estimate"])
    check.numeric("ensemble", "estimate")
    table = collected(ensemble).cast({"target": pl.String, "term": pl.String})
    if table.is_empty():
        raise check.error("`ensemble` has no rows.")
    if "class" not in table.columns:
        table = table.with_columns(pl.lit(None).alias("class"))
    bad = table["target"].is_null() | table["term"].is_null()
    bad |= pl.Series(~np.isfinite(floats(table["estimate"])))
    if bad.any():
        raise check.error(f"`ensemble` has a missing value in row {bad.arg_max()}.")
    if (twice := table.select("target", "class", "term").is_duplicated()).any():
        target, term = table.filter(twice).select("target", "term").row(0)
        raise check.error(f'`ensemble` has the term "{term}" twice for "{target}".')
    parts = table.partition_by("target", maintain_order=True)
    return [_predictor(check, part) for part in parts]


def _predictor(check: FrameChecks, rows: pl.DataFrame) -> LinearPredictor:
    target, outputs = rows["target"][0], rows.partition_by("class", maintain_order=True)
    used = rows.filter(pl.col("estimate") != 0, pl.col("term") != INTERCEPT)
    terms = used["term"].unique(maintain_order=True).to_list()
    by_term = [dict(part.select("term", "estimate").iter_rows()) for part in outputs]
    if not all(INTERCEPT in estimates for estimates in by_term):
        raise check.error(f'`ensemble` has no "{INTERCEPT}" for "{target}".')
    slopes = [[estimates.get(term, 0) for estimates in by_term] for term in terms]
    classes = pl.concat([part["class"][:1] for part in outputs])
    return LinearPredictor(
        target,
        None if classes.is_null().all() else classes,
        terms,
        np.array(slopes, np.float64),
        np.array([estimates[INTERCEPT] for estimates in by_term], np.float64),
    )
