"""Learn RCE prototypes: a radius for each training row."""

import math
from typing import Literal

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Frame
from tidyverbs.rce.engine.radii import RadiusSpec
from tidyverbs.rce.engine.spec import PrototypeSpec


def with_lambda_radii(
    train: Frame,
    features: Columns,
    *,
    label: Columns,
    lambda_max: float | Literal["auto"] = math.inf,
    epsilon: float = 0.0,
    enemies: int = 1,
    scale: bool = False,
    prefix: str = "",
) -> Frame:
    """Make each row a prototype, whose footprint reaches the nearest other class.

    Adds `lambda`, the footprint's radius, and `prototype`, a struct of the features and
    then the label. Distances are Euclidean, so features in unlike units need `scale`.

    Parameters
    ----------
    features
        Numbers, none of them missing or infinite.
    label
        The class: text, numbers, dates or any other plain type, never missing.
    lambda_max
        The largest radius. It is needed if there is only one class. "auto" is the
        distance within which 95% of the distinct rows have `enemies` neighbours.
    epsilon
        A margin taken off each distance. A radius is never below 0, and a footprint of
        radius 0 covers nothing.
    enemies
        The radius reaches the k-th nearest row of another class. Above 1, a wrong
        label does less harm; classify with `rule="soft"` then.
    scale
        Measure each feature, and so `lambda`, in standard deviations. The prototypes
        carry the scales, and new rows keep their own units.
    prefix
        Goes before the new columns' names. Later verbs read the plain names.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> train.pipe(tv.with_lambda_radii, "x", label="state")["lambda"].to_list()
    [4.0, 3.0, 3.0, 4.0]
    """
    check = FrameChecks("with_lambda_radii", train, "train")
    radii = RadiusSpec(check, lambda_max, epsilon, enemies, scale)
    columns = PrototypeSpec(check, features, label, prefix, scaled=radii.scale)
    return columns.add_to(train, radii.learn)
