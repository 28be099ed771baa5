"""Copies among the training rows, and which of them leave-one-out may keep in.

A join or oversampling repeats a row, and a new row will have no such twin to lean on.
So a row's copies are left out with it. But coarse features, such as a few ratings,
repeat by chance, and new rows will find those twins too.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.kernels.arrays import Codes, Flags, Floats, Ints
from tidyverbs.rce.engine import search
from tidyverbs.rce.engine.prototypes import Settings

MIN_CROWD = 20
"""Fewer rows could not vouch for an error of 5%, even if chance made them all."""
MAX_STEPS = 1.5
"""To a neighbour on a grid: one step in two features, as in a one-hot code."""


class Copies(NamedTuple):
    """For each row, the rows with the same features and label."""

    firsts: Ints
    """The first of them."""
    by_chance: Flags
    """Whether each is an observation of its own."""

    def among(self, rows: Ints) -> "Copies":
        """Give those of some rows alone."""
        _, firsts, ids = np.unique(self.firsts[rows], True, True)
        return Copies(firsts[ids], self.by_chance[rows])

    def counts(self) -> Ints:
        """Count each row's copies, with itself."""
        return np.bincount(self.firsts)[self.firsts]

    def observations(self) -> Ints:
        """Give the row that stands for each: itself, or the first of mere copies."""
        return np.where(self.by_chance, np.arange(len(self.firsts)), self.firsts)

    def are_first(self) -> Flags:
        """Mark one row of each set of copies."""
        return np.equal(self.firsts, np.arange(len(self.firsts)))


def find_copies(points: Floats, codes: Codes, title: str) -> Copies:
    """Find the copies. Chance made those that disagree, or that crowd a full grid."""
    frame = pl.DataFrame(points, orient="row")
    first = pl.col("index").cast(pl.Int64).first().over(frame.columns)
    cells = frame.with_row_index().select(first).to_series().to_numpy()
    _, firsts, ids = np.unique(cells * (int(codes.max()) + 1) + codes, True, True)
    by_chance = np.isin(cells, cells[codes != codes[cells]])
    crowded = np.bincount(cells)[cells] >= MIN_CROWD
    if (crowded & ~by_chance).any():
        distinct, places = np.unique(cells, return_inverse=True)
        by_chance |= crowded & _on_a_grid(points[distinct], title)[places]
    return Copies(firsts[ids], by_chance)


def _on_a_grid(points: Floats, title: str) -> Flags:
    """Mark the points that have another as near as the features' rounding allows."""
    gaps = np.diff(np.sort(points, axis=0), axis=0)
    steps = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    scaled = Settings(steps).scaled(points)
    nearest = search.neighbour_distances(scaled, None, [2], title, MAX_STEPS)
    return nearest[:, 0] < MAX_STEPS
