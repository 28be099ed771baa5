"""Slow and obvious versions of the verbs, and what the tests share."""

import math

import numpy as np
import polars as pl


def mean(pairs, min_samples):
    """Average (value, weight) pairs."""
    pairs = [(value, weight) for value, weight in pairs if value is not None]
    weight = sum(weight for _, weight in pairs)
    if len(pairs) < min_samples or not weight:
        return None
    terms = [value * weight for value, weight in pairs if weight]
    return (math.fsum if all(map(math.isfinite, terms)) else sum)(terms) / weight


def row_means(frame, size, min_samples=None, center=False, weights=None):
    """Average `x` by `key`, in the order of `time`."""
    rows, means = frame.select("key", "time", "x").rows(), []
    for key, time, _ in rows:
        series = sorted((t, x) for k, t, x in rows if k == key)
        first = [t for t, _ in series].index(time) - (size // 2 if center else size - 1)
        pairs = [
            (series[first + k][1], weights[k] if weights else 1)
            for k in range(size)
            if 0 <= first + k < len(series)
        ]
        means.append(mean(pairs, min_samples or size))
    return means


def time_means(frame, window, min_samples=1, ahead="0d"):
    """Average `x` by `key`, over the times in (time - window, time + ahead]."""
    time = frame["time"]
    time = time.cast(pl.Datetime) if time.dtype == pl.Date else time
    rows = list(zip(frame["key"], time.to_physical(), frame["x"], strict=True))
    after = time.dt.offset_by(f"-{window}").to_physical()
    until = time.dt.offset_by(ahead).to_physical()
    return [
        mean([(x, 1) for k, t, x in rows if k == key and low < t <= high], min_samples)
        for (key, _, _), low, high in zip(rows, after, until, strict=True)
    ]


def assert_close(actual, expected, tolerance=1e-12):
    """Null, NaN and infinity must match exactly."""
    actual, expected = (pl.Series(x, dtype=pl.Float64) for x in (actual, expected))
    assert actual.is_null().to_list() == expected.is_null().to_list()
    np.testing.assert_allclose(actual.to_numpy(), expected.to_numpy(), rtol=tolerance)
