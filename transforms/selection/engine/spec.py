"""The checked call: its columns, and the options of its search."""

import itertools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidyverbs.core.arrays import finite_matrix
from tidyverbs.core.checks import Checks, Columns, FrameChecks, Inputs, quoted
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.labels import class_codes
from tidyverbs.selection.engine.folds import Cv, Groups
from tidyverbs.selection.engine.models import fewest_features
from tidyverbs.selection.engine.task import Evaluation, Scoring, Task
from tidyverbs.selection.kernels.moves import MOVES

Moves: TypeAlias = str | Mapping[str, float] | None
Bands: TypeAlias = int | Sequence[Columns] | None

Locate: TypeAlias = Callable[[str, Any], list[int]]
"""Gives the positions of the features that an argument names."""

DEFAULT_MOVES = {"add": 0.22, "drop": 0.25, "shift": 0.38, "swap": 0.15}
"""A few more drops than adds keep a subset small where size makes no difference."""

MAX_CHAINS = 1_000


@dataclass(frozen=True)
class SelectionSpec:
    """The columns of a frame that a verb was given, and its method."""

    evaluation: Evaluation
    features: list[str]
    target: str
    groups: list[str]

    @classmethod
    def checked(
        cls,
        check: FrameChecks,
        features: Columns,
        target: Columns,
        groups: Inputs | None,
        model: Any,
        cv: Cv,
        scoring: Scoring | None,
        seed: int,
    ) -> Self:
        """Check a verb's arguments, from the schema alone."""
        name = check.column("target", target)
        keys = check.keys("groups", groups, taken={"target": name})
        taken: dict[str, str | list[str]] = {"target": name, "groups": keys}
        names = check.numeric("features", features, taken=taken)
        evaluation = Evaluation.checked(
            check, model, cv, scoring, seed, grouped=bool(keys)
        )
        if not (evaluation.classifies or evaluation.is_function):
            check.numeric("target", name)
        return cls(evaluation, names, name, keys)

    @property
    def columns(self) -> list[str]:
        """List all the columns that the call reads."""
        return [*self.features, self.target, *self.groups]

    def task(self, data: Data) -> Task:
        """Turn the columns into arrays, refusing missing values."""
        check = self.evaluation.check
        x = finite_matrix(check, "features", data, self.features, "F")
        y = data[self.target]
        if self.evaluation.classifies or self.evaluation.is_function:
            codes, _ = class_codes(check, "target", data, self.target)
            target = (
                _labels(check, y, codes) if self.evaluation.classifies else y.to_numpy()
            )
        else:
            target = finite_matrix(check, "target", data, [self.target])[:, 0]
        keys = [data[name] for name in self.groups]
        groups = Groups.of(keys) if keys else None
        return Task(self.evaluation, self.features, x, target, groups)


@dataclass(frozen=True)
class SearchSpec:
    """What a search may do. `keep` and `start` are positions of features."""

    penalty: float
    low: int
    high: int
    capped: bool
    """The user set `max_features`."""
    keep: list[int]
    start: list[int] | None
    edges: Ints
    """Band b is the features from `edges[b]` up to `edges[b + 1]`."""
    shares: Floats
    guided: bool
    """The user left `moves` to us."""
    temp: float
    tmax: int
    steps: int | None
    chains: int | None
    time_limit: float

    @classmethod
    def checked(
        cls,
        evaluation: Evaluation,
        count: int,
        locate: Locate,
        given: Mapping[str, Any],
    ) -> Self:
        """Check the options in `given`, for a search among `count` features."""
        check = evaluation.check

        def option(
            arg: str, default: Any, test: Callable[..., Any], *limits: int
        ) -> Any:
            return default if given[arg] is None else test(arg, given[arg], *limits)

        edges = _edges(check, given["bands"], count, locate)
        keep = _whole_bands(edges, locate("keep", given["keep"]))
        start = option("start", None, locate)
        low = option("min_features", 1, check.integer, 1)
        high = option("max_features", count, check.integer, 1)
        for what, size in [
            ("`min_features` is", low),
            ("`keep` comes to", len(keep)),
            ("the model's `n_components` is", fewest_features(evaluation.model)),
        ]:
            if size > count:
                raise check.error(f"{what} {size}, but there are {count} feature(s).")
            if size > high:
                raise check.error(f"{what} {size}, but `max_features` is {high}.")
            low = max(low, size)
        if start is not None:
            start = _whole_bands(edges, [*keep, *start])
            if not low <= len(start) <= high:
                raise check.error(
                    f"`start` comes to {len(start)} features, "
                    f"but a subset must have from {low} to {min(high, count)}."
                )
        as_in_r = given["temp"] is not None or given["tmax"] is not None
        return cls(
            penalty=check.number("penalty", given["penalty"], 0),
            low=low,
            high=min(high, count),
            capped=given["max_features"] is not None,
            keep=keep,
            start=start,
            edges=edges,
            shares=_shares(check, given["moves"]),
            guided=given["moves"] is None,
            temp=option("temp", 10.0 * as_in_r, check.positive),
            tmax=option("tmax", 10, check.integer, 1, 10**15),
            steps=option("steps", None, check.integer, 0, 10**15),
            chains=option("chains", None, check.integer, 1, MAX_CHAINS),
            time_limit=option("time_limit", math.inf, check.positive),
        )


