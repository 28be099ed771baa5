"""Learn prototypes, prune them, and read them back."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.arrays import Codes, Floats, finite_matrix, floats
from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, Frame, add_columns, keep_rows, read
from tidyverbs.core.labels import class_codes
from tidyverbs.rce.footprints import lambda_radii
from tidyverbs.rce.search.cover import greedy_cover
from tidyverbs.rce.search.tree import build_tree

MAX_CLASSES = 10_000
MAX_MAGNITUDE = 1e300
STORED = ("lambda", "prototype")


def with_lambda_radii(
    train: Frame,
    features: Columns,
    *,
    label: Columns,
    lambda_max: float = math.inf,
    epsilon: float = 0.0,
    prefix: str = "",
) -> Frame:
    """Make each row a prototype, whose footprint reaches the nearest other class.

    Adds `lambda`, the footprint's radius, and `prototype`, a struct of the features and
    then the label. Distances are Euclidean, so put the features on one scale first.

    Parameters
    ----------
    features
        Numbers, none of them missing or infinite.
    label
        The class: text, numbers, dates or any other plain type, never missing.
    lambda_max
        The largest radius. It is needed if there is only one class.
    epsilon
        A margin taken off each distance. A radius is never below 0, and a footprint of
        radius 0 covers nothing.
    prefix
        Goes before the new columns' names. Later verbs read the plain names.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> train.pipe(tv.with_lambda_radii, "x", label="state")["lambda"].to_list()
    [4.0, 3.0, 3.0, 4.0]
    """
    check = FrameChecks("with_lambda_radii", train, "train")
    return add_prototypes(check, train, features, label, lambda_max, epsilon, prefix)


def prune_prototypes(prototypes: Frame) -> Frame:
    """Keep a small subset of the prototypes that covers every row that was covered.

    A row is covered if it lies in a footprint of its own class. Footprints that cover
    the most rows not yet covered are taken first. Every class keeps a prototype. New
    rows may be classified differently, as there are fewer footprints to vote.

    Parameters
    ----------
    prototypes
        The result of `with_lambda_radii`.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> prototypes = train.pipe(tv.with_lambda_radii, "x", label="state")
    >>> prototypes.pipe(tv.prune_prototypes)["x"].to_list()
    [0, 5]
    """
    check = _check_prototypes("prune_prototypes", prototypes)

    def compute(data: Data) -> pl.Series:
        if data["lambda"].is_empty():
            return pl.Series(dtype=pl.Boolean)
        _, _, centres, radii, codes, _ = _unpack(check, data)
        kept = greedy_cover(build_tree(centres, radii, codes), check.verb)
        present, firsts = np.unique(codes, return_index=True)
        kept[firsts[~np.isin(present, codes[kept])]] = True
        return pl.Series(kept)

    return keep_rows(prototypes, _columns_to_read(check), compute)


def add_prototypes(
    check: FrameChecks,
    train: Frame,
    features: Columns,
    label: Columns,
    lambda_max: float,
    epsilon: float,
    prefix: str,
) -> Frame:
    """Do what `with_lambda_radii` does, with errors in the caller's name."""
    label = check.column("label", label)
    names = check.numeric("features", features, taken={"label": label})
    _check_label_type(check, "label", label, check.schema[label])
    lambda_max = check.positive("lambda_max", lambda_max, finite=False)
    epsilon = check.number("epsilon", epsilon, 0)
    radius, prototype = check.new_names(prefix, ["lambda", "prototype"])
    fields = dict.fromkeys(names, pl.Float64()) | {label: check.schema[label]}

    def radii(data: Data) -> Floats:
        if data[label].is_empty():
            return np.empty(0)
        points = _points(check, "features", data, names)
        codes, classes = _codes(check, "label", data, label)
        if len(classes) == 1 and lambda_max == math.inf:
            raise check.error(
                f'`label` "{label}" has only one class, so nothing bounds a footprint. '
                "Pass `lambda_max=`."
            )
        return lambda_radii(points, codes, lambda_max, epsilon, check.verb)

    def compute(data: Data) -> list[pl.Series]:
        parts = {name: data[name].cast(dtype) for name, dtype in fields.items()}
        return [pl.Series(radii(data)), pl.DataFrame(parts).to_struct()]

    outputs = {radius: pl.Float64(), prototype: pl.Struct(fields)}
    return add_columns(check.guarded(train), fields, compute, outputs)


class Prototypes(NamedTuple):
    """A frame of prototypes, checked and unpacked."""

    features: list[str]
    classes: pl.Series
    """In sorted order: a code is a place in it."""
    centres: Floats
    radii: Floats
    codes: Codes
    renamed: dict[str, str]
    """The columns that hold a feature under another name, each with that feature."""


