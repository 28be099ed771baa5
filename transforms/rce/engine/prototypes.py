"""The stored format of prototypes: check a frame of them, and unpack it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.arrays import finite_matrix, floats
from tidyverbs.core.checks import Checks, FrameChecks, quoted
from tidyverbs.core.frames import AnyFrame, Data, as_frame, read
from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.core.labels import class_codes

MAX_CLASSES = 10_000
MAX_MAGNITUDE = 1e300
RULES = ("vote", "exclusive", "soft")
STORED = ("lambda", "prototype")


class Settings(NamedTuple):
    """How prototypes are to be used, if not as in the textbook.

    They are stored as a last field of "prototype", where no `select` can lose them.
    """

    scales: Floats | None = None
    """What each feature is divided by, before any distance is taken."""
    rule: str = "vote"
    min_margin: float | None = None
    """A row with a smaller `rce_margin` is ambiguous."""

    @staticmethod
    def dtype(features: list[str]) -> pl.Struct:
        """Give the stored type."""
        scales = pl.Struct(dict.fromkeys(features, pl.Float64))
        return pl.Struct(
            {"scales": scales, "rule": pl.String, "min_margin": pl.Float64}
        )

    def stored(self, features: list[str], rows: int) -> pl.Series:
        """Give the stored field, which is the same in every row."""
        assert self.scales is not None
        scales = dict(zip(features, self.scales.tolist(), strict=True))
        row = pl.Series(
            [self._asdict() | {"scales": scales}], dtype=self.dtype(features)
        )
        return row.new_from_index(0, rows)

    def scaled(self, points: Floats) -> Floats:
        """Put points in the units of the radii. A finite one stays finite."""
        if self.scales is None:
            return points
        with np.errstate(over="ignore"):
            scaled = points / self.scales
        return scaled.clip(
            -MAX_MAGNITUDE, MAX_MAGNITUDE, scaled, where=np.isfinite(points)
        )


class Prototypes(NamedTuple):
    """A frame of prototypes, checked and unpacked."""

    features: list[str]
    classes: pl.Series
    """In sorted order: a code is a place in it."""
    centres: Floats
    """In the features' own units."""
    radii: Floats
    codes: Codes
    settings: Settings
    renamed: dict[str, str]
    """The columns that hold a feature under another name, each with that feature."""


def read_prototypes(verb: str, prototypes: AnyFrame) -> Prototypes:
    """Read prototypes that may have been filtered, edited or stored."""
    check = check_prototypes(verb, prototypes)
    data = read(prototypes, columns_to_read(check))
    if data["lambda"].is_empty():
        raise check.error("`prototypes` has no rows.")
    return unpack(check, data)


def check_prototypes(verb: str, prototypes: AnyFrame) -> FrameChecks:
    """Check the types of the stored columns."""
    check = FrameChecks(verb, prototypes, "prototypes")
    check.made_by("with_lambda_radii", ["lambda", "prototype"])
    check.numeric("prototypes", "lambda")
    struct = check.schema["prototype"]
    fields = _data_fields(struct)
    if len(fields) < 2 or not all(field.dtype.is_numeric() for field in fields[:-1]):
        raise check.type_error(
            '"prototype" in `prototypes` must be a struct of numbers and then a label, '
            f"not {struct}. Pass the result of `with_lambda_radii`."
        )
    check_label_type(check, "prototypes", fields[-1].name, fields[-1].dtype)
    return check


def columns_to_read(check: FrameChecks) -> list[str]:
    """List the stored columns, their fields' twins, and any that may be one renamed."""
    *features, label = (field.name for field in _data_fields(check.schema["prototype"]))
    lost = any(name not in check.schema for name in features)
    wanted = {*STORED, *features, label}
    return [
        n for n, t in check.schema.items() if n in wanted or (lost and t.is_numeric())
    ]


