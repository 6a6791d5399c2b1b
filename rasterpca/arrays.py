"""Other people's arrays as bands, and results back in the form that was given."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from rasterpca.chunked import computed, lazy_array
from rasterpca.core.model import Variable
from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.io.coordinates import spatial_dims
from rasterpca.io.tiling import CHUNK_BYTES

Data = xr.DataArray | xr.Dataset | Array | da.Array

# Optional boolean coordinates: the pixels that a fit may use, and those under cloud or shadow.
FIT, CLOUD = "fit", "cloud"


@dataclass(frozen=True)
class Bands:
    """`pixels` has the variables first and in one chunk, with NaN for invalid pixels.

    `labelled` has the same shape and carries the coordinates. `given` is what the user passed.
    """

    pixels: da.Array
    labelled: xr.DataArray
    given: Data

    @classmethod
    def of(cls, data: Data, dim: Hashable | None = None) -> Bands:
        labelled = _labelled(data)
        labelled = labelled.transpose(_variable_dim(labelled, dim), ...)
        if labelled.dtype.kind not in "buif":
            raise InputError(f"The array holds {labelled.dtype}, and PCA needs real numbers.")
        if labelled.size == 0:
            raise InputError(f"The array is empty: its sizes are {dict(labelled.sizes)}.")
        return cls(_lazy(labelled.data), labelled, data)

    @property
    def dtype(self) -> str:
        """The float type that holds these values exactly."""
        return np.promote_types(self.pixels.dtype, np.float32).name

    @property
    def variables(self) -> tuple[Variable, ...]:
        dim = self.labelled.dims[0]
        count = len(self.pixels)
        names = self._along_bands(dim) or range(1, count + 1)
        if dim == "component":
            names = [f"PC{name}" if isinstance(name, int) else name for name in names]
        facts = (self._along_bands(key) or [None] * count for key in ("role", "wavelength", "unit"))
        return tuple(
            Variable(str(name), role or None, _number(wavelength), unit or None)
            for name, role, wavelength, unit in zip(names, *facts, strict=True)
        )

    @property
    def with_fit_mask(self) -> list[da.Array]:
        """The pixels and, if only some may be fitted, a mask of one band in the same chunks."""
        if FIT not in self.labelled.coords:
            return [self.pixels]
        sizes = dict(self.labelled.sizes) | {self.labelled.dims[0]: 1}
        mask = da.asarray(self.labelled[FIT].variable.set_dims(sizes).data)
        return [self.pixels, mask.rechunk((1, *self.pixels.chunks[1:]))]

    @property
    def component_numbers(self) -> list[int]:
        """Which components these are: by their names if all are such as PC2, else by position."""
        matches = [re.fullmatch(r"PC([1-9]\d*)", variable.name) for variable in self.variables]
        named = [int(match[1]) for match in matches if match]
        return named if len(named) == len(matches) else list(range(1, len(matches) + 1))

    @property
    def sources(self) -> list[str]:
        """How an error names each band."""
        return self._along_bands("source") or [f"band {band.name}" for band in self.variables]

    @property
    def files(self) -> list[str]:
        """The files that the pixels come from, as far as the array tells."""
        opened = self.labelled.encoding.get("source")
        return [*self.labelled.attrs.get("files", []), *([opened] if opened else [])]

    def like_given(self, pixels: da.Array, dim: Hashable, coordinates: dict[Hashable, Any]) -> Any:
        """`pixels` with `dim` in place of the bands: lazy and labelled if the input was."""
        is_lazy = isinstance(self.labelled.data, da.Array)
        values = pixels if is_lazy else computed(pixels)
        if not isinstance(self.given, xr.DataArray | xr.Dataset):
            return values
        old, *others = self.labelled.dims
        kept = {
            name: along for name, along in self.labelled.coords.items() if old not in along.dims
        }
        result = xr.DataArray(
            values, kept | coordinates, (dim, *others), attrs={"files": self.files}
        )
        result.name = f"{dim}s"
        return result

    def _along_bands(self, name: Hashable) -> list[Any]:
        coordinates = self.labelled.coords
        is_per_band = name in coordinates and coordinates[name].dims == self.labelled.dims[:1]
        return coordinates[name].values.tolist() if is_per_band else []


def band_coordinates(dim: Hashable, variables: Sequence[Variable]) -> dict[Hashable, Any]:
    """The bands' names, and those of their roles, wavelengths and units that any band has."""
    coordinates: dict[Hashable, Any] = {dim: [variable.name for variable in variables]}
    for key, unknown in (("role", ""), ("wavelength", np.nan), ("unit", "")):
        values = [getattr(variable, key) for variable in variables]
        if any(values) and key != dim:
            coordinates[key] = dim, [value or unknown for value in values]
    return coordinates


def _labelled(data: Data) -> xr.DataArray:
    if isinstance(data, xr.Dataset):
        return data.to_dataarray("band")
    if isinstance(data, xr.DataArray):
        return data
    if not isinstance(data, np.ndarray | da.Array) or data.ndim < 2:
        raise InputError(
            f"Expected a DataArray, a Dataset or a (band, y, x) array, not a {type(data).__name__} "
            f"of shape {np.shape(data)}. Open files with rasterpca.open_bands."
        )
    return xr.DataArray(data, dims=("band", *(f"axis_{n}" for n in range(1, data.ndim))))


def _variable_dim(array: xr.DataArray, dim: Hashable | None) -> Hashable:
    others = [name for name in array.dims if name not in spatial_dims(array)]
    chosen = dim or ("band" if "band" in array.dims or len(others) != 1 else others[0])
    if chosen not in array.dims:
        raise InputError(
            f"The array has no dimension {chosen!r}, only {', '.join(map(str, array.dims))}. "
            "Name the one that holds the variables with dim=."
        )
    return chosen


def _lazy(values: Array | da.Array) -> da.Array:
    if isinstance(values, da.Array):
        return values.rechunk({0: -1})
    # da.from_array would copy and hash the pixels.
    chunk, room = list(values.shape), CHUNK_BYTES // (len(values) * values.itemsize)
    for axis in range(values.ndim - 1, 0, -1):
        chunk[axis] = max(1, min(chunk[axis], room))
        room //= chunk[axis]
    return lazy_array(values.__getitem__, values.shape, tuple(chunk), values.dtype)


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and value > 0 else None
