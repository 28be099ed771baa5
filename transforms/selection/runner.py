"""Drive one chain: start it, answer what it asks, and keep what it reports."""

import math
import threading
import time
from typing import Any, NamedTuple

import numpy as np

from tidyverbs.selection.judge import Judge
from tidyverbs.selection.kernels import annealing
from tidyverbs.selection.kernels.models import Metric
from tidyverbs.selection.kernels.moments import Subset
from tidyverbs.selection.kernels.moves import BEST, CURRENT, STATE, TRIAL, Chain, Plan
from tidyverbs.selection.plan import slow_steps
from tidyverbs.selection.settings import Settings

PACE = 2e8
"""Operations that a chain surely does in a second."""


class Entry(NamedTuple):
    """One step that a chain reports."""

    step: float
    temperature: float
    error: float
    subset: Subset


class Runner:
    """One chain, and what it has reported."""

    def __init__(
        self, judge: Judge, plan: Plan, settings: Settings, seed: np.random.SeedSequence
    ) -> None:
        self.finished = False
        self._judge, self._plan = judge, plan
        self._random = np.random.default_rng(seed)
        self._trace: list[Entry] = []
        self._records: dict[int, Entry] = {}
        self._done = 0.0
        self._lock = threading.Lock()
        """Guards the log: after Ctrl-C it is read while the chain may still run."""

        fast, features = judge.fast, len(plan.unit_of)
        self._work = fast.work(len(plan.costs)) if fast else None
        self._kernel: tuple[Any, Any, Any, Metric] = (None, None, None, judge.metric)
        if fast and not fast.data.predicts:
            self._kernel = (fast.model, fast.data, self._work, judge.metric)
        # Default steps count on the kernel. Each time it hands over, some are forfeit.
        hands_over = fast is not None and settings.steps is None
        self._fit_cost = 1 / slow_steps(len(plan.kept)) if hands_over else 0.0

        slots = min(plan.steps + 1, 1 << 14)
        self._chain = Chain(
            state=np.zeros(1, STATE),
            subsets=np.zeros((3, features), np.uint32),
            inside=np.zeros(len(plan.kept), np.bool_),
            records=np.full(features + 1, np.inf),
            known_keys=np.zeros(slots, np.uint64),
            known_errors=np.full(slots, np.nan),
            log=np.empty((512, 5)),
            log_features=np.empty(16_384 + 4 * plan.high, np.uint32),
        )
        self._state = self._chain.state[0]
        self._state["random"] = seed.generate_state(1, np.uint64)[0]
        self._state["objective"][BEST] = np.inf
        self._start_at(settings.start or self._random_start(plan.low + 4))

    @property
    def has_result(self) -> bool:
        """Say whether any subset has been fitted."""
        return bool(self._state["objective"][BEST] < np.inf)

    def compile(self) -> None:
        """Have the kernel compiled or loaded, without taking a step."""
        annealing.advance(self._chain, self._plan, *self._kernel, 0.0)

    def run(self, seconds: float, spent: float) -> float:
        """Run a while, with a share of the time `spent`. Give the progress made."""
        deadline, state = time.monotonic() + seconds, self._state
        while not (self.finished or self._judge.raised):
            state["hurried"] = spent if state["step"] else min(spent, 0.5)
            with self._lock:
                status = annealing.advance(
                    self._chain, self._plan, *self._kernel, seconds * PACE
                )
                if status == annealing.PAUSED:
                    self._collect()
            if status == annealing.ASKING:
                self._answer()
            self.finished = status == annealing.FINISHED
            if time.monotonic() > deadline:
                break
        before, forced = self._done, max(spent, state["spent"])
        self._done = min(1.0, max(state["step"] / (self._plan.steps + 1), forced))
        return self._done - before

    def entries(self) -> list[Entry]:
        """List the trace and the best subset of each size, step by step."""
        with self._lock:
            self._collect()
            entries = [*self._trace, *self._records.values()]
        distinct = {(entry.step, entry.error): entry for entry in entries}
        return sorted(distinct.values(), key=lambda entry: entry.step)

    def _answer(self) -> None:
        trial = self._chain.subsets[TRIAL, : self._state["size"][TRIAL]]
        error = self._judge.quick_error(trial, self._work)
        if math.isnan(error):
            error = self._judge.searched_error(trial)
            self._state["spent"] += self._fit_cost
        with self._lock:
            annealing.settle(self._chain, self._plan, error)
        if not self.has_result and self._state["step"] % 4 == 0:
            # Small steps may never leave an unfit region: try any other size.
            sizes = np.log([self._plan.low, self._plan.high + 1])
            self._start_at(
                self._random_start(int(np.exp(self._random.uniform(*sizes))))
            )

    def _random_start(self, size: int) -> list[int]:
        """Draw units until they come to `size` features, or as near as is allowed."""
        plan = self._plan
        widths = np.diff(plan.edges).tolist()
        for _ in range(200):  # bands of unlike widths may miss a narrow range of sizes
            inside, count = plan.kept.copy(), plan.kept_size
            for unit in plan.free[self._random.permutation(len(plan.free))]:
                if count >= min(size, plan.high):
                    break
                if count + widths[unit] <= plan.high:
                    inside[unit], count = True, count + widths[unit]
            if count >= plan.low:
                return np.flatnonzero(inside[plan.unit_of]).tolist()
        raise self._judge.problem.method.check.error(
            f"no choice of `bands` was found with {plan.low} to {plan.high} features. "
            "Widen the limits, or pass `start`."
        )

    def _start_at(self, subset: list[int]) -> None:
        self._chain.subsets[CURRENT, : len(subset)] = subset
        self._chain.inside[:] = False
        self._chain.inside[self._plan.unit_of[subset]] = True
        self._state["size"][CURRENT] = len(subset)
        self._state["objective"][CURRENT] = np.nan

    def _collect(self) -> None:
        """Empty the kernel's log. Doing it twice, after Ctrl-C, does no harm."""
        state, first = self._state, 0
        features = self._chain.log_features[: state["logged_features"]].copy()
        log = self._chain.log[: state["logged"]].tolist()
        for step, temperature, size, error, is_record in log:
            subset = features[first : first + int(size)]
            first += len(subset)
            if is_record:
                self._records[len(subset)] = Entry(step, temperature, error, subset)
            else:
                self._trace.append(Entry(step, temperature, error, subset))
        state["logged"] = state["logged_features"] = 0
