"""A bounded sample of whole rows or whole columns of a raster. Each crosses every stripe."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array

MOST_TRANSECTS = 512
GOLDEN_RATIO = (1 + 5**0.5) / 2

Piece = tuple[int, int, Array]  # the first transect, the first position on it, and the values


@dataclass(frozen=True, eq=False)
class Transects:
    """The rows at these `places` of a (band, y, x) raster or, if `is_transposed`, the columns."""

    places: Array
    length: int
    is_transposed: bool

    @classmethod
    def plan(cls, shape: tuple[int, ...], is_transposed: bool, values: int) -> Transects:
        """Choose evenly spread transects that together hold about this number of `values`."""
        bands, extent, length = (shape[0], shape[2], shape[1]) if is_transposed else shape
        count = min(values // (bands * length), extent, MOST_TRANSECTS)
        # Even steps would make stripes of several slopes look alike.
        edges = np.arange(count + 1) * extent // max(count, 1)
        places = edges[:-1] + np.arange(count) * GOLDEN_RATIO % 1 * np.diff(edges)
        return cls(places.astype(int), length, is_transposed)

    def reduction(self) -> Reduction[list[Piece]]:
        return Reduction(self._of, operator.add)

    def joined(self, pieces: list[Piece]) -> Array:
        """The values, as (band, transect, position). Empties `pieces`, to save memory."""
        first = pieces[0][2]
        values = np.empty((len(first), len(self.places), self.length), first.dtype)
        while pieces:
            top, left, piece = pieces.pop()
            values[:, top : top + piece.shape[1], left : left + piece.shape[2]] = piece
        return values

    def _of(self, chunk: Chunk) -> list[Piece]:
        values, use, (rows, columns) = chunk.own_values, chunk.own_use, chunk.spans
        if self.is_transposed:
            values, use, rows, columns = values.mT, None if use is None else use.T, columns, rows
        first, last = np.searchsorted(self.places, [rows.start, rows.stop])
        chosen = self.places[first:last] - rows.start
        piece = values[:, chosen].astype(np.promote_types(values.dtype, np.float32), copy=False)
        if use is not None:
            piece[:, ~use[chosen]] = np.nan
        piece[np.isinf(piece)] = np.nan
        return [(int(first), columns.start, piece)]
