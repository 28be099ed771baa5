from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tidyverbs as tv
from tests.timeseries import slow_periods as slow
from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import read
from tidyverbs.timeseries.engine.period_spec import period_spec


def days(*monthdays):
    """Make dates in 2024, whose 29 March was a holiday and 31 March a Sunday."""
    return [date(2024, *divmod(monthday, 100)) for monthday in monthdays]


def on(weekdays, first, last):
    """List the days in 2024 that fall on these weekdays, from Monday's 1."""
    dates = pl.date_range(*days(first, last), eager=True)
    return dates.filter(dates.dt.weekday().is_in(weekdays)).to_list()


def ends(frame, **options):
    return frame.pipe(tv.eom_filter, "date", **options).lazy().collect().rows()


def kept(dates, **options):
    return [row[0] for row in ends(pl.DataFrame({"date": dates}), **options)]


@pytest.fixture
def market(make_frame):
    return make_frame(
        date=days(228, 229, 327, 328, 401, 402),
        price=[1, 2, 3, None, 5, 6],
        volume=[10, 20, 30, 40, 50, 60],
    )


def test_a_month_whose_last_day_is_closed_is_not_lost(market):
    assert [row[0] for row in ends(market)] == days(229, 328)
    assert [row[0] for row in ends(market, rule="calendar")] == days(229)


def test_a_row_is_never_mixed_from_several(market):
    assert ends(market)[1] == (date(2024, 3, 28), None, 40)


def test_an_unfinished_month_is_kept_only_when_asked_for(market):
    april = (date(2024, 4, 2), 6, 60)
    assert ends(market, keep_unfinished=True) == [*ends(market), april]


def test_a_weekend_is_open_only_to_a_series_with_weekend_dates():
    assert kept(days(627, 628)) == days(628)
    assert kept(days(622, 623, 627, 628)) == []


@pytest.mark.parametrize(
    "holidays",
    [
        days(329),
        pl.Series(days(329)),
        np.array(["2024-03-29"], "M8[ns]"),
        ["2024-03-29"],
        {20240329},
    ],
)
def test_a_holiday_is_never_open(holidays):
    assert kept(days(327, 328)) == []
    assert kept(days(327, 328), holidays=holidays) == days(328)


def test_a_delisted_series_has_no_false_month_end(make_frame):
    frame = make_frame(key=list("ABBB"), date=days(214, 214, 229, 301))
    assert ends(frame, by=[]) == ends(frame, by="key") == [("B", date(2024, 2, 29))]
    assert ends(frame, by="key", keep_unfinished="ended") == list(
        zip("AB", days(214, 229), strict=True)
    )
    assert ends(frame, by="key", keep_unfinished=True) == list(
        zip("ABB", days(214, 229, 301), strict=True)
    )


def test_a_series_has_not_ended_until_it_misses_a_day_of_its_own():
    series = {
        "coin": on(range(1, 8), 101, 414),  # up to a Sunday
        "stock": on(range(1, 6), 101, 414),
        "weekly": on([3], 101, 414),
        "delisted": on(range(1, 6), 101, 411),
    }
    frame = pl.DataFrame({"key": series.keys(), "date": series.values()}).explode(
        "date"
    )
    april = ends(frame, by="key", keep_unfinished="ended")
    assert [row for row in april if row[1].month == 4] == [("delisted", *days(411))]


def test_a_stray_sunday_long_ago_opens_no_weekend():
    assert kept(days(114) + on(range(1, 6), 115, 830))[-1:] == days(830)
    assert kept(days(811) + on(range(1, 6), 115, 830))[-1:] == days(830)
    assert kept(days(810) + on(range(1, 6), 115, 830))[-1:] == days(731)


@pytest.mark.parametrize(
    ("weekdays", "last", "before"),
    [([7, 1, 2, 3, 4], 530, 430), ([5], 426, 329), ([1, 3], 529, 429)],
)
def test_a_series_is_open_on_its_own_weekdays(weekdays, last, before):
    dates = on(weekdays, 101, last)
    assert kept(dates)[-1] == dates[-1]
    assert kept(dates[:-1])[-1:] == days(before)


@pytest.mark.parametrize(
    "dates",
    [
        days(101, 201, 301),
        days(115, 415, 715),
        days(401, 501, 603),  # first business days
        days(119, 216, 315),  # third Fridays
        [date(year, 1, 1) for year in (2021, 2022, 2023)],
    ],
)
def test_a_series_with_a_beat_of_months_keeps_every_row(dates):
    assert kept(dates) == kept(dates, every="1w") == dates


