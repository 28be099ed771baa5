"""An ensemble as a table of coefficients, which is a stored format, and back."""

import itertools
import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.arrays import float_frame, floats, pointers
from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, collected
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.threads import in_parallel
from tidyverbs.selection.kernels.linear import TILE, add_products

INTERCEPT = "(Intercept)"

BLOCK = 1 << 20
"""The most values in a thread's block of rows."""

SMALL_CHUNK = 1 << 18
"""Chunks of fewer values are quicker copied together than read one by one."""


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
        sums = np.repeat(self.intercepts[:, None], rows, axis=1)
        if self.terms:
            self._add_terms(float_frame(data, self.terms), sums)
        if self.classes is None:
            return pl.Series(sums[0], nan_to_null=True)
        best = np.where(np.isnan(sums).any(axis=0), np.nan, sums.argmax(axis=0))
        return self.classes.gather(pl.Series(best, nan_to_null=True).cast(pl.UInt32))

    def _add_terms(self, frame: pl.DataFrame, sums: Floats) -> None:
        """Work in blocks that end where chunks do, so that few need a copy."""
        rows, terms = frame.shape
        chunks = np.array(frame.to_series().chunk_lengths())
        ends = chunks.cumsum()[chunks * terms >= SMALL_CHUNK].tolist()
        cuts = sorted({*range(0, rows, max(BLOCK // terms, TILE)), *ends, rows})

        def add(block: tuple[int, int]) -> None:
            first, last = block
            columns = pointers(frame.slice(first, last - first))
            add_products(sums, self.slopes, columns.addresses, first, last)

        in_parallel(add, list(itertools.pairwise(cuts)))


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
    table = collected(ensemble)
    if table.is_empty():
        raise check.error("`ensemble` has no rows.")
    classes = table.get_column("class", default=pl.Series([None] * len(table)))
    names = [table[name].cast(pl.String).to_list() for name in ("target", "term")]
    rows = zip(*names, floats(table["estimate"]), classes.to_list(), strict=True)
    targets: dict[str, dict[Hashable, _Output]] = {}
    for row, (target, term, estimate, label) in enumerate(rows):
        if target is None or term is None or not math.isfinite(estimate):
            raise check.error(f"`ensemble` has a missing value in row {row}.")
        output = targets.setdefault(target, {}).setdefault(label, _Output(row, {}))
        if term in output.estimates:
            raise check.error(f'`ensemble` has the term "{term}" twice for "{target}".')
        output.estimates[term] = estimate
    return [
        _predictor(check, target, list(outputs.values()), classes)
        for target, outputs in targets.items()
    ]


class _Output(NamedTuple):
    """A target's rows of the table, or those of one of its classes."""

    first_row: int
    estimates: dict[str, float]


def _predictor(
    check: FrameChecks, target: str, outputs: list[_Output], classes: pl.Series
) -> LinearPredictor:
    first_rows, by_term = zip(*outputs, strict=True)
    if not all(INTERCEPT in estimates for estimates in by_term):
        raise check.error(f'`ensemble` has no "{INTERCEPT}" for "{target}".')
    intercepts = np.array([estimates.pop(INTERCEPT) for estimates in by_term])
    used = (term for estimates in by_term for term in estimates if estimates[term])
    terms = list(dict.fromkeys(used))
    slopes = [[estimates.get(term, 0.0) for estimates in by_term] for term in terms]
    own = classes[list(first_rows)]
    classified = own.null_count() < len(own)
    return LinearPredictor(
        target, own if classified else None, terms, np.array(slopes), intercepts
    )
