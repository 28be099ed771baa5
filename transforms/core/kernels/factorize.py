"""Factorisation: an open-addressing hash table numbers keys as it first meets them."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Codes, Flags, Ints, readonly
from tidyverbs.core.kernels.jit import kernel

Words: TypeAlias = NDArray[np.uint64]
"""Keys as rows of one or two 64-bit words. Equal keys have equal words."""

NO_NULLS: Flags = readonly(np.empty(0, np.bool_))

# No key has these words: a single word is stored twice, and text of length 0 is all 0.
_NULL = (np.uint64(0), np.uint64(1))
_MIXERS = (np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93))
_SLOTS_PER_KEY = 4
_MAX_ROWS = 1 << 20  # in one call of the kernel, so that Ctrl-C is answered


class _Table(NamedTuple):
    slots: Codes
    """A key's number plus one, or 0 if the slot is free."""
    keys: Words
    firsts: Ints

    @classmethod
    def empty(cls, keys: int) -> "_Table":
        slots = np.zeros(keys * _SLOTS_PER_KEY, np.int32)
        return cls(slots, np.empty(keys * 2, np.uint64), np.empty(keys, np.int64))


class Factorizer:
    """The distinct keys met so far, and the row at which each was first met."""

    def __init__(self) -> None:
        self._table, self._count = _Table.empty(1 << 10), 0

    @property
    def firsts(self) -> Ints:
        """Each key's first row."""
        return self._table.firsts[: self._count]

    def add(self, words: Words, nulls: Flags, first_row: int, ids: Codes) -> None:
        """Write to `ids` the numbers of these keys, whose rows start at `first_row`."""
        flat, width, row = readonly(words).reshape(-1), words.shape[1], 0
        while row < len(ids):
            if self._count == len(self._table.firsts):
                self._grow()
            some = ids[: row + _MAX_ROWS]
            row, self._count = _number(
                flat, width, nulls, row, first_row, some, self._table, self._count
            )

    def merge(self, other: "Factorizer") -> Codes:
        """Add the keys of later rows, and give the number here of each of them."""
        known, ids = self._count, np.empty(other._count, np.int32)
        self.add(other._table.keys.reshape(-1, 2)[: other._count], NO_NULLS, 0, ids)
        self.firsts[known:] = other.firsts[self.firsts[known:]]
        return ids

    def _grow(self) -> None:
        _, keys, firsts = self._table
        size = len(firsts) * (8 if len(firsts) < 1 << 18 else 2)
        self._table, self._count = _Table.empty(size), 0
        self.add(keys.reshape(-1, 2), NO_NULLS, 0, np.empty(len(firsts), np.int32))
        self.firsts[:] = firsts


@kernel
def recode(ids: Codes, numbers: Codes) -> None:
    """Do `ids[:] = numbers[ids]`."""
    for row in range(len(ids)):
        ids[row] = numbers[np.uint32(ids[row])]


@kernel
def _number(
    words: Words,
    width: int,
    nulls: Flags,
    start: int,
    first_row: int,
    ids: Codes,
    table: _Table,
    count: int,
) -> tuple[int, int]:
    """Number rows until they end or the table fills; give that row and the count.

    Indices are unsigned, which spares numba's test for a negative one.
    """
    slots, keys, firsts = table
    one, half, mask = np.uint64(1), np.uint64(32), np.uint64(len(slots) - 1)
    found, step = -1, 1
    for row in range(start, len(ids)):
        low = words[np.uint64(row * width)]
        high = words[np.uint64(row * width + width - 1)]
        if len(nulls) and nulls[np.uint64(row)]:
            low, high = _NULL

        # Most frames either repeat a key or go through their keys in turn.
        guess = found + step
        at = np.uint64(2 * guess)
        if guess < count and keys[at] == low and keys[at + one] == high:
            ids[np.uint64(row)] = found = guess
            continue

        mixed, previous = low * _MIXERS[0] + high, found
        slot = (mixed ^ (mixed >> half)) * _MIXERS[1] >> half
        while True:
            found = slots[slot & mask] - 1
            at = np.uint64(2 * found)
            if found < 0 or (keys[at] == low and keys[at + one] == high):
                break
            slot += one
        if found < 0:
            if count == len(firsts):
                return row, count
            keys[2 * count], keys[2 * count + 1] = low, high
            firsts[count], found = first_row + row, count
            count += 1
            slots[slot & mask] = count
        ids[np.uint64(row)], step = found, int(found != previous)
    return len(ids), count
