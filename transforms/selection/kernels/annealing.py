"""Simulated annealing: schedule, acceptance and records.

`advance` runs until it meets a subset that it cannot score, which without a model is
every new one. Python then scores the trial and calls `settle`.
"""

import math
from typing import Any

import numpy as np

from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel, non_literal
from tidyverbs.selection.kernels.downdating import FoldData, Workspace
from tidyverbs.selection.kernels.losses import (
    ErrorScale,
    KernelSettings,
    loss_of,
    to_error,
    to_loss,
)
from tidyverbs.selection.kernels.moves import (
    BEST,
    CURRENT,
    NONE,
    TRIAL,
    Chain,
    ChainSpec,
    copy_subset,
    make_trial,
    random_move,
    sweeping_move,
    uniform,
)
from tidyverbs.selection.kernels.ties import ROUNDING

TRACE = 100
"""How many of its steps a chain reports, besides its records."""

HOT, COLD = 0.2, 0.05
"""The share of uphill moves that a calibrated chain accepts, at first and at last."""

POLISH = 0.9
"""The progress at which a calibrated chain returns to its best, and only descends."""

PAUSED, ASKING, FINISHED = range(3)


@no_alloc_kernel
def advance(
    chain: Chain,
    spec: ChainSpec,
    model: KernelSettings | None,
    data: FoldData,
    work: Workspace,
    metric: ErrorScale,
    effort: float,
) -> int:
    """Take steps for about `effort` operations, and say why they ended."""
    state = chain.state[0]
    while effort > 0:
        if state.step > spec.steps or _forced(state) >= 1:
            return FINISHED
        room = len(chain.log_features) - state.logged_features
        if state.logged + 2 > len(chain.log) or room < 2 * spec.high:
            break
        error = _propose(chain, spec)
        size = state.size[TRIAL]
        effort -= 100 + 5 * size
        if np.isnan(error):
            state.work_spent += min(spec.costs[size], spec.refit_cost) / spec.budget
        if model is not None and np.isnan(error) and size < spec.room:
            effort -= spec.costs[size]
            # Scoring stops once the trial can be neither accepted nor a record.
            accepted = state.allowed * (1 + 2 * ROUNDING) - spec.penalty * size
            limit = to_loss(metric, max(accepted, chain.records[size] * (1 + ROUNDING)))
            trial = chain.subsets[TRIAL, :size]
            blocks = non_literal(0), len(data.starts) - 2
            summed = loss_of(model)(model, data, work, trial, blocks, limit)
            error = to_error(metric, summed)
            if summed <= limit:
                _remember(chain, error)
        if np.isnan(error):
            return ASKING
        _settle(chain, spec, error)
    return PAUSED


@no_alloc_kernel
def settle(chain: Chain, spec: ChainSpec, error: float) -> None:
    """Finish the step for which `advance` asked. An unfit trial's error is infinite."""
    _remember(chain, error)
    _settle(chain, spec, error)


@inlined
def _forced(state: Any) -> float:
    return max(state.time_spent, state.work_spent)  # type: ignore[no-any-return]


@inlined
def _progress(state: Any, spec: ChainSpec) -> float:
    return max(state.step / max(spec.steps, 1), _forced(state))


@inlined
def _propose(chain: Chain, spec: ChainSpec) -> float:
    """Make the trial, and give its error if that is known, or else NaN."""
    state = chain.state[0]
    if spec.temp > 0:
        done = max(state.step - 1, int(_forced(state) * spec.steps), 0)
        state.temperature = spec.temp / math.log(done // spec.tmax * spec.tmax + math.e)
    elif _progress(state, spec) > POLISH and state.objective[BEST] < np.inf:
        if state.polished == 0:
            copy_subset(chain, spec, BEST, CURRENT)
        state.polished += 1
        state.temperature = 0.0

    if np.isnan(state.objective[CURRENT]) or len(spec.free) == 0:  # a start
        leaving = entering = NONE
    elif state.polished % 2:
        leaving, entering = sweeping_move(chain, spec, state.polished // 2)
    else:
        leaving, entering = random_move(chain, spec)
    make_trial(chain, spec, leaving, entering)

    # Metropolis's rule, with its random number drawn before the trial is scored.
    current = state.objective[CURRENT]
    state.allowed = current - state.temperature * math.log(1.0 - uniform(state))
    if state.polished and state.size[TRIAL] > state.size[CURRENT]:
        state.allowed -= 2 * ROUNDING * abs(current) + 1e-300  # ties go to the smaller
    if not np.isfinite(current):
        state.allowed = np.inf

    if not spec.low <= state.size[TRIAL] <= spec.high:
        state.allowed = -np.inf
        return np.inf
    slot = state.key % np.uint64(len(chain.known_keys))
    return chain.known_errors[slot] if chain.known_keys[slot] == state.key else np.nan


@inlined
def _remember(chain: Chain, error: float) -> None:
    key = chain.state[0].key
    slot = key % np.uint64(len(chain.known_keys))
    chain.known_keys[slot], chain.known_errors[slot] = key, error


@inlined
def _settle(chain: Chain, spec: ChainSpec, error: float) -> None:
    """Record the trial, accept or refuse it, and adjust the temperature."""
    state = chain.state[0]
    size = state.size[TRIAL]
    objective = error + spec.penalty * size
    state.error[TRIAL], state.objective[TRIAL] = error, objective
    rounding = ROUNDING * abs(objective) if error < np.inf else 0.0

    if error < np.inf and error < chain.records[size] - rounding:
        chain.records[size] = error
        _log(chain, TRIAL)
    gain = state.objective[BEST] - objective
    if gain > rounding or (gain >= -rounding and size < state.size[BEST]):
        copy_subset(chain, spec, TRIAL, BEST)

    accepted = objective - rounding <= state.allowed
    rise = objective - state.objective[CURRENT]
    progress = _progress(state, spec)
    if spec.temp == 0 and not state.polished and rounding < rise < np.inf:
        _calibrate(state, progress, rise, accepted)
    if accepted:
        copy_subset(chain, spec, TRIAL, CURRENT)

    if progress * TRACE >= state.traced and state.error[CURRENT] < np.inf:
        state.traced = int(progress * TRACE) + 1
        _log(chain, CURRENT)
    state.step += 1


@inlined
def _calibrate(state: Any, progress: float, rise: float, accepted: bool) -> None:
    """Steer the temperature so that a falling share of the uphill moves is accepted.

    That share means the same whatever the objective's units.
    """
    wanted = HOT * (COLD / HOT) ** (progress / POLISH)
    if state.temperature == 0:
        state.temperature = 0.1 * rise
    # It can change by a factor of e in about a fiftieth of the chain, hurried or not.
    gain = min(50 * progress / (max(state.step, 1) * wanted), 0.5)
    state.temperature *= math.exp(gain * (wanted - accepted))


@inlined
def _log(chain: Chain, which: int) -> None:
    state = chain.state[0]
    entry, size = chain.log[state.logged], state.size[which]
    entry[0], entry[1], entry[2] = state.step, state.temperature, size
    entry[3], entry[4] = state.error[which], which == TRIAL
    for i in range(size):
        chain.log_features[state.logged_features + i] = chain.subsets[which, i]
    state.logged, state.logged_features = state.logged + 1, state.logged_features + size
