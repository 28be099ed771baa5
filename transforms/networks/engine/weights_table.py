"""A network as a plain frame, with a row for each weight, and back."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from tidyverbs.core.arrays import finite_matrix
from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import AnyFrame, read
from tidyverbs.networks.engine.fit import Epoch
from tidyverbs.networks.engine.history import read_records, to_record
from tidyverbs.networks.engine.network import Network, weight_count
from tidyverbs.networks.engine.spec import limited_count

PLACE = ("layer", "input", "unit")
NEEDED = (*PLACE, "term", "class", "baseline", "estimate")


class Classifier(NamedTuple):
    """A network for raw features, with the names of what goes in and comes out."""

    network: Network
    features: list[str] | None
    classes: pl.Series


def to_frame(
    network: Network,
    features: list[str] | None,
    classes: pl.Series,
    history: Sequence[Epoch] = (),
    penalty: str | None = None,
) -> pl.DataFrame:
    """Lay a model out with a row for each weight, in the flat order."""
    places = _places(network.sizes)
    layer, source, unit = (pl.col(name) for name in PLACE)
    is_last, is_binary = layer == len(network.layers), network.sizes[-1] == 1
    names = pl.Series(features or [None], dtype=pl.String)
    indices = places.select(
        name=pl.when(layer == 1, features is not None).then(source),
        label=pl.when(is_last).then(unit + int(is_binary)),
        baseline=pl.when(is_last, is_binary).then(0),
    )
    record = pl.Series([to_record(classes, history, penalty)])
    return places.with_columns(
        pl.when(source.is_null())
        .then(pl.lit("(Intercept)"))
        .otherwise(names.gather(indices["name"]))
        .alias("term"),
        classes.gather(indices["label"]).alias("class"),
        classes.gather(indices["baseline"]).alias("baseline"),
        pl.Series("estimate", network.weights),
        record.extend_constant(None, len(places) - 1).alias("history"),
    )


def _places(sizes: Sequence[int]) -> pl.DataFrame:
    """List each weight's layer, input and unit. A bias has no input."""
    grids = [
        np.mgrid[depth : depth + 1, : inputs + 1, :units]
        .astype(np.int32)
        .reshape(3, -1)
        for depth, (inputs, units) in enumerate(pairwise(sizes), 1)
    ]
    layer, source, unit = np.concatenate(grids, axis=1)
    biases = np.flatnonzero(source == np.take(sizes, layer - 1))
    inputs = pl.Series(source).scatter(biases, None)
    return pl.DataFrame({"layer": layer, "input": inputs, "unit": unit})


def from_frame(verb: str, weights: AnyFrame) -> Classifier:
    """Read a model back from its rows, in any order, refusing a damaged one."""
    check = FrameChecks(verb, weights, "weights")
    check.made_by("train_network`, `fit_logistic` or `network_weights", NEEDED)
    check.numeric("weights", [*PLACE, "estimate"])
    data = read(weights, NEEDED)
    finite_matrix(check, "weights", data, ["estimate"])
    table = pl.DataFrame(dict(data))
    if not (sizes := _sizes(table)):  # sorting is the dearest step, and seldom needed
        table = table.sort(PLACE, nulls_last=True)
        sizes = _sizes(table)
    if not sizes:
        raise check.error(
            "`weights` must hold each weight of one network once, but rows are missing "
            "or repeated. To remove a weight, set its estimate to 0."
        )
    limited_count(check, sizes)
    network = Network(sizes, table["estimate"].cast(pl.Float64).to_numpy())
    classes = _classes(check, table, sizes, weights)
    return Classifier(network, _features(check, table, sizes), classes)


def _sizes(table: pl.DataFrame) -> list[int] | None:
    """Tell the layers' sizes from the biases, if each weight is once in its place."""
    layers = table["layer"]
    biases = layers.filter(table["input"].is_null()).to_numpy()
    units: list[int] = np.unique(biases, return_counts=True)[1].tolist()
    if not units:
        return None
    sizes = [int(np.sum(layers.to_numpy() == 1)) // units[0] - 1, *units]
    if sizes[0] < 1 or weight_count(sizes) != len(table):
        return None
    return sizes if all(table[p.name].equals(p) for p in _places(sizes)) else None


def _features(
    check: Checks, table: pl.DataFrame, sizes: Sequence[int]
) -> list[str] | None:
    terms = table["term"].head(sizes[0] * sizes[1]).cast(pl.String)
    if terms.is_null().all():
        return None
    names = terms.gather_every(sizes[1])
    if not names.drop_nulls().n_unique() == terms.n_unique() == sizes[0]:
        raise check.error('`weights` must give each input one "term" of its own.')
    return names.to_list()


def _classes(
    check: FrameChecks, table: pl.DataFrame, sizes: Sequence[int], weights: AnyFrame
) -> pl.Series:
    parts = [table["baseline"][-1:]] * (sizes[-1] == 1) + [table["class"][-sizes[-1] :]]
    # A CSV file loses the types: "layer" comes back as Int64, and the class "01" as 1.
    if check.schema["layer"] != pl.Int32 and check.schema.get("history") == pl.String:
        labels = [_spelling(label) for part in parts for label in part]
        for record in read_records(check, read(weights, ["history"])["history"]):
            if list(map(_spelling, record.get("classes", []))) == labels:
                return pl.Series(record["classes"])
    typed = [part.cast(parts[-1].dtype, strict=False) for part in parts]
    classes = pl.concat(typed, rechunk=True)
    if classes.drop_nulls().n_unique() != len(classes):
        raise check.error(
            '`weights` must give each output a "class" of its own, and a single '
            'output another class as its "baseline".'
        )
    return classes.alias("")


def _spelling(label: object) -> str:
    """Write a label alike whether a CSV file is read as text, numbers or Booleans."""
    try:
        return str(float(str(label)))
    except ValueError:
        return (
            str(label).lower()
            if str(label).lower() in ("true", "false")
            else str(label)
        )
