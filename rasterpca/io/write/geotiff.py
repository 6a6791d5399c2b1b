"""Writes a tiled GeoTIFF, chunk by chunk, and proves that it is whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, product
from math import ceil, sqrt
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp

from rasterpca.core.encoding import Encoded, Encoding
from rasterpca.core.forking import no_fork
from rasterpca.core.summary import Summary
from rasterpca.core.variables import Dropped, Variable
from rasterpca.io.gdal import (
    GDAL_ERRORS,
    PIXELS_ONLY,
    Dataset,
    are_stored,
    block_counts,
    environment,
    opened,
    root_cause,
)
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.window import Shape, Window, round_up
from rasterpca.io.write.reserving import reserve
from rasterpca.options.writing import Compression

CLASSIC_TIFF_BYTES = 3_900_000_000  # under 4 GiB by more than compression can ever add
OVERVIEW_TILE = 128  # the least that GDAL gives an overview
COLOURS = ("red", "green", "blue")
# Float pixels hardly compress, so the fastest level loses almost nothing.
CODECS = {
    None: {},
    "deflate": {"compress": "deflate", "zlevel": 1},
    "zstd": {"compress": "zstd", "zstd_level": 1},
}


@dataclass(frozen=True)
class Layout:
    """A raster's header. `dropped` bands keep their places, and hold only nodata.

    A raster of classes has a `palette`: the red, green, blue and alpha of each value.
    `may_lack_pixels` is false where it is known that every pixel is valid.
    """

    grid: Grid
    variables: Sequence[Variable]
    encoding: Encoding
    tile: Shape
    tags: Mapping[str, str] = field(default_factory=dict)
    dropped: Dropped = ()
    overviews: int = 0
    palette: Mapping[int, tuple[int, int, int, int]] = field(default_factory=dict)
    may_lack_pixels: bool = True
    has_classes: bool = False

    @property
    def count(self) -> int:
        return len(self.variables) + len(self.dropped)

    @property
    def is_discrete(self) -> bool:
        """Whether its values are classes, which overviews must not average."""
        return bool(self.palette) or self.has_classes

    @cached_property
    def indexes(self) -> list[int]:
        """The file's number for each of the `variables`."""
        dropped = dict(self.dropped)
        return [place + 1 for place in range(self.count) if place not in dropped]

    @property
    def all_variables(self) -> list[Variable]:
        """Those of all the file's bands in their order, the dropped ones included."""
        kept, dropped = iter(self.variables), dict(self.dropped)
        return [dropped.get(place) or next(kept) for place in range(self.count)]

    @property
    def bytes(self) -> int:
        """The size of the pixels, uncompressed, with the overviews that it is to get."""
        overview_tile = tuple(max(side, OVERVIEW_TILE) for side in self.tile)
        tiles = [self.tile] + [overview_tile] * self.overviews
        pixels = sum(
            round_up(ceil(self.grid.height / 2**level), rows)
            * round_up(ceil(self.grid.width / 2**level), columns)
            for level, (rows, columns) in enumerate(tiles)
        )
        return self.count * pixels * np.dtype(self.encoding.dtype).itemsize


@dataclass(frozen=True)
class File:
    """An output file or Zarr store, which holds all `bands` of a raster, or one."""

    path: Path
    layout: Layout
    bands: slice

    @classmethod
    def at(cls, paths: Sequence[Path], layout: Layout) -> list[File]:
        """One file, or a file for each band."""
        if len(paths) == 1:
            return [cls(paths[0], layout, slice(None))]
        return [
            cls(
                path,
                replace(layout, variables=[one], encoding=layout.encoding.taking([n])),
                np.s_[n : n + 1],
            )
            for n, (path, one) in enumerate(zip(paths, layout.variables, strict=True))
        ]


