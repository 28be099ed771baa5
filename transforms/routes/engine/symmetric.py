"""The reduction of every instance to a symmetric TSP with fixed edges.

A path becomes a cycle by a fixed edge from its end to its start, and a free end becomes
a dummy node at distance 0 from all. Where distances depend on the direction, each stop
becomes two nodes with a fixed edge, one to arrive at and one to leave from (Jonker and
Volgenant's transformation).
"""

from collections.abc import Callable

import numpy as np

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.routes.engine.candidates import candidates, cheapest_columns
from tidyverbs.routes.engine.instance import Instance, rotated
from tidyverbs.routes.engine.matrices import is_symmetric, submatrix
from tidyverbs.routes.kernels.hungarian import reduce_costs
from tidyverbs.routes.kernels.lin_kernighan import CandidateGraph
from tidyverbs.routes.kernels.metric import DIRECTED

MAX_TABULATED = 256
"""Up to this many stops, a matrix of the distances stays in the processor's cache."""
MAX_SCANNED = 48
"""Up to this many, that matrix gives the candidates sooner than a k-d tree."""


class SymmetricTsp:
    """An instance's graph, and the translation between cycles and routes."""

    def __init__(
        self,
        instance: Instance,
        rounds: int = 0,
        has_time: Callable[[], bool] = lambda: True,
    ) -> None:
        """Build the graph, with this many rounds of Held-Karp ascent if symmetric."""
        self.instance, self._nodes = instance, instance.size
        self._first = 0 if instance.closed else self._end_node(instance.start)
        self._last = -1 if instance.closed else self._end_node(instance.end)
        metric = instance.metric
        self.directed = not metric.has_points and not is_symmetric(metric.table)
        self.graph = (
            self._split() if self.directed else self._symmetric(rounds, has_time)
        )

    def encode(self, order: Ints) -> Ints:
        """Give the cycle of a route whose fixed ends are in place."""
        if not self.instance.closed:
            middle = order[(order != self._first) & (order != self._last)]
            order = np.concatenate([[self._first], middle, [self._last]])
        if not self.directed:
            return order
        stops = np.searchsorted(self._kept(), order[order != self._last])
        return np.column_stack([2 * stops, 2 * stops + 1]).ravel()

    def decode(self, cycle: Ints) -> Ints:
        """Give the route of a cycle, which may run in either direction."""
        if self.directed:
            forward = (cycle[0] ^ 1 == cycle[1]) == (cycle[0] % 2 == 0)
            cycle = self._kept()[cycle[:: 2 if forward else -2] // 2]
        order = rotated(cycle, self._first)
        if not self.instance.closed:
            if order[1] == self._last:
                order = np.roll(order[::-1], 1)
            order = np.append(order[order != self._last], self._last)
        return order[order < self.instance.size]

    def _end_node(self, stop: int | None) -> int:
        if stop is not None:
            return stop
        self._nodes += 1
        return self._nodes - 1

    def _kept(self) -> Ints:
        """List the stops of a directed graph, in which the end is part of the start."""
        return np.flatnonzero(np.arange(self._nodes) != self._last)

    def _symmetric(self, rounds: int, has_time: Callable[[], bool]) -> CandidateGraph:
        metric, size = self.instance.metric, self.instance.size
        if metric.has_points and size <= MAX_TABULATED:
            metric = metric.tabulated()
        searched = metric if size <= MAX_SCANNED else self.instance.metric
        near, costs, penalties = candidates(searched, rounds, has_time)
        fixed_edge = np.full(self._nodes, -1)
        if not self.instance.closed:
            fixed_edge[[self._first, self._last]] = self._last, self._first
        if dummies := self._nodes - size:  # a dummy is every stop's first candidate
            shape = self._nodes, dummies + near.shape[1]
            lists = np.zeros(shape, np.int32), np.zeros(shape)
            lists[0][:size, dummies:], lists[1][:size, dummies:] = near, costs
            near, costs, penalties = *lists, np.append(penalties, np.zeros(dummies))
            near[:, :dummies], costs[size:] = np.arange(size, self._nodes), np.inf
        return CandidateGraph(
            metric.table, metric.rule, fixed_edge, near, costs, penalties
        )

    def _split(self) -> CandidateGraph:
        size, rows, columns = self.instance.size, self._kept(), self._kept()
        if not self.instance.closed:
            columns[rows == self._first] = self._last
        matrix = submatrix(self.instance.metric.table, rows % size, columns % size)
        matrix[rows >= size], matrix[:, columns >= size] = 0, 0  # the dummies
        np.fill_diagonal(matrix, np.inf)
        reduce_costs(matrix)
        stops = np.arange(len(matrix))
        origins, arriving = cheapest_columns(submatrix(matrix.T, stops, stops))
        targets, leaving = cheapest_columns(matrix)
        nodes = 2 * len(matrix)
        return CandidateGraph(
            matrix,
            DIRECTED,
            np.arange(nodes) ^ 1,
            np.hstack([2 * origins + 1, 2 * targets]).reshape(nodes, -1),
            np.hstack([arriving, leaving]).reshape(nodes, -1),
            np.zeros(nodes),
        )
