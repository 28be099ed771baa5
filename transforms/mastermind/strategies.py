"""Knuth's minimax rule, most parts and entropy: guesses judged by their partitions."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.core.frames import AnyFrame, Data, Frame, add_columns, read, summarise
from tidyverbs.core.kernels.arrays import Ints, readonly
from tidyverbs.core.progress import Progress
from tidyverbs.core.threads import in_blocks
from tidyverbs.mastermind.codes import code_column, colors_of, encode
from tidyverbs.mastermind.kernels import scoring
from tidyverbs.mastermind.kernels.scoring import GAIN, PARTS, POSSIBLE, WORST, Bits

MAX_PAIRS = 10**11

# The row of `partitions` that each strategy judges by, and a sign that makes low good.
_STRATEGIES = {"minimax": (WORST, 1), "most_parts": (PARTS, -1), "entropy": (GAIN, -1)}
_RANKING = {
    "guess": pl.String,
    "possible": pl.Boolean,
    "worst": pl.Int64,
    "parts": pl.Int64,
    "entropy": pl.Float64,
}


def rank_guesses(
    frame: Frame,
    *,
    strategy: str = "minimax",
    allowed: AnyFrame | None = None,
    code: Columns = "code",
) -> Frame:
    """Rank every guess, best first, when the frame's codes are the possible secrets.

    A guess's answers split the secrets into parts. The result has `guess`, whether it
    is a `possible` secret, its `worst` (largest) part, its number of `parts`, and its
    `entropy` in bits. Ties go to a possible secret, and then to the lowest code.

    Parameters
    ----------
    strategy
        "minimax" (Knuth's rule: the smallest worst part), "most_parts" or "entropy".
    allowed
        A frame of the codes that may be guessed besides the possible secrets, read at
        the call. By default the whole game, which `mastermind_codes` records in its
        column's type: the best guess is often one that cannot win.
    code
        The codes. Each counts once, and nulls are skipped.

    Examples
    --------
    >>> (
    ...     tv.mastermind_codes(pegs=4, colors=6)
    ...     .pipe(tv.mastermind_filter, "1122", black=1, white=0)
    ...     .pipe(tv.rank_guesses)
    ...     .select("guess", "possible", "worst")
    ...     .row(0, named=True)
    ... )
    {'guess': '1344', 'possible': True, 'worst': 44}
    """
    check = FrameChecks("rank_guesses", frame)
    name, guesses = _arguments(check, strategy, allowed, code)

    def rank(data: Data) -> pl.DataFrame:
        game = _Game(check, data[name], guesses, strategy)
        measures = game.measure(readonly(game.bits[game.secrets]), check.verb)
        possible, worst, parts, gain = measures
        entropy = gain / (scoring.ONE_BIT * len(game.secrets))
        columns = game.codes, possible > 0, worst, parts, entropy
        ranking = pl.DataFrame(dict(zip(_RANKING, columns, strict=True)))
        return ranking[np.argsort(game.cost(measures), kind="stable")]

    return summarise(frame, [name], rank, _RANKING)


def play_mastermind(
    frame: Frame,
    *,
    strategy: str = "minimax",
    allowed: AnyFrame | None = None,
    code: Columns = "code",
    prefix: str = "",
) -> Frame:
    """Play a game against each code, and add its `n_guesses` and its `guesses`.

    The player knows that the secret is one of the frame's codes, and always makes the
    guess that `rank_guesses` puts first. The winning guess is counted.

    Parameters
    ----------
    strategy, allowed
        As in `rank_guesses`.
    code
        The secrets. A null gets nulls.
    prefix
        Put before the names of the new columns.

    Examples
    --------
    >>> games = tv.mastermind_codes(pegs=4, colors=6).pipe(tv.play_mastermind)
    >>> games["n_guesses"].sum(), games["n_guesses"].max()
    (5801, 5)
    >>> games.filter(code="3632")["guesses"].item().to_list()
    ['1122', '1344', '3526', '1462', '3632']
    """
    check = FrameChecks("play_mastermind", frame)
    name, guesses = _arguments(check, strategy, allowed, code)
    names = check.new_names(prefix, ["n_guesses", "guesses"])

    def play(data: Data) -> list[pl.Series]:
        game = _Game(check, data[name], guesses, strategy)
        winners, moves = [], []
        with Progress(check.verb, len(game.secrets)) as progress:
            for won in game.play(game.secrets, []):
                winners += won[-1:] * len(won)
                moves += won
                progress.advance()
        played = (
            pl.DataFrame({"secret": game.codes[winners], "guess": game.codes[moves]})
            .group_by("secret")
            .agg(pl.len().cast(pl.Int32), "guess")
        )
        rows = data[name].cast(pl.String).to_frame("secret")
        joined = rows.join(played, "secret", how="left", maintain_order="left")
        return [joined["len"], joined["guess"]]

    outputs = dict(zip(names, [pl.Int32(), pl.List(pl.String)], strict=True))
    return add_columns(frame, [name], play, outputs)


def _arguments(
    check: FrameChecks, strategy: str, allowed: AnyFrame | None, code: Columns
) -> tuple[str, pl.Series]:
    """Give the name of the column of secrets, and the other codes to be considered."""
    check.choice("strategy", strategy, _STRATEGIES)
    name, game = code_column(check, code)
    if allowed is not None:
        other = FrameChecks(check.verb, allowed, "allowed")
        column, _ = code_column(other, name if name in other.schema else "code")
        return name, read(allowed, [column])[column].cast(pl.String)
    if game is None:
        raise check.type_error(
            f'"{name}" is not the Enum that `mastermind_codes` gives, so its game is '
            "unknown. Pass `allowed=mastermind_codes(...)`, or the frame itself to "
            "guess only its codes."
        )
    return name, game


class _Game:
    """Every code that may be guessed, lowest first. Secrets are indices into them."""

    def __init__(
        self, check: Checks, secrets: pl.Series, allowed: pl.Series, strategy: str
    ) -> None:
        secrets = secrets.drop_nulls().unique().cast(pl.String)
        if secrets.is_empty():
            raise check.error("`frame` has no codes, so there is no secret to find.")
        self.codes = pl.concat([allowed, secrets]).drop_nulls().unique().sort()
        if len(secrets) * len(self.codes) > MAX_PAIRS:
            raise check.error(
                f"{len(secrets):,} secrets and {len(self.codes):,} guesses make more "
                f"than {MAX_PAIRS:,} pairs. Filter the secrets first."
            )
        self.secrets: list[int] = self.codes.search_sorted(secrets).sort().to_list()
        self.pegs = len(self.codes[self.secrets[0]])
        colors = colors_of(self.codes)
        encode(check, "code", secrets, self.pegs, colors)  # to name the right culprit
        self.bits = encode(check, "allowed", self.codes, self.pegs, colors)
        self._logs = scoring.logarithms(len(secrets))
        self._row, self._sign = _STRATEGIES[strategy]
        self._verb = check.verb

    def measure(self, secrets: Bits, title: str | None) -> Ints:
        """Give the `partitions` of every guess."""

        def block(start: int, stop: int) -> Ints:
            return scoring.partitions(
                self.bits[start:stop], secrets, self.pegs, self._logs
            )

        size = max(2**19 // len(secrets), scoring.BATCH)
        blocks = in_blocks(block, len(self.bits), size, title=title)
        return np.concatenate(blocks, axis=1)

    def cost(self, measures: Ints) -> Ints:
        """Judge guesses: the lowest is best, and a possible secret wins a tie."""
        cost: Ints = 2 * self._sign * measures[self._row] - measures[POSSIBLE]
        return cost

    def play(self, secrets: list[int], moves: list[int]) -> Iterator[list[int]]:
        """Play on from `moves` against each secret, and yield each game's guesses."""
        if len(secrets) <= 2:  # guess the lower, and then the other
            yield from ([*moves, *secrets[: i + 1]] for i in range(len(secrets)))
            return
        bits = readonly(self.bits[secrets])
        guess = self._choose(secrets, bits, title=None if moves else self._verb)
        parts = defaultdict(list)
        given = scoring.answers(self.bits[guess], bits, self.pegs).tolist()
        for secret, answer in zip(secrets, given, strict=True):
            if secret == guess:
                yield [*moves, guess]
            else:
                parts[answer].append(secret)
        for part in parts.values():
            yield from self.play(part, [*moves, guess])

    def _choose(self, secrets: list[int], bits: Bits, title: str | None) -> int:
        # A possible secret that tells all the others apart is best by any strategy.
        if len(secrets) < (self.pegs + 1) ** 2:
            worst = scoring.partitions(bits, bits, self.pegs, self._logs)[WORST]
            if worst.min() == 1:
                return secrets[int(worst.argmin())]
        return int(self.cost(self.measure(bits, title)).argmin())
