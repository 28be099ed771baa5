from typing import NamedTuple

import numpy as np

from tidyverbs.core.kernels.jit import fragment, no_alloc_kernel
from tidyverbs.core.kernels.references import by_reference


class Scaling(NamedTuple):
    enabled: bool
    factor: float
    values: np.ndarray


@fragment
def _scale(scaling, i):
    scaling.values[i] *= scaling.factor if scaling.enabled else 1


@no_alloc_kernel
def _scale_all(scaling):
    for i in range(len(scaling.values)):
        _scale(by_reference(scaling), i)


def test_a_fragment_reads_each_kind_of_field_through_a_reference():
    for dtype in (np.float64, np.float32):
        values = np.arange(3, dtype=dtype)
        _scale_all(Scaling(True, 2.5, values))
        _scale_all(Scaling(False, 9.0, values))
        assert values.tolist() == [0, 2.5, 5]
