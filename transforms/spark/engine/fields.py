"""A Spark frame's columns as Polars sees them, and the SQL that selects them."""

from collections import Counter
from collections.abc import Iterable

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField

from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import Computed
from tidyverbs.spark.engine import schemas


class Fields(dict[str, StructField]):
    """A Spark frame's fields by name. It also gives one for a `Computed` column."""

    def __init__(self, verb: str, frame: DataFrame) -> None:
        check = Checks(verb)
        _require_frame(check, frame)
        super().__init__((field.name, field) for field in frame.schema)
        self._places = {name: schemas.place_name(i) for i, name in enumerate(self)}
        self.all_sql = list(self._places.values())
        self.is_streaming = frame.isStreaming
        self._conf = frame.sparkSession.conf
        self._session_zone = str(self._conf.get("spark.sql.session.timeZone"))
        self._zone = schemas.polars_zone(self._session_zone)
        types = {
            name: schemas.polars_type(check, field, self._zone or "UTC")
            for name, field in self.items()
        }
        self.empty = pl.LazyFrame(schema=types)
        self.check = FrameChecks(verb, self.empty)

    def __missing__(self, name: str) -> StructField:
        if not isinstance(name, Computed):
            raise KeyError(name)
        return schemas.spark_fields(self.check, {str(name): name.dtype})[0]

    def sql(self, name: str) -> str:
        """Name a column by its place, which Spark cannot misread."""
        return self._places[name]

    def key_sql(self, name: str) -> str:
        """Select a column so that values which Spark holds equal have equal bytes.

        Under a collation, each value becomes the shortest and first of its spellings in
        the table. That costs a shuffle, since Spark does not show its sort keys.
        """
        column = self.sql(name)
        if not schemas.is_collated(self[name].dataType):
            return column
        spelling = f"to_json(struct({column}))"
        rank = f"struct(length({spelling}), {spelling})"
        return f"min_by({column}, {rank}) over (partition by {column})"

    def arrow_type(self, name: str) -> pa.DataType:
        """Give the type in which to read a column: timestamps in the session's zone."""
        dtype = self[name].dataType
        found = schemas.arrow_type(dtype, self._zone or self._session_zone)
        if not self._zone and found != schemas.arrow_type(dtype):
            raise self.check.error(
                f'"{name}" is in the time zone "{self._session_zone}", which Polars '
                "does not know. Set spark.sql.session.timeZone to a region, such as "
                '"Asia/Kolkata".'
            )
        return found

    def require_bounded(self) -> None:
        """Refuse a stream."""
        if self.is_streaming:
            raise self.check.error(
                "this needs all the rows of a table or a group, and a stream has no "
                "end. To work on each micro-batch alone, call it in `foreachBatch`."
            )

    def require_distinct(self, names: Iterable[str]) -> None:
        """Refuse a new column whose name differs from another's by case alone."""
        seen: dict[str, str] = {}
        for name in names:
            twin = seen.setdefault(name.lower(), name)
            if twin == name or (twin in self and name in self):
                continue
            if str(self._conf.get("spark.sql.caseSensitive")).lower() != "true":
                raise self.check.error(
                    f'Spark could not tell the columns "{twin}" and "{name}" apart. '
                    "Rename one, or set spark.sql.caseSensitive to true."
                )


def _require_frame(check: Checks, frame: object) -> None:
    if not isinstance(frame, DataFrame):
        kind = type(frame)
        library = kind.__module__.partition(".")[0]
        raise check.type_error(
            f"`frame` must be a Spark DataFrame, not {library}.{kind.__name__}."
            + " The verbs for Polars are in `tidyverbs` itself." * (library == "polars")
        )
    for name, count in Counter(frame.columns).items():
        if count > 1:
            raise check.error(f'`frame` has {count} columns called "{name}". Keep one.')
