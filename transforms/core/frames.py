"""Run one computation on an eager frame now, or on a lazy frame at `collect()`.

A verb hands these functions a `compute` that takes `Data` and knows nothing of
laziness. None of them lets a later filter or slice change what `compute` sees, unless
it is declared to treat each row alone.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import TypeAlias, TypeVar

import polars as pl
import polars.selectors as cs

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
AnyFrame: TypeAlias = pl.DataFrame | pl.LazyFrame
Types: TypeAlias = Mapping[str, pl.DataType | type[pl.DataType]]

Data: TypeAlias = Mapping[str, pl.Series]
"""Columns by name. The Series themselves are unnamed, because Polars reads a name
such as "^a.*$" as a pattern even inside a Series' own methods."""


class Computed(str):
    """The name of a column that an expression computes. It stands wherever a name can.

    It equals only itself, so `by=pl.col("date").dt.year()` and `order_by="date"` stay
    two columns, though both are called "date". `str` gives the plain name.
    """

    expr: pl.Expr
    dtype: pl.DataType
    rowwise: bool
    """Whether each value is known to come from its own row alone."""
    _token: uuid.UUID
    """Its identity, which a copy in another process shares."""

    def __hash__(self) -> int:
        return hash(self._token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Computed) and self._token == other._token

    def __ne__(self, other: object) -> bool:
        return not self == other

    @classmethod
    def named(
        cls, name: str, expr: pl.Expr, dtype: pl.DataType, rowwise: bool
    ) -> "Computed":
        """Stand for an expression that gives one column, of the frame's length."""
        new = cls(name)
        new.expr, new.dtype, new.rowwise, new._token = (
            expr,
            dtype,
            rowwise,
            uuid.uuid4(),
        )
        return new

    @classmethod
    def outputs(
        cls, expression: pl.Expr, schema: pl.Schema, rowwise: bool
    ) -> list["Computed"]:
        """Stand for each column of an expression, whose result has this schema."""
        # Beside a column of the frame's length, a scalar is repeated to fit.
        both = pl.struct(expression, pl.int_range(pl.len()).alias(spare_name(schema)))
        both = both.struct.rename_fields([f"_{i}" for i in range(len(schema) + 1)])
        return [
            cls.named(name, both.struct.field(f"_{i}"), dtype, rowwise)
            for i, (name, dtype) in enumerate(schema.items())
        ]

    @classmethod
    def told_apart(cls, names: Sequence[str]) -> list[str]:
        """Number the computed columns that share a name: "x", "x_2", "x_3"."""
        if cls not in map(type, names):
            return list(names)
        used, result = {name for name in names if not isinstance(name, cls)}, []
        for name in names:
            if isinstance(name, cls):
                tries = (f"{name}_{i}" if i > 1 else str(name) for i in count(1))
                used.add(free := next(n for n in tries if n not in used))
                if free != str(name):
                    name = cls.named(free, name.expr, name.dtype, name.rowwise)
            result.append(name)
        return result


def col(name: str) -> pl.Expr:
    """Refer to the column of exactly this name, be it "*" or "^a.*$"."""
    if isinstance(name, Computed):
        return name.expr.alias(str(name))
    return cs.by_name(name).as_expr()


