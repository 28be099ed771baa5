"""A picture of a tour."""

import numpy as np
import plotly.graph_objects as go

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import AnyFrame, read
from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.plots import color, figure, plain, scene_text
from tidyverbs.routes.engine.spec import Distance, RouteSpec
from tidyverbs.routes.kernels.metric import MATRIX, degrees

WEBGL_STOPS = 20_000
"""Past this many stops, a browser draws SVG too slowly."""


def plot_tour(
    frame: AnyFrame,
    coords: Columns,
    *,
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
    coords = check.numeric("coords", coords, taken={"label": words})
    spec = RouteSpec(check, coords, distance, closed)
    data = read(check.guarded(frame), [*spec.names, *labels])
    points, picture = _canvas(spec, np.column_stack(spec.columns(data)))
    count = len(points)
    texts = np.array([plain(text) for name in labels for text in data[name]])

    flat = go.Scattergl if count > WEBGL_STOPS else go.Scatter
    scatter = go.Scatter3d if points.shape[1] == 3 else flat
    visits = np.arange(count)

    def draw(name: str, rows: Ints, **style: object) -> None:
        axes = dict(zip("xyz", points[rows].T, strict=False))
        text = texts[rows] if labels else None
        picture.add_trace(scatter(name=name, hovertext=text, **axes, **style))

    size = float(np.clip(60 / np.sqrt(count + 1), 1.5, 7))
    line = {"color": color(0), "width": max(size / 4, 0.8)}
    route = np.append(visits, visits[:1]) if spec.closed else visits
    draw("tour", route, mode="lines+markers", line=line, marker={"size": size})
    draw("start", visits[:1], mode="markers", marker={"size": 11, "color": color(2)})
    if not spec.closed:
        draw("end", visits[-1:], mode="markers", marker={"size": 11, "color": color(1)})

    length = spec.legs(data).sum()
    shown = format(length, ",.0f" if length >= 1e5 else ",.6g") + " km" * spec.on_globe
    return picture.update_layout(title=f"{count:,} stops, length {shown}")


def _canvas(spec: RouteSpec, values: Floats) -> tuple[Floats, go.Figure]:
    """Place the stops on the page, and make the axes to suit."""
    names = spec.names
    if spec.rule == MATRIX:
        angles = 2 * np.pi * values[:, 0] / len(spec.matrix)
        picture = figure().update_xaxes(visible=False)
        picture.update_yaxes(visible=False, scaleanchor="x")
        return np.column_stack([np.sin(angles), np.cos(angles)]), picture
    if len(names) == 1:
        points = np.column_stack([values, np.arange(len(values))])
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
