"""A 3-4-2 network's forward pass, and AdaGrad against SGD on rare features."""

from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

import tidyverbs as tv
from tidyverbs.pipelines.section import Exhibit, Section, equal, ours_only

PUBLISHED_OUTPUTS = 0.4920, 0.5080

WORDS = cs.starts_with("word_")
OPTIMIZERS = {"AdaGrad": "adagrad", "SGD": "sgd"}
RATES = (0.1, 0.3, 1.0, 3.0)
EPOCHS = 15


class Networks(NamedTuple):
    """The frames of the analysis."""

    outputs: pl.DataFrame
    """The input (1, 2, 3), with what the 3-4-2 network makes of it."""
    losses: pl.DataFrame
    """The loss by epoch of each `optimizer`, at each learning rate."""
    best: pl.DataFrame
    """The same, at only the rate with which each optimizer ends lowest."""
    optimum: pl.DataFrame
    """The last epoch of a fit that runs until the loss settles."""


def analyse() -> Networks:
    """Feed one row forward; then race the optimizers, each at its best rate."""
    weights = tv.network_weights((3, 4, 2), np.arange(1, 27) / 100)
    row = pl.DataFrame({"x1": [1], "x2": [2], "x3": [3]})
    texts = documents()
    losses = pl.concat(
        texts.pipe(descend, name, rate) for name in OPTIMIZERS for rate in RATES
    )
    final = pl.col("loss").last().over("optimizer", "learning_rate")
    return Networks(
        row.pipe(tv.feed_forward, weights, cs.all()),
        losses,
        losses.with_columns(final=final)
        .filter(pl.col("final") == pl.col("final").min().over("optimizer"))
        .drop("final"),
        # A few rare words occur in one topic only. Unless `epochs` is set, the fit
        # would be Firth's, whose loss is not the lowest.
        texts.pipe(tv.fit_logistic, WORDS, label="topic", epochs=200)
        .pipe(tv.loss_by_epoch)
        .tail(1),
    )


def documents(rows: int = 10_000, words: int = 100) -> pl.DataFrame:
    """Simulate which words documents hold. The rarer a word, the more it tells."""
    rng = np.random.default_rng(0)
    frequency = np.geomspace(0.5, 0.002, words)
    present = rng.random((rows, words)) < frequency
    log_odds = present @ (rng.choice([-0.2, 0.2], words) / np.sqrt(frequency))
    return pl.DataFrame(present, [f"word_{i}" for i in range(words)]).with_columns(
        topic=log_odds + rng.logistic(size=rows) > 0
    )


def descend(texts: pl.DataFrame, name: str, rate: float) -> pl.DataFrame:
    """Run one optimizer in its textbook form: raw features and a fixed rate."""
    return (
        texts.pipe(
            tv.fit_logistic,
            WORDS,
            label="topic",
            optimizer=OPTIMIZERS[name],
            learning_rate=rate,
            batch_size=100,
            epochs=EPOCHS,
            scale=False,
        )
        .pipe(tv.loss_by_epoch)
        .with_columns(optimizer=pl.lit(name))
    )


def section() -> Section:
    """Set the network's outputs beside the published ones, and draw the race."""
    outputs, losses, best, optimum = analyse()
    lowest = optimum["loss"].item()
    ends = best.filter(epoch=EPOCHS).select("optimizer", "learning_rate", "loss").rows()
    plot = best.pipe(tv.plot_loss, by="optimizer").add_hline(
        lowest,
        line_dash="dot",
        annotation_text="optimum",
        annotation_position="top left",
    )
    by_rate = losses.filter(epoch=EPOCHS).pivot(
        "optimizer", index="learning_rate", values="loss"
    )
    return Section(
        "Neural networks and AdaGrad",
        "A network with 3 inputs, 4 tanh units and 2 softmax outputs has 26 weights "
        "and biases. Set to 0.01, 0.02, ..., 0.26, they turn the input (1, 2, 3) into "
        "the two probabilities below. The same code, with no hidden layer, is a "
        "logistic regression, on which AdaGrad is compared with plain SGD.",
        [
            *(
                equal(
                    f"3-4-2 network, output {i + 1}",
                    published,
                    outputs[f"probability_{i}"].item(),
                    ".4f",
                )
                for i, published in enumerate(PUBLISHED_OUTPUTS)
            ),
            *(
                ours_only(
                    f"{name}, loss in epoch {EPOCHS} at rate {rate:g}", loss, ".4f"
                )
                for name, rate, loss in ends
            ),
            ours_only("Lowest possible loss", lowest, ".4f"),
        ],
        [
            Exhibit(
                "AdaGrad against SGD",
                "The features are 100 words in 10,000 simulated documents. The "
                "commonest is in half of them and the rarest in 1 of 500. SGD has one "
                "rate for all: a rate that suits the common words barely moves the "
                "weights of the rare ones. AdaGrad divides each weight's step by the "
                "size of its gradients so far, so rare words keep taking long steps. "
                "Each runs at its best rate in the table below.",
                plot,
            ),
            Exhibit(
                "The last epoch's loss at each learning rate",
                "Too low a rate has not arrived yet, and too high a rate keeps "
                "overshooting.",
                by_rate.with_columns(cs.by_name(*OPTIMIZERS).round(4)),
            ),
        ],
    )
