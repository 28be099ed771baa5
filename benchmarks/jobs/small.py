"""Lehmer's generator, the shuffle, Fibonacci numbers and points."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

import tidyverbs as tv
from benchmarks.race import Entrant, Job, Race

ROWS = {"small": 1_000, "usual": 200_000, "large": 2_000_000}


def goals() -> Iterator[Job]:
    rows = 10_000_000
    yield Job("with_lehmer, 10M floats", lambda: lehmer(rows, eager), ratio=1)
    yield Job("with_lehmer, 10M dice", lambda: lehmer(rows, eager, 1, 7), ratio=1)


def breadth(scale: str) -> Iterator[Job]:
    rows = ROWS[scale]

    def job(name: str, race: Callable[..., Race], *args: object) -> Job:
        return Job(name, functools.partial(race, rows, *args))

    for run in (eager, lazy):
        how = run.__name__
        yield job(f"with_lehmer, {how}", lehmer, run)
        yield job(f"shuffle_rows, {how}", shuffle, run, None)
        yield job(f"with_fibonacci, {how}", fibonacci, run)
        yield job(f"with_point, {how}", point, run)
    yield job("with_lehmer, dice", lehmer, eager, 1, 7)
    yield job("LehmerRng.random", method, "random")
    yield job("LehmerRng.integers", method, "integers", 0, 1000)
    yield job("shuffle_rows, many tiny groups", shuffle, eager, "tiny")
    yield job("shuffle_rows, text groups", shuffle, eager, "text")
    yield job("with_fibonacci, modulo 10^9 + 7", remainders, 10**9 + 7)
    yield job("with_fibonacci, modulo 2^61 - 1", remainders, 2**61 - 1)
    yield job("with_fibonacci, text", texts)


def eager(frame, step):
    return lambda: step(frame)


def lazy(frame, step):
    return lambda: step(frame.lazy()).collect()


@functools.lru_cache(maxsize=1)
def table(rows: int) -> pl.DataFrame:
    """Make shuffled rows in several chunks, with some nulls."""
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "x": rng.random(rows),
            "n": rng.integers(0, 187, rows),
            "tiny": rng.integers(0, rows // 4, rows),
        }
    ).with_columns(
        text=pl.format("group {}", pl.col("tiny") % 50),
        n=pl.when(pl.col("x") > 0.01).then("n"),
    )
    return pl.concat(frame.iter_slices(rows // 7), rechunk=False)


def lehmer(rows, run, low=None, high=None) -> Race:
    frame = pl.select(row=pl.int_range(rows))

    def with_column(draw):
        return lambda: frame.with_columns(pl.Series("random", draw()))

    ours = run(frame, lambda f: f.pipe(tv.with_lehmer, seed=1, low=low, high=high))
    draws = numpy_draws(rows, low, high)
    return Race(ours, {name: with_column(draw) for name, draw in draws.items()})


def numpy_draws(rows, low=None, high=None) -> dict[str, Callable[[], np.ndarray]]:
    """Draw on one thread, and by NumPy's own recipe of a generator for each core."""
    rng, pool = np.random.default_rng(1), ThreadPoolExecutor(pl.thread_pool_size())
    children = rng.spawn(pl.thread_pool_size())

    def fill(child, part):
        if low is None:
            child.random(out=part)
        else:
            part[:] = child.integers(low, high, len(part))

    def threaded():
        values = np.empty(rows, np.float64 if low is None else np.int64)
        list(pool.map(fill, children, np.array_split(values, len(children))))
        return values

    def plain():
        return rng.random(rows) if low is None else rng.integers(low, high, rows)

    return {"NumPy": plain, "NumPy in threads": threaded}


def method(rows, name, *bounds) -> Race:
    ours = getattr(tv.LehmerRng(1), name)
    return Race(lambda: ours(*bounds, rows), numpy_draws(rows, *bounds))


def shuffle(rows, run, by) -> Race:
    frame = table(rows)
    if by:
        order = pl.int_range(rows, dtype=pl.UInt32, eager=True)
        within = pl.col("row").shuffle().over(by)
        numbered = frame.with_columns(row=order)
        rivals = {"Polars": lambda: frame[numbered.select(within).to_series()]}
    else:
        rivals = {
            "Polars": lambda: frame.sample(fraction=1, shuffle=True, seed=1),
            "NumPy": lambda: frame[np.random.default_rng(1).permutation(rows)],
        }
    return Race(run(frame, lambda f: f.pipe(tv.shuffle_rows, seed=1, by=by)), rivals)


def sequence(count: int) -> list[int]:
    numbers = [0, 1]
    while len(numbers) < count:
        numbers.append(numbers[-1] + numbers[-2])
    return numbers


def fibonacci(rows, run) -> Race:
    frame = table(rows)
    known = pl.lit(pl.Series(sequence(187), dtype=pl.UInt128))
    look_up = run(frame, lambda f: f.with_columns(fibonacci=known.gather(pl.col("n"))))
    ours = run(frame, lambda f: f.pipe(tv.with_fibonacci, "n"))
    return Race(ours, {"a table in Polars": look_up}, agree=pl.DataFrame.equals)


def remainders(rows, modulo) -> Race:
    frame = pl.DataFrame({"n": np.random.default_rng(0).integers(0, 10**18, rows)})

    def doubling(n):
        a, b = 0, 1
        for bit in f"{n:b}":
            a, b = a * (2 * b - a) % modulo, (a * a + b * b) % modulo
            if bit == "1":
                a, b = b, (a + b) % modulo
        return a

    few = frame["n"].head(1_000)
    return Race(
        lambda: frame.pipe(tv.with_fibonacci, "n", modulo=modulo)["fibonacci"],
        {
            "Python (no threads)": Entrant(
                lambda: [doubling(n) for n in few], len(few) / rows
            )
        },
        agree=lambda ours, theirs: ours.head(len(few)).to_list() == theirs,
    )


def texts(rows) -> Race:
    frame = pl.DataFrame({"n": np.random.default_rng(0).integers(0, 5_000, rows)})
    return Race(
        lambda: frame.pipe(tv.with_fibonacci, "n", dtype=pl.String)["fibonacci"],
        {
            "Python (no threads)": lambda: pl.Series(map(str, sequence(5_000))).gather(
                frame["n"]
            )
        },
        agree=lambda ours, theirs: ours.head(1_000).equals(theirs.head(1_000)),
    )


def point(rows, run) -> Race:
    return Race(run(table(rows), lambda f: f.pipe(tv.with_point, ["x", "n"])))
