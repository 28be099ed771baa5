"""Run a search's chains in slices, and gather what they report."""

import time

import numpy as np
import polars as pl

from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_parallel
from tidyverbs.selection.judge import Judge
from tidyverbs.selection.kernels.moves import Plan
from tidyverbs.selection.plan import default_chains, make_plan
from tidyverbs.selection.problem import Problem
from tidyverbs.selection.runner import Runner
from tidyverbs.selection.settings import Settings
from tidyverbs.selection.subsets import SearchInterrupted

SLICE = 0.1
"""Seconds for which a chain runs before the others get their turn."""


def search(problem: Problem, settings: Settings, progress: Progress) -> pl.DataFrame:
    """Anneal, and give the search frame. `progress` advances by 1 in all."""
    began = time.monotonic()
    judge = Judge(problem)
    plan = make_plan(judge, settings)
    count = settings.chains or default_chains(judge)
    seeds = np.random.SeedSequence(problem.method.seed).spawn(count)
    runners = [Runner(judge, plan, settings, seed) for seed in seeds]
    seconds = min(SLICE, settings.time_limit / (20 * count))
    # Compiling must not use up a time limit, nor keep Ctrl-C waiting on another thread.
    prepared = time.monotonic() - began
    runners[0].compile()
    began = time.monotonic() - prepared

    def take_turn(runner: Runner) -> None:
        spent = (time.monotonic() - began) / settings.time_limit
        if spent < 1 or not any(other.has_result for other in runners):
            progress.advance(runner.run(seconds, spent) / count)
        else:
            runner.finished = True

    try:
        while running := [runner for runner in runners if not runner.finished]:
            in_parallel(take_turn, running)
    except KeyboardInterrupt as interrupt:
        judge.raised = interrupt
        raise SearchInterrupted(_frame(problem, plan, runners)) from None
    found = _frame(problem, plan, runners)
    if found.is_empty():
        raise judge.unfit("no subset could be scored. The first failed with")
    return found


def _frame(problem: Problem, plan: Plan, runners: list[Runner]) -> pl.DataFrame:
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
            "objective": errors + plan.penalty * sizes,
            "features": problem.name_lists([entry.subset for entry in entries]),
        }
    )
