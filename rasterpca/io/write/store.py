"""Writes a Zarr store. Each chunk is a file of its own, so any process can write any chunks.

The store is a group in version 2 of the format, which GDAL reads since 3.4, with one variable and
its coordinates. xarray finds the CRS in the grid mapping, and GDAL in the attribute `_CRS`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from math import ceil, gcd
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from rasterpca.core.encoding import Encoding
from rasterpca.core.strips import Array
from rasterpca.errors import InputError, OptionError
from rasterpca.io.geo.coordinates import GRID_MAPPING, coordinates_of
from rasterpca.io.geo.grid import Grid
from rasterpca.io.write.geotiff import File, Layout
from rasterpca.options import MIB
from rasterpca.options.writing import Compression

CHUNK_ROWS, CHUNK_AREA, CHUNK_BYTES = 512, 256 * 512, 4 * MIB  # at most
CODECS = {None: None, "deflate": {"id": "zlib", "level": 1}, "zstd": {"id": "zstd", "level": 1}}


def check_storable(grids: Sequence[Grid]) -> None:
    if not find_spec("zarr"):
        raise OptionError("--format zarr needs the package zarr: pip install 'rasterpca[zarr]'")
    for grid in grids:
        if grid.is_rotated or grid.is_placed_by_points:
            raise InputError(
                f"The input ({grid}) is not north-up on a map, so GDAL could not place a Zarr "
                "store of it. Use --format gtiff."
            )


def with_one_scale(encoding: Encoding, float_type: str) -> Encoding:
    """A variable has one scale and offset, so bands that differ in them are stored as floats."""
    is_shared = len({*zip(encoding.scales, encoding.offsets, strict=True)}) == 1
    return encoding if is_shared else Encoding.plain(float_type, len(encoding.scales))


@dataclass(frozen=True)
class Store:
    """A store that awaits its pixels. It is small, to be sent to workers.

    Of each block it takes these `bands`, and puts them at `places` among its `count` bands.
    Failures are raised as OSError.
    """

    variable: Path
    encoding: Encoding
    bands: slice
    places: list[int]
    count: int

    @classmethod
    def create(
        cls, file: File, rows: Sequence[int], columns: Sequence[int], compress: Compression | None
    ) -> Store:
        """Write all but the pixels, which will come in blocks of these sizes."""
        import zarr

        layout, group = file.layout, zarr.create_group(file.path, zarr_format=2, overwrite=True)
        dims = ["band", "y", "x"] if layout.count > 1 else ["y", "x"]
        for name, values in _coordinates(layout).items():
            group.create_array(
                name,
                data=values.values,
                chunks=values.shape,
                compressors=None,
                fill_value=None,
                attributes={**values.attrs, "_ARRAY_DIMENSIONS": list(map(str, values.dims))},
                config={"write_empty_chunks": True},
            )
        name = _variable_name(file.path)
        # Zarr has no masks, so whole numbers with no nodata value get one, in a wider type.
        stored = layout.encoding.with_nodata() if layout.may_lack_pixels else layout.encoding
        group.create_array(
            name,
            shape=(layout.count, *layout.grid.shape)[-len(dims) :],
            chunks=_chunk_shape(layout, rows, columns)[-len(dims) :],
            dtype=stored.dtype,
            fill_value=stored.nodata,
            compressors=CODECS[compress],  # type: ignore[arg-type]
            chunk_key_encoding={"name": "v2", "separator": "/"},
            attributes={**_attributes(layout), "_ARRAY_DIMENSIONS": dims},
        )
        zarr.consolidate_metadata(file.path)
        places = [index - 1 for index in layout.indexes]
        # Values are still clipped to the range of the narrower type.
        encoding = stored if stored.dtype == layout.encoding.dtype else layout.encoding
        return cls(file.path / name, encoding, file.bands, places, layout.count)

    def write(self, values: Array, top: int, left: int) -> None:
        """Write a (band, y, x) block. Doing so again, as after a lost worker, is harmless."""
        array, values = self._open(), values[self.bands]
        block = self.encoding.encode(values).numbers
        if block.dtype != array.dtype:
            block = np.where(np.isnan(values), array.fill_value, block.astype(array.dtype))
        if len(block) < self.count:
            whole = np.full((self.count, *block.shape[1:]), array.fill_value, block.dtype)
            whole[self.places], block = block, whole
        window = np.s_[top : top + block.shape[1], left : left + block.shape[2]]
        array[..., *window] = block if self.count > 1 else block[0]

    def confirm(self) -> None:
        """Raise OSError unless every chunk is there: a missing one would read as nodata."""
        stored = 0
        for path in self.variable.rglob("[0-9]*"):
            if path.suffix:  # the draft of a worker that died
                path.unlink()
            else:
                stored += path.is_file()
        if stored != self._open().nchunks:
            raise OSError("some of its chunks were not stored")

    def _open(self) -> Any:
        import zarr

        # Only a folder that exists is opened, so a late task cannot bring back a deleted stage.
        array = zarr.open_array(self.variable, mode="r+", zarr_format=2)
        return array.with_config({"write_empty_chunks": True})


def _variable_name(path: Path) -> str:
    is_taken = path.stem in ("band", "wavelength", "x", "y", GRID_MAPPING)
    return path.stem if path.stem.isidentifier() and not is_taken else "bands"


def _coordinates(layout: Layout) -> dict[str, xr.Variable]:
    of_grid = coordinates_of(layout.grid, may_be_cut=False)
    coordinates = {str(name): values for name, values in of_grid.items()}
    if layout.count > 1:
        coordinates["band"] = xr.Variable("band", [one.name for one in layout.all_variables])
        if all(wavelengths := [one.wavelength for one in layout.all_variables]):
            coordinates["wavelength"] = xr.Variable("band", wavelengths, {"units": "nm"})
    return coordinates


def _attributes(layout: Layout) -> dict[str, Any]:
    names, encoding = [one.name for one in layout.all_variables], layout.encoding
    attributes: dict[str, Any] = {
        **layout.tags,
        "long_name": names if layout.count > 1 else names[0],
        "grid_mapping": GRID_MAPPING,
        "coordinates": " ".join(sorted({GRID_MAPPING, "wavelength"} & {*_coordinates(layout)})),
    }
    if layout.grid.crs:
        attributes["_CRS"] = {"wkt": layout.grid.crs}
    if (encoding.scales[0], encoding.offsets[0]) != (1, 0):
        attributes |= {"scale_factor": encoding.scales[0], "add_offset": encoding.offsets[0]}
    if len(units := {one.unit for one in layout.variables}) == 1 and all(units):
        attributes["units"] = units.pop()
    return attributes


def _chunk_shape(layout: Layout, rows: Sequence[int], columns: Sequence[int]) -> tuple[int, ...]:
    """Chunks that no boundary between blocks cuts, so that no two workers write to one."""
    height = _side(rows, CHUNK_ROWS)
    width = _side(columns, CHUNK_AREA // height)
    band_bytes = height * width * np.dtype(layout.encoding.dtype).itemsize
    return _side([layout.count], CHUNK_BYTES // band_bytes), height, width


def _side(blocks: Sequence[int], most: int) -> int:
    if len(blocks) == 1:  # equal parts need the least padding
        return ceil(blocks[0] / ceil(blocks[0] / most))
    common = gcd(*blocks[:-1])
    return next(side for side in range(most, 0, -1) if common % side == 0)
