"""The conventions by which rioxarray, stackstac, odc-stac and NumPy describe their arrays."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import dask.array as da
import numpy as np
import xarray as xr

from rasterpca.core.blanking import blank
from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.io.geo.coordinates import spatial_dims
from rasterpca.io.read.matching import occurrences
from rasterpca.io.read.valid_range import (
    ANY_NUMBER,
    VALID_RANGE_NAMES,
    numbers_in,
    outside,
    valid_range,
)

Data = xr.DataArray | xr.Dataset | Array | da.Array
Cube = TypeVar("Cube", xr.DataArray, Array, da.Array)  # a result is of the same kind
Number = TypeVar("Number", float, Array)

FILL_ATTRIBUTES = ("_FillValue", "nodata", "missing_value", "nodatavals")
PER_BAND_ATTRIBUTES = ("scales", "offsets", "nodatavals")
FEW_BANDS = 16
POSITIONS = ("lat", "lon", "latitude", "longitude")


@dataclass(frozen=True)
class Packing:
    """The fill values, scale and offset of a band that its library has not decoded.

    Numbers outside `valid` are nodata. `wrap` is added to negative ones if they are `_Unsigned`.
    `counts` and `is_square_root` mean what they do for a `Band` of a file.
    """

    fills: tuple[float, ...]
    scale: float
    offset: float
    counts: bool | None
    valid: tuple[float, float] = ANY_NUMBER
    wrap: int = 0
    is_square_root: bool = False

    @classmethod
    def of(cls, array: xr.DataArray, band: int, count: int) -> Packing:
        """`band` is the position of one of its `count` bands."""
        labels = array[array.dims[0]].values
        # rioxarray lists values for all the file's bands, and labels each band with its number.
        is_numbered = (
            array.dims[0] == "band" and "band" in array.coords and labels.dtype.kind in "ui"
        )
        is_unsigned = (
            str(array.attrs.get("_Unsigned")).lower() == "true" and array.dtype.kind == "i"
        )
        wrap = 2 ** (8 * array.dtype.itemsize) if is_unsigned else 0

        def numbers(name: str) -> list[float]:
            return [value + wrap if value < 0 else value for value in stated(name)]

        def stated(name: str) -> list[float]:
            given = array.attrs.get(name, [])
            values = numbers_in(given) if isinstance(given, str) else np.ravel(given).tolist()
            if name in PER_BAND_ATTRIBUTES and len(set(values)) > 1:
                index = labels[band] - 1 if is_numbered else band
                if not (0 <= index < len(values) if is_numbered else len(values) == count):
                    raise InputError(
                        f"The array's {len(values)} {name} cannot be told apart among its {count} "
                        "bands. Open it with mask_and_scale=True."
                    )
                values = [values[index]]
            return [float(value) for value in values if value is not None]

        fills = {fill for name in FILL_ATTRIBUTES for fill in numbers(name) if np.isfinite(fill)}
        scale, offset, valid = 1.0, 0.0, ANY_NUMBER
        # Attributes outlive arithmetic and the encoding does not, so floats with no encoding
        # have probably been scaled by hand.
        if array.dtype.kind != "f" or "source" in array.encoding:
            scale = (*stated("scales"), *stated("scale_factor"), scale)[0]
            offset = (*stated("offsets"), *stated("add_offset"), offset)[0]
            valid = valid_range(numbers)
            is_packed = _are_whole(array.attrs, VALID_RANGE_NAMES)
            if is_packed and {"scale_factor", "add_offset"} & array.encoding.keys():
                valid = _decoded_range(valid, array.encoding)
            elif not is_packed and array.dtype.kind != "f" and scale > 0:
                valid = np.rint((valid[0] - offset) / scale), np.rint((valid[1] - offset) / scale)
        # Floats may have been counts on disk, but may have been changed since.
        counts = False if scale != 1 else True if array.dtype.kind in "ui" else None
        return cls(tuple(sorted(fills)), scale, offset, counts, valid, wrap)

    def unpacked(self, number: Number) -> Number:
        value = number * self.scale + self.offset
        return value * abs(value) if self.is_square_root else value

    @property
    def changes_values(self) -> bool:
        is_scaled = (self.scale, self.offset) != (1, 0)
        return is_scaled or bool(self.fills or self.wrap) or self.valid != ANY_NUMBER


def unpacked(block: Array, packings: list[Packing], dtype: str) -> Array:
    """Physical values, with NaN for fill and for the masked elements of a masked array."""
    stored = np.ma.getdata(block)
    values = stored.astype(dtype)
    for band, numbers, packing in zip(values, stored, packings, strict=True):
        if packing.wrap:
            numbers = np.where(numbers < 0, numbers + float(packing.wrap), numbers)
        if (packing.scale, packing.offset, packing.wrap) != (1, 0, 0):
            band[...] = packing.unpacked(numbers.astype(float))
        blank(band, outside(numbers, packing.valid))
        for where in occurrences(numbers, packing.fills).values():
            blank(band, where)
    blank(values, np.asarray(np.ma.getmask(block)))
    return values


def labelled_bands(data: Data, dim: Hashable | None) -> tuple[xr.DataArray, list[Packing]]:
    """`data` with its variables along the first dimension, and how each is packed."""
    if isinstance(data, xr.Dataset):
        return _from_dataset(data, dim)
    if isinstance(data, np.ndarray | da.Array) and data.ndim >= 2:
        data = xr.DataArray(data, dims=("band", *(f"axis_{n}" for n in range(1, data.ndim))))
        dim = "band"
    if not isinstance(data, xr.DataArray):
        raise InputError(
            f"Expected a DataArray, a Dataset or a (band, y, x) array, not {type(data).__name__}. "
            "Open files with rasterpca.open_bands."
        )
    first = _variable_dim(data, dim)
    array = data if data.dims[0] == first else data.transpose(first, ...)
    if array.attrs.keys() & PER_BAND_ATTRIBUTES:
        return array, [Packing.of(array, band, len(array)) for band in range(len(array))]
    return array, [Packing.of(array, 0, len(array))] * len(array) if len(array) else []


def check_bands_come_first(data: object) -> None:
    """Refuse a plain array that seems to be (y, x, band), as most image libraries' are."""
    if not isinstance(data, np.ndarray | da.Array) or data.ndim < 3:
        return
    *others, last = data.shape
    if 1 < last <= FEW_BANDS and min(others) > 4 * last:
        raise InputError(
            f"An array of shape {data.shape} seems to have its {last} bands last. Give "
            f"np.moveaxis(array, -1, 0) or, if there are {others[0]}, a DataArray with a band "
            "dimension."
        )


