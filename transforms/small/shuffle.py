"""The Fisher-Yates shuffle."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.checks import FrameChecks, Inputs
from tidyverbs.core.frames import Frame, collected, match_laziness, read
from tidyverbs.core.groups import group_ids, rows_by_group
from tidyverbs.core.kernels.arrays import Ints, readonly
from tidyverbs.core.progress import Progress
from tidyverbs.small.kernels.fisher_yates import Rows, swap
from tidyverbs.small.kernels.lehmer import PERIOD
from tidyverbs.small.lehmer import LehmerRng

Draw: TypeAlias = Callable[[int], Ints]
"""Gives so many random integers of 31 bits. Only those below `PERIOD` are used."""

# The period over the golden ratio, and prime to it: stretches of the sequence that
# start this far apart stay as far from each other as any can.
_STRIDE = 1_327_217_887


def shuffle_rows(
    frame: Frame, *, seed: int | LehmerRng | None = None, by: Inputs | None = None
) -> Frame:
    """Put the rows in a random order, with no bias towards any.

    A lazy frame is collected at the call, since Polars may give its rows in another
    order each time. So the result's head and its tail never share a row.

    Parameters
    ----------
    seed
        An integer that seeds NumPy's default generator, or None for a fresh order.
        A `LehmerRng` is drawn from instead, and moves on, so that its next shuffle
        differs. Its 31 bits cannot reach every order of more than 12 rows.
    by
        Rows trade places only within these groups.

    Examples
    --------
    >>> cards = pl.DataFrame({"suit": list("SSSHHH"), "rank": [1, 2, 3, 1, 2, 3]})
    >>> cards.pipe(tv.shuffle_rows, seed=tv.LehmerRng(1), by="suit")["rank"].to_list()
    [2, 1, 3, 1, 2, 3]
    """
    check = FrameChecks("shuffle_rows", frame)
    keys = check.keys("by", by)
    if not isinstance(seed, LehmerRng | None):
        seed = check.integer("seed", seed, 0)
    whole = collected(frame)
    if whole.height > PERIOD:
        raise check.error(f"`frame` may have at most {PERIOD:,} rows.")
    if not keys:
        order = np.arange(whole.height, dtype=np.uint32)
        _shuffle(order, np.array([0, whole.height]), _source(seed))
    else:
        rows, starts = rows_by_group(group_ids(list(read(whole, keys).values())))
        moved, order = rows.astype(np.uint32), np.empty(len(rows), np.uint32)
        _shuffle(moved, starts, _source(seed))
        order[rows] = moved
    # Gathering across chunks costs several times what joining them does.
    return match_laziness(frame, whole.rechunk()[pl.Series(order)])


def _source(seed: int | LehmerRng | None) -> Draw:
    if isinstance(seed, LehmerRng):
        lehmer = LehmerRng(seed.jump(_STRIDE), burn_in=0)
        return lambda count: lehmer.integers(0, PERIOD, count)
    rng = np.random.default_rng(seed)
    # NumPy draws whole words several times faster than integers below a bound.
    return lambda count: rng.integers(2**32, size=count) >> 1


def _shuffle(rows: Rows, starts: Ints, draw: Draw) -> None:
    """Shuffle each `rows[starts[g]:starts[g + 1]]` in place."""
    done = 0
    with Progress("shuffle_rows", len(rows)) as progress:
        while done < len(rows):
            draws = draw(min(len(rows) - done, 2**16))
            ends = starts[np.searchsorted(starts, done, side="right") :]
            before, done = done, swap(rows, readonly(ends), done, draws)
            progress.advance(done - before)
