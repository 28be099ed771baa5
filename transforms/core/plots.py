"""The look that all plots share."""

import html
import re

import plotly.graph_objects as go

COLORS = (
    # Six of Okabe and Ito's colours, which stay distinct under colour blindness
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    # Violet, lime, wine and brown. Black would fade to GREY, which means "undecided".
    *("#7B3FE4", "#B5D916", "#800040", "#5C4A12"),
)
GREY = "#9AA0A6"


def color(index: int) -> str:
    """Give the colour of the series or class at `index`."""
    return COLORS[index % len(COLORS)]


def plain(text: object) -> str:
    """Escape a user's name or label, which Plotly would read as HTML, TeX or `%{x}`."""
    escaped = html.escape(str(text), quote=False)
    return escaped.replace("%", "&#37;").replace("$", "&#36;")


def scene_text(text: object) -> str:
    """As `plain`, for the axis titles of a 3-D scene, which decodes no entities.

    A scene reads only tags, so a "<" that could open one becomes its full-width twin.
    """
    return re.sub(r"<(?=/?[A-Za-z][^<>]*>)", "\N{FULLWIDTH LESS-THAN SIGN}", str(text))


def figure(*, x: object = "", y: object = "") -> go.Figure:
    """Start an empty figure with these axis titles, taken as plain text."""
    return go.Figure(
        layout={
            "template": "plotly_white",
            "colorway": COLORS,
            "margin": {"l": 60, "r": 20, "t": 40, "b": 50},
            "xaxis": {"title": {"text": plain(x)}},
            "yaxis": {"title": {"text": plain(y)}},
        }
    )
