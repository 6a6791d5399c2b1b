"""CF's valid_range, valid_min and valid_max, in a file's tags or an array's attributes."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.options.parsing import NUMBER

Range = tuple[float, float]

ANY_NUMBER: Range = (-np.inf, np.inf)
VALID_RANGE_NAMES = ("valid_range", "valid_min", "valid_max")


def numbers_in(text: str) -> list[float]:
    """The numbers in a tag such as "{0,100}" or "-2000, 10000"."""
    return [float(match[0]) for match in re.finditer(NUMBER, text, re.IGNORECASE)]


def valid_range(stated: Callable[[str], list[float]]) -> Range:
    """`stated` gives the numbers under a name. A range that holds nothing is ignored."""
    both, least, most = map(stated, VALID_RANGE_NAMES)
    low, high = both if len(both) == 2 else ([*least, -np.inf][0], [*most, np.inf][0])
    return (low, high) if low < high else ANY_NUMBER


def outside(numbers: Array, valid: Range) -> Array | None:
    return None if valid == ANY_NUMBER else (numbers < valid[0]) | (numbers > valid[1])
