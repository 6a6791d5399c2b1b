"""Dates in the names of bands."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

# Each way of writing a date in a name, and how to read its digits.
DATES = {
    r"(?<!\d)(?:1[89]|2[01])\d\d([-_.]?)\d\d\1\d\d(?!\d)": "%Y%m%d",
    r"(?<!\d)(?:19|20)\d{5}(?!\d)": "%Y%j",
    r"(?<!\d)(?:19|20)\d\d[-_.]?\d\d(?!\d)": "%Y%m",
    r"(?<=_\d{3})(?:19|20)\d{6}(?!\d)": "%Y%m%d",  # after the row, in old Landsat names
}


def date_in(name: str, *, needs_day: bool = False) -> date | None:
    """The date in a name, if any. Unless it `needs_day`, a month stands for its first day."""
    for pattern, reading in DATES.items():
        if needs_day and reading == "%Y%m":
            continue
        for match in re.finditer(pattern, name):
            with suppress(ValueError):
                return datetime.strptime(re.sub(r"\D", "", match[0]), reading).date()
    return None


def series_dates(names: Sequence[str]) -> list[date] | None:
    """The bands' dates, if each has one of its own."""
    dates = [day for day in map(date_in, names) if day]
    return dates if len(set(dates)) == len(names) else None
