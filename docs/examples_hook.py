"""Run each `python` block of a page, and draw its last value under it.

A frame becomes a table and a figure a plot. A page's blocks share one namespace and an
empty folder.
"""

import ast
import contextlib
import html
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import plotly.graph_objects as go
import polars as pl
from plotly.offline import get_plotlyjs

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS_JAVA = "spark"
SHOWN_ROWS, SHOWN_COLUMNS = 12, 12


def on_page_markdown(markdown: str, *, page: Any, **_: object) -> str:
    if page.file.name == NEEDS_JAVA:
        return markdown
    names: dict[str, Any] = {}
    drawn: list[str] = []

    def with_result(block: re.Match[str]) -> str:
        value = evaluate(block[1], names, page.file.src_uri)
        if value is None:
            return block[0]
        drawn.append(as_html(value))
        return f"{block[0]}\n\n<!-- result {len(drawn) - 1} -->\n"

    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        markdown = BLOCK.sub(with_result, markdown)
    page.meta["results"] = drawn
    return markdown


def on_page_content(content: str, *, page: Any, **_: object) -> str:
    """Put the results in last, so that no cell of a table is read as Markdown."""
    drawn = page.meta.get("results", [])
    content = re.sub(r"<!-- result (\d+) -->", lambda at: drawn[int(at[1])], content)
    script = '<script src="plotly.min.js"></script>' * ("Plotly.newPlot" in content)
    return script + content


def on_post_build(*, config: Any, **_: object) -> None:
    Path(config.site_dir, "plotly.min.js").write_text(get_plotlyjs(), "utf-8")


def evaluate(code: str, names: dict[str, Any], source: str) -> object:
    """Run code as a notebook runs a cell, and give the value of a last expression."""
    tree = ast.parse(code, source)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, source, "exec"), names)
    if not isinstance(last, ast.Expr):
        return None
    return eval(compile(ast.Expression(last.value), source, "eval"), names)


def as_html(value: object) -> str:
    if isinstance(value, go.Figure):
        plot = value.to_html(
            include_plotlyjs=False,
            full_html=False,
            default_height="440px",
            # Plotly's share button would upload the picture's data.
            config={"displayModeBar": False, "responsive": True},
        )
        return f'<figure class="plot">{plot}</figure>'
    if isinstance(value, pl.DataFrame):
        return _table(value)
    return f'<pre class="output"><code>{html.escape(repr(value))}</code></pre>'


def _table(frame: pl.DataFrame) -> str:
    shown = frame if frame.height <= SHOWN_ROWS else frame.head(SHOWN_ROWS // 2)
    shown = shown[:, :SHOWN_COLUMNS]
    sides = ["right" if dtype.is_numeric() else "left" for dtype in shown.dtypes]

    def row(tag: str, cells: Any) -> str:
        parts = (
            f'<{tag} style="text-align: {side}">{html.escape(_text(cell))}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row("td", cells) for cells in shown.rows())
    size = f"{frame.height:,} rows, {frame.width:,} columns"
    return (
        f'<div class="output"><table><thead>{row("th", shown.columns)}</thead>'
        f"<tbody>{body}</tbody></table>"
        + f"<p>The start of {size}.</p>" * (shown.shape != frame.shape)
        + "</div>"
    )


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e12 else f"{cell:.4g}"
    if isinstance(cell, dict):
        return "{" + _text(list(cell.values()))[1:-1] + "}"
    if isinstance(cell, list):
        return "[" + ", ".join([*map(_text, cell[:4]), *["…"] * (len(cell) > 4)]) + "]"
    return "null" if cell is None else str(cell)
