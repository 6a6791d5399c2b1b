"""A band's name, wavelength, unit and quality flag, wherever its format keeps them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from rasterpca.core.variables import ROLES, Variable, in_nanometres
from rasterpca.errors import InputError
from rasterpca.io.gdal import Dataset, inspect
from rasterpca.io.locations import stem_of

PLACEHOLDER = re.compile(r"(Band|Layer)[ _]?\d+", re.IGNORECASE)
UNKNOWN_UNITS = ("", "1", "-", "n/a", "none", "unknown", "unitless", "dimensionless")
UNIT_SPELLINGS = {"k": "K", "kelvin": "K", "reflectance": "reflectance", "meter": "m", "metre": "m"}


@dataclass(frozen=True)
class BandTags:
    variable: Variable
    scale: float
    offset: float
    flagged_bad: bool


def band_tags(dataset: Dataset, path: str) -> Iterator[BandTags]:
    lists = _per_band_lists(dataset, path)
    # ENVI's factor divides. Some HLS granules have their scale only among the file's own tags.
    divisor = _number(dataset.tags(ns="ENVI").get("reflectance_scale_factor")) or 1
    own = dataset.tags() if dataset.driver == "GTiff" else {}
    file_scaling = _number(own.get("scale_factor")) or 1.0, _number(own.get("add_offset")) or 0.0
    columns = zip(
        dataset.descriptions,
        dataset.colorinterp,
        dataset.units,
        zip(dataset.scales, dataset.offsets, strict=True),
        strict=True,
    )
    for index, (description, colour, unit, scaling) in enumerate(columns, 1):
        tags = {key.lower(): value for key, value in dataset.tags(index).items()}
        tags |= {key: values[index - 1] for key, values in lists.items()}
        described = _described_name(dataset, description or "", tags)
        name = described or _made_up_name(dataset, path, index, tags)
        identified = bool(described) and not PLACEHOLDER.fullmatch(described)
        roles = [name.lower()] if identified else [name.lower(), colour.name]
        role = next((word for word in roles if word in ROLES), None)
        wavelength = _nanometres(tags, dataset.tags(index, ns="IMAGERY"))
        scale, offset = file_scaling if scaling == (1, 0) else scaling
        yield BandTags(
            Variable(name, role, wavelength, known_unit(unit), identified),
            (scale or 1.0) / divisor,
            offset / divisor,
            flagged_bad=0 in (_number(tags.get("bbl")), _number(tags.get("good_wavelengths"))),
        )


def known_unit(unit: str | None) -> str | None:
    word = (unit or "").strip()
    return None if word.lower() in UNKNOWN_UNITS else UNIT_SPELLINGS.get(word.lower(), word)


def _described_name(dataset: Dataset, text: str, tags: dict[str, str]) -> str:
    if dataset.driver == "ENVI" and "wavelength" in tags:
        text = re.sub(rf" \({re.escape(tags['wavelength'])}[^()]*\)$", "", text)  # GDAL adds it
    return "" if dataset.count == 1 and PLACEHOLDER.fullmatch(text) else text.strip()


def _made_up_name(dataset: Dataset, path: str, index: int, tags: dict[str, str]) -> str:
    stem = tags.get("netcdf_varname") or stem_of(path)
    steps = [value for key, value in tags.items() if key.startswith("netcdf_dim_")]
    return stem if dataset.count == 1 else "_".join([stem, *(steps or [str(index)])])


def _nanometres(tags: dict[str, str], imagery: dict[str, str]) -> float | None:
    unit = tags.get("wavelength_units", "").lower()
    value = _number(tags.get("wavelength"))
    if value is None:
        value, unit = _number(imagery.get("CENTRAL_WAVELENGTH_UM")), "um"
    if not value or not re.fullmatch(r"(micro|nano).*|[uµμn]m|unknown|", unit):
        return None
    return in_nanometres(value)


def _per_band_lists(dataset: Dataset, path: str) -> dict[str, list[str]]:
    """Values that the format keeps in one list for all bands: ENVI's header, EMIT's variables."""
    header = dataset.tags(ns="ENVI")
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
    return value if abs(value) < float("inf") else None
