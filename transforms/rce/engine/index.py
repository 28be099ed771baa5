"""Prototypes with their spatial index, and the decision rules."""

import numpy as np
import polars as pl

from tidyverbs.core.arrays import matrix
from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, Frame, add_columns
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.rce.engine import search
from tidyverbs.rce.engine.prototypes import (
    read_prototypes,
)
from tidyverbs.rce.kernels.hits import UNDECIDED, Hits

MAX_COUNTS = 2 * 10**9
RULES = ("vote", "exclusive")
STATUS = pl.Enum(["identified", *UNDECIDED])


def hits_names(classes: pl.Series) -> list[str]:
    """Name the column that counts each class's hits."""
    return [f"hits_{label}" for label in classes]


class PrototypeIndex:
    """Prototypes with their index: built once, it classifies any number of batches.

    It can be pickled, and shared by threads.
    """

    def __init__(self, prototypes: AnyFrame, verb: str = "rce_classify") -> None:
        self.verb = verb
        found = read_prototypes(verb, prototypes)
        self.features, self.classes = found.features, found.classes
        self.renamed = found.renamed
        self.tree = search.index_spheres(found.centres, found.radii, found.codes)

    def classify(self, frame: Frame, *, rule: str = "vote", prefix: str = "") -> Frame:
        """Do what `rce_classify` does."""
        check = FrameChecks(self.verb, frame)
        for new, old in self.renamed.items():
            if new in check.schema:
                raise check.error(
                    f'"{old}" was renamed "{new}" in `prototypes`, but not in its '
                    'column "prototype". Use `struct.rename_fields` on that too, or '
                    f'drop "{new}" from `prototypes`.'
                )
        check.numeric("prototypes", self.features)
        rule = check.choice("rule", rule, RULES)
        defaults = [*hits_names(self.classes), "rce_class", "rce_status"]
        types = [*[pl.Int32()] * len(self.classes), self.classes.dtype, STATUS]
        return add_columns(
            frame,
            self.features,
            lambda data: self._columns(data, rule),
            dict(zip(check.new_names(prefix, defaults), types, strict=True)),
            rowwise=True,
        )

    def decide(self, points: Floats, rule: str) -> Hits:
        """Count each row's hits, and decide it by `rule`."""
        classes = len(self.classes)
        if len(points) * classes > MAX_COUNTS:
            raise Checks(self.verb).error(
                f"{len(points):,} rows and {classes:,} classes make more than "
                f"{MAX_COUNTS:,} counts of hits. Classify fewer rows at a time."
            )
        return search.hits(self.tree, classes, points, rule == "exclusive", self.verb)

    def choose(self, points: Floats) -> Hits:
        """Give every finite row a class: by hits, and then by the nearest footprint."""
        hits, decisions = self.decide(points, "vote")
        if len(rows := np.flatnonzero(decisions >= len(self.classes))):
            counts = hits[:, rows].T
            leaders = counts == counts.max(axis=1, keepdims=True)
            decisions[rows] = search.nearest_class(
                self.tree, points[rows], leaders, self.verb
            )
        return Hits(hits, decisions)

    def _columns(self, data: Data, rule: str) -> list[pl.Series]:
        hits, decisions = self.decide(matrix(data, self.features), rule)
        counts, count = [pl.Series(row) for row in hits], len(self.classes)
        places = pl.Series(decisions.view(np.uint32))
        if decisions.max(initial=0) == (missing := count + UNDECIDED.index("missing")):
            nulls = places == missing
            counts = [column.set(nulls, None) for column in counts]
        statuses = pl.Series(["identified"] * count + [*UNDECIDED], dtype=STATUS)
        return [
            *counts,
            self.classes[places.set(places >= count, None)],
            statuses[places],
        ]