def test_a_beat_finishes_only_the_periods_that_it_steps_out_of():
    assert kept(days(101, 201, 301), every="1q") == days(301)
    assert kept(days(201, 301, 401), every="1q") == days(301)
    assert kept(days(322, 405, 419)) == days(322, 419)  # fortnightly
    assert kept(days(315, 329, 412)) == days(329)
    assert kept(days(404, 414, 424)) == days(424)  # every ten days
    assert kept(days(330, 409, 419)) == days(330)
    assert kept(days(321, 406, 422)) == days(321, 422)  # every 16


def test_month_ends_followed_by_a_row_for_today_are_no_beat():
    assert kept(days(131, 229, 312)) == days(131, 229)
    assert kept(days(131, 229, 326)) == days(131, 229)


@pytest.fixture
def two_markets():
    """The US was closed on Memorial Day, the last day of May 2021."""
    dates = [20210527, 20210528, 20210531, 20210601]
    rows = [(market, day) for day in dates for market in ("US", "DE")]
    rows.remove(("US", 20210531))
    return pl.DataFrame(rows, ["market", "date"], orient="row")


AS_DATE = pl.col("date").cast(pl.String).str.to_date("%Y%m%d")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "dates",
    [
        pl.col("date"),
        AS_DATE,
        AS_DATE.cast(pl.String),
        AS_DATE.cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo"),
        AS_DATE.dt.strftime("%F 00:00:00+09:00"),
    ],
)
def test_a_forgotten_by_is_an_error_that_shows_the_days(two_markets, dates, lazy):
    frame = two_markets.with_columns(dates)
    frame = frame.lazy() if lazy else frame
    message = r"ends on 2021-05-31 .* 2021-05-27 has \(1 against 2\).*`by=\[\]`"
    with pytest.raises(ValueError, match=message):
        ends(frame)
    assert [row[0] for row in ends(frame, by=[])] == ["DE"]
    assert [row[0] for row in ends(frame, by="market")] == ["US", "DE"]


@pytest.mark.parametrize(
    "times",
    [AS_DATE.cast(pl.Datetime) + timedelta(hours=9), AS_DATE.dt.strftime("%FT00:01")],
)
def test_ticks_may_be_fewer_on_the_last_day(two_markets, times):
    assert len(ends(two_markets.with_columns(times))) == 1


def test_an_unfinished_month_may_have_fewer_rows_on_its_last_day():
    assert kept(days(131, 131, 201, 201, 202)) == days(131, 131)
    with pytest.raises(ValueError, match="a week ends on 2024-02-02"):
        kept(days(131, 131, 201, 201, 202), every="1w")


@pytest.mark.parametrize(
    ("every", "last_two"),
    [
        ("1w", [("2024-06-21", "2024-06-23"), ("2024-06-28", "2024-06-30")]),
        ("1mo", [("2024-05-31", "2024-05-31"), ("2024-06-28", "2024-06-30")]),
        ("1q", [("2024-03-29", "2024-03-31"), ("2024-06-28", "2024-06-30")]),
        ("1y", [("2022-12-30", "2022-12-31"), ("2023-12-29", "2023-12-31")]),
    ],
)
def test_period_is_the_last_day_in_the_calendar(make_frame, every, last_two):
    dates = pl.date_range(date(2022, 1, 1), date(2024, 7, 2), eager=True)
    frame = make_frame(date=dates.filter(dates.dt.weekday() < 6).cast(pl.String))
    found = ends(frame, every=every, period="end")[-2:]
    assert found == [(day, date.fromisoformat(end)) for day, end in last_two]


def test_a_series_that_stops_with_the_whole_market_is_finished(make_frame):
    frame = make_frame(key=list("ABB"), date=days(328, 328, 401))
    assert ends(frame, by="key") == list(zip("AB", days(328, 328), strict=True))


def test_every_row_of_the_last_day_is_kept():
    times = [
        datetime(2024, 1, d, h, m)
        for d, h, m in [(30, 16, 0), (31, 9, 30), (31, 16, 0)]
    ]
    assert kept(times) == times[1:]


def test_tied_rows_keep_their_order(make_frame):
    frame = make_frame(name=list("abc"), date=days(131, 131, 130))
    assert [name for name, _ in ends(frame)] == ["a", "b"]


