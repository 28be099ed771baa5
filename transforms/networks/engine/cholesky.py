"""Solves and null spaces of a Gram matrix that may be singular, by Cholesky."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, aligned_zeros, readonly
from tidyverbs.networks.kernels.cholesky import BLOCK, invert_factor
from tidyverbs.networks.kernels.gemm import PANEL_SIZE, padded


class Cholesky:
    """The factor of a symmetric matrix, without columns that earlier ones determine.

    That is judged on the matrix scaled to a unit diagonal, with errors of `noise`.
    """

    def __init__(self, matrix: Floats, noise: float) -> None:
        size, diagonal = len(matrix), matrix.diagonal()
        unit = np.where(diagonal > 1e-300, diagonal, np.inf) ** -0.5
        room = aligned_zeros(size + BLOCK, padded(size))
        rows, sums, inverse = room[:size], room[size:], room[:size, :size]
        np.multiply(matrix * unit, unit[:, None], out=inverse)
        self._null, flat = np.zeros((size, size)), readonly(rows.ravel())
        invert_factor(rows, flat, noise, self._null, sums, np.empty(PANEL_SIZE))
        self.kept = inverse.diagonal() > 0
        self.inverse: Floats = inverse * unit
        """The inverse of the factor, with a row of zeros for each column left out."""

    def solve(self, vector: Floats) -> Floats:
        """Divide by the matrix, with 0 for each column left out."""
        whitened = np.einsum("ij,j->i", self.inverse, vector)  # einsum has no threads
        solution: Floats = np.einsum("ij,i->j", self.inverse, whitened)
        return solution

    def log_determinant(self) -> float:
        """Give the logarithm of the determinant of the columns kept."""
        return -2 * float(np.log(self.inverse.diagonal()[self.kept]).sum())

    def null_space(self) -> Floats:
        """Give a row for each column left out, on the scale of the unit diagonal."""
        return self._null[~self.kept]


def symmetric(lower: Floats) -> Floats:
    """Complete one or more matrices from their lower triangles."""
    return np.where(np.tri(lower.shape[-1], dtype=bool), lower, lower.swapaxes(-1, -2))
