"""The area on the ground of any pixel of a grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.io.geo.ground import Ground

MOST_NODES = (181, 33)  # along the rows and the columns


@dataclass(frozen=True, eq=False)
class PixelAreas:
    """Areas at a lattice of `rows` and `columns`, in the square of the ground's unit."""

    rows: Array
    columns: Array
    areas: Array

    @classmethod
    def of(cls, ground: Ground) -> PixelAreas:
        rows, columns = (
            np.linspace(0, size - 1, min(size, most))
            for size, most in zip(ground.grid.shape, MOST_NODES, strict=True)
        )
        centres = np.reshape(np.meshgrid(columns, rows), (2, -1)) + 0.5
        with np.errstate(invalid="ignore"):  # a pixel may lie off the edge of the Earth
            areas = np.nan_to_num(ground.areas(centres), posinf=0)
        return cls(rows, columns, areas.reshape(len(rows), len(columns)))

    @property
    def is_even(self) -> bool:
        return bool(np.ptp(self.areas) == 0)

    def at(self, rows: Array, columns: Array) -> Array:
        """By bilinear interpolation. The arguments are broadcast together."""
        if self.is_even:
            return np.broadcast_to(self.areas[0, 0], np.broadcast_shapes(rows.shape, columns.shape))
        (top, bottom, down), (left, right, across) = (
            _between(places, nodes)
            for places, nodes in ((rows, self.rows), (columns, self.columns))
        )
        upper, lower = (
            self.areas[row, left] * (1 - across) + self.areas[row, right] * across
            for row in (top, bottom)
        )
        return upper * (1 - down) + lower * down


def _between(places: Array, nodes: Array) -> tuple[Array, Array, Array]:
    """The nodes on both sides of each place, and how far it lies towards the second."""
    position = np.interp(places, nodes, np.arange(len(nodes)))
    first = position.astype(int)
    return first, np.minimum(first + 1, len(nodes) - 1), position - first
