"""Writes a tiled GeoTIFF, chunk by chunk, and proves that it is whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from math import sqrt
from pathlib import Path

import numpy as np
import rasterio

from rasterpca.core.strips import Array
from rasterpca.core.summary import Summary
from rasterpca.core.variables import Variable
from rasterpca.io.gdal import (
    GDAL_ERRORS,
    Dataset,
    are_stored,
    block_counts,
    environment,
    root_cause,
)
from rasterpca.io.grid import Grid
from rasterpca.io.window import Shape, round_up
from rasterpca.options import Compression

CLASSIC_TIFF_BYTES = 3_900_000_000  # under 4 GiB by more than compression can ever add
# Float pixels hardly compress, so the fastest level loses almost nothing.
CODECS = {
    None: {},
    "deflate": {"compress": "deflate", "zlevel": 1},
    "zstd": {"compress": "zstd", "zstd_level": 1},
}


@dataclass(frozen=True)
class Layout:
    """All of a GeoTIFF but its pixels."""

    grid: Grid
    variables: Sequence[Variable]
    dtype: str
    tile: Shape
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def bytes(self) -> int:
        """The size of the pixels, uncompressed."""
        rows, columns = map(round_up, (self.grid.height, self.grid.width), self.tile)
        return len(self.variables) * rows * columns * np.dtype(self.dtype).itemsize


class GeoTiff:
    """Failures come out as OSError, for the caller to name the file that the user asked for."""

    def __init__(self, dataset: Dataset, compressed: bool) -> None:
        self._dataset = dataset
        self._compressed = compressed
        self._unconfirmed: Iterable[tuple[int, ...]] = ()

    def write(self, block: Array, rows: slice, columns: slice) -> None:
        """The window must consist of whole tiles: GDAL drops errors in the others."""
        self._dataset.write(block, window=((rows.start, rows.stop), (columns.start, columns.stop)))
        self.confirm()
        if self._compressed:
            sides = zip((rows, columns), self._dataset.block_shapes[0], strict=True)
            tiles = [range(along.start // side, -(-along.stop // side)) for along, side in sides]
            self._unconfirmed = product(range(len(block)), *tiles)

    def confirm(self) -> None:
        """GDAL's compression threads fail in silence, and closing makes their tiles nodata.

        Asking waits for those threads, so `write` asks about the chunk before.
        """
        if not are_stored(self._dataset, self._unconfirmed):
            raise OSError("some of its pixels were not stored")

    def tag_statistics(self, summaries: Sequence[Summary]) -> None:
        for index, summary in enumerate(summaries, 1):
            self._dataset.update_tags(index, **statistics_tags(summary))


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
    return {f"STATISTICS_{name}": repr(float(value)) for name, value in values.items()}


def retag_statistics(path: Path, summaries: Sequence[Summary]) -> None:
    with _checked(path, "r+") as dataset:
        GeoTiff(dataset, compressed=False).tag_statistics(summaries)


@contextmanager
def creating(
    path: Path, layout: Layout, compress: Compression | None, threads: int
) -> Iterator[GeoTiff]:
    profile = {
        "driver": "GTiff",
        "count": len(layout.variables),
        "dtype": layout.dtype,
        "nodata": np.nan,
        "tiled": True,
        "blockysize": layout.tile[0],
        "blockxsize": layout.tile[1],
        "interleave": "band",
        "photometric": "minisblack",
        "bigtiff": "yes" if layout.bytes > CLASSIC_TIFF_BYTES else "no",
        "num_threads": threads,
        # Otherwise tiles of pure nodata wait for the close, when no other work overlaps them.
        "@write_empty_tiles_synchronously": True,
        **CODECS[compress],
        **layout.grid.profile,
    }
    with _checked(path, "w", **profile) as dataset:
        _describe(dataset, layout)
        file = GeoTiff(dataset, bool(compress))
        yield file
        file.confirm()


@contextmanager
def _checked(path: Path, mode: str, **profile: object) -> Iterator[Dataset]:
    try:
        with environment(CHECK_DISK_FREE_SPACE=False):
            with rasterio.open(path, mode, **profile) as dataset:
                yield dataset
                tags = [dataset.tags(index) for index in dataset.indexes]
            # Closing reports no error, so look at what reached the disk.
            with rasterio.open(path) as dataset:
                blocks = np.ndindex(block_counts(dataset))
                is_whole = are_stored(dataset, blocks, path.stat().st_size)
                if not is_whole or tags != [dataset.tags(index) for index in dataset.indexes]:
                    raise OSError("its end was not stored")
    except GDAL_ERRORS as error:
        raise OSError(root_cause(error)) from None


def _describe(dataset: Dataset, layout: Layout) -> None:
    dataset.update_tags(**layout.tags)
    for index, variable in enumerate(layout.variables, 1):
        dataset.set_band_description(index, variable.name)
        if variable.unit:
            dataset.set_band_unit(index, variable.unit)
        if variable.wavelength:
            dataset.update_tags(
                index, wavelength=variable.wavelength, wavelength_units="Nanometers"
            )
