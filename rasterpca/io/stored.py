"""Reads pixels as they are stored, decoding no block more often than memory forces."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from functools import partial
from itertools import product
from uuid import uuid4

import numpy as np
from rasterio.windows import Window as RasterioWindow

from rasterpca.core.strips import Array
from rasterpca.io import pools
from rasterpca.io.gdal import reading
from rasterpca.io.source import Planes
from rasterpca.io.tiling import Shape, round_up

Window = tuple[slice, slice]

# With fewer bands, NumPy's inner loops over one pixel are too short to pay for the saved transpose.
INTERLEAVED_BANDS = 32


class Store:
    """Serves windows of planes. Those in `cells` go through the cache, a cell at a time.

    A cell is a rectangle of whole blocks. `capacity` is the cache's size in bytes.
    """

    def __init__(self, cells: dict[Planes, Shape] | None = None, capacity: int = 0) -> None:
        self._cells = cells or {}
        self._capacity = capacity
        self._owner = uuid4().hex
        weakref.finalize(self, pools.release, self._owner)

    @classmethod
    def planned(cls, spans: dict[Planes, Shape], spare_bytes: int) -> Store:
        """A store for a sweep in which each chunk needs about `spans[planes]` stored pixels.

        If all that is costly to read fits in `spare_bytes`, it is kept for the next sweep.
        Otherwise only the blocks that neighbouring chunks share are.
        """
        cells = {planes: _cell(planes, span) for planes, span in spans.items()}
        cells = {planes: cell for planes, cell in cells.items() if planes.raster.costly}
        everything = sum(_bytes(planes, _size(planes)) for planes in cells)
        if everything <= spare_bytes:
            return cls(cells, everything)
        shared = {planes: cell for planes, cell in cells.items() if _cuts(planes, spans[planes])}
        one_cell = sum(_bytes(planes, cell) for planes, cell in shared.items())
        two_rows = sum(
            _bytes(planes, (2 * cell[0], _size(planes)[1] + cell[1]))
            for planes, cell in shared.items()
        )
        return cls(shared, max(one_cell, min(two_rows, spare_bytes)))

    def close(self) -> None:
        """Let go of files and cached blocks. A later read takes them up again."""
        pools.release(self._owner)

    def read(self, planes: Planes, window: Window) -> Array:
        """A (plane, row, column) array that the caller must not change."""
        if planes not in self._cells:
            return self._read_file(planes, window)
        pieces = list(product(*map(_pieces, window, self._cells[planes], _size(planes))))
        if len(pieces) == 1:
            ((cell, inside, _),) = (zip(*piece, strict=True) for piece in pieces)
            return self._read_cell(planes, cell)[:, *inside]
        result = empty_like_stored(planes, window, planes.dtype)
        for piece in pieces:
            cell, inside, target = zip(*piece, strict=True)
            result[:, *target] = self._read_cell(planes, cell)[:, *inside]
        return result

    def _read_cell(self, planes: Planes, cell: Window) -> Array:
        name = planes.raster.path, planes.indexes, planes.are_masks, cell[0].start, cell[1].start
        load = partial(self._read_file, planes, cell)
        size = _bytes(planes, window_shape(cell))
        return pools.blocks.get(self._owner, name, load, size, self._capacity)

    def _read_file(self, planes: Planes, window: Window) -> Array:
        raster = planes.raster
        with reading(raster.path), pools.datasets.borrow(self._owner, raster) as dataset:
            read = dataset.read_masks if planes.are_masks else dataset.read
            out = empty_like_stored(planes, window, planes.dtype)
            read(planes.indexes, out=out, window=RasterioWindow.from_slices(*window))
        return out


def empty_like_stored(planes: Planes, window: Window, dtype: str) -> Array:
    """An unfilled (plane, row, column) array, laid out in memory as the file is."""
    count, shape = len(planes.indexes), window_shape(window)
    if planes.raster.pixel_interleaved and count >= INTERLEAVED_BANDS:
        return np.empty((*shape, count), dtype).transpose(2, 0, 1)
    return np.empty((count, *shape), dtype)


def window_shape(window: Window) -> Shape:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def _size(planes: Planes) -> Shape:
    return planes.raster.grid.height, planes.raster.grid.width


def _bytes(planes: Planes, shape: Shape) -> int:
    return len(planes.indexes) * shape[0] * shape[1] * np.dtype(planes.dtype).itemsize


def _cell(planes: Planes, span: Shape) -> Shape:
    rows, columns = map(min, map(round_up, span, planes.raster.block), _size(planes))
    return rows, columns


def _cuts(planes: Planes, span: Shape) -> bool:
    """Whether the edge between two chunks runs through a block."""
    sides = zip(span, planes.raster.block, _size(planes), strict=True)
    return any(side % block and side < whole for side, block, whole in sides)


def _pieces(wanted: slice, cell: int, whole: int) -> Iterator[tuple[slice, slice, slice]]:
    """Along one axis: each cell that `wanted` touches, the part of it, and where that goes."""
    for start in range(wanted.start // cell * cell, wanted.stop, cell):
        first, last = max(start, wanted.start), min(start + cell, wanted.stop)
        yield (
            slice(start, min(start + cell, whole)),
            slice(first - start, last - start),
            slice(first - wanted.start, last - wanted.start),
        )
