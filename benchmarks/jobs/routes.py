"""Tours against published optima, fast-tsp and LKH. `--tsplib` gives the files."""

import atexit
import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import elkai
import fast_tsp
import numpy as np
import polars as pl
from scipy.spatial.distance import cdist

import tidyverbs as tv
from benchmarks.race import Entrant, Job, Race
from tidyverbs.pipelines.routes import clustered, scattered, uphill
from tidyverbs.routes.engine.spec import RULES
from tidyverbs.routes.kernels.metric import locate

XY = ["x", "y"]
Verb = Callable[..., pl.DataFrame]

# The published optima of TSPLIB 95 and of the University of Waterloo's national tours.
SMALL = {
    "br17": 39,
    "gr17": 2085,
    "ulysses22": 7013,
    "bayg29": 1610,
    "bays29": 2020,
    "att48": 10628,
    "berlin52": 7542,
    "gr96": 55209,
    "kroA100": 21282,
}
MEDIUM = {
    "si175": 21407,
    "qa194": 9352,
    "uy734": 79114,
    "dsj1000": 18660188,
    "pr1002": 259045,
}
OPTIMA = SMALL | MEDIUM | {"pcb3038": 137694, "fi10639": 520527}
SOM_GOALS = {"qa194": (9.4, 0.14), "uy734": (7.5, 0.23), "fi10639": (10, 2.84)}
"""The gap to beat, in percent, and a hundredth of the seconds that Vicente reports."""
CLUSTERS = (
    (500, 30, 0.005),
    (1_000, 10, 0.03),
    (1_000, 60, 0.003),
    (2_000, 100, 0.005),
    (3_000, 30, 0.018),
    (5_000, 8, 0.01),
    (5_000, 50, 0.014),
)
"""Cities, centres, and the cities' spread around them in the unit square."""


class Problem(NamedTuple):
    """A TSPLIB instance."""

    cities: pl.DataFrame
    distance: Any
    optimum: int

    def solve(self, verb: Verb, **options: Any) -> pl.DataFrame:
        coords = XY if isinstance(self.distance, str) else "index"
        return self.cities.pipe(verb, coords, distance=self.distance, **options)

    def gap(self, tour: pl.DataFrame | Sequence[int]) -> float:
        """Give the excess of a tour, or of a rival's rows, in percent."""
        if not isinstance(tour, pl.DataFrame):
            rows = self.cities[list(tour)[: len(self.cities)]]
            tour = self._replace(cities=rows).solve(tv.with_legs)
        return 100 * (tour["leg"].sum() / self.optimum - 1)

    def matrix(self) -> np.ndarray:
        if not isinstance(self.distance, str):
            return self.distance.astype(np.int32)
        metric = locate(
            list(self.cities.select(XY).to_numpy().T), RULES[self.distance][0]
        )
        stops = np.arange(len(self.cities))
        matrix = np.empty((len(stops), len(stops)), np.int32)
        for stop in stops:
            matrix[stop] = metric.between(np.full_like(stops, stop), stops)
        return matrix


def load(name: str) -> Problem:
    [path] = Path(os.environ["TSPLIB"]).glob(f"{name}.*tsp")
    return Problem(*tv.read_tsplib(path), OPTIMA[name])


def sixteen_bit(matrix: np.ndarray) -> np.ndarray:
    """Scale down distances that are too long for fast-tsp."""
    top = np.iinfo(np.uint16).max
    scaled = matrix if matrix.max() <= top else np.rint(matrix * (top / matrix.max()))
    return scaled.astype(np.uint16)


