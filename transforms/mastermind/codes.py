"""The codes of a game, and how a column of them is read."""

import itertools
import math
import string

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.core.kernels.arrays import readonly
from tidyverbs.mastermind.kernels.scoring import WORD, Bits, to_bits

MAX_PEGS = 10
MAX_CODES = 10**6

_SYMBOLS = string.digits + string.ascii_uppercase


def mastermind_codes(
    pegs: int = 4, colors: int = 8, repeats: bool = True
) -> pl.DataFrame:
    """List every code of a game, lowest first, in a column `code`.

    The column is an Enum of all the codes, so a frame still knows its game after rows
    are filtered out. A game has up to 10 pegs and a million codes, and pegs times
    colours is at most 64.

    Parameters
    ----------
    pegs
        The length of a code.
    colors
        Up to nine colours are written from 1, and more as 0 to 9 and then A to Z.
    repeats
        Whether a colour may stand twice in a code.

    Examples
    --------
    >>> tv.mastermind_codes(pegs=2, colors=2)["code"].to_list()
    ['11', '12', '21', '22']
    >>> tv.mastermind_codes(pegs=4, colors=10, repeats=False).height  # Numeralogic
    5040
    """
    check = Checks("mastermind_codes")
    pegs = check.integer("pegs", pegs, 1, MAX_PEGS)
    colors = check.integer("colors", colors, 1, len(_SYMBOLS))
    repeats = check.flag("repeats", repeats)
    count = colors**pegs if repeats else math.perm(colors, pegs)
    if not count:
        raise check.error("without `repeats`, `colors` must be at least `pegs`.")
    if count > MAX_CODES:
        raise check.error(
            f"these `pegs` and `colors` make {count:,} codes, and the limit is "
            f"{MAX_CODES:,}."
        )
    require_fit(check, pegs, colors)

    symbols = _SYMBOLS[colors < 10 :][:colors]
    rows = (
        itertools.product(symbols, repeat=pegs)
        if repeats
        else itertools.permutations(symbols, pegs)
    )
    codes = pl.Series("code", list(map("".join, rows)))
    return codes.cast(pl.Enum(codes)).to_frame()


def code_column(check: FrameChecks, code: Columns) -> tuple[str, pl.Series | None]:
    """Resolve a column of codes. If it is an Enum, give its whole game too."""
    name = check.column("code", code)
    dtype = check.schema[name]
    if isinstance(dtype, pl.Enum):
        return name, dtype.categories.alias("")
    if dtype not in (pl.String, pl.Categorical):
        raise check.type_error(
            f'`code` must be text such as "0123", but "{name}" is {dtype}. Read it as '
            "pl.String, which keeps leading zeros."
        )
    return name, None


def colors_of(codes: pl.Series) -> list[int]:
    """List the symbols that some codes use, as bytes."""
    text = codes.str.join().item().encode()
    return np.flatnonzero(np.bincount(np.frombuffer(text, np.uint8))).tolist()


def require_fit(check: Checks, pegs: int, colors: int) -> None:
    """Refuse a game whose codes do not fit a word."""
    if not 1 <= pegs <= MAX_PEGS or pegs * colors > WORD:
        raise check.error(
            f"{pegs} pegs in {colors} colours cannot be played: there must be 1 to "
            f"{MAX_PEGS} pegs, and pegs times colours may be at most {WORD}."
        )


def encode(
    check: Checks, arg: str, codes: pl.Series, pegs: int, colors: list[int]
) -> Bits:
    """Give codes as bits, for guesses in these `colors`. A null matches nothing."""
    require_fit(check, pegs, len(colors))
    text = codes.cast(pl.String).fill_null("\0" * pegs)
    wrong = (text.str.len_bytes() != pegs) | (text.str.len_chars() != pegs)
    if wrong.any():
        raise check.error(
            f'`{arg}` holds "{text.filter(wrong)[0]}", but a code here is {pegs} '
            "ASCII characters, one for each peg."
        )
    symbols = text.cast(pl.Binary).bin.reinterpret(dtype=pl.Array(pl.UInt8, pegs))
    numbers = np.full(256, -1)
    numbers[colors] = range(len(colors))
    return readonly(to_bits(readonly(symbols.to_numpy()), numbers))
