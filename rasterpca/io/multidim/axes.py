"""Which axes of a variable are its rows, its columns and its bands."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.io.multidim.arrays import ArrayHeader

X, Y, SPECTRAL, OTHER = "x", "y", "spectral", "other"
LONGITUDE, LATITUDE = "n?(lons?|long|longitudes?)", "n?(lats?|latitudes?)"
WAVELENGTH = "wave|wavelengths?|wvl|wl|lambda"
# The words in the name of a dimension or a variable, by the role that they give it.
WORDS = {
    X: f"{LONGITUDE}|n?x|xc|xdim|rlon|easting|n?cols?|columns?",
    Y: f"{LATITUDE}|n?y|yc|ydim|rlat|northing|n?rows?",
    SPECTRAL: f"{WAVELENGTH}|n?bands?|n?chan(nel)?s?|spectral|wavenumbers?|fwhm",
    OTHER: "n?t|n?times?|dates?|days?|months?|years?|n?z|n?lev(el)?s?|depth|layers?|components?",
}
# These count for less: in (sample, y, x) the samples are not columns.
SWATH_WORDS = {
    X: "n?samples?|n?pixels?|a?cross(track)?|xtrack|width|west",
    Y: "n?lines?|n?scan(line)?s?|along(track)?|downtrack|atrack|south",
}


@dataclass(frozen=True)
class Axes:
    """The positions of a variable's axes, and each axis's name and coordinate variable, if any."""

    rows: int
    columns: int
    names: tuple[str, ...]
    coordinates: tuple[ArrayHeader | None, ...]

    @property
    def bands(self) -> list[int]:
        """All other axes. Bands count through them with the last one changing fastest."""
        return [axis for axis in range(len(self.names)) if axis not in (self.rows, self.columns)]

    @property
    def are_in_gdal_order(self) -> bool:
        return (self.rows, self.columns) == (len(self.names) - 2, len(self.names) - 1)


def axes_of(array: ArrayHeader, others: list[ArrayHeader], source: str) -> Axes:
    """`others` are the arrays of its file, and `source` is how an error names it."""
    names = _names(array)
    roles: dict[int, str] = {}
    for axis, role in _evidence(array, names, others):
        is_taken = role in (X, Y) and role in roles.values()
        free = [one for one in range(len(names)) if roles.get(one, X) in (X, Y)]
        if role and axis not in roles and not is_taken and (role in (X, Y) or len(free) > 2):
            roles[axis] = role
    found = {role: axis for axis, role in roles.items() if role in (X, Y)}
    unknown = [axis for axis in range(len(names)) if axis not in roles]
    needed = [role for role in (Y, X) if role not in found]
    if len(longer := [axis for axis in unknown if array.shape[axis] > 1]) >= len(needed):
        unknown = longer
    if needed and len(unknown) > len(needed):
        image = sorted([*found.values(), *unknown[-len(needed) :]])
        _check_default(array, unknown[: -len(needed)], image, others, source)
    found |= dict(zip(needed[::-1], unknown[::-1], strict=False))
    wanted = {found[X]: [X], found[Y]: [Y]}
    coordinates = (
        _coordinate(array, axis, wanted.get(axis, [SPECTRAL, OTHER]), others)
        for axis in range(len(names))
    )
    return Axes(found[Y], found[X], names, tuple(coordinates))


def is_wavelength(name: str) -> bool:
    return _has_word(name, WAVELENGTH) and not _has_word(name, "good|bad|fwhm|widths?|flags?|mask")


def _has_word(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


def is_geographic(x: ArrayHeader, y: ArrayHeader, ys: Array) -> bool:
    """Whether x and y, with the values `ys`, are longitude and latitude about the true pole."""

    def is_named(one: ArrayHeader, pattern: str, direction: str) -> bool:
        if re.fullmatch(f"degrees?[_ ]?{direction}", one.text("units")):
            return True
        name = one.text("standard_name") or one.name
        is_angle = one.text("units")[:3] in ("", "deg")
        return is_angle and _has_word(name, pattern) and not _has_word(name, "grid|rot(ated)?")

    are_named = is_named(x, LONGITUDE, "e(ast)?") and is_named(y, LATITUDE, "n(orth)?")
    return are_named and bool(abs(ys).max() <= 90.001)


def stated_role(coordinate: ArrayHeader) -> str:
    """The role that a coordinate variable's CF attributes give it, or ""."""
    units, axis = coordinate.text("units"), coordinate.text("axis")
    if direction := re.fullmatch("degrees?[_ ]?(e(ast)?|n(orth)?)", units):
        return X if direction[1][0] == "e" else Y
    if axis in (X, Y):
        return axis
    if axis or " since " in units:
        return OTHER
    return _named_role(coordinate.text("standard_name"))


