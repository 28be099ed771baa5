"""The error for a value that is no date, with advice that fits its shape."""

import re

from tidyverbs.core.checks import Checks

_SPREADSHEET = (
    "A spreadsheet counts days from 1899-12-30: convert those with "
    "`pl.datetime(1899, 12, 30) + pl.duration(days=pl.col(...))`."
)
FLOAT_ADVICE = f" Cast YYYYMMDD to integers. {_SPREADSHEET}"

_EPOCH = "If it counts from 1970, convert it with `pl.from_epoch(..., time_unit={!r})`."

# The first pattern that matches gives the advice, which may quote its groups.
_ADVICE = {
    r"\D*": "If that marks a missing date, read the file with `null_values=`. If the "
    "row is a title or a total, drop it.",
    r"\W+\d{4}-\d\d.*|\d{4}-\d\d.*\W": "Strip what is around it, with "
    "`.str.strip_chars`.",
    r"\d{4}": "If it is a year, make a date with `pl.date(year, 12, 31)`.",
    r"\d{5}([.,]\d+)?": f"{_SPREADSHEET} SAS and Stata count from 1960-01-01, and R "
    "from 1970-01-01.",
    r"\d{6}": "If it is a month, parse it first, with "
    "`.cast(pl.String).str.to_date('%Y%m')`. YYMMDD is '%y%m%d'.",
    r"24\d{5}": "If it is a Julian day, convert it with `with_gregorian_date`.",
    r"[0-3]?\d[0-3]\d(19|20)\d\d": "If it ends in the year, parse it first, with "
    "`.cast(pl.String).str.zfill(8).str.to_date('%d%m%Y')`, or '%m%d%Y'.",
    r"\d{8}|\d{4}-\d\d-\d\d": "The calendar has no such day.",
    r"(19|20)\d{10}": "If a time follows the date, divide by 10,000, with `//`.",
    r"(19|20)\d{12}": "If a time follows the date, divide by 1,000,000, with `//`.",
    r"\d{9,10}": _EPOCH.format("s"),
    r"\d{12,13}": _EPOCH.format("ms"),
    r"\d{15,16}": _EPOCH.format("us"),
    r"\d{18,19}": _EPOCH.format("ns"),
    r"-?\d+[.,]\d+": "If it holds numbers, cast it, or read it with "
    "`decimal_comma=True`.",
    r"\d\d?([-/.])\d\d?\1\d{4}": r"Parse it first, with `.str.to_date('%d\1%m\1%Y')`, "
    r"or '%m\1%d\1%Y' if the month comes first.",
    r"\d\d?([-/.])\d\d?\1\d\d": r"Parse it first, with `.str.to_date('%d\1%m\1%y')`, "
    r"or '%m\1%d\1%y' if the month comes first.",
    r".*[.,]\d{6}0*[1-9].*": "If it is finer than a microsecond, parse it first, with "
    "`.str.to_datetime(time_unit='ns')`.",
    r".*": "Parse it first, with `.str.to_date` or `.str.to_datetime` and its format, "
    "such as '%d %b %Y' or '%m/%d/%Y %H:%M'.",
}


def no_date_error(check: Checks, subject: str, value: int | str) -> ValueError:
    """Word the error for an integer or a text. Hidden characters show as escapes."""
    matches = (re.fullmatch(pattern, str(value), re.DOTALL) for pattern in _ADVICE)
    match = next(filter(None, matches))
    advice = match.expand(_ADVICE[match.re.pattern])
    if isinstance(value, int):
        return check.error(f"{subject} has {value}, which is not YYYYMMDD. {advice}")
    return check.error(
        f'{subject} has "{repr(value[:80])[1:-1]}", which is not an ISO 8601 date such '
        'as "2024-01-31", "20240131", "2024-01-31 16:00" or '
        f'"2024-01-31T16:00:00.5+01:00". {advice}'
    )
