"""The fill of a cube, and how it becomes NaN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.blanking import blank
from rasterpca.core.strips import Array

FRINGE_WIDTH = 16  # pixels: a JPEG block, with its colour at half the resolution
RUN_REACH = 4  # pixels on each side of the middle of a long run
COLLAR_NOISE = 3  # DN by which compression can change the inside of a collar
ROUNDING = 2 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Fill:
    """The undeclared fill of some bands.

    `values` lists each band's own fill values. `joint` values are fill where every band holds them.
    `fringe` is a range of brightness: near a collar, such pixels are compression artefacts.
    """

    values: tuple[tuple[float, ...], ...]
    joint: tuple[float, ...] = ()
    fringe: tuple[float, float] | None = None

    @classmethod
    def none(cls, bands: int) -> Fill:
        return cls(((),) * bands)

    def __bool__(self) -> bool:
        return bool(any(self.values) or self.joint or self.fringe)

    def __or__(self, other: Fill) -> Fill:
        values = tuple(map(_union, self.values, other.values))
        return Fill(values, _union(self.joint, other.joint), self.fringe or other.fringe)

    def taking(self, bands: Sequence[int]) -> Fill:
        return replace(self, values=tuple(self.values[band] for band in bands))

    @property
    def bands_by_value(self) -> dict[float, list[int]]:
        found: dict[float, list[int]] = {}
        for band, values in enumerate(self.values):
            for value in values:
                found.setdefault(value, []).append(band)
        return found

    def blanked(self, block: Array) -> Array:
        """A copy of a (band, ..., y, x) block as floats, with NaN for the fill.

        With a `fringe`, the outer `FRINGE_WIDTH` pixels are right only at the raster's edge.
        """
        result = block.astype(np.promote_types(block.dtype, np.float32))
        for value in self.joint:
            blank(result, np.logical_and.reduce(_holds(block, value)))
        for value, bands in self.bands_by_value.items():
            for part in [slice(None)] if len(bands) == len(block) else bands:
                blank(result[part], _holds(result[part], value))
        if self.fringe:
            brightness = result.mean(axis=0)
            # A thin collar keeps no run of its exact value.
            collar = self.fringe[1] if self.fringe[0] else 0
            is_solid = in_long_runs(~(abs(brightness - collar) > COLLAR_NOISE))
            is_near = _count_within(_count_within(is_solid, FRINGE_WIDTH, -1), FRINGE_WIDTH, -2) > 0
            blank(result, is_near & (brightness >= self.fringe[0]) & (brightness <= self.fringe[1]))
        return result


def in_long_runs(marks: Array) -> Array:
    """The marks that lie in a run of at least 2 * `RUN_REACH` + 1 along the last axis."""
    return _count_within(_count_within(marks, RUN_REACH, -1) > 2 * RUN_REACH, RUN_REACH, -1) > 0


def _holds(values: Array, value: float) -> Array:
    """Where `values` equal a fill value, even if one is float32 and the other float64."""
    if values.dtype == np.float64 and value % 1:
        return abs(values - value) <= abs(value) * ROUNDING
    with np.errstate(over="ignore"):
        return values == float(value)


def _count_within(marks: Array, reach: int, axis: int) -> Array:
    """The sum of the marks up to `reach` pixels away along an axis."""
    sums = np.insert(marks.cumsum(axis, np.int32), 0, 0, axis)
    places = np.arange(marks.shape[axis])
    ends = sums.take(places + reach + 1, axis, mode="clip")
    return ends - sums.take(places - reach, axis, mode="clip")


def _union(first: tuple[float, ...], second: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(dict.fromkeys((*first, *second)))
