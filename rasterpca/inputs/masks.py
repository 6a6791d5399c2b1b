"""--mask and --fit-mask, and the clouds that a QA layer marks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import xarray as xr
from affine import Affine

from rasterpca.core.strips import Array
from rasterpca.core.variables import Variable
from rasterpca.errors import InputError
from rasterpca.inputs.grids import check_comparable
from rasterpca.inputs.notes import Notes
from rasterpca.inputs.products.quality import DECODED_LAYERS, ends_in
from rasterpca.inputs.qa import QualityLayer, kind_of
from rasterpca.io.geo.coordinates import grid_of, spatial_dims
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.projection import footprint, shared_box
from rasterpca.io.geo.shapes import Shapes, is_vector, read_shapes
from rasterpca.io.geo.window import Window
from rasterpca.io.locations import shown, stem_of
from rasterpca.io.read.arrays import ArrayDataset, GivenRaster
from rasterpca.io.read.describe import describe
from rasterpca.io.read.matching import flagged
from rasterpca.io.read.patches import patches, valid_values
from rasterpca.io.read.resample import placement
from rasterpca.io.read.sampling import COARSE_SIDE, coarse
from rasterpca.io.read.source import Band, Exclusion, Flags
from rasterpca.options import Clouds
from rasterpca.options.given import Given

LEAST_CLEAR_SHARE = 0.01


@dataclass(frozen=True)
class UserMask:
    """A mask that the user gave.

    `keeps` is what a note calls the pixels that it keeps, and `share` is roughly their share of
    the grid. Both describe the mask as it is stored, before any inversion.
    """

    exclusion: Exclusion
    keeps: str
    share: float
    touches_grid: bool


def user_mask(path: str, inverted: bool, band: Band, grid: Grid) -> UserMask:
    """Open a mask. `band` is any band of the input, to check that the two can be aligned."""
    if isinstance(path, Given) and not is_vector(path):
        path = _as_raster(path, grid)
    if is_vector(path):
        if grid.is_placed_by_points:
            raise InputError(
                f"{band} is {grid}, so {shown(path)} has no place on it. Use a raster."
            )
        shapes = read_shapes(path, grid)
        share = _share_inside(shapes, path, grid)
        return UserMask(Exclusion((shapes,), inverted), shapes.words, share, bool(shapes.polygons))
    mask = describe(path).bands[0]
    check_comparable(band.raster, mask.raster)
    flags, keeps = _left_out_by(mask)
    window = placement(mask.raster.grid, grid, "nearest").source_window(grid.window)
    share = 0.0
    if window.area:
        left_out = np.any(_sampled(flags, window, mask.raster.count == 1), axis=0)
        share = (1 - left_out.mean()) * _share_covered(mask.raster.grid, grid)
    return UserMask(Exclusion((*flags, *mask.masks), inverted), keeps, share, window.area > 0)


def with_quality(
    bands: list[Band],
    layer: QualityLayer,
    clouds: Clouds,
    grid: Grid,
    notes: Notes,
    believes_clouds: bool,
) -> tuple[list[Band], Exclusion | None]:
    """The bands masked by a QA layer, and its clouds if only the fit avoids them.

    A layer that calls nearly all pixels cloud is not believed, unless `believes_clouds`.
    """
    covered = next(filter(layer.covers, bands), None)
    if covered is None or layer.kind.cloud is None:
        return bands, None
    check_comparable(covered.raster, layer.band.raster)
    cloud = layer.flags(layer.kind.cloud)
    if clouds != "fit":
        cloudy = _cloudy_share(layer, cloud, grid)
        if 1 - cloudy < LEAST_CLEAR_SHARE and not believes_clouds:
            notes.append(
                f"{layer} leaves under 1% of the pixels clear, so all are used, clouds too."
            )
            clouds = "fit"
        else:
            fate = "masked" if clouds == "mask" else "left out of the fit"
            notes.append(f"Cloud and shadow are {fate}: about {cloudy:.0%} of pixels, by {layer}.")
    masks = layer.unusable if clouds == "mask" else (layer.fill,)
    masked = [replace(one, masks=one.masks + masks) if layer.covers(one) else one for one in bands]
    return masked, Exclusion((cloud,)) if clouds == "score" else None


def _as_raster(given: Given, grid: Grid) -> GivenRaster:
    """An array with no CRS is in the input's, and one with no coordinates is on its very pixels."""
    array = given.value
    if not isinstance(array, xr.DataArray):
        array = xr.DataArray(np.ma.filled(array, 0) if np.ma.isMaskedArray(array) else array)
    spatial = spatial_dims(array)
    array = array.squeeze(
        [dim for dim in array.dims if dim not in spatial and array.sizes[dim] == 1]
    )
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise InputError(
            f"A mask is a (y, x) array of booleans or numbers, and {given} is {array.dtype} with "
            f"{dict(array.sizes)}. Select one layer, or combine them with .all()."
        )
    array = array.transpose(*spatial)
    if set(spatial) <= set(array.coords):
        own = grid_of(array)
        own = own if own.crs else replace(own, crs=grid.crs)
    elif array.shape == grid.shape:
        own = grid
    else:
        raise InputError(
            f"{given} has the shape {array.shape} and no coordinates, and the input is {grid}. "
            "Give it x and y coordinates."
        )
    # Booleans inherit the attributes of the bands that were compared.
    stated = (array.attrs.get(key) for key in ("_FillValue", "nodata") if array.dtype != bool)
    fills = tuple(float(fill) for fill in stated if fill is not None and np.isfinite(fill))
    pixels = array.variable.set_dims(("layer", *spatial))
    dataset = ArrayDataset(pixels, own, [{"variable": Variable("values"), "fills": fills}])
    return GivenRaster(given, dataset)


