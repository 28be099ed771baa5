"""Student's t: p-values and confidence intervals."""

import numpy as np
from scipy.special import stdtr, stdtrit

from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.threads import in_blocks


def two_sided(t: Floats, df: Ints) -> Floats:
    """Give the p-values of t statistics."""
    p = np.empty(len(t))
    in_blocks(lambda a, b: stdtr(df[a:b], -abs(t[a:b]), out=p[a:b]), len(t), 2**16)
    return 2 * p


def critical_values(confidence: float, df: Ints) -> Floats:
    """Give the standard errors on each side of a confidence interval."""
    distinct, places = np.unique(df, return_inverse=True)  # the quantile is slow
    values: Floats = -stdtrit(distinct, (1 - confidence) / 2)[places]
    return values
