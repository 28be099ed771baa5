"""Pictures of footprints, of each class's region, and of error against coverage."""

from functools import partial
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl
from numpy.typing import NDArray
from plotly.colors import hex_to_rgb

from tidyverbs.core.arrays import matrix
from tidyverbs.core.checks import Columns, FrameChecks, quoted
from tidyverbs.core.frames import AnyFrame, col, collected, read
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.core.plots import GREY, color, figure, plain, scene_text
from tidyverbs.rce.engine.index import hits_names
from tidyverbs.rce.engine.prototypes import read_prototypes
from tidyverbs.rce.engine.truth import truth_and_answer

MAX_ROWS = 5_000_000
MAX_FOOTPRINTS = 20_000
MAX_CLASSES = 100
MAX_STEPS = 2_000
_SOFT_SHADES = 100


def plot_regions(
    classified: AnyFrame, features: Columns, *, prefix: str = ""
) -> go.Figure:
    """Draw classified rows in their class's colour, darker where it has more hits.

    Ambiguous rows are grey, and unknown ones are left out. A whole grid in two features
    is drawn as an image; three features give a view that can be turned.

    Parameters
    ----------
    classified
        The result of `rce_classify`, usually on a `feature_grid`.
    features
        Two or three axes.
    prefix
        The one that `rce_classify` was given.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 4], "y": [0, 3], "state": ["ok", "bad"]})
    >>> prototypes = train.pipe(tv.with_lambda_radii, ["x", "y"], label="state")
    >>> grid = train.pipe(tv.feature_grid, ["x", "y"]).pipe(tv.rce_classify, prototypes)
    >>> [trace.name for trace in grid.pipe(tv.plot_regions, ["x", "y"]).data]
    ['bad', 'ok', 'ambiguous']
    """
    check = FrameChecks("plot_regions", classified, "classified")
    prefix = check.text("prefix", prefix)
    answer, status = f"{prefix}rce_class", f"{prefix}rce_status"
    check.made_by("rce_classify", [answer, status])
    named = features if isinstance(features, list | tuple) else [features]
    own = {name for name in named if isinstance(name, str)}  # such as "hits_per_game"
    counts = [
        n for n in check.schema if n.startswith(f"{prefix}hits_") and n not in own
    ]
    margin = [n for n in [f"{prefix}rce_margin"] if n not in own]
    names = check.numeric(
        "features", features, taken={"rce_classify": [answer, *margin, *counts]}
    )
    if len(names) not in (2, 3):
        raise check.error(f"`features` must be two or three, not {quoted(names)}.")
    data = read(check.guarded(classified.lazy()), [*names, *counts, answer, status])
    classes = data[answer].drop_nulls().unique().sort()
    if len(data[answer]) > MAX_ROWS or len(classes) > MAX_CLASSES:
        raise check.error(
            f"it draws at most {MAX_ROWS:,} rows and {MAX_CLASSES} classes, not "
            f"{len(data[answer]):,} and {len(classes):,}. Filter or sample the rows."
        )
    columns = [prefix + name for name in hits_names(classes)]
    check.made_by("rce_classify", columns)
    check.numeric("classified", columns, taken={"features": names}, optional=True)

    layers = []
    for code, column in enumerate(columns):
        won = data[answer].eq_missing(classes[code : code + 1]).to_numpy()
        hits = data[column].fill_null(0).to_numpy() * won
        # A class that wins no row keeps its colour, so that plots match each other.
        layers.append((classes[code], color(counts.index(column)), hits))
    if any(hits.dtype.kind == "f" for *_, hits in layers):
        unit = max(hits.max() for *_, hits in layers) / _SOFT_SHADES or 1
        layers = [(label, hue, np.ceil(hits / unit)) for label, hue, hits in layers]
    undecided = data[status].cast(pl.String).eq_missing("ambiguous").to_numpy()
    layers.append(("ambiguous", GREY, undecided.astype(np.int32)))

    points, picture = matrix(data, names), _canvas(names)
    grid = _as_grid(points)
    most = max(int(hits.max(initial=1)) for *_, hits in layers)
    draw = partial(_image, grid) if grid else partial(_dots, points)
    for label, hue, hits in layers:
        if hits.any():
            trace = draw(hits.astype(np.min_scalar_type(most)), hue, most)
            picture.add_trace(trace.update(name=plain(label), showlegend=True))
    return picture