def _evidence(
    array: ArrayHeader, names: tuple[str, ...], others: list[ArrayHeader]
) -> Iterator[tuple[int, str]]:
    """Pairs of an axis and a role that something suggests for it, the most reliable first."""
    for axis in range(len(names)):
        if own := _coordinate(array, axis, [], others):
            yield axis, stated_role(own)
    for words in (WORDS, SWATH_WORDS):
        yield from ((axis, _named_role(name, words)) for axis, name in enumerate(names))
    related = [(_role(one), _axes_along(one, array), one) for one in others if one is not array]
    # If the latitudes and longitudes fit just two axes between them, those are the image.
    image = {axis for role, axes, _ in related if role in (X, Y) for axis in axes}
    if len(image) == 2:
        yield from ((axis, OTHER) for axis in range(len(names)) if axis not in image)
    vectors = [(role, axes[0]) for role, axes, one in related if len(axes) == len(one.shape) == 1]
    for wanted in (SPECTRAL, X, Y):
        yield from ((axis, role) for role, axis in vectors if role == wanted)
    for key, value in array.attributes.items():
        if isinstance(value, list) and array.shape.count(len(value)) == 1:
            yield array.shape.index(len(value)), SPECTRAL if is_wavelength(key) else ""
    # Times along a middle axis are more likely those of the scan lines.
    ends = 0, len(names) - 1
    yield from ((axis, role) for role, axis in vectors if role == OTHER and axis in ends)


def _check_default(
    array: ArrayHeader, bands: list[int], image: list[int], others: list[ArrayHeader], source: str
) -> None:
    """Refuse to take the first axes for bands if the sizes suggest another order."""
    count = max(array.shape[axis] for axis in bands)
    height, width = (array.shape[axis] for axis in image)
    lengths = {one.shape[0] for one in others if len(one.shape) == 1 and _role(one) == SPECTRAL}
    is_contradicted = count not in lengths and bool(lengths & {height, width})
    if is_contradicted or (height != width and count >= min(height, width)):
        raise InputError(
            f"{source} has axes of {' x '.join(map(str, array.shape))}, and nothing says which is "
            "the bands. Name them in order in an attribute of the variable, as in DimensionNames = "
            '"y,x,band".'
        )


def _names(array: ArrayHeader) -> tuple[str, ...]:
    """From an attribute that lists them, as plain HDF5 files have, or else the dimensions' own."""
    for key, value in array.attributes.items():
        if re.fullmatch("(dim(ension)?|axis)_?(names|labels)|dims|axes", key):
            listed = value if isinstance(value, list) else re.findall(r"[^,;:\s]+", str(value))
            if len(listed) == len(array.shape) and all(listed):
                return tuple(map(str, listed))
    return tuple(name.rpartition("/")[2] for name in array.dimensions)


def _coordinate(
    array: ArrayHeader, axis: int, roles: list[str], others: list[ArrayHeader]
) -> ArrayHeader | None:
    """The variable that is named after an axis, or else one along it with one of the `roles`."""
    along = [one for one in others if one.shape == (array.shape[axis],)]
    own = [one for one in along if one.path == array.dimensions[axis]]
    alike = [one for one in along if _axes_along(one, array) == [axis] and _role(one) in roles]
    if SPECTRAL in roles:
        alike = [one for one in alike if is_wavelength(one.name) or " since " in one.text("units")]
    return own[0] if own else alike[0] if len(alike) == 1 else None


def _axes_along(other: ArrayHeader, array: ArrayHeader) -> list[int]:
    """The axes of `array` that `other` may run along: by name or, with none, by length."""
    pairs = list(zip(other.dimensions, other.shape, strict=True))
    return [
        axis
        for axis, (name, size) in enumerate(zip(array.dimensions, array.shape, strict=True))
        if any(size == length and (name == own or not (name and own)) for own, length in pairs)
    ]


def _role(array: ArrayHeader) -> str:
    return stated_role(array) or _named_role(array.name)


def _named_role(name: str, words: dict[str, str] = WORDS) -> str:
    """The first word that has a role decides, as in pixels_per_line."""
    roles = (role for word in _words(name) for role in words if re.fullmatch(words[role], word))
    return next(roles, "")


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
