"""Slow and obvious versions of the verbs, and what the tests share."""

import math
from fractions import Fraction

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


def row_windows(frame, size, center=False, closed="right"):
    """List the rows in each row's window, oldest first, with None for an absent one."""
    rows, windows = frame.select("key", "time").rows(), []
    back = size // 2 if center else size - (closed == "right")
    for row, (key, _) in enumerate(rows):
        series = sorted(
            (i for i, r in enumerate(rows) if r[0] == key), key=rows.__getitem__
        )
        places = range(series.index(row) - back, series.index(row) - back + size)
        windows.append([series[p] if 0 <= p < len(series) else None for p in places])
    return windows


def time_windows(frame, window, ahead="0d", closed="right"):
    """List the rows in (time - window, time + ahead], or in [time - window, time)."""
    time = frame["time"]
    time = time.cast(pl.Datetime) if time.dtype == pl.Date else time
    rows = list(enumerate(zip(frame["key"], time.to_physical(), strict=True)))
    after = time.dt.offset_by(f"-{window}").to_physical() - (closed == "left")
    until = time.dt.offset_by(ahead).to_physical() - (closed == "left")
    return [
        [i for i, (k, t) in rows if k == key and low < t <= high]
        for key, low, high in zip(frame["key"], after, until, strict=True)
    ]


def row_means(frame, size, min_samples=None, weights=None, **options):
    """Average `x` by `key`, in the order of `time`."""
    x, weights = frame["x"].to_list(), weights or [1] * size
    return [
        mean(
            [(x[i], w) for i, w in zip(rows, weights, strict=True) if i is not None],
            min_samples or size,
        )
        for rows in row_windows(frame, size, **options)
    ]


def time_means(frame, window, min_samples=1, **options):
    x, windows = frame["x"].to_list(), time_windows(frame, window, **options)
    return [mean([(x[i], 1) for i in rows], min_samples) for rows in windows]


def statistic(stat, values, own, min_samples):
    """Work in fractions, which are exact."""
    values = [value for value in values if value is not None]
    if len(values) < max(min_samples, 1 + (stat in ("std", "zscore"))):
        return None
    if stat == "zscore" and own is None:
        return None
    if stat in ("min", "max"):
        return float(getattr(np, stat)(values))
    if not all(map(math.isfinite, values)):
        return sum(values) if stat in ("sum", "mean") else math.nan
    total = sum(map(Fraction, values))
    centre = total / len(values)
    if stat in ("sum", "mean"):
        return float(total if stat == "sum" else centre)
    std = math.sqrt(
        sum((Fraction(v) - centre) ** 2 for v in values) / (len(values) - 1)
    )
    if stat == "std" or not std:
        return std if stat == "std" else None
    return float(Fraction(own) - centre) / std if math.isfinite(own) else own


def assert_close(actual, expected, tolerance=1e-12, absolute=0):
    """Null, NaN and infinity must match exactly."""
    actual, expected = (pl.Series(x, dtype=pl.Float64) for x in (actual, expected))
    assert actual.is_null().to_list() == expected.is_null().to_list()
    np.testing.assert_allclose(
        actual.to_numpy(), expected.to_numpy(), tolerance, absolute
    )
