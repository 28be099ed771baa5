"""Run a search's chains in slices, and gather what they report."""

import time
from typing import Any

import numpy as np
import polars as pl

from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel
from tidyverbs.selection.engine.budget import chain_spec, default_chains
from tidyverbs.selection.engine.chain import ChainRunner
from tidyverbs.selection.engine.scorer import Scorer
from tidyverbs.selection.engine.spec import SearchSpec
from tidyverbs.selection.engine.task import Task
from tidyverbs.selection.kernels.moves import ChainSpec

SLICE = 0.1
"""Seconds for which a chain runs before the others get their turn."""


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a search. `search` is the unfinished search, as far as it got."""

    def __init__(self, search: pl.DataFrame) -> None:
        super().__init__("the search is unfinished; `.search` holds it so far.")
        self.search = search

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.search,)


def search(task: Task, settings: SearchSpec, progress: Progress) -> pl.DataFrame:
    """Anneal, and give the search frame. `progress` advances by 1 in all."""
    began = time.monotonic()
    scorer = Scorer(task)
    spec = chain_spec(scorer, settings)
    count = settings.chains or default_chains(scorer)
    seeds = np.random.SeedSequence(task.evaluation.seed).spawn(count)
    runners = [ChainRunner(scorer, spec, settings, seed) for seed in seeds]
    seconds = min(SLICE, settings.time_limit / (20 * count))
    # Compiling must not use up a time limit, nor keep Ctrl-C waiting on another thread.
    prepared = time.monotonic() - began
    runners[0].compile()
    began = time.monotonic() - prepared

    def take_turn(runner: ChainRunner) -> None:
        spent = (time.monotonic() - began) / settings.time_limit
        if spent < 1 or not any(other.has_result for other in runners):
            progress.advance(runner.run(seconds, spent) / count)
        else:
            runner.finished = True

    try:
        while running := [runner for runner in runners if not runner.finished]:
            in_parallel(take_turn, running)
    except KeyboardInterrupt as interrupt:
        scorer.raised = interrupt
        raise SearchInterrupted(_frame(task, spec, runners)) from None
    found = _frame(task, spec, runners)
    if found.is_empty():
        raise scorer.unfit("no subset could be scored. The first failed with")
    return found


def _frame(task: Task, spec: ChainSpec, runners: list[ChainRunner]) -> pl.DataFrame:
    chains = [runner.entries() for runner in runners]
    entries = [entry for chain in chains for entry in chain]
    sizes = np.array([len(entry.subset) for entry in entries], np.int64)
    errors = np.array([entry.error for entry in entries], np.float64)
    return pl.DataFrame(
        {
            "chain": np.repeat(np.arange(len(chains)), list(map(len, chains))),
            "step": np.array([entry.step for entry in entries], np.int64),
            "temperature": np.array([e.temperature for e in entries], np.float64),
            "n_features": sizes,
            "search_error": errors,
            "objective": errors + spec.penalty * sizes,
            "features": task.name_lists([entry.subset for entry in entries]),
        }
    )
