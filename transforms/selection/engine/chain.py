"""Drive one chain: start it, answer what it asks, and keep what it reports."""

import threading
import time
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tidyverbs.selection.engine.scorer import Scorer
from tidyverbs.selection.engine.spec import SearchSpec
from tidyverbs.selection.kernels import annealing
from tidyverbs.selection.kernels.downdating import Subset
from tidyverbs.selection.kernels.losses import UNBOUND, BoundLoss, bind_loss
from tidyverbs.selection.kernels.moves import (
    BEST,
    CANDIDATE,
    CURRENT,
    ERROR,
    STATE,
    TRIAL,
    Chain,
    ChainSpec,
)

OPERATIONS_PER_SECOND = 2e8
"""On a slow machine."""


class ChainEntry(NamedTuple):
    """One step that a chain reports."""

    step: int
    temperature: float
    error: float
    candidate: int
    subset: Subset


class ChainRunner:
    """One chain, and what it has reported."""

    def __init__(
        self,
        scorer: Scorer,
        spec: ChainSpec,
        settings: SearchSpec,
        seed: np.random.SeedSequence,
    ) -> None:
        self.finished = False
        self._scorer, self._spec = scorer, spec
        self._random = np.random.default_rng(seed)
        self._trace: list[ChainEntry] = []
        self._records: dict[int, ChainEntry] = {}
        self._done, self._refits = 0.0, 0
        self._lock = threading.Lock()
        """Guards the log: after Ctrl-C it is read while the chain may still run."""

        kernel, features = scorer.kernel, len(spec.unit_of)
        self._work = kernel.work(spec.room) if kernel else None
        slots = min(spec.steps + 1, 1 << 14)
        self._chain = Chain(
            state=np.zeros(1, STATE),
            subsets=np.zeros((3, features), np.uint32),
            sizes=np.zeros(3, np.int64),
            objectives=np.zeros(3),
            scores=np.zeros((3, 4)),
            inside=np.zeros(len(spec.kept), np.bool_),
            records=np.full(features + 1, np.inf),
            known_keys=np.zeros(slots, np.uint64),
            known_scores=np.zeros((slots, 4)),
            log=np.empty((512, 6)),
            log_features=np.empty(16_384 + 4 * spec.high, np.uint32),
        )
        self._state = self._chain.state[0]
        self._chain.scores[:, ERROR] = np.inf
        self._state["random"] = seed.generate_state(1, np.uint64)[0]
        self._chain.objectives[BEST] = np.inf
        self._start_at(settings.start or self._random_start(settings.start_size))

    @property
    def has_result(self) -> bool:
        """Say whether any subset has been fitted."""
        return self.best_objective < np.inf

    @property
    def best_objective(self) -> float:
        """The lowest objective so far."""
        return float(self._chain.objectives[BEST])

    @property
    def kernel_share(self) -> float:
        """The share of the subsets so far that needed no refitting."""
        if self._scorer.kernel is None:
            return 0.0
        return 1 - self._refits / max(int(self._state["scorings"]), 1)

    def best(self) -> ChainEntry:
        """Give the subset with the lowest objective, as of the last step."""
        state, score = self._state, self._chain.scores[BEST]
        subset = self._chain.subsets[BEST, : self._chain.sizes[BEST]].copy()
        step, candidate = int(state["step"]) - 1, int(score[CANDIDATE])
        return ChainEntry(step, 0.0, float(score[ERROR]), candidate, subset)

    def compile(self) -> None:
        """Have the kernels compiled or loaded, without taking a step."""
        self._advance(0.0)

    def run(self, seconds: float, spent: float) -> float:
        """Run a while, with a share of the time `spent`. Give the progress made."""
        deadline, state = time.monotonic() + seconds, self._state
        effort = seconds * OPERATIONS_PER_SECOND
        while not (self.finished or self._scorer.task.raised):
            state["time_spent"] = spent if state["step"] else min(spent, 0.5)
            with self._lock:
                status = self._advance(effort)
                if status == annealing.PAUSED:
                    self._collect()
            if status == annealing.ASKING:
                self._answer()
            self.finished = status == annealing.FINISHED
            if time.monotonic() > deadline:
                break
        before, forced = self._done, max(spent, state["work_spent"])
        self._done = min(1.0, max(state["step"] / (self._spec.steps + 1), forced))
        return self._done - before

    def entries(self) -> list[ChainEntry]:
        """List the trace and the best subset of each size, step by step."""
        with self._lock:
            self._collect()
            entries = [*self._trace, *self._records.values()]
        distinct = {(entry.step, entry.error): entry for entry in entries}
        return sorted(distinct.values(), key=lambda entry: entry.step)

    @cached_property
    def _loss(self) -> BoundLoss:
        kernel = self._scorer.kernel
        if not (kernel and self._work) or kernel.data.predicts:
            return UNBOUND
        return bind_loss(kernel.settings, kernel.data, self._work)

    def _advance(self, effort: float) -> int:
        scale = self._scorer.scale
        return annealing.advance(self._chain, self._spec, self._loss, scale, effort)

    def _answer(self) -> None:
        trial = self._chain.subsets[TRIAL, : self._chain.sizes[TRIAL]]
        shun = bool(self._state["shuns"])
        score = self._scorer.by_kernel(trial, self._work, shun=shun)
        if refitted := score is None:
            self._refits += 1
            self._state["work_spent"] += self._spec.refit_cost / self._spec.budget
        score = score or self._scorer.by_refitting(trial)
        with self._lock:
            self._chain.scores[TRIAL] = *score, refitted
            annealing.settle(self._chain, self._spec, True)
        if not self.has_result and self._state["step"] % 4 == 0:
            # Small steps may never leave an unfit region: try any other size.
            sizes = np.log([self._spec.low, self._spec.high + 1])
            self._start_at(
                self._random_start(int(np.exp(self._random.uniform(*sizes))))
            )

    def _random_start(self, size: int) -> list[int]:
        """Draw units until they come to `size` features, or as near as is allowed."""
        spec = self._spec
        widths = np.diff(spec.edges).tolist()
        for _ in range(200):  # bands of unlike widths may miss a narrow range of sizes
            inside, count = spec.kept.copy(), spec.kept_size
            for unit in spec.free[self._random.permutation(len(spec.free))]:
                if count >= min(size, spec.high):
                    break
                if count + widths[unit] <= spec.high:
                    inside[unit], count = True, count + widths[unit]
            if count >= spec.low:
                return np.flatnonzero(inside[spec.unit_of]).tolist()
        raise self._scorer.task.evaluation.check.error(
            f"no choice of `bands` was found with {spec.low} to {spec.high} features. "
            "Widen the limits, or pass `start`."
        )

    def _start_at(self, subset: list[int]) -> None:
        self._chain.subsets[CURRENT, : len(subset)] = subset
        self._chain.inside[:] = False
        self._chain.inside[self._spec.unit_of[subset]] = True
        self._chain.sizes[CURRENT] = len(subset)
        self._chain.objectives[CURRENT] = np.nan

    def _collect(self) -> None:
        """Empty the kernel's log. Doing it twice, after Ctrl-C, does no harm."""
        state, first = self._state, 0
        features = self._chain.log_features[: state["logged_features"]].copy()
        log = self._chain.log[: state["logged"]].tolist()
        for step, temperature, size, error, candidate, is_record in log:
            subset = features[first : first + int(size)]
            first += len(subset)
            entry = ChainEntry(int(step), temperature, error, int(candidate), subset)
            if is_record:
                self._records[len(subset)] = entry
            else:
                self._trace.append(entry)
        state["logged"] = state["logged_features"] = 0
