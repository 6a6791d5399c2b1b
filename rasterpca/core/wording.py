"""Wording that messages and notes share."""

from collections.abc import Iterable
from itertools import takewhile


def listed(names: Iterable[str], most: int = 6) -> str:
    """The distinct names with commas between them, cut short past `most`."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= most:
        return ", ".join(distinct)
    return f"{', '.join(distinct[: most - 1])} and {len(distinct) - most + 1} more"


def common_start(names: Iterable[str]) -> str:
    """The longest text with which all the names start."""
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)
