"""Small samples of a raster, for decisions that must not cost a pass over it."""

from __future__ import annotations

from rasterpca.core.strips import Array
from rasterpca.io.gdal import environment, inspect
from rasterpca.io.geo.window import Window
from rasterpca.io.read.blocks import BlockReader
from rasterpca.io.read.source import Planes

COARSE_SIDE = 512


def rows_of(planes: Planes, rows: list[int]) -> list[Array]:
    """Each of these rows, shaped (plane, column)."""
    blocks, width = BlockReader(), planes.raster.grid.width
    with environment():
        return [blocks.read(planes, Window(row, 0, row + 1, width))[:, 0] for row in rows]


def coarse(planes: Planes, window: Window, side: int = COARSE_SIDE) -> Array:
    """Evenly spaced pixels of a window, from the file's overviews if it has them."""
    shape = len(planes.indexes), *(min(size, side) for size in window.shape)
    return inspect(
        planes.raster.path,
        lambda dataset: dataset.read(
            planes.indexes, out_shape=shape, window=(window[::2], window[1::2])
        ),
    )
