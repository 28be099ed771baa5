import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression

import tidyverbs as tv
from tests.selection.tables import ABCD, small

SPECTRA = pl.DataFrame(
    {"y": [9, 9], "10 nm": [1, 2], "9.5 nm": [3, 4], "12 nm": [5, 6]}
)
FOLDS = pl.DataFrame({"features": [["10 nm"], ["10 nm", "12 nm"]]})


def test_a_spectrum_is_drawn_over_its_wavelengths_without_the_target():
    for chosen in (FOLDS, FOLDS.pipe(tv.selection_frequency)):
        curves, bars = SPECTRA.pipe(tv.plot_selection, chosen).data
        assert curves.x[:3].tolist() == [9.5, 10, 12]
        np.testing.assert_equal(curves.y, [3, 1, 5, np.nan, 4, 2, 6, np.nan])
        assert (bars.x, bars.y) == ((10, 12), (1, 0.5))


def test_a_chosen_feature_must_be_among_those_drawn():
    with pytest.raises(ValueError, match='"12 nm" was chosen'):
        SPECTRA.pipe(tv.plot_selection, FOLDS, features=["10 nm"])


def test_both_plots_mark_the_best_subset_and_keep_its_names_as_text():
    frame = small().rename({"c": "<b>c</b>"})
    names = frame.columns[: len(ABCD)]
    search = frame.pipe(tv.anneal_features, names, target="y", model=LinearRegression())
    assert tv.plot_search(search).data[-1].text == ("&lt;b&gt;c&lt;/b&gt;<br>d",)
    assert tv.plot_selection(frame, search).data[-1].x == ("&lt;b&gt;c&lt;/b&gt;", "d")


def test_an_ensemble_is_drawn_as_its_frequencies():
    ensemble = pl.DataFrame(
        {"term": ["(Intercept)", "10 nm", "9.5 nm"], "frequency": [1.0, 0.25, 0.0]}
    )
    bars = SPECTRA.pipe(tv.plot_selection, ensemble).data[-1]
    assert (bars.x, bars.y) == ((10,), (0.25,))


def test_the_spectra_show_through_a_band():
    gasoline = tv.load_gasoline()
    band = pl.DataFrame({"features": [gasoline.columns[100:160]]})
    bars = gasoline.pipe(tv.plot_selection, band).data[-1]
    assert bars.opacity <= 0.3
    assert bars.marker.line.width == 0
