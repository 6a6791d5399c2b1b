"""Turns a finished GeoTIFF into a cloud-optimised one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

import rasterio
import rasterio.shutil
from rasterio.enums import Resampling

from rasterpca.core.forking import no_fork
from rasterpca.io.write.geotiff import CODECS, File, Layout, bigtiff, check_stored, writing_errors
from rasterpca.options.writing import Compression

TILE = 512
GROWTH = 4 / 3  # what overviews add


def plain_layout(layout: Layout, rows: Sequence[int], columns: Sequence[int]) -> Layout:
    """The layout of the intermediate GeoTIFF, for chunks of these sizes.

    Its tiles must nest in the final ones. Otherwise GDAL copies whole rows, and rewrites each tile
    of a wide raster a hundred times.
    """
    down, across = (gcd(TILE, *sizes[:-1]) for sizes in (rows, columns))
    levels = ((max(layout.grid.shape) - 1) // TILE).bit_length()
    return replace(layout, tile=(down, across), overviews=levels)


def make_cloud_optimised(file: File, compress: Compression | None, threads: int) -> None:
    """Rewrite a GeoTIFF with overviews, in the cloud-optimised order.

    GDAL's COG driver is not used: it interleaves by pixel, and one such tile of 2,048 bands takes 2
    GiB.
    """
    path, layout, levels = file.path, file.layout, file.layout.overviews
    plain = path.replace(path.with_suffix(".plain"))
    with no_fork, writing_errors(GDAL_NUM_THREADS=threads, INTERLEAVE_OVERVIEW="BAND"):
        if levels:
            with rasterio.open(plain, "r+") as dataset:
                is_discrete = layout.palette or layout.has_classes
                method = Resampling.mode if is_discrete else Resampling.average
                dataset.build_overviews([2**n for n in range(1, levels + 1)], method)
            check_stored(plain, layout, levels)
    side = TILE if min(layout.grid.shape) > TILE else TILE // 4  # less padding for a thin one
    # With nothing to compress, GDAL's threads only add copies.
    with (
        no_fork,
        writing_errors(GDAL_NUM_THREADS=threads if compress else 1, INTERLEAVE_OVERVIEW="BAND"),
    ):
        rasterio.shutil.copy(
            plain,
            path,
            driver="GTiff",
            copy_src_overviews=True,
            tiled=True,
            blockxsize=side,
            blockysize=side,
            interleave="band",
            bigtiff=bigtiff(replace(layout, tile=(side, side)).bytes),
            **CODECS[compress],
        )
        check_stored(path, layout, levels)
    plain.unlink()
