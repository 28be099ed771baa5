"""Residuals, partial correlations and tables, against polars-ds and the specialists."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pingouin
import polars as pl
import polars_ds as pds
import pyfixest
from pyfixest.core.demean import demean
from sklearn.linear_model import LinearRegression

import tidyverbs as tv
from benchmarks.race import Job, Race

ROWS = 5_000_000
ON = [f"x{i}" for i in range(5)]
SIZES = {"small": 1_000, "usual": 200_000, "large": 2_000_000}


def goals() -> Iterator[Job]:
    def grouped(groups: int, *, contiguous: bool) -> Race:
        ids = np.arange(ROWS) // (ROWS // groups)
        ids = ids if contiguous else np.random.default_rng(0).permutation(ids)
        return residual_race(numbers(ROWS).with_columns(group=ids), ON, by="group")

    def warm_up() -> None:
        untidy(1_000).pipe(tv.residualize, "y", on=ON, by="firm")

    for rows, ratio in ((2_000_000, 10), (200_000, 6)):
        yield Job(
            f"regression_terms, {rows:,} rows, two absorbed factors, clustered by one",
            functools.partial(panel_race, rows, {"cluster": "firm"}, {"CRV1": "firm"}),
            ratio=ratio,
        )
    yield Job(
        "regression_terms listing 1,900 levels, 50,000 rows",
        lambda: listing_race(50_000, 1_900),
        seconds=0.5,
    )
    yield Job("the same, 500,000 rows", lambda: listing_race(500_000, 1_900))
    yield Job(
        "residualize, 1M rows, two factors linked in a chain",
        lambda: chain_race(1_000_000),
        seconds=2,
    )
    yield Job(
        "residualize, 5M rows, 5 controls",
        lambda: residual_race(numbers(ROWS), ON),
        ratio=3,
        megabytes=100,
    )
    for groups, ratio in ((5_000, 4), (500_000, None)):
        for layout in ("contiguous", "interleaved"):
            yield Job(
                f"residualize, 5M rows, {groups:,} {layout} groups",
                functools.partial(grouped, groups, contiguous=layout == "contiguous"),
                ratio=ratio,
                warm_up=None if ratio else warm_up,
            )
    yield Job(  # polars-ds copies the columns, so 5M rows would take over 6 GB
        "residualize, 2M rows, 50 controls",
        lambda: residual_race(numbers(2_000_000, 50), [f"x{i}" for i in range(50)]),
    )
    yield Job(
        "partial_corr, 5M rows, 5 controls",
        lambda: correlation_race(numbers(ROWS)),
        ratio=30,
    )
    yield Job(
        "residualize, 5M rows, 5 controls, factors of 100,000 and 1,000 levels",
        lambda: factor_race(numbers(ROWS), 100_000, 1_000),
        ratio=1,
    )
    yield Job("residualize, 1M rows, condition number 1e8", collinear_race)


def breadth(scale: str) -> Iterator[Job]:
    rows = SIZES[scale]
    frame = functools.cache(lambda: untidy(rows))
    wide = functools.cache(lambda: numbers(max(rows // 10, 1_000), 100))
    hundred = [f"x{i}" for i in range(100)]

    def alone(verb: Callable[..., Any], *args: Any, **options: Any) -> Race:
        return Race(functools.partial(frame().pipe, verb, *args, **options))

    def lazy(verb: Callable[..., Any], *args: Any, **options: Any) -> Race:
        return Race(frame().lazy().pipe(verb, *args, **options).collect)

    races: dict[str, Callable[[], Race]] = {
        "residualize": lambda: residual_race(numbers(rows), ON),
        "residualize, nulls and chunks": lambda: residual_race(frame(), ON),
        "residualize, text groups": lambda: residual_race(frame(), ON, by="date"),
        "residualize, tiny groups": lambda: residual_race(frame(), ON[:2], by="firm"),
        "residualize, one huge group": lambda: residual_race(frame(), ON, by="skewed"),
        "residualize, 100 controls": lambda: residual_race(wide(), hundred),
        "residualize, 100 targets": lambda: Race(
            lambda: wide().pipe(tv.residualize, hundred, on=["y", "z"])
        ),
        "residualize, one factor": lambda: factor_race(numbers(rows), rows // 20),
        "residualize, two factors": lambda: factor_race(numbers(rows), rows // 5, 50),
        "residualize, three factors": lambda: factor_race(
            numbers(rows), rows // 10, rows // 100, 20
        ),
        "residualize, sectors by date, weighted, lazy": lambda: lazy(
            tv.residualize, "y", on="x0", factors="sector", by="date", weights="cap"
        ),
        "partial_corr, nulls and chunks": lambda: correlation_race(frame()),
        "partial_corr, Spearman": lambda: correlation_race(frame(), "spearman"),
        "partial_corr, tiny groups, lazy": lambda: lazy(
            tv.partial_corr, ["y", "z"], on="x0", by="firm"
        ),
        "partial_corr, 7 columns with nulls": lambda: alone(
            tv.partial_corr, ["y", "z", *ON], factors="sector"
        ),
        "partial_corr, 102 columns given the others": lambda: Race(
            lambda: wide().pipe(tv.partial_corr, wide().columns, given_others=True),
            {"pingouin": wide().to_pandas().pcorr},
        ),
        "regression_terms": lambda: terms_race(frame()),
        "regression_terms, hc1": lambda: panel_race(rows, {"vcov": "hc1"}, "hetero"),
        "regression_terms, clustered two ways": lambda: panel_race(
            rows, {"cluster": ["firm", "year"]}, {"CRV1": "firm+year"}
        ),
        "regression_terms, Driscoll-Kraay, lazy": lambda: lazy(
            tv.regression_terms, "y", on=ON, hac_lags=5, order_by="firm"
        ),
        "regression_terms, one factor absorbed and one listed, clustered": lambda: (
            alone(
                tv.regression_terms,
                "y",
                on=ON,
                factors=["firm", "sector"],
                absorb="firm",
                cluster="firm",
            )
        ),
        "regression_terms, sectors by date, lazy": lambda: lazy(
            tv.regression_terms, "y", on="x0", factors="sector", by="date"
        ),
        "regression_summary": lambda: alone(tv.regression_summary, "y", on=ON),
        "regression_summary, tiny groups, lazy": lambda: lazy(
            tv.regression_summary, "y", on="x0", by="firm"
        ),
        "plot_partial": lambda: alone(tv.plot_partial, ["y", "z"], on=ON),
        "Residualizer.fit": lambda: estimator_race(numbers(rows), "fit"),
        "Residualizer.transform": lambda: estimator_race(numbers(rows), "transform"),
        "Residualizer.fit_transform, factors": lambda: Race(
            functools.partial(
                tv.Residualizer(on=ON, factors=["sector", "date"]).fit_transform,
                frame().select("y", "z", "sector", "date", *ON),
            )
        ),
    }
    return (Job(name, race) for name, race in races.items())


def numbers(rows: int, controls: int = 5) -> pl.DataFrame:
    """Make controls x0, x1, ... and two columns y and z that depend on them."""
    rng = np.random.default_rng(1)
    columns = {f"x{i}": rng.normal(i, 1 + i % 3, rows) for i in range(controls)}
    return pl.DataFrame(columns).with_columns(
        y=pl.sum_horizontal(pl.all()) + rng.normal(size=rows),
        z=pl.col("x0") - pl.col("x1") + rng.normal(size=rows),
    )


def untidy(rows: int) -> pl.DataFrame:
    """Make a shuffled panel in 50 chunks, with nulls and keys of several types."""
    rng = np.random.default_rng(2)

    def keys(count: int) -> pl.Expr:
        return pl.format("key {}", pl.Series(rng.integers(count, size=rows)))

    def mostly() -> pl.Series:
        return pl.Series(rng.random(rows) > 0.01)

    frame = numbers(rows).with_columns(
        *(pl.when(mostly()).then(name) for name in ("y", "x1", "x2")),
        pl.col("x3").cast(pl.Float32),
        cap=rng.lognormal(size=rows),
        date=keys(rows // 500),
        sector=keys(11).cast(pl.Categorical),
        firm=rng.permutation(rows) // 12,
        skewed=rng.integers(10, size=rows) * (rng.random(rows) < 0.2),
    )
    parts = [part.rechunk() for part in frame.iter_slices(rows // 50)]
    return pl.concat(parts, rechunk=False)


def same(ours: Any, theirs: Any) -> bool:
    return bool(np.allclose(ours, theirs, rtol=1e-4, atol=1e-4, equal_nan=True))


def residual_race(frame: pl.DataFrame, on: list[str], by: str | None = None) -> Race:
    # By default polars-ds takes many of these designs for singular, and gives nulls.
    fit = pds.lin_reg(
        *on, target="y", add_bias=True, return_pred=True, singular_x_tol=0
    )
    resid = fit.struct.field("resid")
    theirs = resid if by is None else resid.over(by)
    return Race(
        lambda: frame.pipe(tv.residualize, "y", on=on, by=by)["y_resid"],
        {
            "polars-ds, singularity guard off": lambda: frame.with_columns(theirs)[
                "resid"
            ]
        },
        agree=same,
    )


def correlation_race(frame: pl.DataFrame, method: str = "pearson") -> Race:
    data = frame.select("y", "z", *ON).to_pandas()
    return Race(
        lambda: frame.pipe(tv.partial_corr, ["y", "z"], on=ON, method=method),
        {"pingouin": lambda: pingouin.partial_corr(data, "y", "z", ON, method=method)},
        agree=lambda ours, theirs: same(ours["estimate"], theirs["r"]),
    )


def terms_race(frame: pl.DataFrame) -> Race:
    report = pds.lin_reg_report(*ON, target="y", add_bias=True, null_policy="skip")
    return Race(
        lambda: frame.pipe(tv.regression_terms, "y", on=ON)["estimate"][1:],
        {"polars-ds": lambda: frame.select(report.struct.unnest())["beta"][:-1]},
        agree=same,
    )


def with_factors(frame: pl.DataFrame, **levels: int) -> pl.DataFrame:
    """Add factors of so many random levels, on which y and x0 depend."""
    rng = np.random.default_rng(3)
    codes = {name: rng.integers(n, size=len(frame)) for name, n in levels.items()}
    return frame.with_columns(
        pl.col("y", "x0") + sum(map(np.sin, codes.values())), **codes
    )


def panel_race(rows: int, errors: dict[str, Any], vcov: Any) -> Race:
    """pyfixest gets a pandas frame ready-made, and keeps nothing that it need not."""
    frame = with_factors(numbers(rows), firm=rows // 20, year=50)
    data, formula = frame.to_pandas(), f"y ~ {' + '.join(ON)} | firm + year"
    options = {"on": ON, "factors": ["firm", "year"], "absorb": True, **errors}
    lean = {"lean": True, "copy_data": False, "store_data": False, "fixef_rm": "none"}
    return Race(
        lambda: frame.pipe(tv.regression_terms, "y", **options)["std_error"],
        {"pyfixest": lambda: pyfixest.feols(formula, data, vcov, **lean).se()},
        agree=lambda ours, theirs: bool(np.allclose(ours, theirs, 1e-7, 0)),
    )


def listing_race(rows: int, levels: int) -> Race:
    frame = with_factors(numbers(rows), firm=levels)
    return Race(lambda: frame.pipe(tv.regression_terms, "y", on=ON, factors="firm"))


def chain_race(rows: int) -> Race:
    """Each worker has two firms, and each firm two workers."""
    place = pl.int_range(pl.len())
    frame = numbers(rows).with_columns(worker=place // 6, firm=(place + 3) // 6)
    return Race(
        lambda: frame.pipe(tv.residualize, "y", on=ON, factors=["worker", "firm"])
    )


def factor_race(frame: pl.DataFrame, *levels: int) -> Race:
    """pyfixest gets its codes and matrix ready-made, and only demeans."""
    factors = {f"f{i}": count for i, count in enumerate(levels)}
    frame = with_factors(frame, **factors)
    values, ones = frame.select("y", *ON).to_numpy(), np.ones(len(frame))
    codes = frame.select(*factors).to_numpy(order="c").astype(np.uint64)

    def agree(ours: pl.Series, demeaned: Any) -> bool:
        y, x = demeaned[:, 0], demeaned[:, 1:]
        return same(ours, y - x @ np.linalg.solve(x.T @ x, x.T @ y))

    return Race(
        lambda: frame.pipe(tv.residualize, "y", on=ON, factors=list(factors))[
            "y_resid"
        ],
        {"pyfixest": lambda: demean(values, codes, ones)[0]},
        agree=agree,
    )


def collinear_race() -> Race:
    rng, rows = np.random.default_rng(4), 1_000_000
    left, right = (np.linalg.qr(rng.normal(size=(n, 5)))[0] for n in (rows, 5))
    design = left * np.geomspace(1, 1e-8, 5) @ right * rows**0.5
    y = left.sum(axis=1) * rows**0.5 + rng.normal(size=rows)
    q = np.linalg.qr(np.column_stack([np.ones(rows), design]))[0]
    exact = y - q @ (q.T @ y)

    def note(ours: pl.Series, rivals: Any) -> str:
        errors = {
            name: np.linalg.norm(found.to_numpy() - exact) / np.linalg.norm(exact)
            for name, found in {"ours": ours, **rivals}.items()
        }
        listed = ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
        verdict = "1e-6" if errors["ours"] <= 1e-6 else "**1e-6 MISSED**"
        return f"distance from QR (goal {verdict}): {listed}"

    race = residual_race(pl.DataFrame(design, ON).with_columns(y=y), ON)
    return Race(race.ours, race.rivals, note=note)


def estimator_race(frame: pl.DataFrame, method: str) -> Race:
    x, y = frame.select(ON), frame.select("y", "z")
    ours, theirs = tv.Residualizer(on=ON).fit(frame), LinearRegression().fit(x, y)
    if method == "fit":
        return Race(lambda: ours.fit(frame), {"scikit-learn": lambda: theirs.fit(x, y)})
    return Race(
        lambda: ours.transform(frame),
        {"scikit-learn": lambda: y.to_numpy() - theirs.predict(x)},
        agree=same,
    )
