"""Run any Polars verb or chain for each group."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import polars as pl
import polars.selectors as cs
import pyarrow as pa
from polars.exceptions import ColumnNotFoundError
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from tidyverbs.core.checks import Checks, Inputs, quoted
from tidyverbs.core.frames import AnyFrame, Data, Types, collected
from tidyverbs.core.groups import group_ids
from tidyverbs.spark.engine.arguments import refuses_spark_columns
from tidyverbs.spark.engine.chunks import Chunk, to_polars
from tidyverbs.spark.engine.schemas import spark_fields, to_table
from tidyverbs.spark.engine.source import Source

Chain: TypeAlias = Callable[[Any], AnyFrame]


class _Group(NamedTuple):
    rows: pl.DataFrame
    keys: Sequence[pl.Series]
    """The keys of the whole chunk, in which `first` is a row of this group."""
    first: int


@refuses_spark_columns
def for_each_group(
    frame: DataFrame, chain: Chain, *, by: Inputs, schema: Types | None = None
) -> DataFrame:
    """Run a function of a Polars frame on each group, and stack what it gives.

    Each group must fit in a worker's memory. Its rows come sorted by their columns,
    from left to right, so that no result depends on how the table was partitioned. Sort
    them in `chain` if their order has a meaning.

    Parameters
    ----------
    chain
        Takes a Polars DataFrame of one group, and gives a Polars frame. The columns of
        `by` that it drops are put back, in front.
    by
        What tells the groups apart. Null is a group.
    schema
        The Polars types of what `chain` gives. By default they are worked out from an
        empty LazyFrame or, for a chain that needs rows, by running it on one group.

    Examples
    --------
    >>> stops = [("A", 0, 0), ("A", 3, 4), ("B", 0, 0), ("B", 0, 1)]
    >>> stops = spark.createDataFrame(stops, "van string, x int, y int")
    >>> def length(van):
    ...     return van.pipe(tv.shortest_tour, ["x", "y"]).select(pl.sum("leg"))
    >>> stops.transform(tvs.for_each_group, length, by="van").sort("van").collect()
    [Row(van='A', leg=10.0), Row(van='B', leg=2.0)]
    """
    source = Source("for_each_group", frame)
    check = source.check
    keys = check.keys("by", check.columns("by", by))
    if not callable(chain):
        raise check.type_error(
            f"`chain` must be a function of a Polars frame, not {type(chain).__name__}."
        )
    if not isinstance(schema, Mapping | None):
        raise check.type_error(
            '`schema` must give Polars types by name, such as {"n": pl.Int64}, '
            f"not {type(schema).__name__}."
        )
    located = {n: (i, source.fields.arrow_type(n)) for i, n in enumerate(source.fields)}

    def groups(chunk: Chunk) -> list[_Group]:
        return _groups(to_polars(chunk.extra, located), [chunk.data[k] for k in keys])

    guessed = schema is None
    types = pl.Schema(
        _inferred(source, chain, keys, groups) if schema is None else schema
    )
    dropped = {str(key): i for i, key in enumerate(keys) if str(key) not in types}

    def run(group: _Group) -> pl.DataFrame:
        result = _conformed(check, _result(check, chain, group.rows), types, guessed)
        labels = {
            name: group.keys[i].new_from_index(group.first, len(result))
            for name, i in dropped.items()
        }
        return pl.DataFrame(labels | result.to_dict())

    def work(chunk: Chunk) -> pa.Table:
        return to_table(pl.concat(map(run, groups(chunk))), fields)

    # A column that keeps its name and type keeps what Polars cannot see of its type.
    fields = [source.fields[keys[i]] for i in dropped.values()]
    for field in spark_fields(check, types):
        if check.schema.get(field.name) == types[field.name]:
            field.dataType = source.fields[field.name].dataType
        fields.append(field)
    fields = StructType(fields).toNullable().fields
    return source.map(keys, work, fields, whole=True, by=keys)


def _groups(data: Data, keys: Sequence[pl.Series]) -> list[_Group]:
    # By place, since `sort` and `partition_by` would read some names as patterns.
    columns = [*data.values(), pl.Series(group_ids(keys).ids)]
    rows = pl.DataFrame({f"_{i}": column for i, column in enumerate(columns)})
    rows = rows.with_columns(row=pl.int_range(pl.len())).sort(cs.all())
    groups = []
    for group in rows.partition_by(f"_{len(data)}", include_key=False):
        first = group.drop_in_place("row")[0]
        group.columns = list(data)
        groups.append(_Group(group, keys, first))
    return groups


def _result(check: Checks, chain: Chain, group: pl.DataFrame) -> pl.DataFrame:
    result = chain(group)
    if not isinstance(result, pl.DataFrame | pl.LazyFrame):
        raise check.type_error(
            f"`chain` must give a Polars frame, not {type(result).__name__}."
        )
    return collected(result)


def _inferred(
    source: Source,
    chain: Chain,
    keys: Sequence[str],
    groups: Callable[[Chunk], list[_Group]],
) -> pl.Schema:
    """Find the types that `chain` gives: from no rows, or else from one group."""
    try:
        plan = chain(source.empty)
        if isinstance(plan, pl.LazyFrame):
            return plan.collect_schema()
    except ColumnNotFoundError:
        raise
    except Exception:  # it needs rows, or is wrong in a way that they will show too
        pass

    check = source.check

    def tried(chunk: Chunk) -> pl.Schema:
        return _result(check, chain, groups(chunk)[0].rows).schema

    if (found := source.first(keys, tried, by=keys)) is not None:
        return found
    return _result(check, chain, source.empty.collect()).schema


def _conformed(
    check: Checks, result: pl.DataFrame, types: pl.Schema, guessed: bool
) -> pl.DataFrame:
    """Want the columns that Spark was promised. Only a stated type may be cast to."""
    if set(result.columns) != set(types):
        raise check.error(
            f"`chain` must give every group the columns {quoted(types.names())}, "
            f"but gave one {quoted(result.columns)}."
            + " If those are right, pass `schema=`."
            * guessed
        )
    for name, dtype in result.schema.items():
        if guessed and dtype not in (types[name], pl.Null):
            raise check.type_error(
                f'`chain` gave "{name}" as {types[name]} and then as {dtype}. '
                "Cast it, or pass `schema=`."
            )
    return pl.DataFrame(
        {name: result.get_column(name).alias("").cast(to) for name, to in types.items()}
    )
