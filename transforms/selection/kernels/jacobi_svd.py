"""One-sided Jacobi SVD, to drop the directions in which class means hardly differ.

scikit-learn's LDA ignores those. `offsets` has a row for each class: its whitened mean,
less the grand mean, times the root of its prior. A direction is faint if its squared
singular value there is under `SMALLEST_EIGENVALUE` of the largest.
"""

from tidyverbs.core.kernels.jit import inner
from tidyverbs.core.kernels.simd import VectorArray, above, sqrt
from tidyverbs.selection.kernels.cholesky import SMALLEST_EIGENVALUE, invert
from tidyverbs.selection.kernels.downdating import Workspace
from tidyverbs.selection.kernels.lanes import all_above, dot

_SWEEPS = 20


@inner
def none_is_faint(work: Workspace, classes: int, size: int) -> bool:
    """Say, cheaply, whether it is certain that no direction is faint.

    There is one for each column, or for each class but the last, whose row follows
    from the others. The fewer of the two give the Gram matrix that bounds them.
    """
    gram, offsets, total = work.gram, work.offsets, 0.0
    rank = min(size, classes - 1)
    for c in range(classes):
        total += dot(offsets[c], offsets[c], size)
    for i in range(rank):
        for j in range(i + 1):
            if rank < size:
                gram[i, j] = dot(offsets[i], offsets[j], size)
            else:
                gram[i, j] = 0.0
                for c in range(classes):
                    gram[i, j] += offsets[c, i] * offsets[c, j]
    root, trace = work.small, 0.0
    regular = all_above(1e300, invert(gram, root, rank))
    for i in range(rank):
        trace += dot(root[i], root[i], i + 1)
    return regular and all_above(1.0 / (total * trace), SMALLEST_EIGENVALUE)


@inner
def drop_faint(
    offsets: VectorArray, centres: VectorArray, classes: int, size: int
) -> None:
    """Project `centres` on the clear directions, found by Hestenes' rotations."""
    for _ in range(_SWEEPS):
        largest = skew = 0.0
        for c in range(classes):
            for other in range(c):
                a, b = offsets[c], offsets[other]
                cross, gap = 2.0 * dot(a, b, size), dot(b, b, size) - dot(a, a, size)
                skew += cross * cross
                sign = 1.0 - 2.0 * above(0.0, gap)
                tangent = cross / (
                    gap + sign * sqrt(gap * gap + cross * cross + 1e-300)
                )
                cosine = 1.0 / sqrt(1.0 + tangent * tangent)
                for i in range(size):
                    old = a[i]
                    a[i] = cosine * (old - tangent * b[i])
                    b[i] = cosine * (b[i] + tangent * old)
        for c in range(classes):
            largest = max(dot(offsets[c], offsets[c], size), largest)
        if all_above(1e-24 * largest * largest, skew):
            break

    spare = centres[classes]
    for c in range(classes):
        for i in range(size):
            spare[i], centres[c, i] = centres[c, i], 0.0
        for direction in range(classes):
            axis = offsets[direction]
            length = dot(axis, axis, size)
            clear = above(length, SMALLEST_EIGENVALUE * largest)
            share = clear * dot(axis, spare, size) / (length + 1e-300)
            for i in range(size):
                centres[c, i] += share * axis[i]
