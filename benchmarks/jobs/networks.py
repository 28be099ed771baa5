"""Networks and logistic regression against scikit-learn's.

Rivals get ready-made arrays, except in the jobs "from the frame". The quicker of their
two precisions counts, against our Float64, unless a job names the precision of both.
They use every core through BLAS, but for `SGDClassifier`, which has no threads.
"""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyverbs as tv
from benchmarks.race import Job, Race

FEATURES = cs.starts_with("column_")
PRECISIONS = ("float64", "float32")
ROWS = {"small": 1_000, "usual": 50_000, "large": 500_000}


def goals() -> Iterator[Job]:
    million = functools.cache(lambda: table(1_000_000, 20))
    for kind in PRECISIONS:
        yield Job(
            f"train_network, an epoch of 1M x 20, 100 units, against {kind}",
            lambda kind=kind: network_epoch(million(), (100,), kinds=[kind]),
            ratio=4,
            warm_up=compile_all,
        )
    yield Job(
        "feed_forward, 1M x 20, 100 units",
        lambda: forward(million(), (100,)),
        ratio=2,
    )
    yield Job(
        "fit_logistic, an epoch of 1M x 20 in batches of 1,000",
        lambda: logistic_epoch(million(), batch_size=1_000),
        ratio=2,
    )
    yield Job(
        "fit_logistic to the optimum, 1M x 20",
        lambda: logistic_fit(million()),
        ratio=2,
        warm_up=compile_all,
    )
    yield Job("train_network to the end, digits", digits, warm_up=compile_all)


