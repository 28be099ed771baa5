"""The RCE verbs against SciPy's k-d tree, BLAS and scikit-learn, all on every core."""

import functools
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source
from scipy.spatial import cKDTree
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import tidyverbs as tv
from benchmarks import rce_quality
from benchmarks.race import Entrant, Job, Race
from tidyverbs.pipelines import bupa

ROWS = {"small": 1_000, "usual": 50_000, "large": 500_000}
SHAPES: dict[str, Callable[[Any, Any, np.random.Generator], Any]] = {
    "a far cluster": lambda x, y, rng: x + 1e9 * (rng.random(y.shape) < 1 / 3),
    "20 far clusters": lambda x, y, rng: (
        x + 1e7 * rng.choice(rng.normal(size=(20, x.shape[1])), len(x))
    ),
    "a far class": lambda x, y, rng: x + 1e9 * y,
    "fill values": lambda x, y, rng: np.where(rng.random(x.shape) < 0.1, 1e30, x),
    "a huge column": lambda x, y, rng: x * np.append(np.ones(x.shape[1] - 1), 1e9),
    "heavy tails": lambda x, y, rng: np.exp(3 * x),
}


def blobs(
    rows: int, axes: int, classes: int = 2, *, seed: int = 0, apart: float = 2
) -> pl.DataFrame:
    """Draw shuffled rows from unit Gaussians whose means are about `apart`."""
    means = np.random.default_rng(axes).normal(size=(classes, axes))
    means -= means.mean(axis=0)
    means *= apart / np.sqrt(2 * means.var(axis=0, ddof=1).sum())
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    points = rng.normal(size=(rows, axes)) + means[labels]
    return pl.DataFrame(points, [f"x{i}" for i in range(axes)]).with_columns(y=labels)


def scattered(frame: pl.DataFrame, shape: str) -> pl.DataFrame:
    """Move some rows or values of `blobs` far from the rest."""
    x, rng = frame.drop("y").to_numpy(), np.random.default_rng(0)
    moved = SHAPES[shape](x, frame["y"].to_numpy()[:, None], rng)
    return pl.DataFrame(moved, frame.columns[:-1], orient="row").with_columns(
        frame["y"]
    )


def learn(train: Any, **options: Any) -> Any:
    return train.pipe(tv.with_lambda_radii, cs.exclude("y"), label="y", **options)


def tune(train: Any, **options: Any) -> Any:
    return train.pipe(tv.tune_prototypes, cs.exclude("y"), label="y", **options)


def radii_race(train: pl.DataFrame, *, tree: bool = True, brute: bool = True) -> Race:
    points = train.drop("y").cast(pl.Float64).to_numpy(order="c")
    labels = train["y"].rank("dense").to_numpy()

    def per_class(nearest: Callable[[Any, Any], Any]) -> Any:
        radii = np.empty(len(points))
        for label in np.unique(labels):
            mine = labels == label
            radii[mine] = nearest(points[mine], points[~mine])
        return radii

    def by_tree(mine: Any, others: Any) -> Any:
        return cKDTree(others, balanced_tree=False).query(mine, workers=-1)[0]

    def by_brute_force(mine: Any, others: Any) -> Any:
        return pairwise_distances_argmin_min(mine, others)[1]

    rivals = {"cKDTree": lambda: per_class(by_tree)} if tree else {}
    if brute:
        rivals["argmin_min"] = lambda: per_class(by_brute_force)
    return Race(
        lambda: learn(train),
        rivals,
        agree=lambda ours, theirs: np.allclose(ours["lambda"], theirs),
    )


def scattered_race(rows: int, axes: int, shape: str) -> Race:
    """Brute force is no rival: its expanded squares cancel, and give wrong radii."""
    return radii_race(scattered(blobs(rows, axes), shape), brute=False)


