"""Complete and quasi-complete separation: the terms at fault, and the warning."""

import numpy as np

from tidyverbs.core.checks import quoted
from tidyverbs.core.kernels.arrays import Flags
from tidyverbs.networks.engine.dataset import Dataset
from tidyverbs.networks.engine.fit import Fit

_MAX_NAMED = 30


def lone_separators(dataset: Dataset, *, complete: bool) -> Flags:
    """Flag each feature with a value that has some classes below it, the rest above.

    Unless the separation must be `complete`, rows of any class may be at that value.
    """
    lows, highs = dataset.class_ranges()
    order = np.lexsort((highs, lows))
    lows, highs = (np.take_along_axis(ends, order, 1) for ends in (lows, highs))
    if complete:  # every class apart from the next
        return np.asarray((highs[:, :-1] < lows[:, 1:]).all(axis=1))
    below = np.maximum.accumulate(highs, axis=1)
    varies = lows[:, 0] < below[:, -1]
    return np.asarray(varies & (below[:, :-1] <= lows[:, 1:]).any(axis=1))


def separating_terms(
    names: list[str], dataset: Dataset, fit: Fit, infinite: Flags
) -> list[str]:
    """Name the terms with `infinite` estimates, the largest standardised one first.

    A term that alone tells every class apart leaves all estimates undetermined, and is
    then the one to name.
    """
    if infinite.sum() > 1 and (lone := lone_separators(dataset, complete=True)).any():
        infinite = lone
    order = np.argsort(-np.abs(fit.network.layers[0][:-1]).max(axis=1), kind="stable")
    return [names[index] for index in order if infinite[index]]


def separation_message(terms: list[str], penalty: str | None) -> str:
    """Say what is wrong with the plain estimates, and what was given in their place."""
    method = "Firth's penalised likelihood"
    if penalty != "firth":
        method = f"a ridge penalty of `{penalty}` on standardised features"
    return (
        f"the classes are separated by {quoted(terms, _MAX_NAMED)}: some rows are "
        "predicted perfectly, so maximum likelihood gives no finite estimates. These "
        f"use {method} instead. To choose the penalty yourself, pass `l2=`."
    )
