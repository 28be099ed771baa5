"""Short, independent searches on resampled rows, for an ensemble or a vote."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel, thread_count
from tidyverbs.selection.engine.budget import member_steps
from tidyverbs.selection.engine.chain import ChainEntry
from tidyverbs.selection.engine.folds import resample
from tidyverbs.selection.engine.scorer import Scorer
from tidyverbs.selection.engine.search import Annealing
from tidyverbs.selection.engine.spec import SearchSpec, move_shares, whole_bands
from tidyverbs.selection.engine.task import Task
from tidyverbs.selection.kernels.downdating import Subset

KERNEL_MEMBERS, REFITTED_MEMBERS = 48, 16

MIN_BANDS, MAX_BANDS = 4, 50
"""Members cut a spectrum into this range of bands, evenly on a logarithmic scale."""

START_SHARE = 1 / 3
"""Of a spectrum, in a member's first subset."""

ALIKE = 0.25
"""Near channels leave under this share of the variance unexplained that far ones do."""

BAND_MOVES = {"add": 0.22, "drop": 0.25, "swap": 0.53}


class Member(NamedTuple):
    """The best that one short search found."""

    best: ChainEntry
    searched: Subset
    """The features of `best` that the search saw, and those in `keep`."""
    kernel_share: float


@dataclass
class Members:
    """The searches of one ensemble or vote."""

    task: Task
    settings: SearchSpec
    wanted: int | None
    channels: int
    """A member searches on every k-th channel of a spectrum, leaving this many."""
    finished: dict[int, Member] = field(default_factory=dict)

    @property
    def count(self) -> int:
        """The number of searches."""
        kernel = self.task.evaluation.kernel
        return self.wanted or (KERNEL_MEMBERS if kernel else REFITTED_MEMBERS)

    @cached_property
    def stride(self) -> int:
        """Give the step between a spectrum's searched channels, or 0 for no bands.

        Bands suit only a model that can take many alike columns, and no size limit.
        """
        settings, evaluation = self.settings, self.task.evaluation
        needs_rank = evaluation.kernel and evaluation.kernel.needs_rank
        if settings.sized or settings.banded or needs_rank or evaluation.is_function:
            return 0
        # Such a model is fitted to the searched channels, and the members cover all.
        return self._widest if self._lag and evaluation.is_cubic else self._lag

    @property
    def is_spectrum(self) -> bool:
        """Say whether the user gave bands, or neighbouring columns are alike."""
        return self.settings.banded or self._lag > 0

    @property
    def _widest(self) -> int:
        return max(len(self.task.names) // max(self.channels, 2 * self.settings.low), 1)

    @cached_property
    def _lag(self) -> int:
        return _alike_lag(self.task.x, self._widest)

    def search(self, task: Task, row_share: float, progress: Progress) -> list[Member]:
        """Run each on a share of `task`'s rows. One that fits nothing is left out."""
        seeds = np.random.SeedSequence(self.task.evaluation.seed).spawn(self.count)
        failures: dict[int, ValueError] = {}

        def run(index: int) -> None:
            try:
                result = self._search_one(task, index, seeds[index], row_share)
            except BaseException as failure:
                self.task.raised.append(failure)
                raise
            if isinstance(result, Member):
                self.finished[index] = result
            else:
                failures[index] = result
            progress.advance()

        try:
            run(0)  # alone, so that Ctrl-C never waits for another thread's compiling
            in_parallel(run, range(1, self.count))
        except KeyboardInterrupt as interrupt:
            self.task.raised.append(interrupt)
            raise
        if not self.finished:
            raise failures[0]
        return self.results()

    def results(self) -> list[Member]:
        """List the members that have finished, in order."""
        return [member for _, member in sorted(self.finished.copy().items())]

    def _search_one(
        self, task: Task, index: int, seed: np.random.SeedSequence, row_share: float
    ) -> Member | ValueError:
        random = np.random.default_rng(seed)
        settings, columns, edges = self.settings, slice(None), None
        if self.stride:
            columns = slice(int(random.integers(self.stride)), None, self.stride)
            settings, edges = self._banded(index, columns, random)
        share = min(thread_count() / self.count, 1.0)
        settings = replace(settings, short=True, time_limit=settings.time_limit * share)

        folds, evaluation = None, task.evaluation
        if not evaluation.is_function:
            given = len(task.y) if evaluation.cv == "loo" else evaluation.cv
            if not isinstance(given, int):
                reseeded = task.evaluated(seed=int(random.integers(2**32)))
                given = reseeded.folds("cv", given)
            rows, folds = resample(
                evaluation.check,
                given,
                task.y,
                task.classes,
                task.groups,
                row_share,
                random,
            )
            task = task.part(rows, columns)
        size = len(task.names) * START_SHARE if settings.banded else settings.low + 20
        pairs = member_steps(settings, kernel=True) * size * size / 2
        scorer = Scorer(task, folds, searching=True, pairs=pairs)
        annealing = Annealing(scorer, settings, seed)
        annealing.run(Progress(None, 1))
        best = min(annealing.chains, key=lambda chain: chain.best_objective)
        if not best.has_result:
            return scorer.unfit("no subset could be scored. The first failed with")
        entry = best.best()
        searched = entry.subset
        if edges is not None:  # from the searched channels to all those of their bands
            places = np.arange(len(self.task.names))[columns][searched]
            entry = entry._replace(
                subset=np.array(whole_bands(edges, places), np.uint32)
            )
            searched = np.union1d(places, self.settings.keep).astype(np.uint32)
        return Member(entry, searched, best.kernel_share)

    def _banded(
        self, index: int, columns: slice, random: np.random.Generator
    ) -> tuple[SearchSpec, Ints]:
        """Cut the spectrum at a random offset. Give the search, and the edges."""
        settings, features = self.settings, len(self.task.names)
        searched = np.arange(features)[columns]
        # The golden ratio spreads any number of members evenly over the range.
        place = (0.5 + index * 0.618034) % 1
        bands = MIN_BANDS * (MAX_BANDS / MIN_BANDS) ** place
        width = max(len(searched) / bands, 1.0)
        cuts = np.arange(width * random.random(), len(searched), width).round()
        edges = np.unique([0, *cuts, len(searched)]).astype(np.int64)
        full = np.concatenate([[0], searched[edges[1:-1]], [features]])
        kept = np.searchsorted(full, settings.keep, side="right") - 1
        banded = replace(
            settings,
            edges=edges,
            keep=whole_bands(edges, edges[kept]),
            high=len(searched),
            start_size=max(round(START_SHARE * len(searched)), settings.low),
            penalty=settings.penalty * self.stride,
            shares=move_shares(BAND_MOVES) if settings.guided else settings.shares,
            guided=False,
        )
        return banded, full


def _alike_lag(x: Floats, widest: int) -> int:
    """Give the largest lag at which columns are alike, up to `widest`.

    It is 0 unless neighbouring columns are much more alike than distant ones, as in a
    spectrum. Columns that are all correlated, in any order, do not pass.
    """
    with np.errstate(all="ignore"):
        missing = np.isnan(x)
        filled = np.where(missing, 0.0, x)
        centred = filled - filled.sum(axis=0) / (~missing).sum(axis=0)
        centred[missing] = 0.0
        lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    varies = lengths > 1e-12 * np.abs(filled).max(axis=0, initial=0)
    if varies.sum() < 5 * MIN_BANDS:
        return 0
    unit = centred[:, varies] / lengths[varies]

    def unexplained(lag: int) -> float:
        correlations = np.einsum("ij,ij->j", unit[:, lag:], unit[:, :-lag])
        return float(np.median(1 - correlations**2))

    limit = ALIKE * unexplained(unit.shape[1] // 3)
    lag = min(widest, unit.shape[1] // 3)
    while lag and not unexplained(lag) < limit:
        lag = lag * 2 // 3
    return lag