def hits_by_tree(points: Any, centres: Any, radii: Any, codes: Any) -> Any:
    tree = cKDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)
    counts = []
    for code in range(codes.max() + 1):
        mine = codes == code
        inside = tree.query_ball_point(
            centres[mine], radii[mine], workers=-1, return_sorted=False
        )
        rows = (
            pl.Series(inside.tolist(), dtype=pl.List(pl.Int64)).explode().drop_nulls()
        )
        counts.append(np.bincount(rows.to_numpy(), minlength=len(points)))
    return np.column_stack(counts)


def hits_by_blas(points: Any, centres: Any, radii: Any, codes: Any) -> Any:
    """Fold the norms and the radii into one product, in chunks that stay in cache."""
    left = np.column_stack([points, np.ones(len(points)), (points**2).sum(axis=1)])
    right = np.column_stack(
        [-2 * centres, (centres**2).sum(axis=1) - radii**2, np.ones(len(radii))]
    )
    parts = [
        (code, part)
        for code in range(codes.max() + 1)
        for part in np.array_split(
            right[codes == code], (codes == code).sum() // 255 + 1
        )
    ]
    counts = np.zeros((codes.max() + 1, len(points)), np.int32)

    def work(start: int) -> None:
        rows = slice(start, start + 2048)
        for code, part in parts:
            inside = (part @ left[rows].T < 0).view(np.uint8)
            counts[code, rows] += inside.sum(axis=0, dtype=np.uint8)

    with threadpool_limits(1), ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(work, range(0, len(points), 2048)))
    return counts.T


def classify_race(
    rows: pl.DataFrame, prototypes: pl.DataFrame, *, tree: bool = True, blas: int = 0
) -> Race:
    """BLAS takes as long over any row, so it is timed on the first `blas` of them."""
    fields = prototypes["prototype"].struct.unnest()
    *features, label = fields.columns
    points = rows.select(features).cast(pl.Float64).to_numpy(order="c")
    spheres = (
        fields.drop(label).to_numpy(order="c"),
        prototypes["lambda"].to_numpy(),
        fields[label].rank("dense").to_numpy().astype(int) - 1,
    )
    rivals: dict[str, Any] = {}
    if tree:
        rivals["cKDTree"] = lambda: hits_by_tree(points, *spheres)
    if blas:
        share = min(blas / len(points), 1)
        rivals["BLAS"] = Entrant(lambda: hits_by_blas(points[:blas], *spheres), share)

    def agree(ours: pl.DataFrame, theirs: Any) -> bool:
        return np.array_equal(
            ours[: len(theirs)].select(cs.starts_with("hits_")), theirs
        )

    return Race(lambda: rows.pipe(tv.rce_classify, prototypes), rivals, agree)


def bupa_grid() -> Race:
    analysis = bupa.analyse()
    grid = analysis.grid_3d.select(bupa.FEATURES)
    return classify_race(grid, analysis.prototypes, blas=len(grid))


def classify_blobs(rows: int, prototypes: int, axes: int, **options: Any) -> Race:
    test, train = blobs(rows, axes, seed=1), blobs(prototypes, axes)
    return classify_race(test, learn(train), **options)


def soft_race(rows: int, axes: int, enemies: int) -> Race:
    """The rival is our own count, on the same prototypes."""
    test, prototypes = (
        blobs(rows, axes, seed=1),
        learn(blobs(20_000, axes), enemies=enemies),
    )
    return Race(
        lambda: test.pipe(tv.rce_classify, prototypes, rule="soft"),
        {"counted hits": lambda: test.pipe(tv.rce_classify, prototypes)},
    )


def tuning_race(rows: int, axes: int) -> Race:
    """Tune on `rows`, and predict as many. k-NN tries half as many k, in that range."""
    train, test = blobs(rows, axes), blobs(rows, axes, seed=1)
    (X, new), y = (
        (frame.drop("y").to_numpy() for frame in (train, test)),
        train["y"].to_numpy(),
    )

    def grid_search() -> Any:
        # Brute force uses every core. Here it beats the trees, and `n_jobs` slows it.
        scaler, model = StandardScaler().fit(X), KNeighborsClassifier(algorithm="brute")
        search = GridSearchCV(model, {"n_neighbors": [1, 3, 7, 15, 31, 63, 127]})
        return search.fit(scaler.transform(X), y).predict(scaler.transform(new))

    def note(ours: Any, rivals: Any) -> str:
        scores = [np.mean(p == test["y"].to_numpy()) for p in (ours, *rivals.values())]
        return "accuracy {:.1%} against {:.1%}".format(*scores)

    return Race(
        lambda: tv.RCEClassifierCV().fit(X, y).predict(new),
        {"GridSearchCV": grid_search},
        note=note,
    )


