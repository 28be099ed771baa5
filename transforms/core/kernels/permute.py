"""Cache-blocked gather and scatter, between rows and their places in sorted order.

Where series are interleaved, one series' rows lie on as many pages of memory, and the
next series' lie beside them. So the places are cut into runs of about a series each,
and a short stretch of every run is moved while those pages are in the cache.
"""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints, readonly
from tidyverbs.core.kernels.jit import kernel

_STRETCH = 512


def gather(values: Floats | Ints, rows: Ints, run: int, out: Floats | Ints) -> None:
    """Do `out[:] = values[rows]`."""
    _move(
        readonly(values.view(np.int64)), readonly(rows), run, True, out.view(np.int64)
    )


def scatter(values: Floats, rows: Ints, run: int, out: Floats) -> None:
    """Do `out[rows] = values`."""
    _move(
        readonly(values.view(np.int64)), readonly(rows), run, False, out.view(np.int64)
    )


@kernel
def _move(values: Ints, rows: Ints, run: int, gathering: bool, out: Ints) -> None:
    run = max(run, _STRETCH)
    for offset in range(0, min(run, len(rows)), _STRETCH):
        for start in range(0, len(rows), run):
            stop = min(start + min(offset + _STRETCH, run), len(rows))
            for index in range(start + offset, stop):
                place = np.uint64(index)
                if gathering:
                    out[place] = values[np.uint64(rows[place])]
                else:
                    out[np.uint64(rows[place])] = values[place]
