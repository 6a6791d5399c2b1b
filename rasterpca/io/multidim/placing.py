"""A variable's geotransform and CRS, from its coordinate variables."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from rasterpca.core.strips import Array
from rasterpca.io.multidim.arrays import ArrayFile
from rasterpca.io.multidim.axes import Axes, is_geographic, stated_role

UNEVENNESS = 0.1  # of a pixel: enough for float32 coordinates and Gaussian latitudes
METRES = {"m": 1, "meter": 1, "metre": 1, "km": 1000, "kilometer": 1000, "kilometre": 1000}


@dataclass(frozen=True)
class Place:
    """Where a variable lies, and how to read it so that it does.

    With `by_driver`, GDAL's raster driver has the pixels the right way round. Otherwise they are
    read from the array: last row first, if `is_bottom_up`.
    """

    transform: Affine
    crs: CRS | None
    by_driver: bool = False
    is_bottom_up: bool = False


def place_of(dataset: Any, file: ArrayFile, axes: Axes) -> Place:
    """`dataset` is the variable as GDAL's raster driver shows it."""
    x, y = axes.coordinates[axes.columns], axes.coordinates[axes.rows]
    crs = dataset.crs
    if not (x and y):
        # GDAL takes a netCDF file with no coordinates for bottom-up, which is true of its own.
        is_by_gdal = axes.are_in_gdal_order and "NC_GLOBAL#GDAL" in dataset.tags()
        is_misread = not axes.are_in_gdal_order and any(axes.coordinates)
        return Place(Affine.identity() if is_misread else dataset.transform, crs, is_by_gdal)
    xs, ys = file.values(x).astype(float), file.values(y).astype(float)
    in_degrees = is_geographic(x, y, ys)
    if in_degrees:
        xs = np.unwrap(xs, period=360)
    elif crs and crs.is_projected and (metres := METRES.get(x.text("units").removesuffix("s"))):
        xs, ys = (values * metres / crs.linear_units_factor[1] for values in (xs, ys))
    is_placed = axes.are_in_gdal_order and not dataset.transform.is_identity
    map_crs = crs or (CRS.from_epsg(4326) if in_degrees else None)
    if is_placed and "rad" not in x.text("units") and _is_stale(dataset, file, xs, ys):
        is_placed = False
    if is_placed and stated_role(x) and stated_role(y):
        return Place(dataset.transform, map_crs, by_driver=True)
    if not in_degrees and _are_pixel_numbers(xs) and _are_pixel_numbers(ys):
        stored = _stored_transform(dataset, file) or dataset.transform
        if stored.b or stored.d:  # a rotated grid has no coordinates along its axes
            return Place(stored @ Affine.translation(xs[0] // 1, ys[0] // 1), crs)
        if not crs or max(xs[0], ys[0]) <= 1:
            return Place(Affine.identity(), None)
    is_bottom_up = bool(ys[-1] > ys[0])
    across, down = _edge_and_step(xs), _edge_and_step(ys[::-1] if is_bottom_up else ys)
    if not (across and down):
        return Place(Affine.identity(), None, is_bottom_up=is_bottom_up)
    transform = Affine(across[1], 0, across[0], 0, down[1], down[0])
    return Place(transform, map_crs, is_bottom_up=is_bottom_up)


def _are_pixel_numbers(values: Array) -> bool:
    """Whether these could be the numbers of pixels, or their centres."""
    return values[0] >= 0 and values[0] % 0.5 == 0 and bool((np.diff(values) == 1).all())


def _is_stale(dataset: Any, file: ArrayFile, xs: Array, ys: Array) -> bool:
    """Whether GDAL has taken a GeoTransform attribute that the coordinates contradict.

    Newer GDAL prefers that attribute, and xarray leaves it unchanged when it slices an array.
    """
    stored = _stored_transform(dataset, file)
    if stored is None or stored != dataset.transform or stored.is_degenerate:
        return False
    if stored.b or stored.d:  # a rotated grid has no coordinates along its axes
        return False
    first, last = ~stored @ (xs[0], ys.max()), ~stored @ (xs[-1], ys.min())
    centres = (0.5, 0.5), (len(xs) - 0.5, len(ys) - 0.5)
    return not np.allclose((first, last), centres, rtol=0, atol=UNEVENNESS)


def _stored_transform(dataset: Any, file: ArrayFile) -> Affine | None:
    """The grid mapping's GeoTransform attribute: a tag in netCDF, and an array's own in Zarr."""
    texts = [text for key, text in dataset.tags().items() if key.endswith("#GeoTransform")]
    for text in (*texts, *(header.text("geotransform") for header in file.headers)):
        with suppress(ValueError, TypeError):
            return Affine.from_gdal(*map(float, text.split()))
    return None


def _edge_and_step(centres: Array) -> tuple[float, float] | None:
    """The first pixel's outer edge and the pixel size, if the centres are evenly spaced."""
    step = float(centres[-1] - centres[0]) / max(1, len(centres) - 1)
    misfit = np.abs(centres - np.linspace(centres[0], centres[-1], len(centres))).max()
    return (float(centres[0]) - step / 2, step) if misfit < UNEVENNESS * abs(step) else None
