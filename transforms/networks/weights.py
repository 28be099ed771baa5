"""Make a network's weights from a list of numbers."""

import contextlib
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.networks.engine.network import Network
from tidyverbs.networks.engine.spec import layer_sizes, limited_count
from tidyverbs.networks.engine.weights_table import to_frame


def network_weights(
    layers: Sequence[int],
    values: ArrayLike,
    *,
    features: Sequence[str] | None = None,
    classes: Sequence[object] | pl.Series | None = None,
) -> pl.DataFrame:
    """Make a weights frame for `feed_forward` from a flat list of numbers.

    Parameters
    ----------
    layers
        The number of inputs, of units in each hidden layer, and of outputs. A single
        output is the log-odds of the second of two classes.
    values
        For each layer in turn: the weights from its first input to all its units,
        those from its second input, and so on; then the units' biases.
    features
        The inputs' names. Without them, `feed_forward` takes features by position.
    classes
        The outputs' labels. By default 0, 1, 2, ...

    Examples
    --------
    >>> weights = tv.network_weights((3, 4, 2), np.arange(1, 27) / 100)
    >>> weights.filter(layer=2, input=0)["estimate"].to_list()
    [0.17, 0.18]
    """
    check = Checks("network_weights")
    sizes = layer_sizes(check, "layers", layers)
    if len(sizes) < 2:
        raise check.error("`layers` must give at least the inputs and the outputs.")
    count = limited_count(check, sizes)

    flat = _numbers(check, values)
    if len(flat) != count:
        raise check.error(
            f"`values` must hold {count:,} weights and biases for layers "
            f"{tuple(sizes)}, not {len(flat):,}."
        )
    if not np.isfinite(flat).all():
        bad = np.isfinite(flat).argmin()
        raise check.error(f"`values` must be finite, but value {bad} is {flat[bad]}.")

    network, names = Network(sizes, flat), None
    if features is not None:
        given = _distinct(check, "features", features, sizes[0])
        names = [check.text("features", name) for name in given]
    outputs = network.classes
    labels = range(outputs) if classes is None else classes
    return to_frame(network, names, _distinct(check, "classes", labels, outputs))


def _numbers(check: Checks, values: ArrayLike) -> Floats:
    with contextlib.suppress(ValueError):  # lists of unequal lengths
        flat = np.asarray(values)
        if flat.dtype.kind in "iuf" and flat.ndim == 1:
            return flat.astype(np.float64)
    raise check.type_error("`values` must be a flat sequence of numbers.")


def _distinct(check: Checks, arg: str, values: object, count: int) -> pl.Series:
    if isinstance(values, str) or not isinstance(
        values, Sequence | pl.Series | np.ndarray
    ):
        raise check.type_error(f"`{arg}` must be a list, not {values!r}.")
    try:
        series = pl.Series(values).alias("")
    except TypeError:
        raise check.type_error(f"`{arg}` must be all of one type.") from None
    if series.dtype == pl.Object:
        raise check.type_error(f"`{arg}` cannot hold Python objects.")
    if not len(series) == series.drop_nulls().n_unique() == count:
        raise check.error(f"`{arg}` must hold {count:,} different values.")
    return series
