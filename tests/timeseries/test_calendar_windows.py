"""Time windows across month ends and changes of clocks."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import tidyverbs as tv
from tests.timeseries.slow import assert_close

DAYS = pl.date_range(date(2022, 1, 1), date(2024, 12, 31), eager=True)


def month_ends(days):
    return days.filter(days.dt.month() != days.dt.month().shift(-1, fill_value=0))


ENDS = {
    "calendar": month_ends(DAYS),
    "trading": month_ends(DAYS.filter(DAYS.dt.weekday() < 6)),
    "last Fridays": month_ends(DAYS.filter(DAYS.dt.weekday() == 5)),
}


def squares(times):
    return pl.DataFrame({"time": times, "x": [i * i for i in range(len(times))]})


def means(frame, window, **options):
    options = {"order_by": "time", "min_samples": 1, "name": "mean"} | options
    return frame.pipe(tv.moving_average, "x", window=window, **options)["mean"]


@pytest.mark.usefixtures("_any_block")
@pytest.mark.parametrize("ends", ENDS.values(), ids=ENDS)
@pytest.mark.parametrize(("window", "rows"), [("1mo", 1), ("1q", 3), ("1y", 12)])
def test_k_months_of_month_ends_are_k_rows(ends, window, rows):
    evenings = (
        ends.cast(pl.Datetime("ns")) + timedelta(hours=22)
    ).dt.replace_time_zone("America/New_York")
    for times in (ends, evenings, ends.cast(pl.String)):
        frame = squares(times).join(pl.DataFrame({"key": list("abcd")}), how="cross")
        assert_close(means(frame, window, by="key"), means(frame, rows, by="key"))


@pytest.mark.usefixtures("_any_block")
@pytest.mark.parametrize("ends", ENDS.values(), ids=ENDS)
def test_a_centred_window_of_month_ends_is_as_many_rows(ends):
    frame = squares(ends)
    expected = [frame["x"][max(i - 1, 0) : i + 3].mean() for i in range(len(frame))]
    assert_close(means(frame, "4mo", center=True), expected)


@pytest.mark.usefixtures("_any_block")
@pytest.mark.parametrize("ends", ENDS.values(), ids=ENDS)
def test_the_k_months_before_a_month_end_are_k_rows(ends):
    frame, options = squares(ends), {"closed": "left", "order_by": "time"}
    assert_close(means(frame, "3mo", **options), means(frame, 3, **options))
    stream = tv.MovingAverageStream("x", window="3mo", **options)
    streamed = pl.concat(map(stream.update, frame.iter_slices(1)))
    assert_close(streamed["x_ma3mo"], means(frame, 3, **options))


def test_a_year_of_quarter_ends_is_four_rows():
    frame = squares(ENDS["trading"].gather_every(3, 2))
    assert_close(means(frame, "1y"), means(frame, 4))


def test_the_rows_of_one_month_end_count_as_one_date():
    frame = squares(ENDS["calendar"])
    assert_close(means(pl.concat([frame] * 2), "2mo")[:36], means(frame, 2))


@pytest.mark.parametrize("step", [1, 7, 14])
def test_denser_rows_keep_the_plain_duration(step):
    frame = squares(DAYS.gather_every(step))
    expected = frame.select(pl.col("x").rolling_mean_by("time", "1mo")).to_series()
    assert_close(means(frame, "1mo"), expected)


@pytest.mark.parametrize("size", [1, 5])
def test_a_stream_of_month_ends_agrees(size):
    frame = squares(ENDS["trading"])
    stream = tv.MovingAverageStream("x", window="3mo", order_by="time")
    results = [*map(stream.update, frame.iter_slices(size)), stream.flush()]
    assert_close(pl.concat(results)["x_ma3mo"], means(frame, 3))


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Dublin", date(2026, 3, 29)),
        ("Europe/London", date(2026, 3, 29)),
        ("Africa/Casablanca", date(2025, 4, 6)),
        ("Europe/Moscow", date(2011, 3, 27)),
        ("Australia/Lord_Howe", date(2026, 10, 4)),
        ("Pacific/Apia", date(2011, 12, 30)),
    ],
)
def test_a_window_may_open_at_a_skipped_time(zone, day):
    start = datetime(day.year, day.month, day.day) - timedelta(2)
    utc = pl.datetime_range(start, start + timedelta(5), "30m", eager=True)
    frame = squares(utc.dt.convert_time_zone(zone))

    def opening(time):
        """Python reads a skipped time at the offset before the change."""
        local = time.replace(tzinfo=None) - timedelta(1)
        return min(
            local.replace(tzinfo=ZoneInfo(zone)).timestamp(), time.timestamp() - 1
        )

    rows = [(time.timestamp(), x) for time, x in frame.rows()]
    windows = [
        [x for t, x in rows if opening(time) < t <= time.timestamp()]
        for time in frame["time"]
    ]
    assert_close(means(frame, "1d"), [sum(xs) / len(xs) for xs in windows])
    assert means(frame, "2d", center=True).is_finite().all()

    stream = tv.MovingAverageStream("x", window="1d", order_by="time")
    results = [*map(stream.update, frame.iter_slices(7)), stream.flush()]
    assert_close(pl.concat(results)["x_ma1d"], means(frame, "1d"))