def unpack(check: Checks, data: Data) -> Prototypes:
    """Check the values in the `columns_to_read`, and give them as arrays."""
    struct = data["prototype"]
    *features, label = names = [field.name for field in _data_fields(struct.dtype)]
    unnested = struct.struct.unnest()
    fields = read(unnested, unnested.columns)
    radii = floats(data["lambda"])
    if not (valid := np.isfinite(radii) & (radii >= 0)).all():
        row = int(valid.argmin())
        raise check.error(
            '"lambda" in `prototypes` must be finite and at least 0, '
            f"but is {data['lambda'][row]} in row {row}."
        )
    centres = checked_points(check, "prototypes", fields, features)
    codes, classes = checked_codes(check, "prototypes", fields, label)
    present = set(data)
    columns = present.difference(STORED)
    twins = [name for name in names if name in columns]
    if not as_frame(data, twins).equals(as_frame(fields, twins)):
        for name in twins:
            _refuse_half_edit(check, name, data[name], fields[name])
    renamed = {
        new: old
        for old in features
        if old not in present
        for new in sorted(columns.difference(twins))
        if np.array_equal(floats(data[new]), floats(fields[old]))
    }
    extra = [fields[name] for name in unnested.columns[len(names) :]]
    settings = _read_settings(check, features, *extra) if extra else Settings()
    return Prototypes(features, classes, centres, radii, codes, settings, renamed)


def _data_fields(dtype: object) -> list[pl.Field]:
    """List the features and the label. Only settings can be a struct."""
    fields = dtype.fields if isinstance(dtype, pl.Struct) else []
    return fields[:-1] if fields and fields[-1].dtype == pl.Struct else fields


def _read_settings(check: Checks, features: list[str], field: pl.Series) -> Settings:
    if (differs := field.ne_missing(field[:1])).any():
        raise check.error(
            f"rows 0 and {differs.arg_max()} of `prototypes` have different settings, "
            "so their radii cannot be compared. Learn them together."
        )
    stored = field[0] or {}
    scales = stored.get("scales")
    if (
        set(stored) != set(Settings._fields)
        or not isinstance(scales, dict)
        or set(scales) != set(features)
    ):
        raise check.error(
            'the settings in `prototypes` must be "rule", "min_margin" and "scales" '
            f"for {quoted(features)}, not {stored}."
        )
    rule, margin = check.choice("rule", stored["rule"], RULES), stored["min_margin"]
    if margin is not None:
        check.choice("rule", rule, ["soft"])
        margin = check.number("min_margin", margin, 0, finite=False)
    return Settings(
        np.array([check.positive("scales", scales[n]) for n in features]), rule, margin
    )


def _refuse_half_edit(
    check: Checks, name: str, column: pl.Series, field: pl.Series
) -> None:
    """Refuse a column that differs from its field: either may be the edited one."""
    if column.equals(field):
        return
    if column.dtype.is_nested() or column.dtype == pl.Object:
        differs = np.ones(len(field), bool)
    elif field.dtype == pl.Float64 or (
        column.dtype != field.dtype and field.dtype.is_numeric()
    ):
        differs = floats(column.cast(pl.Float64, strict=False)) != floats(field)
    else:
        common = field.dtype if column.dtype == field.dtype else pl.String
        differs = column.cast(common).ne_missing(field.cast(common)).to_numpy()
    if differs.any():
        row = int(differs.argmax())
        raise check.error(
            f'in row {row} of `prototypes`, "{name}" is {column[row]!r} as a column '
            f'but {field[row]!r} in "prototype". To use the column, add '
            f'`.with_columns(pl.col("prototype").struct.with_fields("{name}"))`. '
            "To use the field, drop the column."
        )


def check_label_type(check: Checks, arg: str, name: str, dtype: object) -> None:
    """Refuse a label whose values cannot name columns."""
    if isinstance(dtype, pl.List | pl.Array | pl.Struct | pl.Object):
        raise check.type_error(f'`{arg}` needs plain classes, but "{name}" is {dtype}.')


def checked_points(check: Checks, arg: str, data: Data, names: list[str]) -> Floats:
    """Give the features, which must be finite and leave room for a difference."""
    points = finite_matrix(check, arg, data, names)
    if max(points.max(), -points.min()) > MAX_MAGNITUDE:
        name = names[np.abs(points).max(axis=0).argmax()]
        raise check.error(
            f'`{arg}` must be within ±{MAX_MAGNITUDE}, but "{name}" is not.'
        )
    return points


def checked_codes(
    check: Checks, arg: str, data: Data, name: str
) -> tuple[Codes, pl.Series]:
    """Give each row's code, and the sorted classes."""
    codes, classes = class_codes(check, arg, data, name)
    if len(classes) > MAX_CLASSES:
        raise check.error(
            f'`{arg}` may have at most {MAX_CLASSES:,} classes, but "{name}" has '
            f"{len(classes):,}. Is it a measurement or an id?"
        )
    return codes, classes
