"""Learn RCE prototypes: a radius for each training row."""

import math

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Frame
from tidyverbs.rce.engine.radii import add_prototypes


def with_lambda_radii(
    train: Frame,
    features: Columns,
    *,
    label: Columns,
    lambda_max: float = math.inf,
    epsilon: float = 0.0,
    prefix: str = "",
) -> Frame:
    """Make each row a prototype, whose footprint reaches the nearest other class.

    Adds `lambda`, the footprint's radius, and `prototype`, a struct of the features and
    then the label. Distances are Euclidean, so put the features on one scale first.

    Parameters
    ----------
    features
        Numbers, none of them missing or infinite.
    label
        The class: text, numbers, dates or any other plain type, never missing.
    lambda_max
        The largest radius. It is needed if there is only one class.
    epsilon
        A margin taken off each distance. A radius is never below 0, and a footprint of
        radius 0 covers nothing.
    prefix
        Goes before the new columns' names. Later verbs read the plain names.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> train.pipe(tv.with_lambda_radii, "x", label="state")["lambda"].to_list()
    [4.0, 3.0, 3.0, 4.0]
    """
    check = FrameChecks("with_lambda_radii", train, "train")
    return add_prototypes(check, train, features, label, lambda_max, epsilon, prefix)
