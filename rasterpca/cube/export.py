"""`write_raster`: any array to one GeoTIFF or Zarr store."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import xarray as xr

from rasterpca.core.encoding import Encoding, can_hold
from rasterpca.core.summary import Summary
from rasterpca.cube.bands import FIT, MODEL_ID, ORIGIN, Bands
from rasterpca.cube.foreign import FILL_ATTRIBUTES
from rasterpca.cube.write import (
    Output,
    add_overviews,
    check_writers,
    disk_needed,
    three_dimensional,
    write_outputs,
)
from rasterpca.engine.cluster import connected
from rasterpca.errors import InputError, OptionError
from rasterpca.io.fingerprints import Snapshot
from rasterpca.io.locations import output_path
from rasterpca.io.read.valid_range import VALID_RANGE_NAMES
from rasterpca.io.write.staging import staged
from rasterpca.options import OVERWRITE, PathLike, Resources
from rasterpca.options.declaration import Option, takes
from rasterpca.options.writing import Writing

OTHER_FORMATS = (".png", ".jpg", ".jpeg", ".jp2", ".nc", ".img", ".vrt")
RasterType = Literal["float32", "float64", "input", "uint8", "uint16", "int16", "uint32", "int32"]


class RangeError(InputError):
    """Some values are beyond an integer type."""


@dataclass(eq=False)
class WriteOptions(Writing, Resources):
    array: Annotated[xr.DataArray, Option("A (band, y, x) or (y, x) array, lazy or not.", flags="")]
    path: Annotated[PathLike, Option("The GeoTIFF to write, or a .zarr store.", flags="")]
    _: KW_ONLY
    dtype: Annotated[
        RasterType | None,
        Option("The raster's type. By default the array's; input is that of its bands' files."),
    ] = None  # type: ignore[assignment]
    nodata: Annotated[
        float | None, Option("The value that marks nodata in the array, and in the raster.")
    ] = None
    overwrite: Annotated[bool, OVERWRITE] = False


@takes(WriteOptions)
def write_raster(options: WriteOptions) -> Path:
    """Compute an array into a GeoTIFF or Zarr store, in bounded memory.

    It appears whole or not at all. Integers, such as classes, stay integers, and a boolean mask
    becomes 0 and 1.

    Returns
    -------
    The file's path.

    Examples
    --------
    >>> cube = rasterpca.open_bands("data/b*.tif")
    >>> write_raster(cube.isel(x=slice(100)), "part.tif", compress="deflate").name
    'part.tif'
    >>> write_raster(cube.sel(band="b5") < 20, "water.tif").name
    'water.tif'
    """
    array, target = options.array, output_path(options.path)
    bands = three_dimensional(array)
    writing = _writing(options, target)
    if MODEL_ID not in array.attrs:  # an index such as NDVI is a fair band to set beside its inputs
        array = array.copy(deep=False).assign_attrs({ORIGIN: ""})
    if options.nodata is not None or array.dtype == bool:
        array = _with_fill(array, options.nodata)
        bands = three_dimensional(array)
    encoding = _encoding(bands, options)
    is_wide = options.dtype is None and encoding.dtype.endswith("int64")
    if is_wide and can_hold("int32", encoding.fill or 0):
        # NumPy's usual integers, which GDAL before 3.5 and many versions of QGIS cannot read.
        with suppress(RangeError):
            return _write(array, replace(encoding, dtype="int32"), target, writing, options)
    return _write(array, encoding, target, writing, options)


def _with_fill(array: xr.DataArray, fill: float | None) -> xr.DataArray:
    """A mask inherits the attributes of the bands that were compared, so it loses those too."""
    scaling = ("scale_factor", "add_offset", "scales", "offsets", *VALID_RANGE_NAMES)
    dropped = {*FILL_ATTRIBUTES, *(scaling if array.dtype == bool else ())}
    array = array.copy(deep=False)
    array.attrs = {key: value for key, value in array.attrs.items() if key not in dropped}
    return array if fill is None else array.assign_attrs(_FillValue=fill)


def _writing(options: WriteOptions, target: Path) -> Writing:
    suffix = target.suffix.lower()
    kind = options.format if "format" in options.given or suffix != ".zarr" else "zarr"
    if kind == "zarr" and target.suffix != ".zarr":
        raise OptionError(f"{target.name} would be a Zarr store. End its name in .zarr")
    if kind == "gtiff" and suffix in (*OTHER_FORMATS, ".zarr"):
        raise OptionError(f"{target.name} would hold a GeoTIFF. End its name in .tif")
    return Writing(compress=options.compress, cog=options.cog, format=kind)


def _encoding(bands: Bands, options: WriteOptions) -> Encoding:
    count, given = len(bands.pixels), bands.labelled.dtype
    fills = [packing.fills for packing in bands.packings]
    is_scaled = any((one.scale, one.offset, one.wrap) != (1, 0, 0) for one in bands.packings)
    if options.dtype == "input":
        encoding = bands.encoding
    elif options.dtype is None and given.kind != "f" and not is_scaled:
        encoding = Encoding.common([given.name] * count, fills, [1.0] * count, [0.0] * count)
    else:
        encoding = Encoding.plain(options.dtype or bands.dtype, count)
        if encoding.is_whole and not is_scaled:
            held = (fill for fill in fills[0] if can_hold(encoding.dtype, fill))
            encoding = replace(encoding, fill=next(held, None))
    if options.nodata is None or np.isnan(options.nodata):
        return encoding
    if not can_hold(encoding.dtype, options.nodata):
        raise OptionError(f"--nodata {options.nodata:g} is not a value of {encoding.dtype}.")
    return replace(encoding, fill=options.nodata)


def _write(
    array: xr.DataArray, encoding: Encoding, target: Path, writing: Writing, options: WriteOptions
) -> Path:
    bands = three_dimensional(array)
    checks_range = encoding.is_whole and options.dtype != "input"
    if checks_range:
        array = array.drop_vars(FIT, errors="ignore")  # so that the summaries cover every pixel
    output, inputs = Output.of([target.name], array, encoding=encoding), Snapshot.of(bands.files)
    is_complete = bands.pixels.dtype.kind != "f"
    has_classes = checks_range and len(bands.pixels) == 1
    layout = replace(output.layout, may_lack_pixels=not is_complete, has_classes=has_classes)
    output = replace(output, layout=layout)
    with (
        connected(bands.usable(Resources.of(options))) as resources,
        staged(
            target.parent,
            output.names,
            overwrite=options.overwrite,
            inputs=bands.files,
            bytes_needed=disk_needed(layout.bytes, writing)[0],
        ) as stage,
    ):
        check_writers(writing, resources, [layout.grid], stage, target.parent)
        files = output.files(stage, writing)
        (summaries,) = write_outputs({output: files}, writing, resources)
        if checks_range:
            _check_range(summaries, encoding.dtype)
        add_overviews(files, writing, resources)
        inputs.check()
    return target


def _check_range(summaries: list[Summary], dtype: str) -> None:
    """Clipping would silently turn one class into another."""
    least, most = min(one.minimum for one in summaries), max(one.maximum for one in summaries)
    if np.rint(least) < np.iinfo(dtype).min or np.rint(most) > np.iinfo(dtype).max:
        raise RangeError(
            f"The array's values, from {least:g} to {most:g}, do not fit in {dtype}. "
            "Give a wider dtype, or name the value that means nodata."
        )
