"""An evenly spread share of a raster's pixels, chosen by position so that chunks have no effect.

Unlike the samples of `gaps/samples.py`, which have a fixed size, it takes the same pixels of any
two rasters on one grid, and can take them in squares.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array

# Irrational steps along x, y and further axes. The first two are those of Roberts's R2 sequence.
STEPS = (0.7548776662466927, 0.5698402909980532, 0.4142135623730951, 0.2360679774997898)
KEYS = 2**31


@dataclass(frozen=True, eq=False)
class Sample:
    """The (band, pixel) `values` at some flat `positions` in a raster, and each pixel's weight."""

    positions: Array
    values: Array
    weights: Array

    @classmethod
    def joined(cls, parts: list[Sample]) -> Sample:
        columns = zip(*((one.positions, one.values, one.weights) for one in parts), strict=True)
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, chosen: Array) -> Sample:
        return Sample(self.positions[chosen], self.values[:, chosen], self.weights[chosen])

    def taking(self, bands: list[int]) -> Sample:
        return Sample(self.positions, self.values[bands], self.weights)

    @property
    def largest_squares(self) -> Array:
        """For each band, a bound on its sum of squares."""
        with np.errstate(over="ignore"):
            return np.square(np.fmax.reduce(abs(self.values), axis=1), dtype=float) * len(self)

    def beside(self, other: Sample) -> Sample:
        """The pixels that are in both samples, with this one's bands and then the other's."""
        positions, ours, theirs = np.intersect1d(self.positions, other.positions, True, True)
        values = np.concatenate([self.values[:, ours], other.values[:, theirs]])
        return Sample(positions, values, self.weights[ours])

    def squares(self, width: int, side: int) -> Array:
        """The values as (band, square, y, x), padded with NaN. `width` is the raster's."""
        rows, columns = np.divmod(self.positions, width)
        squares, numbers = np.unique(rows // side * width + columns // side, return_inverse=True)
        result = np.full((len(self.values), len(squares), side, side), np.nan, self.values.dtype)
        result[:, numbers, rows % side, columns % side] = self.values
        return result


@dataclass(frozen=True)
class Sampling:
    """A `share` of a raster's pixels, in whole squares of this `side`.

    Those that lack a band are left out, unless it `allows_gaps`.
    """

    share: float
    side: int = 1
    allows_gaps: bool = False

    def reduction(self, shape: tuple[int, ...]) -> Reduction[Sample]:
        """`shape` is that of one band."""
        return Reduction(_Picker(self, shape).of, operator.add).then(_in_order)


@dataclass(frozen=True)
class _Picker:
    sampling: Sampling
    shape: tuple[int, ...]

    def of(self, chunk: Chunk) -> list[Sample]:
        keys = [
            ((np.array(span) // self.sampling.side + 1) * step % 1 * KEYS).astype(np.uint32)
            for span, step in zip(chunk.spans[::-1], np.resize(STEPS, len(self.shape)), strict=True)
        ]
        key = reduce(np.add.outer, keys[::-1])
        key &= KEYS - 1
        is_chosen = key < round(self.sampling.share * KEYS)
        index: Any = np.unravel_index(np.flatnonzero(is_chosen), key.shape)
        values = chunk.own_values[:, *index]
        weights = np.ones(values.shape[1], bool) if chunk.own_use is None else chunk.own_use[index]
        places = [own + span.start for own, span in zip(index, chunk.spans, strict=True)]
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        sample = Sample(np.ravel_multi_index(places, self.shape), values, weights)
        has_bands = np.any if self.sampling.allows_gaps else np.all
        return [sample[has_bands(np.isfinite(values), axis=0) & (weights > 0)]]


def _in_order(parts: list[Sample]) -> Sample:
    sample = Sample.joined(parts)
    parts.clear()  # before the copy that sorting makes
    return sample[np.argsort(sample.positions, kind="stable")]


def thinned(values: Array, most: int, axis: int = -1) -> Array:
    """Up to `most` evenly spaced entries along an axis."""
    count = values.shape[axis]
    return values if count <= most else values.take(np.arange(most) * count // most, axis)
