"""The inverse Cholesky factor of many semi-definite matrices, by recursive blocking."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats


def inverse_cholesky(matrices: Floats, floors: Floats) -> Floats:
    """Give the lower triangular T for which T'T is each matrix's inverse.

    A column whose pivot is at most its floor is left out, and gets zeros. LAPACK can
    leave columns out only by reordering them, and cannot take a stack.
    """
    roots = np.zeros_like(matrices)
    if matrices.size:
        with np.errstate(all="ignore"):
            _invert(matrices, floors, roots)
    return roots


def _invert(matrices: Floats, floors: Floats, roots: Floats) -> None:
    if not (half := matrices.shape[1] // 2):
        np.power(matrices, -0.5, out=roots, where=matrices > floors[:, :, None])
        return
    upper, lower = roots[:, :half, :half], roots[:, half:, half:]
    _invert(matrices[:, :half, :half], floors[:, :half], upper)
    corner, complement = matrices[:, half:, :half], matrices[:, half:, half:]
    if not corner.any():  # as between the levels of one factor
        _invert(complement, floors[:, half:], lower)
        return
    corner = corner @ upper.mT
    _invert(complement - corner @ corner.mT, floors[:, half:], lower)
    roots[:, half:, :half] = lower @ (-corner @ upper)
