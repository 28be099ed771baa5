import gc

import numba
import numpy as np

from tidyverbs.core.kernels.pointers import ColumnPointers, floats_at


def test_views_keep_alive_the_copies_that_they_make():
    columns = ColumnPointers([np.arange(2e6)[::-2], np.arange(1_000_000)], 1_000_000)
    gc.collect()
    last = numba.njit(lambda address: floats_at(address)[999_999])
    assert [last(address) for address in columns.addresses] == [1, 999_999]
