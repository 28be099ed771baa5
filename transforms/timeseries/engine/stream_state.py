"""What a stream remembers between batches, and its stored form."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Flags, Floats
from tidyverbs.timeseries.engine.arrow_buffers import boolean_series
from tidyverbs.timeseries.engine.spec import WindowSpec
from tidyverbs.timeseries.kernels.exponential import EMPTY

VERSION = 2
HELD, SETTINGS = "stream_held", "stream_settings"
WAITING, ROW, EMA = "stream_waiting", "stream_row", "stream_ema"
STATE_COLUMNS = (HELD, WAITING, ROW, EMA, SETTINGS)


@dataclass(frozen=True)
class StreamState:
    """Rows in order of arrival, and how far each has got."""

    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    held: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    """Which have not been returned."""
    waiting: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    """Which of those may still have an earlier row put before them."""
    emas: Floats | None = None
    """Under half-lives, the recurrences' states after each row that was returned."""

    def with_rows(self, rows: pl.DataFrame) -> "StreamState":
        """Take these rows, which are its own followed by new ones."""
        new = np.ones(len(rows) - len(self.rows), np.bool_)
        held, waiting = np.append(self.held, new), np.append(self.waiting, new)
        return StreamState(rows, held, waiting, self.emas)

    def to_frame(self, spec: WindowSpec | None) -> pl.DataFrame:
        """Store it. There is no `spec` before the first batch."""
        count = len(self.rows)
        text = json.dumps({"version": VERSION} | _settings(spec)) if spec else ""
        columns = [
            pl.Series(HELD, self.held),
            pl.Series(WAITING, self.waiting),
            pl.Series(ROW, np.arange(count)),
        ]
        if self.emas is not None and count:
            columns.append(pl.Series(EMA, self.emas.reshape(count, -1)))
        label = pl.Series(SETTINGS, [text], pl.Enum([text])).new_from_index(0, count)
        return frame_of([*self.rows, *columns, label])

    @classmethod
    def from_frame(cls, check: Checks, stored: pl.DataFrame) -> tuple[Self, list[Any]]:
        """Read any version, in any row order. Also give the settings that it names."""
        settings = [_parsed(check, text) for text in stored[SETTINGS].unique()]
        numbered = any([one.pop("version", 1) > 1 for one in settings])  # noqa: C419
        if numbered:
            arrivals = _column(check, stored, ROW, pl.Int64).to_numpy()
            if (np.diff(arrivals) < 0).any():
                stored = stored[arrivals.argsort(kind="stable")]
        held = _column(check, stored, HELD, pl.Boolean).to_numpy()
        waiting, emas = np.zeros_like(held), None
        if numbered:
            waiting = held & _column(check, stored, WAITING, pl.Boolean).to_numpy()
        if settings and (half_lives := settings[0].get("half_life")):
            shape = len(half_lives) * len(settings[0]["columns"]), len(EMPTY)
            dtype = pl.Array(pl.Float64, shape[0] * shape[1])
            emas = _column(check, stored, EMA, dtype).to_numpy().reshape(-1, *shape)
        rows = frame_of(c for c in stored if c.name not in STATE_COLUMNS)
        return cls(rows, held, waiting, emas), settings


def require_settings(check: Checks, spec: WindowSpec, stored: list[Any]) -> None:
    """Refuse a state whose rows were kept for other windows or series."""
    for settings in stored:
        if settings != _settings(spec):
            raise check.error(
                f"`state` is from a stream with {json.dumps(settings)}, but this one "
                f"has {json.dumps(_settings(spec))}."
            )


def compacted(rows: pl.DataFrame, kept: Flags) -> pl.DataFrame:
    """Copy a few rows, whose text would keep that of their whole batches in memory."""

    def copied(column: pl.Series) -> pl.Series:
        dtype = column.dtype
        if dtype in (pl.String, pl.Binary) or dtype.is_nested():
            return pl.Series(column.name, column.to_arrow()).cast(dtype)
        return column.rechunk()

    return frame_of(map(copied, rows.filter(boolean_series(kept))))


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Make a frame. Given a list, Polars would rename a column whose name is empty."""
    return pl.DataFrame({column.name: column for column in columns})


def _settings(spec: WindowSpec) -> dict[str, Any]:
    """Give all that decides what a state holds. Defaults are left out, as version 1."""
    labels = [window.label for window in spec.windows]
    settings: dict[str, Any] = {"window": sorted(labels)}
    if spec.half_lives:
        settings = {
            "half_life": labels,
            "columns": [analysis.inputs[0] for analysis in spec.analyses],
            "weights": spec.weights and str(spec.weights),
            "min_samples": [window.min_samples for window in spec.windows],
        }
    settings["by"] = sorted(map(str, spec.by))
    settings["order_by"] = list(map(str, spec.order_by))
    return settings | ({"closed": "left"} if spec.closed_left else {})


def _parsed(check: Checks, text: object) -> dict[str, Any]:
    try:
        settings = dict(json.loads(str(text)))
    except (TypeError, ValueError):
        raise check.error(f'"{SETTINGS}" in `state` cannot be {text!r}.') from None
    if settings.get("version", 1) not in range(1, VERSION + 1):
        raise check.error(
            f"`state` is of version {settings['version']}, and this release reads up "
            f"to {VERSION}. Upgrade tidyverbs."
        )
    return settings


def _column(check: Checks, stored: pl.DataFrame, name: str, dtype: Any) -> pl.Series:
    """Read a column of the state's own, which a round trip may have retyped."""
    column: pl.Series | None = stored.get_column(name, default=None)
    if column is not None and dtype != pl.Boolean:
        try:
            column = column.cast(dtype)
        except pl.exceptions.PolarsError:
            column = None
    if column is None or column.dtype != dtype or column.has_nulls():
        wanted = "true or false" if dtype == pl.Boolean else "as `stream.state` gave it"
        raise check.error(f'"{name}" in `state` must be {wanted}.')
    return column
