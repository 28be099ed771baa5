"""Checks of a verb's arguments, made from the schema alone, and their messages."""

import difflib
import functools
import math
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl
import polars.selectors as cs
from polars.exceptions import ColumnNotFoundError, PolarsError

from tidyverbs.core.frames import Computed, Frame, col, read
from tidyverbs.core.text_numbers import ADVICE, TextTally, unparsed_cell

Columns: TypeAlias = str | Sequence[str] | cs.Selector
"""A column's name, a list of names, or a Polars selector."""

Inputs: TypeAlias = Columns | pl.Expr | Sequence[str | pl.Expr]
"""As `Columns`, or Polars expressions: for columns that are only read."""

READ_ONLY = ("by", "order_by", "on", "factors", "weights", "cluster", "groups")
"""The arguments that take `Inputs`."""

Roles: TypeAlias = Mapping[str, str | Sequence[str] | None]
"""The columns that other arguments of the call have taken, by argument."""


class Checks:
    """The checks of one call. Each returns the value in its plain form, or raises.

    It holds no rows, so a lazy verb can keep it to word errors at `collect()`.
    """

    def __init__(self, verb: str) -> None:
        self.verb = verb

    def error(self, message: str) -> ValueError:
        """Make the error for a bad value or bad data, to be raised by the caller."""
        return ValueError(f"{self.verb}: {message}")

    def type_error(self, message: str) -> TypeError:
        """Make the error for a wrong type, to be raised by the caller."""
        return TypeError(f"{self.verb}: {message}")

    def integer(
        self, arg: str, value: object, low: float = -math.inf, high: float = math.inf
    ) -> int:
        """Want a whole number from `low` to `high`."""
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise self.type_error(f"`{arg}` must be an integer, not {value!r}.")
        self._within(arg, int(value), low, high)
        return int(value)

    def number(
        self,
        arg: str,
        value: object,
        low: float = -math.inf,
        high: float = math.inf,
        *,
        finite: bool = True,
    ) -> float:
        """Want a number from `low` to `high`."""
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise self.type_error(f"`{arg}` must be a number, not {value!r}.")
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise self.error(f"`{arg}` is too large for a float.")
        number = float(value)
        if math.isnan(number) or (finite and math.isinf(number)):
            raise self.error(f"`{arg}` cannot be {number}.")
        self._within(arg, number, low, high)
        return number

    def positive(self, arg: str, value: object, *, finite: bool = True) -> float:
        """Want a number above zero."""
        number = self.number(arg, value, finite=finite)
        if number <= 0:
            raise self.error(f"`{arg}` must be above 0, not {value}.")
        return number

    def flag(self, arg: str, value: object) -> bool:
        """Want True or False. Text such as "no" would otherwise count as true."""
        if not isinstance(value, bool) and type(value).__name__ != "bool":  # NumPy's
            raise self.type_error(f"`{arg}` must be True or False, not {value!r}.")
        return bool(value)

    def text(self, arg: str, value: object) -> str:
        """Want a string."""
        if not isinstance(value, str):
            raise self.type_error(f"`{arg}` must be text, not {value!r}.")
        return value

    def choice(self, arg: str, value: object, options: Iterable[str]) -> str:
        """Want one of a few words."""
        options = list(options)
        if not isinstance(value, str) or value not in options:
            raise self.error(
                f"`{arg}` must be one of {quoted(options)}, not {value!r}."
            )
        return value

    def _within(self, arg: str, value: float, low: float, high: float) -> None:
        if value < low:
            raise self.error(f"`{arg}` must be at least {low:,}, not {value:,}.")
        if value > high:
            raise self.error(f"`{arg}` must be at most {high:,}, not {value:,}.")


class _Schema(dict[str, pl.DataType]):
    """A frame's schema, which also gives the type of a `Computed` column."""

    def __missing__(self, name: str) -> pl.DataType:
        if isinstance(name, Computed):
            return name.dtype
        raise KeyError(name)


