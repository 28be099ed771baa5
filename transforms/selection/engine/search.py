"""Run a search's chains in slices, and gather what they report."""

import time
from typing import Any

import numpy as np
import polars as pl

from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel
from tidyverbs.selection.engine.budget import chain_spec, default_chains
from tidyverbs.selection.engine.chain import ChainEntry, ChainRunner
from tidyverbs.selection.engine.scorer import Scorer
from tidyverbs.selection.engine.spec import SearchSpec
from tidyverbs.selection.engine.task import Task

SLICE = 0.1
"""Seconds for which a chain runs before the others get their turn."""


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a search. `search` is the unfinished search, as far as it got."""

    def __init__(self, search: pl.DataFrame) -> None:
        super().__init__("the search is unfinished; `.search` holds it so far.")
        self.search = search

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.search,)


class Annealing:
    """The chains of one search."""

    def __init__(
        self, scorer: Scorer, settings: SearchSpec, seed: np.random.SeedSequence
    ) -> None:
        spec = chain_spec(scorer, settings)
        seeds = seed.spawn(settings.chains or default_chains(scorer, settings))
        self.chains = [ChainRunner(scorer, spec, settings, each) for each in seeds]
        self._time_limit, self._raised = settings.time_limit, scorer.task.raised

    def run(self, progress: Progress, prepared: float = 0.0) -> None:
        """Run them to the end, after `prepared` seconds. `progress` advances by 1."""
        chains = self.chains
        seconds = min(SLICE, self._time_limit / (20 * len(chains)))
        # Compiling must not use up the time, nor keep Ctrl-C waiting on another thread.
        chains[0].compile()
        began = time.monotonic() - prepared

        def take_turn(chain: ChainRunner) -> None:
            spent = (time.monotonic() - began) / self._time_limit
            if spent < 1 or not any(other.has_result for other in chains):
                progress.advance(chain.run(seconds, spent) / len(chains))
            else:
                chain.finished = True

        while running := [chain for chain in chains if not chain.finished]:
            in_parallel(take_turn, running)
            if self._raised:
                raise self._raised[0]


def search(task: Task, settings: SearchSpec, progress: Progress) -> pl.DataFrame:
    """Anneal, and give the search frame. `progress` advances by 1 in all."""
    began, scorer = time.monotonic(), Scorer(task, searching=True)
    annealing = Annealing(
        scorer, settings, np.random.SeedSequence(task.evaluation.seed)
    )

    def so_far() -> pl.DataFrame:
        entries = [chain.entries() for chain in annealing.chains]
        shares = [chain.kernel_share for chain in annealing.chains]
        return search_frame(task, entries, shares, settings.penalty)

    try:
        annealing.run(progress, time.monotonic() - began)
    except KeyboardInterrupt as interrupt:
        task.raised.append(interrupt)
        raise SearchInterrupted(so_far()) from None
    if (found := so_far()).is_empty():
        raise scorer.unfit("no subset could be scored. The first failed with")
    return found


def search_frame(
    task: Task,
    chains: list[list[ChainEntry]],
    kernel_shares: list[float],
    penalty: float,
) -> pl.DataFrame:
    """Make a row of each chain's every entry."""
    entries, lengths = [e for chain in chains for e in chain], list(map(len, chains))
    sizes = np.array([len(entry.subset) for entry in entries], np.int64)
    errors = np.array([entry.error for entry in entries], np.float64)
    return pl.DataFrame(
        {
            "chain": np.repeat(np.arange(len(chains)), lengths),
            "step": np.array([entry.step for entry in entries], np.int64),
            "temperature": np.array([e.temperature for e in entries], np.float64),
            "n_features": sizes,
            "search_error": errors,
            "objective": errors + penalty * sizes,
            "features": task.name_lists([entry.subset for entry in entries]),
            "kernel_share": np.repeat(np.array(kernel_shares, np.float64), lengths),
            **task.evaluation.reported([entry.candidate for entry in entries]),
        }
    )
