"""--mask and --fit-mask, and a product's clouds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rasterpca.errors import InputError
from rasterpca.inputs.grids import check_comparable
from rasterpca.inputs.notes import Notes
from rasterpca.inputs.products.codes import Code
from rasterpca.inputs.products.product import Product
from rasterpca.inputs.products.quality import is_layer, quality_kind
from rasterpca.inputs.products.sensors import SENSORS
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.shapes import is_vector, read_shapes
from rasterpca.io.locations import shown
from rasterpca.io.read.describe import describe
from rasterpca.io.read.matching import flagged
from rasterpca.io.read.resample import placement
from rasterpca.io.read.sampling import coarse
from rasterpca.io.read.source import Band, Exclusion, Flags
from rasterpca.options import Clouds

LEAST_CLEAR_SHARE = 0.01


def user_mask(path: str, inverted: bool, band: Band, grid: Grid) -> tuple[Exclusion, str, bool]:
    """What a mask leaves out, words for what it keeps, and whether it touches the grid.

    `band` is any band of the input, for checking that both are georeferenced alike.
    """
    if is_vector(path):
        if not grid.is_on_map and (grid.gcps or grid.rpcs):
            raise InputError(
                f"{band} is {grid}, so {shown(path)} has no place on it. Use a raster."
            )
        shapes = read_shapes(path, grid)
        exclusion, touches, kept = Exclusion((shapes,), inverted), bool(shapes.polygons), "polygons"
    else:
        mask = describe(path).bands[0]
        check_comparable(band.raster, mask.raster)
        flags, kept = _left_out_by(mask)
        exclusion = Exclusion((flags, *mask.masks), inverted)
        touches = placement(mask.raster.grid, grid, "nearest").source_window(grid.window).area > 0
    return exclusion, kept, touches


def _left_out_by(mask: Band) -> tuple[Flags, str]:
    path = mask.raster.path
    if kind := quality_kind(path):
        return _flags(mask, kind.fill | kind.cloud), "clear pixels"
    for sensor in SENSORS:
        for name, code, kept in sensor.mask_only:
            if is_layer(path, name):
                return _flags(mask, code), kept
        for name, reason in sensor.undecoded:
            if is_layer(path, name):
                raise InputError(f"{shown(path)} is {reason}")
    return _flags(mask, Code((0, np.nan, *mask.fills))), "non-zero pixels"


def with_quality(
    bands: list[Band], product: Product, clouds: Clouds, grid: Grid, notes: Notes, may_be_all: bool
) -> tuple[list[Band], Exclusion | None]:
    """A product's bands masked by its QA layer, and its clouds if only the fit avoids them.

    A layer that calls nearly all pixels cloud is not believed, unless they `may_be_all`.
    """
    if product.quality is None:
        return bands, None
    path, kind = product.quality
    layer = describe(path).bands[0]
    check_comparable(bands[0].raster, layer.raster)
    source = f"{kind.name} of {product.date}" if product.date else kind.name
    if clouds != "fit":
        window = placement(layer.raster.grid, grid, "nearest").source_window(grid.window)
        sample = coarse(layer.planes, window if window.area else layer.raster.grid.window)
        valid = ~flagged(sample, _flags(layer, kind.fill))
        cloudy = flagged(sample, _flags(layer, kind.cloud))[valid].sum() / max(1, valid.sum())
        if 1 - cloudy < LEAST_CLEAR_SHARE and not may_be_all:
            notes.append(
                f"{source} leaves under 1% of the pixels clear, so all are used, clouds too."
            )
            clouds = "fit"
        else:
            fate = "masked" if clouds == "mask" else "left out of the fit"
            notes.append(f"Cloud and shadow are {fate}: about {cloudy:.0%} of pixels, by {source}.")
    mask = _flags(layer, kind.fill | kind.cloud if clouds == "mask" else kind.fill)
    unfitted = Exclusion((_flags(layer, kind.cloud),)) if clouds == "score" else None
    return [replace(band, masks=(*band.masks, mask)) for band in bands], unfitted


def _flags(layer: Band, code: Code) -> Flags:
    return Flags((layer.planes,), code.values, code.bits)
