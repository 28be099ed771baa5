"""An additive Schwarz preconditioner for thinly connected factors.

With one factor's sign flipped, the normal equations of two factors are the Laplacian of
a bipartite graph. Each pair of factors gets its graph's approximate Cholesky factor.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
from scipy.sparse import coo_array

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints, aligned_zeros
from tidyverbs.regression.kernels import approximate_cholesky as cholesky
from tidyverbs.regression.kernels.approximate_cholesky import Columns, Multigraph, Star
from tidyverbs.regression.kernels.schur import WIDTH, Incidence

_ENTRIES = 2**20  # of the factor in one call of the kernel, so that Ctrl-C is answered


class Preconditioner:
    """An approximate inverse of the Schur complement."""

    def __init__(
        self, incidence: Incidence, offsets: Sequence[int], redundant: Flags
    ) -> None:
        """`offsets` are where each of the other factors' levels begin and end."""
        sizes = np.diff(incidence.starts)
        first = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        factors = [(first, np.zeros(len(sizes), np.int32), 0.0)]
        for codes, (a, b) in zip(incidence.levels, pairwise(offsets), strict=True):
            factors.append((codes - a, np.arange(a, b, dtype=np.int32), 1.0))

        ends, weights, levels, signs, nodes = [], [], [], [], 0
        for (left, these, sign), (right, those, _) in combinations(factors, 2):
            shape = len(these), len(those)
            edges = coo_array((incidence.weights, (left, right)), shape).tocsr()
            edges.eliminate_zeros()
            edges = edges.tocoo()
            ends.append(np.column_stack([edges.row, edges.col + len(these)]) + nodes)
            weights.append(edges.data)
            levels += [these, those]
            signs.append(np.repeat([-sign, 1.0], shape))
            nodes += sum(shape)
        self._levels, self._signs = np.concatenate(levels), np.concatenate(signs)
        to = np.concatenate(ends, dtype=np.int32).ravel()
        head, degree = np.full(nodes, -1), np.zeros(nodes, np.int64)
        following = np.empty(len(to), np.int64)
        graph = Multigraph(head, degree, following, to, np.concatenate(weights))
        self._columns = _factorise(graph, redundant[self._levels] & (self._signs != 0))
        self._scratch = aligned_zeros(nodes, WIDTH)

    def __call__(self, residual: Floats, z: Floats) -> None:
        """Multiply a residual into `z`."""
        z[:] = 0.0
        cholesky.precondition(
            self._columns, self._levels, self._signs, residual, self._scratch, z
        )


def _factorise(graph: Multigraph, grounded: Flags) -> Columns:
    """Eliminate the nodes in rounds, each of the third that has the lowest degrees."""
    cholesky.link(graph)
    random, count = np.random.default_rng(0), len(grounded)
    scratch = np.empty(count, np.int64), np.empty(count + 1), np.full(count, -1)
    star = Star(*scratch, random.random(2**12 + 1))
    left, parts = np.flatnonzero(~grounded), []
    while len(left):
        left = left[np.argsort(graph.degree[left], kind="stable")]
        size = len(left) // 3 + 1
        while size:
            nodes = left[:size]
            room = min(2 * graph.degree[nodes].sum(), _ENTRIES) + graph.degree[nodes[0]]
            part = _empty(nodes, room)
            done = cholesky.eliminate(graph, star, part)
            parts.append((part, done))
            left, size = left[done:], size - done
    parts.append((_empty(np.flatnonzero(grounded), 0), int(grounded.sum())))

    sizes = np.concatenate([np.diff(part.starts[: done + 1]) for part, done in parts])
    return Columns(
        np.concatenate([part.nodes[:done] for part, done in parts]),
        np.concatenate([part.pivots[:done] for part, done in parts]),
        np.append(0, sizes.cumsum()),
        np.concatenate([part.neighbours[: part.starts[done]] for part, done in parts]),
        np.concatenate([part.shares[: part.starts[done]] for part, done in parts]),
    )


def _empty(nodes: Ints, room: int) -> Columns:
    starts = np.zeros(len(nodes) + 1, np.int64)
    entries = np.empty(room, np.int32), np.empty(room)
    return Columns(nodes, np.zeros(len(nodes)), starts, *entries)
