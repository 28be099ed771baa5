"""Feature columns as kernels read them: in place, by their addresses."""

from collections.abc import Callable
from itertools import product

import numpy as np
import polars as pl

from tidyverbs.core.arrays import pointers
from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.threads import in_blocks, in_parallel
from tidyverbs.networks.kernels import tiles

_TASK = 2**17
"""Values that a thread copies at a time."""


class FeatureColumns:
    """The columns of a frame, or the lines of an array.

    They are read as Float64, unless they are a frame's and all Float32.
    """

    def __init__(self, columns: pl.DataFrame | Floats) -> None:
        self._owner: object
        if isinstance(columns, pl.DataFrame):
            self._owner = found = pointers(columns, keep_float32=True)
            self.addresses, self.itemsize = found.addresses, found.itemsize
            self.rows = found.rows
        else:
            self._owner = lines = np.ascontiguousarray(columns, float)
            self.rows, self.itemsize = lines.shape[1], lines.itemsize
            steps = np.arange(len(lines)) * self.rows * self.itemsize
            self.addresses = readonly(lines.ctypes.data + steps)

    def __len__(self) -> int:
        return len(self.addresses)

    def __reduce__(self) -> tuple[type["FeatureColumns"], tuple[Floats]]:
        return FeatureColumns, (self.gather(),)  # addresses hold in one process only

    def scaled(self, scales: Floats) -> tiles.Source:
        """Give the columns to a kernel, with a line of centres and one of factors."""
        return tiles.Source(self.addresses, self.itemsize, scales)

    def gather(self, rows: Ints | None = None, out: Floats | None = None) -> Floats:
        """Copy some rows, or all, to an array of columns x rows."""
        chosen = np.arange(self.rows) if rows is None else rows
        return self._gather(self.addresses, chosen, out)

    def in_groups(
        self, summarise: Callable[[Floats], Floats], columns: Ints, rows: Ints
    ) -> Floats:
        """Copy some columns, a few at a time, and stack their summaries."""

        def of_group(start: int, stop: int) -> Floats:
            return summarise(self._gather(self.addresses[columns[start:stop]], rows))

        return np.concatenate(in_blocks(of_group, len(columns), _TASK // len(rows) + 1))

    def _gather(self, addresses: Ints, rows: Ints, out: Floats | None = None) -> Floats:
        lines = np.empty((len(addresses), len(rows))) if out is None else out
        addresses, rows = readonly(addresses), readonly(rows)
        width = _TASK // len(rows) + 1

        def copy(task: tuple[int, int]) -> None:
            part, start = slice(task[0], task[0] + width), task[1]
            chosen = rows[start : start + _TASK]
            tiles.gather(addresses[part], self.itemsize, chosen, start, lines[part])

        tasks = product(range(0, len(lines), width), range(0, len(rows), _TASK))
        in_parallel(copy, list(tasks))
        return lines
