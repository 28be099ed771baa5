"""Exact Fibonacci numbers, by tables and fast doubling.

All rests on the addition formula, which works alike on integers, decimals and columns.
"""

import decimal
import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.core.frames import Data, Frame, add_columns
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_blocks

MAX_TEXT_INDEX = 10**7
MAX_DIGITS = 10**9

Pair: TypeAlias = tuple[Any, Any]
"""F(n - 1) and F(n), which stand for the index n."""

_DIGITS_PER_INDEX = math.log10((1 + math.sqrt(5)) / 2)
_DIGIT_BITS = 10
_BASE = 2**_DIGIT_BITS


def with_fibonacci(
    frame: Frame,
    column: Columns,
    *,
    modulo: int | None = None,
    dtype: pl.DataType | type[pl.DataType] | None = None,
    name: str | None = None,
) -> Frame:
    """Add the Fibonacci number F(n) for each n in `column`, exactly.

    F(0) is 0 and F(1) is 1. A number that its type cannot hold is an error.

    Parameters
    ----------
    column
        Whole numbers from 0 up. A null or NaN gives null.
    modulo
        Give the remainder by this number, up to 2**63, for any n below 2**128.
    dtype
        An integer type, or `pl.String` for all the digits, up to F(10,000,000). By
        default UInt128, which holds up to F(186), or with `modulo` Int64.
    name
        The new column. By default, `fibonacci`.

    Examples
    --------
    >>> frame = pl.DataFrame({"n": [10, 100]})
    >>> frame.pipe(tv.with_fibonacci, "n")["fibonacci"].to_list()
    [55, 354224848179261915075]
    >>> frame.pipe(tv.with_fibonacci, "n", modulo=1000)["fibonacci"].to_list()
    [55, 75]
    """
    check = FrameChecks("with_fibonacci", frame)
    source = check.numeric_column("column", column)
    kind = _kind(check, dtype or (pl.UInt128 if modulo is None else pl.Int64))
    if modulo is not None:
        modulo = check.integer("modulo", modulo, 1, 2**63)
        if pl.Series([modulo - 1]).cast(kind, strict=False).has_nulls():
            raise check.error(f"{kind} cannot hold remainders by `modulo` {modulo:,}.")

    def compute(data: Data) -> list[pl.Series]:
        n, top = _indices(check, source, data[source])
        if modulo is not None:
            return [_remainders(n, top, modulo).cast(kind)]
        last = MAX_TEXT_INDEX if kind == pl.String else len(_table(kind)) - 1
        if top > last:
            raise check.error(
                f'`column` "{source}" holds {top:,}, but as {kind} the last number is '
                f"F({last:,}). Pass `modulo=`"
                + ("." if kind == pl.String else ", or `dtype=pl.String` for text.")
            )
        n = n.cast(pl.UInt32, wrap_numerical=True)  # known to be in range
        if kind == pl.String:
            return [_texts(check, n, top)]
        table = _table(kind).to_frame()
        return [_by_blocks(lambda part: table[part].to_series(), n, 2**17)]

    output = {check.new_name(name, "fibonacci"): kind}
    return add_columns(frame, [source], compute, output, rowwise=True)


def _kind(check: Checks, dtype: object) -> pl.DataType:
    if isinstance(dtype, pl.DataType | pl.datatypes.DataTypeClass) and (
        dtype.is_integer() or dtype == pl.String
    ):
        kind: pl.DataType = dtype.base_type()()
        return kind
    raise check.type_error(
        f"`dtype` must be a Polars integer type or pl.String, not {dtype!r}."
    )


def _indices(check: Checks, name: str, values: pl.Series) -> tuple[pl.Series, int]:
    """Give a column as integers, and the largest of them."""
    n = values = values.fill_nan(None) if values.dtype.is_float() else values
    if values.dtype.is_integer():
        wrong = values < 0
    else:
        n = values.cast(pl.UInt128, strict=False)
        wrong = n.cast(values.dtype, strict=False).ne_missing(values)
    if wrong.any():
        raise check.error(
            f"`column` must hold whole numbers from 0 up to 2**128 - 1, but "
            f'"{name}" holds {values.filter(wrong)[0]}.'
        )
    top: Any = n.max() or 0
    return n, top