@pytest.mark.parametrize("rule", ["observed", "calendar"])
def test_a_time_is_read_in_its_own_zone(rule):
    times = [
        datetime(2024, 1, 31, 20),
        datetime(2024, 2, 1, 2),
        datetime(2024, 2, 1, 20),
    ]
    utc = pl.Series(times).dt.replace_time_zone("UTC")
    new_york = utc.dt.convert_time_zone("America/New_York")
    assert kept(utc, rule=rule) == utc[:1].to_list()
    assert kept(new_york, rule=rule) == new_york[:2].to_list()


def test_a_last_day_on_which_clocks_change_has_23_hours():
    start, zone = datetime(2024, 3, 30), "Europe/Berlin"
    hours = pl.datetime_range(
        start, start + timedelta(3), "1h", time_zone=zone, eager=True
    )
    assert [time.day for time in kept(hours)] == [31] * 23


def test_each_market_has_its_own_calendar(make_frame):
    dates = [20210528, 20210601, 20210528, 20210531, 20210601]
    frame = make_frame(key=["US", "US", "DE", "DE", "DE"], date=dates)
    assert ends(frame, by="key") == [("US", 20210528), ("DE", 20210531)]


def test_one_series_may_trade_at_weekends(make_frame):
    keys = ["stock"] * 2 + ["coin"] * 4
    frame = make_frame(key=keys, date=days(627, 628, 627, 628, 629, 630))
    assert ends(frame, by="key") == [("stock", *days(628)), ("coin", *days(630))]


def test_text_is_read_as_written_whatever_its_offset():
    text = ["2024-01-31T23:30:00-05:00", "2024-02-01T00:30:00+01:00"]
    assert kept(text, rule="calendar") == text[:1]


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64, pl.Int128, pl.String])
@pytest.mark.parametrize("copies", [1, 1000])
def test_yyyymmdd_stays_as_it_is(dtype, copies):
    dates = pl.Series([20240130, 20240131, None, 20240229] * copies).cast(dtype)
    assert kept(dates) == [dates[1], dates[3]] * copies


@pytest.mark.parametrize(
    "bad",
    [
        *(20240230, 202401, 240131, 20241301, 20240100, -20240131, 2**32 + 20240131),
        *("01/02/2024", "2024-02-30", "2024-1-2", "2024-01", "2024-01-31T25:00", ""),
        "2024-01-31 or so",
    ],
)
def test_an_impossible_date_is_an_error_that_shows_it(make_frame, bad):
    frame = make_frame(date=[type(bad)(20240131), None, bad])
    with pytest.raises(ValueError, match=f'eom_filter: `date` "date" has "?{bad}"?,'):
        ends(frame)


@pytest.mark.parametrize(
    ("number", "dtype"),
    [(20240131, pl.Date), (1_706_659_200 * 10**9, pl.Datetime("ms", "Europe/Paris"))],
)
def test_a_number_cast_in_the_wrong_unit_is_an_error_that_shows_it(number, dtype):
    frame = pl.DataFrame({"date": pl.Series([number]).cast(dtype), "x": [1]})
    with pytest.raises(ValueError, match=f"eom_filter: .*Was {number} cast"):
        ends(frame)
    with pytest.raises(ValueError, match=f"moving_average: .*Was {number} cast"):
        frame.pipe(tv.moving_average, "x", window="1d", order_by="date")


def test_a_month_with_no_rows_gets_none():
    assert kept(days(131, 328, 401)) == days(131, 328)


def test_years_are_told_apart_and_leap_years_known():
    dates = [20230131, 20240131, 20240228, 19000228, 20000228]
    assert kept(dates, rule="calendar") == [20230131, 20240131, 19000228]


def test_a_null_date_is_never_kept():
    assert kept([None, *days(131)]) == days(131)
    assert kept([None, None]) == []


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"date": "x"}, TypeError, '`date` must be a Date.*"x" is Float64'),
        ({"rule": "business"}, ValueError, "`rule` must be one of"),
        ({"every": "1d"}, ValueError, "`every` must be one of"),
        ({"period": "x"}, ValueError, 'the frame already has a column "x"'),
        ({"keep_unfinished": "yes"}, TypeError, '`keep_unfinished` must .*"ended"'),
        ({"keep_unfinished": "ended", "rule": "calendar"}, ValueError, ".* needs the"),
        ({"holidays": "2024-03-29"}, TypeError, "`holidays` must be a list"),
        ({"holidays": [None]}, TypeError, "`holidays` takes a date"),
        ({"holidays": ["29.03.2024"]}, ValueError, '`holidays` has "29.03.2024"'),
    ],
)
def test_a_bad_argument_fails_before_any_data_is_read(options, error, message):
    frame = pl.LazyFrame(schema={"date": pl.Date, "x": pl.Float64})
    with pytest.raises(error, match=f"eom_filter: {message}"):
        tv.eom_filter(frame, **{"date": "date"} | options)


