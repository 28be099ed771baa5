"""Feature columns as kernels read them: in place, by their addresses."""

from collections.abc import Callable
from itertools import product

import numpy as np
import polars as pl

from tidyverbs.core.arrays import pointers
from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.threads import in_blocks, in_parallel
from tidyverbs.networks.kernels import tiles
from tidyverbs.networks.kernels.gemm import Lines

_TASK = 2**17
"""Values that a thread copies at a time."""

_ALL = slice(None)


class FeatureColumns:
    """The columns of a frame, or the lines of an array.

    They are read as Float64, unless they are all Float32.
    """

    def __init__(self, columns: pl.DataFrame | Lines) -> None:
        self._owner: object
        if isinstance(columns, pl.DataFrame):
            self._owner = found = pointers(columns, keep_float32=True)
            self.addresses, self.itemsize = found.addresses, found.itemsize
            self.rows = found.rows
        else:
            dtype = np.float32 if columns.dtype == np.float32 else np.float64
            self._owner = lines = np.ascontiguousarray(columns, dtype)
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

    def gather(self, rows: Ints | None = None) -> Floats:
        """Copy some rows, or all, to a new array of columns x rows."""
        chosen = np.arange(self.rows) if rows is None else rows
        self.copy(chosen, lines := np.empty((len(self), len(chosen))))
        return lines

    def in_groups(
        self, summarise: Callable[[Floats], Floats], columns: Ints, rows: Ints
    ) -> Floats:
        """Copy some columns, a few at a time, and stack their summaries."""

        def of_group(start: int, stop: int) -> Floats:
            lines = np.empty((stop - start, len(rows)))
            self.copy(rows, lines, columns[start:stop])
            return summarise(lines)

        return np.concatenate(in_blocks(of_group, len(columns), _TASK // len(rows) + 1))

    def copy(self, rows: Ints, out: Lines, columns: Ints | slice = _ALL) -> None:
        """Copy some rows of some columns to the start of the lines of `out`."""
        addresses, rows = readonly(self.addresses[columns]), readonly(rows)
        width = _TASK // len(rows) + 1

        def of_task(task: tuple[int, int]) -> None:
            part, start = slice(task[0], task[0] + width), task[1]
            chosen = rows[start : start + _TASK]
            tiles.gather(addresses[part], self.itemsize, chosen, start, out[part])

        tasks = product(range(0, len(out), width), range(0, len(rows), _TASK))
        in_parallel(of_task, list(tasks))
