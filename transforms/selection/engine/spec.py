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

from tidyverbs.core.arrays import finite_matrix, matrix
from tidyverbs.core.checks import Checks, Columns, FrameChecks, quoted
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.labels import class_codes
from tidyverbs.selection.engine.folds import Groups
from tidyverbs.selection.engine.task import Evaluation, Task
from tidyverbs.selection.kernels.moves import MOVES

Moves: TypeAlias = str | Mapping[str, float] | None
Bands: TypeAlias = int | Sequence[Columns] | None

Locate: TypeAlias = Callable[[str, Any], list[int]]
"""Gives the positions of the features that an argument names."""

DEFAULT_MOVES = {"add": 0.22, "drop": 0.25, "shift": 0.38, "swap": 0.15}
"""A few more drops than adds keep a subset small where size makes no difference."""

MAX_CHAINS = MAX_MEMBERS = 1_000

_SIZES = ("min_features", "max_features", "start")
_TEXT = (pl.String, pl.Categorical, pl.Enum)


@dataclass(frozen=True)
class SelectionSpec:
    """The columns of a frame that a verb was given, and how it scores them."""

    evaluation: Evaluation
    features: list[str]
    targets: list[str]
    groups: list[str]

    @classmethod
    def checked(cls, check: FrameChecks, given: Mapping[str, Any]) -> Self:
        """Check a verb's arguments, from the schema alone."""
        targets = check.columns("target", given["target"])
        check.skips_no_numbers("target", given["target"])
        keys = check.keys("groups", given["groups"], taken={"target": targets})
        taken = {"target": targets, "groups": keys}
        names = check.numeric("features", given["features"], taken=taken)
        evaluation = Evaluation.checked(
            check,
            given["model"],
            **{arg: given[arg] for arg in ("cv", "scoring", "components", "seed")},
            grouped=bool(keys),
            labelled=check.schema[targets[0]] in _TEXT,
        )
        if evaluation.classifies and len(targets) > 1:
            raise check.error(
                f"`target` must be one column of classes, not {quoted(targets)}."
            )
        if len(targets) > 1 or not (evaluation.classifies or evaluation.is_function):
            check.numeric("target", targets)
        return cls(evaluation, names, targets, keys)

    @property
    def columns(self) -> list[str]:
        """List all the columns that the call reads."""
        return [*self.features, *self.targets, *self.groups]

    def task(self, data: Data) -> Task:
        """Turn the columns into arrays, refusing NaN unless the model takes it."""
        evaluation, check = self.evaluation, self.evaluation.check
        if len(self.targets) == 1 and (evaluation.classifies or evaluation.is_function):
            y = _single_target(evaluation, data, self.targets[0])
        else:
            y = finite_matrix(check, "target", data, self.targets)
            y = y[:, 0] if len(self.targets) == 1 else y
        x = matrix(data, self.features, "F")
        passes = np.isfinite(x).all() or (
            not np.isinf(x).any() and evaluation.takes_nan(x, y, self.features)
        )
        if not passes:
            finite_matrix(check, "features", data, self.features)
        keys = [data[name] for name in self.groups]
        return Task.of(
            evaluation, self.features, x, y, Groups.of(keys) if keys else None
        )

    def search(self, check: FrameChecks, given: Mapping[str, Any]) -> "SearchSpec":
        """Check the options of a search among the features."""
        locate = among(check, self.features)
        return SearchSpec.checked(self.evaluation, len(self.features), locate, given)


@dataclass(frozen=True)
class SearchSpec:
    """What a search may do. `keep` and `start` are positions of features."""

    penalty: float
    low: int
    high: int
    capped: bool
    """The user set `max_features`."""
    sized: bool
    """The user set that, `min_features` or `start`."""
    keep: list[int]
    start: list[int] | None
    start_size: int
    """That of a random start."""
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
    short: bool = False
    """It is one of many, in an ensemble or a vote."""

    @property
    def banded(self) -> bool:
        """Say whether any unit is more than one feature."""
        return bool(len(self.edges) <= self.edges[-1])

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
        keep = whole_bands(edges, locate("keep", given["keep"]))
        start = option("start", None, locate)
        low = option("min_features", 1, check.integer, 1)
        high = option("max_features", count, check.integer, 1)
        for what, size in [
            ("`min_features` is", low),
            ("`keep` comes to", len(keep)),
            (
                "`components` starts at"
                if evaluation.tunes
                else "the model's `n_components` is",
                evaluation.fewest_features,
            ),
        ]:
            if size > count:
                raise check.error(f"{what} {size}, but there are {count} feature(s).")
            if size > high:
                raise check.error(f"{what} {size}, but `max_features` is {high}.")
            low = max(low, size)
        if start is not None:
            start = whole_bands(edges, [*keep, *start])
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
            sized=any(given[arg] is not None for arg in _SIZES),
            keep=keep,
            start=start,
            start_size=low + 4,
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


def whole_bands(edges: Ints, positions: Sequence[int] | Ints) -> list[int]:
    """List all the features of the bands that these features are in."""
    bands = np.searchsorted(edges, positions, side="right") - 1
    inside = np.zeros(len(edges) - 1, np.bool_)
    inside[bands] = True
    return np.flatnonzero(np.repeat(inside, np.diff(edges))).tolist()


def _shares(check: Checks, moves: Moves) -> Floats:
    if moves is None or isinstance(moves, str):
        moves = DEFAULT_MOVES if moves is None else {moves: 1.0}
    if not isinstance(moves, Mapping):
        raise check.type_error(
            f"`moves` must be a move's name, or a dict of their shares, not {moves!r}."
        )
    for name in moves:
        check.choice("moves", name, MOVES)
    shares = [check.number("moves", share, 0) for share in moves.values()]
    if not 0 < sum(shares) < math.inf:
        raise check.error("`moves` must give some move a share above 0.")
    return move_shares(moves)


def move_shares(moves: Mapping[str, float]) -> Floats:
    """Give the moves' cumulative shares, in the order of `MOVES`."""
    shares = np.cumsum([float(moves.get(move, 0)) for move in MOVES])
    return shares / shares[-1]  # type: ignore[no-any-return]


def checked_members(check: Checks, members: int | None) -> int | None:
    """Want a number of searches, or None for the default."""
    return (
        None if members is None else check.integer("members", members, 1, MAX_MEMBERS)
    )


def _single_target(evaluation: Evaluation, data: Data, name: str) -> NDArray[Any]:
    """Read a classifier's labels, or whatever a function is given."""
    check, values = evaluation.check, data[name]
    if evaluation.is_function and values.dtype.is_float():
        return finite_matrix(check, "target", data, [name])[:, 0]
    codes, _ = class_codes(check, "target", data, name)
    return _labels(check, values, codes) if evaluation.classifies else values.to_numpy()


def _labels(check: Checks, labels: pl.Series, codes: Codes) -> NDArray[Any]:
    """Keep labels that scikit-learn takes, since a model's settings may name them."""
    if labels.dtype in _TEXT:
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
