"""The scale and offset of each band: the product's, the file's, the mission's or the user's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.core.variables import REFLECTANCE, broad_unit
from rasterpca.inputs.notes import Notes
from rasterpca.inputs.products.product import Layer
from rasterpca.inputs.products.sensors import SENSORS
from rasterpca.inputs.qa import QualityLayer
from rasterpca.io.geo.window import nearest_pixels
from rasterpca.io.read.describe import describe
from rasterpca.io.read.matching import flagged
from rasterpca.io.read.patches import patches, valid_values
from rasterpca.io.read.sampling import coarse
from rasterpca.io.read.scaling import MOST_OTHER, MOST_REFLECTANCE, are_counts
from rasterpca.io.read.source import Band
from rasterpca.options import Reading

# Reflectance dips below zero over dark water, but not this far for this many pixels.
IMPOSSIBLE_REFLECTANCE, IMPOSSIBLE_SHARE = -0.03, 0.1
SAMPLE_SIDE, LEAST_CLEAR_PIXELS = 256, 50


def recognized(bands: list[Band], notes: Notes) -> list[Band]:
    """Bands that no product describes, corrected by any sensor that knows their names or tags."""
    for sensor in SENSORS:
        bands = sensor.complete_loose(bands, notes)
    return bands


def calibrated(band: Band, layer: Layer) -> Band:
    """A product's band with its scale and offset, unless it holds floats that have them already."""
    own = band.scale, band.offset
    scale, offset = layer.scaling or (layer.usual_scaling if own == (1, 0) else None) or own
    is_reflectance = broad_unit(layer.unit) == REFLECTANCE
    if (
        "float" in band.dtype
        and (scale, offset) != (1, 0)
        and (is_reflectance or layer.band.is_thermal)
    ):
        sample = patches(band.planes)
        if not valid_values(sample, band.fills).size:
            sample = _whole_scene(band)
        most = MOST_REFLECTANCE if is_reflectance else MOST_OTHER
        if not are_counts(sample, scale, offset, most):
            scaled_fills = (fill * scale + offset for fill in band.fills if fill == 0)
            fills = tuple(dict.fromkeys((*band.fills, *scaled_fills)))
            return replace(band, scale=1.0, offset=0.0, fills=fills)
    return replace(band, scale=scale, offset=offset)


def overridden(band: Band, reading: Reading) -> Band:
    """A band with --scale and --offset, each in place of its own."""
    if reading.scale is None and reading.offset is None:
        return band
    scale = band.scale if reading.scale is None else reading.scale
    offset = band.offset if reading.offset is None else reading.offset
    # Another scale gives another unit. A unit such as "DN with the offset" is dropped either way.
    is_same = math.isclose(scale, band.scale, rel_tol=1e-6)
    keeps_unit = is_same and broad_unit(band.variable.unit)
    return replace(
        band,
        variable=band.variable if keeps_unit else replace(band.variable, unit=None),
        scale=float(scale),
        offset=float(offset),
        is_square_root=band.is_square_root and reading.scale is None,
    )


def is_offset_subtracted(dark_bands: Sequence[Layer], quality: Sequence[QualityLayer]) -> bool:
    """Whether the stated offset would make much of a dark band's clear ground negative."""
    unusable = [
        flagged(coarse(flags.planes[0], layer.band.raster.grid.window, SAMPLE_SIDE), flags)
        for layer in quality
        for flags in layer.unusable
    ]
    for layer in dark_bands:
        band = calibrated(describe(layer.path).bands[(layer.index or 1) - 1], layer)
        if band.offset >= 0:
            continue
        counts = _whole_scene(band)[0]
        clear = valid = counts > 0
        for marks in unusable:
            clear = clear & ~marks[np.ix_(*map(nearest_pixels, marks.shape, counts.shape))]
        values = counts[clear if clear.sum() >= LEAST_CLEAR_PIXELS else valid]
        impossible = values * band.scale + band.offset < IMPOSSIBLE_REFLECTANCE
        if impossible.sum() > IMPOSSIBLE_SHARE * values.size:
            return True
    return False


def _whole_scene(band: Band) -> Array:
    return coarse(band.planes, band.raster.grid.window, SAMPLE_SIDE)
