"""The legs of a tour, in the rows' present order."""

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame, add_columns
from tidyverbs.routes.engine.spec import Distance, RouteSpec


def with_legs(
    frame: Frame,
    coords: Columns,
    *,
    by: Inputs | None = None,
    distance: Distance = "euclidean",
    closed: bool = True,
    name: str | None = None,
) -> Frame:
    """Add `leg`, the distance from each row to the next.

    Its sum is the tour's length. Rows keep their order, and a lazy frame stays lazy.

    Parameters
    ----------
    coords
        One to three columns of coordinates. With a matrix, one column of 0-based
        indices into it, each at most once in a tour.
    by
        Each of these groups is a tour of its own, wherever its rows lie.
    distance
        `"euclidean"`; `"haversine"`, for `[latitude, longitude]` in degrees, giving
        kilometres; a TSPLIB rule (`"EUC_2D"`, `"EUC_3D"`, `"CEIL_2D"`, `"ATT"`,
        `"GEO"`); or a square matrix, in which `[i][j]` is the way from `i` to `j`.
    closed
        Whether the last row leads back to the first. If not, its `leg` is null.
    name
        The new column. By default `leg`, which refreshes a Float64 column of that name.

    Examples
    --------
    >>> stops = pl.DataFrame({"x": [0, 3, 3], "y": [0, 0, 4]})
    >>> stops.pipe(tv.with_legs, ["x", "y"])["leg"].to_list()
    [3.0, 4.0, 5.0]
    """
    spec = RouteSpec(FrameChecks("with_legs", frame), coords, by, distance, closed)
    return add_columns(
        spec.check.guarded(frame),
        spec.inputs,
        lambda data: [spec.legs(data)],
        {spec.leg_name(name): pl.Float64},
    )
