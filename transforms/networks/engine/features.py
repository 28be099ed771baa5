"""Feature columns as kernels read them: where they lie, and scaled on the way."""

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
    """Columns of one length, which kernels see as `(value - center) * factor`."""

    def __init__(
        self,
        columns: Iterable[Floats],
        center: Floats | float = 0.0,
        factor: Floats | float = 1.0,
    ) -> None:
        columns = list(columns)
        super().__init__(columns, len(columns[0]))
        self.scales = np.empty((2, len(columns)))
        self.scales[0], self.scales[1] = center, factor

    def gather(self, rows: Ints, out: Floats | None = None) -> Floats:
        """Copy some rows, unscaled, to an array of columns x rows."""
        lines = np.empty((len(self.addresses), len(rows))) if out is None else out
        rows, width = readonly(rows), _TASK // len(rows) + 1

        def copy(task: tuple[int, int]) -> None:
            part, start = slice(task[0], task[0] + width), task[1]
            chosen = rows[start : start + _TASK]
            tiles.gather(self.addresses[part], chosen, start, lines[part])

        tasks = product(range(0, len(lines), width), range(0, len(rows), _TASK))
        in_parallel(copy, list(tasks))
        return lines