def breadth(scale: str) -> Iterator[Job]:
    rows = ROWS[scale]
    plain = functools.cache(lambda: table(rows, 13))
    mixed = functools.cache(lambda: untidy(table(rows, 13, classes=7)))
    wide = functools.cache(lambda: table(max(rows // 25, 1_000), 301))
    few = functools.cache(lambda: table(max(rows // 25, 1_000), 13))
    images = functools.cache(lambda: table(max(rows // 25, 1_000), 784, classes=10))
    races: dict[str, Callable[[], Race]] = {
        "train_network, untidy, 2 layers": lambda: network_epoch(mixed(), (30, 15)),
        "train_network, wide, lazy": lambda: network_epoch(wide(), (25,), lazy=True),
        "train_network, wide, from the frame": lambda: network_epoch(
            wide(), (25,), ready=False
        ),
        "fit_logistic": lambda: logistic_fit(plain()),
        "fit_logistic, untidy, lazy": lambda: logistic_fit(mixed(), lazy=True),
        "feed_forward, untidy, 2 layers": lambda: forward(mixed(), (30, 15)),
        "feed_forward, lazy": lambda: forward(plain(), (50,), lazy=True),
        "feed_forward, wide, lazy": lambda: forward(wide(), (25,), lazy=True),
        "feed_forward, wide, from the frame": lambda: forward(
            wide(), (25,), ready=False
        ),
        "feed_forward, no hidden layer, from the frame": lambda: forward(
            plain(), (), ready=False
        ),
        "network_weights": lambda: weights_frame(rows),
        "loss_by_epoch": lambda: after_training(tv.loss_by_epoch, rows // 500),
        "loss_by_epoch, lazy": lambda: after_training(
            lambda weights: tv.loss_by_epoch(weights.lazy()).collect(), rows // 500
        ),
        "plot_loss": lambda: after_training(tv.plot_loss, rows // 500),
    }
    shapes = {
        "train_network, wide": (network_epoch, wide, (25,)),
        "train_network, 2 layers of 512": (network_epoch, few, (512, 512)),
        "train_network, 784 x 256 x 10": (network_epoch, images, (256,)),
        "fit_logistic, wide": (logistic_fit, wide),
        "feed_forward, wide": (forward, wide, (25,)),
        "feed_forward, no hidden layer": (forward, plain, ()),
        "feed_forward, 2 layers of 512": (forward, few, (512, 512)),
        "feed_forward, 784 x 256 x 10": (forward, images, (256,)),
    }
    for name, shape in shapes.items():
        races[name] = functools.partial(in_precision, None, *shape)
        for kind in PRECISIONS:
            races[f"{name}, both {kind}"] = functools.partial(
                in_precision, kind, *shape
            )
    for name, setup in races.items():
        slow = scale == "large" and name.startswith(("train", "fit"))
        yield Job(name, setup, warm_up=compile_all if slow else None)


def in_precision(
    kind: str | None,
    race: Callable[..., Race],
    frame: Callable[[], pl.DataFrame],
    *arguments: Any,
) -> Race:
    """Give both sides one precision, or leave the rival its choice."""
    if kind is None:
        return race(frame(), *arguments)
    dtype = pl.Float32 if kind == "float32" else pl.Float64
    return race(frame().cast({FEATURES: dtype}), *arguments, kinds=[kind])


def table(rows: int, features: int, classes: int = 2) -> pl.DataFrame:
    """Correlated features, and noisy classes that depend on a product of two."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(features, rows)) + rng.normal(size=rows) / 2
    scores = rng.normal(size=(classes, features)) @ x / features**0.5
    scores[0] += x[0] * x[1]
    label = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
    return pl.DataFrame(x, orient="col").with_columns(label=label)


def untidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Give a frame several numeric types, text labels and many chunks."""
    frame = frame.with_columns(
        (pl.col("column_0", "column_1") * 2).cast(pl.Int16),
        pl.col("column_2").cast(pl.Float32),
        pl.format("kind {}", "label").alias("label"),
    )
    return pl.concat(frame.iter_slices(len(frame) // 37), rechunk=False)


def arrays(frame: pl.DataFrame) -> tuple[dict[str, Any], Any]:
    """Give rivals their input ready made, in both precisions."""
    x = frame.select(FEATURES).to_numpy(order="c")
    both = {kind: x.astype(kind) for kind in PRECISIONS}
    return both, frame["label"].rank("dense").to_numpy()


def given(frame: pl.DataFrame, x: Any, ready: bool) -> Any:
    """Give a rival its array, or have it made from the frame as a user would."""
    if ready:
        return x
    return frame.select(FEATURES).to_numpy().astype(x.dtype, copy=False)


def fitted(model: Any, x: Any, y: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(x, y)


def compile_all() -> None:
    frame = table(100, 3)
    tv.fit_logistic(frame, FEATURES, label="label")
    tv.feed_forward(frame, tv.train_network(frame, FEATURES, label="label", epochs=1))


def losses(frame: pl.DataFrame) -> Callable[[Any, Any], str]:
    """Word the training loss that each entrant ends with."""

    def note(weights: Any, rivals: Any) -> str:
        inputs, y = arrays(frame)
        result = frame.pipe(tv.feed_forward, weights)
        ours = log_loss(y, result.select(cs.starts_with("probability_")))
        best = min(
            log_loss(y, model.predict_proba(inputs["float64"]))
            for model in rivals.values()
        )
        return f"loss {ours:.5f}, rivals' best {best:.5f}"

    return note


def network_epoch(
    frame: pl.DataFrame,
    hidden: tuple[int, ...],
    *,
    lazy: bool = False,
    ready: bool = True,
    kinds: Sequence[str] = PRECISIONS,
) -> Race:
    inputs, y = arrays(frame)
    source = frame.lazy() if lazy else frame

    def rival(x: Any) -> Any:
        model = MLPClassifier(
            hidden, "tanh", batch_size=200, max_iter=1, random_state=0
        )
        return fitted(model, given(frame, x, ready), y)

    return Race(
        lambda: tv.train_network(
            source, FEATURES, label="label", hidden=hidden, batch_size=200, epochs=1
        ),
        {f"MLPClassifier {k}": functools.partial(rival, inputs[k]) for k in kinds},
        note=losses(frame),
    )


def forward(
    frame: pl.DataFrame,
    hidden: tuple[int, ...],
    *,
    lazy: bool = False,
    ready: bool = True,
    kinds: Sequence[str] = PRECISIONS,
) -> Race:
    inputs, y = arrays(frame)

    def rival(model: Any, x: Any) -> Any:
        return model.predict_proba(given(frame, x, ready))

    rivals = {}
    for kind in kinds:
        x, model = (
            inputs[kind],
            MLPClassifier(hidden, "tanh", max_iter=1, random_state=0),
        )
        fitted(model, x[:1_000], y[:1_000])
        rivals[f"predict_proba {kind}"] = functools.partial(rival, model, x)
    layers = list(zip(model.coefs_, model.intercepts_, strict=True))
    weights = tv.network_weights(
        (x.shape[1], *hidden, model.n_outputs_),
        np.concatenate([part.ravel() for layer in layers for part in layer]),
        features=cs.expand_selector(frame, FEATURES),  # as training would name them
    )

    def ours() -> pl.DataFrame:
        if lazy:
            return frame.lazy().pipe(tv.feed_forward, weights).collect()
        return frame.pipe(tv.feed_forward, weights)

    def agree(result: pl.DataFrame, theirs: Any) -> bool:
        shares = result.select(cs.starts_with("probability_"))
        return np.allclose(shares, theirs, atol=1e-5)

    return Race(ours, rivals, agree)


def logistic_epoch(frame: pl.DataFrame, batch_size: int) -> Race:
    inputs, y = arrays(frame)

    def rival(x: Any) -> Any:
        return fitted(SGDClassifier("log_loss", max_iter=1, random_state=0), x, y)

    return Race(
        lambda: tv.fit_logistic(
            frame, FEATURES, label="label", epochs=1, batch_size=batch_size
        ),
        {f"SGDClassifier {k}": functools.partial(rival, x) for k, x in inputs.items()},
        note=losses(frame),
    )


def logistic_fit(
    frame: pl.DataFrame, *, lazy: bool = False, kinds: Sequence[str] = PRECISIONS
) -> Race:
    inputs, y = arrays(frame)
    source = frame.lazy() if lazy else frame

    def rival(x: Any, solver: str) -> Any:
        return fitted(LogisticRegression(C=np.inf, solver=solver), x, y)

    return Race(
        lambda: tv.fit_logistic(source, FEATURES, label="label"),
        {
            f"LogisticRegression {solver} {k}": functools.partial(
                rival, inputs[k], solver
            )
            for k in kinds
            for solver in ("lbfgs", "newton-cholesky")
        },
        note=losses(frame),
    )


def digits() -> Race:
    x, y = load_digits(return_X_y=True)
    frame, test = pl.DataFrame(x).with_columns(label=y), np.arange(len(y)) % 3 == 0
    train = frame.filter(~test)
    models = {
        "MLPClassifier": MLPClassifier(random_state=0),
        "MLPClassifier, tanh, scaled": make_pipeline(
            StandardScaler(), MLPClassifier(activation="tanh", random_state=0)
        ),
    }

    def note(weights: Any, rivals: Any) -> str:
        predicted = frame.filter(test).pipe(tv.feed_forward, weights)["predicted_class"]
        best = max(model.score(x[test], y[test]) for model in rivals.values())
        ours = np.mean(predicted.to_numpy() == y[test])
        return f"test accuracy {ours:.3f}, rivals' best {best:.3f}"

    return Race(
        lambda: tv.train_network(train, FEATURES, label="label"),
        {
            name: functools.partial(fitted, model, x[~test], y[~test])
            for name, model in models.items()
        },
        note=note,
    )


def weights_frame(count: int) -> Race:
    units = count // 20
    values = np.linspace(-1, 1, 20 * units + 1)
    return Race(lambda: tv.network_weights((18, units, 1), values))


def after_training(verb: Callable[[pl.DataFrame], Any], epochs: int) -> Race:
    weights = table(50, 3).pipe(
        tv.train_network, FEATURES, label="label", epochs=epochs, tolerance=0
    )
    return Race(lambda: verb(weights))
