"""Window statistics as monoids, for the methods in `sliding`.

A statistic is three functions and the state of no rows:

- `term(x, y, x0, y0, v)` is the state of one row, given its values and the pivot's.
- `merge(a, b)` is the state of two sets of rows together.
- `finish(state, count, x0, own, v)` is the result for a row whose value is `own`.

`v` picks one of two variants, so that sister statistics compile only once.

Moments are sums of values less the pivot's. The pivot is in the window, so a sum of
squares is at most `2 * count` times the centred one and little cancels, however far
from 0 the values lie. In a constant window every term is exactly 0.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from tidyverbs.core.kernels import simd
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.timeseries.kernels.sliding import (
    Bounds,
    Finite,
    Full,
    Number,
    Operands,
    State,
    method_for,
)

Windows: TypeAlias = Full | Bounds

_HUGE = 2.0**480


class Fold(NamedTuple):
    """A compiled statistic, and the length of its state."""

    run: Callable[[Operands, Windows], bool]
    width: int
    variant: float = 1.0
    neutral: float | None = None
    """A value that changes no result, if there is one."""
    degree: int = 1
    """The power of the values' scale that the result has."""


@inlined
def _value(x: Number, y: Number, x0: Number, y0: Number, v: float) -> State:
    return (x,)


@inlined
def _signed(x: Number, y: Number, x0: Number, y0: Number, v: float) -> State:
    return (x * v,)


@inlined
def _shifted(x: Number, y: Number, x0: Number, y0: Number, v: float) -> State:
    return (x - x0,)


@inlined
def _squares(x: Number, y: Number, x0: Number, y0: Number, v: float) -> State:
    return x - x0, (x - x0) * (x - x0)


@inlined
def _products(x: Number, y: Number, x0: Number, y0: Number, v: float) -> State:
    return x - x0, y - y0, (x - x0) * (y - y0)


@inlined
def _add(a: State, b: State) -> State:
    return (a[0] + b[0],)


@inlined
def _add_pairs(a: State, b: State) -> State:
    return a[0] + b[0], a[1] + b[1]


@inlined
def _add_triples(a: State, b: State) -> State:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def _least(a: State, b: State) -> State:
    return (simd.min_or_nan(a[0], b[0]),)


@inlined
def _unsigned(state: State, count: float, x0: Number, own: Number, v: float) -> Number:
    return state[0] * v


@inlined
def _total(state: State, count: float, x0: Number, own: Number, v: float) -> Number:
    return state[0] if v > 0 else state[0] / count


@inlined
def _centre(state: State, count: float, x0: Number, own: Number, v: float) -> Number:
    return x0 + state[0] * (1 / count)


@inlined
def _spread(state: State, count: float, x0: Number, own: Number, v: float) -> Number:
    centred = state[1] * count - state[0] * state[0]
    std = simd.sqrt(centred * (1 / (count * max(count - 1, 1.0))))
    if v > 0:
        return std
    # The last term is NaN where the squares overflowed, which would otherwise give 0.
    return ((own - x0) - state[0] * (1 / count)) / std + std * 0.0


@inlined
def _comoment(state: State, count: float, x0: Number, own: Number, v: float) -> Number:
    return state[2] - state[0] * state[1] * (1 / count)


@no_alloc_kernel
def _sums(data: Operands, on: Windows) -> Finite:
    return method_for(on)(_value, _add, _total, (0.0,), data, on)


@no_alloc_kernel
def _extremes(data: Operands, on: Windows) -> Finite:
    return method_for(on)(_signed, _least, _unsigned, (np.inf,), data, on)


@no_alloc_kernel
def _centres(data: Operands, on: Windows) -> Finite:
    return method_for(on)(_shifted, _add, _centre, (0.0,), data, on)


@no_alloc_kernel
def _spreads(data: Operands, on: Windows) -> Finite:
    return method_for(on)(_squares, _add_pairs, _spread, (0.0, 0.0), data, on)


@no_alloc_kernel
def _comoments(data: Operands, on: Windows) -> Finite:
    return method_for(on)(_products, _add_triples, _comoment, (0.0, 0.0, 0.0), data, on)


SUM, MEAN = Fold(_sums, 1, neutral=0.0), Fold(_sums, 1, variant=-1.0)
MIN = Fold(_extremes, 1, neutral=np.inf)
MAX = Fold(_extremes, 1, variant=-1.0, neutral=-np.inf)
STD = Fold(_spreads, 2)
"""The standard deviation of `x`, which divides by `count - 1`."""
ZSCORE = Fold(_spreads, 2, variant=-1.0, degree=0)
"""The row's own value less the mean of `x`, over the standard deviation."""
CENTRE = Fold(_centres, 1)
"""The mean of `x`, right to its last bit where the values lie close together."""
COMOMENT = Fold(_comoments, 3, degree=2)
"""The sum of the products of `x` and `y`, each less its mean."""


@no_alloc_kernel
def may_overflow(values: Floats) -> bool:
    """Find whether a finite value is so large that a sum of squares could overflow."""
    huge = False
    for place in range(len(values)):
        huge |= (abs(values[place]) > _HUGE) & (abs(values[place]) < np.inf)
    return huge
