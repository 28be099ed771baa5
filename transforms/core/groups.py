"""Factorise the keys of `by=` into group numbers, and list each group's rows."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.kernels import counting_sort
from tidyverbs.core.kernels.arrays import Codes, Flags, Ints, readonly
from tidyverbs.core.kernels.factorize import NO_NULLS, Factorizer, Words, recode
from tidyverbs.core.threads import in_blocks, in_parallel, thread_count

_BLOCK = 1 << 17
_ROUND = 16 * _BLOCK
_INLINE_BYTES = 12
_WITH_VIEWS = pl.CompatLevel.newest()
_ONE_WORD = (
    *(pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64),
    *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
)


class Groups(NamedTuple):
    """Groups, numbered from 0 in the order in which they first appear."""

    ids: Codes
    """Each row's group."""
    firsts: Ints
    """Each group's first row: gather the key columns here to label a summary."""


def group_ids(keys: Sequence[pl.Series]) -> Groups:
    """Number the distinct combinations of one or more keys. Null is a value too."""
    return functools.reduce(_crossed, (_of_key(key.alias("")) for key in keys))


def rows_by_group(groups: Groups) -> tuple[Ints, Ints]:
    """Give `rows` and `starts`: group g is `rows[starts[g]:starts[g + 1]]`."""
    ids, count = groups.ids, len(groups.firsts)
    parts = _parts(len(ids), least=4 * count)
    cursors = np.zeros((len(parts), count), np.int64)
    _in_rounds(lambda p, block: counting_sort.count(ids[block], cursors[p]), parts)
    rows, starts = np.empty(len(ids), np.int64), np.empty(count + 1, np.int64)
    counting_sort.prefix_sum(cursors, starts)
    _in_rounds(
        lambda p, block: counting_sort.scatter(
            ids[block], block.start, cursors[p], rows
        ),
        parts,
    )
    return readonly(rows), readonly(starts)


def _of_key(key: pl.Series) -> Groups:
    if key.dtype == pl.String:
        with contextlib.suppress(_NotInlineError):
            return _numbered(len(key), lambda rows: _text_words(key[rows]))
    elif not isinstance(key.dtype, _ONE_WORD):
        key = key.to_physical()
    if isinstance(key.dtype, _ONE_WORD):
        return _numbered(len(key), lambda rows: _integer_words(key[rows]))

    # A longer key is numbered by its hash, and then every row is checked.
    groups = _numbered(len(key), lambda rows: _integer_words(key[rows].hash()))
    distinct = key.gather(groups.firsts).rechunk()

    def matches(start: int, stop: int) -> bool:
        return key[start:stop].equals(distinct.gather(groups.ids[start:stop]))

    if all(in_blocks(matches, len(key), _BLOCK)):
        return groups
    first_rows = pl.col("index").first().over("key")
    return _of_key(key.to_frame("key").with_row_index().select(first_rows).to_series())


def _crossed(left: Groups, right: Groups) -> Groups:
    def pairs(rows: slice) -> tuple[Words, Flags]:
        words = np.stack([left.ids[rows], right.ids[rows]], axis=1).view(np.uint64)
        return words, NO_NULLS

    return _numbered(len(left.ids), pairs)


class _NotInlineError(Exception):
    """Some text is not held within an Arrow string view."""


def _text_words(text: pl.Series) -> tuple[Words, Flags]:
    """Arrow keeps short text, with its length and zero padding, in a 16-byte view."""
    array = text.rechunk().to_arrow(compat_level=_WITH_VIEWS)
    if array.type != "string_view":  # any other layout would be misread
        raise _NotInlineError
    _, views, *overflow = array.buffers()
    words = np.frombuffer(views, np.uint64).reshape(-1, 2)[array.offset :][: len(text)]
    if overflow and words.view(np.uint32)[:, 0].max() > _INLINE_BYTES:
        raise _NotInlineError
    return words, _nulls(text)


def _integer_words(key: pl.Series) -> tuple[Words, Flags]:
    values = (key.fill_null(strategy="zero") if key.has_nulls() else key).to_numpy()
    return values.astype(np.int64, copy=False).view(np.uint64)[:, None], _nulls(key)


def _nulls(key: pl.Series) -> Flags:
    return readonly(key.is_null().to_numpy()) if key.has_nulls() else NO_NULLS


def _numbered(count: int, words: Callable[[slice], tuple[Words, Flags]]) -> Groups:
    """Number a part of the rows on each thread, then merge the parts in order."""
    ids, parts = np.empty(count, np.int32), _parts(count)
    tables = [Factorizer() for _ in parts]
    _in_rounds(
        lambda p, block: tables[p].add(*words(block), block.start, ids[block]),
        parts,
    )
    whole, *later = tables
    for part, table in zip(parts[1:], later, strict=True):
        _renumber(ids[part], whole.merge(table))
    return Groups(readonly(ids), readonly(whole.firsts.copy()))


def _renumber(ids: Codes, numbers: Codes) -> None:
    in_blocks(lambda a, b: recode(ids[a:b], numbers), len(ids), 4 * _BLOCK)


def _parts(rows: int, least: int = 0) -> list[slice]:
    """Cut rows into a part for each thread, of at least `least` rows and a block."""
    count = max(1, min(thread_count(), rows // max(least, _BLOCK)))
    cuts = [rows * part // count for part in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def _in_rounds(work: Callable[[int, slice], None], parts: list[slice]) -> None:
    """Do `work(part's number, block)` on each part's blocks in turn, a thread a part.

    The threads meet after every few blocks, so that Ctrl-C waits for none for long.
    """

    def advance(done: int, number: int) -> None:
        first = parts[number].start + done
        stop = min(first + _ROUND, parts[number].stop)
        for start in range(first, stop, _BLOCK):
            work(number, slice(start, min(start + _BLOCK, stop)))

    for done in range(0, max(part.stop - part.start for part in parts), _ROUND):
        in_parallel(functools.partial(advance, done), range(len(parts)))
