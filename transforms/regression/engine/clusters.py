"""The sets of rows within which errors may be correlated: clusters, or times."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.dates import order_key
from tidyverbs.core.groups import Groups, group_ids
from tidyverbs.core.kernels.arrays import Codes, Flags, Ints, readonly
from tidyverbs.core.ordering import sort_keys
from tidyverbs.regression.engine.design import Design, ModelFrame


class Clusters(NamedTuple):
    """Clusters, numbered in the order of their groups and then of time."""

    ids: Codes
    """Each row's cluster, or -1 if the fit leaves the row out."""
    groups: Codes
    """Each cluster's group."""


def single_rows(frame: ModelFrame, used: Flags) -> Clusters:
    """Make each used row a cluster."""
    rows = np.arange(len(used))
    return _numbered(frame, used, Groups(rows.astype(np.int32), rows), [])


def clusterings(frame: ModelFrame, used: Flags) -> list[Clusters]:
    """Give the clusters of each column of `cluster`, then the intersection of two."""
    keys = [frame.levels_of(name) for name in frame.spec.cluster]
    if len(keys) == 2:
        keys.append(group_ids([pl.Series(key.ids) for key in keys]))
    return [_numbered(frame, used, key, []) for key in keys]


def times(frame: ModelFrame, used: Flags) -> Clusters:
    """Make a cluster of each distinct time, in order."""
    spec = frame.spec
    values = [order_key(spec.check, name, frame.data[name]) for name in spec.order_by]
    return _numbered(frame, used, frame.within_groups(values), values)


def nested_factors(design: Design, used: Flags) -> Flags:
    """Mark each factor that has every level within one cluster: (groups, factors)."""
    frame = design.frame
    nested = np.zeros((frame.group_count, len(frame.spec.factors)), bool)
    factors = design.fixed_effects.factors if design.fixed_effects else []
    for f, factor in enumerate(factors):
        if frame.spec.factors[f] in frame.spec.cluster:
            nested[:, f] = True
            continue
        for ids, _ in map(frame.levels_of, frame.spec.cluster):
            strays = used & (ids[factor.heaviest].take(factor.codes) != ids)
            nested[:, f] |= frame.group_sums(strays) == 0
    return nested


def patterns(marks: Flags) -> Iterator[tuple[list[int], Flags]]:
    """Give each set of factors that some groups have marked, with those groups."""
    left = np.ones(len(marks), bool)
    while left.any():
        pattern = marks[left.argmax()]
        groups = (marks == pattern).all(axis=1)
        left &= ~groups
        yield np.flatnonzero(pattern).tolist(), groups


def _numbered(
    frame: ModelFrame, used: Flags, key: Groups, order_by: list[pl.Series]
) -> Clusters:
    """Make a cluster of each of a key's levels that has a used row."""
    ids, firsts = key
    levels: Ints = np.arange(len(firsts))
    if not used.all():
        levels = np.flatnonzero(np.bincount(ids[used], minlength=len(firsts)))
    keys = [sort_keys(values.gather(firsts[levels])) for values in order_by[::-1]]
    groups = frame.group_ids[firsts[levels]]
    if keys or frame.groups is not None:
        order = np.lexsort([*keys, groups.astype(np.int64)])
        levels, groups = levels[order], groups[order]
    elif used.all():
        return Clusters(readonly(ids), readonly(groups))
    places = np.empty(len(firsts), np.int32)
    places[levels] = np.arange(len(levels))
    return Clusters(readonly(np.where(used, places.take(ids), -1)), readonly(groups))
