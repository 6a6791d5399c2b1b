"""What is known of a band, and which bands of two inputs are the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

from rasterpca.errors import ModelError

T = TypeVar("T")

REFLECTANCE = "reflectance"  # of either kind
SURFACE, TOP_OF_ATMOSPHERE = "surface reflectance", "top-of-atmosphere reflectance"
DN = "DN"  # begins the unit of unscaled numbers whose offset is known
ROLES = ("coastal", "blue", "green", "yellow", "red", "nir", "nir08", "swir16", "swir22", "pan")
# A word of a name that shows that it is a measurement's.
BAND_WORD = (
    r"b(and)?_?\d{1,3}a?|coastal|blue|green|yellow|red(_?edge\d*)?|nir\d*|swir\d*|pan|"
    r"nd[a-z]i|evi|lst"
)
SPECTRUM = ("coastal", "blue", "green", "yellow", "red", "rededge", "nir", "swir16", "swir22")
ROLE_SPELLINGS = {"nir08": "nir", "swir1": "swir16", "swir2": "swir22"}
WAVELENGTH_TOLERANCE = 0.05


@dataclass(frozen=True)
class Variable:
    """A band's name and meaning. `wavelength` is in nanometres.

    `identified` says that the name comes from metadata, not from a file name or a position.
    `counts` is true for unscaled DN, false for scaled values, and None if unknown.
    `position` is its place among the bands given, if empty ones were then dropped.
    """

    name: str
    role: str | None = None
    wavelength: float | None = None
    unit: str | None = None
    identified: bool = False
    counts: bool | None = None
    position: int | None = None

    def __str__(self) -> str:
        facts = [
            self.role != self.name and _role(self),
            self.wavelength and f"{self.wavelength:g} nm",
        ]
        known = ", ".join(fact for fact in facts if fact)
        return f"{self.name} ({known})" if known else self.name


Variables = Sequence[Variable]
Dropped = tuple[tuple[int, Variable], ...]  # empty and bad bands, by their index among all given


def matching_order(ours: Variables, theirs: Variables, our_side: str, their_side: str) -> list[int]:
    """For each of our bands, the position of the same band among theirs."""
    if len(ours) != len(theirs):
        is_subset = {one.name for one in ours} <= {one.name for one in theirs} and len(ours) <= 13
        remedy = (
            f"Add --bands {','.join(one.name for one in ours)}" if is_subset else "See --bands."
        )
        raise ModelError(
            f"{their_side} has {len(theirs)} bands ({_listed(theirs)}) and {our_side} has "
            f"{len(ours)} ({_listed(ours)}). {remedy}"
        )
    for order in _candidates(ours, theirs):
        pairs = [(one, theirs[position]) for one, position in zip(ours, order, strict=True)]
        different = [pair for pair in pairs if _are_same(*pair) is False]
        if not different:
            break
    else:
        raise ModelError(
            f"{their_side} has {different[0][1]} where {our_side} has {different[0][0]}. "
            "Give the same bands, or choose them with --bands."
        )
    if guessed_pairs(ours, [other for _, other in pairs]) and order == sorted(order):
        _check_sorted_alike(ours, theirs, our_side, their_side)
    for one, other in pairs:
        if {one.counts, other.counts} == {True, False} or _are_other_units(one.unit, other.unit):
            remedy = (
                "Give both at one processing level."
                if broad_unit(one.unit) == broad_unit(other.unit) == REFLECTANCE
                else "Give both alike: a product's folder is read as reflectance, and its loose "
                "files as counts. --scale and --offset override both."
            )
            raise ModelError(
                f"{their_side} has {other.name} in {_quantity(other)} and {our_side} has "
                f"{one.name} in {_quantity(one)}. {remedy}"
            )
    return order


def best_known(ours: Variables, theirs: Variables) -> tuple[Variable, ...]:
    """Merge what two matched lists know of each band, for checking a third list against both."""
    return tuple(
        replace(
            other if other.identified and not one.identified else one,
            unit=(other.unit or one.unit) if one.unit in (None, REFLECTANCE) else one.unit,
            counts=other.counts if one.counts is None else one.counts,
        )
        for one, other in zip(ours, theirs, strict=True)
    )


def broad_unit(unit: str | None) -> str | None:
    """A unit as far as the size of its numbers goes: all reflectance is one, and DN is none."""
    if unit in (SURFACE, TOP_OF_ATMOSPHERE):
        return REFLECTANCE
    return None if (unit or "").startswith(f"{DN} ") else unit


def plain_name(name: str) -> str:
    """B02, b2 and B2 are one name."""
    return re.sub(r"^b0+(?=\d)", "b", name.lower())


def band_ending(name: str) -> str | None:
    """The B4 that ends a name such as LC08_2020_B4."""
    match = re.search(r"[_.-](B\d+A?)(_\d0m)?$", name, re.IGNORECASE)
    return match[1] if match else None


def guessed_pairs(ours: Variables, theirs: Variables) -> list[tuple[Variable, Variable]]:
    """The pairs of two matched lists that were matched by position alone."""
    return [
        (one, other)
        for one, other, *labels in zip(ours, theirs, _labels(*ours), _labels(*theirs), strict=True)
        if not _are_same(one, other) and _name_ending(one) != _name_ending(other)
        if labels[0] != labels[1] or labels[0].isdigit()
    ]


def comparable_bands(ours: Variables, theirs: Variables) -> list[int]:
    """The bands to compare between two dates, as positions in the two lists put end to end.

    A band of the shorter list is left out if the other list is known to lack it, unless that would
    leave fewer than three.
    """
    start, fewer, more = (0, ours, theirs) if len(ours) < len(theirs) else (len(ours), theirs, ours)
    lacking = [
        n
        for n, one in enumerate(fewer, start)
        if all(_are_other_bands(one, other) for other in more)
    ]
    lacking = lacking if len(fewer) - len(lacking) >= 3 else []
    return [n for n in range(len(ours) + len(theirs)) if n not in lacking]


def _are_other_bands(one: Variable, other: Variable) -> bool:
    """Whether roles or wavelengths show two bands to differ. Names do not: they may hold dates."""
    nameless = (replace(band, name="", role=_role(band), position=None) for band in (one, other))
    return _are_same(*nameless) is False


def in_nanometres(wavelength: float) -> float:
    """From nanometres or micrometres. No imager sees below 100 nm or above 100 µm."""
    return round(wavelength * 1000, 6) if wavelength < 100 else float(wavelength)


def _candidates(ours: Variables, theirs: Variables) -> Iterator[list[int]]:
    """Ways to pair the bands, the surest first."""
    for name in (_own_name, _name_ending):
        if sorted(map(name, ours)) == sorted(map(name, theirs)):
            yield _by_rank(ours, theirs, name)
    for key in (_role, lambda one: one.wavelength):
        if all(map(key, (*ours, *theirs))):
            yield _by_rank(ours, theirs, key)
    our_labels, their_labels = _labels(*ours), _labels(*theirs)
    if sorted(our_labels) == sorted(their_labels) and not any(map(str.isdigit, our_labels)):
        yield _by_rank(our_labels, their_labels, str)

    def are_alike(one: int, other: int) -> bool:
        """By metadata or by a word, but not by a number: one sensor's B4 is another's B3."""
        label, are_same = our_labels[one], _are_same(ours[one], theirs[other])
        is_word = label.isalpha() or label in SPECTRUM
        return are_same or (are_same is None and is_word and label == their_labels[other])

    # Bands that are known find each other, and the others go by position.
    free, found = list(range(len(theirs))), []
    for one in range(len(ours)):
        found.append(next((other for other in free if are_alike(one, other)), None))
        free = [position for position in free if position != found[-1]]
    yield [free.pop(0) if position is None else position for position in found]


@lru_cache(maxsize=16)  # a thousand scenes mostly have the same bands
def _labels(*variables: Variable) -> list[str]:
    """What sets each band apart from the others: a role, a band number such as b4, or words."""
    words = [re.findall(r"[^\W_]+", one.name.lower()) for one in variables]
    shared = set(words[0]).intersection(*words) if words else set()
    labels = []
    for variable, own in zip(variables, words, strict=True):
        rest = "_".join(word for word in own if word not in shared)
        known = re.findall(rf"(?<![^_])({BAND_WORD})(?![^_])", rest)
        label = _role(variable) or (known[-1][0] if known else rest).replace("_", "")
        labels.append(re.sub(r"^b(and)?0*(?=\d)", "b", label))
    # A sensor with both near infrared bands keeps them apart.
    spellings = {old: new for old, new in ROLE_SPELLINGS.items() if new not in labels}
    return [spellings.get(label, label) for label in labels]


def _check_sorted_alike(ours: Variables, theirs: Variables, our_side: str, their_side: str) -> None:
    """Refuse to pair by position if a glob mixed the order, as nir before red or B10 before B2."""
    orders = [_natural_order(ours), _natural_order(theirs)]
    is_globbed = [_is_alphabetical(ours), _is_alphabetical(theirs)]
    is_natural = [order == sorted(order) for order in orders]
    is_chosen = any(not (a or b) for a, b in zip(is_globbed, is_natural, strict=True))
    # An array with no names is documented to go by position.
    is_nameless = any(all(one.name.isdigit() for one in side) for side in (ours, theirs))
    if orders[0] != orders[1] and not (is_chosen or is_nameless):
        raise ModelError(
            f"{their_side} has {_listed(theirs)} and {our_side} has {_listed(ours)}. These sort in "
            "different orders, and the names do not say which bands match. List the files in the "
            "same order, choose it with --bands, or name them alike."
        )


def _natural_order(variables: Variables) -> list[int]:
    """The positions by wavelength if all are named by a role, and else with 2 before 10."""
    labels = _labels(*variables)
    roles = [re.sub(r"(?<=rededge)\d+|(?<=nir)\d+", "", label) for label in labels]

    def key(position: int) -> list[Any]:
        parts = re.split(r"(\d+)", variables[position].name.lower())
        return [int(part) if part.isdecimal() else part for part in parts]

    if set(roles) <= set(SPECTRUM):
        return sorted(range(len(labels)), key=lambda n: (SPECTRUM.index(roles[n]), labels[n]))
    return sorted(range(len(labels)), key=key)


def _is_alphabetical(variables: Variables) -> bool:
    names = [one.name for one in variables if not one.identified]
    is_sorted = names in (sorted(names), sorted(names, key=str.lower))
    return is_sorted and len(names) == len(variables)


def _own_name(variable: Variable) -> str:
    return plain_name(variable.name)


def _name_ending(variable: Variable) -> str:
    return plain_name(band_ending(variable.name) or variable.name)


def _by_rank(ours: Sequence[T], theirs: Sequence[T], key: Callable[[T], Any]) -> list[int]:
    """Pair the bands that have the same place when sorted by `key`. Ties keep the order given."""
    first, second = (
        sorted(range(len(side)), key=[*map(key, side)].__getitem__) for side in (ours, theirs)
    )
    return [position for _, position in sorted(zip(first, second, strict=True))]


def _are_same(one: Variable, other: Variable) -> bool | None:
    """Whether two bands are the same, or None if unknown.

    Roles outrank names: B4 is red on one sensor and infrared on another.
    """
    roles = {_role(one), _role(other)}
    if None not in roles and roles != {"nir", "nir08"}:
        return len(roles) == 1
    if one.wavelength and other.wavelength:
        return abs(one.wavelength / other.wavelength - 1) < WAVELENGTH_TOLERANCE
    if None not in roles:
        return True
    if one.identified and other.identified:
        return plain_name(one.name) == plain_name(other.name)
    if one.position and other.position and one.name != other.name:
        return one.position == other.position
    return None


def _role(variable: Variable) -> str | None:
    """A role that can be trusted. GDAL calls any three 8-bit bands red, green and blue."""
    by_name = variable.name.lower() if variable.name.lower() in ROLES else None
    return (variable.role or by_name) if variable.identified else None


def _are_other_units(one: str | None, other: str | None) -> bool:
    units = {one, other} - {None}
    if REFLECTANCE in units or "counts" in units:  # which say less than the other may
        return len({broad_unit(unit) or "counts" for unit in units}) > 1
    return len(units) > 1


def _quantity(variable: Variable) -> str:
    if variable.unit and not broad_unit(variable.unit):
        return variable.unit
    return "counts" if variable.counts else variable.unit or "scaled values"


def _listed(variables: Variables) -> str:
    names = [variable.name for variable in variables]
    return ", ".join(names if len(names) <= 13 else [*names[:3], "...", names[-1]])
