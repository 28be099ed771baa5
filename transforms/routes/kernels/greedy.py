"""Greedy edge matching: paths that grow until one holds every stop."""

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.core.kernels.jit import no_alloc_kernel


@no_alloc_kernel
def add_edges(origins: Ints, targets: Ints, links: Ints, far_end: Ints) -> None:
    """Add in turn each edge that joins the ends of two paths."""
    for i in range(len(origins)):
        a, b = origins[i], targets[i]
        if links[a, 1] < 0 and links[b, 1] < 0 and far_end[a] != b != a:
            links[a, int(links[a, 0] >= 0)] = b
            links[b, int(links[b, 0] >= 0)] = a
            first, last = far_end[a], far_end[b]
            far_end[first], far_end[last] = last, first


@no_alloc_kernel
def follow_path(links: Ints, order: Ints) -> None:
    """List a path's stops, from the end that is in `order[0]`."""
    previous = -1
    for i in range(1, len(order)):
        stop = order[i - 1]
        order[i] = links[stop, int(links[stop, 0] == previous)]
        previous = stop
