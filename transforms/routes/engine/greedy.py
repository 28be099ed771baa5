"""A first tour: greedy edge matching among points, nearest neighbour in a matrix."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.routes.engine.candidates import nearest
from tidyverbs.routes.kernels.greedy import add_edges, follow_path
from tidyverbs.routes.kernels.metric import Metric

NEAREST = 4


def greedy_order(metric: Metric) -> Ints:
    """Join the stops into one path, always by the shortest edge that fits."""
    if not metric.has_points:
        return _nearest_neighbor(metric.table)
    size = len(metric.table)
    links, far_end, ends = np.full((size, 2), -1), np.arange(size), np.arange(size)
    # Each round joins the fragments whose ends are neighbours; the next looks farther.
    while len(ends) > 2 or far_end[ends[0]] != ends[-1]:
        points, count = metric.table[ends], min(len(ends), NEAREST + 1)
        a, b = ends.repeat(count), ends[nearest(points, points, count).ravel()]
        ranks = np.argsort(metric.between(a, b), kind="stable")
        add_edges(a[ranks], b[ranks], links, far_end)
        ends = np.flatnonzero(links[:, 1] < 0)
    order = np.full(size, ends[0])
    follow_path(links, order)
    return order


def _nearest_neighbor(matrix: Floats) -> Ints:
    """Go on to the nearest stop each time, which respects a matrix's directions."""
    order, left = [0], np.arange(1, len(matrix))
    while len(left):
        order.append(left[matrix[order[-1], left].argmin()])
        left = left[left != order[-1]]
    return np.array(order)
