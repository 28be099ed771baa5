"""Partial correlations, and their tests."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import ndtri

from tidyverbs.core.arrays import Floats, Ints
from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Data, Frame, Types, summarise
from tidyverbs.core.progress import Progress
from tidyverbs.regression.fitting import Table
from tidyverbs.regression.models import Model
from tidyverbs.regression.results import results, two_sided
from tidyverbs.regression.solutions import Solution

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


def partial_corr(
    frame: Frame,
    columns: Columns,
    *,
    on: Columns = (),
    factors: Columns = (),
    by: Columns | None = None,
    method: str = "pearson",
    given_others: bool = False,
    confidence: float = 0.95,
    tolerance: float = 0.0,
) -> Frame:
    """Correlate each pair of columns, once the controls are taken out of both.

    Gives `x, y, estimate, n, df, statistic, p_value, conf_low, conf_high`: a two-sided
    t test, and Fisher's interval. A pair uses the rows that have both its columns and
    every control. Its figures are null if nothing is left of either column.

    Parameters
    ----------
    columns
        Two or more numeric columns.
    on
        Numeric controls. A redundant one costs no degree of freedom.
    factors
        Categorical controls, of any type and with any number of levels.
    by
        Give the pairs of each of these groups.
    method
        "pearson", or "spearman", which first ranks `columns` and `on`.
    given_others
        Control each pair for all the rest of `columns` too.
    confidence
        The level of the interval. Spearman's has Bonett and Wright's variance.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.

    Examples
    --------
    >>> data = pl.DataFrame({"a": [2, 4, 15, 20], "b": [1, 2, 3, 4], "z": [0, 0, 1, 1]})
    >>> pairs = data.pipe(tv.partial_corr, ["a", "b"], on="z")
    >>> pairs.select("x", "y", pl.col("estimate", "p_value").round(6), "df").row(0)
    ('a', 'b', 0.919145, 0.257762, 1)
    """
    check = FrameChecks("partial_corr", frame)
    model = Model.checked(
        check, "columns", columns, on=on, factors=factors, by=by, tolerance=tolerance
    )
    plan = Plan.checked(model, method, given_others, confidence)
    frame = check.guarded(frame)
    return summarise(frame, model.inputs, plan.compute, model.schema(SCHEMA))


class Pairs(NamedTuple):
    """Correlations as (groups, pairs), in the order of `combinations`."""

    estimate: Floats
    n: Ints
    df: Ints


class Plan(NamedTuple):
    """A checked call of `partial_corr`."""

    model: Model
    ranked: bool
    given_others: bool
    confidence: float

    @classmethod
    def checked(
        cls, model: Model, method: str, given_others: bool, confidence: float
    ) -> Self:
        """Check the options."""
        check = model.check
        if len(model.targets) < 2:
            raise check.error("`columns` must have at least two columns, to pair up.")
        model.require_width("`columns` and `on` have", len([*model.targets, *model.on]))
        if not 0 < check.number("confidence", confidence) < 1:
            raise check.error(
                f"`confidence` must be between 0 and 1, not {confidence}."
            )
        ranked = check.choice("method", method, ["pearson", "spearman"]) == "spearman"
        return cls(model, ranked, check.flag("given_others", given_others), confidence)

    def compute(self, data: Data) -> pl.DataFrame:
        """Give the verb's result."""
        table, targets = Table(self.model, data), self.model.targets
        count = len(targets) * (len(targets) - 1) // 2
        self.model.require_height(table.group_count, count)
        whole = self.given_others or len(targets) == 2
        sets = [list(targets)] if whole else table.alike(targets)
        if len(sets) == 1:
            return self.frame(self._fit(table, targets), table.keys())

        shape = (table.group_count, count)
        pairs = Pairs(np.empty(shape), *np.empty((2, *shape), np.int64))
        fits = self.fits(sets)
        with Progress(self.model.check.verb, len(fits)) as progress:
            for names, places in fits:
                for to, part in zip(pairs, self._fit(table, names), strict=True):
                    to[:, places] = part
                progress.advance()
        return self.frame(pairs, table.keys())

    def fits(self, sets: Sequence[Sequence[str]]) -> list[tuple[list[str], Ints]]:
        """List the fits for sets of targets that lack the same rows.

        Each comes with the places of its pairs among all pairs. A set's own fit comes
        last, and overwrites what the fits with other sets found on fewer rows.
        """
        number = {name: i for i, name in enumerate(self.model.targets)}
        crossed = [[*one, *other] for one, other in combinations(sets, 2)]
        fits = []
        for names in crossed + [list(alike) for alike in sets if len(alike) > 1]:
            names.sort(key=number.__getitem__)
            numbers = np.array([number[name] for name in names])
            x, y = numbers[np.array(np.triu_indices(len(names), 1))]
            fits.append((names, x * (2 * len(number) - x - 1) // 2 + y - x - 1))
        return fits

    def pairs(self, solution: Solution) -> Pairs:
        """Correlate a solution's targets. For `given_others`, it must be `chained`."""
        first = len(self.model.on) + 1
        find = _given_others if self.given_others else _given_controls
        x, y = np.triu_indices(solution.origin.shape[1] - first, 1)
        with np.errstate(all="ignore"):
            estimate, df = find(solution, first, x, y)
        n = np.broadcast_to(solution.n[:, None], estimate.shape)
        df = np.broadcast_to(np.maximum(df, 0), estimate.shape)
        return Pairs(np.where(df > 0, estimate.clip(-1, 1), np.nan), n, df)

    def frame(self, pairs: Pairs, keys: Sequence[pl.Series] = ()) -> pl.DataFrame:
        """Test the correlations, and lay them out with the keys of their groups."""
        r, n, df = pairs.estimate.ravel(), pairs.n.ravel(), pairs.df.ravel()
        groups, count = pairs.estimate.shape
        names = pl.Series(self.model.targets)
        x, y = (
            names.gather(np.tile(i, groups)) for i in np.triu_indices(len(names), 1)
        )
        with np.errstate(all="ignore"):
            t = r * np.sqrt(df / ((1 - r) * (1 + r)))
            variance = (1 + r**2 / 2 if self.ranked else 1) / (df - 1)
            error = np.sqrt(np.where(df > 1, variance, np.nan))
            z, margin = np.arctanh(r), ndtri((1 + self.confidence) / 2) * error
        interval = np.tanh(z - margin), np.tanh(z + margin)
        columns = x, y, r, n, df, t, two_sided(t, df), *interval
        rows = np.arange(groups).repeat(count)
        return results(self.model, keys, rows, SCHEMA, columns)

    def _fit(self, table: Table, names: Sequence[str]) -> Pairs:
        design = table.design(names, ranked=self.ranked)
        parts = design.fit(self.pairs, chained=self.given_others)
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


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

    A target that is tied to others by an exact relation has nothing left, unless the
    tie is broken by leaving out its partner too. What is left of the two is then the
    same, so they correlate perfectly.
    """
    relations = solution.relations[:, first:, first:].transpose(0, 2, 1)
    left = solution.left[:, None, first:]
    inverse = np.where(left, relations / solution.length[:, None, first:], 0.0)
    estimate, df = -_cosines(inverse, x, y), solution.df[:, None] + 1
    if left.all():
        return estimate, df

    own = 1 / np.linalg.norm(inverse, axis=2, keepdims=True)  # what the others lack
    ties = np.where(left, 0.0, relations)
    ties[abs(ties) * own <= solution.noise[:, None, first:]] = 0.0
    ties /= np.linalg.norm(ties * solution.spread[:, first:, None], axis=1)[:, None]
    ties = np.nan_to_num(ties, posinf=1.0)
    tied, cosines = np.count_nonzero(ties, axis=2) > 0, _cosines(ties, x, y)
    together = abs(cosines) > 1 - 1e-14
    broken = tied[:, x].astype(np.int64) + tied[:, y] - together
    estimate = np.where(broken == 0, estimate, np.nan)
    return np.where(together, -np.sign(cosines), estimate), df - broken


def _cosines(vectors: Floats, x: Ints, y: Ints) -> Floats:
    """Give the cosines between rows x and rows y of each group's matrix."""
    products = vectors @ vectors.transpose(0, 2, 1)
    lengths = np.sqrt(np.einsum("gii->gi", products))
    cosines: Floats = products[:, x, y] / lengths[:, x] / lengths[:, y]
    return cosines
