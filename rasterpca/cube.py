"""The cube: bands as a lazy (band, y, x) DataArray. Nothing after it knows about formats."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from rasterpca.arrays import band_coordinates
from rasterpca.chunked import lazy_array
from rasterpca.inputs.plan import Inputs, plan
from rasterpca.io.coordinates import coordinates_of
from rasterpca.io.reader import Reader
from rasterpca.io.scratch import Scratch
from rasterpca.io.source import Stack
from rasterpca.io.tiling import chunk_shape
from rasterpca.options import Reading, Resources, grouped
from rasterpca.scheduling import Budget

# A chunk in flight, with its stored pixels and two results, takes this many times its own size.
CHUNK_FOOTPRINT = 3


def open_bands(inputs: Inputs, **options: Any) -> xr.DataArray:
    """Stack rasters, in the order given, into a lazy (band, y, x) cube.

    Values are physical, and invalid pixels are NaN. `options` are those of
    `rasterpca.options.Reading`, and `memory`, which bounds the cache of decoded blocks.
    Each decision about the input is a line in ``attrs["notes"]``. `close()` frees the files.
    """
    reading, resources = grouped(options, Reading, Resources)
    return cube_of(plan(inputs, reading), resources)


def cube_of(stack: Stack, resources: Resources, scratch: Scratch | None = None) -> xr.DataArray:
    grid, count = stack.grid, len(stack.bands)
    pixel_bytes = count * np.dtype(stack.dtype).itemsize
    chunk = chunk_shape((grid.height, grid.width), stack.bands[0].raster.block, pixel_bytes)
    spare = Budget.of(resources).spare_bytes(CHUNK_FOOTPRINT * pixel_bytes * chunk[0] * chunk[1])
    reader = Reader(stack, chunk, spare, scratch)
    cube = xr.DataArray(
        lazy_array(reader, (count, grid.height, grid.width), (count, *chunk), stack.dtype),
        dims=("band", "y", "x"),
        coords={
            **band_coordinates("band", stack.variables),
            "source": ("band", [str(band) for band in stack.bands]),
            "stored_dtype": ("band", [band.dtype for band in stack.bands]),
            "stored_scale": ("band", [band.scale for band in stack.bands]),
            "stored_offset": ("band", [band.offset for band in stack.bands]),
            "stored_fill": ("band", [(*band.fills, np.nan)[0] for band in stack.bands]),
            **coordinates_of(grid),
        },
        attrs={
            "notes": list(stack.notes),
            "files": stack.files,
        },
    )
    cube.name = "bands"
    cube.set_close(reader.store.close)
    return cube