def plot_footprints(prototypes: AnyFrame) -> go.Figure:
    """Draw each prototype and its footprint: a circle, or in three features a sphere.

    The axes are in the features' own units, where a scaled footprint is an ellipse.

    Parameters
    ----------
    prototypes
        The result of `with_lambda_radii` or `tune_prototypes`, on up to three features.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 4], "y": [0, 3], "state": ["ok", "bad"]})
    >>> prototypes = train.pipe(tv.with_lambda_radii, ["x", "y"], label="state")
    >>> prototypes.pipe(tv.plot_footprints).layout.xaxis.title.text
    'x'
    """
    check = FrameChecks("plot_footprints", prototypes, "prototypes")
    found = read_prototypes(check.verb, prototypes)
    features, classes, centres, radii, codes, settings, _ = found
    if len(features) > 3:
        raise check.error(
            f"`prototypes` has {len(features):,} features, and only three can be "
            "drawn. Learn the radii on fewer."
        )
    if len(radii) > MAX_FOOTPRINTS or len(classes) > MAX_CLASSES:
        raise check.error(
            f"it draws at most {MAX_FOOTPRINTS:,} `prototypes` and {MAX_CLASSES} "
            f"classes, not {len(radii):,} and {len(classes):,}. Prune or sample them."
        )
    if len(features) == 1:
        features, centres = [*features, ""], np.pad(centres, [(0, 0), (0, 1)])
    picture, semi_axes = _canvas(features), radii[:, None]
    if settings.scales is None:
        picture.update_layout(yaxis_scaleanchor="x", scene_aspectmode="data")
    else:
        semi_axes = semi_axes * settings.scales
    outline = _circles if len(features) == 2 else _spheres
    for code, label in enumerate(classes):
        mine, hue = codes == code, color(code)
        legend = {"name": plain(label), "legendgroup": str(code)}
        shapes = outline(centres[mine], semi_axes[mine], hue)
        picture.add_trace(shapes.update(legend, hoverinfo="skip", showlegend=False))
        picture.add_trace(_markers(centres[mine], color=hue).update(legend))
    return picture


