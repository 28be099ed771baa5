"""Checksums that show whether a frame gave the same rows in every pass over it.

Spark computes a frame anew for each pass, and a limit, a random column or a table that
is being written to can differ. Caches and checkpoints would prevent that, but
serverless sessions have neither, and a checkpoint is lost with its executor.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import AtomicType, DataType, DoubleType, FloatType

TOLERANCE = 1e-10
"""Floats are summed rather than hashed, and may differ by this share of their size:
Spark's own sums and means change their last digits from one run to the next."""

MAX_MAGNITUDE = 1e290
"""Larger values, infinities and NaNs are left out, so that no sum overflows."""

COUNT = "1"
"""The term whose sum is the number of rows."""

CHANGED = (
    "`frame` gave other rows when it was read again, and this verb needs several "
    "passes. A limit, a random column or a changing table can do that. `persist()` the "
    "frame, or write it out and read it back."
)


class Checksum(NamedTuple):
    """The sum of a term over the rows, and of its absolute values if it is a float."""

    total: float
    scale: float


Checksums: TypeAlias = Mapping[str, Checksum]
"""By the SQL of their terms."""


def term(column: str, dtype: DataType) -> str:
    """Give the SQL of what is summed for a column. Sums of hashes stay exact."""
    if isinstance(dtype, DoubleType | FloatType):
        return column
    text = not isinstance(dtype, AtomicType)  # Spark hashes no maps
    return f"(hash({f'string({column})' if text else column}) & 65535)"


def of_terms(terms: Mapping[str, pa.ChunkedArray]) -> Checksums:
    """Sum a chunk's terms."""
    sums = {}
    for sql, column in terms.items():
        values = column.to_numpy().astype(np.float64, copy=False)
        values = np.where(np.abs(values) < MAX_MAGNITUDE, values, 0)
        scale = np.abs(values).sum() * pa.types.is_floating(column.type)
        sums[sql] = Checksum(float(values.sum()), float(scale))
    return sums


def merge(these: Checksums, those: Checksums) -> Checksums:
    """Give the checksums of two chunks together."""
    return {
        sql: Checksum(total + those[sql].total, scale + those[sql].scale)
        for sql, (total, scale) in these.items()
    }


def agree(these: Checksums, those: Checksums) -> bool:
    """Whether two passes agree on the terms that both have."""
    return all(
        abs(total - those[sql].total) <= TOLERANCE * scale
        for sql, (total, scale) in these.items()
        if sql in those
    )


def guard(verb: str, rows: DataFrame, expected: Checksums) -> Column:
    """Make a condition that is true, or fails the query if `rows` have changed.

    They are summed in a scalar subquery, which Spark runs before the query itself.
    """
    tests = []
    for sql, (total, scale) in expected.items():
        found = f"sum(if(abs({sql}) < {MAX_MAGNITUDE}d, double({sql}), 0d))"
        tests.append(f"abs(coalesce({found}, 0d) - {total}d) > {TOLERANCE * scale}d")
    changed = functions.expr(f"array_contains(array({', '.join(tests)}), true)")
    refusal = functions.raise_error(f"{verb}: {CHANGED}")
    return functions.when(rows.select(changed).scalar(), refusal).otherwise(True)
