"""The metric: the distance between two stops, under every rule."""

import math
from dataclasses import dataclass

import numpy as np

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints, readonly
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.core.kernels.structs import Struct

FLOAT32, EUCLIDEAN, ROUNDED, CEILING, ATT, HAVERSINE, GEO, MATRIX, DIRECTED = range(9)

EARTH_RADIUS = 6371.0088
"""The mean radius in kilometres."""
GEO_RADIUS, GEO_PI = 6378.388, 3.141592
"""The constants of TSPLIB's rule, on which its published optima depend."""


@dataclass(frozen=True)
class Metric(Struct):
    """Stops, numbered from 0, and the rule for the distance between them."""

    table: Floats
    """A matrix of distances, or three coordinates a stop. Places on the globe are unit
    vectors, so that under every rule the nearest stop is nearest in a straight line."""
    rule: int

    @property
    def has_points(self) -> bool:
        """Tell coordinates from a matrix."""
        return self.rule < MATRIX

    def between(self, origins: Ints, targets: Ints) -> Floats:
        """Measure from each origin to its target."""
        lengths = np.empty(len(origins))
        _measure(self, readonly(origins), readonly(targets), lengths)
        return lengths

    def tabulated(self) -> "Metric":
        """Measure every pair once, and give the matrix."""
        origins, targets = np.indices((len(self.table),) * 2).reshape(2, -1)
        matrix = self.between(origins, targets).reshape(len(self.table), -1)
        return Metric(matrix, MATRIX)

    def legs(self, order: Ints, closed: bool) -> Floats:
        """Measure from each stop to the next. An open path has one leg fewer."""
        legs = self.between(order, np.concatenate([order[1:], order[:1]]))
        return legs if closed else legs[:-1]


def locate(columns: list[Floats], rule: int) -> Metric:
    """Make the metric of stops with one to three columns of coordinates."""
    points = np.zeros((len(columns[0]), 3))
    for axis, column in enumerate(_cartesian(columns, rule)):
        points[:, axis] = column
    return Metric(points, rule)


def legs_in_order(columns: list[Floats], rule: int) -> Floats:
    """Measure from each stop to the next, and from the last to the first.

    This gives what `Metric.legs` does, without copying the columns into a table.
    """
    x, y, z, *_ = map(readonly, [*_cartesian(columns, rule), np.empty(0), np.empty(0)])
    legs = np.zeros(len(x))
    if len(legs) > 1:
        _measure_in_order(x, y, z, rule, legs)
    return legs


def _cartesian(columns: list[Floats], rule: int) -> list[Floats]:
    if rule not in (HAVERSINE, GEO):
        return columns
    half_turn = GEO_PI if rule == GEO else np.pi
    latitude, longitude = (degrees(c, rule) * half_turn / 180 for c in columns)
    ring = np.cos(latitude)
    return [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]


def degrees(coordinates: Floats, rule: int) -> Floats:
    """Give angles in decimal degrees. GEO writes them as degrees.minutes."""
    if rule != GEO:
        return coordinates
    minutes, whole = np.modf(coordinates)
    return np.asarray(whole + 5 * minutes / 3)


@inlined
def distance(metric: Metric, a: int, b: int) -> float:
    """Measure from `a` to `b`. A stop past the table's end is at 0 from all others."""
    table, rule = metric.table, metric.rule
    if rule == DIRECTED:  # node 2i arrives at stop i, and node 2i + 1 leaves it
        a, b = (a >> 1, b >> 1) if a & 1 else (b >> 1, a >> 1)
    if max(a, b) >= len(table) or a == b:
        return 0.0
    if rule >= MATRIX:
        return float(table[a, b])
    x, y = table[a, 0] - table[b, 0], table[a, 1] - table[b, 1]
    z = table[a, 2] - table[b, 2]
    return _by_rule(x * x + y * y + z * z, rule)


@inlined
def _by_rule(square: float, rule: int) -> float:
    """Give the distance between points whose straight line has this square."""
    if rule == ATT:
        return float(np.ceil(math.sqrt(square / 10)))
    straight = math.sqrt(square)
    if rule == FLOAT32:
        return np.float64(np.float32(straight))
    if rule == EUCLIDEAN:
        return straight
    if rule == ROUNDED:
        return float(np.floor(straight + 0.5))
    if rule == CEILING:
        return float(np.ceil(straight))
    angle = 2 * math.asin(min(straight / 2, 1.0))
    if rule == GEO:
        return float(np.floor(GEO_RADIUS * angle + 1))
    return EARTH_RADIUS * angle


@no_alloc_kernel
def _measure(metric: Metric, origins: Ints, targets: Ints, lengths: Floats) -> None:
    for i in range(len(origins)):
        lengths[i] = distance(metric, origins[i], targets[i])


@no_alloc_kernel
def _measure_in_order(x: Floats, y: Floats, z: Floats, rule: int, legs: Floats) -> None:
    for axis in (x, y, z):
        for i in range(len(axis) - 1):
            legs[i] += (axis[i] - axis[i + 1]) ** 2
        if len(axis):
            legs[-1] += (axis[-1] - axis[0]) ** 2
    if rule == EUCLIDEAN:  # a loop of its own is vectorised
        for i in range(len(legs)):
            legs[i] = math.sqrt(legs[i])
    else:
        for i in range(len(legs)):
            legs[i] = _by_rule(legs[i], rule)


def successors(groups: Codes, firsts: Ints) -> Ints:
    """Give each row the next row of its group, and a group's last row its first."""
    result = np.empty(len(groups), np.int64)
    _link_backwards(groups, firsts.copy(), result)
    return result


@no_alloc_kernel
def _link_backwards(groups: Codes, latest: Ints, result: Ints) -> None:
    for row in range(len(groups) - 1, -1, -1):
        result[row], latest[groups[row]] = latest[groups[row]], row
