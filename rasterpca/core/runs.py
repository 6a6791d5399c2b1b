"""A mask as runs of pixels along its rows, which take far less memory, and their patches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rasterpca.core.strips import Array

ROW = 2**32  # a pixel's key is row * ROW + column


@dataclass(frozen=True, eq=False)
class Runs:
    """The keys of each run's first pixel, and of the pixel after its last. They ascend."""

    first: Array
    end: Array

    @classmethod
    def of(cls, mask: Array, top: int, left: int) -> Runs:
        edges = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
        rows, columns = np.divmod(edges, mask.shape[1] + 1)
        keys = (rows + top) * ROW + (columns + left)
        return cls(keys[::2], keys[1::2])

    @classmethod
    def joined(cls, parts: list[Runs]) -> Runs:
        """Runs that a chunk's edge had cut become one."""
        first = np.sort(np.concatenate([part.first for part in parts]))
        end = np.sort(np.concatenate([part.end for part in parts]))
        is_apart = first[1:] != end[:-1]
        return cls(
            np.append(first[:1], first[1:][is_apart]), np.append(end[:-1][is_apart], end[-1:])
        )

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, chosen: Array | slice) -> Runs:
        return Runs(self.first[chosen], self.end[chosen])

    @property
    def rows(self) -> Array:
        return self.first // ROW

    @property
    def starts(self) -> Array:
        return self.first % ROW

    @property
    def stops(self) -> Array:
        return self.end % ROW

    @property
    def lengths(self) -> Array:
        return self.end - self.first

    def in_rows(self, top: int, bottom: int) -> slice:
        return slice(*np.searchsorted(self.first, [top * ROW, bottom * ROW]))

    def patch_numbers(self) -> Array:
        """Each run's patch, from 0 in the order of their first pixels. Corners connect."""
        if not len(self):
            return np.zeros(0, np.int32)
        lowest = np.searchsorted(self.end, self.first + ROW).astype(np.int32)
        counts = np.searchsorted(self.first, self.end + ROW, "right").astype(np.int32) - lowest
        pointers = np.pad(counts.cumsum(dtype=np.int32), (1, 0))
        below = np.arange(pointers[-1], dtype=np.int32) + (lowest - pointers[:-1]).repeat(counts)
        graph = sparse.csr_array((np.ones(len(below)), below, pointers), (len(self),) * 2)
        return sparse.csgraph.connected_components(graph, directed=False)[1]

    def painted(self, values: Array, rows: range, columns: range) -> Array:
        """An image of some `rows`, in which the runs must lie, with each run's value on 0."""
        width = len(columns)
        origins = (self.rows - rows.start) * width
        starts, stops = (
            origins + (ends - columns.start).clip(0, width) for ends in (self.starts, self.stops)
        )
        edges = np.concatenate([[0], np.column_stack([starts, stops]).ravel(), [len(rows) * width]])
        levels = np.zeros(len(edges) - 1, values.dtype)
        levels[1::2] = values
        return levels.repeat(np.diff(edges)).reshape(len(rows), width)
