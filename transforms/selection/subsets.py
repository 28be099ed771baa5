"""Read a search: its best subsets, and the columns that they name."""

import numpy as np
import polars as pl
import polars.selectors as cs

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import AnyFrame, Frame, collected, rebuild, summarise
from tidyverbs.selection.engine.ranking import best_of_each_size

_FREQUENCIES = {"feature": pl.String, "frequency": pl.Float64}


def best_subsets(search: Frame) -> Frame:
    """Keep a search's best row of each size, with the best `objective` first.

    Ties, to within rounding, go to the smaller subset.

    Parameters
    ----------
    search
        The result of `anneal_features`, whole or filtered, or several concatenated.

    Examples
    --------
    >>> search = pl.DataFrame(
    ...     {
    ...         "n_features": [1, 2, 2, 3],
    ...         "objective": [0.9, 0.7, 0.4, 0.4],
    ...         "features": [["a"], ["a", "b"], ["b", "c"], ["a", "b", "c"]],
    ...     }
    ... )
    >>> search.pipe(tv.best_subsets)["features"].to_list()
    [['b', 'c'], ['a', 'b', 'c'], ['a']]
    """
    check = checked_search("best_subsets", search)
    return rebuild(search, lambda rows: ranked(check, rows), check.schema)


def select_subset(frame: Frame, search: AnyFrame, *, also: Columns = ()) -> Frame:
    """Keep the columns of a search's best subset, and then those in `also`.

    Parameters
    ----------
    search
        The result of `anneal_features`. Filter it first to get another subset.
    also
        More columns to keep, such as the target.

    Examples
    --------
    >>> search = pl.DataFrame(
    ...     {"n_features": [1, 2], "objective": [9, 4], "features": [["a"], ["a", "c"]]}
    ... )
    >>> frame = pl.DataFrame({"y": [0], "a": [1], "b": [2], "c": [3]})
    >>> frame.pipe(tv.select_subset, search, also="y").columns
    ['a', 'c', 'y']
    """
    check = FrameChecks("select_subset", frame)
    names = check.columns("search", best_features(check.verb, search))
    names += check.columns("also", also, optional=True)
    return frame.select(cs.by_name(list(dict.fromkeys(names))))


def selection_frequency(assessment: Frame) -> Frame:
    """Give each chosen `feature` and its `frequency`: the share of folds that chose it.

    The most frequent comes first. A feature that no fold chose has no row.

    Parameters
    ----------
    assessment
        The result of `assess_annealing`.

    Examples
    --------
    >>> assessment = pl.DataFrame({"features": [["a", "b"], ["b"], ["b", "c"], ["a"]]})
    >>> assessment.pipe(tv.selection_frequency)
    shape: (3, 2)
    ┌─────────┬───────────┐
    │ feature ┆ frequency │
    │ ---     ┆ ---       │
    │ str     ┆ f64       │
    ╞═════════╪═══════════╡
    │ b       ┆ 0.75      │
    │ a       ┆ 0.5       │
    │ c       ┆ 0.25      │
    └─────────┴───────────┘
    """
    check = FrameChecks("selection_frequency", assessment, "assessment")
    require_name_lists(check, "assess_annealing")
    return summarise(
        assessment,
        ["features"],
        lambda data: frequencies(data["features"]),
        _FREQUENCIES,
    )


def frequencies(subsets: pl.Series) -> pl.DataFrame:
    """Give the share of `subsets` that hold each feature."""
    names = subsets.list.unique(maintain_order=True).explode().drop_nulls()
    return (
        pl.DataFrame({"feature": names})
        .group_by("feature", maintain_order=True)
        .agg(frequency=pl.len() / max(len(subsets), 1))
        .sort("frequency", descending=True, maintain_order=True)
    )


def checked_search(verb: str, search: object) -> FrameChecks:
    """Want the columns that say which of a search's subsets is best."""
    check = FrameChecks(verb, search, "search")
    require_name_lists(check, "anneal_features")
    check.made_by("anneal_features", ["n_features", "objective"])
    check.numeric("search", ["n_features", "objective"])
    return check


def require_name_lists(check: FrameChecks, maker: str) -> None:
    """Want a column `features` that holds lists of names."""
    check.made_by(maker, ["features"])
    if (dtype := check.schema["features"]) != pl.List(pl.String):
        raise check.type_error(
            f'in `{check.arg}`, "features" must hold lists of names, not {dtype}.'
        )


def ranked(check: FrameChecks, search: pl.DataFrame) -> pl.DataFrame:
    """Keep the best row of each size, the best first."""
    sizes, objectives = (
        search[name].cast(pl.Float64).to_numpy() for name in ("n_features", "objective")
    )
    for name, missing in [
        ("n_features", np.isnan(sizes).any()),
        ("objective", np.isnan(objectives).any()),
        ("features", search["features"].has_nulls()),
    ]:
        if missing:
            raise check.error(f'in `search`, "{name}" has a missing value.')
    return search[best_of_each_size(sizes, objectives)]


def best_features(verb: str, search: AnyFrame) -> list[str]:
    """Name the features of a search's best subset."""
    check = checked_search(verb, search)
    best = ranked(check, collected(search))
    if best.is_empty():
        raise check.error("`search` has no rows.")
    return best["features"][0].to_list()  # type: ignore[no-any-return]
