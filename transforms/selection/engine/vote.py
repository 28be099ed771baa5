"""Stability selection: keep the features that many independent searches chose."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.kernels.arrays import Flags, Floats
from tidyverbs.core.progress import Progress
from tidyverbs.selection.engine.ensemble import ROW_SHARE, frequency
from tidyverbs.selection.engine.members import Members
from tidyverbs.selection.engine.scorer import Scorer, SubsetScore
from tidyverbs.selection.engine.search import search_frame
from tidyverbs.selection.engine.spec import SearchSpec
from tidyverbs.selection.engine.task import Task, auto_counts

THRESHOLDS = (0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0)
"""The shares of the searches that may be enough, among single columns."""

KEPT_SHARES = (0.4, 0.7, 1.0)
"""The shares of a spectrum that may be kept."""

VOTED_CHANNELS = 100
"""Of a spectrum, in each search. A vote needs a finer view than an ensemble does."""

TOLERANCE = 0.1
"""How far above the best candidate's error a smaller candidate's may be."""


class Vote(NamedTuple):
    """The outcome of a vote."""

    support: Flags
    frequency: Floats
    score: SubsetScore


def hold_searches(members: Members, progress: Progress) -> None:
    """Run the searches that will vote.

    Single columns get half-samples: a column that is lucky in all rows seldom is in
    most halves. Bands are too few to be lucky, and gain more from the rows.
    """
    members.search(
        _voting_task(members), ROW_SHARE if members.stride else 0.5, progress
    )


def _voting_task(members: Members) -> Task:
    """Let PLS choose its components for bands, as no one count suits them all."""
    task, evaluation = members.task, members.task.evaluation
    if not (members.stride and evaluation.components) or evaluation.tunes:
        return task
    counts = {*auto_counts(len(task.y)), *evaluation.components}
    return task.evaluated(components=tuple(sorted(counts)))


def count_votes(members: Members, *, scored: bool = True) -> Vote:
    """Keep the strictest choice that cross-validates about as well as any looser one.

    After Ctrl-C nothing is `scored`, and the strictest is kept.
    """
    task, settings = members.task, members.settings
    votes = frequency(members.results(), len(task.names))
    if members.stride:
        choices = [_apportioned(votes, share) for share in KEPT_SHARES]
    else:
        choices = [votes >= threshold for threshold in THRESHOLDS]
    choices = [_within_limits(choice, votes, settings) for choice in choices]
    if not scored:
        return Vote(choices[0], votes, SubsetScore(math.nan))
    distinct = {choice.tobytes(): choice for choice in choices}.values()
    subsets = [np.flatnonzero(choice).astype(np.uint32) for choice in distinct]

    scorer = Scorer(voting := _voting_task(members), searching=True, pairs=0)
    scores = [scorer.score(subset) for subset in subsets]
    losses = np.array([score.error + score.surrogate for score in scores])
    if math.isinf(best := losses.min()):
        raise scorer.unfit("what the searches chose cannot be scored")
    good = losses <= best + TOLERANCE * abs(best)
    if not members.stride:
        good &= losses <= losses[-1]
    first = int(good.argmax())
    if voting is not task:  # report the error of the user's own model
        scores[first] = Scorer(task, searching=True, pairs=0).score(subsets[first])
    return Vote(list(distinct)[first], votes, scores[first])


def ballots(members: Members) -> pl.DataFrame:
    """Give a search frame with one row for each member: its best subset."""
    results = members.results()
    chains = [[member.best] for member in results]
    shares = [member.kernel_share for member in results]
    return search_frame(members.task, chains, shares, members.settings.penalty)


def _apportioned(votes: Floats, share: float) -> Flags:
    """Keep a share of a spectrum, by systematic sampling in proportion to votes ** 4.

    Where most searches agree, every channel is kept. Where few do, every k-th is. A
    threshold would drop those regions whole, though each search needed one of them.
    """
    if share == 1:
        return np.ones(len(votes), np.bool_)
    weights = votes**4 + 1e-12
    falling = np.sort(weights)[::-1]
    # With the i heaviest kept for sure, the others share what is left.
    left = share * len(votes) - np.arange(len(votes))
    factors = left / np.cumsum(falling[::-1])[::-1]
    chances = np.minimum(weights * factors[np.argmax(factors * falling <= 1)], 1.0)
    return np.diff(np.floor(np.cumsum([0.5, *chances]))) > 0  # type: ignore[no-any-return]


def _within_limits(choice: Flags, votes: Floats, settings: SearchSpec) -> Flags:
    """Take whole bands in order of merit, while they are chosen or too few, and fit."""
    firsts, widths = settings.edges[:-1], np.diff(settings.edges)
    kept = np.isin(firsts, settings.keep)
    wanted, inside, size = choice[firsts] | kept, np.zeros(len(firsts), np.bool_), 0
    for band in np.lexsort([-votes[firsts], ~wanted, ~kept]):
        if not wanted[band] and size >= settings.low:
            break
        if size + widths[band] <= settings.high:
            inside[band], size = True, size + widths[band]
    return np.repeat(inside, widths)
