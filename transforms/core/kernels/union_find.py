"""Union-find: disjoint sets, as a forest in which each node points to its parent."""

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.kernels.jit import inlined


@inlined
def find(parents: Ints, node: int) -> int:
    """Find a node's root, with path halving."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
