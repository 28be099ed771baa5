"""Searches for a short tour: chained Lin-Kernighan, a bee colony and a Kohonen map."""

import functools

from tidyverbs.core.checks import Columns, FrameChecks, Inputs
from tidyverbs.core.frames import Frame
from tidyverbs.routes.engine.bee_colony import colony_order
from tidyverbs.routes.engine.search import TourSearch
from tidyverbs.routes.engine.shortest import improved_order, shortest_order
from tidyverbs.routes.engine.som import som_order
from tidyverbs.routes.engine.spec import Distance, RouteSpec
from tidyverbs.routes.engine.tour_rows import Row
from tidyverbs.routes.kernels.bee_colony import NEIGHBORHOODS

MAX_COLONY_STOPS, MAX_BEES, MAX_NEURONS = 10_000, 1_000, 10


def shortest_tour(
    frame: Frame,
    coords: Columns,
    *,
    by: Inputs | None = None,
    distance: Distance = "euclidean",
    closed: bool = True,
    start: Row | None = None,
    end: Row | None = None,
    steps: int | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    name: str | None = None,
) -> Frame:
    """Put the rows in the shortest visiting order that can be found, and add `leg`.

    Tours are improved by Lin-Kernighan moves and bred with one another. The best is
    then kicked and repaired again and again. The result is usually optimal up to a few
    hundred stops, but is not proved so. A lazy frame is read at the call.

    Parameters
    ----------
    coords, distance, closed, name
        As in `with_legs`. A matrix may be asymmetric, and `inf` where there is no way.
    by
        Make a tour of each of these groups, just as it would be made alone. The tours
        follow one another, in the order in which the groups first appear.
    start, end
        The rows to visit first and last in each group: a row number (-1 is the last
        row), or a condition such as `pl.col("stop") == "depot"`. By default a closed
        tour starts at the first row, and an open path wherever is best.
    steps
        The effort: kicks in each of two parallel chains, or as much work in breeding.
        The default grows with the stops.
    seed
        One seed gives one tour, unless there is a `time_limit`.
    time_limit
        Seconds to search, for all groups together. Without `steps`, they are all used.

    Examples
    --------
    >>> stops = pl.DataFrame({"id": [*"ACBD"], "x": [0, 3, 3, 0], "y": [0, 4, 0, 4]})
    >>> stops.pipe(tv.shortest_tour, ["x", "y"])["leg"].sum()
    14.0
    >>> path = stops.pipe(tv.shortest_tour, ["x", "y"], closed=False, start=0, end=-1)
    >>> path["id"].to_list()
    ['A', 'B', 'C', 'D']
    >>> days = pl.DataFrame({"day": [1, 2, 1, 2, 1], "km": [0, 9, 5, 0, 2]})
    >>> depot = pl.col("km") == 0
    >>> days.pipe(tv.shortest_tour, "km", by="day", start=depot, closed=False)
    shape: (5, 3)
    ┌─────┬─────┬──────┐
    │ day ┆ km  ┆ leg  │
    │ --- ┆ --- ┆ ---  │
    │ i64 ┆ i64 ┆ f64  │
    ╞═════╪═════╪══════╡
    │ 1   ┆ 0   ┆ 2.0  │
    │ 1   ┆ 2   ┆ 3.0  │
    │ 1   ┆ 5   ┆ null │
    │ 2   ┆ 0   ┆ 9.0  │
    │ 2   ┆ 9   ┆ null │
    └─────┴─────┴──────┘
    """
    spec = RouteSpec(FrameChecks("shortest_tour", frame), coords, by, distance, closed)
    search = TourSearch(spec, start, end, steps, seed, time_limit, name)
    return search.run(frame, shortest_order)


def improve_tour(
    frame: Frame,
    coords: Columns,
    *,
    by: Inputs | None = None,
    distance: Distance = "euclidean",
    closed: bool = True,
    start: Row | None = None,
    end: Row | None = None,
    steps: int | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    name: str | None = None,
) -> Frame:
    """Shorten the tour that the rows' present order makes, and refresh `leg`.

    It is the search of `shortest_tour`, begun from your tour. The order changes only if
    a shorter one is found. A lazy frame is read at the call.

    Parameters
    ----------
    coords, distance, closed, name
        As in `with_legs`.
    start, end
        As in `shortest_tour`: `start=0, end=-1` keeps the ends of a path. Other rows
        are moved to the ends first, and that is the tour to beat.
    by, steps, seed, time_limit
        As in `shortest_tour`. `steps=0` makes no kicks, for a quick polish.

    Examples
    --------
    >>> crossed = pl.DataFrame({"x": [0, 3, 3, 0], "y": [0, 4, 0, 4]})
    >>> crossed.pipe(tv.with_legs, ["x", "y"])["leg"].sum()
    18.0
    >>> crossed.pipe(tv.improve_tour, ["x", "y"])["leg"].sum()
    14.0
    """
    spec = RouteSpec(FrameChecks("improve_tour", frame), coords, by, distance, closed)
    search = TourSearch(spec, start, end, steps, seed, time_limit, name)
    return search.run(frame, improved_order, improves=True)


