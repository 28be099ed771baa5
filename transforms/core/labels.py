"""Class labels of any type as the codes 0, 1, 2, ... that kernels take."""

import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Codes, readonly

_MAX_FRACTIONS = 20


def class_codes(
    check: Checks, arg: str, data: Data, name: str
) -> tuple[Codes, pl.Series]:
    """Give each row's code, and the sorted classes. A missing label is an error."""
    labels = data[name]
    if labels.dtype == pl.Object:
        raise check.type_error(f'`{arg}` "{name}" holds Python objects, not classes.')
    classes = labels.unique().sort()
    if classes.has_nulls() or (classes.dtype.is_float() and classes.is_nan().any()):
        known = labels.fill_nan(None) if labels.dtype.is_float() else labels
        raise check.error(
            f'`{arg}` "{name}" is missing in row {known.is_null().arg_max()}. '
            "Drop or fill such rows."
        )
    if len(classes) > _MAX_FRACTIONS and _has_fractions(classes):
        raise check.error(
            f'`{arg}` must be classes, but "{name}" looks like a measurement: it has '
            f"{len(classes):,} values, with fractions. Cut it into classes, or cast it "
            "to text if each value is one."
        )
    if labels.dtype == pl.String:
        codes = labels.cast(pl.Enum(classes)).to_physical()
    elif labels.dtype.is_numeric() or labels.dtype == pl.Boolean:
        codes = classes.search_sorted(labels)
    else:  # ranking sorts every row, but takes any type
        codes = labels.rank("dense") - 1
    return readonly(codes.cast(pl.Int32).to_numpy()), classes


def _has_fractions(values: pl.Series) -> bool:
    fractional = values.dtype.is_float() or values.dtype.is_decimal()
    return fractional and (values.cast(pl.Float64) % 1 > 0).any()
