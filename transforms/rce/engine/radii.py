"""The radius to the k-th nearest enemy, which is a row of another class."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks
from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.rce.engine import search
from tidyverbs.rce.engine.prototypes import Settings
from tidyverbs.rce.engine.scales import deviations
from tidyverbs.rce.engine.spec import Examples, Footprints

MAX_ENEMIES = 1_000
AUTO_QUANTILE = 0.95
"""The share of distinct rows that have their k-th neighbour within an "auto" cap."""


class RadiusSpec:
    """The checked options of `with_lambda_radii`."""

    def __init__(
        self,
        check: Checks,
        lambda_max: float | str,
        epsilon: float,
        enemies: int,
        scale: bool,
    ) -> None:
        self.check = check
        self.cap: float | None = None
        if isinstance(lambda_max, str):
            check.choice("lambda_max", lambda_max, ["auto"])
        else:
            self.cap = check.positive("lambda_max", lambda_max, finite=False)
        self.epsilon = check.number("epsilon", epsilon, 0)
        self.enemies = check.integer("enemies", enemies, 1, MAX_ENEMIES)
        self.scale = check.flag("scale", scale)

    def learn(self, examples: Examples) -> Footprints:
        """Give each row's distance to its k-th enemy, less `epsilon`, within bounds."""
        if self.cap == math.inf:
            self._require_enemies(examples)
        settings = Settings(deviations(examples.points) if self.scale else None)
        points = settings.scaled(examples.points)
        cap = self.cap or self._neighbour_cap(points)
        ranks, within = (
            [min(self.enemies, len(points))],
            (cap + self.epsilon) * (1 + 1e-9),
        )
        nearest = enemy_distances(
            points, examples.codes, ranks, self.check.verb, within
        )
        return Footprints(np.clip(nearest[:, 0] - self.epsilon, 0, cap), settings)

    def _require_enemies(self, examples: Examples) -> None:
        sizes = np.bincount(examples.codes)
        if len(sizes) == 1:
            raise self.check.error(
                f'`label` "{examples.label}" has only one class, so nothing bounds a '
                "footprint. Pass `lambda_max=`."
            )
        if (others := sizes.sum() - sizes.max()) < self.enemies:
            raise self.check.error(
                f'`enemies` is {self.enemies:,}, but "{examples.label}" is other than '
                f"{examples.classes[int(sizes.argmax())]!r} in only {others:,} of the "
                "rows. Pass fewer, or `lambda_max=`."
            )

    def _neighbour_cap(self, points: Floats) -> float:
        points = pl.DataFrame(points, orient="row").unique().to_numpy(order="c")
        if (count := len(points)) == 1:
            raise self.check.error(
                '`lambda_max="auto"` needs two different rows, but all are copies of '
                "one sample. Pass a number."
            )
        ranks = [min(self.enemies + 1, count)]
        nearest = search.neighbour_distances(points, None, ranks, self.check.verb)
        return float(np.quantile(nearest, AUTO_QUANTILE))


def enemy_distances(
    points: Floats,
    codes: Codes,
    ranks: Sequence[int],
    title: str,
    within: float = math.inf,
) -> Floats:
    """Give rows x `ranks`: the distance to each k-th enemy, or `within` if less."""
    places: Ints | slice = slice(None)
    if _often_repeated(points):
        # Every copy of the k-th enemy ties with it, and would be measured again.
        ids, firsts = group_ids([pl.Series(column) for column in (*points.T, codes)])
        copies = np.minimum(np.bincount(ids), max(ranks))
        kept, places = firsts.repeat(copies), (copies.cumsum() - copies)[ids]
        points, codes = points[kept], codes[kept]
    return search.neighbour_distances(points, codes, ranks, title, within)[places]


def _often_repeated(points: Floats) -> bool:
    """Tell whether it pays to merge equal rows. Only speed depends on this."""
    if len(points) < 4096:
        return False
    sample = points[np.random.default_rng(0).choice(len(points), 1024, replace=False)]
    return len(np.unique(sample.view(f"V{sample[0].nbytes}"))) < 1016
