"""Simulated annealing: schedule, acceptance and records.

`advance` runs until it meets a subset that it cannot score, which without a loss is
every new one. Python then writes the trial's score and calls `settle`.
"""

import math
from typing import Any

import numpy as np

from tidyverbs.core.kernels.jit import inlined, inner, no_alloc_kernel
from tidyverbs.selection.kernels.losses import (
    COLLINEAR,
    BoundLoss,
    ErrorScale,
    best_candidate,
    call_loss,
    to_loss,
)
from tidyverbs.selection.kernels.moves import (
    BEST,
    CANDIDATE,
    CURRENT,
    ERROR,
    NONE,
    REFITTED,
    SURROGATE,
    TRIAL,
    Chain,
    ChainSpec,
    copy_score,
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
    chain: Chain, spec: ChainSpec, loss: BoundLoss, scale: ErrorScale, effort: float
) -> int:
    """Take steps for about `effort` operations, and say why they ended."""
    state = chain.state[0]
    while effort > 0:
        if state.step > spec.steps or _forced(state) >= 1:
            return FINISHED
        room = len(chain.log_features) - state.logged_features
        if state.logged + 2 > len(chain.log) or room < 2 * spec.high:
            break
        known = _propose(chain, spec)
        size, score = chain.sizes[TRIAL], chain.scores[TRIAL]
        effort -= 100 + 5 * size
        if not known:
            state.scorings += 1
            state.work_spent += min(spec.costs[size], spec.refit_cost) / spec.budget
            if not loss.code or size >= spec.room:
                return ASKING
            effort -= spec.costs[size]
            # Scoring stops once the trial can be neither accepted nor a record.
            accepted = state.allowed * (1 + 2 * ROUNDING) - spec.penalty * size
            limit = to_loss(scale, max(accepted, chain.records[size] * (1 + ROUNDING)))
            lowest = call_loss(loss, chain.subsets[TRIAL], size, limit)
            if lowest < np.inf:
                found = best_candidate(scale, loss.losses)
                score[ERROR], score[SURROGATE], score[CANDIDATE] = found
            elif lowest != COLLINEAR or not state.shuns:
                return ASKING
            known = limit < lowest < np.inf  # then the score is only a bound
        _settle(chain, spec, not known)
    return PAUSED


@no_alloc_kernel
def settle(chain: Chain, spec: ChainSpec, remember: bool) -> None:
    """Finish the step for which `advance` asked. An unfit trial's error is infinite."""
    _settle(chain, spec, remember)


@inlined
def _forced(state: Any) -> float:
    return max(state.time_spent, state.work_spent)  # type: ignore[no-any-return]


@inlined
def _progress(state: Any, spec: ChainSpec) -> float:
    return max(state.step / max(spec.steps, 1), _forced(state))


@inner
def _propose(chain: Chain, spec: ChainSpec) -> bool:
    """Make the trial, and say if its score is known. Until it is, it is unfit."""
    state = chain.state[0]
    if spec.temp > 0:
        done = max(state.step - 1, int(_forced(state) * spec.steps), 0)
        state.temperature = spec.temp / math.log(done // spec.tmax * spec.tmax + math.e)
    elif _progress(state, spec) > POLISH and chain.objectives[BEST] < np.inf:
        if state.polished == 0:
            copy_subset(chain, spec, BEST, CURRENT)
        state.polished += 1
        state.temperature = 0.0

    if np.isnan(chain.objectives[CURRENT]) or len(spec.free) == 0:  # a start
        leaving = entering = NONE
    elif state.polished % 2:
        leaving, entering = sweeping_move(chain, spec, state.polished // 2)
    else:
        leaving, entering = random_move(chain, spec)
    make_trial(chain, spec, leaving, entering)

    # Metropolis's rule, with its random number drawn before the trial is scored.
    state.guide = spec.guide * max(1 - _progress(state, spec) / POLISH, 0.0)
    current = _guided(chain, CURRENT)
    state.allowed = current - state.temperature * math.log(1.0 - uniform(state))
    if state.polished and chain.sizes[TRIAL] > chain.sizes[CURRENT]:
        state.allowed -= 2 * ROUNDING * abs(current) + 1e-300  # ties go to the smaller
    if not np.isfinite(current):
        state.allowed = np.inf

    # A model makes nothing of columns that repeat others. So once a chain has a subset
    # that the kernel scored, it passes over collinear trials instead of refitting them.
    fitted = np.isfinite(current) and not chain.scores[CURRENT, REFITTED]
    state.shuns = spec.shuns and fitted

    score = chain.scores[TRIAL]
    score[ERROR], score[SURROGATE], score[REFITTED] = np.inf, 0.0, 0.0
    if not spec.low <= chain.sizes[TRIAL] <= spec.high:
        state.allowed = -np.inf
        return True
    slot = state.key % np.uint64(len(chain.known_keys))
    if chain.known_keys[slot] != state.key:
        return False
    copy_score(chain.known_scores[slot], score)
    return True


@inlined
def _guided(chain: Chain, which: int) -> float:
    state = chain.state[0]
    return chain.objectives[which] + state.guide * chain.scores[which, SURROGATE]  # type: ignore[no-any-return]


@inner
def _settle(chain: Chain, spec: ChainSpec, remember: bool) -> None:
    """Record the scored trial, accept or refuse it, and adjust the temperature."""
    state, score = chain.state[0], chain.scores[TRIAL]
    size, error = chain.sizes[TRIAL], score[ERROR]
    if remember:
        slot = state.key % np.uint64(len(chain.known_keys))
        chain.known_keys[slot] = state.key
        copy_score(score, chain.known_scores[slot])
    objective = error + spec.penalty * size + spec.blend * score[SURROGATE]
    chain.objectives[TRIAL] = objective
    rounding = ROUNDING * abs(objective) if error < np.inf else 0.0

    if error < np.inf and error < chain.records[size] - rounding:
        chain.records[size] = error
        _log(chain, TRIAL)
    gain = chain.objectives[BEST] - objective
    if gain > rounding or (gain >= -rounding and size < chain.sizes[BEST]):
        copy_subset(chain, spec, TRIAL, BEST)

    accepted = _guided(chain, TRIAL) - rounding <= state.allowed
    rise = _guided(chain, TRIAL) - _guided(chain, CURRENT)
    progress = _progress(state, spec)
    if spec.temp == 0 and not state.polished and rounding < rise < np.inf:
        _calibrate(state, progress, rise, accepted)
    if accepted:
        copy_subset(chain, spec, TRIAL, CURRENT)

    if progress * TRACE >= state.traced and chain.scores[CURRENT, ERROR] < np.inf:
        state.traced = int(progress * TRACE) + 1
        _log(chain, CURRENT)
    state.step += 1


@inner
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


@inner
def _log(chain: Chain, which: int) -> None:
    state = chain.state[0]
    entry, size = chain.log[state.logged], chain.sizes[which]
    entry[0], entry[1], entry[2] = state.step, state.temperature, size
    entry[3], entry[4] = chain.scores[which, ERROR], chain.scores[which, CANDIDATE]
    entry[5] = which == TRIAL
    for i in range(size):
        chain.log_features[state.logged_features + i] = chain.subsets[which, i]
    state.logged, state.logged_features = state.logged + 1, state.logged_features + size
