"""Treats another library's cube as its files would be: with its sensor's scale and its QA masks."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr

from rasterpca.core.blanking import blank
from rasterpca.core.strips import Array
from rasterpca.cube.bands import Bands
from rasterpca.cube.foreign import Data
from rasterpca.cube.given import NAME, as_dataset
from rasterpca.inputs.products.quality import ancillary_among, kinds_named, quality_kind, unusable
from rasterpca.inputs.units import recognized
from rasterpca.io.geo.coordinates import spatial_dims
from rasterpca.io.geo.grid import Grid
from rasterpca.io.read.arrays import GivenRaster

# The QA layers of a cube: for each one's position among the bands, its name and its nodata values.
Layers = dict[int, tuple[str, tuple[float, ...]]]


def measurements_of(data: Data, dim: Hashable | None, fills: tuple[float, ...] | None) -> Bands:
    """The bands to analyse, with NaN wherever a QA layer among them marks fill, cloud or shadow."""
    bands = Bands.of(data, dim, fills)
    if bands.is_from_files:
        return bands
    bands = _with_sensor_scales(bands)
    names = [variable.name for variable in bands.variables]
    if not (others := ancillary_among(names)):
        return bands
    kept = [number for number, name in enumerate(names) if name not in others]
    # Only in a Dataset does a QA layer have a nodata value of its own, which can tell its kind.
    has_own_fills = isinstance(data, xr.Dataset) and fills is None
    layers = {
        number: (name, bands.packings[number].fills if has_own_fills else ())
        for number, name in enumerate(names)
        if name in others and kinds_named(name)
    }
    # QA codes are read as they are, whatever scale and fill the cube declares.
    codes = Bands.of(bands.labelled.drop_attrs(), bands.dim, ()).pixels.rechunk(bands.pixels.chunks)
    pixels = da.map_blocks(
        partial(_masked, kept, layers, bands.dtype),
        bands.pixels,
        codes,
        chunks=((len(kept),), *bands.pixels.chunks[1:]),
        meta=np.empty((0,) * codes.ndim, bands.dtype),
    )
    packings = [bands.packings[number] for number in kept]
    return replace(bands, pixels=pixels, labelled=bands.labelled[kept], packings=packings)


def _with_sensor_scales(bands: Bands) -> Bands:
    """Correct the scales that a sensor means otherwise than CF does, as is done for loose files."""
    dims = bands.dim, *spatial_dims(bands.labelled)
    if len(set(dims)) < 3:
        return bands
    first = {dim: 0 for dim in bands.labelled.dims if dim not in dims}
    image = replace(bands, labelled=bands.labelled.isel(first).transpose(*dims))
    _, height, width = image.labelled.shape
    dataset = as_dataset(image.with_packings(bands.packings), Grid(height, width))
    stated = dataset.bands(GivenRaster(NAME, dataset), None)
    packings = [
        packing
        if new.scale == old.scale
        else replace(
            packing,
            scale=new.scale,
            offset=new.offset,
            counts=False,
            is_square_root=new.is_square_root,
        )
        for packing, old, new in zip(bands.packings, stated, recognized(stated, []), strict=True)
    ]
    return bands if packings == bands.packings else bands.with_packings(packings)


def _masked(kept: list[int], layers: Layers, dtype: str, block: Array, codes: Array) -> Array:
    values = block[kept].astype(dtype, copy=False)
    for number, (name, fills) in layers.items():
        # A few columns usually show the kind, but not if they hold only fill.
        kind = quality_kind(name, codes[number, ..., ::7], fills)
        if (kind := kind or quality_kind(name, codes[number], fills)) and kind.cloud:
            blank(values, unusable(kind, codes[number]))
    return values
