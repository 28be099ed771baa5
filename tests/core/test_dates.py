from datetime import UTC, datetime

import polars as pl
import pytest

from tidyverbs.core.checks import Checks
from tidyverbs.core.dates import order_key, to_dates

CHECK = Checks("verb")
SPELLINGS = [
    "2024-01-31",
    "20240131",
    "2024-01-31 23:30",
    "2024-01-31T23:30:01",
    "2024-01-31T23:30:01,25",
    "2024-01-31T23:30:01.250000000",
    "2024-01-31T23:30Z",
    "2024-01-31T23:30:01.5-05:00",
    "2024-01-31 00:30:01+01",
    "2024-01-31 00:30:01 +0545",
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_text_is_the_time_that_python_reads(text):
    time, column = datetime.fromisoformat(text), pl.Series([None, text])
    assert to_dates(CHECK, "it", column).to_list() == [None, time.date()]
    time = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    assert order_key(CHECK, "it", column).to_list() == [None, time]


def test_dates_may_mix_their_spellings():
    assert to_dates(CHECK, "it", pl.Series(SPELLINGS)).n_unique() == 1


@pytest.mark.parametrize("read", [to_dates, order_key])
@pytest.mark.parametrize("good", ["2024-01-30", "2024-01-30T10:00Z"])
@pytest.mark.parametrize(
    "bad", ["01-02-24", "2024-01-31 10:00 PM", "2024-01-31T10:61", "2023-02-29", "n/a"]
)
def test_the_error_shows_the_first_bad_cell_and_the_forms_that_are_taken(
    read, good, bad
):
    with pytest.raises(ValueError, match=f'has "{bad}", .*"2024-01-31 16:00"'):
        read(CHECK, "it", pl.Series([good, None, good, bad, "worse"]))