class _FrameData(Mapping[str, pl.Series]):
    """Columns of a frame, by our names. Only those asked for become Series."""

    def __init__(
        self,
        names: Sequence[str],
        frame: pl.DataFrame,
        columns: Sequence[str] | None = None,
    ) -> None:
        """`columns` are the frame's own names for them: by default, all that it has."""
        own = frame.columns if columns is None else columns
        self.frame, self.columns = frame, dict(zip(names, own, strict=True))
        self._series: dict[str, pl.Series] = {}

    def __getitem__(self, name: str) -> pl.Series:
        if name not in self._series:
            self._series[name] = self.frame.get_column(self.columns[name]).alias("")
        return self._series[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


def read(frame: AnyFrame, names: Iterable[str]) -> Data:
    """Read some columns now, collecting only those from a lazy frame."""
    names = list(dict.fromkeys(names))
    if isinstance(frame, pl.LazyFrame) or Computed in map(type, names):
        return _FrameData(names, frame.lazy().select(_selection(names)).collect())
    return _FrameData(names, frame, names)


def as_frame(data: Data, names: Sequence[str]) -> pl.DataFrame:
    """Put columns side by side, under any names: wide work is quicker done at once."""
    if isinstance(data, _FrameData) and len(set(names)) == len(names):
        return data.frame[:, list(map(data.columns.__getitem__, names))]
    return pl.DataFrame({f"_{i}": data[name] for i, name in enumerate(names)})


def _selection(names: Sequence[str]) -> list[pl.Expr]:
    if Computed not in map(type, names):  # one selector plans faster than many
        return [cs.by_name(names).as_expr()]
    return [col(name).alias(f"_{i}") for i, name in enumerate(names)]


def collected(frame: AnyFrame) -> pl.DataFrame:
    """Read a whole frame now."""
    return frame.collect() if isinstance(frame, pl.LazyFrame) else frame


def match_laziness(frame: Frame, result: pl.DataFrame) -> Frame:
    """Make a finished result lazy if `frame` is: for searches and training."""
    return result.lazy() if isinstance(frame, pl.LazyFrame) else result


def add_columns(
    frame: Frame,
    inputs: Iterable[str],
    compute: Callable[[Data], Sequence[pl.Series]],
    outputs: Types,
    *,
    rowwise: bool = False,
) -> Frame:
    """Add or replace `outputs` with what `compute` makes of `inputs`, in that order.

    With `rowwise`, a lazy frame streams: `compute` gets batches, on several threads.
    """
    names = list(dict.fromkeys(inputs))
    if isinstance(frame, pl.DataFrame):
        results = zip(outputs, compute(read(frame, names)), strict=True)
        made = [series.alias(name) for name, series in results]
        replaces = not outputs.keys().isdisjoint(frame.columns)
        return frame.with_columns(made) if replaces else frame.hstack(made)

    def made_from(batch: pl.Series) -> Sequence[pl.Series]:
        return compute(_FrameData(names, batch.struct.unnest()))

    mapped = partial(pl.struct(_selection(names)).map_batches, is_elementwise=rowwise)
    if len(outputs) == 1:
        [(name, dtype)] = outputs.items()
        return frame.with_columns(mapped(lambda b: made_from(b)[0], dtype).alias(name))

    def packed(batch: pl.Series) -> pl.Series:
        results = zip(outputs, made_from(batch), strict=True)
        first, *rest = (series.alias(name) for name, series in results)
        return first.to_frame().hstack(rest).to_struct()

    # Unpacking in the same step would run `compute` once for every field.
    order = list(dict.fromkeys([*frame.collect_schema(), *outputs]))
    spare = spare_name(order)
    return (
        frame.with_columns(mapped(packed, pl.Struct(outputs)).alias(spare))
        .drop(cs.by_name(list(outputs), require_all=False))
        .unnest(spare)
        .select(cs.by_name(order))
    )


def keep_rows(
    frame: Frame,
    inputs: Iterable[str],
    compute: Callable[[Data], pl.Series],
    *,
    rowwise: bool = False,
) -> Frame:
    """Keep the rows for which `compute` gives True."""
    if isinstance(frame, pl.DataFrame):
        return frame.filter(compute(read(frame, inputs)))
    spare = spare_name(frame.collect_schema())
    marked = add_columns(
        frame, inputs, lambda d: [compute(d)], {spare: pl.Boolean}, rowwise=rowwise
    )
    return marked.filter(spare).drop(spare)


def summarise(
    frame: Frame,
    inputs: Iterable[str],
    compute: Callable[[Data], pl.DataFrame],
    schema: Types,
) -> Frame:
    """Replace the frame with the one that `compute` makes from `inputs`."""
    names = list(dict.fromkeys(inputs))
    if isinstance(frame, pl.DataFrame):
        return compute(read(frame, names))
    plain = {str(name): dtype for name, dtype in schema.items()}
    selected = frame.select(_selection(names))
    return rebuild(selected, lambda rows: compute(_FrameData(names, rows)), plain)


def rebuild(
    frame: Frame, compute: Callable[[pl.DataFrame], pl.DataFrame], schema: Types
) -> Frame:
    """Replace the frame with the one that `compute` makes from all of it."""
    if isinstance(frame, pl.DataFrame):
        return compute(frame)
    return frame.map_batches(compute, schema=schema)


def spare_name(names: Iterable[str]) -> str:
    """Find a name for a working column that is none of `names`."""
    used, name = set(names), "_tidyverbs"
    while name in used:
        name += "_"
    return name
