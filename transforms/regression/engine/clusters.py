"""The sets of rows within which errors may be correlated: clusters, or times."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tidyverbs.core.dates import order_key
from tidyverbs.core.groups import Groups, group_ids, rows_by_group
from tidyverbs.core.kernels.arrays import Flags, Ints, readonly
from tidyverbs.core.ordering import sort_keys
from tidyverbs.regression.engine.design import Design, ModelFrame
from tidyverbs.regression.kernels.scores import Clusters


def single_rows(frame: ModelFrame, used: Flags) -> Clusters:
    """Make each used row a cluster."""
    rows = (
        np.arange(len(used)) if frame.groups is None else rows_by_group(frame.groups)[0]
    )
    rows = rows[used[rows]]
    starts = readonly(np.arange(len(rows) + 1))
    return Clusters(readonly(rows), starts, readonly(frame.group_ids[rows]))


def clusterings(frame: ModelFrame, used: Flags) -> list[Clusters]:
    """Give the clusters of each column of `cluster`, then the intersection of two."""
    keys = [frame.levels_of(name) for name in frame.spec.cluster]
    if len(keys) == 2:
        keys.append(group_ids([pl.Series(key.ids) for key in keys]))
    return [_sorted(frame, used, key, []) for key in keys]


def times(frame: ModelFrame, used: Flags) -> Clusters:
    """Make a cluster of each distinct time, in order."""
    spec = frame.spec
    values = [order_key(spec.check, name, frame.data[name]) for name in spec.order_by]
    return _sorted(frame, used, frame.within_groups(values), values)


def nested_factors(design: Design, used: Flags) -> Flags:
    """Mark each factor that has every level within one cluster: (groups, factors)."""
    frame = design.frame
    nested = np.zeros((frame.group_count, len(frame.spec.factors)), bool)
    for f, factor in enumerate(
        design.fixed_effects.factors if design.fixed_effects else []
    ):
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


def _sorted(
    frame: ModelFrame, used: Flags, key: Groups, order_by: list[pl.Series]
) -> Clusters:
    """Sort the used rows by the key's level, and the levels by group and `order_by`."""
    ids, firsts = key
    levels: Ints = np.arange(len(firsts))
    if not used.all():
        levels = np.flatnonzero(np.bincount(ids[used], minlength=len(firsts)))
    keys = [sort_keys(values.gather(firsts[levels])) for values in order_by[::-1]]
    groups = frame.group_ids[firsts[levels]]
    order = np.lexsort([*keys, groups.astype(np.int64)])
    if not used.all() or (order[1:] < order[:-1]).any():
        places = np.empty(len(firsts), np.int32)
        places[levels[order]] = np.arange(len(order))
        ids = np.where(used, places.take(ids), np.int32(len(order)))
    rows, starts = rows_by_group(
        Groups(readonly(ids), np.empty(len(order) + 1, np.int64))
    )
    return Clusters(rows, starts[:-1], readonly(groups[order]))
