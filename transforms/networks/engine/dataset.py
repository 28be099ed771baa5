"""Map-reduce over labelled rows, which lie in memory or in chunks elsewhere.

A fit sees rows only through these sums, so that one engine serves Polars and Spark.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from tidyverbs.core.arrays import finite_matrix
from tidyverbs.core.frames import Data, as_frame
from tidyverbs.core.kernels.arrays import Codes, Floats, Ints, readonly
from tidyverbs.core.labels import class_codes
from tidyverbs.networks.engine.batches import Batches, LossSums, summed_blocks
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.engine.network import Network, block_count
from tidyverbs.networks.engine.scaling import Moments, Scaling, moments
from tidyverbs.networks.engine.spec import TrainingSpec
from tidyverbs.networks.kernels.irls import Derivatives, add_derivatives, spare_lines
from tidyverbs.networks.kernels.tiles import MAX_TILE_ROWS, ThreadTiles

MAX_SAMPLE_ROWS = 2**15
MAX_SAMPLE_VALUES = 2**20

Summary = TypeVar("Summary")


class Chunk(NamedTuple):
    """Some rows as arrays, or a sample of them. `codes` count among `classes`."""

    features: FeatureColumns
    codes: Codes
    classes: pl.Series
    moments: Moments
    """Those of all the rows, even in a sample."""

    def codes_among(self, classes: pl.Series) -> Codes:
        """Give the codes for sorted `classes`, which include the chunk's own."""
        if len(classes) == len(self.classes):
            return readonly(self.codes)
        places = classes.is_in(self.classes.implode()).arg_true()
        return readonly(places.cast(pl.Int32).to_numpy()[self.codes])

    def take(self, rows: Ints) -> "Chunk":
        """Copy some rows."""
        features = FeatureColumns(self.features.gather(rows))
        return self._replace(features=features, codes=self.codes[rows])

    def subset(self, rows: Ints) -> "Chunk":
        """Copy some rows, with moments of their own."""
        part = self.take(rows)
        return part._replace(moments=moments(part.features, products=True))

    def sample(self, share: float = 1.0) -> "Chunk":
        """Copy evenly spaced rows: at most this share of a full sample."""
        most = min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES / len(self.moments.mean))
        count = min(math.ceil(most * share), len(self.codes))
        return self.take(np.arange(count) * len(self.codes) // count)

    def merge_samples(self, other: "Chunk") -> "Chunk":
        """Give a sample of the rows of both, in proportion."""
        both = self.moments.merge(other.moments)
        classes = pl.concat([self.classes, other.classes]).unique().sort()
        parts = [part.sample(part.moments.rows / both.rows) for part in (self, other)]
        features = FeatureColumns(np.hstack([part.features.gather() for part in parts]))
        codes = np.concatenate([part.codes_among(classes) for part in parts])
        return Chunk(features, codes, classes, both)


def to_chunk(spec: TrainingSpec, data: Data) -> Chunk:
    """Read the features and the label, refusing a missing value."""
    codes, classes = class_codes(spec.check, "label", data, spec.label)
    if not len(codes):
        raise spec.check.error("`frame` has no rows.")
    features = FeatureColumns(as_frame(data, spec.features))
    summary = moments(features, products=not spec.hidden)
    for index in np.flatnonzero(~np.isfinite(summary.mean)):  # now look for the row
        finite_matrix(spec.check, "features", data, [spec.features[index]])
    return Chunk(features, codes, classes, summary)


class Reduce(Protocol):
    """Summarises every chunk, and merges the summaries."""

    def __call__(
        self,
        summarise: Callable[[Chunk], Summary],
        merge: Callable[[Summary, Summary], Summary],
        /,
    ) -> Summary: ...


class Dataset(NamedTuple):
    """The rows of a fit: those of `local`, unless `remote` reaches them."""

    local: Chunk
    """All the rows, or a sample of the remote ones with the classes of all."""
    remote: Reduce | None = None
    mean_optimum: Floats | None = None
    """The mean of the remote chunks' own best weights, for raw features."""

    @property
    def coefficients(self) -> int:
        """Count the free coefficients of a logistic regression."""
        return (len(self.local.features) + 1) * (len(self.local.classes) - 1)

    @property
    def rows(self) -> int:
        """Count the rows."""
        return self.local.moments.rows if self.remote else len(self.local.codes)

    def loss_sums(self, network: Network, scaling: Scaling) -> LossSums:
        """Total the loss and its gradient."""
        return self._totals(Batches.total, network, scaling)

    def mean_loss(self, network: Network, scaling: Scaling) -> float:
        """Give the loss for each row."""
        return self._totals(Batches.loss, network, scaling).mean_loss

    def _totals(
        self, total: Callable[[Batches], LossSums], network: Network, scaling: Scaling
    ) -> LossSums:
        classes, scales = self.local.classes, scaling.scales

        def of_chunk(chunk: Chunk) -> LossSums:
            codes = chunk.codes_among(classes)
            return total(Batches(network, chunk.features, scales, codes))

        return self._reduce(of_chunk, LossSums.merge)

    def irls_sums(
        self, network: Network, scaling: Scaling, whitener: Floats | None = None
    ) -> LossSums:
        """Total the loss, its gradient and the Gram matrices of `add_derivatives`."""
        classes, scales, sizes = self.local.classes, scaling.scales, network.sizes
        shape = math.comb(len(classes), 2), len(network.layers[0]) ** 2
        flat = readonly(np.zeros(0) if whitener is None else whitener.ravel())
        size, cost = math.prod(shape), network.cost
        most = min(max(2**23 // size // MAX_TILE_ROWS, 4), 64) * MAX_TILE_ROWS

        def of_chunk(chunk: Chunk) -> LossSums:
            codes, source = chunk.codes_among(classes), chunk.features.scaled(scales)
            block = math.ceil(len(codes) / block_count(len(codes), most, size + cost))
            tiles = ThreadTiles(sizes, block, spare_lines(sizes))
            weights = readonly(network.weights)

            def of_block(start: int) -> LossSums:
                stop = min(start + block, len(codes))
                out = Derivatives(np.zeros(len(weights)), np.zeros(shape))
                rows = source, start, stop, codes
                loss = add_derivatives(weights, *rows, tiles.own, flat, out)
                return LossSums(stop - start, loss, *out)

            return summed_blocks(of_block, range(0, len(codes), block), size)

        return self._reduce(of_chunk, LossSums.merge)

    def class_ranges(self) -> Sequence[Floats]:
        """Give the least and the greatest value, as features x classes."""
        classes = self.local.classes

        def of_chunk(chunk: Chunk) -> Sequence[Floats]:
            rows = np.argsort(codes := chunk.codes_among(classes), kind="stable")
            present, starts = np.unique(codes[rows], return_index=True)

            def of_lines(lines: Floats) -> Floats:
                ends = np.full((len(lines), 2, len(classes)), [[np.inf], [-np.inf]])
                ends[:, 0, present] = np.minimum.reduceat(lines, starts, axis=1)
                ends[:, 1, present] = np.maximum.reduceat(lines, starts, axis=1)
                return ends

            columns = np.arange(len(chunk.features))
            ends = chunk.features.in_groups(of_lines, columns, rows)
            return ends[:, 0], ends[:, 1]

        return self._reduce(
            of_chunk, lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1]))
        )

    def _reduce(
        self,
        summarise: Callable[[Chunk], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        return self.remote(summarise, merge) if self.remote else summarise(self.local)
