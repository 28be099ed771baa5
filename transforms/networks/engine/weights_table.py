"""A network as a plain frame, with a row for each weight, and back."""

from collections import deque
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidyverbs.core.arrays import finite_matrix, floats
from tidyverbs.core.checks import Checks, FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, read
from tidyverbs.networks.engine.fit import Epoch
from tidyverbs.networks.engine.history import read_records, to_record
from tidyverbs.networks.engine.network import Network, weight_count
from tidyverbs.networks.engine.spec import limited_count

PLACE = ("layer", "input", "unit")
NEEDED = (*PLACE, "term", "class", "baseline", "estimate")

_MAX_REMEMBERED = 2**15
"""Past so many rows, comparing two frames takes as long as reading one."""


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
    sizes, names, count = network.sizes, features or [], len(network.weights)
    places = np.empty((3, count), np.int32)
    layers = zip(*map(network.split, places), strict=True)
    for depth, (layer, source, unit) in enumerate(layers, 1):
        layer[:], unit[:] = depth, np.arange(unit.shape[1])
        source[:-1], source[-1] = np.arange(len(source) - 1)[:, None], -1
    last, is_binary = network.layers[-1].size, sizes[-1] == 1
    baseline = classes.new_from_index(0, last) if is_binary else classes.clear()
    frame = pl.DataFrame(
        {
            "layer": places[0],
            "input": pl.Series(places[1]).scatter(np.flatnonzero(places[1] < 0), None),
            "unit": places[2],
            "term": _terms(sizes, names),
            "class": _ending(take(classes, places[2, -last:] + is_binary), count),
            "baseline": _ending(baseline, count),
            "estimate": network.weights,
        }
    )
    # `read_csv` types a column by its first 100 rows, so "term" must show text there.
    first = names[: 99 // sizes[1] + 1] if len(names) * sizes[1] >= 100 else []
    if first and all(map(_is_number, first)):
        frame = _rolled(frame, count - 1)
    record = pl.Series("history", [to_record(classes, history, penalty)])
    return frame.hstack([record.append(_nulls(pl.String(), count - 1))])


def take(values: pl.Series, indices: NDArray[np.integer[Any]]) -> pl.Series:
    """Gather values. Unlike `Series.gather`, this plans no query."""
    return values[pl.Series(indices.astype(np.int32, copy=False).view(np.uint32))]


def _ends(sizes: Sequence[int]) -> list[int]:
    """Give the row after each layer's last."""
    return list(accumulate((inputs + 1) * units for inputs, units in pairwise(sizes)))


def _terms(sizes: Sequence[int], names: list[str]) -> pl.Series:
    terms, bias = pl.Series(names, dtype=pl.String), pl.Series(["(Intercept)"])
    terms = take(terms, np.arange(len(names), dtype=np.int32).repeat(sizes[1]))
    for end, units in zip(_ends(sizes), sizes[1:], strict=True):
        terms.append(_ending(bias.new_from_index(0, units), end - len(terms)))
    return terms


def _ending(values: pl.Series, length: int) -> pl.Series:
    """Put as many nulls before the values as make up a length."""
    return _nulls(values.dtype, length - len(values)).append(values)


def _nulls(dtype: pl.DataType, length: int) -> pl.Series:
    return pl.Series([None], dtype=dtype).new_from_index(0, length)


_recent: deque[tuple[pl.DataFrame, Classifier]] = deque(maxlen=4)


def from_frame(verb: str, weights: AnyFrame) -> Classifier:
    """Read a classifier back from its rows, in any order, refusing a damaged one.

    That can take longer than scoring, so the last few small frames are remembered.
    """
    if not isinstance(weights, pl.DataFrame) or len(weights) > _MAX_REMEMBERED:
        return _classifier(verb, weights)
    for frame, model in tuple(_recent):  # another thread may add to it
        if frame.dtypes == weights.dtypes and frame.equals(weights):
            return model
    # A clone would change with any NumPy array that a column was made from.
    copy = weights.slice(0, 1).vstack(weights.slice(1)).rechunk()
    _recent.appendleft((copy, model := _classifier(verb, copy)))
    return model


def _classifier(verb: str, weights: AnyFrame) -> Classifier:
    check = FrameChecks(verb, weights, "weights")
    check.made_by("train_network`, `fit_logistic` or `network_weights", NEEDED)
    check.numeric("weights", [*PLACE, "estimate"])
    # A CSV file loses the types, and "layer" comes back as Int64.
    is_untyped = check.schema["layer"] != pl.Int32 and "history" in check.schema
    data = read(weights, [*NEEDED, *["history"] * is_untyped])
    sizes = _sizes(data)
    # Sorting is the dearest step, so first undo what `to_frame` does for a CSV file.
    for reordered in (_rolled, _sorted):
        if not sizes:
            data = read(reordered(pl.DataFrame(dict(data))), data)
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


def _rolled(frame: pl.DataFrame, first: int = 1) -> pl.DataFrame:
    return frame.slice(first).vstack(frame.slice(0, first))


def _sorted(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.sort(PLACE, nulls_last=True)


def _sizes(data: Data) -> list[int] | None:
    """Tell the layers' sizes from their last rows, if each weight is in its place."""
    layer, source, unit = (data[name].cast(pl.Int32, strict=False) for name in PLACE)
    if not len(layer) or layer.has_nulls() or unit.has_nulls():
        return None
    layers, units = layer.to_numpy(), unit.to_numpy()
    depths = np.arange(min(int(layers[-1]), len(layers)), dtype=np.int32)
    ends = layers.searchsorted(depths + 1, "right")
    sizes: list[int] = [last + 1 for last in units[ends - 1].tolist()]
    if not sizes or min(sizes) < 1:
        return None
    sizes.insert(0, int(ends[0]) // sizes[0] - 1)
    if sizes[0] < 1 or weight_count(sizes) != len(layers):
        return None
    for depth, (start, end) in enumerate(pairwise([0, *_ends(sizes)]), 1):
        inputs, count = sizes[depth - 1 : depth + 1]
        sources = source.slice(start, inputs * count)
        if sources.has_nulls() or not (
            (layers[start:end] == depth).all()
            and _counts_up(sources.to_numpy().reshape(inputs, count).T)
            and _counts_up(units[start:end].reshape(-1, count))
        ):
            return None
    return sizes if source.null_count() == sum(sizes[1:]) else None


def _counts_up(lines: NDArray[np.int32]) -> bool:
    """Tell whether every line is 0, 1, 2, ..."""
    return bool((lines == np.arange(lines.shape[1], dtype=np.int32)).all())


def _features(check: Checks, terms: pl.Series, sizes: list[int]) -> list[str] | None:
    count, units = sizes[:2]
    terms = terms.slice(0, count * units).cast(pl.String)
    if terms.null_count() == len(terms):
        return None
    later = terms.slice(1)
    is_new = later != terms.slice(0, len(later))
    names = [terms[0], *later.filter(is_new).to_list()]
    is_whole = not terms.has_nulls() and len(set(names)) == len(names) == count
    if not (is_whole and is_new.to_numpy()[units - 1 :: units].all()):
        raise check.error('`weights` must give each input one "term" of its own.')
    return names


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
    return classes.rechunk()  # which is thrice as fast to gather from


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
