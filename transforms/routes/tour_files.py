"""Read and write TSPLIB tours."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.core.frames import AnyFrame, Frame, collected, match_laziness, read
from tidyverbs.routes.engine.tsplib_text import (
    File,
    Numbers,
    TsplibDocument,
    checked_path,
)

SECTION = "TOUR_SECTION"


def read_tour(
    path: File, cities: AnyFrame | None = None, *, city: Columns = "city"
) -> pl.DataFrame:
    """Read a TSPLIB tour, as a column `city` or as the rows of `cities` in its order.

    Parameters
    ----------
    path
        The file. One whose name ends in `.gz` is unpacked.
    cities
        Rows to put in the tour's order. The tour must visit each exactly once.
    city
        The column of `cities` that holds their numbers.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> cities = pl.DataFrame({"city": [1, 2, 3], "town": ["Ayr", "Bath", "Cork"]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "three.tour")
    ...     _ = path.write_text("TOUR_SECTION\\n1 3 2 -1\\n")
    ...     tv.read_tour(path, cities)["town"].to_list()
    ['Ayr', 'Cork', 'Bath']
    """
    document = TsplibDocument(Checks("read_tour"), path)
    numbers = _visits(document)
    tour = document.cities(numbers)
    if "DIMENSION" in document.entries:
        document.require_count(SECTION, numbers, document.dimension(), "cities")
    if cities is None:
        return tour.to_frame()

    check = FrameChecks("read_tour", cities, "cities")
    name = check.numeric_column("city", city)
    rows = check.guarded(cities.lazy()).collect()
    known = _city_numbers(check, rows, name)
    if (unknown := ~np.isin(tour.to_numpy(), known.to_numpy())).any():
        at = int(unknown.argmax())
        raise document.error(numbers.lines[at], f"city {tour[at]} is not in `cities`.")
    if len(tour) < len(known):
        missed = np.setdiff1d(known.to_numpy(), tour.to_numpy())[0]
        raise document.error(numbers.last_line, f"the tour misses city {missed}.")
    return rows[known.arg_sort().gather(tour.rank("ordinal") - 1)]


def write_tour(frame: Frame, path: File, *, city: Columns = "city") -> Frame:
    """Write the rows' order as a TSPLIB tour, and pass the rows on.

    The file appears whole or not at all: a failure leaves an earlier one as it was.

    Parameters
    ----------
    path
        The file. One whose name ends in `.gz` is compressed.
    city
        The column of the cities' numbers, which are whole and all different.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "three.tour")
    ...     _ = pl.DataFrame({"city": [1, 3, 2]}).pipe(tv.write_tour, path)
    ...     tv.read_tour(path)["city"].to_list()
    [1, 3, 2]
    """
    check = FrameChecks("write_tour", frame)
    name, path = check.numeric_column("city", city), checked_path(check, path)
    rows = collected(check.guarded(frame))
    if rows.is_empty():
        raise check.error("`frame` has no rows, and a tour needs a city.")
    title = " ".join(path.name.removesuffix(".gz").split())
    head = f"NAME : {title}\nTYPE : TOUR\nDIMENSION : {len(rows)}\n{SECTION}"
    body = _city_numbers(check, rows, name).cast(pl.String).str.join("\n").item()
    text = "\n".join([head, body, "-1", "EOF\n"]).encode(errors="replace")
    packed = path.suffix.lower() == ".gz"
    _replace(path.resolve(), gzip.compress(text, mtime=0) if packed else text)
    return match_laziness(frame, rows)


def _visits(document: TsplibDocument) -> Numbers:
    """Give the cities of a file's one tour, without the marks that end it."""
    if "TYPE" in document.entries:
        document.choice("TYPE", ["TOUR"])
    document.allow_only(SECTION)
    values, lines, last_line = document.numbers(SECTION)
    ends = values == -1
    count = int(ends.argmax()) if ends.any() else len(values)
    if not ends[count:].all():
        line = lines[count + ends[count:].argmin()]
        raise document.error(line, "a second tour begins. Keep one to a file.")
    if not ends.any() and not {"EOF", "DIMENSION"} & document.entries.keys():
        raise document.error(last_line, "the tour is cut off before its closing -1.")
    if not count:
        raise document.error(last_line, "the tour has no cities.")
    count -= count > 2 and values[0] == values[count - 1]  # the way back, written out
    return Numbers(values[:count], lines[:count], last_line)


def _city_numbers(check: Checks, rows: pl.DataFrame, name: str) -> pl.Series:
    column = read(rows, [name])[name]
    numbers = column.cast(pl.Int64, strict=False)
    whole = numbers.cast(pl.Float64) == column.cast(pl.Float64)
    good = whole & numbers.is_between(0, 2**53 - 1) & numbers.is_first_distinct()
    if (row := good.fill_null(False).arg_min()) is not None and not good[row]:
        raise check.error(
            "`city` must hold whole numbers from 0 up, each once, but "
            f'"{name}" is {column[row]} in row {row}.'
        )
    return numbers


def _replace(path: Path, content: bytes) -> None:
    """Write a file beside `path`, and rename it only once it is safely on the disk."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"write_tour: there is no folder {path.parent}.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(f"write_tour: {path} is not a file that may be written.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
