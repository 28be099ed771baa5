"""Annealing picks the wavelengths that predict octane, by two-component PLS."""

from importlib.resources import files
from typing import NamedTuple

import polars as pl
import polars.selectors as cs
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold, PredefinedSplit

import tidyverbs as tv
from tidyverbs.pipelines.section import (
    Comparison,
    Exhibit,
    Section,
    comparable,
    equal,
    lower,
    ours_only,
)

PLS = PLSRegression(2, scale=False)
SPECTRUM = cs.ends_with(" nm")
PENALTY = 0.01
OUTER_FOLDS = KFold(5, shuffle=True, random_state=0)

PUBLISHED_START = [
    f"{nm} nm" for nm in (1104, 1134, 1286, 1334, 1440, 1494, 1544, 1682)
]
PUBLISHED_RESULT = [f"{nm} nm" for nm in (1126, 1188, 1238, 1360, 1382, 1536)]
PUBLISHED_START_ERROR = 1.3896
PUBLISHED_NAIVE = 190, 0.24823
PUBLISHED_SPARSE = 6, 0.20047

# From R's pls package: two leave-one-out figures, and the fold of each row behind the
# ten-fold errors in gasoline_in_r.csv.
R_BASELINE = 0.38131
R_PUBLISHED_OBJECTIVE = 0.26482
R_FOLDS = "379190697507878948481156138323250464032253621469279768040551"


class Gasoline(NamedTuple):
    """The frames of the analysis."""

    checked: pl.DataFrame
    """R's errors on 30 random subsets, beside ours."""
    start: pl.DataFrame
    baseline: pl.DataFrame
    published: pl.DataFrame
    naive: pl.DataFrame
    """The first published search, rerun with its settings."""
    sparse: pl.DataFrame
    """The second, five times over, since its result varies much from run to run."""
    search: pl.DataFrame
    """Our search, with default settings."""
    assessment: pl.DataFrame
    """That search inside outer folds, with an ensemble's error on the same folds."""
    ensemble: pl.DataFrame


def analyse() -> Gasoline:
    """Rerun the published searches, run ours, and test ours on unseen rows."""
    gasoline = tv.load_gasoline()
    return Gasoline(
        gasoline.pipe(beside_r, components=2),
        gasoline.pipe(score, PUBLISHED_START),
        gasoline.pipe(score, SPECTRUM),
        gasoline.pipe(score, PUBLISHED_RESULT),
        gasoline.pipe(
            tv.anneal_features,
            SPECTRUM,
            target="octane",
            model=PLS,
            start=PUBLISHED_START,
            moves="flip",
            temp=10,
            steps=9999,
            chains=1,
        ),
        gasoline.pipe(
            tv.anneal_features,
            SPECTRUM,
            target="octane",
            model=PLS,
            penalty=PENALTY,
            start=PUBLISHED_START,
            moves={"drop": 0.3, "swap": 0.4, "add": 0.3},
            temp=1,
            steps=9999,
            chains=5,
        ),
        gasoline.pipe(
            tv.anneal_features,
            SPECTRUM,
            target="octane",
            model=PLS,
            cv="loo",
            penalty=PENALTY,
        ),
        gasoline.pipe(
            tv.assess_annealing,
            SPECTRUM,
            target="octane",
            model=PLS,
            outer_cv=OUTER_FOLDS,
            cv="loo",
            penalty=PENALTY,
        ).with_columns(ensemble_error=ensemble_errors(gasoline)),
        gasoline.pipe(tv.anneal_ensemble, SPECTRUM, target="octane"),
    )


def ensemble_errors(gasoline: pl.DataFrame) -> pl.Series:
    """Make an ensemble without each outer fold, and find its RMSE on that fold."""
    errors = []
    for train, test in OUTER_FOLDS.split(gasoline):
        ensemble = gasoline[train].pipe(tv.anneal_ensemble, SPECTRUM, target="octane")
        miss = pl.col("octane") - pl.col("octane_predicted")
        unseen = gasoline[test].pipe(tv.with_prediction, ensemble)
        errors.append(unseen.select((miss**2).mean().sqrt()).item())
    return pl.Series(errors)


def score(gasoline: pl.DataFrame, wavelengths: list[str] | cs.Selector) -> pl.DataFrame:
    """Find the leave-one-out RMSE of some wavelengths."""
    return gasoline.pipe(
        tv.subset_error, wavelengths, target="octane", model=PLS, cv="loo"
    )


def beside_r(gasoline: pl.DataFrame, components: int) -> pl.DataFrame:
    """Score R's subsets, leaving out one row and in R's ten folds."""
    stored = pl.read_csv((files(__package__) / "gasoline_in_r.csv").read_bytes())
    model = PLSRegression(components, scale=False)
    splits = {"loo": "loo", "ten_fold": PredefinedSplit(list(map(int, R_FOLDS)))}
    return pl.concat(
        gasoline.pipe(
            tv.subset_error,
            [f"{nm} nm" for nm in row["nm"].split()],
            target="octane",
            model=model,
            cv=cv,
        ).with_columns(cv=pl.lit(name), in_r=row[f"{name}_{components}"])
        for row in stored.drop_nulls(f"loo_{components}").iter_rows(named=True)
        for name, cv in splits.items()
    )


def pooled(assessment: pl.DataFrame, column: str) -> float:
    """Combine the outer folds' RMSEs into that of all rows."""
    squares = (pl.col(column) ** 2 * pl.col("n")).sum() / pl.col("n").sum()
    return float(assessment.select(squares.sqrt()).item())


