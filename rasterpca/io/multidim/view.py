"""A variable of a netCDF, HDF5 or Zarr file, behind the interface of a rasterio dataset."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import pairwise, product
from pathlib import PurePath
from typing import Any

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.io.geo.window import Span, nearest_pixels
from rasterpca.io.locations import shown
from rasterpca.io.multidim.arrays import ArrayFile, ArrayHeader
from rasterpca.io.multidim.axes import axes_of, is_wavelength
from rasterpca.io.multidim.dates import iso_dates
from rasterpca.io.multidim.placing import place_of
from rasterpca.options import MIB

# For each raster driver, the one that opens its files as arrays.
ARRAY_DRIVERS = {"netCDF": "netCDF", "HDF5Image": "HDF5", "Zarr": "Zarr"}
SUBDATASET = re.compile(r'(?i)(?:netcdf|hdf5|zarr):"?(.+?)"?:/*([^:]+)')
PER_BAND = {"colorinterp", "descriptions", "dtypes", "mask_flag_enums", "nodatavals"}
PER_BAND |= {"offsets", "scales", "units"}
LARGEST_BLOCK_BYTES = 64 * MIB  # in all bands together
SQUARE_BLOCK = 256


def arranged(dataset: Any) -> Any:
    """A view of the dataset if it is a variable of several dimensions, else the dataset itself."""
    if dataset.driver not in ARRAY_DRIVERS or not dataset.count:
        return dataset
    with ExitStack() as on_failure:
        on_failure.callback(dataset.close)
        parts = SUBDATASET.fullmatch(dataset.name)
        path = parts[1] if parts else dataset.name
        if dataset.driver != "Zarr" and dataset.files:
            path = dataset.files[0]  # in GDAL's spelling, which for a URL is not rasterio's
        file = ArrayFile(path, ARRAY_DRIVERS[dataset.driver])
        on_failure.callback(file.close)
        array = _array_shown(dataset, parts[2] if parts else None, file.headers)
        view = VariableView(dataset, file, array) if array else None
        on_failure.pop_all()
    if not view:
        file.close()
    return view or dataset


class VariableView:
    """A read-only dataset whose bands, rows and columns are the right axes of a variable.

    GDAL's raster drivers take the last two axes for rows and columns, whatever they are. What
    does not depend on the axes comes from the driver's `dataset`.
    """

    def __init__(self, dataset: Any, file: ArrayFile, array: ArrayHeader) -> None:
        self._dataset, self._file, self._array = dataset, file, array
        self._axes = axes = axes_of(array, file.headers, shown(dataset.name))
        self._place = place_of(dataset, file, axes)
        self._band_shape = [array.shape[axis] for axis in axes.bands]
        self.count = math.prod(self._band_shape)
        self.indexes = range(1, self.count + 1)
        self.shape = self.height, self.width = array.shape[axes.rows], array.shape[axes.columns]
        self.transform, self.crs = self._place.transform, self._place.crs
        self._has_same_bands = (dataset.count, dataset.shape) == (self.count, self.shape)
        self._by_driver = self._place.by_driver and self._has_same_bands

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._dataset, name)
        return value[:1] * self.count if name in PER_BAND and not self._has_same_bands else value

    def __enter__(self) -> VariableView:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()
        self._dataset.close()

    @cached_property
    def descriptions(self) -> Sequence[str | None]:
        """rioxarray and our Zarr stores list the bands' names in this attribute."""
        names = self._array.attributes.get("long_name")
        is_per_band = isinstance(names, list) and len(names) == self.count
        return list(map(str, names or ())) if is_per_band else self.__getattr__("descriptions")

    @cached_property
    def block_shapes(self) -> list[Span]:
        if self._by_driver:
            return self._dataset.block_shapes
        axes, chunk = self._axes, self._array.chunk
        rows, columns = (1, self.width) if axes.rows < axes.columns else (SQUARE_BLOCK,) * 2
        if chunk:
            rows, columns = chunk[axes.rows], chunk[axes.columns]
        rows, columns = min(rows, self.height), min(columns, self.width)
        pixel_bytes = self.count * np.dtype(self._array.dtype).itemsize
        while rows * columns > max(1, LARGEST_BLOCK_BYTES // pixel_bytes):
            rows, columns = (-(-rows // 2), columns) if rows > 1 else (1, -(-columns // 2))
        return [(rows, columns)] * self.count

    def tags(self, index: int = 0, ns: str | None = None) -> dict[str, str]:
        """A band's tags give its place on each axis. NETCDF_DIM_time is a date, if it can be."""
        tags = self._dataset.tags(index if self._has_same_bands else min(index, 1), ns=ns)
        if not index or ns:
            return tags
        tags = {key: tags[key] for key in tags if not key.startswith(("NETCDF_DIM_", "DIM_"))}
        positions = np.unravel_index(index - 1, self._band_shape) if self._band_shape else ()
        for axis, labels, at in zip(self._axes.bands, self._labels, positions, strict=True):
            label, coordinate = labels[at], self._axes.coordinates[axis]
            if coordinate and is_wavelength(coordinate.name):
                tags |= {"wavelength": label, "wavelength_units": coordinate.text("units")}
                label = label if coordinate.path in self._array.dimensions else str(at + 1)
            tags[f"NETCDF_DIM_{self._axes.names[axis] or axis}"] = label
        return tags

    def read(
        self,
        indexes: Sequence[int] | None = None,
        *,
        window: tuple[Span, Span] | None = None,
        out: Array | None = None,
        out_shape: tuple[int, ...] | None = None,
    ) -> Array:
        """As rasterio's: a smaller `out_shape` takes the nearest pixels."""
        if self._by_driver:
            return self._dataset.read(indexes, window=window, out=out, out_shape=out_shape)
        indexes, window = indexes or self.indexes, window or ((0, self.height), (0, self.width))
        shape = tuple(stop - start for start, stop in window)
        if out is None:
            out = np.empty((len(indexes), *(out_shape or shape)[-2:]), self.dtypes[0])
        if out.shape[1:] == shape:
            self._read_into(out, indexes, *window)
            return out
        picks = map(_picked_by_block, window, out.shape[1:], self.block_shapes[0])
        for (down, rows), (across, columns) in product(*picks):
            spans = [(int(one[0]), int(one[-1]) + 1) for one in (rows, columns)]
            part = np.empty((len(indexes), *(stop - start for start, stop in spans)), out.dtype)
            self._read_into(part, indexes, *spans)
            out[:, down, across] = part[:, rows[:, None] - rows[0], columns - columns[0]]
        return out

    def _read_into(self, out: Array, indexes: Sequence[int], rows: Span, columns: Span) -> None:
        axes = self._axes
        if self._place.is_bottom_up:
            rows, out = (self.height - rows[1], self.height - rows[0]), out[:, ::-1]
        order = [*axes.bands, axes.rows, axes.columns]
        for part, band_spans in self._runs(indexes):
            starts, stops = np.array([*band_spans, rows, columns])[np.argsort(order)].T
            stored = self._file.read(self._array, starts.tolist(), (stops - starts).tolist())
            out[part] = stored.transpose(order).reshape(-1, *out.shape[1:])
        self._mask_invalid(out)

    def _runs(self, indexes: Sequence[int]) -> Iterator[tuple[slice, list[Span]]]:
        """Runs of `indexes` that are one box of the array, and that box on the band axes."""
        numbers, shape = np.subtract(indexes, 1), self._band_shape
        starts = (np.diff(numbers, prepend=-2) != 1) | (numbers % (shape or [1])[-1] == 0)
        for first, stop in pairwise([*np.flatnonzero(starts), len(numbers)]):
            ends = np.unravel_index(numbers[[first, stop - 1]], shape) if shape else ()
            yield slice(first, stop), [(int(low), int(high) + 1) for low, high in ends]

    def _mask_invalid(self, values: Array) -> None:
        """GDAL's netCDF driver reads values outside `valid_range` as nodata. Do the same."""
        limits, nodata = np.ravel(self._array.attributes.get("valid_range", ())), self.nodata
        if self.driver != "netCDF" or nodata is None or limits.dtype.kind not in "if":
            return
        is_as_stored = values.dtype.kind == "f" or not (limits % 1).any()
        if len(limits) == 2 and limits[0] < limits[1] and is_as_stored:
            low, high = limits.tolist()
            values[(values < low) | (values > high)] = nodata

    @cached_property
    def _labels(self) -> list[list[str]]:
        """For each band axis: its dates, else its coordinates, else numbers from 1."""
        labels = []
        for axis, size in zip(self._axes.bands, self._band_shape, strict=True):
            if coordinate := self._axes.coordinates[axis]:
                values = self._file.values(coordinate)
                units, calendar = coordinate.text("units"), coordinate.text("calendar")
                dates = iso_dates(values.tolist(), units, calendar)
                labels.append(dates or [str(value).removesuffix(".0") for value in values])
            else:
                labels.append([str(number + 1) for number in range(size)])
        return labels


def _array_shown(dataset: Any, name: str | None, arrays: list[ArrayHeader]) -> ArrayHeader | None:
    """The array that a dataset shows: by the `name` in its path, else by its tags or its size."""
    arrays = [array for array in arrays if len(array.shape) > 1]
    if name:  # GDAL's HDF5 driver spells spaces as underscores
        paths = {array.path.replace(" ", "_"): array for array in arrays}
        ending = f"/{name.replace(' ', '_')}"
        return paths.get(ending) or next((paths[p] for p in paths if p.endswith(ending)), None)
    size = dataset.count * dataset.height * dataset.width
    own = dataset.tags(1).get("NETCDF_VARNAME") or PurePath(dataset.files[0]).parent.name
    for is_it in (lambda one: one.name == own, lambda one: math.prod(one.shape) == size):
        if len(found := list(filter(is_it, arrays))) == 1:
            return found[0]
    return arrays[0] if len(arrays) == 1 else None


def _picked_by_block(span: Span, count: int, block: int) -> list[tuple[slice, Array]]:
    """`count` evenly spaced pixels of a span, grouped by block, and where each group goes."""
    picked = span[0] + nearest_pixels(span[1] - span[0], count)
    starts = np.flatnonzero(np.diff(picked // block, prepend=-1))
    return [(slice(first, stop), picked[first:stop]) for first, stop in pairwise([*starts, count])]