class GeoTiff:
    """A GeoTIFF that is open for writing.

    Failures are raised as OSError, so that the caller can name the file that the user asked for.
    """

    def __init__(self, dataset: Dataset, file: File, compressed: bool = False) -> None:
        self._dataset, self._compressed = dataset, compressed
        self._layout, self._bands = file.layout, file.bands
        self._unconfirmed: Iterable[tuple[int, ...]] = ()

    def write(self, block: Encoded, window: Window) -> None:
        """Write a window, which must consist of whole tiles: GDAL drops errors in partial ones."""
        indexes = self._layout.indexes
        self._dataset.write(block.numbers[self._bands], indexes, window=(window[::2], window[1::2]))
        if block.mask is not None:
            self._dataset.write_mask(block.mask, window=(window[::2], window[1::2]))
        self.confirm()
        if self._compressed:
            sides = zip(window[:2], window[2:], self._layout.tile, strict=True)
            tiles = [range(start // side, -(-stop // side)) for start, stop, side in sides]
            self._unconfirmed = product([index - 1 for index in indexes], *tiles)

    def confirm(self) -> None:
        """Raise OSError unless the previous chunk's tiles were stored.

        GDAL's compression threads fail silently, and closing then makes their tiles nodata. The
        check waits for those threads, so `write` checks one chunk behind.
        """
        if not are_stored(self._dataset, self._unconfirmed):
            raise OSError("some of its pixels were not stored")

    def tag_statistics(self, summaries: Sequence[Summary]) -> None:
        pairs = zip(self._layout.indexes, summaries[self._bands], strict=True)
        for band, (index, summary) in enumerate(pairs):
            tags = statistics_tags(self._layout.encoding.summary(summary, band))
            self._dataset.update_tags(index, **tags)


def statistics_tags(summary: Summary) -> dict[str, str]:
    moments = summary.moments
    if not moments.count or summary.minimum > summary.maximum:
        return {}
    values = {
        "MINIMUM": summary.minimum,
        "MAXIMUM": summary.maximum,
        "MEAN": moments.mean[0],
        "STDDEV": sqrt(max(0, moments.scatter[0, 0]) / moments.count),
    }
    return {f"STATISTICS_{name}": repr(float(value) + 0) for name, value in values.items()}


def retag_statistics(file: File, summaries: Sequence[Summary]) -> None:
    with _checked(file, "r+") as dataset:
        GeoTiff(dataset, file).tag_statistics(summaries)


@contextmanager
def creating(file: File, compress: Compression | None, threads: int) -> Iterator[GeoTiff]:
    layout = file.layout
    profile = {
        "driver": "GTiff",
        "count": layout.count,
        "dtype": layout.encoding.dtype,
        "nodata": layout.encoding.nodata,
        "tiled": True,
        "blockysize": layout.tile[0],
        "blockxsize": layout.tile[1],
        "interleave": "band",
        "photometric": "palette" if layout.palette else "minisblack",
        "bigtiff": bigtiff(layout.bytes),
        "num_threads": threads,
        # Otherwise tiles of pure nodata wait for the close, when no other work overlaps them.
        "@write_empty_tiles_synchronously": True,
        **CODECS[compress],
        **layout.grid.profile,
    }
    with _checked(file, "w", **profile) as dataset:
        _describe(dataset, layout)
        if not compress:
            reserve(file.path, replace(layout, overviews=0).bytes)
        geotiff = GeoTiff(dataset, file, bool(compress))
        yield geotiff
        geotiff.confirm()


def bigtiff(size: float) -> str:
    return "yes" if size > CLASSIC_TIFF_BYTES else "no"


@contextmanager
def writing_errors(**settings: object) -> Iterator[None]:
    try:
        with environment(CHECK_DISK_FREE_SPACE=False, GDAL_TIFF_INTERNAL_MASK=True, **settings):
            yield
    except GDAL_ERRORS as error:
        raise OSError(root_cause(error)) from None


def check_stored(path: Path, layout: Layout, overviews: int = 0) -> None:
    """Raise OSError unless every image and mask reached the disk: closing reports no error."""
    for directory in range((1 + overviews) * (2 if layout.encoding.nodata is None else 1)):
        with rasterio.open(f"GTIFF_DIR:{directory + 1}:{path}", **PIXELS_ONLY) as dataset:
            if not are_stored(dataset, np.ndindex(block_counts(dataset)), path.stat().st_size):
                raise OSError("its end was not stored")


@contextmanager
def _checked(file: File, mode: str, **profile: object) -> Iterator[Dataset]:
    with writing_errors():
        with no_fork:
            dataset = opened(file.path, mode, **profile)
        try:
            yield dataset
            tags = [dataset.tags(index) for index in dataset.indexes]
        finally:
            with no_fork:
                dataset.close()
        with no_fork:
            check_stored(file.path, file.layout)
            with opened(file.path, **PIXELS_ONLY) as dataset:
                if tags != [dataset.tags(index) for index in dataset.indexes]:
                    raise OSError("its tags were not stored")


def _describe(dataset: Dataset, layout: Layout) -> None:
    dataset.update_tags(**layout.tags)
    if layout.palette:
        dataset.write_colormap(1, layout.palette)
    encoding = layout.encoding
    if set(encoding.scales) != {1} or any(encoding.offsets):
        own = dict(zip(layout.indexes, count(), strict=False))
        encoding = encoding.taking([own.get(index, 0) for index in dataset.indexes])
        dataset.scales, dataset.offsets = encoding.scales, encoding.offsets
    variables = dict(zip(layout.indexes, layout.variables, strict=True))
    roles = {one.role: index for index, one in variables.items() if one.role in COLOURS}
    if len(roles) == len(COLOURS):  # so that a GIS opens it in colour
        colours = {index: ColorInterp[str(role)] for role, index in roles.items()}
        dataset.colorinterp = [colours.get(n, ColorInterp.undefined) for n in dataset.indexes]
    for index, variable in enumerate(layout.all_variables, 1):
        dataset.set_band_description(index, variable.name)
        if variable.unit:
            dataset.set_band_unit(index, variable.unit)
        if variable.wavelength:
            dataset.update_tags(
                index, wavelength=variable.wavelength, wavelength_units="Nanometers"
            )
