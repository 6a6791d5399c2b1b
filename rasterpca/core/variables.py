"""What is known of a band, and which bands of two inputs are the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rasterpca.errors import ModelError

REFLECTANCE = "reflectance"  # of either kind
SURFACE, TOP_OF_ATMOSPHERE = "surface reflectance", "top-of-atmosphere reflectance"
DN = "DN"  # begins the unit of unscaled numbers whose offset is known
ROLES = ("coastal", "blue", "green", "yellow", "red", "nir", "nir08", "swir16", "swir22", "pan")
# A word of a name that shows that it is a measurement's.
BAND_WORD = (
    r"b(and)?_?\d{1,3}a?|coastal|blue|green|yellow|red(_?edge\d*)?|nir\d*|swir\d*|pan|"
    r"nd[a-z]i|evi|lst"
)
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
    pairs = zip(ours, theirs, strict=True)
    return [(a, b) for a, b in pairs if not _are_same(a, b) and _name_ending(a) != _name_ending(b)]


def in_nanometres(wavelength: float) -> float:
    """No imager sees below 100 nm or above 100 µm, so the number tells its unit."""
    return round(wavelength * 1000, 6) if wavelength < 100 else float(wavelength)


def _candidates(ours: Variables, theirs: Variables) -> Iterator[list[int]]:
    """Ways to pair the bands, the surest first."""
    for name in (_own_name, _name_ending):
        if sorted(map(name, ours)) == sorted(map(name, theirs)):
            yield _by_rank(ours, theirs, name)
    for key in (_role, lambda one: one.wavelength):
        if all(map(key, (*ours, *theirs))):
            yield _by_rank(ours, theirs, key)
    # Bands that are known find each other, and the others go by position.
    free, found = list(range(len(theirs))), []
    for one in ours:
        found.append(next((n for n in free if _are_same(one, theirs[n])), None))
        free = [position for position in free if position != found[-1]]
    yield [free.pop(0) if position is None else position for position in found]


def _own_name(variable: Variable) -> str:
    return plain_name(variable.name)


def _name_ending(variable: Variable) -> str:
    return plain_name(band_ending(variable.name) or variable.name)


def _by_rank(ours: Variables, theirs: Variables, key: Callable[[Variable], Any]) -> list[int]:
    """Sorting is stable, so the same band on two dates pairs in the order given."""
    first, second = (
        sorted(range(len(side)), key=[*map(key, side)].__getitem__) for side in (ours, theirs)
    )
    return [position for _, position in sorted(zip(first, second, strict=True))]


def _are_same(one: Variable, other: Variable) -> bool | None:
    """None if unknown. Roles outrank names: B4 is red on one sensor and infrared on another."""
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
    """Not a role from colour tags alone: GDAL calls any three 8-bit bands red, green and blue."""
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
