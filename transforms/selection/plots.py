"""Pictures of a search, and of where its features lie."""

import re
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
import polars as pl

from tidyverbs.core.arrays import matrix
from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import AnyFrame, Frame, collected, read
from tidyverbs.core.plots import GREY, color, figure, plain
from tidyverbs.selection.engine.coefficients import INTERCEPT
from tidyverbs.selection.subsets import (
    best_features,
    checked_search,
    frequencies,
    ranked,
    require_name_lists,
)

MAX_CURVES = 30
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def plot_search(search: AnyFrame) -> go.Figure:
    """Plot each chain's objective over its steps, with the subset's size beneath.

    A star marks the best subset. The objective's axis is logarithmic if it can be.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> search = tv.load_gasoline().pipe(
    ...     tv.anneal_features,
    ...     cs.ends_with("00 nm"),
    ...     target="octane",
    ...     model=LinearRegression(),
    ...     chains=2,
    ... )
    >>> [trace.name for trace in search.pipe(tv.plot_search).data if trace.showlegend]
    ['chain 0', 'chain 1', 'best']
    """
    check = checked_search("plot_search", search)
    check.made_by("anneal_features", ["chain", "step"])
    rows = collected(search)
    best = ranked(check, rows).head(1)
    picture = figure(x="step", y="objective").update_layout(
        xaxis_anchor="y2",
        yaxis={
            "domain": [0.36, 1],
            "type": "log" if (rows["objective"] > 0).all() else "linear",
        },
        yaxis2={"domain": [0, 0.3], "title": "features", "rangemode": "tozero"},
    )

    def draw(name: str, part: pl.DataFrame, **style: object) -> None:
        for column, axis in (("objective", "y"), ("n_features", "y2")):
            picture.add_scatter(
                x=part["step"].to_numpy(),
                y=part[column].to_numpy(),
                yaxis=axis,
                name=name,
                legendgroup=name,
                showlegend=axis == "y",
                **style,
            )

    chains = rows.sort("chain", "step").partition_by("chain")
    for index, chain in enumerate(chains):
        line = {"color": color(index), "width": 1.2}
        draw(f"chain {plain(chain['chain'][0])}", chain, mode="lines", line=line)
    names = ["<br>".join(map(plain, subset[:20])) for subset in best["features"]]
    star = {"symbol": "star", "size": 14, "color": "black"}
    draw("best", best, mode="markers", marker=star, text=names)
    return picture


def plot_selection(
    frame: Frame, search: AnyFrame, *, features: Columns | None = None
) -> go.Figure:
    """Draw some of the frame's rows as spectra, and mark the chosen features.

    If the features' names differ only in a number, as "900 nm" and "902 nm" do, that
    number is the horizontal axis.

    Parameters
    ----------
    search
        A search, whose best subset is marked. Or an ensemble, an assessment or the
        result of `selection_frequency`, for bars of how often each feature was chosen.
    features
        The spectrum. By default, the numeric columns that are named like the chosen
        ones, or else all numeric columns.

    Examples
    --------
    >>> frequency = pl.DataFrame({"feature": ["1224 nm"], "frequency": [0.8]})
    >>> picture = tv.load_gasoline().pipe(tv.plot_selection, frequency)
    >>> picture.layout.xaxis.title.text, picture.data[-1].x
    ('nm', (1224.0,))
    """
    check = FrameChecks("plot_selection", frame)
    names = check.numeric("features", features, optional=features is None)
    shares, is_search = _shares(check.verb, search)
    check.numeric("search", list(shares), optional=True)
    names = names or _named_like(check, list(shares))
    if strays := shares.keys() - set(names):
        raise check.error(f'"{min(strays)}" was chosen, but is not in `features`.')
    places, unit = _axis(names)

    data = read(check.guarded(frame), names)
    stride = -(-len(data[names[0]]) // MAX_CURVES) or 1
    curves = matrix({name: data[name][::stride] for name in names}, names)
    order = np.argsort(places) if unit is not None else np.arange(len(names))
    x = np.array(places)[order]
    picture = figure(x=unit or "").update_layout(
        showlegend=False,
        xaxis_type="category" if unit is None else "linear",
        yaxis2={
            "overlaying": "y",
            "side": "right",
            "range": [0, 1],
            "tickmode": "auto",
            "showgrid": False,
            "visible": not is_search,
            "title": "share of searches",
        },
    )
    # One trace, with a gap after each row, draws far quicker than a trace for each.
    picture.add_scatter(
        x=np.tile(np.append(x, x[-1]), len(curves)),
        y=np.column_stack([curves[:, order], np.full(len(curves), np.nan)]).ravel(),
        mode="lines",
        line={"color": GREY, "width": 0.7},
        hoverinfo="skip",
    )
    place_of = dict(zip(names, places, strict=True))
    gap = 1.0 if unit is None else np.diff(x).min(initial=x[-1] - x[0]) or 1.0
    chosen = np.isin(names, list(shares))[order]
    lone = len(names) > 30 and bool((chosen[1:] & chosen[:-1]).sum() < len(shares) / 3)
    return picture.add_bar(
        x=[place_of[name] for name in shares],
        y=list(shares.values()),
        yaxis="y2",
        width=gap * (1.0 if len(names) > 30 else 0.3),
        # A lone bar needs an outline to be seen. Those of a band would pile up.
        marker={"color": color(1), "line": {"color": color(1), "width": int(lone)}},
        opacity=0.7 if lone else 0.3,
        hovertext=[plain(name) for name in shares],
        hoverinfo="text" if is_search else "text+y",
    )


def _shares(verb: str, search: AnyFrame) -> tuple[dict[str, float], bool]:
    """Give the height of each chosen feature's bar, and say if `search` is a search."""
    check = FrameChecks(verb, search, "search")
    if "objective" in check.schema:
        return dict.fromkeys(best_features(verb, search), 1.0), True
    rows = collected(search)
    if "term" in check.schema:
        check.made_by("anneal_ensemble", ["frequency"])
        check.numeric("search", "frequency")
        rows = (
            rows.filter(pl.col("term") != INTERCEPT, pl.col("frequency") > 0)
            .group_by(feature=pl.col("term").cast(pl.String), maintain_order=True)
            .agg(pl.col("frequency").mean())
        )
    elif "frequency" in check.schema:
        check.made_by("selection_frequency", ["feature"])
        check.numeric("search", "frequency")
    else:
        require_name_lists(check, "anneal_features")
        rows = frequencies(rows["features"])
    return dict(rows.select("feature", "frequency").iter_rows()), False


def _pattern(name: str) -> tuple[str, ...]:
    return tuple(_NUMBER.split(name))


def _named_like(check: FrameChecks, chosen: Sequence[str]) -> list[str]:
    schema = check.schema
    names = [name for name in schema if schema[name].is_numeric() or name in chosen]
    patterns = set(map(_pattern, chosen))
    if len(patterns) == 1 and len(_pattern(chosen[0])) == 2:
        names = [name for name in names if _pattern(name) in patterns]
    return check.numeric("features", names)


def _axis(names: Sequence[str]) -> tuple[list[float] | list[str], str | None]:
    """Give each feature's place, and the unit if the places are numbers."""
    if len(set(map(_pattern, names))) == 1 and len(_pattern(names[0])) == 2:
        numbers = [float(_NUMBER.findall(name)[0]) for name in names]
        return numbers, " ".join(_pattern(names[0])).strip(" _")
    return [plain(name) for name in names], None
