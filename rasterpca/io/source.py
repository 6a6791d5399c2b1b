"""Frozen, picklable descriptions of what to read. They hold no pixels and no handles."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from rasterpca.core.model import Variable
from rasterpca.core.strips import Array
from rasterpca.io.grid import Grid
from rasterpca.io.locations import is_local, shown
from rasterpca.io.tiling import Shape

HUGE = 1e30  # no measurement is this large


@dataclass(frozen=True, eq=False)
class Raster:
    """One GDAL dataset.

    `costly` says that its blocks must be decoded or fetched to be read, and `direct` that GDAL
    may copy pixels straight from the file.
    """

    path: str = field(repr=False)
    driver: str
    grid: Grid
    count: int
    block: Shape
    pixel_interleaved: bool
    costly: bool
    direct: bool
    files: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return shown(self.path)


@dataclass(frozen=True)
class Planes:
    """Bands of one raster that are read in one call, or else GDAL's masks of those bands."""

    raster: Raster
    indexes: tuple[int, ...]
    dtype: str
    are_masks: bool = False


@dataclass(frozen=True)
class Flags:
    """The pixels at which every one of these planes holds one of `values`."""

    planes: tuple[Planes, ...]
    values: tuple[float, ...]

    def test(self, stored: Array) -> Array:
        return np.logical_and.reduce(holds(stored, self.values))


@dataclass(frozen=True)
class Band:
    """One variable: stored * scale + offset, or NaN where it holds a fill or a mask is set."""

    raster: Raster
    index: int
    dtype: str
    variable: Variable
    fills: tuple[float, ...] = ()
    masks: tuple[Flags, ...] = ()
    scale: float = 1.0
    offset: float = 0.0

    @property
    def fits_float32(self) -> bool:
        """Whether float32 keeps every stored step apart, with digits to spare."""
        small = np.can_cast(self.dtype, np.float32)
        return small and abs(self.offset) <= 2**17 * abs(self.scale)

    def __str__(self) -> str:
        return str(self.raster) if self.raster.count == 1 else f"band {self.index} of {self.raster}"


@dataclass(frozen=True)
class Stack:
    """Bands on an output grid, and a line for each decision that was made about them."""

    bands: tuple[Band, ...]
    grid: Grid
    notes: tuple[str, ...] = ()

    @property
    def dtype(self) -> str:
        return "float32" if all(band.fits_float32 for band in self.bands) else "float64"

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(band.variable for band in self.bands)

    @property
    def files(self) -> list[str]:
        """The local files that are read, sidecars included."""
        return [file for raster in self.rasters for file in raster.files if is_local(file)]

    @property
    def rasters(self) -> list[Raster]:
        masks = (planes for band in self.bands for mask in band.masks for planes in mask.planes)
        rasters = [band.raster for band in self.bands] + [planes.raster for planes in masks]
        return list(dict.fromkeys(rasters))


def holds(stored: Array, values: tuple[float, ...]) -> Array:
    """Where `stored` is one of `values`, allowing for the rounding of float nodata tags."""
    found = [_is_value(stored, value) for value in values]
    return np.logical_or.reduce(found) if len(found) > 1 else found[0]


def _is_value(stored: Array, value: float) -> Array:
    if stored.dtype.kind != "f":
        return stored == (int(value) if value.is_integer() else value)
    if abs(value) > HUGE:  # a type's extreme, which tags give to as few as two digits
        return stored >= HUGE if value > 0 else stored <= -HUGE
    slack = abs(value) * 2 * float(np.finfo(np.float32).eps)
    return (stored >= value - slack) & (stored <= value + slack)
