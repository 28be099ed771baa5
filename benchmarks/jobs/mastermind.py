"""Mastermind: whole games, single moves and scores."""

import functools
from collections.abc import Iterator

import numpy as np
import polars as pl

import tidyverbs as tv
from benchmarks.jobs.small import eager, lazy
from benchmarks.race import Job, Race

ROWS = {"small": 1_000, "usual": 100_000, "large": 1_000_000}
# Ranking and playing score every pair of codes: "large" has ten times the pairs.
BOARDS = {"small": (3, 10), "usual": (4, 7), "large": (5, 6)}


def goals() -> Iterator[Job]:
    games = {"4 x 6": (4, 6), "4 x 8": (4, 8), "Numeralogic": (4, 10, False)}
    for name, board in games.items():
        yield Job(f"every game of {name}", functools.partial(knuth, board), seconds=1)


def breadth(scale: str) -> Iterator[Job]:
    rows, board = ROWS[scale], BOARDS[scale]
    yield Job("mastermind_codes", lambda: Race(lambda: tv.mastermind_codes(*board)))
    for run in (eager, lazy):
        for name, race in {
            "with_mastermind_score, Enum": (score, rows, run, False),
            "with_mastermind_score, text": (score, rows, run, True),
            "mastermind_filter": (keep, rows, run),
            "rank_guesses": (rank, board, run),
            "play_mastermind, entropy": (play, board, run),
        }.items():
            yield Job(f"{name}, {run.__name__}", functools.partial(*race))


def answer_table(codes: pl.DataFrame) -> np.ndarray:
    """Score every pair of codes in NumPy."""
    pegs = np.array([list(code.encode()) for code in codes["code"]], np.uint8)
    table = np.zeros((len(pegs), len(pegs)), np.uint8)
    for peg in pegs.T.copy():
        table += peg[:, None] == peg
    table *= pegs.shape[1] + 1
    for color in np.unique(pegs):
        count = (pegs == color).sum(axis=1, dtype=np.uint8)
        table += np.minimum(count[:, None], count)
    return table


def worst_parts(answers: np.ndarray) -> np.ndarray:
    """Give the largest part for each guess, from secrets x guesses answers."""
    kinds = [k for k in range(answers.max() + 1) if k in answers]
    sizes = [(answers == k).sum(axis=0, dtype=np.int16) for k in kinds]
    return np.max(sizes, axis=0)


def knuth(board) -> Race:
    codes = tv.mastermind_codes(*board)

    def total(table, secrets):
        if len(secrets) <= 2:
            return 2 * len(secrets) - 1
        cost = 2 * worst_parts(table[secrets])
        cost[secrets] -= 1
        guess = cost.argmin()
        rest = secrets[secrets != guess]
        given = table[guess, rest]
        parts = (rest[given == answer] for answer in np.unique(given))
        return len(secrets) + sum(total(table, part) for part in parts)

    return Race(
        lambda: codes.pipe(tv.play_mastermind)["n_guesses"].sum(),
        {
            "NumPy (no threads)": lambda: total(
                answer_table(codes), np.arange(len(codes))
            )
        },
        agree=lambda ours, theirs: ours == theirs,
        note=lambda ours, _: f"{ours:,} guesses",
    )


def secrets(rows: int) -> pl.DataFrame:
    """Draw codes of 5 x 8, in several chunks and with some nulls."""
    codes = tv.mastermind_codes(5, 8)
    pool = pl.concat([codes, codes.clear(300)])
    drawn = pool.sample(rows, with_replacement=True, seed=0)
    return pl.concat(drawn.iter_slices(rows // 7), rechunk=False)


def expressions(guess: str) -> tuple[pl.Expr, pl.Expr]:
    code = pl.col("code").cast(pl.String).str
    black = sum((code.slice(i, 1) == peg).cast(pl.Int32) for i, peg in enumerate(guess))
    matches = sum(
        code.count_matches(color, literal=True).clip(upper_bound=guess.count(color))
        for color in set(guess)
    )
    return black, matches.cast(pl.Int32)


def score(rows, run, as_text) -> Race:
    frame = secrets(rows).cast(pl.String) if as_text else secrets(rows)
    black, matches = expressions("11234")

    def polars(f):
        scored = f.with_columns(black=black, matches=matches)
        return scored.with_columns(white=pl.col("matches") - pl.col("black"))

    return Race(
        run(frame, lambda f: f.pipe(tv.with_mastermind_score, "11234")),
        {"Polars": run(frame, polars)},
        agree=lambda ours, theirs: ours.equals(theirs[ours.columns]),
    )


def keep(rows, run) -> Race:
    frame, (black, matches) = secrets(rows), expressions("11234")
    return Race(
        run(frame, lambda f: f.pipe(tv.mastermind_filter, "11234", 1, 2)),
        {"Polars": run(frame, lambda f: f.filter(black == 1, matches == 3))},
        agree=pl.DataFrame.equals,
    )


def rank(board, run) -> Race:
    codes = tv.mastermind_codes(*board).sample(fraction=1, shuffle=True, seed=0)
    return Race(
        run(codes, tv.rank_guesses),
        {"NumPy (no threads)": lambda: np.sort(worst_parts(answer_table(codes)))},
        agree=lambda ours, theirs: np.array_equal(ours["worst"], theirs),
    )


def play(board, run) -> Race:
    codes = tv.mastermind_codes(*board).sample(fraction=1, shuffle=True, seed=0)
    return Race(run(codes, lambda f: f.pipe(tv.play_mastermind, strategy="entropy")))
