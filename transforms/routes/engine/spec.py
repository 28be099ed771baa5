"""The checked arguments that all route verbs share, and the stops they describe."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidyverbs.core.arrays import finite_matrix, floats
from tidyverbs.core.checks import Columns, FrameChecks, quoted
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Flags, Floats, readonly
from tidyverbs.routes.engine.matrices import checked_matrix, submatrix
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
    """The checked `coords`, `distance` and `closed` of one call."""

    def __init__(
        self, check: FrameChecks, coords: Columns, distance: Distance, closed: bool
    ) -> None:
        self.check, self.closed = check, check.flag("closed", closed)
        self.names = check.numeric("coords", coords)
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
        if name in self.names:
            raise self.check.error(
                f'"{name}" is in `coords`. Pass another `name=` for the legs.'
            )
        return name

    def columns(self, data: Data) -> list[Floats]:
        """Read the coordinates, and refuse a value that is no place."""
        columns = [floats(data[name]) for name in self.names]
        if self.rule == MATRIX:
            self._check_indices(data, *columns)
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

    def metric_of(self, columns: list[Floats]) -> Metric:
        """Give the metric in which row i is stop i."""
        if self.rule != MATRIX:
            return metric.locate(np.column_stack(columns), self.rule)
        stops = columns[0].astype(np.int64)
        return Metric(readonly(submatrix(self.matrix, stops, stops)), MATRIX)

    def legs(self, data: Data) -> pl.Series:
        """Measure from each row to the next. The end of an open path has no leg."""
        columns = self.columns(data)
        if self.rule == MATRIX:
            route = columns[0].astype(np.int64)
            legs = pl.Series(Metric(self.matrix, MATRIX).legs(route, closed=True))
        else:
            legs = pl.Series(metric.legs_in_order(columns, self.rule))
        return legs if self.closed else legs[:-1].append(legs.clear(min(len(legs), 1)))

    def _check_indices(self, data: Data, indices: Floats) -> None:
        last, [name] = len(self.matrix) - 1, self.names
        wanted = f"indices into `distance`, from 0 to {last:,}"
        self._refuse(data, name, indices != indices.clip(0, last).round(), wanted)
        repeated = ~pl.Series(indices).is_first_distinct().to_numpy()
        wanted = "each index once (`closed=True` makes the way back)"
        self._refuse(data, name, repeated, wanted)

    def _refuse(self, data: Data, name: str, bad: Flags, wanted: str) -> None:
        if bad.any():
            values = finite_matrix(self.check, "coords", data, [name])
            row = int(bad.argmax())
            raise self.check.error(
                f'`coords` must hold {wanted}, but "{name}" is '
                f"{values[row, 0]:.12g} in row {row}."
            )


def _named_backwards(first: str, second: str) -> bool:
    """Tell a longitude before a latitude by their names, as their values seldom can."""
    ahead, behind = (
        {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)}
        for name in (first, second)
    )
    return bool((ahead - behind) & LONGITUDES and (behind - ahead) & LATITUDES)
