"""An even grid over some features, on which to draw a classifier's regions."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.arrays import floats
from tidyverbs.core.checks import Checks, Columns, FrameChecks, quoted
from tidyverbs.core.frames import Data, Frame, summarise

Range: TypeAlias = tuple[float, float]

MAX_VALUES = 500_000_000


def feature_grid(
    frame: Frame,
    features: Columns,
    *,
    points: int = 50,
    bounds: Range | Mapping[str, Range] | None = None,
) -> Frame:
    """Give every combination of evenly spaced values of the features.

    The first feature varies fastest, as in R's `expand.grid`.

    Parameters
    ----------
    features
        Numbers: one axis each.
    points
        Values on each axis, both ends included.
    bounds
        `(low, high)` for all axes, or a dict of them by feature. By default an axis
        runs from the feature's least finite value to its greatest.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [0, 10], "y": [1, 2]})
    >>> frame.pipe(tv.feature_grid, ["x", "y"], points=2, bounds={"y": (0, 5)})
    shape: (4, 2)
    ┌──────┬─────┐
    │ x    ┆ y   │
    │ ---  ┆ --- │
    │ f64  ┆ f64 │
    ╞══════╪═════╡
    │ 0.0  ┆ 0.0 │
    │ 10.0 ┆ 0.0 │
    │ 0.0  ┆ 5.0 │
    │ 10.0 ┆ 5.0 │
    └──────┴─────┘
    """
    check = FrameChecks("feature_grid", frame)
    names = check.numeric("features", features)
    points = check.integer("points", points, 2)
    if points ** len(names) * len(names) > MAX_VALUES:
        raise check.error(
            f"{points:,} `points` on each of {len(names):,} axes make more than "
            f"{MAX_VALUES:,} values. Pass fewer `points` or `features`."
        )
    given = _given_ranges(check, names, bounds)

    def compute(data: Data) -> pl.DataFrame:
        columns = {}
        for place, name in enumerate(names):
            low, high = given.get(name) or _range_of(check, name, data[name])
            run = np.repeat(np.linspace(low, high, points), points**place)
            columns[name] = np.tile(run, points ** (len(names) - place - 1))
        return pl.DataFrame(columns)

    schema = dict.fromkeys(names, pl.Float64)
    return summarise(check.guarded(frame), names, compute, schema)


def _given_ranges(check: Checks, names: list[str], bounds: object) -> dict[str, Range]:
    if bounds is None:
        return {}
    pairs = bounds if isinstance(bounds, Mapping) else dict.fromkeys(names, bounds)
    if strangers := [name for name in pairs if name not in names]:
        raise check.error(f"`bounds` names {quoted(strangers)}, not among `features`.")
    ranges = {}
    for name, pair in pairs.items():
        if not isinstance(pair, Sequence | np.ndarray) or len(pair) != 2:
            raise check.type_error(
                f"`bounds` must be (low, high) or a dict of such pairs, not {pair!r}."
            )
        low, high = (check.number("bounds", end) for end in pair)
        if low > high:
            raise check.error(f"`bounds` must be (low, high), not {pair!r}.")
        ranges[name] = low, high
    return ranges


def _range_of(check: Checks, name: str, column: pl.Series) -> Range:
    values = floats(column)
    if not len(values := values[np.isfinite(values)]):
        raise check.error(f'"{name}" has no finite value to span. Pass `bounds=`.')
    return values.min(), values.max()
