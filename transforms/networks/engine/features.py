"""Feature columns as kernels read them: in place, by their addresses."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.kernels.pointers import ColumnPointers
from tidyverbs.core.threads import in_parallel
from tidyverbs.networks.kernels import tiles

_TASK = 2**18
"""Values that a thread copies at a time."""


class FeatureColumns(ColumnPointers):
    """Columns of one length."""

    def __init__(self, columns: Iterable[Floats]) -> None:
        self.columns = list(columns)
        if (
            isinstance(columns, np.ndarray)
            and columns.flags.carray
            and columns.dtype == float
        ):
            # Asking NumPy for each line's address takes longer than a small batch.
            super().__init__(self.columns[:1], columns.shape[1])
            steps = np.arange(len(columns)) * columns.shape[1] * 8
            self.addresses = readonly(self.addresses[0] + steps)
        else:
            super().__init__(self.columns, len(self.columns[0]))

    def __reduce__(self) -> tuple[type["FeatureColumns"], tuple[list[Floats]]]:
        return FeatureColumns, (self.columns,)  # addresses hold in one process only

    def gather(self, rows: Ints, out: Floats | None = None) -> Floats:
        """Copy some rows to an array of columns x rows."""
        lines = np.empty((len(self.addresses), len(rows))) if out is None else out
        rows, width = readonly(rows), _TASK // len(rows) + 1

        def copy(task: tuple[int, int]) -> None:
            part, start = slice(task[0], task[0] + width), task[1]
            chosen = rows[start : start + _TASK]
            tiles.gather(self.addresses[part], chosen, start, lines[part])

        tasks = product(range(0, len(lines), width), range(0, len(rows), _TASK))
        in_parallel(copy, list(tasks))
        return lines
