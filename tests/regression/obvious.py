"""Slow, obvious versions on dense dummies, and the data that the tests share."""

import json
from pathlib import Path

import numpy as np
import polars as pl
from scipy.linalg import orth

REFERENCE = Path(__file__).parent / "reference"


def reference(name):
    path = REFERENCE / name
    return json.loads(path.read_text()) if path.suffix == ".json" else pl.read_csv(path)


def controls(frame, names):
    """Split names into the `on` and `factors` of a call."""
    factors = [name for name in names if frame.schema[name] == pl.String]
    return {"on": [name for name in names if name not in factors], "factors": factors}


def lm_call(case):
    """Give the frame, target and arguments for one of R's fits."""
    frame = reference(case["data"] + ".csv")
    target, terms = case["formula"].split(" ~ ")
    return frame, target, controls(frame, terms.split(" + "))


def random_frame(rows, seed=0, holes=0.0, **levels):
    """Make numbers x, y, v, a, b, c, weights w, and factors with so many `levels`."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, 6)) @ rng.normal(size=(6, 6))
    values[rng.random(values.shape) < holes] = np.nan
    return pl.DataFrame(values, list("xyvabc"), orient="row").with_columns(
        w=rng.uniform(0.1, 3, rows),
        **{name: rng.integers(count, size=rows) for name, count in levels.items()},
    )


def fit(frame, target, on=(), factors=(), weights=None, intercept=True):
    """Give the residuals, with NaN for rows left out, and the degrees of freedom."""
    names = [target, *on, *factors]
    used = frame.fill_nan(None).select(pl.all_horizontal(pl.col(names).is_not_null()))
    used = used.to_series().to_numpy()
    rows, residuals = frame.filter(used), np.full(len(frame), np.nan)
    parts = [np.ones((len(rows), int(intercept)))]
    parts += [rows[name].to_numpy()[:, None] for name in on]
    parts += [rows[name].to_dummies().to_numpy() for name in factors if len(rows)]
    root = np.sqrt(rows[weights].to_numpy()) if weights else np.ones(len(rows))
    basis = orth(np.hstack(parts) * root[:, None], rcond=1e-10)
    y, df = rows[target].to_numpy() * root, len(rows) - basis.shape[1]
    if df > 0:
        residuals[used] = (y - basis @ (basis.T @ y)) / root
    return residuals, df


def correlation(frame, x, y, on=(), factors=(), method="pearson"):
    """Give the estimate, or NaN, and n and df."""
    rows = frame.select(x, y, *on, *factors).fill_nan(None).drop_nulls()
    if method == "spearman":
        rows = rows.with_columns(pl.col(x, y, *on).rank())
    (first, df), (second, _) = (fit(rows, name, on, factors) for name in (x, y))
    sizes = np.linalg.norm([first, second], axis=1)
    known = df > 1 and sizes.min() > 1e-8
    return first @ second / sizes.prod() if known else np.nan, len(rows), max(df - 1, 0)


def assert_close(actual, expected, rtol=1e-9, atol=1e-10):
    """Compare a Series with numbers. Null is expected for None and NaN."""
    expected = np.array(expected, float)
    assert actual.is_null().to_list() == np.isnan(expected).tolist()
    np.testing.assert_allclose(actual.to_numpy(), expected, rtol=rtol, atol=atol)


def panel(rows=400, seed=0):
    """Make an unbalanced panel of firms in states, with clustered and uneven errors."""
    frame = random_frame(rows, seed, firm=30, year=14, kind=3)
    firm, year = pl.col("firm"), pl.col("year")
    return frame.with_columns(
        a=pl.col("a") + firm.sin() + year.cos(),
        y=pl.col("y") * (1 + pl.col("b").abs()) + 3 * (2 * firm).sin() + 4 * year.sin(),
        state=firm // 2,
    )


def dense_design(frame, on, factors, intercept=True):
    """Give the columns of a fit by name, without those that earlier ones determine."""
    columns = {"(Intercept)": np.ones(len(frame))} if intercept else {}
    for factor in factors:
        for level in frame[factor].unique().sort()[int(bool(columns)) :]:
            columns[f"{factor}{level}"] = (frame[factor] == level).to_numpy() * 1.0
    kept = {}
    for name, column in (columns | {name: frame[name] for name in on}).items():
        if np.linalg.matrix_rank(np.array([*kept.values(), column])) > len(kept):
            kept[name] = np.asarray(column)
    return kept


def sandwich(frame, on, factors=(), weights=None, intercept=True, **errors):
    """Give the terms of "y", their estimates and covariance, and the tests' df."""
    design = dense_design(frame, on, factors, intercept)
    x, y = np.array(list(design.values())).T, frame["y"].to_numpy()
    (n, k), w = x.shape, frame[weights].to_numpy() if weights else np.ones(len(y))
    bread = np.linalg.inv(x.T * w @ x)
    estimates = bread @ (x.T * w @ y)
    e = y - x @ estimates
    df, scale, kernel = n - k, n / (n - k), np.eye(n)
    if errors.get("vcov") == "hc3":
        e = e / (1 - w * (x @ bread * x).sum(axis=1))
    if cluster := errors.get("cluster"):
        same = [np.equal.outer(*[frame[c].to_numpy()] * 2) for c in cluster]
        kernel, df = np.any(same, axis=0), min(frame[c].n_unique() for c in cluster) - 1
        nested = [f for f in factors if is_nested(frame, f, cluster)]
        k -= len(dense_design(frame, [], nested)) - 1
    if "hac_lags" in errors:
        times = frame[errors["order_by"]].rank("dense").to_numpy().astype(int)
        kernel = 1 - abs(np.subtract.outer(times, times)) / (errors["hac_lags"] + 1)
        kernel, df = kernel.clip(0), times.max() - 1
    if cluster or "hac_lags" in errors:
        scale = (n - 1) / (n - k) * (df + 1) / df
    scores = (x * (w * e)[:, None]) @ bread
    covariance = (
        scale * scores.T @ kernel @ scores if errors else bread * (w @ e**2) / df
    )
    return list(design), estimates, covariance, df


def is_nested(frame, factor, cluster):
    cells = (frame.select(f=factor, c=name).n_unique() for name in cluster)
    return frame[factor].n_unique() in cells
