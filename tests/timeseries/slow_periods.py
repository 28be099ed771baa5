"""A slow and obvious `eom_filter`."""

from datetime import timedelta

DAY = timedelta(1)


def period(day, every):
    if every == "1w":
        return day.isocalendar()[:2]
    return day.year, (day.month - 1) // {"1mo": 1, "1q": 3, "1y": 12}[every]


def is_last_day(day, every="1mo"):
    return period(day, every) != period(day + DAY, every)


def next_day(own, holidays):
    """Find the day by which a series with these sorted days would have another."""
    recent = {d.weekday() for d in own if own[-1] - d < timedelta(weeks=8)}
    if own[-1] - own[0] < timedelta(weeks=8):
        recent = range(7 if max(recent) > 4 else 5)
    due = own[-1] + DAY
    while due.weekday() not in recent or due in holidays:
        due += DAY
    if len(own) < 3:
        return due

    a, b, c = own[-3:]
    first, second, third = (12 * d.year + d.month for d in (a, b, c))
    low, high = min(a.day, b.day, c.day), max(a.day, b.day, c.day)
    if third - second == second - first > 0 and (
        low == high or high < min(25, low + 7)
    ):
        year, month = divmod(2 * third - second, 12)
        return max(due, c.replace(year, month + 1, 1) - DAY)
    if c - b == b - a and (c - b).days > 7:
        return max(due, c + (c - b))
    return due


def observed_ends(rows, every="1mo", holidays=(), keep_unfinished=False):
    """Filter (key, day) rows."""

    def kept(key, day):
        own, this = sorted({d for k, d in rows if k == key}), period(day, every)
        if any(d > day and period(d, every) == this for d in own):
            return False
        if keep_unfinished is True or day != own[-1]:
            return True
        due, later = next_day(own, holidays), [d for _, d in rows if d > day]
        return (
            period(due, every) != this
            or (later and period(min(later), every) != this)
            or (keep_unfinished == "ended" and later and due <= max(later))
        )

    return [row for row in rows if kept(*row)]