def million_by_million() -> Race:
    train, test = blobs(10**6, 3), blobs(10**6, 3, seed=1)
    return Race(lambda: test.pipe(tv.rce_classify, learn(train)).height)


def parquet_to_parquet(rows: int) -> Race:
    folder = tempfile.TemporaryDirectory()
    batch = (blobs(250_000, 3, seed=1).drop("y") * 100).cast(pl.Int16)
    batches = [batch] * (rows // len(batch))
    source = register_io_source(lambda *_: iter(batches), schema=batch.schema)
    source.sink_parquet(Path(folder.name, "in"), compression="lz4")
    prototypes = learn(blobs(1_000, 3).with_columns(cs.float() * 100))
    return Race(
        lambda: (
            pl.scan_parquet(Path(folder.name, "in"))
            .pipe(tv.rce_classify, prototypes)
            .sink_parquet(Path(folder.name, "out"))
        )
    )


def one_row(
    prototypes: int, convert: Callable[[pl.DataFrame], Any], away: float
) -> Race:
    train = blobs(prototypes, 3)
    features, row = convert(train.drop("y")), convert(train.drop("y")[:1] + away)
    ours = tv.RCEClassifier().fit(features, train["y"])
    rival = KNeighborsClassifier().fit(features, train["y"])
    return Race(lambda: ours.predict(row), {"k-NN": lambda: rival.predict(row)})


def warm_up() -> None:
    rows = blobs(1_000, 3)
    rows.pipe(tv.rce_classify, learn(rows))
    rows.pipe(tv.rce_classify, tune(rows))


def goals() -> list[Job]:
    job, array = functools.partial, pl.DataFrame.to_numpy
    return [
        Job("rce_classify: BUPA grid", bupa_grid, ratio=10),
        *(
            Job(
                f"rce_classify: 20,000 x 200,000, {axes} axes",
                job(classify_blobs, 200_000, 20_000, axes, blas=16_384),
                ratio=12,
            )
            for axes in (3, 8)
        ),
        *(
            Job(
                f"rce_classify: 20,000 x 20,000, {axes} axes",
                job(classify_blobs, 20_000, 20_000, axes, tree=False, blas=8_192),
                ratio=2,
            )
            for axes in (32, 128)
        ),
        *(
            Job(
                f"soft hits: 20,000 x {rows:,}, {axes} axes, enemies={enemies}",
                job(soft_race, rows, axes, enemies),
                ratio=0.5,
            )
            for rows, axes in ((200_000, 3), (50_000, 8), (20_000, 32))
            for enemies in (1, 32)
        ),
        Job(
            "RCEClassifierCV: tune and predict, 50,000 x 8",
            job(tuning_race, 50_000, 8),
            ratio=10,
            warm_up=warm_up,
        ),
        *(
            Job(
                f"with_lambda_radii: {rows:,} rows, {axes} axes, {classes} classes",
                # Each rival is left out only where the other is many times faster.
                lambda shape=(rows, axes, classes): radii_race(
                    blobs(*shape), tree=shape[1] < 32, brute=shape[1] > 3
                ),
                ratio=2,
            )
            for rows, axes in ((100_000, 3), (20_000, 8), (20_000, 32))
            for classes in (2, 20)
        ),
        *(
            Job(
                f"with_lambda_radii: {rows:,} rows, {axes} axes, {shape}",
                job(scattered_race, rows, axes, shape),
                ratio=1,
            )
            for rows, axes in ((100_000, 3), (20_000, 8))
            for shape in ("a far cluster", "20 far clusters", "fill values")
        ),
        Job(
            "radii and rce_classify: a million x a million",
            million_by_million,
            megabytes=1000,
            warm_up=warm_up,
        ),
        Job(
            "rce_classify: 100 million rows, Parquet to Parquet",
            job(parquet_to_parquet, 10**8),
            megabytes=500,
            warm_up=warm_up,
        ),
        Job("predict: one row", job(one_row, 10**5, array, 0), seconds=5e-4),
        Job("predict: one unknown row", job(one_row, 10**5, array, 50), seconds=5e-4),
        Job(
            "predict: one row of a frame",
            job(one_row, 10**5, pl.DataFrame.clone, 0),
            seconds=5e-4,
        ),
        Job(
            "predict: one row of pandas",
            job(one_row, 10**5, pl.DataFrame.to_pandas, 0),
            seconds=5e-4,
        ),
    ]


quality = rce_quality.report


def breadth(scale: str) -> list[Job]:
    rows, job = ROWS[scale], functools.partial

    @functools.cache
    def prototypes(axes: int = 3, count: int = 2_000) -> pl.DataFrame:
        return learn(blobs(min(rows, count), axes))

    def ragged() -> pl.DataFrame:
        """Make Float32 rows in many chunks, of which one in ten has a null."""
        frame = blobs(rows, 3, seed=1).cast({cs.float(): pl.Float32})
        holed = frame.with_columns(pl.when(pl.int_range(rows) % 10 > 0).then("x0"))
        return pl.concat(holed.iter_slices(rows // 100), rechunk=False)

    def far(seed: int = 0) -> pl.DataFrame:
        return scattered(blobs(rows // 5, 4, seed=seed), "a far cluster")

    def named(frame: pl.DataFrame, dtype: Any) -> pl.DataFrame:
        return frame.with_columns(pl.format("class {}", "y").cast(dtype))

    def grid() -> pl.DataFrame:
        return prototypes(2).pipe(tv.feature_grid, ["x0", "x1"], points=int(rows**0.5))

    def alone(make: Callable[[], Any], verb: Any, *args: Any, **options: Any) -> Any:
        """Time `verb` with no rival. A function among `args` makes that argument."""

        def setup() -> Race:
            frame, made = make(), [arg() if callable(arg) else arg for arg in args]
            if isinstance(frame, pl.LazyFrame):
                return Race(lambda: verb(frame, *made, **options).collect())
            return Race(lambda: verb(frame, *made, **options))

        return setup

    def fit(kind: Any, count: int) -> Race:
        train = blobs(count, 5)
        X, y = train.drop("y"), train["y"]
        return Race(lambda: kind().fit(X, y))

    def method(kind: Any, name: str, rival_name: str) -> Race:
        train, test = blobs(2_000, 5), blobs(rows, 5, seed=1).drop("y")
        X, y, some = train.drop("y"), train["y"], test[:20_000]
        ours = getattr(kind().fit(X, y), name)
        rival = getattr(KNeighborsClassifier(n_jobs=-1).fit(X, y), rival_name)
        return Race(
            lambda: ours(test), {"k-NN": Entrant(lambda: rival(some), len(some) / rows)}
        )

    def scorer() -> Race:
        train, test = blobs(2_000, 5), blobs(rows, 5, seed=1)
        model = tv.RCEClassifier(reject_label=-1).fit(train.drop("y"), train["y"])
        X, y = test.drop("y"), test["y"]
        return Race(lambda: tv.reject_scorer()(model, X, y))

    def classified() -> pl.DataFrame:
        return ragged().pipe(tv.rce_classify, prototypes())

    def radii(make: Callable[[], pl.DataFrame]) -> Callable[[], Race]:
        return lambda: radii_race(make(), brute=rows <= 1_000)

    setups = {
        "with_lambda_radii: text labels": radii(
            lambda: named(blobs(rows, 3, 3), pl.String)
        ),
        "with_lambda_radii: classes far apart": radii(
            lambda: named(blobs(rows // 5, 4, apart=12), pl.Categorical)
        ),
        "with_lambda_radii: repeated integers": radii(
            lambda: blobs(rows // 5, 3, apart=6).cast(pl.Int8)
        ),
        **{
            f"with_lambda_radii: {shape}, {axes} axes": job(
                scattered_race, rows // 10, axes, shape
            )
            for shape in SHAPES
            for axes in (4, 7)
        },
        "rce_classify: a far cluster": lambda: classify_race(far(1), learn(far())),
        "prune_prototypes: a far cluster": alone(
            lambda: learn(far()), tv.prune_prototypes
        ),
        "tune_prototypes: a far cluster": alone(far, tune),
        "tune_prototypes: repeated integers": alone(
            lambda: blobs(rows // 5, 4).cast(pl.Int8), tune, max_error=0.2
        ),
        "with_lambda_radii: 16 enemies, scaled, capped": alone(
            lambda: blobs(rows // 5, 5),
            learn,
            enemies=16,
            scale=True,
            lambda_max="auto",
        ),
        "tune_prototypes": alone(lambda: blobs(rows // 5, 5, 3), tune),
        "tune_prototypes: max_error, 30 axes": alone(
            lambda: blobs(rows // 5, 30, apart=4), tune, max_error=0.05
        ),
        "rce_classify: tuned": alone(
            lambda: blobs(rows, 5, 3, seed=1),
            tv.rce_classify,
            lambda: tune(blobs(2_000, 5, 3)),
        ),
        "plot_coverage": alone(
            lambda: ragged().pipe(tv.rce_classify, prototypes(), rule="soft"),
            tv.plot_coverage,
            truth="y",
        ),
        "with_lambda_radii: 1,000 classes": alone(lambda: blobs(rows, 3, 1000), learn),
        "with_lambda_radii: lazy": alone(lambda: blobs(rows, 3).lazy(), learn),
        "rce_classify: random labels": lambda: classify_race(
            blobs(rows, 3, seed=1), learn(blobs(2_000, 3, apart=0)), blas=8_192
        ),
        "rce_classify: 50 text classes": lambda: classify_race(
            blobs(rows, 6, seed=1),
            learn(named(blobs(2_000, 6, 50), pl.String)),
            blas=8_192,
        ),
        "rce_classify: 500 axes": lambda: classify_race(
            blobs(rows // 10, 500, seed=1), prototypes(500), tree=False, blas=8_192
        ),
        "rce_classify: nulls and chunks": alone(ragged, tv.rce_classify, prototypes),
        "rce_classify: lazy": alone(
            lambda: ragged().lazy(), tv.rce_classify, prototypes
        ),
        "prune_prototypes": alone(lambda: prototypes(3, rows), tv.prune_prototypes),
        "prune_prototypes: lazy": alone(
            lambda: prototypes(3, rows).lazy(), tv.prune_prototypes
        ),
        "feature_grid": lambda: Race(grid),
        "feature_grid: lazy": alone(
            lambda: ragged().lazy(), tv.feature_grid, cs.float()
        ),
        "rce_scores": alone(classified, tv.rce_scores, truth="y"),
        "rce_scores: lazy": alone(
            lambda: classified().lazy(), tv.rce_scores, truth="y"
        ),
        "plot_regions: 2-D": alone(
            lambda: grid().pipe(tv.rce_classify, prototypes(2)),
            tv.plot_regions,
            cs.float(),
        ),
        "plot_regions: 3-D": alone(classified, tv.plot_regions, cs.float()),
        "plot_footprints": alone(lambda: prototypes(2, rows // 50), tv.plot_footprints),
        "RCEClassifier.fit": job(fit, tv.RCEClassifier, rows),
        "RCEClassifierCV.fit": job(fit, tv.RCEClassifierCV, rows // 5),
        **{
            f"{kind.__name__}.{name}": job(method, kind, name, rival_name)
            for kind in (tv.RCEClassifier, tv.RCEClassifierCV)
            for name, rival_name in (
                ("predict", "predict"),
                ("predict_proba", "predict_proba"),
                ("decision_function", "predict_proba"),
                ("score_samples", "kneighbors"),
            )
        },
        "reject_scorer": scorer,
    }
    return [Job(name, setup) for name, setup in setups.items()]