def section() -> Section:
    """Set the published figures beside ours, with the searches and the spectra."""
    gasoline, spectra = analyse(), tv.load_gasoline()
    frequency = gasoline.assessment.pipe(tv.selection_frequency)
    promised, delivered, baseline, averaged = (
        pooled(gasoline.assessment, f"{kind}_error")
        for kind in ("search", "holdout", "all_features", "ensemble")
    )
    unseen = {
        "the best subset": delivered,
        "tuned PLS on all wavelengths": baseline,
        "the ensemble": averaged,
    }
    winner = min(unseen, key=unseen.__getitem__)
    return Section(
        "Gasoline: choosing wavelengths by annealing",
        "Which of 401 near-infrared wavelengths predict the octane of 60 gasolines? A "
        "subset is scored by the cross-validated RMSE of PLS with two components. The "
        "published searches are rerun with their settings, but other random numbers "
        "and fixed folds, so their results can only be comparable.",
        [
            *compare(gasoline),
            ours_only("nested: the searches' own RMSE", promised, ".3f"),
            *(
                ours_only(f"unseen rows: RMSE of {what}", error, ".3f")
                for what, error in unseen.items()
            ),
        ],
        [
            Exhibit(
                "The naive search",
                "It flips one wavelength at a time, at a temperature far above any "
                "change in the error. So it accepts nearly everything, and drifts "
                "until it holds about half the spectrum.",
                gasoline.naive.pipe(tv.plot_search),
            ),
            Exhibit(
                "The sparse search",
                "It drops, swaps and adds wavelengths, runs cooler, and pays 0.01 for "
                "each one. It is still warm at the end, so its best is a lucky "
                "visit. This is the first of our five runs.",
                gasoline.sparse.filter(chain=0).pipe(tv.plot_search),
            ),
            Exhibit(
                "Our search",
                "The same penalty, with leave-one-out errors and default settings. "
                "Each chain finds its own temperature, and often moves a wavelength to "
                "one that is correlated with it.",
                gasoline.search.pipe(tv.plot_search),
            ),
            Exhibit(
                "The wavelengths that it chose",
                "The grey lines are half of the spectra, as log(1/R).",
                spectra.pipe(tv.plot_selection, gasoline.search),
            ),
            Exhibit(
                "The error on unseen rows",
                "A search's own error flatters, as the subset was chosen for it. Here "
                "the whole search is repeated five times, each without a fifth of the "
                f"rows, and tested on those. The searches promise {promised:.3f} and "
                f"deliver {delivered:.3f}. On the same folds, PLS on all wavelengths "
                f"gives {baseline:.3f} once its components are tuned, and an ensemble "
                f"of short searches {averaged:.3f}. The winner is {winner}.",
                gasoline.assessment.with_columns(
                    pl.col("features").list.join(", "), cs.float().round(3)
                ),
            ),
            Exhibit(
                "How often each wavelength was chosen",
                "The share of those five searches that chose it. Neighbouring "
                "wavelengths carry nearly the same information, so look for clusters "
                "of bars: a lone short bar is weak evidence.",
                spectra.pipe(tv.plot_selection, frequency),
            ),
            Exhibit(
                "The ensemble",
                "Each of 48 short searches has its own rows, folds and bands, and the "
                "ensemble is the mean of their models. The bars show the share that "
                "chose each wavelength.",
                spectra.pipe(tv.plot_selection, gasoline.ensemble),
            ),
        ],
    )


def compare(gasoline: Gasoline) -> list[Comparison]:
    """List the figures that have a published counterpart."""
    checked = gasoline.checked
    agreeing = ((checked["error"] - checked["in_r"]).abs() < 1e-9).sum()
    start, baseline, published = (
        errors["error"][0]
        for errors in (gasoline.start, gasoline.baseline, gasoline.published)
    )
    objective = published + PENALTY * len(PUBLISHED_RESULT)
    comparisons = [
        equal("R's errors met to 1e-9 (30 subsets, 2 splits)", len(checked), agreeing),
        equal("RMSE, starting 8 wavelengths", PUBLISHED_START_ERROR, start, ".2f"),
        equal("RMSE, all 401 wavelengths", R_BASELINE, baseline, ".3f"),
    ]
    for what, (size, error), penalty, search in [
        ("naive search", PUBLISHED_NAIVE, 0, gasoline.naive),
        ("sparse search, median of 5", PUBLISHED_SPARSE, PENALTY, gasoline.sparse),
    ]:
        runs = search.sort("objective", "step").unique("chain", keep="first")
        ours = runs.select(cs.numeric().median()).row(0, named=True)
        comparisons += [
            comparable(
                f"{what}: wavelengths", size, ours["n_features"], "g", within=0.5
            ),
            comparable(
                f"{what}: RMSE", error, ours["search_error"], ".3f", within=0.25
            ),
        ]
        if penalty:
            theirs = error + penalty * size
            comparisons.append(
                comparable(
                    f"{what}: objective", theirs, ours["objective"], ".3f", within=0.1
                )
            )
    best = gasoline.search.pipe(tv.best_subsets).row(0, named=True)
    return [
        *comparisons,
        equal("objective, published subset", R_PUBLISHED_OBJECTIVE, objective, ".4f"),
        lower("objective, our search", R_PUBLISHED_OBJECTIVE, best["objective"], ".4f"),
        ours_only("its wavelengths", ", ".join(best["features"])),
    ]
