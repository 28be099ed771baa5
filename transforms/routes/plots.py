"""A picture of a tour."""

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import AnyFrame, Data, read
from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.plots import COLORS, color, figure, plain, scene_text
from tidyverbs.routes.engine.spec import Distance, RouteSpec
from tidyverbs.routes.engine.tour_rows import TourRows
from tidyverbs.routes.kernels.metric import MATRIX, degrees

WEBGL_STOPS = 20_000
"""Past this many stops, a browser draws SVG too slowly."""
MAX_LEGEND = 20
"""Past this many tours, those of one colour share a trace."""


def plot_tour(
    frame: AnyFrame,
    coords: Columns,
    *,
    by: Inputs | None = None,
    distance: Distance = "euclidean",
    closed: bool = True,
    label: Columns | None = None,
) -> go.Figure:
    """Draw the tour that the rows' order makes, to scale, with its length as the title.

    Parameters
    ----------
    coords, distance, closed
        As in `with_legs`. Latitude runs upwards. Three coordinates give a 3-D view, one
        is drawn against the order of the visits, and a matrix's stops go on a circle.
    by
        Draw a tour for each group, in its own colour. Up to 20 are in the legend.
    label
        A column to show when the pointer rests on a stop.

    Examples
    --------
    >>> stops = pl.DataFrame({"x": [0, 3, 3], "y": [0, 0, 4]})
    >>> stops.pipe(tv.plot_tour, ["x", "y"]).layout.title.text
    '3 stops, length 12'
    """
    check = FrameChecks("plot_tour", frame)
    labels = [] if label is None else [check.column("label", label)]
    words = [name for name in labels if not check.schema[name].is_numeric()]
    taken = {"label": words, "by": check.keys("by", by)}
    spec = RouteSpec(
        check, check.numeric("coords", coords, taken=taken), by, distance, closed
    )
    data = read(check.guarded(frame.lazy()), [*spec.inputs, *labels])
    tours = TourRows(spec, data)
    values = np.column_stack(spec.columns(data, tours.groups))
    points, picture = _canvas(spec, values, tours)
    count, names = len(points), _group_names(spec, data, tours)
    hover = [names[tours.groups.ids].tolist()] if spec.by else []
    hover += [[plain(text) for text in data[name]] for name in labels]
    texts = np.array([*map("<br>".join, zip(*hover, strict=True)), ""])
    points = np.vstack([points, np.full(points.shape[1], np.nan)])  # row -1 is a gap

    flat = go.Scattergl if count > WEBGL_STOPS else go.Scatter
    scatter = go.Scatter3d if points.shape[1] == 3 else flat

    def draw(name: str, rows: Ints, **style: object) -> None:
        axes = dict(zip("xyz", points[rows].T, strict=False))
        text = texts[rows] if hover else None
        picture.add_trace(scatter(name=name, hovertext=text, **axes, **style))

    size = float(np.clip(60 / np.sqrt(count + 1), 1.5, 7))
    routes = np.split(tours.rows, tours.starts[1:-1])
    listed = len(routes) <= MAX_LEGEND
    for first in range(traces := len(routes) if listed else len(COLORS)):
        parts = [
            [route, route[: int(spec.closed)], [-1]] for route in routes[first::traces]
        ]
        draw(
            names[first] if spec.by and count and listed else "tour",
            np.concatenate([rows for part in parts for rows in part])[:-1],
            mode="lines+markers",
            line={"color": color(first), "width": max(size / 4, 0.8)},
            marker={"size": size},
            showlegend=listed,
        )
    for name, at, symbol in (("start", 0, "circle"), ("end", -1, "square"))[
        : 2 - spec.closed
    ]:
        marker = {"size": 11 if listed else 5, "color": "black", "symbol": symbol}
        ends = np.array([route[at] for route in routes if len(route)], np.int64)
        draw(name, ends, mode="markers", marker=marker)

    length = spec.legs(data).sum()
    shown = format(length, ",.0f" if length >= 1e5 else ",.6g") + " km" * spec.on_globe
    several = f"{len(names):,} tours, " * (len(names) > 1)
    return picture.update_layout(title=f"{several}{count:,} stops, length {shown}")


def _group_names(spec: RouteSpec, data: Data, tours: TourRows) -> NDArray[np.str_]:
    keys = [data[name].gather(tours.groups.firsts) for name in spec.by]
    return np.array(
        [", ".join(map(plain, key)) for key in zip(*keys, strict=True)], str
    )


def _canvas(
    spec: RouteSpec, values: Floats, tours: TourRows
) -> tuple[Floats, go.Figure]:
    """Place the stops on the page, and make the axes to suit."""
    names = spec.names
    if spec.rule == MATRIX:
        angles = 2 * np.pi * values[:, 0] / len(spec.matrix)
        picture = figure().update_xaxes(visible=False)
        picture.update_yaxes(visible=False, scaleanchor="x")
        return np.column_stack([np.sin(angles), np.cos(angles)]), picture
    if len(names) == 1:
        visits = tours.rows.argsort() - tours.starts[tours.groups.ids]
        points = np.column_stack([values, visits])
        return points, figure(x=names[0], y="visit")
    if len(names) == 3:
        axes = zip("xyz", names, strict=True)
        scene = {f"{axis}axis": {"title": {"text": scene_text(n)}} for axis, n in axes}
        return values, figure().update_layout(scene=scene, scene_aspectmode="data")
    stretch = 1.0
    if spec.on_globe and len(values):
        latitudes, longitudes = degrees(values, spec.rule).T
        eastwards = longitudes % 360  # keeps together a tour across the date line
        if np.ptp(eastwards) < np.ptp(longitudes) - 1e-9:
            longitudes = eastwards
        values, names = np.column_stack([longitudes, latitudes]), names[::-1]
        stretch = 1 / max(np.cos(np.radians(latitudes.mean())), 0.1)
    picture = figure(x=names[0], y=names[1])
    return values, picture.update_yaxes(scaleanchor="x", scaleratio=stretch)
