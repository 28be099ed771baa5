"""A network as a plain frame, with a row for each weight, and back."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidyverbs.core.arrays import finite_matrix, floats
from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, read
from tidyverbs.core.kernels.arrays import Codes
from tidyverbs.networks.engine.fit import Epoch
from tidyverbs.networks.engine.history import read_records, to_record
from tidyverbs.networks.engine.network import Network, weight_count
from tidyverbs.networks.engine.spec import limited_count

PLACE = ("layer", "input", "unit")
NEEDED = (*PLACE, "term", "class", "baseline", "estimate")

_NULL = -1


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
    """Lay a classifier out with a row for each weight, in the flat order.

    If features are named by numbers, as wavelengths are, the last bias may come first.
    """
    sizes, names = network.sizes, features or []
    # `read_csv` types a column by its first 100 rows, so "term" must show text there.
    first = names[: 99 // sizes[1] + 1] if len(names) * sizes[1] >= 100 else []
    shift = bool(first) and all(map(_is_number, first))
    layer, source, unit = np.roll(_places(sizes), shift, axis=1)
    is_last, is_binary = layer == len(network.layers), sizes[-1] == 1
    term = np.where((layer == 1) & bool(names), source + 1, _NULL)
    record = pl.Series([to_record(classes, history, penalty)])
    columns = {
        "layer": pl.Series(layer),
        "input": take(pl.Series(np.arange(max(sizes), dtype=np.int32)), source),
        "unit": pl.Series(unit),
        "term": take(pl.Series(["(Intercept)", *names]), term * (source != _NULL)),
        "class": take(classes, np.where(is_last, unit + is_binary, _NULL)),
        "baseline": take(classes, np.where(is_last & is_binary, 0, _NULL)),
        "estimate": pl.Series(np.roll(network.weights, shift)),
        "history": take(record, np.where(np.arange(len(layer)), _NULL, 0)),
    }
    return pl.DataFrame([series.alias(name) for name, series in columns.items()])


def take(values: pl.Series, indices: NDArray[np.integer[Any]]) -> pl.Series:
    """Gather values, with null for -1. Unlike `Series.gather`, this plans no query."""
    lookup = pl.Series([None], dtype=values.dtype).extend(values).to_frame()
    places = np.add(indices, 1, dtype=np.int32).view(np.uint32)
    return lookup[pl.Series(places)].to_series()


def _places(sizes: Sequence[int]) -> Codes:
    """Give three lines: each weight's layer, input and unit. A bias has no input."""
    places, start = np.empty((3, weight_count(sizes)), np.int32), 0
    for depth, (inputs, units) in enumerate(pairwise(sizes), 1):
        grid = places[:, start : (start := start + (inputs + 1) * units)]
        layer, source, unit = (line.reshape(-1, units) for line in grid)
        layer[:], source[:-1], unit[:] = (
            depth,
            np.arange(inputs)[:, None],
            np.arange(units),
        )
        source[-1] = _NULL
    return places


def from_frame(verb: str, weights: AnyFrame) -> Classifier:
    """Read a classifier back from its rows, in any order, refusing a damaged one."""
    check = FrameChecks(verb, weights, "weights")
    check.made_by("train_network`, `fit_logistic` or `network_weights", NEEDED)
    check.numeric("weights", [*PLACE, "estimate"])
    # A CSV file loses the types, and "layer" comes back as Int64.
    is_untyped = check.schema["layer"] != pl.Int32 and "history" in check.schema
    data = read(weights, [*NEEDED, *["history"] * is_untyped])
    if not (sizes := _sizes(data)):  # sorting is the dearest step, and seldom needed
        data = read(pl.DataFrame(dict(data)).sort(PLACE, nulls_last=True), data)
        sizes = _sizes(data)
    if not sizes:
        raise check.error(
            "`weights` must hold each weight of one network once, but rows are missing "
            "or repeated. To remove a weight, set its estimate to 0."
        )
    limited_count(check, sizes)
    network = Network(sizes, floats(data["estimate"]))
    if not np.isfinite(network.weights).all():  # now look for the row
        finite_matrix(check, "weights", read(weights, ["estimate"]), ["estimate"])
    features = _features(check, data["term"], sizes)
    return Classifier(network, features, _classes(check, data, sizes[-1]))


def _sizes(data: Data) -> list[int] | None:
    """Tell the layers' sizes from the biases, if each weight is once in its place."""
    found = np.array([data[name].to_numpy() for name in PLACE], np.float64)
    is_bias = np.isnan(found[1])
    found[1, is_bias] = _NULL
    units = list(Counter(found[0, is_bias].tolist()).values())
    if not units:
        return None
    sizes = [int(np.count_nonzero(found[0] == 1)) // units[0] - 1, *units]
    if sizes[0] < 1 or weight_count(sizes) != len(is_bias):
        return None
    return sizes if (found == _places(sizes)).all() else None


def _features(check: Checks, terms: pl.Series, sizes: list[int]) -> list[str] | None:
    count, units = sizes[:2]
    terms = terms.slice(0, count * units).cast(pl.String)
    if terms.null_count() == len(terms):
        return None
    names = take(terms, np.arange(count) * units)
    repeated = take(names, np.arange(count).repeat(units))
    if len(set(names) - {None}) != count or not terms.equals(repeated):
        raise check.error('`weights` must give each input one "term" of its own.')
    return names.to_list()


def _classes(check: Checks, data: Data, outputs: int) -> pl.Series:
    classes, baseline = data["class"].slice(-outputs), data["baseline"].slice(-1)
    if "history" in data:  # the class "01" may have come back as 1, or 1 as "1"
        labels = list(map(_spelling, [*baseline] * (outputs == 1) + [*classes]))
        for record in read_records(check, data["history"]):
            if list(map(_spelling, record.get("classes", []))) == labels:
                return pl.Series(record["classes"])
    if outputs == 1:
        classes = baseline.cast(classes.dtype, strict=False).append(classes)
    if classes.has_nulls() or classes.n_unique() != len(classes):
        raise check.error(
            '`weights` must give each output a "class" of its own, and a single '
            'output another class as its "baseline".'
        )
    return classes


def _spelling(label: object) -> str:
    """Write a label alike whether a CSV file is read as text, numbers or Booleans."""
    if _is_number(text := str(label)):
        return str(float(text))
    return text.lower() if text.lower() in ("true", "false") else text


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
