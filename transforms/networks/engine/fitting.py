"""The stages of a fit, on rows in memory or in chunks elsewhere, as on Spark."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from tidyverbs.core.arrays import finite_matrix, floats
from tidyverbs.core.checks import Checks
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Codes, Floats, Ints
from tidyverbs.core.labels import class_codes
from tidyverbs.networks.engine.batches import Batches, Examples, LossSums
from tidyverbs.networks.engine.descent import Optimizer, descend, refuse_divergence
from tidyverbs.networks.engine.network import Network, untrained
from tidyverbs.networks.engine.scaling import (
    Moments,
    chosen_scaling,
    moments,
    robust_scaling,
)
from tidyverbs.networks.engine.spec import TrainingSpec
from tidyverbs.networks.engine.weights_table import to_frame

Summary = TypeVar("Summary")


class Chunk(NamedTuple):
    """Some rows as arrays. The codes count among the chunk's own classes."""

    columns: Sequence[Floats]
    codes: Codes
    classes: pl.Series
    moments: Moments


class Reduce(Protocol):
    """Summarises every chunk, and merges the summaries."""

    def __call__(
        self,
        summarise: Callable[[Chunk], Summary],
        merge: Callable[[Summary, Summary], Summary],
        /,
    ) -> Summary: ...


def to_chunk(spec: TrainingSpec, data: Data) -> Chunk:
    """Read the features and the label, refusing a missing value."""
    codes, classes = class_codes(spec.check, "label", data, spec.label)
    if not len(codes):
        raise spec.check.error("`frame` has no rows.")
    columns = [floats(data[name]) for name in spec.features]
    summary = moments(columns, products=not spec.hidden)
    for name, mean in zip(spec.features, summary.mean, strict=True):
        if not math.isfinite(mean):  # only then is it worth looking for the row
            finite_matrix(spec.check, "features", data, [name])
    return Chunk(columns, codes, classes, summary)


def fit_in_memory(spec: TrainingSpec, data: Data) -> pl.DataFrame:
    """Train on columns at hand, and give the weights."""
    columns, codes, classes, summary = to_chunk(spec, data)
    rng = np.random.default_rng(spec.seed)
    network = untrained(spec.sizes(classes), rng)
    scaling = chosen_scaling(spec, summary)
    if spec.scale and spec.hidden:
        scaling = robust_scaling(scaling, columns)
    examples = Examples(columns, codes, scaling)
    held_out, rows = _split(spec.check, len(codes), spec.validation, rng)
    batches = Batches(network, examples, rows, spec.batch_size)
    validate = Batches(network, examples, held_out).total if spec.validation else None
    optimizer = Optimizer(network, spec, scaling)
    history = descend(optimizer, lambda: batches.one_pass(rng), len(rows), validate)
    sample = Batches(network, examples, rows[:: len(rows) // 10_000 + 1])
    refuse_divergence(spec.check, network, sample.total())
    return to_frame(scaling.folded_into(network), spec.features, classes, history)


def fit_in_chunks(spec: TrainingSpec, reduce: Reduce) -> pl.DataFrame:
    """Fit a logistic regression by steps on all the rows, and give the weights."""
    classes, summary = reduce(
        lambda chunk: (chunk.classes, chunk.moments),
        lambda a, b: (pl.concat([a[0], b[0]]).unique().sort(), a[1].merge(b[1])),
    )
    network, scaling = Network(spec.sizes(classes)), chosen_scaling(spec, summary)

    def of_chunk(chunk: Chunk) -> LossSums:
        known = classes.is_in(chunk.classes.implode()).arg_true()
        codes = known.cast(pl.Int32).to_numpy()[chunk.codes]
        examples = Examples(chunk.columns, codes, scaling)
        return Batches(network, examples, np.arange(len(codes))).total()

    optimizer = Optimizer(network, spec, scaling)
    history = descend(
        optimizer, lambda: [reduce(of_chunk, LossSums.merge)], summary.rows
    )
    refuse_divergence(spec.check, network, reduce(of_chunk, LossSums.merge))
    return to_frame(scaling.folded_into(network), spec.features, classes, history)


def _split(
    check: Checks, rows: int, validation: float, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Give the rows to hold out and the rows to train on."""
    count = math.ceil(validation * rows)
    if count == rows:
        raise check.error(f"`validation` leaves none of {rows:,} rows to train on.")
    if not count:
        return np.arange(0), np.arange(rows)
    draws = rng.random(rows)
    is_held = draws < np.partition(draws, count)[count]
    return np.flatnonzero(is_held), np.flatnonzero(~is_held)
