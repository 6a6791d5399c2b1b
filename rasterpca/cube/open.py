"""The cube: bands as a lazy (band, y, x) DataArray. Nothing after it knows about formats."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import xarray as xr

from rasterpca.core.spacing import Spacing
from rasterpca.core.strips import Array
from rasterpca.cube.bands import (
    CLOUD,
    COUNTS,
    FIT,
    MODEL_ID,
    NODATA_GIVEN,
    ORIGIN,
    RESAMPLING,
    STORED_RESOLUTION,
    band_labels,
)
from rasterpca.engine.budget import Budget
from rasterpca.engine.chunks import Region, lazy_array
from rasterpca.inputs.empty import without_empty_bands
from rasterpca.inputs.plan import plan
from rasterpca.inputs.sampled_fill import with_sampled_fill
from rasterpca.io.geo.coordinates import GRID_MAPPING, coordinates_of
from rasterpca.io.geo.window import Window
from rasterpca.io.locations import is_url
from rasterpca.io.read.arrays import GivenRaster
from rasterpca.io.read.reader import Reader, chunk_for
from rasterpca.io.read.scratch import Scratch
from rasterpca.io.read.source import Stack
from rasterpca.options import INPUTS, MEMORY, Inputs, Reading, Resources
from rasterpca.options.declaration import takes

# A chunk in flight, with its stored pixels and two results, takes this many times its own size.
CHUNK_FOOTPRINT = 3


@dataclass(eq=False)
class OpenOptions(Reading):
    inputs: Annotated[Inputs, INPUTS]
    _: KW_ONLY
    memory: Annotated[int | str | None, MEMORY] = None


@takes(OpenOptions)
def open_bands(options: OpenOptions) -> xr.DataArray:
    """Stack rasters or products into a lazy cube.

    Returns
    -------
    A (band, y, x) DataArray of physical values, with NaN for nodata. Each decision about the
    input is a line in ``attrs["notes"]``. `close()` lets go of the files.

    Examples
    --------
    >>> open_bands("data/b*.tif", bands="1-3").shape
    (3, 352, 349)
    """
    stack = plan(options.inputs, Reading.of(options)).stack
    stack = with_sampled_fill(without_empty_bands(stack), is_thorough=True)
    (reader,) = readers_for([stack], Resources(memory=options.memory))
    reader.blocks.is_in_library = True
    return cube_of(reader)


def readers_for(
    stacks: Sequence[Stack], resources: Resources, scratch: Scratch | None = None, weight: int = 1
) -> list[Reader]:
    """For stacks on one grid that are read together, and so share their chunks and the memory.

    The chunks are smaller for work that takes `weight` times the usual memory.
    """
    whole = replace(stacks[0], bands=tuple(band for stack in stacks for band in stack.bands))
    chunk = chunk_for(whole, weight)
    rows, columns = map(min, chunk, whole.grid.shape)
    size = len(whole.bands) * rows * columns * np.dtype(whole.dtype).itemsize
    spare = Budget.of(resources).spare_bytes(CHUNK_FOOTPRINT * size * weight) // len(stacks)
    return [Reader(stack, chunk, spare, scratch, len(stacks)) for stack in stacks]


def cube_of(reader: Reader) -> xr.DataArray:
    stack = reader.stack
    bands, shape = stack.bands, stack.grid.shape

    def lazy_mask(read: Callable[[Window], Array]) -> Any:
        return lazy_array(partial(_by_window, read), shape, reader.chunk, bool)

    masks = {}
    if stack.clouds:
        masks[CLOUD] = lazy_mask(partial(reader.marked, stack.clouds))
    if stack.clouds or stack.unfitted:
        masks[FIT] = lazy_mask(partial(_fitted, reader))
    coordinates = coordinates_of(stack.grid)
    # No scale tag can express a square root, so such bands count as stored in plain floats.
    stored = [
        replace(one, dtype="float32", scale=1.0, fills=()) if one.is_square_root else one
        for one in bands
    ]
    read = partial(_by_window, reader.bands)
    is_remote = any(is_url(band.raster.path) for band in bands)
    sizes = (len(bands), *shape), (len(bands), *reader.chunk)
    cube = xr.DataArray(
        lazy_array(read, *sizes, stack.dtype, is_remote, reader.blocks),
        dims=("band", "y", "x"),
        coords={
            **band_labels("band", stack.variables)[1],
            COUNTS: ("band", np.array([band.counts for band in bands], float)),
            "source": ("band", [str(band) for band in bands]),
            "stored_dtype": ("band", [band.dtype for band in stored]),
            "stored_scale": ("band", [band.scale for band in stored]),
            "stored_offset": ("band", [band.offset for band in stored]),
            "stored_fill": ("band", [(*band.fills, np.nan)[0] for band in stored]),
            **_upsampling(_spacings(reader), coordinates["x"].values),
            **coordinates,
            **{name: (("y", "x"), mask) for name, mask in masks.items()},
        },
        attrs={"notes": list(stack.notes), "files": stack.files, ORIGIN: stack.origin},
    )
    if models := sorted({band.raster.model_id for band in bands if band.raster.model_id}):
        cube.attrs[MODEL_ID] = " and ".join(models)
    if not stack.finds_fill:
        cube.attrs[NODATA_GIVEN] = 1
    cube.attrs["transform"] = stack.grid.transform[:6]  # where rioxarray finds the exact pixel size
    cube.name = "bands"
    cube.encoding["grid_mapping"] = GRID_MAPPING
    cube.set_close(reader.blocks.forget)
    return cube


def _spacings(reader: Reader) -> list[Spacing]:
    """A cube that is read at its own resolution keeps the upsampling that it came with."""
    stack, spacings = reader.stack, reader.spacings
    for number, band in enumerate(stack.bands):
        path = band.raster.path
        if isinstance(path, GivenRaster) and band.raster.grid.pixel_size == stack.grid.pixel_size:
            spacings[number] = path.value.spacings[band.index - 1]
    return spacings


def _upsampling(spacings: list[Spacing], columns: Array) -> dict[Hashable, Any]:
    """In the units of x, so that it stays true when the cube is coarsened."""
    if set(spacings) == {Spacing()} or len(columns) < 2:
        return {}
    pixel = abs(columns[1] - columns[0])
    return {
        STORED_RESOLUTION: ("band", [spacing.step * pixel for spacing in spacings]),
        RESAMPLING: ("band", [spacing.method for spacing in spacings]),
    }


def _fitted(reader: Reader, window: Window) -> Array:
    return ~reader.marked((*reader.stack.unfitted, *reader.stack.clouds), window)


def _by_window(read: Callable[[Window], Array], region: Region) -> Array:
    return read(Window.of(*region[-2:]))