def _left_out_by(mask: Band) -> tuple[tuple[Flags, ...], str]:
    if kind := kind_of(mask):
        return QualityLayer(mask, kind).unusable, kind.keeps
    if ends_in(stem_of(mask.raster.path), DECODED_LAYERS):
        sample = patches(mask.planes)
        odd = valid_values(sample, (0, 1, *mask.fills))
        if odd.size:
            raise InputError(
                f"{mask.raster} is named as a QA layer, but its values ({sample.min():g} to "
                f"{odd.max():g}) fit no known codes. Give a mask of 0 and 1."
            )
    return (Flags((mask.planes,), (0, np.nan, *mask.fills)),), "non-zero pixels"


def _cloudy_share(layer: QualityLayer, cloud: Flags, grid: Grid) -> float:
    """The share of the valid pixels that is cloud or shadow."""
    raster = layer.band.raster
    window = placement(raster.grid, grid, "nearest").source_window(grid.window)

    def share(evenly: bool) -> float:
        where = window if window.area else raster.grid.window
        is_fill, is_cloud = _sampled((layer.fill, cloud), where, evenly)
        return float(is_cloud[~is_fill].sum() / max(1, (~is_fill).sum()))

    cloudy = share(evenly=raster.count == 1)
    # Patches can miss a few clear areas, and this figure decides whether clouds are masked.
    return share(evenly=True) if raster.count > 1 and 1 - cloudy < LEAST_CLEAR_SHARE else cloudy


def _sampled(flag_sets: Sequence[Flags], window: Window, evenly: bool) -> list[Array]:
    """What each of the flags marks in one sample of a window.

    An even sample can decode every block, which in a file of many bands is a pass over the scene.
    """
    sample = coarse if evenly else patches
    stored = {planes: sample(planes, window) for planes in {one.planes[0] for one in flag_sets}}
    return [flagged(stored[flags.planes[0]], flags) for flags in flag_sets]


def _share_inside(shapes: Shapes, path: str, grid: Grid) -> float:
    step = ceil(max(grid.shape) / COARSE_SIDE)
    if step > 1 and shapes.polygons:
        height, width = (ceil(side / step) for side in grid.shape)
        grid = grid.through(Affine.scale(grid.width / width, grid.height / height), height, width)
        shapes = read_shapes(path, grid)
    return 1 - float(shapes.outside(grid.window).mean()) if shapes.polygons else 0.0


def _share_covered(mask: Grid, grid: Grid) -> float:
    box = footprint(mask, grid)
    top, left, bottom, right = (box and shared_box([box, grid.window])) or (0, 0, 0, 0)
    return (bottom - top) * (right - left) / grid.window.area
