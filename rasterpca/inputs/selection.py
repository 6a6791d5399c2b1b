"""--bands and --exclude-bands: choosing by name, role, number, wavelength or a range of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rasterpca.core.variables import WAVELENGTH_TOLERANCE, plain_name
from rasterpca.core.wording import listed
from rasterpca.errors import InputError, OptionError
from rasterpca.options import BandList, Reading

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
LENGTH = r"(\d+\.?\d*) ?(nm|[uµμ]m)"
WAVELENGTHS = re.compile(rf"(?:{LENGTH}? ?- ?)?{LENGTH}", re.IGNORECASE)


@dataclass(frozen=True)
class Choice:
    """How --bands can choose one band, and whether it is read when --bands is not given."""

    name: str
    number: float
    role: str | None = None
    aliases: tuple[str, ...] = ()
    wavelength: float | None = None
    is_default: bool = True

    def __str__(self) -> str:
        number = [f"{self.number:g}"] if self.number == int(self.number) else []
        return ", ".join(
            dict.fromkeys(filter(None, [self.name, *number, self.role, *self.aliases]))
        )


def select(choices: Sequence[Choice], reading: Reading, holder: str) -> list[int]:
    """The positions in `choices` of the wanted bands, in the order asked for."""
    wanted = [position for position, choice in enumerate(choices) if choice.is_default]
    if reading.bands is not None:
        wanted = _named(choices, reading.bands, "--bands", holder)
    if reading.exclude_bands is None:
        return wanted
    unwanted = _named(choices, reading.exclude_bands, "--exclude-bands", holder, may_miss=True)
    if not (kept := [position for position in wanted if position not in unwanted]):
        raise InputError(f"--exclude-bands leaves no band of {holder}. Exclude fewer.")
    return kept


def _named(
    choices: Sequence[Choice], wanted: BandList, flag: str, holder: str, may_miss: bool = False
) -> list[int]:
    """A range of wavelengths that holds no band is an error, unless it `may_miss`."""
    if isinstance(wanted, str):
        is_one_name = any(choice.name == wanted for choice in choices)
        wanted = [wanted] if is_one_name else [word.strip() for word in wanted.split(",")]
    words = [word for word in wanted if word != ""]
    if not words:
        raise OptionError(f"{flag} is empty. Give numbers, ranges or names, such as 2-5.")
    positions, known = [], [choice.wavelength for choice in choices if choice.wavelength]
    for word in words:
        found = isinstance(word, str) and _by_name(choices, word)
        if not found and (lengths := WAVELENGTHS.fullmatch(str(word))):
            found = _by_wavelength(choices, lengths)
            if not (found or (may_miss and known and lengths[1])):
                span = f"{min(known):g} to {max(known):g} nm" if known else "not known"
                raise InputError(
                    f"{flag} {word} is not in {holder}, whose wavelengths are {span}. "
                    "rasterpca info lists its bands."
                )
        elif not (found := found or _by_number(choices, str(word)) or _between(choices, str(word))):
            names = listed((choice.name for choice in choices), most=14)
            raise InputError(
                f"{flag} {word} is not in {holder}, whose bands are {names}. Use those names."
            )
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


def _between(choices: Sequence[Choice], word: str) -> list[int]:
    """The bands from one name to another, on each date that has both. Names may hold dashes."""
    for dash in (match.start() for match in re.finditer("-", word)):
        firsts, lasts = (_by_name(choices, end.strip()) for end in (word[:dash], word[dash + 1 :]))
        if firsts and len(firsts) == len(lasts):
            steps = [
                (first, last, 1 if first <= last else -1)
                for first, last in zip(firsts, lasts, strict=True)
            ]
            return [n for first, last, step in steps for n in range(first, last + step, step)]
    return []


def _by_wavelength(choices: Sequence[Choice], match: re.Match[str]) -> list[int]:
    """The band that is nearest to one wavelength, or those in a range that are read by default."""
    first, first_unit, last, unit = match.groups()
    end = _nanometres(last, unit)
    known = {n: choice.wavelength for n, choice in enumerate(choices) if choice.wavelength}
    if first is None:
        nearest = min(known.values(), key=lambda length: abs(length - end), default=0)
        is_near = abs(nearest - end) <= WAVELENGTH_TOLERANCE * end
        return [n for n, length in known.items() if is_near and length == nearest]
    low, high = sorted((_nanometres(first, first_unit or unit), end))
    inside = [n for n, length in known.items() if low <= length <= high]
    return [n for n in inside if choices[n].is_default] or inside


def _nanometres(number: str, unit: str) -> float:
    return round(float(number) * (1 if unit.lower() == "nm" else 1000), 6)
