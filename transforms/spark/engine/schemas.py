"""Types and columns, from Spark to Polars and back. Arrow is what both speak."""

from collections.abc import Iterable, Mapping

import polars as pl
import pyarrow as pa
from pyspark.errors import PySparkTypeError
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import DataType, StructField, StructType

from tidyverbs.core.checks import Checks
from tidyverbs.core.frames import Types

_STAND_INS: Mapping[type, pl.DataType] = {
    pl.Categorical: pl.String(),
    pl.Enum: pl.String(),
    pl.Float16: pl.Float32(),
    pl.UInt8: pl.Int16(),
    pl.UInt16: pl.Int32(),
    pl.UInt32: pl.Int64(),
    pl.UInt64: pl.Decimal(20, 0),
    pl.Int128: pl.Decimal(38, 0),
    pl.UInt128: pl.Decimal(38, 0),
}
"""What holds the values of each type that Spark lacks."""


def arrow_type(dtype: DataType, zone: str = "UTC") -> pa.DataType:
    """Give the form in which a Spark type travels, with timestamps in `zone`."""
    return _nullable(to_arrow_type(dtype, timezone=zone, prefers_large_types=True))


def polars_type(check: Checks, field: StructField, zone: str) -> pl.DataType:
    """Give the type that a Spark column has in Polars."""
    try:
        return pl.Series(pa.array([], arrow_type(field.dataType, zone))).dtype
    except PySparkTypeError:
        raise check.type_error(
            f'"{field.name}" is {field.dataType.simpleString()}, which Spark cannot '
            "send to Python through Arrow. Cast it or drop it."
        ) from None


def knows_zone(zone: str) -> bool:
    """Whether Polars knows a time zone. Spark has more, such as "GMT+5:30"."""
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return True


def spark_fields(check: Checks, types: Types) -> list[StructField]:
    """Give the Spark columns that hold Polars columns of these types."""
    fields = []
    for name, dtype in types.items():
        if dtype == pl.Object:
            raise check.type_error(f'Spark cannot hold the Python objects of "{name}".')
        empty = pl.Series(dtype=_portable(dtype)).to_arrow()
        fields.append(StructField(name, from_arrow_type(empty.type)))
    return fields


def to_arrow(column: pl.Series, dtype: DataType) -> pa.Array:
    """Convert a column for Spark. A value that would change is an error."""
    column = column.alias("")
    return column.cast(_portable(column.dtype)).to_arrow().cast(arrow_type(dtype))


def to_table(frame: pl.DataFrame, fields: Iterable[StructField]) -> pa.Table:
    """Convert these columns of a frame for Spark."""
    return pa.table(
        {f.name: to_arrow(frame.get_column(f.name), f.dataType) for f in fields}
    )


def by_place(fields: Iterable[StructField]) -> StructType:
    """Name columns by their places: Spark reads dots as paths, and ignores case."""
    return StructType(
        [
            StructField(place_name(i), field.dataType, field.nullable, field.metadata)
            for i, field in enumerate(fields)
        ]
    )


def place_name(place: int) -> str:
    """Name the column at this place."""
    return f"_{place}"


def _nullable(dtype: pa.DataType) -> pa.DataType:
    """Let a struct's fields be null, as Polars makes them where the struct is."""
    if pa.types.is_struct(dtype):
        return pa.struct(
            [
                field.with_type(_nullable(field.type)).with_nullable(True)
                for field in dtype
            ]
        )
    if pa.types.is_list(dtype):
        return pa.list_(_nullable(dtype.value_type))
    if pa.types.is_map(dtype):
        return pa.map_(dtype.key_type, _nullable(dtype.item_type))
    return dtype


def _portable(dtype: pl.DataType | pl.datatypes.DataTypeClass) -> pl.DataType:
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_portable(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _portable(field.dtype) for field in dtype.fields})
    dtype = dtype() if isinstance(dtype, type) else dtype
    return _STAND_INS.get(type(dtype), dtype)
