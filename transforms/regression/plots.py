"""The added-variable plot."""

import numpy as np
import plotly.graph_objects as go

from tidyverbs.core.checks import Columns, FrameChecks, Inputs, quoted
from tidyverbs.core.frames import AnyFrame, read
from tidyverbs.core.kernels.arrays import Floats, Ints
from tidyverbs.core.plots import color, figure
from tidyverbs.regression.engine.design import ModelFrame
from tidyverbs.regression.engine.residuals import Slopes
from tidyverbs.regression.engine.spec import RegressionSpec

MAX_POINTS = 20_000


def plot_partial(
    frame: AnyFrame,
    columns: Columns,
    *,
    on: Inputs = (),
    factors: Inputs = (),
    tolerance: float = 0.0,
) -> go.Figure:
    """Plot what the controls leave of one column against what they leave of another.

    The points' correlation is the partial correlation, and the slope of their line is
    the first column's coefficient in the regression of the second on everything. Both
    come from all complete rows, but at most 20,000 are drawn, the extremes among them.

    Parameters
    ----------
    columns
        Two numeric columns: the horizontal, then the vertical.
    on
        Numeric controls.
    factors
        Categorical controls.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.

    Examples
    --------
    >>> data = pl.DataFrame({"a": [2, 4, 15, 20], "b": [1, 2, 3, 4], "z": [0, 0, 1, 1]})
    >>> data.pipe(tv.plot_partial, ["a", "b"], on="z").layout.title.text
    'r = 0.919, slope = 0.241, n = 4'
    """
    check = FrameChecks("plot_partial", frame)
    spec = RegressionSpec.checked(
        check, "columns", columns, on=on, factors=factors, tolerance=tolerance
    )
    if len(spec.targets) != 2:
        raise check.error(f"`columns` must be two columns, not {quoted(spec.targets)}.")
    design = ModelFrame(spec, read(check.guarded(frame.lazy()), spec.inputs)).design(
        spec.targets
    )
    solution = design.solve()
    if solution.df[0] < 2:
        raise check.error(
            f"{solution.n[0]} complete rows leave no degree of freedom to plot."
        )
    for name, left in zip(spec.targets, solution.left[0, -2:], strict=True):
        if not left:
            raise check.error(f'the controls leave nothing of "{name}" to plot.')

    points = np.array(Slopes.of(solution, len(spec.on)).apply(design.sample))
    x, y = points = points[:, ~np.isnan(points).any(axis=0)]
    slope, r = (x @ y) / (x @ x), np.corrcoef(x, y)[0, 1]
    drawn, ends = points[:, _drawn(x, y)], np.array([x.min(), x.max()])

    controls = [*spec.on, *spec.factors]
    given = ", ".join(controls) if len(controls) < 4 else f"{len(controls)} controls"
    x_title, y_title = (f"{name} | {given or 'its mean'}" for name in spec.targets)
    marker = {"color": color(0), "size": 8 if len(x) < 500 else 3, "opacity": 0.7}
    return (
        figure(x=x_title, y=y_title)
        .add_scatter(x=drawn[0], y=drawn[1], mode="markers", marker=marker, name="rows")
        .add_scatter(
            x=ends, y=slope * ends, mode="lines", line_color=color(1), name="fit"
        )
        .update_layout(
            title_text=f"r = {r:.3f}, slope = {slope:.3g}, n = {len(x):,}",
            showlegend=False,
        )
    )


def _drawn(x: Floats, y: Floats) -> Ints:
    """Choose rows to draw: the farthest out, which sway the line, and a sample."""
    if len(x) <= MAX_POINTS:
        return np.arange(len(x))
    farthest = np.argpartition(np.hypot(x / x.std(), y / y.std()), -100)[-100:]
    sample = np.random.default_rng(0).choice(len(x), MAX_POINTS - 100, replace=False)
    return np.union1d(farthest, sample)
