import numpy as np
import pytest

import tidyverbs as tv
from tidyverbs.pipelines import gasoline
from tidyverbs.pipelines.section import DIFFERS


@pytest.fixture(scope="module")
def analysis():
    return gasoline.analyse()


@pytest.mark.parametrize(
    ("components", "subsets"), [(1, 30), (2, 30), (3, 28), (4, 26), (5, 25)]
)
def test_every_subset_has_rs_errors(components, subsets):
    checked = tv.load_gasoline().pipe(gasoline.beside_r, components)
    assert len(checked) == 2 * subsets
    np.testing.assert_allclose(checked["error"], checked["in_r"], rtol=1e-11)


def test_the_published_subsets_and_the_baseline_have_rs_errors(analysis):
    errors = [
        f["error"][0] for f in (analysis.start, analysis.published, analysis.baseline)
    ]
    expected = [1.3851324601518042, 0.2048171289619544, 0.3813088133021369]
    assert errors == pytest.approx(expected, rel=1e-12)


def test_the_default_search_finds_the_best_subset_known(analysis):
    best = analysis.search.pipe(tv.best_subsets).row(0, named=True)
    assert best["features"] == ["1144 nm", "1224 nm", "1372 nm", "1644 nm"]
    assert best["objective"] == pytest.approx(0.2158, abs=5e-5)


def test_on_unseen_rows_the_ensemble_beats_the_best_subset_and_tuned_pls(analysis):
    promised, delivered, baseline, averaged = (
        gasoline.pooled(analysis.assessment, f"{kind}_error")
        for kind in ("search", "holdout", "all_features", "ensemble")
    )
    assert promised < delivered
    assert averaged < min(delivered, baseline)
    assert baseline < 0.7 * analysis.baseline["error"][0]  # that has two components


def test_the_report_shows_no_figure_that_differs(analysis, monkeypatch):
    monkeypatch.setattr(gasoline, "analyse", lambda: analysis)
    verdicts = [comparison.verdict for comparison in gasoline.section().comparisons]
    assert verdicts.count("comparable") == 5
    assert DIFFERS not in verdicts
