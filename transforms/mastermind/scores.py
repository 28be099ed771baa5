"""Score codes against a guess, and keep those that fit an answer."""

from collections.abc import Callable

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Data, Frame, add_columns, keep_rows
from tidyverbs.core.threads import in_blocks
from tidyverbs.mastermind.codes import code_column, colors_of, encode
from tidyverbs.mastermind.kernels.scoring import answers


def with_mastermind_score(
    frame: Frame, guess: str, *, code: Columns = "code", prefix: str = ""
) -> Frame:
    """Add the answer that each code gives to a guess.

    `black` counts pegs of the right colour in the right place, `white` those of a
    right colour in another place, and `matches` both. No peg counts twice.

    Parameters
    ----------
    guess
        One character for each peg, such as "1123".
    code
        The codes, as text or an Enum. A null gets nulls.
    prefix
        Put before the names of the new columns.

    Examples
    --------
    >>> secret = pl.DataFrame({"code": ["1223"]})
    >>> secret.pipe(tv.with_mastermind_score, "1132").row(0, named=True)
    {'code': '1223', 'black': 1, 'white': 2, 'matches': 3}
    """
    check = FrameChecks("with_mastermind_score", frame)
    name, score = _scorer(check, guess, code)
    names = check.new_names(prefix, ["black", "white", "matches"])

    def compute(data: Data) -> list[pl.Series]:
        black, matches = score(data[name])
        return [black, matches - black, matches]

    outputs = dict.fromkeys(names, pl.Int32)
    return add_columns(frame, [name], compute, outputs, rowwise=True)


def mastermind_filter(
    frame: Frame, guess: str, black: int, white: int, *, code: Columns = "code"
) -> Frame:
    """Keep the codes that could be the secret, given the answer to a guess.

    If none is left, the answers contradict each other, and that is an error.

    Parameters
    ----------
    guess
        One character for each peg, such as "1122".
    black
        Pegs of the right colour in the right place.
    white
        Further pegs of a right colour, in another place.
    code
        The codes, as text or an Enum.

    Examples
    --------
    >>> codes = tv.mastermind_codes(pegs=4, colors=6)
    >>> codes.pipe(tv.mastermind_filter, "1122", black=2, white=2)["code"].to_list()
    ['1212', '1221', '2112', '2121']
    """
    check = FrameChecks("mastermind_filter", frame)
    name, score = _scorer(check, guess, code)
    black, white = check.integer("black", black, 0), check.integer("white", white, 0)
    answer = f'{black} `black` and {white} `white` to "{guess}"'
    if black + white > len(guess) or (black, white) == (len(guess) - 1, 1):
        raise check.error(f"no code can answer {answer}.")

    def fits(data: Data) -> pl.Series:
        blacks, matches = score(data[name])
        keep = (blacks == black) & (matches == black + white)
        if not keep.any():
            raise check.error(
                f"none of the {len(keep):,} codes left answers {answer}, so the "
                "answers contradict each other. Check this one and those before it."
            )
        return keep

    return keep_rows(frame, [name], fits)


def _scorer(
    check: FrameChecks, guess: str, code: Columns
) -> tuple[str, Callable[[pl.Series], tuple[pl.Series, pl.Series]]]:
    """Give the column's name, and a function from codes to black pegs and matches."""
    name, game = code_column(check, code)
    pegs, one = len(check.text("guess", guess)), pl.Series([guess])
    colors = colors_of(one)
    bits = encode(check, "guess", one, pegs, colors)[0]
    if game is not None and len(game) and not (game == guess).any():
        # Not a possible secret: fine if it repeats a colour, but not if it is a typo.
        known = colors_of(game)
        if pegs != len(game[0]) or not set(colors) <= set(known):
            raise check.error(
                f"`guess` must be {len(game[0])} of the colours "
                f'{bytes(known).decode(errors="replace")}, not "{guess}".'
            )

    def block(codes: pl.Series) -> pl.Series:
        secrets = encode(check, "code", codes, pegs, colors)
        answer = pl.Series(answers(bits, secrets, pegs)).cast(pl.Int32)
        return answer.set(codes.is_null(), None) if codes.has_nulls() else answer

    def score(codes: pl.Series) -> tuple[pl.Series, pl.Series]:
        parts = in_blocks(lambda a, b: block(codes[a:b]), max(len(codes), 1), 2**16)
        answer = pl.concat(parts)
        return answer // (pegs + 1), answer % (pegs + 1)

    return name, score
