"""The rows of each group's tour, and `start` and `end` found among them."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.frames import Data
from tidyverbs.core.groups import rows_by_group
from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.routes.engine.spec import RouteSpec

Row: TypeAlias = int | pl.Expr
"""A row's number in its group, or a condition that holds in that row alone."""


def checked_row(check: Checks, arg: str, row: Row | None) -> Row | None:
    """Want a row's number or a condition, if anything."""
    if isinstance(row, bool) or not isinstance(row, Integral | pl.Expr | None):
        raise check.type_error(
            f"`{arg}` must be a row's number or a condition such as "
            f'`pl.col("stop") == "depot"`, not {row!r}.'
        )
    return row


class TourRows:
    """The rows of each tour: tour t has `rows[starts[t] : starts[t + 1]]`."""

    def __init__(self, spec: RouteSpec, data: Data) -> None:
        self._spec, self._data = spec, data
        self.groups = spec.groups(data)
        count = len(self.groups.ids)
        whole: tuple[Ints, Ints] = np.arange(count), np.array([0, count])
        self.rows, self.starts = rows_by_group(self.groups) if spec.by else whole
        self.sizes = np.diff(self.starts)

    def name(self, tour: int) -> str:
        """Name a tour's group, for a message."""
        if not self._spec.by:
            return ""
        return self._spec.in_group(self._data, int(self.groups.firsts[tour]))

    def ends(
        self, frame: pl.DataFrame, start: Row | None, end: Row | None
    ) -> list[tuple[int | None, int | None]]:
        """Give each tour's fixed ends, counted among its own rows."""
        pairs = list(
            zip(
                self._find(frame, "start", start),
                self._find(frame, "end", end),
                strict=True,
            )
        )
        for tour, (first, last) in enumerate(pairs):
            if first is not None and first == last:
                if not self._spec.closed and self.sizes[tour] > 1:
                    row = self.rows[self.starts[tour] + first]
                    raise self._spec.check.error(
                        f"`start` and `end` are both row {row}{self.name(tour)}. "
                        "Pass `closed=True` for a round trip."
                    )
                pairs[tour] = first, None
        return pairs

    def _find(self, frame: pl.DataFrame, arg: str, row: Row | None) -> list[int | None]:
        if row is None:
            return [None] * len(self.sizes)
        if isinstance(row, pl.Expr):
            return list(self._matching(frame, arg, row).tolist())
        for tour, size in enumerate(self.sizes.tolist()):
            if not -size <= row < size:
                raise self._spec.check.error(
                    f"`{arg}` is row {row:,}, but there are {size:,}{self.name(tour)}, "
                    "from 0."
                )
        return list((int(row) % self.sizes).tolist())

    def _matching(self, frame: pl.DataFrame, arg: str, condition: pl.Expr) -> Ints:
        check, ids = self._spec.check, self.groups.ids
        if self._spec.by:  # so that `pl.col("x").min()` is the group's own
            condition = condition.over(pl.lit(pl.Series(ids)))
        try:
            found = frame.select(pl.int_range(pl.len()).filter(condition))
        except pl.exceptions.PolarsError as error:
            missing = isinstance(error, pl.exceptions.ColumnNotFoundError)
            kind = type(error) if missing else TypeError
            raise kind(f"{check.verb}: in `{arg}`, {error}") from None
        matches = found.to_series().to_numpy()
        counts = np.bincount(ids[matches], minlength=len(self.sizes))
        if (counts != 1).any():
            tour = int((counts != 1).argmax())
            rows = matches[ids[matches] == tour]
            which = f": rows {rows[0]} and {rows[1]} both do" if len(rows) else ""
            raise check.error(
                f"`{arg}` must match one row{self.name(tour)}, "
                f"not {len(rows):,}{which}."
            )
        chosen = np.zeros(len(ids), np.bool_)
        chosen[matches] = True
        return np.flatnonzero(chosen[self.rows]) - self.starts[:-1]
