"""Awkward data, and RCE worked out from every distance."""

import numpy as np
import polars as pl
import polars.selectors as cs

import tidyverbs as tv

SHAPES = {
    "normal": lambda x, rng: x,
    "lattice": lambda x, rng: np.round(x * 2),
    "tenths": lambda x, rng: np.round(x * 3) / 10,
    "far off": lambda x, rng: x + 1e9,
    "two far clusters": lambda x, rng: x + 1e8 * (rng.random((len(x), 1)) < 0.5),
    "far classes": lambda x, rng: x + 1e9 * (x[:, :1] > 1),
    "a far, tight cluster": lambda x, rng: x + 1e8 * (rng.random((len(x), 1)) < 0.3),
    "many clusters": lambda x, rng: (
        x + 1e9 * rng.normal(size=(20, x.shape[1]))[rng.integers(20, size=len(x))]
    ),
    "a tiny cluster": lambda x, rng: x * np.where(x[:, :1] < 0.5, 1e-25, 1),
    "a class of fill values": lambda x, rng: np.where(x[:, :1] > 1.5, 1e30, x),
    "outliers": lambda x, rng: x * np.where(rng.random(x.shape) < 0.01, 1e40, 1),
    "fill values": lambda x, rng: np.where(rng.random(x.shape) < 0.2, 1e20, x),
    "one far axis": lambda x, rng: (
        x + 3e6 * np.eye(x.shape[1])[-1] * (x[:, :1] % 1 < 0.4)
    ),
    "all magnitudes": lambda x, rng: x * 10 ** rng.uniform(-30, 30, (len(x), 1)),
    "unlike units": lambda x, rng: x * 1e4 ** (np.arange(x.shape[1]) % 3),
    "sorted": lambda x, rng: np.sort(x, axis=0),
    "constant": lambda x, rng: x * 0 + 7,
}


def sample(rows, axes, classes, shape="normal", seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    points = rng.normal(size=(rows, axes))
    points[:, 0] += 2 * labels
    return SHAPES[shape](points, rng), labels


def distances(a, b):
    total = np.zeros((len(a), len(b)))
    for x, y in zip(a.T, b.T, strict=True):
        total += np.subtract.outer(x, y) ** 2
    return np.sqrt(total)


def learn(points, labels, **options):
    train = pl.DataFrame(points, orient="row").with_columns(y=labels)
    return train.pipe(tv.with_lambda_radii, cs.all(), label="y", **options)


def hits(points, prototypes, **options):
    result = pl.DataFrame(points, orient="row").pipe(
        tv.rce_classify, prototypes, **options
    )
    return result.select(cs.starts_with("hits_")).to_numpy()


def radii_to(points, labels, k):
    between = np.where(labels[:, None] != labels, distances(points, points), np.inf)
    return np.sort(between, axis=1)[:, k - 1]


def soft_hits(queries, points, labels, radii):
    with np.errstate(all="ignore"):
        weights = np.fmax(1 - distances(queries, points) / radii, 0) ** 2
    return weights @ np.eye(labels.max() + 1)[labels]
