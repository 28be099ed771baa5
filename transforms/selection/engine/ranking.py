"""Which subset is best: the lowest objective, and among ties the smallest."""

import numpy as np

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.selection.kernels.ties import ROUNDING


def best_of_each_size(sizes: Floats, objectives: Floats) -> Ints:
    """Give the row of each size's lowest objective, the best of them first."""
    rows = np.argsort(objectives, kind="stable")
    rows = rows[np.sort(np.unique(sizes[rows], return_index=True)[1])]
    rising = objectives[rows]
    tied = np.isclose(rising[1:], rising[:-1], rtol=ROUNDING, atol=0)
    ranks = np.cumsum([0, *~tied])[: len(rows)]
    return rows[np.lexsort([sizes[rows], ranks])]
