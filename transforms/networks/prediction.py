"""Apply a network to each row."""

from functools import partial

import polars as pl
import polars.selectors as cs

from tidyverbs.core.checks import Columns, FrameChecks, quoted
from tidyverbs.core.frames import AnyFrame, Data, Frame, Types, add_columns, as_frame
from tidyverbs.networks.engine.features import FeatureColumns
from tidyverbs.networks.engine.weights_table import Classifier, from_frame, take


def feed_forward(
    frame: Frame,
    weights: AnyFrame,
    features: Columns | None = None,
    *,
    prefix: str = "",
) -> Frame:
    """Add `probability_<class>` for each class, and the likeliest, `predicted_class`.

    Hidden units apply tanh and the outputs a softmax. A tie goes to the first class.
    A row with a missing or infinite feature gets nulls. A lazy frame streams.
    If every feature is Float32, hidden layers work in Float32.

    Parameters
    ----------
    weights
        The result of `train_network`, `fit_logistic` or `network_weights`.
    features
        The inputs, in order. Not needed if the weights know their features' names,
        which are then matched in any order.
    prefix
        Put before the name of each new column.

    Examples
    --------
    >>> weights = tv.network_weights((3, 4, 2), np.arange(1, 27) / 100)
    >>> row = pl.DataFrame({"a": [1], "b": [2], "c": [3]})
    >>> result = row.pipe(tv.feed_forward, weights, ["a", "b", "c"])
    >>> result.drop("a", "b", "c")
    shape: (1, 3)
    ┌───────────────┬───────────────┬─────────────────┐
    │ probability_0 ┆ probability_1 ┆ predicted_class │
    │ ---           ┆ ---           ┆ ---             │
    │ f64           ┆ f64           ┆ i64             │
    ╞═══════════════╪═══════════════╪═════════════════╡
    │ 0.492048      ┆ 0.507952      ┆ 1               │
    └───────────────┴───────────────┴─────────────────┘
    """
    check = FrameChecks("feed_forward", frame)
    model = from_frame(check.verb, weights)
    names = _inputs(check, model, features)
    outputs = _outputs(check, model.classes, prefix)
    return add_columns(frame, names, partial(_predict, model), outputs, rowwise=True)


def _outputs(check: FrameChecks, classes: pl.Series, prefix: str) -> Types:
    shares = [f"probability_{label}" for label in classes.to_list()]
    names = check.new_names(prefix, [*shares, "predicted_class"])
    return dict.fromkeys(names, pl.Float64) | {names[-1]: classes.dtype}


def _inputs(
    check: FrameChecks, model: Classifier, features: Columns | None
) -> list[str]:
    """Find the column for each of the network's inputs."""
    known, count = model.features, model.network.sizes[0]
    if features is None:
        if known is None:
            raise check.error("`features` is needed, since `weights` names none.")
        return check.numeric("weights", known)
    if known is None:
        names = check.numeric("features", features)
        if len(names) != count:
            raise check.error(
                f"`features` must be {count:,} columns, one for each input of "
                f"`weights`, not {len(names):,}: {quoted(names)}."
            )
        return names
    given = set(check.columns("features", features))
    # A selector may take in more, such as the label, which the weights then ignore.
    if odd := set(known) - given if cs.is_selector(features) else set(known) ^ given:
        raise check.error(
            f"`features` differs from those of `weights` in {quoted(sorted(odd))}. "
            "Leave it out, and rename any column that goes by another name."
        )
    return check.numeric("features", known)


def _predict(model: Classifier, data: Data) -> list[pl.Series]:
    features = FeatureColumns(as_frame(data, list(data)))
    shares, winners = model.network.predict(features, "feed_forward")
    classes, spoiled = model.classes, bool(winners.min(initial=0) < 0)
    if spoiled:
        classes, winners = classes.clear(1).extend(classes), winners + 1
    predicted = take(classes, winners)
    return [*(pl.Series(line, nan_to_null=spoiled) for line in shares), predicted]
