import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.exceptions import ColumnNotFoundError

from tidyverbs.core.checks import FrameChecks

SCHEMA = {"date": pl.Date, "x": pl.Int8, "y": pl.Float32, "text": pl.String}
check = FrameChecks("verb", pl.LazyFrame(schema=SCHEMA))


def test_a_selector_skips_columns_with_another_role():
    assert check.numeric("features", cs.numeric(), taken={"label": "y"}) == ["x"]


def test_naming_a_column_with_another_role_is_an_error():
    with pytest.raises(
        ValueError, match='"y" cannot be both `label` and in `features`'
    ):
        check.numeric("features", ["x", "y"], taken={"label": "y"})


def test_names_and_selectors_mix_without_repeats():
    assert check.columns("on", ["y", cs.numeric()]) == ["y", "x"]


def test_a_misspelling_gets_a_suggestion():
    with pytest.raises(ColumnNotFoundError, match='Did you mean "date"'):
        check.column("order_by", "dat")


@pytest.mark.parametrize(
    ("columns", "error", "words"),
    [
        ([], ValueError, "at least one"),
        (["x", "x"], ValueError, "twice"),
        (cs.boolean(), ValueError, "matches no"),
        ({"x", "y"}, TypeError, "not set"),
        (pl.col("z") + 1, ColumnNotFoundError, "z"),
        ("text", TypeError, "decimal_comma"),
        ("date", TypeError, '"date" is Date'),
    ],
)
def test_bad_columns_are_explained(columns, error, words):
    with pytest.raises(error, match=f"verb: .*`on`.*{words}"):
        check.numeric("on", columns)


def test_numpy_scalars_count_but_booleans_and_nan_are_no_numbers():
    assert check.integer("n", np.int8(3)) == 3
    assert check.number("x", np.float32(0.5)) == 0.5
    assert check.flag("on", np.True_) is True
    with pytest.raises(TypeError, match="`n` must be an integer, not True"):
        check.integer("n", True)
    with pytest.raises(ValueError, match="`x` cannot be nan"):
        check.number("x", np.nan, finite=False)
    with pytest.raises(ValueError, match="`n` must be at least 1, not 0"):
        check.integer("n", 0, 1)


def test_a_selector_never_skips_a_column_of_decimal_commas():
    text = "n;x;who\n1;2;Doe, J\n2;;Roe, R\n3;-1.234,5;Poe, E\n"
    check = FrameChecks("verb", pl.read_csv(text.encode(), separator=";"))
    with pytest.raises(TypeError, match=r'`on` would skip "x".*decimal_comma'):
        check.numeric("on", cs.numeric())
    assert check.numeric("on", cs.numeric() - cs.by_name("x")) == ["n"]
    assert check.numeric("on", cs.numeric(), taken={"by": "x"}) == ["n"]
    assert check.numeric("on", cs.starts_with("n")) == ["n"]


@pytest.mark.parametrize(
    "on",
    [cs.integer(), pl.col(pl.Int64), cs.numeric().log(), cs.numeric().name.suffix("!")],
)
def test_no_kind_of_selector_skips_numbers_read_as_text(on):
    check = FrameChecks("verb", pl.read_csv(b"n,x\n1,1\n2,NA\n3,3\n"))
    with pytest.raises(TypeError, match=r"`on` would skip \"x\".*'NA'"):
        check.numeric("on", on)
    assert len(check.numeric("on", cs.string().str.len_chars())) == 1
    assert len(check.numeric("on", cs.by_name("x").str.len_chars())) == 1


def test_decimal_commas_are_found_after_many_nulls():
    frame = pl.DataFrame({"n": 1, "x": [None] * 5_000 + ["1,5"]})
    with pytest.raises(TypeError, match="'1,5'"):
        FrameChecks("verb", frame).numeric("on", cs.numeric())


def test_an_integer_beyond_all_floats_is_refused_by_name():
    with pytest.raises(ValueError, match="`penalty` is too large"):
        check.number("penalty", 10**400)


def select_numbers(frame):
    check = FrameChecks("verb", frame)
    names = check.numeric("on", cs.numeric())
    check.guarded(frame).lazy().select(names).head(1).collect()
    return names


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (["1", "NA", "3"], "'NA'"),
        (["1.5", None, "2e3", "-"], "'-'"),
        (["1", "n/a", "2,5"], "'2,5'"),
        (["900", "1,234.5"], "'1,234.5'"),
        (["1", "#DIV/0!", "3"], "'#DIV/0!'"),
        (["1", " 2"], "' 2'"),
        (["1"] * 5_000 + ["#N/A"], "'#N/A'"),
    ],
)
def test_a_selector_shows_the_cell_that_made_numbers_text(make_frame, cells, shown):
    with pytest.raises(TypeError, match=f'`on` would skip "x".*{shown}'):
        select_numbers(make_frame(n=1, x=cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "20500"],
        ["a", "b", "7"],
        ["1", "NA"],
        ["1", "2", "NA", "3b"],
        ["10.0.0.1", "1.2.3"],
        ["31.01.2024", "29.02.2024"],
        ["1,5"] * 5_000 + ["room 4"],
    ],
)
def test_a_selector_skips_real_text(make_frame, cells):
    assert select_numbers(make_frame(n=1, x=cells)) == ["n"]


def test_text_in_place_of_numbers_is_shown():
    frame = pl.read_csv(b"x\n1.5\n#N/A\n")
    with pytest.raises(TypeError, match="'#N/A' in row 1"):
        FrameChecks("verb", frame).numeric("on", "x")


@pytest.mark.parametrize(
    ("header", "hint"),
    [
        ("day;price", "'day;price'.*separator=';'"),
        ("DAY,price", 'Did you mean "DAY"'),
        ("price, day", 'Did you mean " day"'),
        ("Prices for 2024", 'The columns are "Prices for 2024"'),
    ],
)
def test_a_missing_column_says_what_is_there(header, hint):
    frame = pl.read_csv(f"{header}\n".encode())
    with pytest.raises(ColumnNotFoundError, match=hint):
        FrameChecks("verb", frame).column("order_by", "day")
