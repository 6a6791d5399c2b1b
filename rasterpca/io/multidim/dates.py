"""CF time coordinates, such as "days since 1850-01-01", as dates in any CF calendar.

xarray needs the package cftime for all but NumPy's own calendar.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

Date = tuple[int, int, int]

DAY = 86_400
SECONDS = {"week": 7 * DAY, "d(ay)?": DAY, "h(r|our)?": 3600, "min(ute)?": 60, "s(ec(ond)?)?": 1.0}
SECONDS |= {"ms|millisec(ond)?": 1e-3, "us|microsec(ond)?": 1e-6, "ns|nanosec(ond)?": 1e-9}
MONTHS = {"month": 1.0, "y(ea)?r": 12.0}
UNITS = re.compile(
    r"(\w+) +since +(-?\d+)(?:-(\d+)(?:-(\d+))?)?(?:[ t]+(\d+)(?::(\d+)(?::(\d+(?:\.\d*)?))?)?)?"
    r" *(?:z|utc|gmt)? *(?:([+-]?)(\d\d?):?(\d\d)?)?"
)
SYNONYMS = {"": "standard", "gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
CALENDARS = ("standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day")
REFORM = (1582, 10, 15)  # the standard calendar is Julian before this day


def iso_dates(values: Sequence[float], units: str, calendar: str) -> list[str] | None:
    """ISO 8601 text, to the day or as much finer as tells them apart. None if they are no times.

    >>> iso_dates([0, 59], "days since 2001-01-01", "360_day")
    ['2001-01-01', '2001-02-30']
    """
    match, calendar = UNITS.fullmatch(units), SYNONYMS.get(calendar, calendar)
    if not match or calendar not in CALENDARS or not all(map(math.isfinite, values)):
        return None
    unit, year, month, day, hour, minute, second, sign, zone_hours, zone_minutes = match.groups()
    origin = int(year), int(month or 1), int(day or 1)
    zone = (int(zone_hours or 0) * 3600 + int(zone_minutes or 0) * 60) * (-1 if sign == "-" else 1)
    clock = int(hour or 0) * 3600 + int(minute or 0) * 60 + float(second or 0) - zone
    if not 1 <= origin[1] <= 12:
        return None
    if step := _size(unit, SECONDS):
        times = [_day_number(origin, calendar) * DAY + clock + value * step for value in values]
    elif step := _size(unit, MONTHS):
        times = [_months_after(origin, value * step, calendar) * DAY + clock for value in values]
    else:
        return None
    if max(map(abs, times)) > 1e7 * DAY:  # a fill value
        return None
    texts = [_text(round(time), calendar) for time in times]
    choices = ([text[: len(text) - cut] for text in texts] for cut in (9, 3, 0))
    return next(labels for labels in choices if len(set(labels)) == len(set(texts)))


def _size(unit: str, sizes: dict[str, float]) -> float | None:
    return next((size for name, size in sizes.items() if re.fullmatch(f"({name})s?", unit)), None)


def _months_after(origin: Date, months: float, calendar: str) -> float:
    """The day number. Files that count in months mean calendar months, not twelfths of a year."""
    whole = math.floor(months)
    starts = (divmod(origin[0] * 12 + origin[1] - 1 + n, 12) for n in (whole, whole + 1))
    first, second = (_day_number((year, month + 1, origin[2]), calendar) for year, month in starts)
    return first + (second - first) * (months - whole)


def _text(seconds: int, calendar: str) -> str:
    number, clock = divmod(seconds, DAY)
    if calendar == "standard":
        calendar = "julian" if number < _day_number(REFORM, calendar) else "proleptic_gregorian"
    year = min(number // 366, number // 360)  # this year or an earlier one
    while _year_start(year + 1, calendar) <= number:
        year += 1
    starts = _month_starts(year, calendar)
    month = bisect_right(starts, number)
    date = f"{year:04}-{month:02}-{number - starts[month - 1] + 1:02}"
    return f"{date}T{clock // 3600:02}:{clock // 60 % 60:02}:{clock % 60:02}"


def _day_number(date: Date, calendar: str) -> int:
    if calendar == "standard":
        calendar = "julian" if date < REFORM else "proleptic_gregorian"
    return _month_starts(date[0], calendar)[date[1] - 1] + date[2] - 1


def _month_starts(year: int, calendar: str) -> list[int]:
    start = _year_start(year, calendar)
    february = _year_start(year + 1, calendar) - start - 337  # the days of the other months
    lengths = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30]
    return list(accumulate([30] * 11 if calendar == "360_day" else lengths, initial=start))


def _year_start(year: int, calendar: str) -> int:
    """The number of a year's first day. Julian and Gregorian days share one numbering."""
    past = year - 1
    if calendar == "julian":
        return 365 * past + past // 4 - 2
    if calendar == "proleptic_gregorian":
        return 365 * past + past // 4 - past // 100 + past // 400
    return {"noleap": 365, "all_leap": 366, "360_day": 360}[calendar] * past