class FrameChecks(Checks):
    """The checks of one call, with those that need a frame's schema."""

    def __init__(self, verb: str, frame: object, arg: str = "frame") -> None:
        super().__init__(verb)
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            kind = type(frame)
            hint = " Convert it with `pl.from_pandas`." * ("pandas" in kind.__module__)
            raise self.type_error(
                f"`{arg}` must be a Polars DataFrame or LazyFrame, "
                f"not {kind.__module__.partition('.')[0]}.{kind.__name__}.{hint}"
            )
        self.arg = arg
        self.schema: Mapping[str, pl.DataType] = _Schema(
            frame.collect_schema()
            if isinstance(frame, pl.LazyFrame)
            else zip(frame.columns, frame.dtypes, strict=True)  # thrice as fast
        )
        self._frame = frame
        self.skipped_text: dict[str, str] = {}
        """A lazy frame's text columns that a selector skipped, with its argument."""

    def columns(
        self,
        arg: str,
        columns: Inputs | None,
        *,
        taken: Roles | None = None,
        optional: bool = False,
    ) -> list[str]:
        """Resolve names, selectors or expressions to distinct columns.

        A selector skips the columns in `taken`; naming one of them is an error. Only
        an `optional` argument may be None or an empty list.
        """
        roles = _by_column(taken or {})
        parts = [] if columns is None else _parts(columns)
        if not parts and not optional:
            raise self.error(f"`{arg}` must name at least one column.")
        found: dict[str, bool] = {}  # each column, and whether it was named outright
        for part in parts:
            if isinstance(part, str):
                self._require_free(arg, part, roles)
                if found.get(part):
                    raise self.error(f'`{arg}` names "{part}" twice.')
                found[part] = True
            elif cs.is_selector(part):
                for name in self._select(arg, part, roles):
                    found.setdefault(name, False)
            else:
                found |= dict.fromkeys(self._computed(arg, part), True)
        return Computed.told_apart(list(found))

    def column(self, arg: str, column: Inputs, *, taken: Roles | None = None) -> str:
        """Resolve an argument that must come to exactly one column."""
        names = self.columns(arg, column, taken=taken)
        if len(names) != 1:
            raise self.error(f"`{arg}` must be one column, not {quoted(names)}.")
        self.skips_no_numbers(arg, column, taken=taken)
        return names[0]

    def numeric(
        self,
        arg: str,
        columns: Inputs | None,
        *,
        taken: Roles | None = None,
        optional: bool = False,
    ) -> list[str]:
        """Resolve columns that must be integers, floats, decimals or Booleans."""
        names = self.columns(arg, columns, taken=taken, optional=optional)
        kinds = [type(self.schema[name]) for name in names]
        for kind in dict.fromkeys(kinds):
            if not (kind.is_numeric() or kind in (pl.Boolean, pl.Null)):
                name = names[kinds.index(kind)]
                raise self.type_error(
                    f'`{arg}` must be numeric, but "{name}" is {self.describe(name)}'
                )
        self.skips_no_numbers(arg, columns, taken=taken)
        return names

    def skips_no_numbers(
        self, arg: str, columns: Inputs | None, *, taken: Roles | None = None
    ) -> None:
        """Refuse a selector that skips numbers read as text: "2,5", or "NA" among them.

        A lazy frame cannot be read here, so its columns are left to `guarded`.
        """
        selectors = [p for p in _parts(columns) if type(p) is not str and _selects(p)]
        roles = _by_column(taken or {})
        for name, dtype in self.schema.items() if selectors else ():
            if type(dtype) is not pl.String or name in roles:
                continue
            if any(_would_take(s, self._frame.lazy(), name) for s in selectors):
                if isinstance(self._frame, pl.LazyFrame):
                    self.skipped_text[name] = arg
                else:
                    tally = TextTally.of(read(self._frame, [name])[name])
                    refuse_skipped_numbers(self.verb, arg, name, tally)

    def guarded(self, frame: Frame) -> Frame:
        """Have a lazy frame make the checks of `skips_no_numbers` when it is read.

        They see whole columns, so a verb that streams does without them.
        """
        for name, arg in self.skipped_text.items():
            guard = functools.partial(_all_rows_pass, self.verb, arg, name)
            frame = frame.filter(col(name).alias("").map_batches(guard, pl.Boolean))
        return frame

    def describe(self, name: str) -> str:
        """End a sentence on a column of no numbers: its type, and a cell at fault."""
        dtype, cell = self.schema[name], None
        if dtype != pl.String:
            return f"{dtype}."
        if isinstance(self._frame, pl.DataFrame):
            cell = unparsed_cell(read(self._frame, [name])[name])
        return f"String, with {cell}. {ADVICE}" if cell else f"String. {ADVICE}"

    def numeric_column(
        self, arg: str, column: Inputs, *, taken: Roles | None = None
    ) -> str:
        """Resolve an argument that must come to exactly one numeric column."""
        return self.numeric(arg, self.column(arg, column, taken=taken))[0]

    def keys(
        self, arg: str, columns: Inputs | None, *, taken: Roles | None = None
    ) -> list[str]:
        """Resolve optional columns whose values tell groups apart."""
        names = self.columns(arg, columns, taken=taken, optional=True)
        for name in names:
            if self.schema[name] == pl.Object:
                raise self.type_error(
                    f'`{arg}` cannot group by "{name}", which holds Python objects.'
                )
        return names

    def new_name(self, name: str | None, default: str) -> str:
        """Name the one column that a verb adds. Only a chosen name may replace."""
        if name is not None:
            return self.text("name", name)
        self.unused([default], "Pass `name=` to choose another name, or to replace it.")
        return default

    def new_names(self, prefix: str, defaults: Iterable[str]) -> list[str]:
        """Name the several columns that a verb adds."""
        names = [self.text("prefix", prefix) + name for name in defaults]
        self.unused(names, "Drop or rename it, or pass another `prefix=`.")
        return names

    def unused(self, names: Iterable[str], fix: str) -> None:
        """Refuse to write a column that the frame has, or to write one twice."""
        seen = set()
        for name in names:
            if name in self.schema:
                raise self.error(f'the frame already has a column "{name}". {fix}')
            if name in seen:
                raise self.error(f'two new columns would both be called "{name}".')
            seen.add(name)

    def made_by(self, maker: str, names: Iterable[str]) -> None:
        """Want the columns that an earlier verb, `maker`, gives."""
        for name in names:
            if name not in self.schema:
                raise ColumnNotFoundError(
                    f'{self.verb}: `{self.arg}` has no column "{name}". '
                    f"Pass the result of `{maker}`."
                )

    def _require_free(self, arg: str, name: str, roles: Mapping[str, str]) -> None:
        if name not in self.schema and not isinstance(name, Computed):
            raise ColumnNotFoundError(
                f'{self.verb}: `{arg}` names "{name}", which isn\'t a column.\n'
                + _suggestion(name, list(self.schema))
            )
        if name in roles:
            raise self.error(f'"{name}" cannot be both `{roles[name]}` and in `{arg}`.')

    def _select(self, arg: str, selector: Any, roles: Mapping[str, str]) -> list[str]:
        names = [name for name in self._schema_of(arg, selector) if name not in roles]
        if not names:
            raise self.error(f"the selector in `{arg}` matches no free column.")
        return names

    def _computed(self, arg: str, expression: object) -> list[Computed]:
        if arg not in READ_ONLY or not isinstance(expression, pl.Expr):
            last = "selector or expression" if arg in READ_ONLY else "selector"
            hint = " Add it with `with_columns`." * isinstance(expression, pl.Expr)
            raise self.type_error(
                f"`{arg}` must be a column's name, a list of names or a Polars "
                f"{last}, not {type(expression).__name__}.{hint}"
            )
        if not (schema := self._schema_of(arg, expression)):
            raise self.error(f"the expression in `{arg}` gives no column.")
        rowwise = expression.meta.is_row_separable(schema=self.schema)
        return Computed.outputs(expression, schema, rowwise)

    def _schema_of(self, arg: str, expression: pl.Expr) -> pl.Schema:
        try:
            return self._frame.lazy().select(expression).collect_schema()
        except ColumnNotFoundError as error:
            raise ColumnNotFoundError(f"{self.verb}: in `{arg}`, {error}") from None
        except PolarsError as error:
            raise self.error(f"in `{arg}`, {error}") from None


