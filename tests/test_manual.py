"""How the manual draws what its examples give."""

import polars as pl

from docs.examples_hook import as_html, evaluate


def test_a_block_gives_its_last_expression_and_keeps_its_names():
    names = {}
    assert evaluate("x = 2", names, "page") is None
    assert evaluate("y = x + 1\n(\n    x\n    * y\n)", names, "page") == 6


def test_a_table_shows_its_start_and_keeps_text_as_text():
    frame = pl.DataFrame({"<b>": ["<script>"] * 100, "x": 1 / 3})
    drawn = as_html(frame)
    assert "<script>" not in drawn
    assert "<b>" not in drawn
    assert drawn.count("0.3333") == 6
    assert "100 rows" in drawn
