"""Window statistics as monoids, for the methods in `sliding`.

A statistic is three functions and the state of no rows:

- `term(x, y, x0, y0)` is the state of one row, given its values and the pivot's.
- `merge(a, b)` is the state of two sets of rows together.
- `finish(state, count, x0, own)` is the result for a row whose value is `own`.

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


@inlined
def _value(x: Number, y: Number, x0: Number, y0: Number) -> State:
    return (x,)


@inlined
def _shifted(x: Number, y: Number, x0: Number, y0: Number) -> State:
    return (x - x0,)


@inlined
def _squares(x: Number, y: Number, x0: Number, y0: Number) -> State:
    return x - x0, (x - x0) * (x - x0)


@inlined
def _products(x: Number, y: Number, x0: Number, y0: Number) -> State:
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
def _greatest(a: State, b: State) -> State:
    return (simd.max_or_nan(a[0], b[0]),)


@inlined
def _total(state: State, count: float, x0: Number, own: Number) -> Number:
    return state[0]


@inlined
def _mean(state: State, count: float, x0: Number, own: Number) -> Number:
    return state[0] / count


@inlined
def _centre(state: State, count: float, x0: Number, own: Number) -> Number:
    return x0 + state[0] * (1 / count)


@inlined
def _deviation(state: State, count: float, x0: Number, own: Number) -> Number:
    return (own - x0) - state[0] * (1 / count)


@inlined
def _std(state: State, count: float, x0: Number, own: Number) -> Number:
    centred = state[1] * count - state[0] * state[0]
    return simd.sqrt(centred * (1 / (count * max(count - 1, 1.0))))


@inlined
def _comoment(state: State, count: float, x0: Number, own: Number) -> Number:
    return state[2] - state[0] * state[1] * (1 / count)


@no_alloc_kernel
def _sums(data: Operands, on: Windows) -> bool:
    return method_for(on)(_value, _add, _total, (0.0,), data, on)


@no_alloc_kernel
def _means(data: Operands, on: Windows) -> bool:
    return method_for(on)(_value, _add, _mean, (0.0,), data, on)


@no_alloc_kernel
def _minima(data: Operands, on: Windows) -> bool:
    return method_for(on)(_value, _least, _total, (np.inf,), data, on)


@no_alloc_kernel
def _maxima(data: Operands, on: Windows) -> bool:
    return method_for(on)(_value, _greatest, _total, (-np.inf,), data, on)


@no_alloc_kernel
def _centres(data: Operands, on: Windows) -> bool:
    return method_for(on)(_shifted, _add, _centre, (0.0,), data, on)


@no_alloc_kernel
def _deviations(data: Operands, on: Windows) -> bool:
    return method_for(on)(_shifted, _add, _deviation, (0.0,), data, on)


@no_alloc_kernel
def _stds(data: Operands, on: Windows) -> bool:
    return method_for(on)(_squares, _add_pairs, _std, (0.0, 0.0), data, on)


@no_alloc_kernel
def _comoments(data: Operands, on: Windows) -> bool:
    return method_for(on)(_products, _add_triples, _comoment, (0.0, 0.0, 0.0), data, on)


SUM, MEAN = Fold(_sums, 1), Fold(_means, 1)
MIN, MAX = Fold(_minima, 1), Fold(_maxima, 1)
STD = Fold(_stds, 2)
"""The standard deviation of `x`, which divides by `count - 1`."""
CENTRE = Fold(_centres, 1)
"""The mean of `x`, right to its last bit where the values lie close together."""
DEVIATION = Fold(_deviations, 1)
"""The row's own value less the mean of `x`, without the rounding of that mean."""
COMOMENT = Fold(_comoments, 3)
"""The sum of the products of `x` and `y`, each less its mean."""


@no_alloc_kernel
def may_overflow(values: Floats) -> bool:
    """Find whether a finite value is so large that a sum of squares could overflow."""
    huge = False
    for place in range(len(values)):
        huge |= (abs(values[place]) > _HUGE) & (abs(values[place]) < np.inf)
    return huge