def _are_whole(attributes: Mapping[Any, Any], names: Sequence[str]) -> bool:
    """Whether these attributes are integers. CF then takes them as stored numbers, not values."""
    return all(
        np.asarray(attributes[name]).dtype.kind != "f" for name in names if name in attributes
    )


def _decoded_range(valid: tuple[float, float], encoding: Mapping[Any, Any]) -> tuple[float, float]:
    """xarray applies the scale and offset to the values, but not to their valid range."""
    scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
    low, high = sorted([(valid[0] - 0.5) * scale + offset, (valid[1] + 0.5) * scale + offset])
    return low, high


def _from_dataset(dataset: xr.Dataset, dim: Hashable | None) -> tuple[xr.DataArray, list[Packing]]:
    # The others are grid mappings, cell bounds, the positions of a swath's pixels and the like.
    bounds = {
        array.attrs.get("bounds") or array.encoding.get("bounds")
        for array in dataset.variables.values()
    }
    images = [
        one
        for name, one in dataset.items()
        if name not in bounds and str(name).lower() not in POSITIONS
    ]
    plane = set(spatial_dims(max(images, key=lambda one: one.size))) if images else set()
    names = {one.name for one in images if plane <= set(one.dims)}
    dataset = dataset.set_coords([name for name in dataset if name not in names])
    arrays: list[Any] = list(dataset.values())
    dataset = dataset.drop_dims(set(dataset.dims) - {dim for one in arrays for dim in one.dims})
    if len(arrays) == 1:
        return labelled_bands(arrays[0], dim)
    if dim not in (None, "band") or "band" in dataset.dims or not arrays:
        raise InputError(
            f"The Dataset has {len(arrays)} variables and the dimensions {dict(dataset.sizes)}. "
            "Either its variables are the bands, or you select one of them."
        )
    stacked = dataset.to_dataarray("band")
    stacked.encoding = arrays[0].encoding
    return stacked, [Packing.of(array, 0, 1) for array in arrays]


def _variable_dim(array: xr.DataArray, dim: Hashable | None) -> Hashable:
    others = [name for name in array.dims if name not in spatial_dims(array)]
    # `Dataset.to_dataarray` calls it variable.
    usual = [name for name in ("band", "variable") if name in array.dims]
    chosen = dim or next(iter(usual), others[0] if len(others) == 1 else "band")
    if chosen not in array.dims:
        raise InputError(
            f"The array has no dimension {chosen!r}, only {', '.join(map(str, array.dims))}. "
            "Name the one that holds the variables with dim=."
        )
    return chosen