def lkh(matrix: np.ndarray) -> Callable[[], list[int]]:
    # LKH has no threads. It multiplies distances by 100 in 32-bit integers.
    rows = (matrix // (1 + matrix.max() // 10**7)).tolist()
    return lambda: elkai.DistanceMatrix(rows).solve_tsp(runs=1)


def verdict(text: str, met: bool) -> str:
    return text if met else f"{text} **MISSED**"


def warm_up() -> None:
    for verb in (tv.shortest_tour, tv.bee_colony_tour, tv.som_tour):
        scattered(100).pipe(verb, XY, by=pl.lit(0), steps=1)
    scattered(500).pipe(tv.shortest_tour, XY, steps=500)  # enough to breed


def quality(name: str, verb: Verb, most: float, seeds: int, with_lkh: bool) -> Race:
    """Run with the default settings, and judge the worst of some seeds."""
    problem = load(name)

    def note(tours: list[pl.DataFrame], rivals: Mapping[str, Any]) -> str:
        worst = max(map(problem.gap, tours))
        text = f"gap {worst:.2f}% at worst of {seeds} seeds (goal {most}%)"
        theirs = [f"{who} {problem.gap(rows):.2f}%" for who, rows in rivals.items()]
        return "; ".join([verdict(text, worst <= most), *theirs])

    problem.solve(verb, steps=1)  # a matrix has kernels of its own to load
    ours = Entrant(lambda: [problem.solve(verb, seed=s) for s in range(seeds)], seeds)
    return Race(ours, {"LKH": lkh(problem.matrix())} if with_lkh else {}, note=note)


def blobs(count: int, centres: int, spread: float) -> Problem:
    """Cluster cities as the DIMACS challenge does, on a scale that fast-tsp holds.

    No optimum is known, so gaps are over our own tour with the default steps.
    """
    rng = np.random.default_rng(count + centres)
    points = rng.random((centres, 2))[rng.integers(centres, size=count)]
    points += rng.normal(0, spread, points.shape)
    points = np.rint(points * 65_000 / np.hypot(*np.ptp(points, axis=0)))
    problem = Problem(pl.DataFrame(points, XY, orient="row"), "EUC_2D", 1)
    return problem._replace(optimum=problem.solve(tv.shortest_tour)["leg"].sum())


def equal_time(make: Callable[[], Problem], seconds: float) -> Race:
    """Give fast-tsp the same time, every core, and its matrix for free."""
    problem = make()
    matrix = sixteen_bit(problem.matrix())

    def note(tour: pl.DataFrame, _: Mapping[str, Any]) -> str:
        began = time.perf_counter()
        rows = fast_tsp.find_tour(matrix, seconds, max_threads=os.cpu_count())
        took, ours, theirs = (
            time.perf_counter() - began,
            *map(problem.gap, (tour, rows)),
        )
        text = f"gap {ours:.3f}%; fast-tsp {theirs:.3f}% in {took:.2f} s"
        return verdict(text, ours <= theirs)

    return Race(lambda: problem.solve(tv.shortest_tour, time_limit=seconds), note=note)


def from_any_seed(neighborhood: str, seeds: int) -> Race:
    cities, matrix = uphill(20)
    options = {"distance": matrix, "closed": False, "neighborhood": neighborhood}
    search = functools.partial(tv.bee_colony_tour, cities, "index", **options)

    def note(paths: list[pl.DataFrame], _: Mapping[str, Any]) -> str:
        found = sum(path["leg"].sum() == 19 for path in paths)
        return verdict(f"length 19 from {found} of {seeds} seeds", found == seeds)

    return Race(
        Entrant(lambda: [search(seed=s) for s in range(seeds)], seeds), note=note
    )


def many_points(make: Callable[[int], pl.DataFrame]) -> Race:
    stops = make(200_000)

    def note(tour: pl.DataFrame, _: Mapping[str, Any]) -> str:
        text = f"length {tour['leg'].sum():,.1f}"
        if make is not scattered:
            return text
        # Johnson and McGeoch's estimate of the optimum, for points in the unit square.
        expected = 0.7124 * len(tour) ** 0.5 * (1 + 0.33 / len(tour) ** 0.5)
        return f"{text}, {tour['leg'].sum() / expected - 1:.1%} over the usual optimum"

    return Race(lambda: stops.pipe(tv.shortest_tour, XY), note=note)


def repeated(count: int) -> pl.DataFrame:
    """Scatter points so that most places come several times."""
    return scattered(count).select((pl.col(XY) * 200).round())


def many_tours(count: int, size: int) -> Race:
    """Route each driver from a depot. LKH solves a tenth of them, one after another."""
    points = np.rint(10_000 * np.random.default_rng(0).random((count, size, 2)))
    stops = pl.DataFrame(points.reshape(-1, 2), XY, orient="row").with_columns(
        driver=pl.row_index() // size, depot=pl.row_index() % size == 7
    )
    matrices = [np.rint(cdist(p, p)).astype(int) for p in points[: count // 10]]
    solvers = list(map(lkh, matrices))
    options = {"by": "driver", "start": pl.col("depot"), "distance": "EUC_2D"}

    def note(tours: pl.DataFrame, rivals: Mapping[str, Any]) -> str:
        ours = tours["leg"].to_numpy().reshape(count, size).sum(axis=1)
        pairs = zip(matrices, rivals["LKH"], strict=True)
        theirs = np.array([matrix[rows[:-1], rows[1:]].sum() for matrix, rows in pairs])
        excess = ours[: len(theirs)] - theirs
        return (
            f"of {len(theirs)} tours, {(excess < 0).sum()} are shorter than LKH's "
            f"and {(excess > 0).sum()} longer"
        )

    rival = Entrant(lambda: [solve() for solve in solvers], len(solvers) / count)
    return Race(
        lambda: stops.pipe(tv.shortest_tour, XY, **options), {"LKH": rival}, note=note
    )


def goals() -> Iterator[Job]:
    job = functools.partial(Job, warm_up=warm_up)
    for neighborhood, seeds in (("bridge", 100), ("swap", 10)):
        race = functools.partial(from_any_seed, neighborhood, seeds)
        yield job(f"bee_colony_tour, 20-city path, {neighborhood}", race)
    for make in (scattered, clustered, repeated):
        name = f"shortest_tour, 200,000 points, {make.__name__}"
        yield job(name, functools.partial(many_points, make), seconds=60, megabytes=500)
    for count, stops, seconds in ((1_000, 30, 2), (100, 100, None)):
        race = functools.partial(many_tours, count, stops)
        name = f"shortest_tour, {count:,} tours of {stops} stops"
        yield job(name, race, ratio=2, seconds=seconds)
    for count, centres, spread in CLUSTERS:
        make_cities = functools.partial(blobs, count, centres, spread)
        name = f"shortest_tour, {count:,} cities in {centres} clusters, 1 s each"
        yield job(name, functools.partial(equal_time, make_cities, 1))
    if "TSPLIB" not in os.environ:
        print("\nroutes: without `--tsplib FOLDER`, the jobs on its files are skipped.")
        return

    def judged(
        verb: Verb, name: str, most: float, seconds: float | None, seeds: int
    ) -> Job:
        with_lkh = verb is tv.shortest_tour and name in SMALL | MEDIUM
        race = functools.partial(quality, name, verb, most, seeds, with_lkh)
        return job(f"{verb.__name__}, {name}", race, seconds=seconds)

    for name in ("berlin52", "kroA100"):
        yield judged(tv.bee_colony_tour, name, 5, 1, seeds=5)
    for name, (most, seconds) in SOM_GOALS.items():
        yield judged(tv.som_tour, name, most, seconds, seeds=3)
    for name in SMALL:
        yield judged(tv.shortest_tour, name, 0, None, seeds=5)
    for name in MEDIUM:
        yield judged(tv.shortest_tour, name, 1, 1, seeds=3)
    yield judged(tv.shortest_tour, "fi10639", 2, 10, seeds=1)
    for name, seconds in (
        ("dsj1000", 1),
        ("pr1002", 1),
        ("pcb3038", 2),
        ("fi10639", 5),
    ):
        race = functools.partial(equal_time, functools.partial(load, name), seconds)
        yield job(f"shortest_tour, {name}, {seconds} s each", race)


def deliveries(count: int) -> pl.DataFrame:
    """Make clustered addresses in many chunks, with repeats and a column of text."""
    places = clustered(count).select(
        lat=(48 + 4 * pl.col("y")).round(3), lon=(6 * pl.col("x")).round(3)
    )
    named = places.with_row_index("city").with_columns(name=pl.format("no. {}", "city"))
    return pl.concat(list(named.iter_slices(count // 20)), rechunk=False)


def on_the_map(verb: Verb, count: int, lazy: bool, **options: Any) -> Race:
    stops = deliveries(count)
    call = functools.partial(
        verb, coords=["lat", "lon"], distance="haversine", closed=False, **options
    )
    return Race(lambda: call(stops.lazy()).collect() if lazy else call(stops))


def one_way_streets(count: int) -> Race:
    points = scattered(count).select(XY).to_numpy()
    detours = np.random.default_rng(0).uniform(1, 1.3, (count, count))
    matrix = cdist(points, points) * detours
    stops = pl.DataFrame({"index": range(count)})
    return Race(lambda: stops.pipe(tv.shortest_tour, "index", distance=matrix))


def legs(count: int, by: str | None) -> Race:
    drivers = np.random.default_rng(0).integers(count // 30, size=count)
    stops = scattered(count).with_columns(driver=drivers)
    x, y = (
        pl.col(name) - pl.col(name).shift(-1, fill_value=pl.first(name)) for name in XY
    )
    leg = (x * x + y * y).sqrt()
    return Race(
        lambda: stops.pipe(tv.with_legs, XY, by=by),
        {"Polars": lambda: stops.with_columns(leg=leg.over(by) if by else leg)},
        agree=lambda ours, theirs: np.allclose(ours["leg"], theirs["leg"]),
    )


def files(verb: str, count: int) -> Race:
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    problem, tour = Path(folder.name, "made.tsp"), Path(folder.name, "made.tour")
    cities = scattered(count).select(pl.row_index("city"), pl.col(XY) * 1e6)
    head = f"DIMENSION: {count}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
    problem.write_text(head + cities.write_csv(separator=" ", include_header=False))
    route = cities.sort("x").pipe(tv.write_tour, tour)
    calls = {
        "read_tsplib": lambda: tv.read_tsplib(problem),
        "read_tour": lambda: tv.read_tour(tour, cities),
        "write_tour": lambda: route.pipe(tv.write_tour, tour),
    }
    return Race(calls[verb])


def breadth(scale: str) -> Iterator[Job]:
    def sized(usual: int) -> int:
        return {"small": 1_000, "usual": usual, "large": 10 * usual}[scale]

    bind, ends = functools.partial, {"start": 0, "end": -1}
    yield Job("with_legs, plane", bind(legs, sized(100_000), None))
    yield Job("with_legs, plane, by", bind(legs, sized(100_000), "driver"))
    for lazy, kind in ((False, "eager"), (True, "lazy")):
        race = bind(on_the_map, tv.with_legs, sized(100_000), lazy)
        yield Job(f"with_legs, map, {kind}", race)
        for verb, usual, steps in (
            (tv.shortest_tour, 2_000, {"steps": sized(2_000)}),
            (tv.improve_tour, 2_000, {"steps": 0}),
            (tv.som_tour, 2_000, {}),
            (tv.bee_colony_tour, 200, {"steps": 200}),
        ):
            race = bind(on_the_map, verb, sized(usual), lazy, **ends, **steps)
            yield Job(f"{verb.__name__}, map, {kind}", race, warm_up=warm_up)
    race = bind(
        on_the_map, tv.shortest_tour, sized(2_000), False, by=pl.col("city") % 50
    )
    yield Job("shortest_tour, map, 50 drivers", race, warm_up=warm_up)
    race = bind(one_way_streets, sized(300))
    yield Job("shortest_tour, asymmetric matrix", race, warm_up=warm_up)
    race = bind(on_the_map, tv.plot_tour, sized(10_000), False, label="name")
    yield Job("plot_tour", race)
    for verb in ("read_tsplib", "read_tour", "write_tour"):
        yield Job(verb, bind(files, verb, sized(20_000)))
