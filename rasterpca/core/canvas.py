"""Thumbnails of large rasters. Pixels are picked by position, so chunking has no effect."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array

Box = tuple[float, float, float, float]  # top, left, bottom, right
Pieces = list[tuple[int, int, Array]]  # where on the canvas each (layer, y, x) piece starts
LEAST_SIDE = 32  # a thin raster is drawn thicker than it is


@dataclass(frozen=True, eq=False)
class Spots:
    """The pixels of one raster that a thumbnail shows.

    They are at the ascending `rows` and `columns`, and fill the canvas from (`top`, `left`).
    """

    rows: Array
    columns: Array
    top: int = 0
    left: int = 0

    def reduction(self, layers: Callable[[Array, Array], Array]) -> Reduction[Pieces]:
        """Collect these pixels. `layers(values, use)` turns them into what the thumbnail keeps."""
        return Reduction(partial(self._pieces, layers), operator.add)

    def _pieces(self, layers: Callable[[Array, Array], Array], chunk: Chunk) -> Pieces:
        (top, left), (rows, columns) = self.within(chunk)
        values = chunk.values[:, rows, columns]
        if not values.size:
            return []
        use = np.ones(values.shape[1:], bool) if chunk.use is None else chunk.use[rows, columns]
        return [(top, left, layers(values, use))]

    def within(self, chunk: Chunk) -> tuple[tuple[int, int], tuple[Array, ...]]:
        """Where a chunk's spots start on the canvas, and their index into its values."""
        (top, bottom), (left, right) = (
            np.searchsorted(spots, [span.start, span.stop]).tolist()
            for spots, span in zip((self.rows, self.columns), chunk.spans, strict=True)
        )
        rows, columns = self.rows[top:bottom], self.columns[left:right]
        index = np.ix_(rows - chunk.corner[0], columns - chunk.corner[1])
        return (self.top + top, self.left + left), index


@dataclass(frozen=True)
class Canvas:
    """A thumbnail's shape, and the pixels that each raster contributes to it."""

    shape: tuple[int, int]
    spots: list[Spots]

    @classmethod
    def of(cls, windows: Sequence[Box], places: Sequence[Box], side: float) -> Canvas:
        """Lay out each raster's window at its place, on a canvas at most `side` pixels long."""
        edges = np.array(places, float).reshape(-1, 2, 2)
        edges -= edges[:, 0].min(axis=0)
        size = edges[:, 1].max(axis=0)
        shape = np.maximum(size * min(1, side / size.max()), size.clip(1, LEAST_SIDE)).round()
        spots = []
        for window, ((top, left), (bottom, right)) in zip(
            windows, edges * shape / size, strict=True
        ):
            first_row, rows = _picked(window[0], window[2], top, bottom)
            first_column, columns = _picked(window[1], window[3], left, right)
            spots.append(Spots(rows, columns, first_row, first_column))
        return cls((int(shape[0]), int(shape[1])), spots)

    def painted(self, pieces: Pieces) -> Array:
        """The (layer, y, x) image, with NaN where there is no piece. Later pieces lie on top."""
        first = pieces[0][2]
        layers = np.full((len(first), *self.shape), np.nan, np.promote_types(first.dtype, "f4"))
        for top, left, piece in pieces:
            part = layers[:, top : top + piece.shape[1], left : left + piece.shape[2]]
            np.copyto(part, piece, where=~np.isnan(piece))
        return layers


def picking(bands: Sequence[int]) -> Callable[[Array, Array], Array]:
    """The `layers` for `Spots.reduction` that keep some bands as they are."""
    return partial(_some_bands, list(bands))


def _some_bands(bands: list[int], values: Array, _: Array) -> Array:
    return values[bands]


def crop_around(centre: Sequence[int], side: int, whole: Sequence[int]) -> tuple[int, ...]:
    """A square (top, left, bottom, right) around a (row, column), moved and cut to fit `whole`."""
    top, left = (
        max(start, min(middle - side // 2, stop - side))
        for middle, start, stop in zip(centre, whole[:2], whole[2:], strict=True)
    )
    return top, left, min(top + side, whole[2]), min(left + side, whole[3])


def _picked(start: float, stop: float, first: float, last: float) -> tuple[int, Array]:
    """Map the raster pixels `start`..`stop` onto the canvas span `first`..`last`.

    Returns the first canvas pixel whose centre is in the span, and the raster pixel that each
    canvas pixel shows.
    """
    centres = np.arange(ceil(first - 0.5), ceil(last - 0.5)) + 0.5
    picked = start + (centres - first) * ((stop - start) / (last - first))
    return ceil(first - 0.5), picked.astype(int)
