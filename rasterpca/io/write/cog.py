"""Turns a finished GeoTIFF into a cloud-optimised one.

A COG has its overviews before its pixels, so it is made as a copy of a plain file. The largest
overviews are averaged from each chunk while it is in memory, and written beside the plain file as
GDAL's external overviews. GDAL makes the smaller ones from those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import gcd

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import Resampling

from rasterpca.core.forking import no_fork
from rasterpca.core.strips import Array
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.window import Window
from rasterpca.io.read.resample import Axis, Parallel
from rasterpca.io.tiling import TILE_STEP
from rasterpca.io.write.geotiff import CODECS, File, Layout, bigtiff, check_stored, writing_errors
from rasterpca.options.writing import Compression

TILE = 512
GROWTH = 4 / 3  # what overviews add
MOST_CHUNK_LEVELS = 2  # which are 15/16 of the work


def plain_layout(layout: Layout, rows: Sequence[int], columns: Sequence[int]) -> Layout:
    """The layout of the intermediate GeoTIFF, for chunks of these sizes.

    Its tiles must nest in the final ones. Otherwise GDAL copies whole rows, and rewrites each tile
    of a wide raster a hundred times.
    """
    down, across = (gcd(TILE, *sizes[:-1]) for sizes in (rows, columns))
    levels = ((max(layout.grid.shape) - 1) // TILE).bit_length()
    return replace(layout, tile=(down, across), overviews=levels)


def overview_files(file: File) -> list[File]:
    """The overviews of a plain file that its chunks can fill with whole tiles, largest first."""
    layout = file.layout
    halvings = (min(layout.tile) // TILE_STEP).bit_length() - 1
    levels = 0 if layout.is_discrete else min(layout.overviews, halvings, MOST_CHUNK_LEVELS)
    return list(accumulate(range(levels), lambda larger, _: _overview_of(larger), initial=file))[1:]


def halved(values: Array, window: Window, grid: Grid) -> tuple[Array, Window]:
    """The averages of one chunk of `grid`, and their window in the next overview.

    If the grid's size is odd, the first row or column of averages reaches one pixel into the chunk
    before. The chunk's own edge stands in for that.
    """
    half = Window(*(-(-edge // 2) for edge in window))
    result = np.empty((len(values), *half.shape), values.dtype)
    axes = (Axis(0, size / -(-size // 2), size) for size in grid.shape)
    Parallel(next(axes), next(axes), "average").resample(values, window, half, result)
    return result, half


def make_cloud_optimised(file: File, compress: Compression | None, threads: int) -> None:
    """Rewrite a GeoTIFF and its `overview_files` as one file, in the cloud-optimised order.

    GDAL's COG driver is not used: it interleaves by pixel, and one such tile of 2,048 bands takes 2
    GiB.
    """
    layout, parts = file.layout, [file, *overview_files(file)]
    _add_overviews(parts[-1], threads)
    copy = file.path.with_name(f"{file.path.name}.cog")
    side = TILE if min(layout.grid.shape) > TILE else TILE // 4  # less padding for a thin one
    settings = {
        "GDAL_NUM_THREADS": threads if compress else 1,  # which else only add copies
        "GDAL_DISABLE_READDIR_ON_OPEN": True,  # a user's EMPTY_DIR would hide the overviews
        "GTIFF_DIRECT_IO": True,
        "INTERLEAVE_OVERVIEW": "BAND",
    }
    with no_fork, writing_errors(**settings):
        rasterio.shutil.copy(
            file.path,
            copy,
            driver="GTiff",
            copy_src_overviews=True,
            tiled=True,
            blockxsize=side,
            blockysize=side,
            interleave="band",
            bigtiff=bigtiff(replace(layout, tile=(side, side)).bytes),
            **CODECS[compress],
        )
        check_stored(copy, layout, layout.overviews)
    for part in parts:
        part.path.unlink()
    copy.rename(file.path)


def _overview_of(file: File) -> File:
    layout = file.layout
    height, width = (-(-size // 2) for size in layout.grid.shape)
    half = replace(
        layout,
        grid=Grid(height, width),
        tile=(layout.tile[0] // 2, layout.tile[1] // 2),
        overviews=layout.overviews - 1,
    )
    return File(file.path.with_name(f"{file.path.name}.ovr"), half, file.bands)


def _add_overviews(file: File, threads: int) -> None:
    if not (levels := file.layout.overviews):
        return
    method = Resampling.mode if file.layout.is_discrete else Resampling.average
    with no_fork, writing_errors(GDAL_NUM_THREADS=threads, INTERLEAVE_OVERVIEW="BAND"):
        with rasterio.open(file.path, "r+") as dataset:
            dataset.build_overviews([2**n for n in range(1, levels + 1)], method)
        check_stored(file.path, file.layout, levels)
