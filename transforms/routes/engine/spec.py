"""The checked arguments that all route verbs share, and the stops they describe."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidyverbs.core.arrays import finite_matrix, floats
from tidyverbs.core.checks import Columns, FrameChecks, Inputs, quoted
from tidyverbs.core.frames import Data
from tidyverbs.core.groups import Groups, group_ids
from tidyverbs.core.kernels.arrays import Flags, Floats, Ints, readonly
from tidyverbs.routes.engine.matrices import checked_matrix
from tidyverbs.routes.kernels import metric
from tidyverbs.routes.kernels.metric import GEO, HAVERSINE, MATRIX, Metric

Distance: TypeAlias = (
    str | NDArray[np.number] | Sequence[Sequence[float]] | pl.DataFrame
)
"""The name of a rule, or a square matrix."""

TSPLIB_RULES = {
    "EUC_2D": (metric.ROUNDED, [2]),
    "EUC_3D": (metric.ROUNDED, [3]),
    "CEIL_2D": (metric.CEILING, [2]),
    "ATT": (metric.ATT, [2]),
    "GEO": (GEO, [2]),
}
RULES = {
    "euclidean": (metric.EUCLIDEAN, [1, 2, 3]),
    "haversine": (HAVERSINE, [2]),
} | TSPLIB_RULES
"""Each rule's code, and the numbers of coordinates that it takes."""

MAX_COORDINATE = 1e100
"""Squares of distances stay finite well beyond this."""

LATITUDES, LONGITUDES = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


class RouteSpec:
    """The checked `coords`, `by`, `distance` and `closed` of one call."""

    def __init__(
        self,
        check: FrameChecks,
        coords: Columns,
        by: Inputs | None,
        distance: Distance,
        closed: bool,
    ) -> None:
        self.check, self.closed = check, check.flag("closed", closed)
        self.by = check.keys("by", by)
        self.names = check.numeric("coords", coords, taken={"by": self.by})
        self.inputs = [*self.names, *self.by]
        if isinstance(distance, str):
            self.rule, counts = RULES[check.choice("distance", distance, RULES)]
            wanted = f'{" or ".join(map(str, counts))} columns for "{distance}"'
        else:
            self.rule, counts = MATRIX, [1]
            self.matrix = checked_matrix(check, distance)
            wanted = "one column of 0-based indices into the `distance` matrix"
        if len(self.names) not in counts:
            raise check.error(f"`coords` must be {wanted}, not {quoted(self.names)}.")
        self.on_globe = self.rule in (HAVERSINE, GEO)
        if self.on_globe and _named_backwards(*self.names):
            raise check.error(
                "`coords` must be a latitude and then a longitude. "
                f"Pass {self.names[::-1]}, not {self.names}."
            )

    def leg_name(self, name: str | None) -> str:
        """Name the column of legs, which may refresh an earlier one."""
        refreshes = name is None and self.check.schema.get("leg") == pl.Float64
        name = "leg" if refreshes else self.check.new_name(name, "leg")
        for arg, names in (("coords", self.names), ("by", self.by)):
            if name in names:
                raise self.check.error(
                    f'"{name}" is in `{arg}`. Pass another `name=` for the legs.'
                )
        return name

    def groups(self, data: Data) -> Groups:
        """Number the tours. Without `by` there is one, unless there are no rows."""
        if self.by:
            return group_ids([data[name] for name in self.by])
        ids = np.zeros(len(data[self.names[0]]), np.int32)
        return Groups(readonly(ids), np.arange(min(len(ids), 1)))

    def in_group(self, data: Data, row: int) -> str:
        """Name a row's group, for a message."""
        keys = ", ".join(f"{name} = {_shown(data[name][row])}" for name in self.by)
        return f" in the group {keys}" if keys else ""

    def columns(self, data: Data, groups: Groups | None) -> list[Floats]:
        """Read the coordinates, and refuse a value that is no place."""
        columns = [floats(data[name]) for name in self.names]
        if self.rule == MATRIX:
            self._check_indices(data, groups, *columns)
            return columns
        limits: Sequence[float] = [MAX_COORDINATE] * 3
        wanted = f"values within {MAX_COORDINATE:g} of 0"
        if self.on_globe:
            limits = 90, 360
            wanted = "a latitude (-90 to 90) and then a longitude, in degrees"
        for name, column, limit in zip(self.names, columns, limits, strict=False):
            values = metric.degrees(column, self.rule)
            if not -limit <= values.min(initial=0) <= values.max(initial=0) <= limit:
                self._refuse(data, name, ~(abs(values) <= limit), wanted)
        return columns

    def located(self, columns: list[Floats]) -> tuple[Metric, Ints]:
        """Give the metric, and each row's stop in it."""
        if self.rule == MATRIX:
            return Metric(self.matrix, MATRIX), columns[0].astype(np.int64)
        stops = np.arange(len(columns[0]))
        return metric.locate(columns, self.rule), stops

    def legs(self, data: Data) -> pl.Series:
        """Measure from each row to the next of its tour."""
        if self.by or self.rule == MATRIX:
            groups = self.groups(data)
            measure, stops = self.located(self.columns(data, groups))
            following = metric.successors(*groups)
            legs = measure.between(stops, stops[following])
            return self.ended(legs, np.flatnonzero(following <= np.arange(len(legs))))
        legs = metric.legs_in_order(self.columns(data, None), self.rule)
        return self.ended(legs, np.arange(max(len(legs) - 1, 0), len(legs)))

    def ended(self, legs: Floats, lasts: Ints) -> pl.Series:
        """Make a column of legs, with none from the last rows of open paths."""
        return pl.Series(legs) if self.closed else pl.Series(legs).scatter(lasts, None)

    def _check_indices(
        self, data: Data, groups: Groups | None, indices: Floats
    ) -> None:
        last, [name] = len(self.matrix) - 1, self.names
        wanted = f"indices into `distance`, from 0 to {last:,}"
        self._refuse(data, name, indices != indices.clip(0, last).round(), wanted)
        visits = indices + (0 if groups is None else groups.ids * (last + 1.0))
        repeated = np.ones(len(visits), np.bool_)
        repeated[np.unique(visits, return_index=True)[1]] = False
        wanted = "each index once in a tour (`closed=True` makes the way back)"
        self._refuse(data, name, repeated, wanted)

    def _refuse(self, data: Data, name: str, bad: Flags, wanted: str) -> None:
        if bad.any():
            values = finite_matrix(self.check, "coords", data, [name])
            row = int(bad.argmax())
            raise self.check.error(
                f'`coords` must hold {wanted}, but "{name}" is '
                f"{values[row, 0]:.12g} in row {row}{self.in_group(data, row)}."
            )


def _shown(value: object) -> str:
    return (
        "null"
        if value is None
        else f'"{value}"'
        if isinstance(value, str)
        else str(value)
    )


def _named_backwards(first: str, second: str) -> bool:
    """Tell a longitude before a latitude by their names, as their values seldom can."""
    ahead, behind = (
        {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)}
        for name in (first, second)
    )
    return bool((ahead - behind) & LONGITUDES and (behind - ahead) & LATITUDES)
