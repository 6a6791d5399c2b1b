"""Any array as bands, and results back in the form that was given."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from rasterpca.core.affine import AffineMap
from rasterpca.core.encoding import Encoding
from rasterpca.core.fill.values import FRINGE_WIDTH, RUN_REACH, Fill
from rasterpca.core.reduction import Margin
from rasterpca.core.spacing import Spacing
from rasterpca.core.strips import Array
from rasterpca.core.variables import Variable, in_nanometres
from rasterpca.cube.foreign import Data, Packing, labelled_bands, unpacked
from rasterpca.engine.chunks import (
    Region,
    as_chunks,
    each_chunk,
    filtered,
    is_as_read,
    lazy_array,
)
from rasterpca.engine.executor import map_in_memory
from rasterpca.errors import InputError
from rasterpca.io.geo.coordinates import spatial_dims, with_grid_mapping
from rasterpca.io.locations import is_local
from rasterpca.io.read.valid_range import ANY_NUMBER
from rasterpca.options import LOCAL, MIB, Resources

# Optional boolean coordinates: the pixels that a fit may use, and those under cloud or shadow.
FIT, CLOUD = "fit", "cloud"
MODEL_ID = "model_id"  # the attribute by which scores name their model
NODATA_GIVEN = "nodata_given"  # the attribute that says that no more fill is to be looked for
ORIGIN = "made_from"  # the attribute that tells which files the bands were read from
# Fields of a Variable that travel as coordinates, and what stands for None there.
FACTS = {"role": "", "wavelength": np.nan, "unit": "", "position": 0}
MADE_UP_NAME, COUNTS = "made_up_name", "counts"
STORED = ("stored_dtype", "stored_fill", "stored_scale", "stored_offset")
# Where some band was upsampled: the size of its stored pixels along x, and the method.
STORED_RESOLUTION, RESAMPLING = "stored_resolution", "resampling"
GEOREFERENCING_ATTRIBUTES = ("crs", "transform", "grid_mapping")
# Chunks of an array in memory are views, so they can be large.
LEAST_CHUNK_BYTES, MEMORY_CHUNK_BYTES = 8 * MIB, 64 * MIB

Labels = tuple[Hashable, dict[Hashable, Any]]  # a dimension, and the coordinates along it


@dataclass(frozen=True)
class Bands:
    """Any supported array in the one form that our code works on.

    `pixels` has the bands first and in one chunk, as physical values with NaN for nodata.
    `labelled` has the same shape and carries the coordinates. `given` is what the user passed.
    """

    pixels: da.Array
    labelled: xr.DataArray
    given: Data
    packings: list[Packing]

    @classmethod
    def of(
        cls, data: Data, dim: Hashable | None = None, fills: tuple[float, ...] | None = None
    ) -> Bands:
        """`fills` replace those that the array's attributes declare."""
        labelled, packings = labelled_bands(data, dim)
        if fills is not None:
            packings = [replace(packing, fills=fills, valid=ANY_NUMBER) for packing in packings]
        if labelled.dtype.kind not in "buif":
            raise InputError(f"The array holds {labelled.dtype}, and PCA needs real numbers.")
        if labelled.size == 0:
            raise InputError(f"The array is empty: its sizes are {dict(labelled.sizes)}.")
        return cls._unpacking(labelled, data, packings)

    def with_packings(self, packings: list[Packing]) -> Bands:
        """The same stored numbers, under other fill values and scales."""
        return self._unpacking(self.labelled, self.given, packings)

    @classmethod
    def _unpacking(cls, labelled: xr.DataArray, data: Data, packings: list[Packing]) -> Bands:
        pixels = _lazy(labelled.variable)
        is_masked = np.ma.isMaskedArray(da.utils.meta_from_array(pixels))
        if is_masked or any(packing.changes_values for packing in packings):
            dtype = _float_type(pixels)
            unpack = partial(unpacked, packings=packings, dtype=dtype)
            pixels = each_chunk(unpack, pixels, dtype)
        return cls(pixels, labelled, data, packings)

    @property
    def dim(self) -> Hashable:
        return self.labelled.dims[0]

    @property
    def dtype(self) -> str:
        return _float_type(self.pixels)

    @property
    def is_lazy(self) -> bool:
        return self.labelled.chunks is not None

    @property
    def is_from_files(self) -> bool:
        """Whether it comes from `open_bands`."""
        return STORED[0] in self.labelled.coords

    def without(self, fill: Fill | None) -> Bands:
        """The same bands with NaN for this fill."""
        if not fill:
            return self
        reach = FRINGE_WIDTH + 2 * RUN_REACH if fill.fringe else 0
        return replace(self, pixels=filtered(fill.blanked, self.pixels, self.dtype, reach))

    def usable(self, resources: Resources) -> Resources:
        """The resources for a pass: pixels that are in memory are not sent to a cluster."""
        return resources if self.is_lazy else replace(resources, scheduler=LOCAL)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        names, are_words = self._names()
        keys = (*FACTS, MADE_UP_NAME, "common_name", COUNTS)
        columns = {key: self._along_bands(key) or [None] * len(names) for key in keys}
        # Coordinates outlive arithmetic: only a cube straight from its files holds what they say.
        is_unchanged = self.is_lazy and is_as_read(self.labelled.data)

        def variable(position: int) -> Variable:
            role, wavelength, unit, given_at, made_up_name, common_name, counts = (
                column[position] for column in columns.values()
            )
            return Variable(
                names[position],
                role or (common_name if isinstance(common_name, str) else None),
                _nanometres(wavelength),
                unit or None,
                are_words and names[position] != made_up_name,
                bool(counts)
                if is_unchanged and counts in (0, 1)
                else self.packings[position].counts,
                given_at if made_up_name is not None else None,
            )

        return tuple(map(variable, range(len(names))))

    @property
    def labels(self) -> Labels:
        coordinates = self.labelled.coords.variables.items()
        return self.dim, {name: one for name, one in coordinates if self.dim in one.dims}

    def mask(self, name: str) -> da.Array | None:
        """A boolean coordinate, if there is one, shaped and chunked like one band."""
        if name not in self.labelled.coords:
            return None
        sizes = {dim: size for dim, size in self.labelled.sizes.items() if dim != self.dim}
        mask = self.labelled[name].variable.set_dims(sizes).data
        return da.asarray(mask).rechunk(self.pixels.chunks[1:])

    def fitted_chunks(self, margin: Margin) -> da.Array:
        """`Chunk` objects that use the pixels that a fit may use."""
        return as_chunks(self.pixels, self.mask(FIT), margin)

    def as_images(self) -> Bands:
        """The same bands with their rows and columns last, for work that needs neighbours."""
        spatial = spatial_dims(self.labelled)
        if self.dim in spatial:
            raise InputError(
                f"Noise is measured between neighbours, and an array of {self.labelled.shape} has "
                "no rows and columns. Give it as (band, y, x)."
            )
        labelled = self.labelled.transpose(..., *spatial)
        if labelled.dims == self.labelled.dims:
            return self
        pixels = self.pixels.transpose(self.labelled.get_axis_num(labelled.dims))
        return replace(self, pixels=pixels, labelled=labelled)

    @cached_property
    def spacings(self) -> tuple[Spacing, ...]:
        """How each band was upsampled from its stored pixels, allowing for any later coarsening."""
        sizes, methods = self._along_bands(STORED_RESOLUTION), self._along_bands(RESAMPLING)
        columns = self.labelled[spatial_dims(self.labelled)[1]].values
        if not (sizes and methods and len(columns) > 1):
            return (Spacing(),) * len(self.pixels)
        return tuple(map(Spacing.of, np.divide(sizes, abs(columns[1] - columns[0])), methods))

    @property
    def encoding(self) -> Encoding:
        """How the bands were stored, as far as the array tells."""
        dtypes, fills, scales, offsets = (self._along_bands(name) for name in STORED)
        if dtypes and fills and scales and offsets:
            return Encoding.common(dtypes, [[fill] for fill in fills], scales, offsets)
        if any(one.is_square_root for one in self.packings):  # which no scale tag can express
            return Encoding.plain("float32", len(self.packings))
        own = (
            (self.labelled.dtype.name, one.fills, one.scale, one.offset) for one in self.packings
        )
        return Encoding.common(*zip(*own, strict=True))

    @property
    def named_components(self) -> list[int] | None:
        """Which components these are, if their names, such as PC2 or edited_pc2, tell."""
        names = [variable.name for variable in self.variables]
        matches = [re.search(r"(?i)(?<![a-z])PC[ _]?0*([1-9]\d*)", name) for name in names]
        numbers = [int(match[1]) for match in matches if match]
        is_named_after_its_file = len(names) > 1 and not self.variables[0].identified
        if not numbers or (is_named_after_its_file and numbers == numbers[:1] * len(names)):
            return None
        if len(numbers) < len(names):
            raise InputError(
                f"Only some of {', '.join(names)} say which component they are. "
                "Put pc1, pc2 and so on in all their names."
            )
        return numbers

    @property
    def sources(self) -> list[str]:
        """How an error names each band."""
        return self._along_bands("source") or [
            f"band {band.name.removeprefix('band ')}" for band in self.variables
        ]

    @property
    def files(self) -> list[str]:
        """The files that the pixels come from, as far as the array tells."""
        opened = self.labelled.encoding.get("source")
        if isinstance(named := self.labelled.attrs.get("files", []), str):
            named = json.loads(named) if named.startswith(('["', "[]")) else [named]
        return [*named, *filter(is_local, filter(None, [opened]))]

    def apply(
        self, affine: AffineMap, dtype: str, resources: Resources | None = None
    ) -> da.Array | Array:
        """The pixels under an affine map: lazy if the input was."""
        if not self.is_lazy:
            return map_in_memory(affine, self.pixels, dtype, resources or Resources())
        return each_chunk(
            partial(affine.apply, dtype=dtype), self.pixels, dtype, len(affine.matrix)
        )

    def wrap(self, values: da.Array | Array, labels: Labels, attributes: dict[str, Any]) -> Any:
        """New bands on the same grid: a DataArray with `labels`, or plain if the input was."""
        dim, coordinates = labels
        if not isinstance(self.given, xr.DataArray | xr.Dataset):
            return values
        given = self.labelled
        kept = {
            name: coordinate
            for name, coordinate in given.coords.variables.items()
            if self.dim not in coordinate.dims and name not in (dim, *coordinates)
        }
        place = {
            key: given.attrs[key]
            for key in (*GEOREFERENCING_ATTRIBUTES, ORIGIN)
            if key in given.attrs
        }
        # Classic netCDF has no lists of strings.
        attrs = {"files": json.dumps(self.files), **place, **attributes}
        result = xr.DataArray(values, kept | coordinates, (dim, *given.dims[1:]), attrs=attrs)
        result.name = "scores" if dim == "component" else "bands"
        return with_grid_mapping(result)

    def with_values(self, values: da.Array | Array) -> Any:
        """New values for the same bands, with the same labels and order of dimensions."""
        names = {key: value for key, value in self.labelled.attrs.items() if key == "long_name"}
        result = self.wrap(values, self.labels, names)
        return (
            result.transpose(*self.given.dims) if isinstance(self.given, xr.DataArray) else result
        )

    def _names(self) -> tuple[list[str], bool]:
        """The bands' names, and whether they are words, as opposed to numbers or dates."""
        labels = self.labelled[self.dim].values
        described = np.ravel(self.labelled.attrs.get("long_name", [])).tolist()
        if labels.dtype.kind == "M":
            return np.datetime_as_string(labels, "auto").tolist(), False
        if labels.dtype.kind not in "ui":
            return list(map(str, labels)), labels.dtype.kind != "f"
        numbers = labels + (self.dim not in self.labelled.coords)
        if self.dim == "component":
            return [f"PC{number}" for number in numbers], True
        # rioxarray numbers the bands from 1, and keeps all the file's descriptions in an attribute.
        is_described = all(described) and 1 <= numbers.min() <= numbers.max() <= len(described)
        if is_described and len(set(numbers)) == len(numbers):
            return [str(described[number - 1]) for number in numbers], True
        return list(map(str, numbers)), False

    def _along_bands(self, name: Hashable) -> list[Any]:
        coordinates = self.labelled.coords.variables
        is_per_band = name in coordinates and coordinates[name].dims == (self.dim,)
        return coordinates[name].values.tolist() if is_per_band else []