def _add(left: Pair, right: Pair, modulo: int | pl.Series | None = None) -> Pair:
    """Give the pair for the sum of two pairs' indices."""
    (a, b), (c, d) = left, right
    before, at = a * c + b * d, a * d + b * (c + d)
    return (before, at) if modulo is None else (before % modulo, at % modulo)


def _multiples(step: Pair, count: int, modulo: int | None = None) -> list[Pair]:
    """Give the pairs for 0, 1, ..., `count` times an index."""
    pairs = [(1, 0)]
    for _ in range(count):
        pairs.append(_add(pairs[-1], step, modulo))
    return pairs


@functools.cache
def _table(kind: pl.DataType) -> pl.Series:
    """List every Fibonacci number that an integer type holds."""
    numbers = [at for _, at in _multiples((0, 1), 200) if at < 2**128]
    return pl.Series(numbers, dtype=pl.UInt128).cast(kind, strict=False).drop_nulls()


@functools.lru_cache(maxsize=64)
def _digit_pairs(place: int, modulo: int) -> Pair:
    """Tabulate the pair for each digit in one place of n, and for a carry."""
    step = [s[_BASE] for s in _digit_pairs(place - 1, modulo)] if place else [0, 1]
    before, at = zip(*_multiples((step[0], step[1]), _BASE, modulo), strict=True)
    wide = pl.UInt64 if 3 * modulo**2 < 2**64 else pl.UInt128  # `_add` reaches this
    return pl.Series(before, dtype=wide), pl.Series(at, dtype=wide)


def _remainders(n: pl.Series, top: int, modulo: int) -> pl.Series:
    """Join the pairs for the digits of n: a step for every ten bits."""
    places = range(max(math.ceil(top.bit_length() / _DIGIT_BITS), 1))
    tables = [_digit_pairs(place, modulo) for place in places]
    join = functools.partial(_add, modulo=pl.Series([modulo], dtype=tables[0][0].dtype))
    n = n.cast(pl.UInt64 if top < 2**64 else pl.UInt128)

    def block(rest: pl.Series) -> Any:
        pairs = []
        for before, at in tables:
            digit, rest = (rest & (_BASE - 1)).cast(pl.UInt32), rest // _BASE
            pairs.append((before.gather(digit), at.gather(digit)))
        return functools.reduce(join, pairs)[1]

    return _by_blocks(block, n, 2**15)


def _by_blocks(
    work: Callable[[pl.Series], pl.Series], n: pl.Series, size: int
) -> pl.Series:
    """Do `work` on each block of rows, in parallel."""
    count = max(len(n), 1)
    return pl.concat(
        in_blocks(lambda a, b: work(n[a:b]), count, size, title="with_fibonacci")
    )


def _texts(check: Checks, n: pl.Series, top: int) -> pl.Series:
    """Write out each distinct number, reaching it from the one before."""
    wanted = np.zeros(top + 1, np.bool_)
    wanted[n.drop_nulls().to_numpy()] = True
    distinct = np.flatnonzero(wanted)
    total = int(distinct.sum())
    if total * _DIGITS_PER_INDEX > MAX_DIGITS:
        raise check.error(
            f"the numbers for `column` have about {total * _DIGITS_PER_INDEX:,.0f} "
            f"digits, and the limit is {MAX_DIGITS:,}. Pass fewer rows, or `modulo=`."
        )
    texts, pair, reached, doubled = [], (1, 0), 0, functools.cache(_doubled)
    # Decimals print in linear time, where Python's integers take quadratic time.
    exact = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX)
    with decimal.localcontext(exact), Progress(check.verb, total) as progress:
        for index in distinct.tolist():
            pair, reached = _add(pair, doubled(index - reached)), index
            texts.append(str(pair[1]))
            progress.advance(index)
    positions = np.zeros(top + 1, np.uint32)
    positions[distinct] = np.arange(len(distinct))
    return pl.Series(texts, dtype=pl.String).gather(pl.Series(positions).gather(n))


def _doubled(n: int) -> Pair:
    """Give the pair for n as decimals, by doubling once for each of its bits."""
    pair = decimal.Decimal(1), decimal.Decimal(0)
    for bit in f"{n:b}":
        pair = _add(pair, pair)
        if bit == "1":
            pair = _add(pair, (0, 1))
    return pair
