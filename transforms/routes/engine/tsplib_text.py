"""What all TSPLIB files are made of: `KEY: value` lines, and sections of numbers."""

import gzip
import os
import re
import zlib
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, quoted
from tidyverbs.core.kernels.arrays import Floats, Ints

File: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 2**28
"""The most text that is read. It also bounds what a small gzip file may unpack to."""
MAX_DIMENSION = 10_000_000

KEYS = (
    *("NAME", "TYPE", "COMMENT", "DIMENSION", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT"),
    *("NODE_COORD_TYPE", "DISPLAY_DATA_TYPE", "EDGE_DATA_FORMAT", "CAPACITY", "EOF"),
)
"""These may go without a colon. Other keys need one, and are passed over."""
_WORDED_LINE = re.compile(r"^[^\S\n]*([A-Za-z]\w*)[^\S\n]*(:?)(.*)", re.MULTILINE)
_NOT_UTF8 = (
    " The file has NUL bytes. If it is UTF-16, save it as UTF-8; "
    'if it is gzip, end its name in ".gz".'
)


class Entry(NamedTuple):
    """What follows a keyword, up to the next one."""

    line: int
    text: str


class Numbers(NamedTuple):
    """The numbers of a section, and the line of each."""

    values: Floats
    lines: Ints
    last_line: int


def checked_path(check: Checks, path: File) -> Path:
    """Want the path of a file."""
    if not isinstance(path, str | os.PathLike):
        raise check.type_error(f"`path` must be a path, not {type(path).__name__}.")
    return Path(path).expanduser()


class TsplibDocument:
    """A file's entries by keyword, and errors that give the line."""

    def __init__(self, check: Checks, path: File) -> None:
        self.check, self.path = check, checked_path(check, path)
        self.entries: dict[str, Entry] = {}
        text, line, key, start = self._text(), 1, "", 0
        self._hint = _NOT_UTF8 * ("\0" in text)
        if not text or text.isspace():
            raise self.error(1, "the file is empty.")
        for match in _WORDED_LINE.finditer(text):
            line = self._close(key, line, text[start : match.start()])
            key, start = match[1].upper(), match.start(3)
            if "EOF" in self.entries:
                raise self.error(line, "the file goes on after EOF.")
            if not (match[2] or key in KEYS or key.endswith("_SECTION")):
                raise self.error(line, f'"{match[1][:40]}" is no TSPLIB keyword.')
            if key in self.entries and key != "COMMENT":
                raise self.error(line, f"{key} comes a second time.")
        self.last_line = self._close(key, line, text[start:].rstrip())

    def error(self, line: int, message: str) -> ValueError:
        """Make the error for a fault in this line."""
        return self.check.error(f"{self.path}, line {line}: {message}{self._hint}")

    def entry(self, key: str) -> Entry:
        """Give an entry that must be there."""
        if key not in self.entries:
            raise self.error(self.last_line, f"the file ends without a {key}.")
        return self.entries[key]

    def choice(self, key: str, options: list[str]) -> str:
        """Give the first word of an entry, which must be one of `options`."""
        line, text = self.entry(key)
        word = "".join(text.upper().split()[:1])
        if word not in options:
            wanted = quoted(options, most=len(options))
            raise self.error(line, f'{key} must be one of {wanted}, not "{word[:40]}".')
        return word

    def allow_only(self, *sections: str) -> None:
        """Refuse a section that would otherwise be silently ignored."""
        for key, entry in self.entries.items():
            if key.endswith("_SECTION") and key not in sections:
                raise self.error(entry.line, f"a {key} is not supported here.")

    def dimension(self) -> int:
        """Give the number of cities."""
        line, text = self.entry("DIMENSION")
        if not re.fullmatch("[0-9]{1,9}", text) or not 0 < int(text) <= MAX_DIMENSION:
            wanted = f"a whole number from 1 to {MAX_DIMENSION:,}"
            raise self.error(line, f'DIMENSION must be {wanted}, not "{text[:40]}".')
        return int(text)

    def numbers(self, key: str) -> Numbers:
        """Read a section, however its lines are broken."""
        line, text = self.entry(key)
        rows = pl.Series(text.rstrip().split("\n")).str.extract_all(r"\S+")
        lines = np.arange(line, line + len(rows)).repeat(rows.list.len().to_numpy())
        words = rows.explode().drop_nulls()
        values = words.cast(pl.Float64, strict=False).to_numpy()
        if (bad := ~np.isfinite(values)).any():
            at = int(bad.argmax())
            raise self.error(lines[at], f'"{words[at][:40]}" is not a number.')
        return Numbers(values, lines, line + len(rows) - 1)

    def require_count(self, key: str, numbers: Numbers, count: int, what: str) -> None:
        """Want as many numbers as DIMENSION calls for."""
        found = len(numbers.values)
        if found != count:
            raise self.error(
                numbers.lines[count] if found > count else numbers.last_line,
                f"{key} has {found:,} {what}, but DIMENSION calls for {count:,}.",
            )

    def cities(self, numbers: Numbers) -> pl.Series:
        """Want cities' numbers: whole, not negative, and each there once."""
        values, lines, _ = numbers
        odd = values != values.clip(0, 2**53 - 1).round()
        repeated = ~pl.Series(values).is_first_distinct().to_numpy()
        for bad, fault in ((odd, "is no city's number"), (repeated, "is repeated")):
            if bad.any():
                at = bad.argmax()
                raise self.error(lines[at], f"city {values[at]:.16g} {fault}.")
        return pl.Series("city", values.astype(np.int64))

    def _text(self) -> str:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            # Only comments hold anything but ASCII, so their encoding does not matter.
            with opener(
                self.path, "rt", encoding="utf-8-sig", errors="replace"
            ) as file:
                text = str(file.read(MAX_BYTES + 1))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.check.error(f"{self.path} is damaged: {error}") from None
        if len(text) > MAX_BYTES:
            raise self.check.error(f"{self.path} is over {MAX_BYTES >> 20} MB of text.")
        return text

    def _close(self, key: str, line: int, text: str) -> int:
        """Store the entry that starts in `line`, and give the line of the next."""
        if key.endswith("_SECTION"):
            self.entries[key] = Entry(line, text)
        else:
            value, _, rest = text.partition("\n") if key else ("", "", text)
            if stray := rest.lstrip():
                line += text.count("\n", 0, len(text) - len(stray))
                found = stray[:40].partition("\n")[0]
                raise self.error(line, f"{found!r} is outside any section.")
            self.entries[key] = Entry(line, value.strip())
        return line + text.count("\n")
