"""Recognise a column of numbers that a file reader left as text."""

import polars as pl

DIGIT = r"[0-9]"
NUMBER = (
    r"^\s*[-+]?([0-9]*|[0-9]{1,3}([.,' ][0-9]{3})+)([.,][0-9]*)?([eE][-+]?[0-9]+)?\s*$"
)
"""A number as people write it: with a decimal point or comma, and grouped thousands."""

ADVICE = (
    "If it holds numbers, cast it, or read the file with `decimal_comma=True` or "
    "`null_values=`."
)


def misread_cell(texts: pl.Series) -> str | None:
    """Show the cell that kept a column of numbers from being read as such, if any.

    That is a column of numbers but for their spelling ("2,5") or a minority of cells
    with no digit ("NA"). Text that would all parse, as postcodes do, is meant as text.
    """
    wordy = ~texts.str.contains(DIGIT)
    if 2 * wordy.sum() >= texts.count():
        return None
    if not (wordy | texts.str.contains(NUMBER)).all():
        return None
    return _first(texts, _unparsed(texts) & ~wordy) or _first(texts, wordy)


def unparsed_cell(texts: pl.Series) -> str | None:
    """Show the first cell that is no number, if any."""
    return _first(texts, _unparsed(texts))


def _unparsed(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Float64, strict=False).is_null() & texts.is_not_null()


def _first(texts: pl.Series, flags: pl.Series) -> str | None:
    rows = flags.arg_true()
    return f"{texts[rows[0]][:40]!r} in row {rows[0]}" if len(rows) else None