def band_labels(dim: Hashable, variables: Sequence[Variable]) -> Labels:
    """The bands' names, and each other fact that is known of any band."""
    names = [variable.name for variable in variables]
    if names == [str(number) for number in range(1, len(names) + 1)]:
        return dim, {dim: list(map(int, names))}
    coordinates: dict[Hashable, Any] = {dim: names}
    for key, unknown in FACTS.items():
        values = [getattr(variable, key) for variable in variables]
        if key != dim and any(values):
            coordinates[key] = dim, [value or unknown for value in values]
    if not all(variable.identified for variable in variables):
        coordinates[MADE_UP_NAME] = dim, ["" if one.identified else one.name for one in variables]
    return dim, coordinates


def _float_type(pixels: da.Array) -> str:
    """The float type that holds these values exactly."""
    return np.promote_types(pixels.dtype, np.float32).name


def _lazy(values: xr.Variable) -> da.Array:
    if values.chunks is not None:
        return values.data.rechunk({0: -1})
    # Each chunk is a run of pixels. da.from_array would copy and hash the pixels,
    # and load those that are still in a file.
    size = min(max(values.nbytes // 2 + MIB, LEAST_CHUNK_BYTES), MEMORY_CHUNK_BYTES)
    chunk, room = list(values.shape), size // (len(values) * values.dtype.itemsize)
    for axis in range(values.ndim - 1, 0, -1):
        chunk[axis] = max(1, min(chunk[axis], room))
        room //= values.shape[axis]
    return lazy_array(partial(_values_in, values), values.shape, tuple(chunk), values.dtype)


def _values_in(values: xr.Variable, region: Region) -> Array:
    return values[region].values


def _nanometres(value: Any) -> float | None:
    return in_nanometres(value) if isinstance(value, int | float) and value > 0 else None
