"""Bounded samples of a raster: scattered pixels, and whole windows.

Each position has a fixed pseudo-random rank, and a sample holds the lowest ranks. So it is the same
however the raster is cut into chunks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from zlib import crc32

import numpy as np

from rasterpca.core.reduction import Chunk
from rasterpca.core.strips import Array

SAMPLE_VALUES, LEAST_SAMPLE, MOST_SAMPLE = 1_000_000, 2000, 12_000
WINDOW_VALUES, LEAST_WINDOWS, MOST_WINDOWS = 2_500_000, 2, 32
WIDE_WINDOW_BANDS = 64  # with more, windows are 32 pixels a side and not 64


@dataclass(frozen=True, eq=False)
class PixelSample:
    """(band, pixel) `values`, with each pixel's weight and the rank of its position."""

    values: Array
    weights: Array
    ranks: Array

    @classmethod
    def of(cls, chunk: Chunk, pixels: Array, among: Array) -> PixelSample:
        """Sample those of the chunk's own (band, pixel) `pixels` whose numbers are in `among`."""
        ranks = ranks_of(chunk.spans).ravel()
        chosen = among[_lowest(ranks[among], _sample_size(len(pixels)))]
        use = chunk.own_use
        weights = np.ones(len(chosen)) if use is None else use.ravel()[chosen].astype(float)
        return cls(pixels[:, chosen], weights, ranks[chosen])

    def merge(self, other: PixelSample) -> PixelSample:
        ranks = np.append(self.ranks, other.ranks)
        chosen = _lowest(ranks, _sample_size(len(self.values)))
        values = np.hstack([self.values, other.values])[:, chosen]
        return PixelSample(values, np.append(self.weights, other.weights)[chosen], ranks[chosen])

    def taking(self, bands: Sequence[int]) -> PixelSample:
        return replace(self, values=self.values[list(bands)])


@dataclass(frozen=True, eq=False)
class Windows:
    """Squares of a lattice that have some valid pixel. Pixels that are not to be used are NaN.

    `found` holds, by rank, the positions that each one spans and its (band, y, x) values.
    """

    found: dict[int, tuple[list[range], Array]] = field(default_factory=dict)

    @classmethod
    def of(cls, chunk: Chunk, is_seen: Array) -> Windows:
        """The parts of the windows that lie in a chunk. `is_seen` marks the pixels to use."""
        values, spans = chunk.own_values, chunk.spans
        if len(spans) < 2:  # a table
            return cls()
        side, most = _window_plan(len(values))
        sides = [1] * (len(spans) - 2) + [side, side]
        cells = [range(one[0] // n, one[-1] // n + 1) for one, n in zip(spans, sides, strict=True)]
        ranks, found = ranks_of(cells), {}
        for number in np.argsort(ranks, axis=None):
            place = np.unravel_index(number, ranks.shape)
            starts = [cell[at] * n for cell, at, n in zip(cells, place, sides, strict=True)]
            window = [range(start, start + n) for start, n in zip(starts, sides, strict=True)]
            if (seen := is_seen[_overlap(spans, window)]).any():
                whole = np.full((len(values), *sides), np.nan, np.result_type(values, np.float32))
                part = values[:, *_overlap(spans, window)]
                np.copyto(whole[:, *_overlap(window, spans)], part, where=seen & np.isfinite(part))
                found[int(ranks[place])] = window, whole.reshape(-1, side, side)
            if len(found) == most:
                break
        return cls(found)

    def merge(self, other: Windows) -> Windows:
        found = self.found | other.found
        if not found:
            return self
        most = _window_plan(len(next(iter(found.values()))[1]))[1]
        found = {rank: found[rank] for rank in sorted(found)[:most]}
        for rank in found.keys() & self.found.keys() & other.found.keys():
            found[rank] = found[rank][0], np.fmax(self.found[rank][1], other.found[rank][1])
        return Windows(found)

    def finished(self) -> Windows:
        """The windows with new ranks, so that `merge` never blends them with another scene's."""
        return Windows({rank ^ crc32(one[1].tobytes()): one for rank, one in self.found.items()})

    def taking(self, bands: Sequence[int]) -> Windows:
        items = self.found.items()
        return Windows({rank: (spans, values[list(bands)]) for rank, (spans, values) in items})

    @property
    def values(self) -> Array:
        """Shaped (band, window, y, x)."""
        return np.stack([values for _, values in self.found.values()], axis=1)

    def blanked_in(self, sample: PixelSample, hidden: Array) -> PixelSample:
        """The `sample` without the values that a mask shaped like our `values` hides."""
        ranks = np.concatenate([ranks_of(spans).ravel() for spans, _ in self.found.values()])
        hides = [np.isin(sample.ranks, ranks[band.ravel()]) for band in hidden]
        return replace(sample, values=np.where(hides, np.nan, sample.values))


def ranks_of(spans: Sequence[range]) -> Array:
    """The rank of each position in a box: the product of an odd hash of each coordinate."""
    factors: list[Array] = []
    for axis, span in enumerate(reversed(spans), 1):
        mixed = np.arange(span.start, span.stop, dtype=np.uint64) + np.uint64(axis << 48)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
        factors.insert(0, mixed | np.uint64(1))
    return reduce(np.multiply.outer, factors)


def _lowest(ranks: Array, count: int) -> Array:
    """Where the `count` lowest ranks are, in rising order."""
    if len(ranks) <= count:
        return np.argsort(ranks, kind="stable")
    low = np.flatnonzero(ranks <= np.partition(ranks, count - 1)[count - 1])
    return low[np.argsort(ranks[low], kind="stable")[:count]]


def _sample_size(bands: int) -> int:
    return min(max(SAMPLE_VALUES // bands, LEAST_SAMPLE), MOST_SAMPLE)


def _window_plan(bands: int) -> tuple[int, int]:
    """The side of the windows, and how many to keep."""
    side = 64 if bands <= WIDE_WINDOW_BANDS else 32
    return side, min(max(WINDOW_VALUES // (bands * side**2), LEAST_WINDOWS), MOST_WINDOWS)


def _overlap(box: Sequence[range], other: Sequence[range]) -> tuple[slice, ...]:
    """The part of a box that lies in another, counted from its own corner."""
    return tuple(
        slice(max(two.start - one.start, 0), min(two.stop, one.stop) - one.start)
        for one, two in zip(box, other, strict=True)
    )
