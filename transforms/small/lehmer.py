"""Lehmer's random numbers, with Park and Miller's multiplier."""

import math
import numbers
import threading
from typing import Any, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import Data, Frame, Types, add_columns, spare_name
from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.threads import in_blocks
from tidyverbs.small.kernels.lehmer import (
    MODULUS,
    MULTIPLIER,
    PERIOD,
    fill_floats,
    fill_integers,
)

# Every generator's state changes under one lock, which leaves them free to be pickled.
_LOCK = threading.Lock()


class LehmerRng:
    """Park and Miller's "minimal standard" generator, with a state of its own.

    Each draw multiplies the state by 16,807, modulo 2**31 - 1. It repeats after
    2**31 - 2 draws, and is for reproducing published numbers, never for secrets.

    Parameters
    ----------
    seed
        From 1 to 2**31 - 2.
    burn_in
        Draws to discard: the first few from a small seed are small.

    Examples
    --------
    >>> rng = tv.LehmerRng(1)
    >>> rng.random(8).round(4)[:4]
    array([0.5373, 0.4679, 0.2872, 0.1783])
    >>> rng.integers(1, 7, 5)
    array([4, 3, 6, 5, 4])
    """

    def __init__(self, seed: int, burn_in: int = 100) -> None:
        self._state = _start(Checks("LehmerRng"), seed, burn_in)

    def __repr__(self) -> str:
        return f"LehmerRng({self._state}, burn_in=0)"

    @property
    def state(self) -> int:
        """The present state, from which `LehmerRng(state, burn_in=0)` carries on."""
        return self._state

    def jump(self, steps: int) -> int:
        """Skip `steps` draws, in O(log steps) time, and give the state before."""
        steps = Checks("LehmerRng.jump").integer("steps", steps, 0)
        with _LOCK:
            left, self._state = self._state, _ahead(self._state, steps)
        return left

    @overload
    def random(self, size: None = None) -> float: ...
    @overload
    def random(self, size: int) -> Floats: ...
    def random(self, size: int | None = None) -> Any:
        """Draw a float between 0 and 1, or an array of `size` of them."""
        return self._draw(Checks("LehmerRng.random"), size, 0.0, 1.0)

    @overload
    def integers(self, low: int, high: int, size: None = None) -> int: ...
    @overload
    def integers(self, low: int, high: int, size: int) -> Ints: ...
    def integers(self, low: int, high: int, size: int | None = None) -> Any:
        """Draw an integer in `[low, high)`, or an array of `size` of them."""
        check = Checks("LehmerRng.integers")
        bounds = _bounds(check, check.integer("low", low), check.integer("high", high))
        return self._draw(check, size, *bounds)

    def _draw(self, check: Checks, size: int | None, low: float, high: float) -> Any:
        count = 1 if size is None else check.integer("size", size, 0, PERIOD)
        values = _values(self.jump(count), count, low, high)
        return values.item() if size is None else values


def with_lehmer(
    frame: Frame,
    *,
    seed: int,
    burn_in: int = 100,
    low: float | None = None,
    high: float | None = None,
    name: str | None = None,
) -> Frame:
    """Add a column of Lehmer's random numbers: row i gets the generator's draw i.

    The generator jumps ahead, so the column is filled in parallel and a lazy frame
    streams.

    Parameters
    ----------
    seed
        From 1 to 2**31 - 2.
    burn_in
        Draws to discard first.
    low, high
        Draw from `[low, high)`: integers if both are integers, and otherwise floats.
        By default, floats between 0 and 1.
    name
        The new column. By default, `lehmer`.

    Examples
    --------
    >>> throws = pl.DataFrame({"player": ["Ann", "Bo", "Cy"]})
    >>> throws.pipe(tv.with_lehmer, seed=1, low=1, high=7)["lehmer"].to_list()
    [4, 3, 2]
    """
    check: FrameChecks = FrameChecks("with_lehmer", frame)
    state = _start(check, seed, burn_in)
    bounds = _bounds(check, low, high)
    dtype = pl.Int64 if isinstance(bounds[0], int) else pl.Float64
    output: Types = {check.new_name(name, "lehmer"): dtype}
    index = spare_name([*check.schema, *output])

    def draws(first: int, count: int) -> pl.Series:
        return pl.Series(_values(_ahead(state, first), count, *bounds))

    if isinstance(frame, pl.DataFrame):
        return add_columns(frame, [], lambda _: [draws(0, frame.height)], output)

    def batch(data: Data) -> list[pl.Series]:
        rows: Any = data[index]
        first, last = rows.min() or 0, rows.max() or 0
        values = draws(first, last - first + 1)
        # Polars may already have applied a later filter, which leaves gaps.
        unbroken = len(values) == len(rows) and rows.is_sorted()
        return [values if unbroken else values.gather(rows - first)]

    numbered = frame.with_row_index(index)
    return add_columns(numbered, [index], batch, output, rowwise=True).drop(index)


def _start(check: Checks, seed: object, burn_in: object) -> int:
    state = check.integer("seed", seed, 1, PERIOD)
    return _ahead(state, check.integer("burn_in", burn_in, 0))


def _ahead(state: int, steps: int) -> int:
    return state * pow(MULTIPLIER, steps, MODULUS) % MODULUS


def _bounds(check: Checks, low: object, high: object) -> tuple[float, float]:
    """Give two Python integers or two floats: their type is that of the draws."""
    if low is None and high is None:
        return 0.0, 1.0
    if low is None or high is None:
        raise check.error("`low` and `high` go together: pass both or neither.")
    whole = isinstance(low, numbers.Integral) and isinstance(high, numbers.Integral)
    if whole:
        start: float = check.integer("low", low, -(2**63))
        stop: float = check.integer("high", high, high=2**63 - 1)
    else:
        start, stop = check.number("low", low), check.number("high", high)
    if stop <= start:
        raise check.error(f"`high` must be above `low`, not {high} against {low}.")
    if whole and stop - start > PERIOD:
        raise check.error(
            f"`low` and `high` span {stop - start:,} integers, but the generator has "
            f"only {PERIOD:,} states, so most could never be drawn."
        )
    if math.isinf(stop - start):
        raise check.error("`low` and `high` are further apart than a float can hold.")
    return start, stop


def _values(state: int, count: int, low: float, high: float) -> NDArray[Any]:
    """Give the `count` draws that follow `state`."""
    whole = isinstance(low, int)
    values: NDArray[Any] = np.empty(count, np.int64 if whole else np.float64)
    fill: Any = fill_integers if whole else fill_floats
    in_blocks(
        lambda start, stop: fill(values[start:stop], _ahead(state, start), low, high),
        count,
        2**18,
    )
    return values