def plot_coverage(
    classified: AnyFrame, *, truth: Columns, prefix: str = ""
) -> go.Figure:
    """Draw the error on accepted rows against the share of rows that are accepted.

    Rows are accepted from the largest `rce_margin` down, and hovering shows the margin.
    The curve ends at a dot: the coverage and error that `rce_scores` reports. To choose
    a `max_error`, draw held-out rows with prototypes that were tuned without one.

    Parameters
    ----------
    classified
        The result of `rce_classify`, by tuned prototypes or with `rule="soft"`.
    truth
        The true class. Rows that have none are left out.
    prefix
        The one that `rce_classify` was given.

    Examples
    --------
    >>> rows = pl.DataFrame(
    ...     {"y": [1, 2], "rce_class": [1, 1], "rce_margin": [0.9, 0.2]}
    ... )
    >>> rows.pipe(tv.plot_coverage, truth="y").data[0].y.tolist()
    [0.0, 0.5]
    """
    check = FrameChecks("plot_coverage", classified, "classified")
    actual, given = truth_and_answer(check, truth, prefix)
    check.made_by('rce_classify(rule="soft")', [margin := f"{prefix}rce_margin"])
    check.numeric("classified", margin)
    known = collected(
        check.guarded(classified.lazy())
        .filter(actual.is_not_null())
        .select(margin=col(margin).cast(pl.Float64), wrong=actual != given)
    )
    steps = (
        known.drop_nulls()
        .group_by("margin")
        .agg(pl.len(), pl.col("wrong").sum())
        .sort("margin", descending=True)
        .with_columns(pl.col("len", "wrong").cum_sum())
    )
    steps = steps.reverse().gather_every(len(steps) // MAX_STEPS + 1).reverse()
    margins, accepted, wrong = (column.to_numpy() for column in steps)
    x, y = accepted / len(known), wrong / accepted
    picture = figure(x="coverage", y="error on accepted rows")
    picture.add_scatter(x=x, y=y, customdata=margins, mode="lines")
    picture.add_scatter(x=x[-1:], y=y[-1:], customdata=margins[-1:], mode="markers")
    picture.update_traces(
        line_color=color(0),
        marker_size=9,
        showlegend=False,
        hovertemplate="rce_margin \N{GREATER-THAN OR EQUAL TO} %{customdata:.3f}<br>"
        "coverage %{x:.1%}<br>error %{y:.1%}<extra></extra>",
    )
    return picture.update_layout(
        xaxis={"tickformat": ".0%", "range": [0, 1.02]},
        yaxis={"tickformat": ".1~%", "rangemode": "tozero"},
    )


def _canvas(names: list[str]) -> go.Figure:
    picture = figure(x=names[0], y=names[1]).update_layout(legend_itemsizing="constant")
    if len(names) == 3:
        titles = zip(("xaxis", "yaxis", "zaxis"), names, strict=True)
        picture.update_layout(
            scene={axis: {"title": {"text": scene_text(n)}} for axis, n in titles},
            scene_camera_eye={"x": 1.7, "y": -1.7, "z": 0.7},
            scene_camera_center={"z": -0.2},  # or the near corner is cut off
            margin={"l": 0, "r": 0, "t": 10, "b": 0},
        )
    return picture


def _as_grid(points: Floats) -> list[Any]:
    """Give a whole 2-D grid's axes and each row's cell; for other rows, nothing."""
    if points.shape[1] != 2 or not np.isfinite(points).all():
        return []
    (xs, across), (ys, up) = (np.unique(axis, return_inverse=True) for axis in points.T)
    cells = up * len(xs) + across
    whole = len(xs) * len(ys) == len(points) and np.bincount(cells).all()
    return [xs, ys, cells] if whole and min(len(xs), len(ys)) > 1 else []


def _image(grid: list[Any], hits: NDArray[Any], hue: str, most: int) -> go.Heatmap:
    xs, ys, cells = grid
    image = np.empty_like(hits)
    image[cells] = hits
    shades = [(0, _tint(hue, 0)), *_shades(hue, 1 / (most + 1))]
    return go.Heatmap(
        x=xs,
        y=ys,
        z=image.reshape(len(ys), len(xs)),
        zmin=0,
        zmax=most + 1,
        colorscale=shades,
        showscale=False,
        hoverinfo="x+y",
    )


def _dots(points: Floats, hits: NDArray[Any], hue: str, most: int) -> Any:
    shown = hits > 0
    scale = {"cmin": 1, "cmax": most + 1, "colorscale": _shades(hue, 0)}
    return _markers(points[shown], color=hits[shown], **scale)


def _shades(hue: str, start: float) -> list[tuple[float, str]]:
    """Darken quickly at first, since most rows have few hits."""
    stops = (0, 0.55), (start + (1 - start) / 5, 0.0), (1, -0.6)
    return [(max(at, start), _lighter(hue, share)) for at, share in stops]


def _lighter(hue: str, share: float) -> str:
    """Mix in a share of white, or if it is negative, of black."""
    mixed = (c * (1 - abs(share)) + 255 * max(share, 0) for c in hex_to_rgb(hue))
    return "rgb({:.0f},{:.0f},{:.0f})".format(*mixed)


def _tint(hue: str, opacity: float) -> str:
    return "rgba({},{},{},{})".format(*hex_to_rgb(hue), opacity)


def _markers(points: Floats, **marker: Any) -> Any:
    if points.shape[1] == 3:
        return go.Scatter3d(_axes(points), mode="markers", marker={"size": 3, **marker})
    kind = go.Scattergl if len(points) > MAX_FOOTPRINTS else go.Scatter
    return kind(_axes(points), mode="markers", marker={"size": 5, **marker})


def _circles(centres: Floats, radii: Floats, hue: str) -> go.Scatter:
    turn = np.append(np.linspace(0, 2 * np.pi, 49), np.nan)  # NaN lifts the pen
    unit = np.column_stack([np.cos(turn), np.sin(turn)])
    return go.Scatter(
        _axes(_copies(unit, centres, radii)),
        mode="lines",
        line={"color": _tint(hue, 0.6), "width": 1},
        fill="toself",
        fillcolor=_tint(hue, 0.1),
    )


def _spheres(centres: Floats, radii: Floats, hue: str) -> go.Mesh3d:
    rings, steps = 7, 12
    tilt, turn = np.mgrid[0 : np.pi : rings * 1j, 0 : 2 * np.pi : (steps + 1) * 1j]
    rims = np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)
    unit = np.stack(rims, axis=-1).reshape(-1, 3)
    corners = np.arange(len(unit)).reshape(rings, -1)[:-1, :-1].reshape(-1, 1, 1)
    faces = corners + np.array([[0, 1, steps + 1], [1, steps + 2, steps + 1]])
    i, j, k = np.add.outer(np.arange(len(radii)) * len(unit), faces).reshape(-1, 3).T
    vertices = _axes(_copies(unit, centres, radii))
    return go.Mesh3d(vertices, i=i, j=j, k=k, color=hue, opacity=0.15)


def _copies(unit: Floats, centres: Floats, radii: Floats) -> Floats:
    return (centres[:, None] + radii[:, None] * unit).reshape(-1, unit.shape[1])


def _axes(points: Floats) -> dict[str, NDArray[Any]]:
    return {
        axis: _compact(column) for axis, column in zip("xyz", points.T, strict=False)
    }


def _compact(values: Floats) -> NDArray[Any]:
    """Halve a figure's size where no eye, even zoomed in, could tell."""
    with np.errstate(over="ignore", invalid="ignore"):
        singles = values.astype(np.float32)
        unseen = (np.fmax.reduce(values) - np.fmin.reduce(values)) * 1e-6
        return values if (np.abs(singles - values) > unseen).any() else singles
