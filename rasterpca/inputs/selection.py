"""--bands: choosing by name, role, number or range."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rasterpca.core.variables import plain_name
from rasterpca.core.wording import listed
from rasterpca.errors import InputError, OptionError

# What people call a band, and the roles that it may stand for, the likeliest first.
ROLE_WORDS = {
    "nir": ("nir08",),
    "swir1": ("swir16",),
    "swir2": ("swir22",),
    "rededge": ("rededge071",),
    "rededge1": ("rededge071",),
    "rededge2": ("rededge075",),
    "rededge3": ("rededge078",),
    "thermal": ("lwir", "lwir11"),
}


@dataclass(frozen=True)
class Choice:
    """The names and the number by which --bands can choose one band."""

    name: str
    number: float
    role: str | None = None
    aliases: tuple[str, ...] = ()

    def __str__(self) -> str:
        number = [f"{self.number:g}"] if self.number == int(self.number) else []
        return ", ".join(
            dict.fromkeys(filter(None, [self.name, *number, self.role, *self.aliases]))
        )


def select(choices: Sequence[Choice], wanted: str | Sequence[str | int], holder: str) -> list[int]:
    """The positions in `choices` of the wanted bands, in the order asked for."""
    if isinstance(wanted, str):
        is_one_name = any(choice.name == wanted for choice in choices)
        wanted = [wanted] if is_one_name else [word.strip() for word in wanted.split(",")]
    words = [word for word in wanted if word != ""]
    if not words:
        raise OptionError("--bands is empty. Give numbers, ranges or names, such as 2-5.")
    positions = []
    for word in words:
        found = (isinstance(word, str) and _by_name(choices, word)) or _by_number(
            choices, str(word)
        )
        if not found:
            names = listed((choice.name for choice in choices), most=14)
            raise InputError(f"--bands {word} is not in {holder}, whose bands are {names}.")
        positions += found
    return positions


def _by_name(choices: Sequence[Choice], word: str) -> list[int]:
    """The bands that match best: by exact name, by name or alias in any case, then by role."""
    plain = plain_name(word)
    roles = plain, *ROLE_WORDS.get(plain, ())
    matches = [
        (
            choice.name == word,
            plain in map(plain_name, (choice.name, *choice.aliases)),
            *(choice.role == role for role in roles),
        )
        for choice in choices
    ]
    best = next((column for column in zip(*matches, strict=True) if any(column)), ())
    return [position for position, is_match in enumerate(best) if is_match]


def _by_number(choices: Sequence[Choice], word: str) -> list[int]:
    match = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", word)
    if not match:
        return _by_name(choices, f"B{word}")  # 8A
    first, last = int(match[1]), int(match[2] or match[1])
    if not {first, last} <= {choice.number for choice in choices}:
        return []
    low, high = sorted((first, last))
    inside = [(one.number, n) for n, one in enumerate(choices) if low <= one.number <= high]
    return [position for _, position in sorted(inside, reverse=first > last)]
