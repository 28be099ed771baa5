"""Read a TSPLIB problem."""

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.routes.engine.spec import TSPLIB_RULES
from tidyverbs.routes.engine.tsplib_text import File, Numbers, TsplibDocument

NODES, DISPLAY = "NODE_COORD_SECTION", "DISPLAY_DATA_SECTION"
WEIGHTS = "EDGE_WEIGHT_SECTION"
LAYOUTS = ["FULL_MATRIX"] + [
    f"{half}{diagonal}_{way}"
    for way in ("ROW", "COL")
    for diagonal in ("", "_DIAG")
    for half in ("UPPER", "LOWER")
]


def read_tsplib(path: File) -> tuple[pl.DataFrame, str | Floats]:
    """Read a symmetric or asymmetric TSPLIB problem, as `(cities, distance)`.

    Parameters
    ----------
    path
        The file. One whose name ends in `.gz` is unpacked.

    Returns
    -------
    cities
        `city`, the file's own numbers, and `x`, `y` (and `z`) where it has coordinates.
        With a matrix there is also `index`, which is the column to pass as `coords`;
        `x` and `y` are then only for pictures.
    distance
        The name of the file's rule, or its matrix with zeros on the diagonal.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "three.tsp")
    ...     _ = path.write_text('''DIMENSION: 3
    ...         EDGE_WEIGHT_TYPE: EUC_2D
    ...         NODE_COORD_SECTION
    ...         1 0 0
    ...         2 2.5 0
    ...         3 10 10''')
    ...     cities, distance = tv.read_tsplib(path)
    >>> cities.pipe(tv.with_legs, ["x", "y"], distance=distance)["leg"].to_list()
    [3.0, 13.0, 14.0]
    """
    document = TsplibDocument(Checks("read_tsplib"), path)
    if "TYPE" in document.entries:
        document.choice("TYPE", ["TSP", "ATSP"])
    size = document.dimension()
    rule = document.choice("EDGE_WEIGHT_TYPE", [*TSPLIB_RULES, "EXPLICIT"])
    if rule != "EXPLICIT":
        document.allow_only(NODES, DISPLAY)
        _, (axes,) = TSPLIB_RULES[rule]
        return _points(document, NODES, size, axes), rule

    document.allow_only(WEIGHTS, NODES, DISPLAY)
    matrix = _matrix(document, size)
    cities = pl.DataFrame({"city": np.arange(1, size + 1)})
    for key in (NODES, DISPLAY):
        if key in document.entries:
            kind = document.entries.get("NODE_COORD_TYPE")
            solid = key == NODES and kind and kind.text.upper() == "THREED_COORDS"
            cities = _points(document, key, size, 3 if solid else 2)
    # The matrix goes by the cities' numbers, in whatever order the points are listed.
    return cities.sort("city").insert_column(1, pl.Series("index", range(size))), matrix


def _points(document: TsplibDocument, key: str, size: int, axes: int) -> pl.DataFrame:
    values, lines, last_line = document.numbers(key)
    rows, widths = np.unique(lines, return_counts=True)
    if (bad := widths != axes + 1).any():
        raise document.error(
            rows[bad.argmax()],
            f"a city takes {axes + 1} numbers, its own and {axes} coordinates, "
            f"not {widths[bad.argmax()]}.",
        )
    table = values.reshape(-1, axes + 1)
    numbers = Numbers(table[:, 0], rows, last_line)
    document.require_count(key, numbers, size, "cities")
    coordinates = dict(zip("xyz", table[:, 1:].T, strict=False))
    return pl.DataFrame({"city": document.cities(numbers)} | coordinates)


def _matrix(document: TsplibDocument, size: int) -> Floats:
    layout = document.choice("EDGE_WEIGHT_FORMAT", LAYOUTS)
    full, diagonal = layout == "FULL_MATRIX", "DIAG" in layout
    count = size * size if full else size * (size + (1 if diagonal else -1)) // 2
    numbers = document.numbers(WEIGHTS)
    document.require_count(WEIGHTS, numbers, count, "distances")
    if full:
        matrix = numbers.values.reshape(size, size).copy()
    else:
        # One half by columns lists what the other half lists by rows.
        lower = layout.startswith("LOWER") == layout.endswith("ROW")
        half = np.tri(size, k=0 if diagonal else -1, dtype=bool)
        matrix = np.zeros((size, size))
        matrix[half if lower else half.T] = numbers.values
        matrix = matrix + matrix.T
    np.fill_diagonal(matrix, 0)
    return matrix
