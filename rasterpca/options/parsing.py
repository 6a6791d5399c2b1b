"""Values that users write in several ways."""

import re
from collections.abc import Iterable
from typing import Literal, cast

from rasterpca.errors import OptionError

NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"


def parse_components(value: float | str | None) -> int | float | Literal["auto"] | None:
    """A count as an int, a share of the variance as a float in (0, 1], or "auto"."""
    if value is None:
        return None
    text = str(value).strip()
    if text.lower() == "auto":
        return "auto"
    if text.isdecimal():
        if int(text) >= 1:
            return int(text)
    elif match := re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?) ?(%?)", text):
        share = float(match[1]) / (100 if match[2] else 1)
        if share == 1 and not match[2]:
            raise OptionError(
                f"-k {value} is ambiguous. Give 1 for one component, or 100% for all the variance."
            )
        if 0 < share <= 1:
            return share
    raise OptionError(
        f"-k {value} is neither a count (3), a share of the variance (0.99, 99%) nor auto."
    )


def parse_flips(value: object) -> tuple[int, ...]:
    """The numbers, from 1 and in order, in a list such as ``[4, 2]`` or ``"PC2,PC4"``."""
    items = value.split(",") if isinstance(value, str) else value
    words = [str(item).strip() for item in (items if isinstance(items, Iterable) else [items])]
    numbers = [word.upper().removeprefix("PC") for word in words]
    if not all(number.isdecimal() and int(number) for number in numbers):
        raise OptionError(f"--flip {','.join(words)} is not a list of components, such as 2,4.")
    return tuple(sorted(set(map(int, numbers))))


def parse_fills(nodata: object) -> tuple[float, ...] | None:
    """The fill values in a number, a list or a text with commas. None if none were given."""
    if nodata is None:
        return None
    if str(nodata).lower() == "none":
        return ()
    items = nodata.split(",") if isinstance(nodata, str) else nodata
    try:
        return tuple(map(float, items if isinstance(items, Iterable) else [cast(float, items)]))
    except (TypeError, ValueError):
        raise OptionError(f"--nodata {nodata} is neither numbers nor 'none'.") from None


def parse_size(size: int | str) -> int:
    """Bytes in a size such as ``2GB``, ``2G`` or ``512MiB``."""
    match = re.fullmatch(r"(\d*\.?\d+) ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match:
        raise OptionError(f"--memory {size} is not a size. Write it as 2GB or 512MiB.")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
