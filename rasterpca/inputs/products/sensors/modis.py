"""MODIS and VIIRS layers that were converted from HDF, as loose files."""

from __future__ import annotations

import re
from dataclasses import replace

from rasterpca.inputs.notes import Notes, files_of
from rasterpca.inputs.products.sensor import Sensor
from rasterpca.io.gdal import inspect
from rasterpca.io.locations import shown
from rasterpca.io.read.source import Band

DIVISORS = (10, 100, 1000, 10_000)
# A product's name, or an attribute of its HDF file.
ORIGIN = r"(?<![a-z])(M[OYC]D|VNP|VJ1)\d\d|MODIS|calibrated_nt|scale_factor_err"
# These are at most about 1, so a large factor cannot be meant to multiply.
RATIO = r"(?<![a-z])(ndvi|evi2?|reflectance|sur_refl|albedo)(?![a-z])"


def _complete_loose(bands: list[Band], notes: Notes) -> list[Band]:
    """In the vegetation indices and some reflectances, value = (DN - offset) / scale_factor."""
    suspects = {band.raster.path: band for band in bands if band.scale in DIVISORS}
    paths = {path for path, band in suspects.items() if _divides(band)}
    divided = {
        position: replace(band, scale=1 / band.scale, offset=-band.offset / band.scale)
        for position, band in enumerate(bands)
        if band.raster.path in paths and band.scale in DIVISORS
    }
    if divided:
        notes.append(f"The scale factor of {files_of(divided.values())} divides, as in MODIS.")
    return [divided.get(position, band) for position, band in enumerate(bands)]


def _divides(band: Band) -> bool:
    tags = inspect(band.raster.path, lambda dataset: dataset.tags() | dataset.tags(band.index))
    name = re.split(r"[/\\]", shown(band.raster.path))[-1]
    text = f"{name} {band.name} {band.variable.unit} {tags}"
    is_ratio = band.scale > 10 and re.search(RATIO, text, re.IGNORECASE)
    # A valid range that ends near the factor is that of a ratio too.
    ends = re.findall(r"-?\d+\.?\d*", tags.get("valid_range", ""))
    is_bounded = band.scale == DIVISORS[-1] and ends and 1 <= float(ends[-1]) / band.scale <= 2
    return bool(re.search(ORIGIN, text, re.IGNORECASE) or is_ratio or is_bounded)


SENSOR = Sensor(
    name="MODIS",
    ancillary=(
        r"VI_Quality|pixel_reliability|(Summary|Detailed|State)QA|composite_day_of_the_year|"
        r"QC_(Day|Night|\d+m)|Fpar(Lai|Extra)_QC|state_(1km|\d+m)|sur_refl_day_of_year|"
        r"DayOfYear|(Day|Night)_view_(time|angle?)"
    ),
    complete_loose=_complete_loose,
)