def among(check: FrameChecks, features: Sequence[str]) -> Locate:
    """Locate a verb's names and selectors among its `features`."""
    positions = {name: position for position, name in enumerate(features)}

    def locate(arg: str, columns: Any) -> list[int]:
        names = check.columns(arg, columns, optional=True)
        named = columns if isinstance(columns, list | tuple) else [columns]
        outright = {name for name in named if isinstance(name, str)}
        strays = [name for name in names if name not in positions]
        if outright.intersection(strays) or (names and len(strays) == len(names)):
            raise check.error(f"`{arg}` names {quoted(strays)}, not among `features`.")
        return [positions[name] for name in names if name in positions]

    return locate


def _edges(check: Checks, bands: Any, count: int, locate: Locate) -> Ints:
    if bands is None:
        return np.arange(count + 1)
    if isinstance(bands, numbers.Number):
        parts = check.integer("bands", bands, 1, count)
        return np.arange(parts + 1) * count // parts
    if not isinstance(bands, list | tuple):
        raise check.type_error(
            f"`bands` must be a number of bands or a list of them, not {bands!r}."
        )
    is_edge = np.ones(count + 1, np.bool_)
    runs = sorted(sorted(locate("bands", band)) for band in bands)
    for before, run in itertools.pairwise([[-1], *runs]):
        if not run or run[0] <= before[-1] or run[-1] - run[0] != len(run) - 1:
            raise check.error(
                "each of `bands` must be features that follow one another, "
                "and no two may overlap."
            )
        is_edge[run[1:]] = False
    return np.flatnonzero(is_edge)


def _whole_bands(edges: Ints, positions: list[int]) -> list[int]:
    bands = np.unique(np.searchsorted(edges, positions, side="right") - 1)
    return [i for band in bands for i in range(edges[band], edges[band + 1])]


def _shares(check: Checks, moves: Moves) -> Floats:
    if moves is None or isinstance(moves, str):
        moves = DEFAULT_MOVES if moves is None else {moves: 1.0}
    if not isinstance(moves, Mapping):
        raise check.type_error(
            f"`moves` must be a move's name, or a dict of their shares, not {moves!r}."
        )
    for name in moves:
        check.choice("moves", name, MOVES)
    shares = np.cumsum([check.number("moves", moves.get(m, 0), 0) for m in MOVES])
    if not 0 < shares[-1] < math.inf:
        raise check.error("`moves` must give some move a share above 0.")
    return shares / shares[-1]  # type: ignore[no-any-return]


def _labels(check: Checks, labels: pl.Series, codes: Codes) -> NDArray[Any]:
    """Keep labels that scikit-learn takes, since a model's settings may name them."""
    if labels.dtype in (pl.String, pl.Categorical, pl.Enum):
        return labels.unique().sort().to_numpy().astype(str)[codes]
    if labels.dtype.is_float() or labels.dtype.is_decimal():
        values = labels.cast(pl.Float64).to_numpy()
        if (values != np.round(values)).any():
            raise check.error(
                "`model` is a classifier, but `target` holds fractions. Use a "
                "regressor, or cast the labels to text."
            )
        return values
    if labels.dtype.is_integer() or labels.dtype == pl.Boolean:
        return labels.to_numpy()
    return codes
