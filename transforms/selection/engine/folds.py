"""What `cv`, `groups` and `seed` come to: the rows that each fold holds out."""

import copy
import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold

from tidyverbs.core.checks import Checks
from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Codes, Floats, Ints

Cv: TypeAlias = Any
"""A number of folds, "loo", a scikit-learn splitter, or (train, test) pairs of rows."""

FEWEST_RESAMPLED = 20
"""With fewer rows or groups than this, every search needs them all."""


class Groups(NamedTuple):
    """Each row's group."""

    ids: Codes
    values: NDArray[Any]
    """What a splitter is given: the column as it is, or else the keys' ranks."""

    @classmethod
    def of(cls, keys: list[pl.Series]) -> Self:
        """Group rows by these columns. Null is a group."""
        values = keys[0]
        if values.dtype.is_float():
            values = values.fill_nan(None)
        if len(keys) > 1 or values.has_nulls() or values.dtype.is_nested():
            rows = pl.DataFrame({f"_{i}": key for i, key in enumerate(keys)})
            values = rows.to_struct().rank("dense")
        return cls(group_ids(keys).ids, values.to_numpy())


@dataclass(frozen=True)
class Folds:
    """Fold f holds out the rows `tests[starts[f]:starts[f + 1]]`."""

    rows: int
    tests: Ints
    starts: Ints
    trains: list[Ints] | None = None
    """The training rows, unless they are always all the others."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        return map(self.split, range(len(self)))

    def split(self, fold: int) -> tuple[Ints, Ints]:
        """Give one fold's training rows and held-out rows."""
        test = self.tests[self.starts[fold] : self.starts[fold + 1]]
        if self.trains is not None:
            return self.trains[fold], test
        return np.delete(np.arange(self.rows), test), test

    def only(self, fold: int) -> "Folds":
        """Keep one fold."""
        train, test = self.split(fold)
        return _listed(self.rows, [test], [train])


def checked_cv(check: Checks, arg: str, cv: Cv, *, grouped: bool) -> Cv:
    """Want a `Cv` that can respect groups, if there are any."""
    if isinstance(cv, numbers.Integral):
        return check.integer(arg, cv, 2)
    if isinstance(cv, str):
        return check.choice(arg, cv, ["loo"])
    if hasattr(cv, "split"):
        if grouped and _ignores_groups(cv):
            raise check.error(
                f"`{arg}` is a {type(cv).__name__}, which ignores `groups`. Pass a "
                'number of folds, "loo", or a splitter such as GroupKFold.'
            )
        return "loo" if type(cv) is LeaveOneOut else cv
    if isinstance(cv, Iterable):
        return list(cv)
    raise check.type_error(
        f'`{arg}` must be a number of folds, "loo", a splitter or a list of '
        f"(train, test) rows, not {cv!r}."
    )


def make_folds(
    check: Checks,
    arg: str,
    cv: Cv,
    x: Floats,
    y: NDArray[Any],
    *,
    classes: Codes | None,
    grouping: Groups | None,
    seed: int,
) -> Folds:
    """Split the rows as a checked `cv` says."""
    rows, (groups, values) = len(x), grouping or (None, None)
    units = _count_units(check, rows, groups)
    if not isinstance(cv, int | str):
        return _given(
            check, arg, _splits(check, arg, cv, x, y, values, seed), groups, rows
        )
    if cv == "loo" or cv >= units:  # type: ignore[operator]
        return _labelled(np.arange(rows) if groups is None else groups)
    assert isinstance(cv, int)
    if groups is None and (classes is None or np.bincount(classes).min() >= cv):
        kind = KFold if classes is None else StratifiedKFold
        splitter = kind(cv, shuffle=True, random_state=seed)
        return _listed(rows, [test for _, test in splitter.split(y, classes)])
    units_of = np.arange(rows) if groups is None else groups
    return _labelled(_dealt(cv, classes, units_of, np.random.default_rng(seed)))


