"""Chunks of a raster, and reductions: statistics that are found chunk by chunk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from rasterpca.core.strips import Array

T = TypeVar("T")
U = TypeVar("U")
Margin = tuple[int, int]  # pixels before and after a chunk, along rows and columns alike
NO_MARGIN = (0, 0)


@dataclass(frozen=True)
class Chunk:
    """All bands of one part of a raster, and where that part lies.

    `values` are shaped (band, ..., y, x), and have a margin wherever the raster goes on.
    `use`, shaped like one band, is false at pixels to leave out, or in a weighted fit holds
    their weights. `corner` is the position of their first pixel in the raster, and `own` the part
    of them that is not margin.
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


def _unchanged(total: T) -> T:
    return total


@dataclass(frozen=True)
class Reduction(Generic[T]):
    """A statistic of a whole raster: find it in each chunk, merge the parts, and finish the total.

    Each chunk is given at least `margin` pixels of its neighbours. If it `ignores_unused` pixels,
    chunks that have no others need not be read.
    """

    of: Callable[[Any], T]
    merge: Callable[[T, T], T]
    margin: Margin = NO_MARGIN
    finish: Callable[[T], T] = _unchanged
    ignores_unused: bool = False

    def then(self, step: Callable[[T], U]) -> Reduction[U]:
        """The same reduction, with `step` applied to its result."""
        parts: Reduction[Any] = self  # which are still of the old type
        return replace(parts, finish=lambda total: step(self.finish(total)))


def together(reductions: Sequence[Reduction[Any]]) -> Reduction[list[Any]]:
    """One reduction that gives the list of these reductions' results."""
    return Reduction(
        partial(_of_each, [one.of for one in reductions]),
        lambda *parts: [one.merge(*pair) for one, *pair in zip(reductions, *parts, strict=True)],
        widest_margin(reductions),
        lambda totals: [one.finish(total) for one, total in zip(reductions, totals, strict=True)],
    )


def widest_margin(reductions: Sequence[Reduction[Any]]) -> Margin:
    before, after = zip(*(reduction.margin for reduction in reductions), strict=True)
    return max(before), max(after)


def _of_each(functions: Sequence[Callable[[Chunk], Any]], chunk: Chunk) -> list[Any]:
    return [function(chunk) for function in functions]