def read_prototypes(verb: str, prototypes: AnyFrame) -> Prototypes:
    """Read prototypes that may have been filtered, edited or stored."""
    check = _check_prototypes(verb, prototypes)
    data = read(prototypes, _columns_to_read(check))
    if data["lambda"].is_empty():
        raise check.error("`prototypes` has no rows.")
    return _unpack(check, data)


def _check_prototypes(verb: str, prototypes: AnyFrame) -> FrameChecks:
    check = FrameChecks(verb, prototypes, "prototypes")
    check.made_by("with_lambda_radii", ["lambda", "prototype"])
    check.numeric("prototypes", "lambda")
    struct = check.schema["prototype"]
    fields = struct.fields if isinstance(struct, pl.Struct) else []
    if len(fields) < 2 or not all(field.dtype.is_numeric() for field in fields[:-1]):
        raise check.type_error(
            '"prototype" in `prototypes` must be a struct of numbers and then a label, '
            f"not {struct}. Pass the result of `with_lambda_radii`."
        )
    _check_label_type(check, "prototypes", fields[-1].name, fields[-1].dtype)
    return check


def _columns_to_read(check: FrameChecks) -> list[str]:
    """List the stored columns, their fields' twins, and any that may be one renamed."""
    *features, label = check.schema["prototype"].to_schema()  # type: ignore[attr-defined]
    lost = any(name not in check.schema for name in features)
    wanted = {*STORED, *features, label}
    return [
        n for n, t in check.schema.items() if n in wanted or (lost and t.is_numeric())
    ]


def _unpack(check: Checks, data: Data) -> Prototypes:
    *features, label = names = data["prototype"].struct.fields
    fields = read(data["prototype"].struct.unnest(), names)
    radii = floats(data["lambda"])
    if not (valid := np.isfinite(radii) & (radii >= 0)).all():
        row = int(valid.argmin())
        raise check.error(
            '"lambda" in `prototypes` must be finite and at least 0, '
            f"but is {data['lambda'][row]} in row {row}."
        )
    centres = _points(check, "prototypes", fields, features)
    codes, classes = _codes(check, "prototypes", fields, label)
    columns = {name: column for name, column in data.items() if name not in STORED}
    for name in filter(columns.__contains__, names):
        _refuse_half_edit(check, name, columns.pop(name), fields[name])
    renamed = {
        new: old
        for old in features
        if old not in data
        for new, column in columns.items()
        if np.array_equal(floats(column), floats(fields[old]))
    }
    return Prototypes(features, classes, centres, radii, codes, renamed)


def _refuse_half_edit(
    check: Checks, name: str, column: pl.Series, field: pl.Series
) -> None:
    """Refuse a column that differs from its field: either may be the edited one."""
    if column.dtype == field.dtype:
        differs = column.ne_missing(field)
    elif column.dtype.is_nested() or column.dtype == pl.Object:
        differs = field.is_not_null()
    elif field.dtype.is_numeric() or field.dtype == pl.Boolean:
        differs = pl.Series(
            floats(column.cast(pl.Float64, strict=False)) != floats(field)
        )
    else:
        differs = column.cast(pl.String).ne_missing(field.cast(pl.String))
    if differs.any():
        row = differs.arg_true()[0]
        raise check.error(
            f'in row {row} of `prototypes`, "{name}" is {column[row]!r} as a column '
            f'but {field[row]!r} in "prototype". To use the column, add '
            f'`.with_columns(pl.col("prototype").struct.with_fields("{name}"))`. '
            "To use the field, drop the column."
        )


def _check_label_type(check: Checks, arg: str, name: str, dtype: object) -> None:
    if isinstance(dtype, pl.List | pl.Array | pl.Struct | pl.Object):
        raise check.type_error(f'`{arg}` needs plain classes, but "{name}" is {dtype}.')


def _points(check: Checks, arg: str, data: Data, names: list[str]) -> Floats:
    points = finite_matrix(check, arg, data, names)
    if max(points.max(), -points.min()) > MAX_MAGNITUDE:
        name = names[np.abs(points).max(axis=0).argmax()]
        raise check.error(
            f'`{arg}` must be within ±{MAX_MAGNITUDE}, but "{name}" is not.'
        )
    return points


def _codes(check: Checks, arg: str, data: Data, name: str) -> tuple[Codes, pl.Series]:
    codes, classes = class_codes(check, arg, data, name)
    if len(classes) > MAX_CLASSES:
        raise check.error(
            f'`{arg}` may have at most {MAX_CLASSES:,} classes, but "{name}" has '
            f"{len(classes):,}. Is it a measurement or an id?"
        )
    return codes, classes
