"""Types and columns, from Spark to Polars and back. Arrow is what both speak."""

import re
from collections.abc import Iterable, Mapping

import polars as pl
import pyarrow as pa
from pyspark.errors import PySparkTypeError
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import (
    ArrayType,
    DataType,
    MapType,
    StructField,
    StructType,
    TimestampType,
    UserDefinedType,
)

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

_ALIASES = {"Z": "UTC", "UT": "UTC"}


def arrow_type(dtype: DataType, zone: str = "UTC") -> pa.DataType:
    """Give the form in which a Spark type travels, with timestamps in `zone`.

    A struct's fields may be null, as Polars makes them where the struct is.
    """
    match dtype:
        case TimestampType():
            return pa.timestamp("us", zone)
        case UserDefinedType():
            return arrow_type(dtype.sqlType(), zone)
        case ArrayType():
            return pa.list_(arrow_type(dtype.elementType, zone))
        case MapType():
            key, value = dtype.keyType, dtype.valueType
            return pa.map_(arrow_type(key, zone), arrow_type(value, zone))
        case StructType():
            return pa.struct([(f.name, arrow_type(f.dataType, zone)) for f in dtype])
    plain = to_arrow_type(dtype, prefers_large_types=True)
    if pa.types.is_struct(plain):  # a variant or a geometry
        return pa.struct([field.with_nullable(True) for field in plain])
    return plain


def is_collated(dtype: DataType) -> bool:
    """Whether a type holds text that Spark compares otherwise than byte by byte."""
    return bool(re.search(r" collate (?!UTF8_BINARY\b)", dtype.simpleString()))


def polars_type(check: Checks, field: StructField, zone: str) -> pl.DataType:
    """Give the type that a Spark column has in Polars."""
    try:
        return pl.Series(pa.array([], arrow_type(field.dataType, zone))).dtype
    except PySparkTypeError:
        raise check.type_error(
            f'"{field.name}" is {field.dataType.simpleString()}, which Spark cannot '
            "send to Python through Arrow. Cast it or drop it."
        ) from None


def polars_zone(zone: str) -> str | None:
    """Spell a time zone as Polars does. It lacks some of Spark's, such as GMT+5:30."""
    if hours := re.fullmatch(r"(?:UTC|GMT|UT)?([+-])(\d\d?)(?::?00){0,2}", zone):
        zone = f"{hours[1]}{hours[2]:0>2}:00"
    try:
        times = pl.Series(dtype=pl.Datetime).dt.replace_time_zone(
            _ALIASES.get(zone, zone)
        )
    except pl.exceptions.PolarsError:
        return None
    assert isinstance(times.dtype, pl.Datetime)
    return times.dtype.time_zone


def spark_fields(check: Checks, types: Types) -> list[StructField]:
    """Give the Spark columns that hold Polars columns of these types."""
    fields = []
    for name, dtype in types.items():
        if dtype == pl.Object:
            raise check.type_error(f'Spark cannot hold the Python objects of "{name}".')
        empty = pl.Series(dtype=_portable(dtype)).to_arrow()
        held_as = from_arrow_type(empty.type, prefer_timestamp_ntz=True)
        fields.append(StructField(name, held_as))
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
            for i, field in enumerate(map(_nullable_voids, fields))
        ]
    )


def place_name(place: int) -> str:
    """Name the column at this place."""
    return f"_{place}"


def _nullable_voids(field: StructField) -> StructField:
    """To Spark, the void items of `array()` are never null. Arrow refuses that."""
    if "void" in field.dataType.simpleString():
        return StructType([field]).toNullable().fields[0]
    return field


def _portable(dtype: pl.DataType | pl.datatypes.DataTypeClass) -> pl.DataType:
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_portable(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _portable(field.dtype) for field in dtype.fields})
    dtype = dtype() if isinstance(dtype, type) else dtype
    return _STAND_INS.get(type(dtype), dtype)