def resample(
    check: Checks,
    cv: int | Folds,
    y: NDArray[Any],
    classes: Codes | None,
    grouping: Groups | None,
    share: float,
    random: np.random.Generator,
) -> tuple[Ints, Folds]:
    """Draw a share of the rows or groups in each class. Give them, and their folds."""
    groups = None if grouping is None else grouping.ids
    rows = np.arange(len(y))
    units_of = rows if groups is None else groups
    if _count_units(check, len(y), groups) >= FEWEST_RESAMPLED:
        drawn = random.permutation(10) < round(10 * share)
        inside = drawn[_dealt(10, classes, units_of, random)]
        if classes is not None:  # a rare class has no rows to spare
            inside |= np.isin(units_of, units_of[np.bincount(classes)[classes] < 10])
        rows = np.flatnonzero(inside)
    if isinstance(cv, int):
        part = None if classes is None else classes[rows]
        return rows, _labelled(_dealt(cv, part, units_of[rows], random))
    places = np.full(len(y), -1)
    places[rows] = np.arange(len(rows))
    sides = [[places[side][places[side] >= 0] for side in split] for split in cv]
    sides = [split for split in sides if all(map(len, split))]
    if not sides:
        return np.arange(len(y)), cv
    trains, tests = map(list, zip(*sides, strict=True))
    return rows, _listed(len(rows), tests, cv.trains and trains)


def _count_units(check: Checks, rows: int, groups: Codes | None) -> int:
    units = rows if groups is None else len(np.unique(groups))
    if units < 2:
        what = f"{rows} sample(s)" if groups is None else f"{units} in `groups`"
        raise check.error(f"cross-validation needs at least 2, but there are {what}.")
    return units


def _ignores_groups(splitter: Any) -> bool:
    """Trust what scikit-learn's splitters declare. Others' splits are checked."""
    if not type(splitter).__module__.startswith("sklearn."):
        return False
    return not splitter.get_metadata_routing().consumes("split", ["groups"])


def _dealt(
    count: int, classes: Codes | None, groups: NDArray[Any], random: np.random.Generator
) -> Ints:
    """Deal shuffled groups to folds in turn: class by class, and the largest first."""
    _, firsts, ids, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    keys: list[NDArray[Any]] = [random.permutation(len(sizes)), -sizes]
    order = np.lexsort(keys if classes is None else [*keys, classes[firsts]])
    return np.argsort(order)[ids] % count


def _labelled(fold_of: NDArray[Any]) -> Folds:
    sizes = np.unique(fold_of, return_counts=True)[1]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    return Folds(len(fold_of), np.argsort(fold_of, kind="stable"), starts)


def _listed(rows: int, tests: list[Ints], trains: list[Ints] | None = None) -> Folds:
    return Folds(rows, np.concatenate(tests), np.cumsum([0, *map(len, tests)]), trains)


def _splits(
    check: Checks,
    arg: str,
    cv: Cv,
    x: Floats,
    y: NDArray[Any],
    groups: NDArray[Any] | None,
    seed: int,
) -> Iterator[Any]:
    if isinstance(cv, list):
        yield from cv
        return
    cv = copy.deepcopy(cv)  # its random state is the user's
    if getattr(cv, "random_state", 0) is None:
        cv.random_state = seed
    try:
        yield from cv.split(x, y) if groups is None else cv.split(x, y, groups)
    except ValueError as error:
        raise check.error(f"`{arg}` cannot split these rows: {error}") from error


def _given(
    check: Checks, arg: str, splits: Iterable[Any], groups: Codes | None, rows: int
) -> Folds:
    """Check a user's splits. A training set is stored only if it has to be."""
    tests, trains = [], {}
    for fold, split in enumerate(splits):
        if not isinstance(split, tuple | list) or len(split) != 2:
            raise check.type_error(f"`{arg}` must give (train, test) pairs of rows.")
        train, test = (_row_numbers(check, arg, part, rows) for part in split)
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise check.error(
                f"`{arg}` puts one of the `groups` on both sides of fold {fold}."
            )
        if (np.bincount(np.concatenate([train, test]), minlength=rows) != 1).any():
            trains[fold] = train
        tests.append(test)
    if not tests:
        raise check.error(f"`{arg}` gave no splits. A generator can be used only once.")
    folds = _listed(rows, tests)
    if not trains:
        return folds
    return _listed(rows, tests, [trains.get(f, s[0]) for f, s in enumerate(folds)])


def _row_numbers(check: Checks, arg: str, part: Any, rows: int) -> Ints:
    part = np.asarray(part)
    if part.dtype == bool and part.shape == (rows,):
        part = np.flatnonzero(part)
    if (
        part.ndim != 1
        or part.dtype.kind not in "iu"
        or not len(part)
        or not 0 <= part.min() <= part.max() < rows
    ):
        raise check.error(
            f"each side of a split in `{arg}` must be row numbers from 0 to {rows - 1}."
        )
    return part.astype(np.int64)  # type: ignore[no-any-return]