def refuse_skipped_numbers(verb: str, arg: str, name: str, tally: TextTally) -> None:
    """Raise if a text column that a selector skipped is numbers after all."""
    if (cell := tally.misread_cell) is not None:
        raise Checks(verb).type_error(
            f'the selector in `{arg}` would skip "{name}", which is text because of '
            f"cells such as {cell!r}. {ADVICE} If not, leave it out of the selector."
        )


def _all_rows_pass(verb: str, arg: str, name: str, texts: pl.Series) -> pl.Series:
    refuse_skipped_numbers(verb, arg, name, TextTally.of(texts))
    return pl.repeat(True, len(texts), eager=True)


def _selects(part: object) -> bool:
    """Tell a selector, or an expression on one such as `cs.numeric().log()`."""
    return isinstance(part, pl.Expr) and part.meta.has_multiple_outputs()


def _would_take(selector: Any, rows: pl.LazyFrame, name: str) -> bool:
    """Tell whether a selector gives more columns once a text column is parsed."""

    def width(dtype: type[pl.DataType]) -> int:
        frame = rows.cast({cs.by_name(name): dtype})
        try:
            return len(frame.select(selector).collect_schema())
        except PolarsError:  # an expression that wants the text
            return 0

    return max(width(pl.Float64), width(pl.Int64)) > width(pl.String)


def _suggestion(name: str, columns: Sequence[str]) -> str:
    """Say why a name may be missing: a misspelling, or a file that was misread."""
    for column in columns:
        for separator in ";\t|,":
            if separator in column and name in column.split(separator):
                return (
                    f"There is a column {column!r}. Read the file with "
                    f"`separator={separator!r}`."
                )
    folded = {column.casefold().strip(): column for column in columns}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f'Did you mean "{folded[close[0]]}"?'
    return f"The columns are {quoted(columns) or 'none'}."


def _by_column(taken: Roles) -> dict[str, str]:
    return {
        name: role
        for role, names in taken.items()
        for name in ([names] if isinstance(names, str) else names or ())
    }


def _parts(columns: object) -> list[object]:
    return [p if type(p) is str else _simplified(p) for p in _as_list(columns)]


def _simplified(part: object) -> object:
    """Take `pl.col("x")` as a name, and `pl.col("x", "y")` as a selector."""
    if isinstance(part, pl.Expr) and not cs.is_selector(part):
        if part.meta.is_column():
            return part.meta.output_name()
        if part.meta.is_column_selection():
            return part.meta.as_selector()
    return part


def _as_list(columns: object) -> list[object]:
    # A set is left whole, to be refused: its order would change from run to run.
    whole = (str, bytes, set, frozenset, pl.DataFrame)
    if isinstance(columns, Iterable) and not isinstance(columns, whole):
        return list(columns)
    return [columns]


def quoted(names: Sequence[object], most: int = 8) -> str:
    """List a few names for a message."""
    shown = ", ".join(f'"{name}"' for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
