"""Cubes as the inputs of commands. Each becomes a raster, so that every option applies to it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from rasterpca.core.variables import Variable
from rasterpca.cube.bands import CLOUD, FIT, MODEL_ID, NODATA_GIVEN, Bands
from rasterpca.cube.foreign import Data, Packing, check_bands_come_first
from rasterpca.cube.write import three_dimensional
from rasterpca.inputs.expand import names_in
from rasterpca.inputs.plan import PLAIN, Plan, Purpose, plan_together
from rasterpca.inputs.products.collection import is_stac_object
from rasterpca.io.geo.coordinates import grid_of
from rasterpca.io.geo.grid import Grid
from rasterpca.io.read.arrays import ArrayDataset, GivenRaster
from rasterpca.io.read.source import MODEL_TAG, Exclusion, Flags, Stack
from rasterpca.options import Reading
from rasterpca.options.given import Given

NAME = "<cube>"


def is_cube(value: object) -> bool:
    return isinstance(value, xr.DataArray | xr.Dataset | np.ndarray | da.Array) and not (
        isinstance(value, np.ndarray) and value.dtype.kind in "UO"  # the names of files
    )


def input_names(inputs: Any) -> list[str]:
    """As `names_in`, with a `Given` for each cube."""
    is_one = is_cube(inputs) or is_stac_object(inputs) or isinstance(inputs, str | os.PathLike)
    items = [inputs] if is_one or not isinstance(inputs, Iterable) else inputs
    named = ([Given(NAME, one)] if is_cube(one) else names_in(one) for one in items)
    return [name for names in named for name in names]


def plan_inputs(inputs: Any, reading: Reading, purpose: Purpose = PLAIN) -> Plan:
    """As `plan`, for inputs that may include cubes."""
    return plan_inputs_together([inputs], reading, purpose)[0]


def plan_inputs_together(groups: Sequence[Any], reading: Reading, purpose: Purpose) -> list[Plan]:
    """As `plan_together`, for inputs that may include cubes."""
    named = list(map(input_names, groups))
    given = (one for one in chain(*named) if isinstance(one, Given) and is_cube(one.value))
    cubes = {one: _bands_of(one.value) for one in given}
    rasters: dict[str, str] = {
        one: GivenRaster(NAME, as_dataset(bands, grid_of(bands.labelled)), one.key)
        for one, bands in cubes.items()
    }
    paths = [[rasters.get(name, name) for name in names] for names in named]
    plans = []
    for names, planned in zip(named, plan_together(paths, reading, purpose), strict=True):
        own = (bands for one, bands in cubes.items() if one in names)
        plans.append(replace(planned, stack=reduce(_with_own_settings, own, planned.stack)))
    return plans


def _bands_of(data: Data) -> Bands:
    """A cube as (band, y, x)."""
    check_bands_come_first(data)
    if isinstance(data, np.ndarray | da.Array):
        if isinstance(data, np.ma.MaskedArray):  # xarray keeps no mask
            data = np.ma.filled(data.astype(np.promote_types(data.dtype, np.float32)), np.nan)
        dims = [f"axis_{number}" for number in range(data.ndim - 3)] + ["band", "y", "x"]
        return three_dimensional(xr.DataArray(data, dims=dims[len(dims) - data.ndim :]))
    if isinstance(data, xr.Dataset):
        images = [one for one in data.data_vars.values() if one.ndim >= 2]
        if len(images) != 1:
            stacked = Bands.of(data)
            return three_dimensional(stacked.labelled).with_packings(stacked.packings)
        data = images[0].assign_coords({n: one for n, one in data.items() if not one.ndim})
    if data.ndim == 2 and not {"band", "component"} & set(data.coords):
        data = data.assign_coords(band=str(data.name or "band"))
    return three_dimensional(data)


def as_dataset(bands: Bands, grid: Grid) -> ArrayDataset:
    """(band, y, x) bands as the readers of files take them."""
    pixels, packings, attributes = bands.labelled.variable, bands.packings, bands.labelled.attrs
    is_masked = pixels.chunks and np.ma.isMaskedArray(da.utils.meta_from_array(pixels.data))
    if is_masked or any(packing.wrap for packing in packings):  # a `Band` can express neither
        pixels = xr.Variable(pixels.dims, bands.pixels)
        packings = [Packing((), 1, 0, packing.counts) for packing in packings]
    fields = [
        {
            "variable": variable,
            "fills": packing.fills,
            "scale": packing.scale,
            "offset": packing.offset,
            "valid": packing.valid,
            # The border of a file was looked at when it was opened.
            "declares_fill": bool(packing.fills) or bands.is_from_files,
        }
        for variable, packing in zip(bands.variables, packings, strict=True)
    ]
    source = os.path.basename(str(bands.labelled.encoding.get("source", "")))
    return ArrayDataset(
        xr.Variable(pixels.dims, pixels.data) if pixels.chunks else pixels,
        grid,
        fields,
        tuple(bands.files),
        attributes.get(MODEL_ID, attributes.get(MODEL_TAG)),
        bands.spacings,
        {**attributes, "source": source},
    )


def _with_own_settings(stack: Stack, bands: Bands) -> Stack:
    """The stack with what was decided when the cube was opened: its notes, masks and fill."""
    attributes = bands.labelled.attrs
    notes = attributes.get("notes", ()) if bands.is_from_files else ()
    return replace(
        stack,
        unfitted=(*stack.unfitted, *_marked(bands, FIT, False)),
        clouds=(*stack.clouds, *_marked(bands, CLOUD, True)),
        notes=tuple(dict.fromkeys((*notes, *stack.notes))),
        finds_fill=stack.finds_fill and not attributes.get(NODATA_GIVEN),
    )


def _marked(bands: Bands, name: str, value: bool) -> tuple[Exclusion, ...]:
    """The pixels at which a boolean coordinate has this value, if the cube has it."""
    if name not in bands.labelled.coords:
        return ()
    sizes = {dim: size if dim != bands.dim else 1 for dim, size in bands.labelled.sizes.items()}
    pixels = bands.labelled[name].variable.set_dims(sizes)
    dataset = ArrayDataset(pixels, grid_of(bands.labelled), [{"variable": Variable(name)}])
    (band,) = dataset.bands(GivenRaster(NAME, dataset), None)
    return (Exclusion((Flags((band.planes,), (float(value),)),)),)
