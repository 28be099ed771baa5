"""Choose scales, `enemies` and a reject threshold by leave-one-out, with no refit.

Without a row, the prototypes that had it among their k nearest enemies reach their
next enemy instead, and the other enemies' footprints miss it either way. So a row is
judged by its own class's radii for k, less its own hit, and by its enemies' for k + 1.
Copies of a row count as one enemy, and each has its own footprint.
"""

import warnings
from typing import NamedTuple

import numpy as np

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.rce.engine import search
from tidyverbs.rce.engine.copies import MIN_CROWD, Copies, find_copies
from tidyverbs.rce.engine.evidence import TIE, Ranking
from tidyverbs.rce.engine.prototypes import Settings
from tidyverbs.rce.engine.radii import enemy_distances
from tidyverbs.rce.engine.scales import candidate_deviations, relevance, weighted
from tidyverbs.rce.engine.spec import Examples, Footprints

ENEMIES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
POWERS = (0.0, 0.5, 1.0)
"""Of a feature's relevance, as its weight. The first is plain standardisation."""
MAX_SCALING_ROWS = 4_000
"""The powers are compared on this many rows, as a training set of their own."""
MAX_LEFT_OUT = 10_000
"""Rows that are left out in turn. They measure an error rate to half a point."""
MAX_HELD_HITS = 2**23
FOLDS = 5
SOFTNESS = 0.2
"""A row that is won by less than about this share of its hits counts partly as lost."""


class Weighting(NamedTuple):
    """The features' deviations, and the power of their relevance."""

    deviations: Floats
    power: float

    def scales(self, shares: Floats) -> Floats:
        """Give what each feature is divided by, for these shares of relevance."""
        return weighted(self.deviations, shares, self.power)


class Trial(NamedTuple):
    """The best count of enemies under one weighting."""

    score: float
    weighting: Weighting
    enemies: int
    footprints: Footprints


class TuningSpec:
    """The checked options of `tune_prototypes`."""

    def __init__(self, check: Checks, max_error: float | None) -> None:
        self.check, self.max_error = check, max_error
        if max_error is not None:
            self.max_error = check.positive("max_error", max_error)
            if self.max_error >= 1:
                raise check.error(
                    f"`max_error` is a share, such as 0.05, not {max_error}."
                )

    def tune(self, examples: Examples) -> Trial:
        """Find the best weighting and `enemies`, and then any threshold."""
        if len(examples.classes) == 1:
            raise self.check.error(
                f'`label` "{examples.label}" has only one class, so there is nothing '
                'to tune. To detect novelty, use `lambda_max="auto"` without tuning.'
            )
        tuner = _Tuner(examples.points, examples.codes, self.check.verb)
        sample = tuner.sample(MAX_SCALING_ROWS)
        weightings = [Weighting(d, power) for d in tuner.deviations for power in POWERS]
        best = max((tuner.trial(w, sample) for w in weightings), key=lambda t: t.score)
        if len(sample) < len(examples.codes):
            best = tuner.trial(best.weighting, tuner.order)
        if self.max_error is None:
            return best
        threshold = min_margin(*tuner.honest_margins(best), self.max_error)
        if threshold == np.inf:
            threshold = 1.0  # above every margin; JSON would store infinity as a null
            warnings.warn(
                f"{self.check.verb}: every row will be rejected. Not even the most "
                f"confident of the {len(examples.codes):,} training rows show an error "
                f"that is clearly within {self.max_error:g}. Raise `max_error`, or "
                "train on more rows or better features.",
                stacklevel=2,
            )
        radii, settings = best.footprints
        return best._replace(
            footprints=Footprints(radii, settings._replace(min_margin=threshold))
        )


def min_margin(margins: Floats, wrong: Flags, weights: Ints, max_error: float) -> float:
    """Give the least threshold at which the accepted rows keep within `max_error`.

    The errors that were seen flatter the threshold, so two allowances join them: one
    error for the next row, as in conformal risk control, and a standard deviation of
    the errors that the rejected rows were allowed. Every rejected row was one more
    threshold to try, and without that a lucky run of confident rows would set it.
    """
    order = np.argsort(-margins)[: np.count_nonzero(margins)]
    counts = weights / weights.mean()  # copies add no evidence
    accepted, errors = counts[order].cumsum(), (counts * wrong)[order].cumsum()
    allowance = 1 + np.sqrt(max_error * abs(counts.sum() - accepted))
    margins = margins[order]
    within = errors + allowance <= max_error * accepted
    # Rows whose margins differ only by rounding are accepted together.
    within[:-1] &= margins[1:] < margins[:-1] * (1 - 1e-9)
    if not within.any():
        return np.inf
    last = np.flatnonzero(within)[-1]
    return float(margins[last : last + 2].mean()) if last + 1 < len(order) else 0.0


