"""Prototypes with their spatial index, and the decision rules."""

import numpy as np
import polars as pl

from tidyverbs.core.arrays import matrix
from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, Frame, add_columns
from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.rce.engine import search
from tidyverbs.rce.engine.evidence import TIE, decide_softly
from tidyverbs.rce.engine.prototypes import RULES, read_prototypes
from tidyverbs.rce.engine.search import Hits
from tidyverbs.rce.kernels.counts import MISSING

MAX_COUNTS = 2 * 10**9
UNDECIDED = ("ambiguous", "unknown", "missing")
STATUS = pl.Enum(["identified", *UNDECIDED])


def hits_names(classes: pl.Series) -> list[str]:
    """Name the column of each class's hits."""
    return [f"hits_{label}" for label in classes]


class PrototypeIndex:
    """Prototypes with their index: built once, it classifies any number of batches.

    It can be pickled, and shared by threads.
    """

    def __init__(self, prototypes: AnyFrame, verb: str = "rce_classify") -> None:
        found = read_prototypes(verb, prototypes)
        self.verb, self.features, self.classes = verb, found.features, found.classes
        self.settings, self.renamed = found.settings, found.renamed
        centres = found.settings.scaled(found.centres)
        self.tree = search.index_spheres(centres, found.radii, found.codes)

    def classify(
        self, frame: Frame, *, rule: str | None = None, prefix: str = ""
    ) -> Frame:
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
        chosen = self.checked_rule(rule)
        soft = chosen == "soft"
        types: dict[str, pl.DataType] = dict.fromkeys(
            hits_names(self.classes), pl.Float64() if soft else pl.Int32()
        )
        types |= {"rce_class": self.classes.dtype, "rce_status": STATUS}
        types |= {"rce_margin": pl.Float64()} if soft else {}
        return add_columns(
            frame,
            self.features,
            lambda data: self._columns(data, chosen),
            dict(zip(check.new_names(prefix, types), types.values(), strict=True)),
            rowwise=True,
        )

    def checked_rule(self, rule: str | None) -> str:
        """Give the rule to use. None stands for the prototypes' own."""
        check = Checks(self.verb)
        rule = self.settings.rule if rule is None else check.choice("rule", rule, RULES)
        if rule != "soft" and self.settings.min_margin is not None:
            raise check.error(
                "these prototypes were tuned to a `max_error`, which the `rule` "
                f'"{rule}" would not keep. Use "soft", or tune them without it.'
            )
        return rule

    def decide(self, points: Floats, rule: str) -> Hits:
        """Find each row's hits, and decide it by `rule`."""
        classes, points = len(self.classes), self.settings.scaled(points)
        if len(points) * classes > MAX_COUNTS:
            raise Checks(self.verb).error(
                f"{len(points):,} rows and {classes:,} classes make more than "
                f"{MAX_COUNTS:,} counts of hits. Classify fewer rows at a time."
            )
        if rule == "soft":
            hits = search.weigh_hits(self.tree, classes, points, self.verb)[:, 0]
            return decide_softly(hits, points, self.settings.min_margin)
        return search.count_hits(
            self.tree, classes, points, rule == "exclusive", self.verb
        )

    def choose(self, points: Floats, rule: str) -> Hits:
        """Give every finite row a class: by hits, and then by the nearest footprint."""
        found = self.decide(points, "soft" if rule == "soft" else "vote")
        if len(rows := np.flatnonzero(found.decisions >= len(self.classes))):
            hits = found.hits[:, rows].T
            leaders = hits >= hits.max(axis=1, keepdims=True) * (1 - TIE)
            scaled = self.settings.scaled(points[rows])
            _, found.decisions[rows] = search.nearest_surface(
                self.tree, scaled, self.verb, leaders
            )
        return found

    def depths(self, points: Floats) -> Floats:
        """Give each row's greatest radius less distance, over all footprints."""
        return -search.nearest_surface(
            self.tree, self.settings.scaled(points), self.verb
        )[0]

    def _columns(self, data: Data, rule: str) -> list[pl.Series]:
        hits, decisions, margins = self.decide(matrix(data, self.features), rule)
        count, places = len(self.classes), pl.Series(decisions.view(np.uint32))
        numbers = [
            pl.Series(values) for values in (*hits, margins) if values is not None
        ]
        if decisions.max(initial=0) == count + MISSING:
            missing = places == count + MISSING
            numbers = [column.set(missing, None) for column in numbers]
        labels = self.classes[places.set(places >= count, None)]
        statuses = pl.Series(["identified"] * count + [*UNDECIDED], dtype=STATUS)
        return [*numbers[:count], labels, statuses[places], *numbers[count:]]
