"""Recognise a column of numbers that a file reader left as text."""

from typing import NamedTuple, Self

import polars as pl

_DIGIT = r"^[^#]*[0-9]"
"""A digit, unless it is in a spreadsheet's error such as "#DIV/0!"."""
_NUMBER = (
    r"^\s*[-+]?([0-9]*|[0-9]{1,3}([.,' ][0-9]{3})+)([.,][0-9]*)?([eE][-+]?[0-9]+)?\s*$"
)
"""A number as people write it: with a decimal point or comma, and grouped thousands."""

ADVICE = (
    "If it holds numbers, cast it, or read the file with `decimal_comma=True` or "
    "`null_values=`."
)


class TextTally(NamedTuple):
    """What the cells of a text column hold. The tallies of its parts can be merged."""

    numbers: int
    words: int
    """Cells with no digit, such as "NA"."""
    others: int
    misspelt: str | None
    """The first number that Polars cannot parse, such as "2,5"."""
    word: str | None

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        """Tally some cells. Nulls do not count."""
        has_digit = texts.str.contains(_DIGIT)
        digits, words = texts.filter(has_digit), texts.filter(~has_digit)
        numbers = digits.filter(digits.str.contains(_NUMBER))
        others, misspelt = (
            len(digits) - len(numbers),
            numbers.filter(_unparsed(numbers)),
        )
        examples = (next(iter(cells[:1]), None) for cells in (misspelt, words))
        return cls(len(numbers), len(words), others, *examples)

    def merge(self, later: "TextTally") -> "TextTally":
        """Add the tally of later cells."""
        return TextTally(
            self.numbers + later.numbers,
            self.words + later.words,
            self.others + later.others,
            self.misspelt or later.misspelt,
            later.word if self.word is None else self.word,
        )

    @property
    def misread_cell(self) -> str | None:
        """The cell that kept a column of numbers from being read as such, if any.

        That is a column of numbers but for their spelling or a minority of cells with
        no digit. Text that would all parse, as postcodes do, is meant as text.
        """
        if self.others or self.words >= self.numbers:
            return None
        return self.misspelt or self.word


def unparsed_cell(texts: pl.Series) -> str | None:
    """Show the first cell that is no number, if any."""
    rows = _unparsed(texts).arg_true()
    return f"{texts[rows[0]][:40]!r} in row {rows[0]}" if len(rows) else None


def _unparsed(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Float64, strict=False).is_null() & texts.is_not_null()