def bee_colony_tour(
    frame: Frame,
    coords: Columns,
    *,
    by: Inputs | None = None,
    distance: Distance = "euclidean",
    closed: bool = True,
    start: Row | None = None,
    end: Row | None = None,
    bees: int = 20,
    workers: float = 0.8,
    accept_worse: float = 0.05,
    neighborhood: str = "bridge",
    steps: int | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    name: str | None = None,
) -> Frame:
    """Put the rows in the best order that a simulated bee colony finds, and add `leg`.

    Every worker starts on a random path, and in its turn tries one near it. A scout
    tries a random path and tells a worker, who takes it if it is shorter than its own.
    A lazy frame is read at the call.

    Parameters
    ----------
    coords, distance, closed, name
        As in `with_legs`.
    by, start, end, seed, time_limit
        As in `shortest_tour`.
    bees
        The size of the colony.
    workers
        The share of the bees that are workers. The others are scouts.
    accept_worse
        The chance that a worker takes a path that is no shorter than its own.
    neighborhood
        `"bridge"` reorders three segments of the path and mends the joins by 3-opt.
        `"swap"` exchanges two adjacent stops, and suits only the smallest problems.
    steps
        The turns that each bee takes. The default grows with the number of stops.

    Examples
    --------
    >>> i, j = np.indices((20, 20))
    >>> uphill = np.where(j > i, j - i, 1.5 * (i - j))
    >>> cities = pl.DataFrame({"index": range(20)}).reverse()
    >>> path = cities.pipe(tv.bee_colony_tour, "index", distance=uphill, closed=False)
    >>> path["leg"].sum()
    19.0
    """
    check = FrameChecks("bee_colony_tour", frame)
    spec = RouteSpec(check, coords, by, distance, closed)
    search = TourSearch(spec, start, end, steps, seed, time_limit, name)
    bees = check.integer("bees", bees, 1, MAX_BEES)
    neighborhood = check.choice("neighborhood", neighborhood, NEIGHBORHOODS)
    solve = functools.partial(
        colony_order,
        bees,
        max(round(bees * check.number("workers", workers, 0, 1)), 1),
        check.number("accept_worse", accept_worse, 0, 1),
        NEIGHBORHOODS[neighborhood],
    )
    return search.run(frame, solve, MAX_COLONY_STOPS)


def som_tour(
    frame: Frame,
    coords: Columns,
    *,
    by: Inputs | None = None,
    distance: Distance = "euclidean",
    closed: bool = True,
    start: Row | None = None,
    end: Row | None = None,
    neurons: int = 3,
    learning_rate: float = 0.95,
    steps: int | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    name: str | None = None,
) -> Frame:
    """Put the rows in their order along a self-organizing map, and add `leg`.

    Each stop in turn pulls the nearest neuron of a ring towards it, and that neuron's
    neighbours with it, while the pull and the neighbourhood decay. Nothing is polished
    afterwards: `improve_tour` does that. A lazy frame is read at the call.

    Parameters
    ----------
    coords, distance, closed, name
        As in `with_legs`, but neurons need coordinates, so a matrix is refused.
    by, start, end, seed, time_limit
        As in `shortest_tour`. An open path is learned by a chain, not a ring.
    neurons
        Neurons for each stop, once the ring is fully grown.
    learning_rate
        The share of the way that the nearest neuron moves at first.
    steps
        Rounds, in each of which a stop is shown at most once. By default 300.

    Examples
    --------
    >>> turns = np.random.default_rng(0).permutation(60) * 2 * np.pi / 60
    >>> circle = pl.DataFrame({"x": np.cos(turns), "y": np.sin(turns)})
    >>> round(circle.pipe(tv.som_tour, ["x", "y"])["leg"].sum(), 2)
    6.28
    """
    check = FrameChecks("som_tour", frame)
    if not isinstance(distance, str):
        raise check.error(
            "`distance` must name a rule, since neurons move among coordinates. "
            "For a matrix, use `shortest_tour` or `bee_colony_tour`."
        )
    spec = RouteSpec(check, coords, by, distance, closed)
    search = TourSearch(spec, start, end, steps, seed, time_limit, name)
    check.positive("learning_rate", learning_rate)
    solve = functools.partial(
        som_order,
        check.integer("neurons", neurons, 1, MAX_NEURONS),
        check.number("learning_rate", learning_rate, 0, 1),
    )
    return search.run(frame, solve)
