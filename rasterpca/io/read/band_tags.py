"""A band's name, wavelength, unit and quality flag, wherever its format keeps them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rasterpca.core.variables import (
    REFLECTANCE,
    ROLES,
    SURFACE,
    TOP_OF_ATMOSPHERE,
    Variable,
    in_nanometres,
)
from rasterpca.errors import InputError
from rasterpca.io.gdal import Dataset, inspect
from rasterpca.io.locations import is_local, stem_of
from rasterpca.io.read.patches import read_patches
from rasterpca.io.read.scaling import MOST_OTHER, MOST_REFLECTANCE, Scaling, are_counts
from rasterpca.io.read.source import ORIGIN_TAG
from rasterpca.io.read.valid_range import (
    ANY_NUMBER,
    VALID_RANGE_NAMES,
    Range,
    numbers_in,
    valid_range,
)

PLACEHOLDER = re.compile(r"(Band|Layer)[ _]?\d+", re.IGNORECASE)
UNKNOWN_UNITS = ("", "1", "-", "n/a", "none", "unknown", "unitless", "dimensionless")
UNIT_SPELLINGS = {
    **dict.fromkeys(("k", "kelvin"), "K"),
    **dict.fromkeys(("meter", "metre"), "m"),
    **dict.fromkeys((SURFACE, "boa reflectance"), SURFACE),
    **dict.fromkeys((TOP_OF_ATMOSPHERE, "toa reflectance"), TOP_OF_ATMOSPHERE),
    REFLECTANCE: REFLECTANCE,
}
ENVI_FIELD = re.compile(r"^[ \t]*([^=;\n]+?)\s*=[ \t]*(\{[^}]*\}|.*)", re.MULTILINE)

NODATA_TAGS = (*VALID_RANGE_NAMES, "missing_value")
FEW_LEVELS = 16  # a sample with fewer distinct values may hold nothing but fill codes


@dataclass(frozen=True)
class BandTags:
    """What a file says of one band, apart from its type, nodata value and mask."""

    variable: Variable
    scale: float
    offset: float
    flagged_bad: bool
    missing_values: tuple[float, ...]
    valid: Range


def band_tags(dataset: Dataset, path: str) -> Iterator[BandTags]:
    windows_header = _windows_header(dataset)
    fields = windows_header or dataset.tags(ns="ENVI")
    header = {"_".join(key.lower().split()): text.strip() for key, text in fields.items()}
    lists = _per_band_lists(dataset, path, header)
    if windows_header:  # whose text rasterio cannot decode
        names = [name.strip() for name in header.get("band_names", "").strip("{}").split(",")]
        descriptions = (names + [""] * dataset.count)[: dataset.count]
    else:
        descriptions = dataset.descriptions
    columns = zip(
        descriptions, dataset.colorinterp, dataset.units, _scalings(dataset, header), strict=True
    )
    # A GeoTIFF that was converted from HDF or netCDF has its variable's attributes as its own.
    shared = {
        key.lower(): text for key, text in dataset.tags().items() if dataset.driver == "GTiff"
    }
    ranges: dict[tuple[Range, float, float], Range] = {}
    for index, (description, colour, unit, (scale, offset)) in enumerate(columns, 1):
        tags = {key.lower(): value for key, value in dataset.tags(index).items()}
        tags |= {key: values[index - 1] for key, values in lists.items()}
        described = _described_name(dataset, description or "", tags)
        name = described or _made_up_name(dataset, path, index, tags)
        identified = bool(described) and not PLACEHOLDER.fullmatch(described)
        roles = [name.lower()] if identified else [name.lower(), colour.name]
        role = next((word for word in roles if word in ROLES), None)
        wavelength = _nanometres(tags, dataset.tags(index, ns="IMAGERY"))
        stated = {name: numbers_in(tags.get(name) or shared.get(name, "")) for name in NODATA_TAGS}
        key = valid_range(stated.__getitem__), scale, offset
        if key not in ranges:
            ranges[key] = _stored_range(dataset, index, *key)
        yield BandTags(
            Variable(name, role, wavelength, known_unit(unit), identified),
            scale,
            offset,
            flagged_bad=0 in (_number(tags.get("bbl")), _number(tags.get("good_wavelengths"))),
            missing_values=tuple(stated["missing_value"]),
            valid=ranges[key],
        )


def known_unit(unit: str | None) -> str | None:
    word = (unit or "").strip()
    return None if word.lower() in UNKNOWN_UNITS else UNIT_SPELLINGS.get(word.lower(), word)


def _stored_range(dataset: Dataset, index: int, valid: Range, scale: float, offset: float) -> Range:
    """A valid range, as stored numbers.

    Tags give it in those or in physical values, and it may be left over from before a conversion.
    So it counts only in the reading under which it holds most of a sample's distinct values.
    """
    if valid == ANY_NUMBER:
        return valid
    sample = read_patches(dataset, [index])
    levels = np.unique(sample[np.isfinite(sample)])
    low, high = sorted((end - offset) / scale for end in valid)
    for candidate in (valid, (low - 1e-6 * abs(low), high + 1e-6 * abs(high))):
        inside = (levels >= candidate[0]) & (levels <= candidate[1])
        if levels.size < FEW_LEVELS or inside.mean() > 0.5:
            return candidate
    return ANY_NUMBER


def _windows_header(dataset: Dataset) -> dict[str, str]:
    """The fields of an ENVI header that is in Windows' code page; none if it is UTF-8."""
    files = dataset.files if dataset.driver == "ENVI" else ()
    path = next((one for one in files if one.lower().endswith(".hdr") and is_local(one)), None)
    data = Path(path).read_bytes() if path else b""
    with suppress(UnicodeDecodeError):
        data.decode()
        return {}
    return dict(ENVI_FIELD.findall(data.decode("cp1252", "replace")))


