"""A file with day-first dates or decimal commas gives an error, never a wrong mean."""

import io

import polars as pl
import pytest

import tidyverbs as tv

FILE = """slashes;digits;depth;count
30/01/2024;30012024;1,5;1
31/01/2024;31012024;9,25;2
01/02/2024;01022024;10,5;3
"""
VERBS = {
    "rows": lambda f, c: tv.moving_average(f, "count", window=2, order_by=c),
    "time": lambda f, c: tv.moving_average(f, "count", window="2d", order_by=c),
    "stream": lambda f, c: tv.MovingAverageStream("count", window=2, order_by=c).update(
        f
    ),
    "eom_filter": tv.eom_filter,
    "with_julian_day": tv.with_julian_day,
}


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
@pytest.mark.parametrize(
    ("column", "fix"),
    [("slashes", "%d/%m/%Y"), ("digits", "%d%m%Y"), ("depth", "decimal_comma=True")],
)
def test_the_error_names_the_column_and_the_fix(verb, column, fix):
    frame = pl.read_csv(io.StringIO(FILE), separator=";")
    with pytest.raises(ValueError, match=f'"{column}" has .*{fix}'):
        verb(frame, column)


@pytest.mark.parametrize("verb", ["time", "eom_filter", "with_julian_day"])
@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (45322, "1899-12-30"),
        ("45322,5", "1899-12-30"),
        (2024, "a year"),
        (202401, "'%Y%m'"),
        (2460341, "with_gregorian_date"),
        (31012024, "'%d%m%Y'"),
        (20240230, "no such day"),
        (202401311600, "divide by 10,000"),
        (1706659200, "time_unit='s'"),
        (1706659200_000, "time_unit='ms'"),
        (1706659200_000_000_000, "time_unit='ns'"),
        ("#N/A", "null_values"),
        ("Total", "drop it"),
        ("2024-01-31 ", "strip_chars"),
        ("\u00a02024-01-31", r"\\xa02024"),
        ("31.01.24", "'%d.%m.%y'"),
        ("31 Jan 2024", '"2024-01-31 16:00".*to_date'),
    ],
)
def test_the_advice_fits_the_cell(verb, cell, cause):
    frame = pl.DataFrame({"day": [cell], "count": [1]})
    with pytest.raises(ValueError, match=f'"day" has .*{cause}'):
        VERBS[verb](frame, "day")


def test_the_advice_for_a_spreadsheets_days_gives_their_dates():
    frame = pl.DataFrame({"day": [45321.5, 45322.75]})
    with pytest.raises(TypeError, match="Float64") as error:
        frame.pipe(tv.eom_filter, "day")
    advice = str(error.value).split("`")[-2].replace("...", "'day'")
    mended = frame.select(day=eval(advice)).pipe(tv.eom_filter, "day")
    assert str(mended.item()) == "2024-01-31 18:00:00"


def test_a_counter_that_passes_through_such_numbers_is_no_date():
    frame = pl.DataFrame({"step": range(1_012_020, 1_012_024), "x": [1, 3, 5, 7]})
    result = frame.pipe(tv.moving_average, "x", window=2, order_by="step")
    assert result["x_ma2"].to_list() == [None, 2, 4, 6]
