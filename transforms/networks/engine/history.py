"""The record of training: JSON text in the first row of a weights frame.

It is text so that the frame survives a CSV file. Release 0.1.0 stored structs.
"""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import Data, Frame, summarise
from tidyverbs.networks.engine.fit import Epoch

LOSSES = pl.Schema(
    {
        "epoch": pl.Int64,
        "loss": pl.Float64,
        "validation_loss": pl.Float64,
        "learning_rate": pl.Float64,
        "optimizer": pl.String,
    }
)


def to_record(classes: pl.Series, history: Sequence[Epoch], penalty: str | None) -> str:
    """Write any penalty, a list for each of the epochs' fields, and the classes."""
    record: dict[str, object] = {"penalty": penalty} if penalty else {}
    for name, values in zip(Epoch._fields, zip(*history, strict=True), strict=False):
        if any(value is not None for value in values):
            record[name] = [_rounded(value) for value in values]
    labels = classes.to_list()
    if isinstance(labels[0], str | int | float):
        record["classes"] = labels
    return json.dumps(record, ensure_ascii=False)


def _rounded(value: object) -> object:
    """Drop the last digits, which depend on the order in which rows were summed."""
    return float(f"{value:.11g}") if isinstance(value, float) else value


def read_records(check: Checks, history: pl.Series) -> list[dict[str, Any]]:
    """Parse the cells of a "history" column that hold a record."""
    cells = history.drop_nulls()
    if isinstance(history.dtype, pl.List):
        # Through JSON, a field with no values has lost its type.
        frames = (c.struct.unnest() for c in cells if len(c) and c.dtype == pl.Struct)
        return [frame.to_dict(as_series=False) for frame in frames]
    try:
        return [dict(json.loads(cell)) for cell in cells if cell]
    except (TypeError, ValueError):
        raise check.error(
            f'"history" holds {str(cells[0])[:40]!r}, which is no record of training.'
        ) from None


def recorded_losses(check: FrameChecks, weights: Frame) -> Frame:
    """Unpack the epochs, on behalf of the verb that `check` speaks for."""
    check.made_by("train_network` or `fit_logistic", ["history"])
    if check.schema["history"] not in (pl.String, pl.List):
        raise check.type_error(
            f'"history" in `{check.arg}` is {check.schema["history"]}, which is no '
            "record of training."
        )
    return summarise(weights, ["history"], lambda data: _unpack(check, data), LOSSES)


def _unpack(check: Checks, data: Data) -> pl.DataFrame:
    records = [r for r in read_records(check, data["history"]) if "loss" in r]
    if len(records) != 1:
        raise check.error(
            f"the weights must hold the record of one training, not {len(records):,}. "
            "It stands in the first row that `train_network` or `fit_logistic` gives."
        )
    count = len(records[0]["loss"])
    record = {"epoch": range(1, count + 1)} | records[0]
    return pl.DataFrame({n: record.get(n, [None] * count) for n in LOSSES}, LOSSES)
