"""Proposal distributions, from correlations in a sample of the rows."""

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Flags, Floats, Ints
from tidyverbs.core.threads import in_blocks
from tidyverbs.selection.engine.task import Task
from tidyverbs.selection.kernels.moves import NONE

NEIGHBOURS = 24
"""How many correlated units a shift chooses among."""

SAMPLE = 512


def neighbours(x: Floats, edges: Ints, free: Flags) -> Ints:
    """List the free units most correlated with each, among the thousand around it."""
    units = _standardised(x[_sample(len(x))], edges)
    count = min(NEIGHBOURS, len(free) // 3)

    def nearest(first: int, last: int) -> Ints:
        begin = max(0, min(first - 384, len(free) - 1024))
        around = slice(begin, begin + 1024)
        distance = -np.abs(units[:, first:last].T @ units[:, around])
        distance[np.arange(last - first), np.arange(first, last) - begin] = 1.0
        near = np.argpartition(distance, count, axis=1)[:, :count]
        order = np.take_along_axis(distance, near, axis=1).argsort(axis=1)
        near = np.take_along_axis(near, order, axis=1) + begin
        return np.where(free[near], near, NONE)

    return np.concatenate(in_blocks(nearest, len(free), 256))


def draws(task: Task, edges: Ints, free: Flags) -> Ints:
    """List the free units, repeating those most correlated with the target.

    The repeats fall off as 1 / rank, and are about half of the list. The other half
    keeps a chance for the units that help only in company.
    """
    units, rows = np.flatnonzero(free), _sample(len(task.x))
    if task.evaluation.is_function:
        return units
    outputs = task.outputs[rows]
    targets = _standardised(outputs, np.arange(outputs.shape[1] + 1))
    correlations = targets.T @ _standardised(task.x[rows], edges)
    order = np.argsort(-np.square(correlations).sum(axis=0)[units], kind="stable")
    weights = 1 / (np.arange(len(units)) + 10)
    repeats = np.round(len(units) * weights / weights.sum()).astype(np.int64)
    return np.repeat(units[order], 1 + repeats)


def _sample(rows: int) -> slice:
    return slice(None, None, rows // SAMPLE + 1)


def _standardised(x: Floats, edges: Ints) -> NDArray[np.float32]:
    """Sum each unit's columns, and scale so that a product is a correlation."""
    with np.errstate(all="ignore"):
        units = np.add.reduceat(np.nan_to_num(x - x[0]), edges[:-1], axis=1)
        units -= units.mean(axis=0)
        return np.nan_to_num(units / np.linalg.norm(units, axis=0)).astype(np.float32)  # type: ignore[no-any-return]
