"""Sliding-window aggregation by van Herk's method and by two stacks.

A running sum adds the value that enters a window and subtracts the one that leaves, so
it keeps the rounding errors of all that it has seen. Here a window is split at a pivot,
one of its own rows, into a tail, folded backwards from the pivot, and a head, folded
forwards. Windows that hold one pivot share those partial results, so each costs three
merges whatever its length, and is made of its own values only.

Both methods take a statistic from `folds`. Indices in hot loops are unsigned, which
spares numba's test for a negative one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tidyverbs.core.kernels import simd
from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.kernels.intrinsics import static_dispatch
from tidyverbs.core.kernels.jit import inlined

LANES = 4
_PAGE, _SKEW = 512, 136
"""In values: a page of memory, and a little over a quarter of one."""
_load, _as_vectors = simd.strided_loader(LANES), simd.viewer(LANES)

Number: TypeAlias = Any
"""A float, or a vector of them from as many windows."""
State: TypeAlias = Any
"""A tuple of numbers that stands for some rows, or a row of `tails` that holds one."""
Finite: TypeAlias = Any
"""A bool: whether every result is finite."""
Step: TypeAlias = Callable[..., Any]


class Operands(NamedTuple):
    """The arrays of one pass. A statistic ignores those that it does not need."""

    x: Floats
    y: Floats
    own: Floats
    """The `x` of the row that each result is for."""
    out: Floats
    tails: Floats
    """Working space: a state for each row of the longest window."""
    variant: float


class Full(NamedTuple):
    """The windows `x[i:i + size]`, one for each `out[i]`."""

    size: int


class Bounds(NamedTuple):
    """The windows `x[lefts[i]:rights[i]]`, quickest if neither bound often falls."""

    lefts: Ints
    rights: Ints


@inlined
def _stride(count: int) -> int:
    """Space the lanes so that they do not compete for one set of the cache."""
    step = count // LANES
    return step - (step - _SKEW) % _PAGE if step > 16 * _PAGE else step


@inlined
def _van_herk(
    term: Step, merge: Step, finish: Step, empty: State, data: Operands, full: Full
) -> Finite:
    """Fold a stretch of the windows in each lane of a vector, `size` to a pivot."""
    x, y, size, tails = data.x, data.y, full.size, _as_vectors(data.tails)
    step = _stride(len(data.out))
    length = len(data.out) - (LANES - 1) * step
    v, probe = data.variant, 0.0  # it turns NaN at a result that is not finite
    for first in range(0, length, size):
        pivot, count = first + size - 1, min(size, length - first)
        x0, y0 = _load(x, pivot, step), _load(y, pivot, step)
        head = tail = term(x0, y0, x0, y0, v)
        _save(tails, count - 1, empty)
        for k in range(size - 2, -1, -1):
            new = term(_load(x, first + k, step), _load(y, first + k, step), x0, y0, v)
            tail = new if k == size - 2 else merge(tail, new)
            _save(tails, min(k, count - 1), tail)
        for k in range(count):
            new = term(_load(x, pivot + k, step), _load(y, pivot + k, step), x0, y0, v)
            head = new if k == 0 else merge(head, new)
            own = _load(data.own, first + k, step)
            result = finish(merge(tails[np.uint64(k)], head), float(size), x0, own, v)
            simd.store_strided(data.out, first + k, step, result)
            probe += result * 0.0
    return simd.reduce_sum(probe) == 0


@inlined
def _two_stacks(
    term: Step, merge: Step, finish: Step, empty: State, data: Operands, bounds: Bounds
) -> Finite:
    """Take a window's last row as the pivot, and keep it while windows hold it."""
    x, y, v, tails = data.x, data.y, data.variant, data.tails
    low = pivot = high = -1  # tails are known from `low` on, and the head up to `high`
    head = tail = empty
    x0 = y0 = probe = 0.0
    for place in range(len(data.out)):
        left, right = bounds.lefts[place], bounds.rights[place]
        if left == right:
            data.out[place] = 0.0
            continue
        if left > pivot or right < high:
            low = pivot = high = right - 1
            x0, y0 = x[np.uint64(pivot)], y[np.uint64(pivot)]
            head = tail = empty
            _save(tails, pivot - low, tail)
        while low > left:
            low -= 1
            tail = merge(tail, term(x[np.uint64(low)], y[np.uint64(low)], x0, y0, v))
            _save(tails, pivot - low, tail)
        while high < right:
            head = merge(head, term(x[np.uint64(high)], y[np.uint64(high)], x0, y0, v))
            high += 1
        whole = merge(tails[np.uint64(pivot - left)], head)
        data.out[place] = finish(whole, float(right - left), x0, data.own[place], v)
        probe += data.out[place] * 0.0
    return probe == 0


@inlined
def _save(tails: Floats, row: int, state: State) -> None:
    for field in range(len(state)):
        tails[np.uint64(row), field] = state[field]


method_for = static_dispatch({Full: _van_herk, Bounds: _two_stacks})
