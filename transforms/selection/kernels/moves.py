"""A chain's state, and the moves that make the next subset to try.

A move takes a unit out, puts one in, or both. A unit is a feature or a band of them.
"""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.kernels.jit import inlined, inner
from tidyverbs.core.kernels.structs import Struct
from tidyverbs.selection.kernels.downdating import Subset

MOVES = ("add", "drop", "flip", "shift", "swap")
ADD, DROP, FLIP, SHIFT, SWAP = range(len(MOVES))
NONE = -1

CURRENT, TRIAL, BEST = cast("list[int]", np.arange(3))
"""A chain's three subsets. As plain integers, each would compile a callee anew."""

ERROR, SURROGATE, CANDIDATE, REFITTED = range(4)
"""The parts of a subset's score."""

STATE = np.dtype(
    [
        ("random", np.uint64),
        ("key", np.uint64),  # a hash of the trial
        ("step", np.int64),
        ("scorings", np.int64),
        ("time_spent", np.float64),  # the share of the time limit
        ("work_spent", np.float64),  # the share of the budget
        ("temperature", np.float64),
        ("guide", np.float64),  # the weight that the surrogate has now
        ("allowed", np.float64),  # the worst guided objective that the trial may have
        ("shuns", np.int64),  # a collinear trial counts as unfit
        ("polished", np.int64),  # steps of the final polish
        ("traced", np.int64),
        ("logged", np.int64),
        ("logged_features", np.int64),
    ]
)


@dataclass(frozen=True)
class ChainSpec(Struct):
    """What all chains of a search share."""

    edges: Ints
    """Unit u is the features from `edges[u]` up to `edges[u + 1]`."""
    unit_of: Ints
    kept: Flags
    free: Ints
    """The units that may come and go."""
    draws: Ints
    """The free units, each repeated by its chance of being the one to enter."""
    neighbours: Ints
    """Unit, rank: the units most correlated with it."""
    shares: Floats
    """Cumulative, in the order of `MOVES`."""
    kept_size: int
    full_size: int
    """The size with every kept and free unit."""
    low: int
    high: int
    penalty: float
    blend: float
    """The weight of a classifier's surrogate in the objective itself."""
    guide: float
    """Its further weight in accepting a move, which fades as the chain cools."""
    steps: int
    temp: float
    """R's starting temperature, or 0 to calibrate one."""
    tmax: int
    shuns: bool
    """It may pass over collinear subsets, as its units are single columns."""
    room: int
    """A subset of this size or more is left to Python."""
    costs: Floats
    """Size: the operations that scoring takes."""
    budget: float
    """The operations after which a chain ends, whatever steps are left."""
    refit_cost: float
    """What a refit counts as, and the most that any subset does."""


@dataclass(frozen=True)
class Chain(Struct):
    """One chain's arrays."""

    state: NDArray[Any]
    """One record of type `STATE`."""
    subsets: Subset
    """`CURRENT`, `TRIAL` or `BEST`, then position."""
    sizes: Ints
    objectives: Floats
    scores: Floats
    """`CURRENT`, `TRIAL` or `BEST`, then the parts of its score."""
    inside: Flags
    """Unit: it is in the current subset."""
    records: Floats
    """Size: the lowest error so far."""
    known_keys: NDArray[np.uint64]
    known_scores: Floats
    """Recent subsets' scores, by hash: a cool chain keeps trying the same few."""
    log: Floats
    """Entry, then step, temperature, size, error, candidate, and 1 for a record."""
    log_features: Subset


@inlined
def _mix(bits: Any) -> Any:
    """Scramble 64 bits as SplitMix64 does."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(state: Any) -> float:
    """Draw from [0, 1)."""
    state.random += np.uint64(0x9E3779B97F4A7C15)
    return float(_mix(state.random) >> np.uint64(11)) * 2.0**-53


@inner
def random_move(chain: Chain, spec: ChainSpec) -> tuple[int, int]:
    """Draw the units that leave and enter. At a size limit, a move becomes a swap."""
    state = chain.state[0]
    size, draw, move = chain.sizes[CURRENT], uniform(state), 0
    while draw >= spec.shares[move]:
        move += 1
    if move == FLIP:
        unit = spec.free[int(uniform(state) * len(spec.free))]
        return (unit, NONE) if chain.inside[unit] else (NONE, unit)

    leaving = entering = NONE
    if size > spec.kept_size and (
        move != ADD or size >= min(spec.high, spec.full_size)
    ):
        while leaving == NONE or spec.kept[leaving]:
            leaving = spec.unit_of[chain.subsets[CURRENT, int(uniform(state) * size)]]
        if move == DROP and size > spec.low:
            return leaving, NONE
        if move == SHIFT and spec.neighbours.shape[1]:
            rank = int(uniform(state) ** 2 * spec.neighbours.shape[1])
            near = spec.neighbours[leaving, rank]
            if near != NONE and not chain.inside[near]:
                return leaving, near
    while size < spec.full_size and (entering == NONE or chain.inside[entering]):
        entering = spec.draws[int(uniform(state) * len(spec.draws))]
    return leaving, entering


@inner
def sweeping_move(chain: Chain, spec: ChainSpec, count: int) -> tuple[int, int]:
    """Give move `count` of an endless sweep through every drop, add and swap."""
    size = chain.sizes[CURRENT]
    place, unit = count % (size + 1), count // (size + 1) % (len(spec.free) + 1)
    leaving = NONE if place == size else spec.unit_of[chain.subsets[CURRENT, place]]
    entering = NONE if unit == 0 else spec.free[unit - 1]
    return (
        NONE if leaving != NONE and spec.kept[leaving] else leaving,
        NONE if entering != NONE and chain.inside[entering] else entering,
    )


@inner
def make_trial(chain: Chain, spec: ChainSpec, leaving: int, entering: int) -> None:
    """Write the current subset, after a move, as the trial."""
    state, trial = chain.state[0], chain.subsets[TRIAL]
    first = last = size = 0
    if entering != NONE:
        first, last = spec.edges[entering], spec.edges[entering + 1]
    for i in range(chain.sizes[CURRENT] + 1):
        beyond = i == chain.sizes[CURRENT]
        while first < last and (beyond or first < chain.subsets[CURRENT, i]):
            trial[size] = first
            first, size = first + 1, size + 1
        if not beyond and spec.unit_of[chain.subsets[CURRENT, i]] != leaving:
            trial[size] = chain.subsets[CURRENT, i]
            size += 1
    key = np.uint64(0)
    for i in range(size):
        key += _mix(np.uint64(trial[i] + 1))
    chain.sizes[TRIAL], state.key = size, key


@inner
def copy_subset(chain: Chain, spec: ChainSpec, source: int, target: int) -> None:
    """Make one of the chain's subsets equal to another."""
    if target == CURRENT:
        for i in range(chain.sizes[CURRENT]):
            chain.inside[spec.unit_of[chain.subsets[CURRENT, i]]] = False
        for i in range(chain.sizes[source]):
            chain.inside[spec.unit_of[chain.subsets[source, i]]] = True
    for i in range(chain.sizes[source]):
        chain.subsets[target, i] = chain.subsets[source, i]
    chain.sizes[target] = chain.sizes[source]
    chain.objectives[target] = chain.objectives[source]
    copy_score(chain.scores[source], chain.scores[target])


@inlined
def copy_score(source: Floats, target: Floats) -> None:
    """Make one score equal to another."""
    for part in range(len(source)):
        target[part] = source[part]
