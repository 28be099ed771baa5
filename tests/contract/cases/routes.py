import atexit
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from tests.contract.case import Case

FOLDER = tempfile.TemporaryDirectory()
atexit.register(FOLDER.cleanup)
XY = {"args": (["x", "y"],), "numbers": ("x", "y")}
SEARCH = {"does": "reorders", "collects": True}
MATRIX = np.random.default_rng(0).integers(1, 100, (12, 12))


def stops():
    x, y = np.random.default_rng(1).integers(0, 90, (2, 12))
    return pl.DataFrame({"city": range(12), "van": [1, 2, 1] * 4, "x": x, "y": y})


CASES = [
    # Like the searches, it refreshes `leg` where others would refuse a taken name.
    Case("with_legs", stops, does="reorders", depends_on=("order",), **XY),
    Case("shortest_tour", stops, kwargs={"steps": 20}, **XY, **SEARCH),
    Case(
        "shortest_tour",
        stops,
        ("city",),
        {"distance": MATRIX, "closed": False, "steps": 20},
        numbers=("city",),
        variant="matrix",
        depends_on=("units",),
        **SEARCH,
    ),
    Case(
        "improve_tour",
        stops,
        kwargs={"steps": 20},
        depends_on=("order",),
        **XY,
        **SEARCH,
    ),
    Case(
        "with_legs",
        stops,
        kwargs={"by": "van"},
        variant="by",
        does="reorders",
        depends_on=("order",),
        **XY,
    ),
    Case("shortest_tour", stops, kwargs={"by": "van"}, variant="by", **XY, **SEARCH),
    Case(
        "plot_tour",
        stops,
        kwargs={"by": "van"},
        variant="by",
        does="plots",
        collects=True,
        **XY,
    ),
    Case("bee_colony_tour", stops, kwargs={"steps": 3}, **XY, **SEARCH),
    Case("som_tour", stops, kwargs={"steps": 10}, **XY, **SEARCH),
    Case(
        "plot_tour", stops, kwargs={"label": "city"}, does="plots", collects=True, **XY
    ),
    Case(
        "write_tour",
        stops,
        (Path(FOLDER.name, "stops.tour"),),
        {"city": "city"},
        does="filters",
        collects=True,
        numbers=("city",),
        depends_on=("units",),
    ),
]
NOT_VERBS = ["read_tour", "read_tsplib"]
