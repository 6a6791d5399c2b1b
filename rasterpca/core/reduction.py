"""A chunk that knows where it lies, and what can be measured of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from rasterpca.core.strips import Array

T = TypeVar("T")
Margin = tuple[int, int]  # pixels before and after a chunk, along rows and columns alike
NO_MARGIN = (0, 0)


@dataclass(frozen=True)
class Chunk:
    """`values` are shaped (band, ..., y, x), and have a margin wherever the raster goes on.

    `use`, shaped like one band, is false at pixels to leave out. `corner` is the position of
    their first pixel in the raster, and `own` the part of them that is not margin.
    """

    values: Array
    use: Array | None
    corner: tuple[int, ...]
    own: tuple[slice, ...]

    @classmethod
    def alone(cls, values: Array, use: Array | None) -> Chunk:
        """A raster of one chunk."""
        return cls(
            values, use, (0,) * (values.ndim - 1), tuple(slice(0, n) for n in values.shape[1:])
        )

    @property
    def own_values(self) -> Array:
        return self.values[:, *self.own]

    @property
    def own_use(self) -> Array | None:
        return None if self.use is None else self.use[self.own]

    @property
    def spans(self) -> list[range]:
        """Its own positions in the raster, along each axis."""
        sides = zip(self.corner, self.own, strict=True)
        return [range(corner + own.start, corner + own.stop) for corner, own in sides]


@dataclass(frozen=True)
class Reduction(Generic[T]):
    """Something that is found in each chunk, given this margin, and merged across chunks."""

    of: Callable[[Chunk], T]
    merge: Callable[[T, T], T]
    margin: Margin = NO_MARGIN


def together(measures: Sequence[Reduction[Any]]) -> Reduction[list[Any]]:
    before, after = zip(*(reduction.margin for reduction in measures), strict=True)
    margin = max(before), max(after)
    return Reduction(partial(_of_each, measures), partial(_merge_each, measures), margin)


def _of_each(measures: Sequence[Reduction[Any]], chunk: Chunk) -> list[Any]:
    return [reduction.of(chunk) for reduction in measures]


def _merge_each(
    measures: Sequence[Reduction[Any]], first: list[Any], second: list[Any]
) -> list[Any]:
    return [one.merge(*pair) for one, *pair in zip(measures, first, second, strict=True)]
