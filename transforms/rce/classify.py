"""Classify rows by the footprints that they lie in."""

import numpy as np
import polars as pl

from tidyverbs.core.arrays import matrix
from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, Frame, add_columns
from tidyverbs.rce.footprints import RULES, Footprints
from tidyverbs.rce.prototypes import read_prototypes
from tidyverbs.rce.search.hits import UNDECIDED

STATUS = pl.Enum(["identified", *UNDECIDED])
_SETTABLE = (pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt8, pl.Float64)


def rce_classify(
    frame: Frame, prototypes: AnyFrame, *, rule: str = "vote", prefix: str = ""
) -> Frame:
    """Count the footprints of each class that a row lies in, and name its class.

    Adds `hits_<class>` for each class, `rce_class` and `rce_status`. A hit is
    `distance < lambda`, strictly. `rce_class` has the label's type, and is null unless
    the status is "identified". The other statuses are "ambiguous", "unknown" (no hit)
    and "missing" (a feature is null or not finite, and the hits are null).

    A lazy frame streams. The prototypes are read at the call.

    Parameters
    ----------
    frame
        Has the prototypes' features, which are matched by name.
    prototypes
        The result of `with_lambda_radii`.
    rule
        "vote" takes the class with the most hits; "exclusive", the only class hit.
    prefix
        Goes before the new columns' names.

    Examples
    --------
    >>> train = pl.DataFrame({"x": [0, 1, 4, 5], "state": ["ok", "ok", "bad", "bad"]})
    >>> prototypes = train.pipe(tv.with_lambda_radii, "x", label="state")
    >>> pl.DataFrame({"x": [0.5, 2.5, 50]}).pipe(tv.rce_classify, prototypes)
    shape: (3, 5)
    ┌──────┬──────────┬─────────┬───────────┬────────────┐
    │ x    ┆ hits_bad ┆ hits_ok ┆ rce_class ┆ rce_status │
    │ ---  ┆ ---      ┆ ---     ┆ ---       ┆ ---        │
    │ f64  ┆ i32      ┆ i32     ┆ str       ┆ enum       │
    ╞══════╪══════════╪═════════╪═══════════╪════════════╡
    │ 0.5  ┆ 0        ┆ 2       ┆ ok        ┆ identified │
    │ 2.5  ┆ 2        ┆ 2       ┆ null      ┆ ambiguous  │
    │ 50.0 ┆ 0        ┆ 0       ┆ null      ┆ unknown    │
    └──────┴──────────┴─────────┴───────────┴────────────┘
    """
    FrameChecks("rce_classify", frame)  # before the work of building an index
    return Model(prototypes).classify(frame, rule=rule, prefix=prefix)


def hits_names(classes: pl.Series) -> list[str]:
    """Name the column that counts each class's hits."""
    return [f"hits_{label}" for label in classes]


class Model:
    """Prototypes with their index: built once, it classifies any number of batches.

    It can be pickled, and shared by threads.
    """

    def __init__(self, prototypes: AnyFrame, verb: str = "rce_classify") -> None:
        self.verb = verb
        found = read_prototypes(verb, prototypes)
        self.features, self.classes = found.features, found.classes
        self.renamed = found.renamed
        self.footprints = Footprints(found.centres, found.radii, found.codes, verb)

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

    def _columns(self, data: Data, rule: str) -> list[pl.Series]:
        points, count = matrix(data, self.features), len(self.classes)
        hits, verdicts = self.footprints.decide(points, rule)
        counts = [pl.Series(row) for row in hits]
        places = pl.Series(verdicts.view(np.uint32))
        # `set` and indexing act at once, where `scatter` and `gather` plan a query.
        if verdicts.max(initial=0) == (missing := count + UNDECIDED.index("missing")):
            nulls = places == missing
            counts = [column.set(nulls, None) for column in counts]
        statuses = pl.Series(["identified"] * count + [*UNDECIDED], dtype=STATUS)
        return [*counts, self._labels(places), statuses[places]]

    def _labels(self, places: pl.Series) -> pl.Series:
        """Give each row's class, or null where it is undecided."""
        count = len(self.classes)
        if self.classes.dtype not in _SETTABLE:
            return self.classes[places.set(places >= count, None)]
        # To gather with no nulls, and set them afterwards, takes a third of the time.
        table = self.classes[[*range(count), *[0] * len(UNDECIDED)]]
        return table[places].set(places >= count, None)
