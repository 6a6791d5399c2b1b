"""GDAL's multidimensional API, which rasterio does not wrap, called in rasterio's own GDAL.

A raster dataset tells neither the names of a variable's axes nor their order, and reads a
variable with its bands last one pixel at a time.
"""

from __future__ import annotations

import ctypes
import ctypes.util
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import rasterio._base
from rasterio.errors import RasterioIOError

from rasterpca.core.strips import Array

# The HDF5 library is not thread-safe, and GDAL's own lock misses some multidimensional calls.
HDF5_DRIVERS, _hdf5_lock = ("netCDF", "HDF5", "HDF5Image"), RLock()
OPEN_FLAGS = 0x10 | 0x40  # GDAL_OF_MULTIDIM_RASTER and GDAL_OF_VERBOSE_ERROR
# Each function's result, then its arguments.
SIGNATURES: dict[str, Sequence[Any]] = {
    "CPLGetLastErrorMsg": [c_char_p],
    "GDALClose": [None, c_void_p],
    "GDALDatasetGetRootGroup": [c_void_p, c_void_p],
    "GDALExtendedDataTypeRelease": [None, c_void_p],
    "GDALGroupOpenMDArrayFromFullname": [c_void_p, c_void_p, c_char_p, c_void_p],
    "GDALGroupRelease": [None, c_void_p],
    "GDALMDArrayGetDataType": [c_void_p, c_void_p],
    "GDALMDArrayRead": [c_int, *[c_void_p] * 8, c_size_t],
    "GDALMDArrayRelease": [None, c_void_p],
    "GDALMultiDimInfo": [c_void_p, c_void_p, c_void_p],
    "GDALOpenEx": [c_void_p, c_char_p, c_uint, c_void_p, c_void_p, c_void_p],
    "VSIFree": [None, c_void_p],
}


def one_thread_for(driver: str) -> AbstractContextManager[object]:
    """Hold this while opening or reading a file of this driver in a pass's threads."""
    return _hdf5_lock if driver in HDF5_DRIVERS else nullcontext()


@dataclass(frozen=True)
class ArrayHeader:
    """One array of numbers in a file.

    `path` and `dimensions` are full names, such as /group/lat; a dimension that the file does not
    name is "". The keys of `attributes` are in lower case. `chunk` is None if it is contiguous.
    """

    path: str
    dtype: str
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    chunk: tuple[int, ...] | None
    attributes: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def text(self, attribute: str) -> str:
        return str(self.attributes.get(attribute, "")).strip().lower()


class ArrayFile:
    """An open file, and the `headers` of its arrays. One thread may use it at a time."""

    def __init__(self, path: str, driver: str) -> None:
        self._gdal, self._handles = _library(), ExitStack()
        self._opened: dict[str, tuple[int, int]] = {}
        gdal, drivers = self._gdal, (c_char_p * 2)(driver.encode(), None)
        try:
            file = self._own(
                gdal.GDALOpenEx(path.encode(), OPEN_FLAGS, drivers, None, None), gdal.GDALClose
            )
            self._root = self._own(gdal.GDALDatasetGetRootGroup(file), gdal.GDALGroupRelease)
            text = ctypes.string_at(self._own(gdal.GDALMultiDimInfo(file, None), gdal.VSIFree))
            self.headers = list(_headers(json.loads(text.decode(errors="replace")), ""))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._opened.clear()
        self._root = 0  # GDAL refuses a null handle, and would crash on a freed one
        self._handles.close()

    def read(self, header: ArrayHeader, starts: Sequence[int], counts: Sequence[int]) -> Array:
        """A box of an array, as it is stored."""
        gdal = self._gdal
        if header.path not in self._opened:
            handle = gdal.GDALGroupOpenMDArrayFromFullname(self._root, header.path.encode(), None)
            self._own(handle, gdal.GDALMDArrayRelease)
            kind = self._own(gdal.GDALMDArrayGetDataType(handle), gdal.GDALExtendedDataTypeRelease)
            self._opened[header.path] = handle, kind
        (handle, kind), out = self._opened[header.path], np.empty(counts, header.dtype)
        box = (c_uint64 * out.ndim)(*starts), (c_size_t * out.ndim)(*counts)
        buffer = out.ctypes.data
        self._check(
            gdal.GDALMDArrayRead(handle, *box, None, None, kind, buffer, buffer, out.nbytes)
        )
        return out

    def values(self, header: ArrayHeader) -> Array:
        """All of a small array, with its scale and offset applied."""
        stored = self.read(header, [0] * len(header.shape), header.shape)
        scale, offset = header.attributes.get("scale_factor"), header.attributes.get("add_offset")
        return stored * float(scale or 1) + float(offset or 0) if scale or offset else stored

    def _own(self, handle: int, release: Any) -> int:
        self._check(handle)
        self._handles.callback(release, handle)
        return handle

    def _check(self, result: int | None) -> None:
        if not result:
            raise RasterioIOError(self._gdal.CPLGetLastErrorMsg().decode(errors="replace"))


def _headers(group: dict[str, Any], prefix: str) -> Iterator[ArrayHeader]:
    for name, array in group.get("arrays", {}).items():
        dtype = str(array["datatype"]).lower().replace("byte", "uint8")
        if dtype.startswith(("int", "uint", "float")):
            # GDAL lists these three apart from the other attributes.
            lifted = {"units": "unit", "scale_factor": "scale", "add_offset": "offset"}
            attributes = {key: array[own] for key, own in lifted.items() if own in array}
            attributes |= {key.lower(): one for key, one in array.get("attributes", {}).items()}
            chunk = tuple(array.get("block_size", ()))
            yield ArrayHeader(
                f"{prefix}/{name}",
                dtype,
                tuple(map(_dimension_name, array.get("dimensions", ()))),
                tuple(array.get("dimension_size", ())),
                chunk if chunk and all(chunk) else None,
                attributes,
            )
    for name, inner in group.get("groups", {}).items():
        yield from _headers(inner, f"{prefix}/{name}")


def _dimension_name(entry: Any) -> str:
    """netCDF makes up names for the dimensions of a plain HDF5 file."""
    return entry if isinstance(entry, str) and "/phony_dim_" not in entry else ""


@cache
def _library() -> ctypes.CDLL:
    """The GDAL that rasterio has loaded. Except on Windows, its extension modules lead to it."""
    gdal = ctypes.CDLL(rasterio._base.__file__)
    if not hasattr(gdal, "GDALOpenEx"):
        in_wheel = Path(rasterio.__file__).parent.with_name("rasterio.libs").glob("gdal*.dll")
        gdal = ctypes.CDLL(str(next(in_wheel, None) or ctypes.util.find_library("gdal")))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(gdal, name)
        function.restype, function.argtypes = result, arguments
    return gdal
