"""Reads pixels as they are stored, decoding no block more often than memory forces."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from uuid import uuid4

import numpy as np
from rasterio.windows import Window as RasterioWindow

from rasterpca.core.strips import Array
from rasterpca.io import pools
from rasterpca.io.gdal import reading
from rasterpca.io.scratch import Scratch
from rasterpca.io.source import Planes
from rasterpca.io.tiling import Shape, round_up
from rasterpca.options import MIB

Window = tuple[slice, slice]

# With fewer bands, NumPy's inner loops over one pixel are too short to pay for the saved transpose.
INTERLEAVED_BANDS = 32
LARGE_CACHE_BYTES = 128 * MIB


@dataclass(frozen=True)
class Cells:
    """How planes that are costly to read are kept: in rectangles of whole blocks."""

    name: str
    shape: Shape
    in_memory: bool
    scratch_rows: int  # cells that start above this row are also kept in the scratch folder


class Store:
    """Serves windows of planes, for sweeps in which a chunk needs `spans[planes]` stored pixels.

    What is costly to read is kept for the next sweep: in memory if it fits in `spare_bytes`, else
    in `scratch`. Memory then holds only the blocks that neighbouring chunks share.
    """

    def __init__(
        self, spans: dict[Planes, Shape], spare_bytes: int = 0, scratch: Scratch | None = None
    ) -> None:
        shapes = {one: _cell(one, span) for one, span in spans.items() if one.raster.costly}
        everything = sum(_bytes(planes, _size(planes)) for planes in shapes)
        # Scratch files hand their pages on to the output, which beats taking much fresh memory.
        prefers_scratch = scratch and LARGE_CACHE_BYTES < everything <= scratch.capacity
        if everything <= spare_bytes and not prefers_scratch:
            in_memory, self._capacity, share_on_disk = shapes, everything, 0.0
        else:
            in_memory = {one: shape for one, shape in shapes.items() if _cuts(one, spans[one])}
            self._capacity = _room_for_neighbours(in_memory, spare_bytes)
            share_on_disk = scratch.capacity / everything if scratch else 0.0
        self._cells = {
            planes: Cells(str(n), shape, planes in in_memory, int(share_on_disk * _size(planes)[0]))
            for n, (planes, shape) in enumerate(shapes.items())
        }
        self._scratch = scratch
        self._owner = uuid4().hex
        weakref.finalize(self, pools.release, self._owner)

    def close(self) -> None:
        """Let go of files and cached blocks. A later read takes them up again."""
        pools.release(self._owner)

    def read(self, planes: Planes, window: Window) -> Array:
        """A (plane, row, column) array that the caller must not change."""
        if planes not in self._cells:
            return self._read_file(planes, window, empty_like_stored(planes, window))
        pieces = [
            tuple(zip(*piece, strict=True))
            for piece in product(*map(_pieces, window, self._cells[planes].shape, _size(planes)))
        ]
        if len(pieces) == 1:
            cell, inside, _ = pieces[0]
            return self._cached_cell(planes, cell)[:, *inside]
        result = empty_like_stored(planes, window)
        for cell, inside, target in pieces:
            result[:, *target] = self._cached_cell(planes, cell)[:, *inside]
        return result

    def _cached_cell(self, planes: Planes, cell: Window) -> Array:
        cells = self._cells[planes]
        name = f"{cells.name}-{cell[0].start}-{cell[1].start}"

        def load() -> Array:
            out, read = empty_like_stored(planes, cell), partial(self._read_file, planes, cell)
            if self._scratch and cell[0].start < cells.scratch_rows:
                self._scratch.fill(f"{self._owner}-{name}", out, read, keep=cells.in_memory)
                return out
            return read(out)

        if not cells.in_memory:
            return load()
        size = _bytes(planes, window_shape(cell))
        return pools.blocks.get(self._owner, name, load, size, self._capacity)

    def _read_file(self, planes: Planes, window: Window, out: Array) -> Array:
        raster = planes.raster
        with reading(raster.path), pools.datasets.borrow(self._owner, raster) as dataset:
            read = dataset.read_masks if planes.are_masks else dataset.read
            read(planes.indexes, out=out, window=RasterioWindow.from_slices(*window))
        return out


def empty_like_stored(planes: Planes, window: Window, dtype: str | None = None) -> Array:
    """An unfilled (plane, row, column) array, laid out in memory as the file is."""
    count, shape, dtype = len(planes.indexes), window_shape(window), dtype or planes.dtype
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


def _room_for_neighbours(shapes: dict[Planes, Shape], spare_bytes: int) -> int:
    """Two rows of cells if there is room, and never less than one cell of everything."""
    one_cell = sum(_bytes(planes, shape) for planes, shape in shapes.items())
    two_rows = sum(
        _bytes(planes, (2 * rows, _size(planes)[1] + columns))
        for planes, (rows, columns) in shapes.items()
    )
    return max(one_cell, min(two_rows, spare_bytes))


def _pieces(wanted: slice, cell: int, whole: int) -> Iterator[tuple[slice, slice, slice]]:
    """Along one axis: each cell that `wanted` touches, the part of it, and where that goes."""
    for start in range(wanted.start // cell * cell, wanted.stop, cell):
        first, last = max(start, wanted.start), min(start + cell, wanted.stop)
        yield (
            slice(start, min(start + cell, whole)),
            slice(first - start, last - start),
            slice(first - wanted.start, last - wanted.start),
        )
