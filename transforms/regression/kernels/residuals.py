"""Residuals from fitted lines, on columns that are read where they lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.kernels.jit import inlined, no_alloc_kernel
from tidyverbs.core.kernels.pointers import floats_at, prefetch

_RUN = 32
"""Rows to read of each column in turn: so few that all stream from memory at once."""


@no_alloc_kernel
def apply_one(columns: Ints, line: Floats, target: int, out: Floats) -> None:
    """Apply one line to all rows."""
    controls = len(line) // 2 - 1
    for start in range(0, len(out), _RUN):
        run, origin, constant = out[start : start + _RUN], line[0], line[1]
        column = _stream(columns[controls + target] + 8 * start)
        for i in range(len(run)):
            run[i] = (column[i] - origin) + constant
        for j in range(controls):
            column = _stream(columns[j] + 8 * start)
            origin, slope = line[2 * j + 2], line[2 * j + 3]
            for i in range(len(run)):
                run[i] += (column[i] - origin) * slope


@inlined
def _stream(address: int) -> Floats:
    """Give the run at an address, and prefetch a later one."""
    for ahead in range(8 * _RUN, 9 * _RUN, 8):
        prefetch(address + 8 * ahead)
    run: Floats = floats_at(address)
    return run


@no_alloc_kernel
def apply_each(
    columns: Ints, ids: Codes, lines: Floats, target: int, out: Floats
) -> None:
    """Apply its own group's line to each row."""
    controls = lines.shape[2] // 2 - 1
    for i in range(len(out)):
        g = np.uint32(ids[i])
        total = floats_at(columns[controls + target])[i] - lines[g, target, 0]
        total += lines[g, target, 1]
        for j in range(controls):
            shifted = floats_at(columns[j])[i] - lines[g, target, 2 * j + 2]
            total += shifted * lines[g, target, 2 * j + 3]
        out[i] = total


@no_alloc_kernel
def scatter(values: NDArray[Any], places: NDArray[np.uint32], to: NDArray[Any]) -> None:
    """Do `to[places] = values`, which is twice as fast as the gather that undoes it."""
    for i in range(len(values)):
        ahead = np.int64(places[min(i + 48, len(values) - 1)])
        prefetch(to.ctypes.data + to.itemsize * ahead)
        to[places[i]] = values[i]
