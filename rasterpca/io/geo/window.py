"""A rectangle of pixels."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from rasterpca.core.strips import Array

Shape = tuple[int, int]
Span = tuple[int, int]  # a start and a stop along one axis


class Window(NamedTuple):
    """A rectangle of pixels. It does not include the row `bottom` or the column `right`."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, rows: slice | range, columns: slice | range) -> Window:
        return cls(rows.start, columns.start, rows.stop, columns.stop)

    @classmethod
    def around(cls, top: float, left: float, bottom: float, right: float, pad: float = 0) -> Window:
        """The smallest window that holds a box that is grown by `pad`."""
        return cls(floor(top - pad), floor(left - pad), ceil(bottom + pad), ceil(right + pad))

    @property
    def shape(self) -> Shape:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def area(self) -> int:
        return self.shape[0] * self.shape[1]

    def clipped(self, other: Window) -> Window:
        return Window(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Where these pixels are in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def on_lattice(self, cell: Shape) -> Window:
        """This window grown to whole cells of a lattice."""
        rows, columns = cell
        top, left = self.top // rows * rows, self.left // columns * columns
        return Window(top, left, round_up(self.bottom, rows), round_up(self.right, columns))

    def cells(self, cell: Shape) -> Iterator[Window]:
        """The cells of a lattice that these pixels touch, in row-major order."""
        (top, left, bottom, right), (rows, columns) = self.on_lattice(cell), cell
        for row, column in product(range(top, bottom, rows), range(left, right, columns)):
            yield Window(row, column, row + rows, column + columns)

    def halves(self) -> tuple[Window, Window]:
        if self.shape[0] >= self.shape[1]:
            middle = (self.top + self.bottom) // 2
            return self._replace(bottom=middle), self._replace(top=middle)
        middle = (self.left + self.right) // 2
        return self._replace(right=middle), self._replace(left=middle)


NOWHERE = Window(0, 0, 0, 0)


def nearest_pixels(size: int, count: int) -> Array:
    """The pixels that nearest-neighbour resampling takes to turn `size` pixels into `count`."""
    return ((np.arange(count) + 0.5) * size / count).astype(int)


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step
