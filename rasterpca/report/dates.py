"""Dates in the names of files and bands."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime

# Each way of writing a date in a name, and how to read its digits.
DAYS = {
    r"(?<!\d)(?:19|20)\d\d([-_.]?)\d\d\1\d\d(?!\d)": "%Y%m%d",
    r"(?<!\d)(?:19|20)\d{5}(?!\d)": "%Y%j",
}
MONTHS = {r"(?<!\d)(?:19|20)\d\d[-_.]?\d\d(?!\d)": "%Y%m"}


def date_in(name: str, *, needs_day: bool = False) -> date | None:
    """The first date in a name. A month stands for its first day, unless it `needs_day`."""
    for pattern, reading in (DAYS if needs_day else DAYS | MONTHS).items():
        for match in re.finditer(pattern, name):
            with suppress(ValueError):
                return datetime.strptime(re.sub(r"\D", "", match[0]), reading).date()
    return None
