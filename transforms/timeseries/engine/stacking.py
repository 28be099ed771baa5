"""Stack a wide frame's short columns into one, so that each is just more series.

A pass over one column costs as much as some 50,000 rows before it does any work.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tidyverbs.core.arrays import float_frame
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Ints, readonly
from tidyverbs.core.ordering import Order
from tidyverbs.timeseries.engine.statistics import ColumnStats

MAX_STACKED_ROWS = 50_000


def stacked(data: Data, analyses: Sequence[ColumnStats]) -> tuple[ColumnStats, Data]:
    """Give one analysis, and its columns, for several that differ only in theirs."""
    first = analyses[0]
    weights = None if first.weights is None else "weights"
    whole = replace(first, column="values", weights=weights)
    roles = zip(*(analysis.inputs for analysis in analyses), strict=True)
    stacks = (
        pl.concat(float_frame(data, names).get_columns(), rechunk=False).alias("")
        for names in roles
    )
    return whole, dict(zip(whole.inputs, stacks, strict=True))


def repeated(order: Order, times: int, *, timed: bool) -> Order:
    """Order the rows of so many stacked columns, with their times if `timed`."""
    count = int(order.starts[-1])

    def shifted(places: Ints) -> Ints:
        return readonly((count * np.arange(times)[:, None] + places).ravel())

    return Order(
        np.append(shifted(order.starts[:-1]), times * count),
        None if order.rows is None else shifted(order.rows),
        readonly(np.tile(order.times, times * timed)),
    )


def unstacked(results: Sequence[pl.Series], count: int) -> list[pl.Series]:
    """Cut stacked results into columns of `count` rows. The results vary fastest."""
    starts = range(0, len(results[0]), count)
    return [result.slice(start, count) for start in starts for result in results]
