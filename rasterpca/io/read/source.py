"""Frozen, picklable descriptions of what to read. They hold no pixels and no handles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rasterpca.core.variables import Dropped, Variable
from rasterpca.io.fingerprints import Snapshot, origin_tag
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.shapes import Shapes
from rasterpca.io.geo.window import Shape, Window
from rasterpca.io.locations import file_on_disk, shown
from rasterpca.io.read.valid_range import ANY_NUMBER, Range

MODEL_TAG, ORIGIN_TAG = "RASTERPCA_MODEL", "RASTERPCA_INPUTS"


@dataclass(frozen=True, eq=False)
class Raster:
    """One GDAL dataset.

    `costly` says that its blocks must be decoded or fetched to be read, and `direct` that GDAL
    may copy pixels straight from the file. `model_id` is set in the scores that a model made,
    and `origin` in all our results: see `origin_tag`.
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
    snapshot: Snapshot = field(repr=False)
    origin: str
    model_id: str | None
    has_palette: bool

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
    """A test that marks pixels by their stored values.

    It marks those at which every plane holds one of `values`, has one of `bits` set, or has all
    the bits of one of `fields` set. It also marks those beyond the planes' extent.
    """

    planes: tuple[Planes, ...]
    values: tuple[float, ...] = ()
    bits: int = 0
    fields: tuple[int, ...] = ()


@dataclass(frozen=True)
class Exclusion:
    """The pixels that some flags mark or that lie outside some shapes. `inverted`: all others."""

    parts: tuple[Flags | Shapes, ...]
    inverted: bool = False

    @property
    def flags(self) -> list[Flags]:
        return [part for part in self.parts if isinstance(part, Flags)]


@dataclass(frozen=True)
class Band:
    """One variable: stored * scale + offset, or NaN where it holds a fill or a mask is set.

    `declares_fill` says that the file, the product or the user has settled what is fill.
    `presumed_fills` are masked like `fills`, but are undeclared and may not occur.
    `qualifier`, such as a date, sets it apart from a band of the same name in another product.
    If it `is_square_root`, the scaled value is then squared, and keeps its sign.
    Stored numbers outside `valid` are nodata.
    """

    raster: Raster
    index: int
    dtype: str
    variable: Variable
    fills: tuple[float, ...] = ()
    masks: tuple[Flags, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    declares_fill: bool = False
    presumed_fills: tuple[float, ...] = ()
    flagged_bad: bool = False
    qualifier: str = ""
    is_square_root: bool = False
    valid: Range = ANY_NUMBER

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def planes(self) -> Planes:
        return Planes(self.raster, (self.index,), self.dtype)

    @property
    def counts(self) -> bool | None:
        """Whether its values are unscaled DN. For floats, only their pixels can tell."""
        if self.scale != 1:
            return False
        return np.dtype(self.dtype).kind in "ui" or self.variable.counts

    @property
    def fits_float32(self) -> bool:
        """Whether float32 has the range and precision for its values after scale and offset."""
        small = np.can_cast(self.dtype, np.float32)
        is_in_range = 1e-25 < abs(self.scale) < 1e25
        return small and is_in_range and abs(self.offset) <= 2**17 * abs(self.scale)

    def __str__(self) -> str:
        return str(self.raster) if self.raster.count == 1 else f"band {self.index} of {self.raster}"


@dataclass(frozen=True)
class Stack:
    """Bands on an output grid, and a line for each decision that was made about them.

    `excluded` pixels are NaN in every band. `unfitted` and `clouds` keep their values and stay
    out of the fit. `other_files` were named by the user, or read to make this description.
    """

    bands: tuple[Band, ...]
    grid: Grid
    resampling: str | None = None
    excluded: tuple[Exclusion, ...] = ()
    unfitted: tuple[Exclusion, ...] = ()
    clouds: tuple[Exclusion, ...] = ()
    other_files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    dropped: Dropped = ()
    finds_fill: bool = False  # whether to look for fill that nobody declared

    def without(self, unwanted: Sequence[int]) -> Stack:
        """Drop the bands at these positions, and remember where they were."""
        gone = dict(self.dropped)
        places = [n for n in range(len(self.bands) + len(gone)) if n not in gone]
        gone |= {places[number]: self.bands[number].variable for number in unwanted}
        kept = (band for place, band in zip(places, self.bands, strict=True) if place not in gone)
        return replace(self, bands=tuple(kept), dropped=tuple(sorted(gone.items())))

    @property
    def dtype(self) -> str:
        return "float32" if all(band.fits_float32 for band in self.bands) else "float64"

    @property
    def window(self) -> Window:
        """The part of the grid that the polygons of a mask leave."""
        window = self.grid.window
        for exclusion in self.excluded:
            if isinstance(shapes := exclusion.parts[0], Shapes) and not exclusion.inverted:
                around = window.clipped(shapes.window)
                window = around if around.area else window
        return window

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(replace(band.variable, counts=band.counts) for band in self.bands)

    @property
    def files(self) -> list[str]:
        """The files on this machine that were named or are read, sidecars included."""
        files = [file for raster in self._distinct_rasters for file in raster.files]
        return list(filter(None, map(file_on_disk, dict.fromkeys([*files, *self.other_files]))))

    def check_unchanged(self, most_each: int | None = None) -> None:
        """Refuse if a raster's file, of its first `most_each`, has changed since it was opened."""
        for raster in self._distinct_rasters:
            raster.snapshot.check(most_each)

    @cached_property
    def origin(self) -> str:
        return origin_tag(dict.fromkeys(band.raster.path for band in self.bands))

    @cached_property
    def _distinct_rasters(self) -> list[Raster]:
        return list(dict.fromkeys(self._rasters()))

    def _rasters(self) -> Iterator[Raster]:
        masks = {mask for band in self.bands for mask in band.masks}
        exclusions = *self.excluded, *self.unfitted, *self.clouds
        masks.update(flags for one in exclusions for flags in one.flags)
        yield from (band.raster for band in self.bands)
        yield from (planes.raster for mask in masks for planes in mask.planes)


def planes_of(bands: Sequence[Band]) -> tuple[Planes, ...]:
    """The fewest reads that give these bands, each raster's in order."""
    indexes: dict[tuple[Raster, str], list[int]] = {}
    for band in bands:
        indexes.setdefault((band.raster, band.dtype), []).append(band.index)
    return tuple(Planes(raster, tuple(some), dtype) for (raster, dtype), some in indexes.items())