def _scalings(dataset: Dataset, header: dict[str, str]) -> list[Scaling]:
    """Each band's scale and offset, unless the file holds floats that have them already."""
    own = dataset.tags() if dataset.driver == "GTiff" else {}
    # Some GeoTIFFs have their scale only among the file's own tags. ENVI's factor divides.
    of_file = _number(own.get("scale_factor")) or 1.0, _number(own.get("add_offset")) or 0.0
    divisor = _number(header.get("reflectance_scale_factor")) or 1
    stated = list(zip(dataset.scales, dataset.offsets, strict=True))
    scalings = []
    for scaling in stated:
        scale, offset = of_file if scaling == (1, 0) else scaling
        by = 1 if abs(scale * divisor - 1) < 1e-6 else divisor  # a gain can restate the factor
        scalings.append(((scale or 1.0) / by, offset / by))
    # `gdal_translate -unscale` clears a band's own scale and keeps those tags. Other programs keep
    # a band's own, which is doubted only where it is one of reflectance.
    doubted = [
        number
        for number, (scaling, dtype) in enumerate(zip(scalings, dataset.dtypes, strict=True))
        if "float" in dtype and scaling != (1, 0) and ORIGIN_TAG not in own
        if stated[number] == (1, 0) or _is_of_reflectance(scaling)
    ]
    if doubted:
        some = sorted({doubted[0], doubted[len(doubted) // 2], doubted[-1]})
        sample, scaling = read_patches(dataset, [n + 1 for n in some]), scalings[doubted[0]]
        most = MOST_REFLECTANCE if divisor != 1 or _is_of_reflectance(scaling) else MOST_OTHER
        if not are_counts(sample, *scaling, most):
            return [(1.0, 0.0) if n in doubted else one for n, one in enumerate(scalings)]
    return scalings


def _is_of_reflectance(scaling: Scaling) -> bool:
    return 1e-5 < scaling[0] < 1.01e-4 and abs(scaling[1]) < 1


def _described_name(dataset: Dataset, text: str, tags: dict[str, str]) -> str:
    if dataset.driver == "ENVI" and "wavelength" in tags:
        text = re.sub(rf" \({re.escape(tags['wavelength'])}[^()]*\)$", "", text)  # GDAL adds it
    return "" if dataset.count == 1 and PLACEHOLDER.fullmatch(text) else text.strip()


def _made_up_name(dataset: Dataset, path: str, index: int, tags: dict[str, str]) -> str:
    stem = tags.get("netcdf_varname") or stem_of(path)
    steps = [value for key, value in tags.items() if key.startswith("netcdf_dim_")]
    return stem if dataset.count == 1 else "_".join([stem, *(steps or [str(index)])])


def _nanometres(tags: dict[str, str], imagery: dict[str, str]) -> float | None:
    unit = tags.get("wavelength_units", "").strip().lower()
    value = _number(tags.get("wavelength"))
    if value is None:
        value, unit = _number(imagery.get("CENTRAL_WAVELENGTH_UM")), "um"
    if not value or not re.fullmatch(r"(micro|nano).*|[uµμn]m|unknown|", unit):
        return None
    return in_nanometres(value)


def _per_band_lists(dataset: Dataset, path: str, header: dict[str, str]) -> dict[str, list[str]]:
    """Values that the format keeps in one list for all bands: ENVI's header, EMIT's variables."""
    flags = ("bbl", "good_wavelengths")
    lists = {key: header[key].strip("{ },").split(",") for key in flags if key in header}
    if dataset.driver == "netCDF" and "NETCDF_DIM_bands" in dataset.tags(1):
        group = f'NETCDF:"{dataset.files[0]}":/sensor_band_parameters'
        for key, name in (("wavelength", "wavelengths"), ("good_wavelengths", "good_wavelengths")):
            with suppress(InputError):
                lists[key] = inspect(f"{group}/{name}", lambda one: list(map(str, one.read().flat)))
    for key, values in lists.items():
        if len(values) != dataset.count:
            raise InputError(
                f"{stem_of(path)} has {dataset.count} bands and {len(values)} values of {key}. "
                "Repair its header."
            )
    return lists


def _number(text: str | None) -> float | None:
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if np.isfinite(value) else None
