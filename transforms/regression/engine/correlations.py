"""Partial correlations as cosines between residuals, with their tests."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import ndtri

from tidyverbs.core.frames import Data, Types
from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.progress import Progress
from tidyverbs.regression.engine.columns import same_rows
from tidyverbs.regression.engine.design import ModelFrame
from tidyverbs.regression.engine.inference import two_sided
from tidyverbs.regression.engine.spec import RegressionSpec, checked_confidence
from tidyverbs.regression.kernels.solve import Solution

SCHEMA: Types = {
    "x": pl.String,
    "y": pl.String,
    "estimate": pl.Float64,
    "n": pl.Int64,
    "df": pl.Int64,
    "statistic": pl.Float64,
    "p_value": pl.Float64,
    "conf_low": pl.Float64,
    "conf_high": pl.Float64,
}


class Pairs(NamedTuple):
    """Correlations as (groups, pairs), in the order of `combinations`."""

    estimate: Floats
    n: Ints
    df: Ints


class CorrelationSpec(NamedTuple):
    """A checked call of `partial_corr`."""

    spec: RegressionSpec
    ranked: bool
    given_others: bool
    confidence: float

    @classmethod
    def checked(
        cls, spec: RegressionSpec, method: str, given_others: bool, confidence: float
    ) -> Self:
        """Check the options."""
        check = spec.check
        if len(spec.targets) < 2:
            raise check.error("`columns` must have at least two columns, to pair up.")
        spec.require_width("`columns` and `on` have", len([*spec.targets, *spec.on]))
        confidence = checked_confidence(check, confidence)
        ranked = check.choice("method", method, ["pearson", "spearman"]) == "spearman"
        return cls(spec, ranked, check.flag("given_others", given_others), confidence)

    @property
    def is_one_fit(self) -> bool:
        """Whether all pairs use the same rows, whatever is missing."""
        return self.given_others or len(self.spec.targets) == 2

    def compute(self, data: Data) -> pl.DataFrame:
        """Give the verb's result."""
        frame, targets = ModelFrame(self.spec, data), list(self.spec.targets)
        self.spec.require_height(frame.group_count, math.comb(len(targets), 2))
        fits = self.fits([targets] if self.is_one_fit else same_rows(data, targets))

        def fit(names: Sequence[str]) -> Pairs:
            design = frame.design(names, ranked=self.ranked)
            parts = design.fit(self.pairs, chained=self.given_others)
            progress.advance()
            return Pairs(*map(np.concatenate, zip(*parts, strict=True)))

        with Progress(self.spec.check.verb, len(fits)) as progress:
            columns = self.columns(fits, map(fit, fits), frame.group_count)
        groups = np.arange(frame.group_count).repeat(math.comb(len(targets), 2))
        return frame.results(groups, SCHEMA, columns)

    def fits(self, sets: Sequence[Sequence[str]]) -> list[list[str]]:
        """List the fits for sets of targets that lack the same rows.

        A set's own fit comes last, to overwrite what others found on fewer rows.
        """
        number = {name: i for i, name in enumerate(self.spec.targets)}
        crossed = [[*one, *other] for one, other in combinations(sets, 2)]
        fits = crossed + [list(names) for names in sets if len(names) > 1]
        return [sorted(names, key=number.__getitem__) for names in fits]

    def pairs(self, solution: Solution) -> Pairs:
        """Correlate a solution's targets. For `given_others`, it must be `chained`."""
        first = len(self.spec.on) + 1
        find = _given_others if self.given_others else _given_controls
        x, y = np.triu_indices(solution.origin.shape[1] - first, 1)
        with np.errstate(all="ignore"):
            estimate, df = find(solution, first, x, y)
        n = np.broadcast_to(solution.n[:, None], estimate.shape)
        df = np.broadcast_to(np.maximum(df, 0), estimate.shape)
        return Pairs(np.where(df > 0, estimate.clip(-1, 1), np.nan), n, df)

    def columns(
        self, fits: Sequence[Sequence[str]], found: Iterable[Pairs], groups: int = 1
    ) -> list[Any]:
        """Put the pairs of each fit in their places, and test them."""
        number = {name: i for i, name in enumerate(self.spec.targets)}
        shape = (groups, math.comb(len(number), 2))
        pairs = Pairs(np.empty(shape), *np.empty((2, *shape), np.int64))
        for fit, parts in zip(fits, found, strict=True):
            numbers = np.array([number[name] for name in fit])
            i, j = numbers[np.array(np.triu_indices(len(fit), 1))]
            for to, part in zip(pairs, parts, strict=True):
                to[:, i * (2 * len(number) - i - 1) // 2 + j - i - 1] = part

        r, n, df = pairs.estimate.ravel(), pairs.n.ravel(), pairs.df.ravel()
        names = pl.Series(self.spec.targets)
        x, y = (
            names.gather(np.tile(i, groups)) for i in np.triu_indices(len(names), 1)
        )
        with np.errstate(all="ignore"):
            t = r * np.sqrt(df / ((1 - r) * (1 + r)))
            variance = (1 + r**2 / 2 if self.ranked else 1) / (df - 1)
            error = np.sqrt(np.where(df > 1, variance, np.nan))
            z, margin = np.arctanh(r), ndtri((1 + self.confidence) / 2) * error
        interval = np.tanh(z - margin), np.tanh(z + margin)
        return [x, y, r, n, df, t, two_sided(t, df), *interval]


def _given_controls(
    solution: Solution, first: int, x: Ints, y: Ints
) -> tuple[Floats, Ints]:
    left = solution.left[:, first:]
    cosines = _cosines(solution.residuals[:, first:], x, y)
    return np.where(left[:, x] & left[:, y], cosines, np.nan), solution.df[:, None] - 1


def _given_others(
    solution: Solution, first: int, x: Ints, y: Ints
) -> tuple[Floats, Ints]:
    """Read the correlations off the inverse of the targets' covariance.

    A target in an exact linear dependency has nothing left, unless leaving out its
    partner too breaks the dependency. What is left of the two is then the same, so they
    correlate perfectly.
    """
    coefficients = solution.coefficients[:, first:, first:].transpose(0, 2, 1)
    left = solution.left[:, None, first:]
    inverse = np.where(
        left, coefficients / solution.residual_norm[:, None, first:], 0.0
    )
    estimate, df = -_cosines(inverse, x, y), solution.df[:, None] + 1
    if left.all():
        return estimate, df

    own = 1 / np.linalg.norm(inverse, axis=2, keepdims=True)  # its residual norm
    null_space = np.where(left, 0.0, coefficients)
    null_space[abs(null_space) * own <= solution.error_bound[:, None, first:]] = 0.0
    null_space /= np.linalg.norm(null_space * solution.spread[:, first:, None], axis=1)[
        :, None
    ]
    null_space = np.nan_to_num(null_space, posinf=1.0)
    dependent, cosines = (
        np.count_nonzero(null_space, axis=2) > 0,
        _cosines(null_space, x, y),
    )
    together = abs(cosines) > 1 - 1e-14
    broken = dependent[:, x].astype(np.int64) + dependent[:, y] - together
    estimate = np.where(broken == 0, estimate, np.nan)
    return np.where(together, -np.sign(cosines), estimate), df - broken


def _cosines(vectors: Floats, x: Ints, y: Ints) -> Floats:
    """Give the cosines between rows x and rows y of each group's matrix."""
    products = vectors @ vectors.transpose(0, 2, 1)
    lengths = np.sqrt(np.einsum("gii->gi", products))
    cosines: Floats = products[:, x, y] / lengths[:, x] / lengths[:, y]
    return cosines