LATE_DAYS = st.builds(
    lambda end, back: end - timedelta(back),
    st.sampled_from([*days(229, 331, 630), date(1969, 11, 30), date(9000, 11, 30)]),
    st.integers(-1, 4),
)


EVERY = st.sampled_from(["1w", "1mo", "1q", "1y"])
SERIES = st.builds(
    lambda last, step, count, others: (
        [last - timedelta(step * n) for n in range(count)] + others
    ),
    LATE_DAYS | st.dates(*days(101, 1231)),
    st.sampled_from([1, 3, 7, 10, 14, 30, 31, 91]),
    st.integers(0, 12),
    st.lists(LATE_DAYS, max_size=2),
)
PANELS = st.dictionaries(st.sampled_from(["a", "b", None]), SERIES).flatmap(
    lambda series: st.permutations([(k, d) for k, own in series.items() for d in own])
)
OPTIONS = st.fixed_dictionaries(
    {
        "every": EVERY,
        "holidays": st.lists(LATE_DAYS, max_size=6),
        "keep_unfinished": st.sampled_from([False, "ended", True]),
    }
)


def panel(rows):
    return pl.DataFrame(rows, {"key": pl.String, "date": pl.Date}, orient="row")


@settings(max_examples=150)
@given(PANELS, OPTIONS)
def test_observed_ends_equal_the_slow_version(rows, options):
    assert ends(panel(rows), by="key", **options) == slow.observed_ends(rows, **options)
    as_one = slow.observed_ends([(0, day) for _, day in rows], **options)
    assert [d for _, d in ends(panel(rows), by=[], **options)] == [d for _, d in as_one]


@given(PANELS, OPTIONS)
def test_the_witnesses_of_each_part_give_the_ends_of_the_whole(rows, options):
    frame = panel(rows)
    check = FrameChecks("eom_filter", frame)
    spec = period_spec(check, "date", rule="observed", by="key", period=None, **options)
    parts = frame[: len(rows) // 4], frame[len(rows) // 4 :]
    fewer = pl.concat(p.filter(spec.witnesses(read(p, spec.inputs))) for p in parts)
    assert ends(fewer, by="key", **options) == ends(frame, by="key", **options)


@given(st.lists(st.dates(max_value=date(9999, 12, 30)) | LATE_DAYS), EVERY)
def test_calendar_ends_equal_the_slow_version(dates, every):
    expected = [day for day in dates if slow.is_last_day(day, every)]
    assert kept(dates, rule="calendar", every=every) == expected


@pytest.mark.parametrize("every", ["1w", "1mo", "1q", "1y"])
def test_both_rules_agree_with_polars_on_every_day_of_two_thousand_years(every):
    every_day = pl.date_range(date(900, 1, 1), date(2900, 1, 15), eager=True)
    firsts = every_day.dt.truncate(every).unique(maintain_order=True)[1:]
    expected = [(day, day) for day in firsts.dt.offset_by("-1d")]
    for rule in "observed", "calendar":
        options = {"every": every, "rule": rule, "period": "end"}
        assert ends(every_day.to_frame("date"), **options) == expected


def test_a_large_frame_keeps_the_days_that_a_small_one_keeps():
    weekdays = pl.date_range(date(1969, 1, 1), date(1970, 6, 9), eager=True)
    weekdays = weekdays.filter(weekdays.dt.is_business_day())
    expected = [d for _, d in slow.observed_ends([(0, d) for d in weekdays])]
    large = weekdays.sample(600_000, with_replacement=True, seed=0)
    expected = large.filter(large.is_in(expected)).to_list()
    frame = large.to_frame("date").with_columns(key=pl.row_index() % 3)
    for by in [], "key":
        assert [day for day, _ in ends(frame, by=by)] == expected


def test_month_ends_includes_both_bounds():
    assert tv.month_ends(20240131, "2024-02-29")["date"].to_list() == days(131, 229)
    assert tv.month_ends(*days(102, 130)).schema == {"date": pl.Date}
    assert tv.month_ends(*days(102, 130)).is_empty()


def test_month_ends_refuses_bounds_that_are_swapped_or_impossible():
    with pytest.raises(ValueError, match="month_ends: `end`, 20240101, is before"):
        tv.month_ends(20240301, 20240101)
    with pytest.raises(ValueError, match='month_ends: `end` has "20240230"'):
        tv.month_ends(20240101, 20240230)
