"""Reads pixels as they are stored, decoding no block more often than memory forces."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, replace
from functools import partial
from uuid import uuid4

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.io.gdal import reading
from rasterpca.io.geo.window import Shape, Window, round_up
from rasterpca.io.read import pools
from rasterpca.io.read.scratch import Scratch
from rasterpca.io.read.source import Planes
from rasterpca.options import MIB

# With fewer bands, NumPy's inner loops over one pixel are too short to pay for the saved transpose.
INTERLEAVED_BANDS = 32
LARGE_CACHE_BYTES = 128 * MIB
CELL_SIDE = 512
FULL_CELL_FILES = 64  # a cell of each file is always held, so more files get smaller ones


@dataclass(frozen=True)
class ReadPattern:
    """How a pass over the chunks reads some planes.

    It reads `window` in all, and about `rows` rows for each chunk. `shared` says that some blocks
    serve several chunks.
    """

    window: Window
    rows: int
    shared: bool


class BlockReader:
    """A reader of windows that caches decoded blocks.

    What is costly to read is kept for the next pass: in memory if it fits in `spare_bytes`, else in
    `scratch`. Memory then holds only the blocks that neighbouring chunks share. Once `is_last_pass`
    is set, each scratch file is deleted as it is read.
    """

    def __init__(
        self,
        patterns: dict[Planes, ReadPattern] | None = None,
        spare_bytes: int = 0,
        scratch: Scratch | None = None,
        sharers: int = 1,
    ) -> None:
        self._patterns = {
            one: pattern for one, pattern in (patterns or {}).items() if one.raster.costly
        }
        self._numbers = {planes: number for number, planes in enumerate(self._patterns)}
        self._total = sum(_bytes(planes, self._extent(planes).shape) for planes in self._patterns)
        self._allowed_bytes = spare_bytes
        self._owner = uuid4().hex
        self.is_last_pass = False
        self.is_in_library = False  # where no command provides scratch files
        self.sharers = sharers  # the readers that are in use at once, and so share the one cache
        self.use(scratch)
        # Lets go of files and cached blocks, in any process. A later read takes them up again.
        self.close = partial(pools.release, self._owner)
        weakref.finalize(self, self.close)

    @property
    def wants_scratch(self) -> bool:
        """Whether a fit should give it some, because memory cannot hold what it decodes."""
        return self.is_in_library and self._total > self._allowed_bytes

    def use(self, scratch: Scratch | None) -> None:
        """Decide where decoded blocks are kept, given these scratch files or none."""
        total, self._spare_bytes = self._total, self._allowed_bytes
        fits_on_disk = bool(scratch and total <= scratch.capacity)
        # Scratch files hand their pages on to the output, which beats taking much fresh memory.
        # And one of many scenes gives up its memory between the passes.
        is_one_of_many = bool(scratch and scratch.scenes > self.sharers)
        prefers_scratch = fits_on_disk and (total > LARGE_CACHE_BYTES or is_one_of_many)
        self._all_in_memory = total <= self._spare_bytes and not prefers_scratch
        if fits_on_disk:  # a miss then costs no decoding
            self._spare_bytes = min(self._spare_bytes, LARGE_CACHE_BYTES // 2)
        self._capacity = total if self._all_in_memory else self._shared_bytes()
        self.scratch = None if self._all_in_memory else scratch
        self._share_on_disk = scratch.capacity / max(total, 1) if scratch else 0

    def forget(self) -> None:
        """As `close`, and let go of the scratch files too."""
        self.close()
        self.use(None)

    def expect_overlap(self) -> None:
        """From now on chunks have margins, so every block serves several of them."""
        if not all(pattern.shared for pattern in self._patterns.values()):
            self._patterns = {
                one: replace(pattern, shared=True) for one, pattern in self._patterns.items()
            }
        if not self._all_in_memory:
            self._capacity = self._shared_bytes(rows_of_margin=2)

    def read(self, planes: Planes, window: Window) -> Array:
        """A (plane, row, column) array that the caller must not change."""
        if planes not in self._patterns or window.clipped(self._extent(planes)) != window:
            return self._read_file(planes, window, empty_like_stored(planes, window))
        if not self._patterns[planes].shared:
            return self._cached(planes, window)
        cells = [cell.clipped(self._extent(planes)) for cell in window.cells(self._cell(planes))]
        if len(cells) == 1:
            return self._cached(planes, cells[0])[:, *window.within(cells[0])]
        result = empty_like_stored(planes, window)
        for cell in cells:
            part = cell.clipped(window)
            if self.scratch and self.is_last_pass and part[:2] == cell[:2]:
                # Chunks go row by row, so none is still to read the cell that is two above.
                height = self._cell(planes)[0]
                above = cell._replace(top=cell.top - 2 * height, bottom=cell.top - height)
                self.scratch.delete(self._name(planes, above))
            result[:, *part.within(window)] = self._rows(planes, cell, part)[
                ..., part.within(cell)[1]
            ]
        return result

    def _rows(self, planes: Planes, cell: Window, part: Window) -> Array:
        """The rows of a cell that a part of it spans. Of a scratch file, only those are read."""
        rows = part.within(cell)[0]
        if self.scratch and len(planes.indexes) == 1 and 4 * part.shape[0] < cell.shape[0]:
            out = np.empty((1, part.shape[0], cell.shape[1]), planes.dtype)
            if self.scratch.read(self._name(planes, cell), out, rows.start * out[0, 0].nbytes):
                return out
        return self._cached(planes, cell)[:, rows]

    def _name(self, planes: Planes, window: Window) -> str:
        return "-".join(map(str, (self._owner, self._numbers[planes], *window)))

    def _cached(self, planes: Planes, window: Window) -> Array:
        pattern, name = self._patterns[planes], self._name(planes, window)

        def load() -> Array:
            out, read = empty_like_stored(planes, window), partial(self._read_file, planes, window)
            rows_on_disk = self._share_on_disk * pattern.window.shape[0]
            if self.scratch and window.top - pattern.window.top < rows_on_disk:
                self.scratch.fill(name, out, read, keep=pattern.shared or not self.is_last_pass)
                return out
            return read(out)

        if not (pattern.shared or self._all_in_memory):
            return load()
        size = _bytes(planes, window.shape)
        # What scratch files hold is cheap to read again, so then they share one reader's room.
        capacity = self._capacity * (
            1 if self._share_on_disk >= 1 and self.scratch else self.sharers
        )
        return pools.blocks.get(self._owner, name, load, size, capacity)

    def _read_file(self, planes: Planes, window: Window, out: Array) -> Array:
        def attempt() -> None:
            with pools.datasets.borrow(self._owner, planes.raster) as dataset:
                read = dataset.read_masks if planes.are_masks else dataset.read
                read(planes.indexes, out=out, window=(window[::2], window[1::2]))

        reading(planes.raster.path, attempt)
        return out

    def _cell(self, planes: Planes) -> Shape:
        """The unit in which shared blocks are kept: enough whole blocks to be worth a call."""
        block_rows, block_columns = planes.raster.block
        values = CELL_SIDE**2 // len(planes.indexes) // -(-len(self._patterns) // FULL_CELL_FILES)
        columns = round_up(max(1, int(values**0.5)), block_columns)
        return round_up(max(1, values // columns), block_rows), columns

    def _extent(self, planes: Planes) -> Window:
        raster = planes.raster
        return self._patterns[planes].window.on_lattice(raster.block).clipped(raster.grid.window)

    @property
    def least_bytes(self) -> int:
        """What is cached however little memory is to spare: one cell of each shared file."""
        shared = (planes for planes, pattern in self._patterns.items() if pattern.shared)
        cells = ((one, self._cell(one), self._extent(one).shape) for one in shared)
        return sum(_bytes(one, (min(a[0], b[0]), min(a[1], b[1]))) for one, a, b in cells)

    def _shared_bytes(self, rows_of_margin: int = 0) -> int:
        """The bytes to cache: the cells of a row of chunks, and at least one cell of each file."""
        most = 0
        for planes, pattern in self._patterns.items():
            if pattern.shared:
                (rows, columns), (_, width) = self._cell(planes), self._extent(planes).shape
                held = round_up(pattern.rows, rows) + rows * max(1, rows_of_margin)
                most += _bytes(planes, (held, width + columns))
        return max(self.least_bytes, min(most, self._spare_bytes))


def empty_like_stored(planes: Planes, window: Window, dtype: str | None = None) -> Array:
    """An unfilled (plane, row, column) array, laid out in memory as the file is."""
    count, dtype = len(planes.indexes), dtype or planes.dtype
    if planes.raster.pixel_interleaved and count >= INTERLEAVED_BANDS:
        return np.empty((*window.shape, count), dtype).transpose(2, 0, 1)
    return np.empty((count, *window.shape), dtype)


def _bytes(planes: Planes, shape: Shape) -> int:
    return len(planes.indexes) * shape[0] * shape[1] * np.dtype(planes.dtype).itemsize
