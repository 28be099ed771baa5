"""Solve a summary: which columns are redundant, and how each depends on the others."""

import math
from typing import NamedTuple

import numpy as np

from tidyverbs.core.arrays import Flags, Floats, Ints
from tidyverbs.core.kernels import kernel, variable
from tidyverbs.regression.summaries import Summary, moved_to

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


class Solution(NamedTuple):
    """Each column regressed on the controls before it. Column 0 is the constant.

    The first axis of every array is the group.
    """

    n: Ints
    rank: Ints
    """The rank of the controls, with the intercept and the factors."""
    origin: Floats
    relations: Floats
    """Column j's residual is `relations[g, j] @ ([1, *row] - origin[g])`."""
    residuals: Floats
    """Short vectors, a row for each column, with the lengths of the residuals and,
    for the targets, the angles between them."""
    length: Floats
    """The root sum of squares of each column's residual."""
    noise: Floats
    """The length up to which nothing is left of a column."""
    roundoff: Floats
    """The error in each column that is due to Float64 and to our arithmetic alone."""
    spread: Floats
    """Each column's root sum of squares: about its mean, if there is an intercept."""

    @property
    def df(self) -> Ints:
        """The residual degrees of freedom."""
        return self.n - self.rank

    @property
    def left(self) -> Flags:
        """Whether anything is left of each column. If not, a control is redundant."""
        return self.length > self.noise

    @property
    def float64_noise(self) -> Floats:
        """The length of the last column's residual in a perfect fit: (groups,)."""
        noise: Floats = np.linalg.norm(self.relations[:, -1] * self.roundoff, axis=1)
        return noise


def solve(
    summary: Summary,
    controls: int,
    precision: Floats,
    *,
    intercept: bool = True,
    absorbed: Absorbed | None = None,
    tolerance: float = 0.0,
) -> Solution:
    """Regress on the first `controls` variables, each with its type's `precision`."""
    n, origin, triangle = summary
    centred = intercept or absorbed is not None  # levels add up to the constant
    if centred:
        work = triangle.copy()
    else:
        work, origin = moved_to(summary, 0.0), np.zeros_like(origin)
        work[:, 0] = 0.0
    with np.errstate(all="ignore"):  # the caller reports an infinity
        spread, size, drift = _measure(summary, absorbed)
        # A value is rounded in proportion to its size, offset and all.
        blur = drift + np.append(0.0, precision) * size
        least = tolerance * (spread if centred else size)
        roundoff = drift + FLOAT64_ROUNDOFF * size
    rank, relations = np.empty_like(n), np.zeros_like(work)
    length, noise = np.empty(origin.shape), least
    kept, rest = np.empty(origin.shape[1], np.int64), np.empty(origin.shape[1])
    taken = 0 if absorbed is None else absorbed.rank
    _solve(work, controls, n - taken, blur, kept, rest, rank, relations, length, noise)
    spread = spread if intercept else size
    return Solution(
        n, rank + taken, origin, relations, work, length, noise, roundoff, spread
    )


def _measure(
    summary: Summary, absorbed: Absorbed | None
) -> tuple[Floats, Floats, Floats]:
    """Give each column's norm about its mean and about 0, and our rounding in it."""
    n, origin, triangle = summary
    if absorbed is None:
        squares = np.einsum("gji,gji->gj", triangle[:, :, 1:], triangle[:, :, 1:])
        offset = triangle[:, :, 0] + triangle[:, :1, 0] * origin
        drift = _TOLERANCE * np.sqrt(squares)
    else:
        squares = absorbed.between + absorbed.within
        offset = np.sqrt(absorbed.mass) * absorbed.mean
        # Long plain sums drift, and an iteration stops a little short.
        drift = (1e-11 + n[:, None] * FLOAT64_ROUNDOFF / 2) * np.sqrt(absorbed.within)
    return np.sqrt(squares), np.sqrt(squares + offset**2), drift


@kernel
def _solve(
    work: Floats,
    controls: int,
    room: Ints,
    blur: Floats,
    kept: Ints,
    rest: Floats,
    ranks: Ints,
    relations: Floats,
    length: Floats,
    noise: Floats,
) -> None:
    """Keep each control of which more is left than rounding can explain.

    `room` is the most that the rows allow. `blur` is each column's rounding. `noise`
    comes with the least that must be left. `kept` and `rest` are scratch.
    """
    for g in range(len(work)):
        rank = variable(0)
        for j in range(len(kept)):
            relations[g, j, j] = 1.0
            variance = blur[g, j] ** 2
            for i in range(rank):
                rest[i] = work[g, j, i]
            for i in range(rank - 1, -1, -1):  # back-substitution
                k = kept[i]
                relations[g, j, k] = slope = -rest[i] / work[g, k, i]
                variance += (slope * blur[g, k]) ** 2
                for above in range(i):
                    rest[above] += slope * work[g, k, above]
            squares = 0.0
            if rank < room[g]:
                for i in range(rank, j + 1):
                    squares += work[g, j, i] ** 2
            length[g, j] = math.sqrt(squares)
            noise[g, j] = max(noise[g, j], math.sqrt(variance))

            if j > controls:
                for i in range(rank):
                    work[g, j, i] = 0.0
            elif length[g, j] > noise[g, j]:
                if rank < j:
                    _close_gap(work[g], j, rank)
                kept[rank] = j
                rank += 1
        ranks[g] = rank


@kernel
def _close_gap(triangle: Floats, j: int, row: int) -> None:
    """Rotate what is left of column j up into `row`, which a dropped column freed."""
    for i in range(row + 1, j + 1):
        size = math.hypot(triangle[j, row], triangle[j, i])
        if size > 0:
            cos, sin = triangle[j, row] / size, triangle[j, i] / size
            for k in range(j, len(triangle)):
                upper, lower = triangle[k, row], triangle[k, i]
                triangle[k, row] = cos * upper + sin * lower
                triangle[k, i] = cos * lower - sin * upper
