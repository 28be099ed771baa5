"""Single columns, made ready for a fit: their missing rows, levels and ranks."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from tidyverbs.core.frames import Data
from tidyverbs.core.groups import Groups, group_ids
from tidyverbs.core.kernels.arrays import Flags, Floats, readonly
from tidyverbs.core.ordering import arrange, sort_keys
from tidyverbs.core.threads import in_parallel
from tidyverbs.regression.kernels.demean import number_levels
from tidyverbs.regression.kernels.ranks import mean_ranks

_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)


def same_rows(data: Data, names: Sequence[str]) -> list[list[str]]:
    """Sort columns into sets that lack the same rows, and so can share a fit."""
    sets: dict[bytes, list[str]] = {}
    for name in names:
        gaps = missing(data[name]) if len(names) > 1 else None
        key = b"" if gaps is None else np.packbits(gaps).tobytes()
        sets.setdefault(key, []).append(name)
    return list(sets.values())


def complete(data: Data, names: Sequence[str]) -> Flags:
    """Mark the rows that have a value in each of these columns."""
    rows = np.ones(len(data[names[0]]), bool)
    for gaps in in_parallel(missing, [data[name] for name in names]):
        if gaps is not None:
            rows &= ~gaps
    return rows


def missing(series: pl.Series) -> Flags | None:
    """Mark the rows that are null or NaN, if there are any."""
    if series.dtype.is_float() and math.isnan(series.sum()):  # the quickest test
        series = series.fill_nan(None)
    return series.is_null().to_numpy() if series.has_nulls() else None


def level_ids(keys: Sequence[pl.Series]) -> Groups:
    """Do as `group_ids`, but without a hash table for a key that spans few integers."""
    key = keys[0]
    if len(keys) > 1 or key.dtype not in _INTEGERS or key.has_nulls() or key.is_empty():
        return group_ids(keys)
    values = readonly(key.to_numpy().astype(np.int64, copy=False))
    low = int(values.min())
    if (span := int(values.max()) - low + 1) > len(key):
        return group_ids(keys)
    codes, firsts = np.empty(len(key), np.int32), np.empty(span, np.int64)
    count = number_levels(values, low, np.zeros(span, np.int32), codes, firsts)
    return Groups(readonly(codes), readonly(firsts[:count]))


def ranks(series: pl.Series, rows: Flags, groups: Groups | None) -> Floats:
    """Rank some `rows` within each group. Ties share a rank, and other rows get NaN."""
    keys = [] if groups is None else [pl.Series(groups.ids)]
    if partly := not rows.all():
        series, *keys = (column.filter(pl.Series(rows)) for column in (series, *keys))
    order = arrange(len(series), keys, sort_keys(series))
    places = np.flatnonzero(rows)[order.all_rows()] if partly else order.all_rows()
    found = np.full(len(rows), np.nan)
    mean_ranks(readonly(order.starts), order.times, readonly(places), found)
    return readonly(found)
