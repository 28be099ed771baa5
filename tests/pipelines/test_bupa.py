"""The BUPA analysis against R, whose results in `bupa/` write 3 for no class."""

from pathlib import Path

import plotly
import polars as pl
import pytest

import tidyverbs as tv
from tidyverbs.pipelines import bupa


@pytest.fixture(scope="module")
def analysis():
    return bupa.analyse()


def from_r(name):
    return pl.read_csv(Path(__file__).parent / "bupa" / f"rce_{name}.csv")


@pytest.mark.parametrize("axes", [2, 3])
def test_all_144_radii_are_rs_to_the_last_bit_but_never_negative(analysis, axes):
    ours = analysis.prototypes if axes == 3 else analysis.prototypes_2d
    expected = from_r(f"radii_{axes}d").select("id", pl.col("lambda").clip(0))
    assert ours.select("id", "lambda").rows() == expected.rows()


def test_every_test_row_has_rs_hits_and_classes(analysis):
    classes = pl.col("rce_class", "exclusive_rce_class").fill_null(3)
    ours = analysis.tested.select("id", "hits_1", "hits_2", classes)
    expected = from_r("test_3d").select("id", "hits_1", "hits_2", "vote", "exclusive")
    assert ours.rows() == expected.rows()


@pytest.mark.parametrize("rule", ["vote", "exclusive"])
def test_so_has_every_test_row_in_two_features(analysis, rule):
    expected = from_r("test_2d")
    ours = expected.pipe(tv.rce_classify, analysis.prototypes_2d, rule=rule, prefix="_")
    columns = ours.select("_hits_1", "_hits_2", pl.col("_rce_class").fill_null(3))
    assert columns.rows() == expected.select("hits_1", "hits_2", rule).rows()


def test_the_grids_have_rs_hits(analysis):
    totals = pl.col("hits_1", "hits_2").sum(), (pl.col("rce_status") == "unknown").sum()
    assert analysis.grid_3d.select(*totals).row(0) == (8674, 9548, 111135)
    assert analysis.grid_2d.select(*totals).row(0) == (57771, 37592, 38161)


def test_the_section_agrees_with_every_published_figure_and_stays_small():
    section = bupa.section()
    assert [c.verdict for c in section.comparisons if c.published] == ["equal"] * 6
    assert "no diagnosis" in section.text
    contents = [exhibit.content for exhibit in section.exhibits]
    assert [len(c) for c in contents if isinstance(c, pl.DataFrame)] == [3, 144, 144]
    # Plotly 5 writes arrays as text, where later releases pack them.
    limit = 2_000_000 if plotly.__version__.startswith("5.") else 1_000_000
    assert sum(len(c.to_json()) for c in contents[:3]) < limit
