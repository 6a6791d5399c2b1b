"""Wording that messages and notes share."""

from collections.abc import Iterable


def listed(names: Iterable[str], most: int = 6) -> str:
    """The distinct names with commas between them, cut short past `most`."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= most:
        return ", ".join(distinct)
    return f"{', '.join(distinct[: most - 1])} and {len(distinct) - most + 1} more"
