"""A variable's geotransform and CRS, from its coordinate variables."""

from __future__ import annotations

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
    # GDAL stores rows bottom-up, with or without coordinates, and assumes so of all netCDF files.
    is_by_gdal = axes.are_in_gdal_order and "NC_GLOBAL#GDAL" in dataset.tags()
    if not (x and y):
        transform = Affine.identity() if x or y else dataset.transform
        return Place(dataset.transform if is_by_gdal else transform, crs, is_by_gdal)
    xs, ys = file.values(x).astype(float), file.values(y).astype(float)
    in_degrees = is_geographic(x, y) and np.abs(ys).max() <= 90.001
    if in_degrees:
        xs = np.unwrap(xs, period=360)
    elif crs and crs.is_projected and (metres := METRES.get(x.text("units").removesuffix("s"))):
        xs, ys = (values * metres / crs.linear_units_factor[1] for values in (xs, ys))
    is_placed = axes.are_in_gdal_order and not dataset.transform.is_identity
    degrees = crs or (CRS.from_epsg(4326) if in_degrees else None)
    if is_placed and (is_by_gdal or (stated_role(x) and stated_role(y))):
        return Place(dataset.transform, degrees, by_driver=True)
    if not in_degrees and _are_indexes(xs) and _are_indexes(ys):
        is_rotated = dataset.transform.b or dataset.transform.d
        transform = dataset.transform if is_rotated or is_by_gdal else Affine.identity()
        return Place(transform, crs, is_by_gdal)
    is_bottom_up = bool(ys[-1] > ys[0])
    across, down = _edge_and_step(xs), _edge_and_step(ys[::-1] if is_bottom_up else ys)
    if not (across and down):
        return Place(Affine.identity(), None, is_bottom_up=is_bottom_up)
    transform = Affine(across[1], 0, across[0], 0, down[1], down[0])
    return Place(transform, degrees, is_bottom_up=is_bottom_up)


def _are_indexes(values: Array) -> bool:
    """Whether these only number the pixels, or their centres."""
    return values[0] in (0, 0.5, 1) and bool((np.diff(values) == 1).all())


def _edge_and_step(centres: Array) -> tuple[float, float] | None:
    """The first pixel's outer edge and the pixel size, if the centres are evenly spaced."""
    step = float(centres[-1] - centres[0]) / max(1, len(centres) - 1)
    misfit = np.abs(centres - np.linspace(centres[0], centres[-1], len(centres))).max()
    return (float(centres[0]) - step / 2, step) if misfit < UNEVENNESS * abs(step) else None
