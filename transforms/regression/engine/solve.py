"""Least squares from a QR factor, with a rank that allows for columns' rounding."""

from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.regression.kernels.solve import Solution, back_substitute
from tidyverbs.regression.kernels.tsqr import QRFactor

_TOLERANCE = 1e-12
"""The share of a column's spread that our own rounding may account for."""
FLOAT64_ROUNDOFF = 2.0**-53


class Absorbed(NamedTuple):
    """What the columns were before the factors were absorbed: (groups, columns)."""

    rank: Ints
    """The factors' degrees of freedom, besides the intercept's: (groups,)."""
    mass: Floats
    mean: Floats
    between: Floats
    """The sum of squares between the levels of the first factor."""
    within: Floats

    def of(self, groups: slice) -> "Absorbed":
        """Keep some of the groups."""
        return Absorbed(self.rank[groups], *(part[groups] for part in self[1:]))

    def merge(self, other: "Absorbed") -> "Absorbed":
        """Account for the rows of both, which share no level."""
        mass = self.mass + other.mass
        # Each rank leaves out one level for the intercept, but there is only one.
        rank = self.rank + other.rank + ((self.mass > 0) & (other.mass > 0))[:, -1]
        with np.errstate(all="ignore"):  # an infinity is reported by `solve`'s caller
            gap = other.mean - self.mean
            shift = gap * np.where(mass > 0, other.mass / mass, 0.0)
            between = self.between + other.between + self.mass * gap * shift
            within = self.within + other.within
            return Absorbed(rank, mass, self.mean + shift, between, within)


def solve(
    qr: QRFactor,
    controls: int,
    precision: Floats,
    *,
    intercept: bool = True,
    absorbed: Absorbed | None = None,
    tolerance: float = 0.0,
) -> Solution:
    """Regress on the first `controls` variables, each with its type's `precision`."""
    n, origin, r = qr
    centred = intercept or absorbed is not None  # levels add up to the constant
    if not centred:
        r, origin = qr.moved_to(0.0), np.zeros_like(origin)
        r[:, 0] = 0.0
    with np.errstate(all="ignore"):  # the caller reports an infinity
        spread, size, drift = _norms(qr, absorbed)
        # A value is rounded in proportion to its size, offset and all.
        rounding = drift + np.append(0.0, precision) * size
        solution = Solution(
            n,
            np.zeros_like(n) if absorbed is None else absorbed.rank.copy(),
            origin,
            coefficients=np.zeros_like(r),
            residuals=r.copy(),
            residual_norm=np.empty(origin.shape),
            error_bound=tolerance * (spread if centred else size),
            roundoff=drift + FLOAT64_ROUNDOFF * size,
            spread=spread if intercept else size,
        )
    kept, rest = np.empty(origin.shape[1], np.int64), np.empty(origin.shape[1])
    back_substitute(solution, controls, rounding, kept, rest)
    return solution


def _norms(qr: QRFactor, absorbed: Absorbed | None) -> tuple[Floats, Floats, Floats]:
    """Give each column's norm about its mean and about 0, and our rounding in it."""
    n, origin, r = qr
    if absorbed is None:
        squares = np.einsum("gji,gji->gj", r[:, :, 1:], r[:, :, 1:])
        offset = r[:, :, 0] + r[:, :1, 0] * origin
        drift = _TOLERANCE * np.sqrt(squares)
    else:
        squares = absorbed.between + absorbed.within
        offset = np.sqrt(absorbed.mass) * absorbed.mean
        # Long plain sums drift, and an iteration stops a little short.
        drift = (1e-11 + n[:, None] * FLOAT64_ROUNDOFF / 2) * np.sqrt(absorbed.within)
        drift += 8 * FLOAT64_ROUNDOFF * np.sqrt(absorbed.between)  # of large effects
    return np.sqrt(squares), np.sqrt(squares + offset**2), drift