class _Tuner:
    """Training rows, in an order that their values alone decide."""

    def __init__(self, points: Floats, codes: Codes, title: str) -> None:
        self.points, self.codes, self.title = points, codes, title
        self.deviations = candidate_deviations(points)
        self.copies = find_copies(points, codes, title)
        self.observations = self.copies.observations()
        # An observation weighs as its copies do, but no one may decide the tuning.
        sizes = np.bincount(self.observations, minlength=len(codes))
        self.weights = np.minimum(sizes, MIN_CROWD)
        self.shares = relevance(points, codes)
        direction = np.random.default_rng(0).normal(size=points.shape[1])
        standard = (points - points.min(axis=0)) / self.deviations[0]
        self.order = np.lexsort(((standard * direction).sum(axis=1), codes))

    def sample(self, most: int) -> Ints:
        """Take a stratified, systematic sample of observations, from every class."""
        order = self.order[self.weights[self.order] > 0]
        firsts = np.flatnonzero(np.diff(self.codes[order], prepend=-1))
        return order[np.union1d(_evenly(len(order), most), firsts)]

    def trial(self, weighting: Weighting, rows: Ints) -> Trial:
        """Train on `rows`, and score each count of enemies by smoothed accuracy."""
        settings = Settings(weighting.scales(self.shares), "soft")
        codes, copies = self.codes[rows], self.copies.among(rows)
        sizes = np.bincount(codes[copies.are_first()])
        counts = [k for k in ENEMIES if k < sizes.sum() - sizes.max()] or [1]
        observed = np.flatnonzero(self.weights[rows])
        left_out = observed[_evenly(len(observed), MAX_LEFT_OUT)]
        points = settings.scaled(self.points[rows])
        radii, ranking = leave_one_out(
            points, codes, copies, counts, left_out, self.title
        )
        lead = (ranking.first - ranking.second) / (ranking.first + ranking.second + TIE)
        signed = np.where(ranking.leaders == codes[left_out], lead, -lead)
        weights = self.weights[rows[left_out]]
        scores = np.average(np.tanh(signed / SOFTNESS), 1, weights).round(9)
        best, result = scores.argmax(), np.empty(len(self.codes))
        result[rows] = radii[:, best]
        footprints = Footprints(result, settings)
        return Trial(scores[best], weighting, counts[best], footprints)

    def honest_margins(self, trial: Trial) -> tuple[Floats, Flags, Ints]:
        """Give left-out rows' margins, whether each is wrong, and their weights.

        The features' weights are cross-fitted: learned without the rows that they are
        used on. Among many, they would otherwise favour those that fit by chance.
        """
        sample, parts = self.sample(MAX_LEFT_OUT), []
        # No fold is more than a fifth of all rows, so a large set needs only one.
        observed = int(np.count_nonzero(self.weights))
        folds = min(-(-FOLDS * len(sample) // observed), len(sample))
        for fold in range(folds):
            rows = sample[fold::folds]
            others = ~np.isin(self.observations, rows)
            shares = relevance(self.points[others], self.codes[others])
            settings = Settings(trial.weighting.scales(shares))
            points, counts = settings.scaled(self.points), [trial.enemies]
            _, ranking = leave_one_out(
                points, self.codes, self.copies, counts, rows, self.title
            )
            wrong = ranking.leaders[0] != self.codes[rows]
            parts.append((ranking.margins()[0], wrong, self.weights[rows]))
        margins, wrong, weights = map(np.concatenate, zip(*parts, strict=True))
        return margins, wrong, weights


def leave_one_out(
    points: Floats,
    codes: Codes,
    copies: Copies,
    counts: list[int],
    rows: Ints,
    title: str,
) -> tuple[Floats, Ranking]:
    """Classify each of `rows` without it, for each rising count of enemies.

    Give the radii, points x counts, and the ranking, counts x rows.
    """
    radii = _radius_pairs(points, codes, copies, counts, title)
    tree = search.index_spheres(points, radii[:, -1, 1], codes)
    with np.errstate(all="ignore"):  # a level of radius 0 holds no point
        falling = radii[tree.rows, ::-1]
        ratios = np.divide(falling[:, :1, 1:], falling, order="C")
    classes, sizes = int(codes.max()) + 1, copies.counts()
    removed = np.where(copies.by_chance, 1, sizes)
    ranking = [np.empty((len(counts), len(rows)), dtype) for dtype in "iddd"]
    step = MAX_HELD_HITS // (classes * len(counts)) + 1
    for twin_stays in np.unique((removed < sizes)[rows]):
        places = np.flatnonzero((removed < sizes)[rows] == twin_stays)
        # If it does, its enemies keep their radii too.
        used = ratios.take([0, 0], axis=2) if twin_stays else ratios
        for start in range(0, len(places), step):
            part = places[start : start + step]
            block, own = rows[part], codes[rows[part]]
            levels = search.Levels(used, own)
            hits = search.weigh_hits(tree, classes, points[block], title, levels)
            hits, own_hits = (
                hits[:, ::-1],
                removed[block, None] * (radii[block, :, 0] > 0),
            )
            hits[own, :, np.arange(len(block))] -= own_hits
            for whole, values in zip(ranking, Ranking.of(hits), strict=True):
                whole[:, part] = values
    return radii[:, :, 0], Ranking._make(ranking)


def _radius_pairs(
    points: Floats, codes: Codes, copies: Copies, counts: list[int], title: str
) -> Floats:
    """Give points x counts x 2: the distances to distinct enemies k and k + 1."""
    ranks, distinct = [rank for k in counts for rank in (k, k + 1)], copies.are_first()
    found = enemy_distances(points[distinct], codes[distinct], ranks, title)
    radii: Floats = found[(distinct.cumsum() - 1)[copies.firsts]].reshape(
        len(points), -1, 2
    )
    # A prototype with no next enemy keeps its radius.
    np.copyto(radii[:, :, 1], radii[:, :, 0], where=np.isinf(radii[:, :, 1]))
    return radii


def _evenly(count: int, most: int) -> Ints:
    return np.arange(min(count, most)) * count // min(count, most)
