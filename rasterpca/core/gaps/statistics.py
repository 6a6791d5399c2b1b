"""Statistics of the incomplete pixels, from which EM can fit a model with no further pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.patterns import Patterns, by_pixel, distinct, packed
from rasterpca.core.gaps.samples import PixelSample, Windows
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array, as_pixels

Read = Callable[[Reduction[Any]], Any]  # makes a pass over all the pixels

RARE = 0.05  # a band that is valid in less of the sample gets a sample of its own
PATTERN_VALUES = 1_000_000  # in the scatter matrices of all patterns: any 12 bands fit


@dataclass(frozen=True, eq=False)
class PatternMoments:
    """The total weight, mean and scatter of the pixels of each pattern of `missing` bands.

    The first axis runs over patterns. Missing values count as 0.
    """

    missing: Array
    weight: Array
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, pixels: Array, patterns: Patterns, weights: Array | None) -> PatternMoments | None:
        """Measure each pattern. Returns None if there are too many to keep."""
        (kinds, bands), totals = patterns.missing.shape, patterns.counts.astype(float)
        if kinds * bands**2 > PATTERN_VALUES:
            return None
        mean, scatter = np.empty((kinds, bands)), np.empty((kinds, bands, bands))
        values = by_pixel(pixels).take(patterns.pixels, axis=0).T if kinds else pixels[:, :0]
        keep_only(values, np.isfinite(values))
        with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
            for number, (start, stop) in enumerate(pairwise(patterns.starts.tolist())):
                centred = values[:, start:stop].astype(float, order="C")
                # From a real pixel, so that a constant band's scatter is exactly 0.
                centred -= values[:, start, None]
                weighted = centred
                if weights is not None:
                    own = weights[patterns.pixels[start:stop]]
                    weighted, totals[number] = centred * own, own.sum(dtype=float)
                weighted.sum(axis=1, out=mean[number])
                np.matmul(weighted, centred.T, out=scatter[number])
            mean /= totals[:, None]
            scatter -= _outer(mean, totals)
        return cls(patterns.missing, totals, mean + values.T[patterns.starts[:-1]], scatter)

    def merge(self, other: PatternMoments) -> PatternMoments | None:
        missing = np.concatenate([self.missing, other.missing])
        order, is_new = distinct(packed(missing.T))
        if is_new.sum() * missing.shape[1] ** 2 > PATTERN_VALUES:
            return None
        weight, mean, scatter = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("weight", "mean", "scatter")
        )
        # A pattern occurs once, or twice in a row.
        first, second = order[:-1][~is_new[1:]], order[1:][~is_new[1:]]
        total, step = weight[first] + weight[second], mean[second] - mean[first]
        with np.errstate(over="ignore", invalid="ignore"):
            scatter[first] += scatter[second] + _outer(
                step, weight[first] * (weight[second] / total)
            )
        mean[first] += step * (weight[second] / total)[:, None]
        weight[first] = total
        return PatternMoments(*(part[order[is_new]] for part in (missing, weight, mean, scatter)))

    def taking(self, bands: Sequence[int]) -> PatternMoments:
        scatter = self.scatter[:, bands][:, :, bands]
        return PatternMoments(self.missing[:, bands], self.weight, self.mean[:, bands], scatter)

    def as_pixels(self) -> tuple[Array, Array]:
        """Weighted (band, pixel) points that have exactly each pattern's moments (sigma points)."""
        bands = self.missing.shape[1]
        # In units of each band, or a band of large values would drown the others.
        unit = np.sqrt(np.einsum("pbb->pb", self.scatter).clip(0))
        divisor = np.where(unit > 0, unit, 1)
        with one_blas_thread:
            values, axes = np.linalg.eigh(self.scatter / _outer(divisor, np.ones(len(unit))))
        steps = axes.mT * np.sqrt(values.clip(0) * bands / self.weight[:, None])[..., None]
        points = self.mean[:, None] + np.hstack([steps, -steps]) * unit[:, None]
        points = np.where(self.missing[:, None], np.nan, points).reshape(-1, bands)
        return points.T.copy(), (self.weight / (2 * bands)).repeat(2 * bands)


@dataclass(frozen=True, eq=False)
class GapStatistics:
    """Counts, moments and a sample of the pixels of a raster with gaps.

    `pixels` counts those with any valid band, and `incomplete` those of them that lack a band,
    whose weights add up to `incomplete_weight`. `together[i, j]` counts those that have both bands
    i and j. `patterns` is None if there are too many. `sample` and `windows` are of all `pixels`.
    """

    pixels: int
    incomplete: int
    incomplete_weight: float
    together: Array
    patterns: PatternMoments | None
    sample: PixelSample
    windows: Windows = field(default_factory=Windows)

    @classmethod
    def of(cls, block: Array, use: Array | None) -> GapStatistics:
        return cls.of_chunk(Chunk.alone(block, use))

    @classmethod
    def of_chunk(cls, chunk: Chunk, having: Array | None = None) -> GapStatistics:
        """Measure a chunk's pixels or, given the band mask `having`, those with one such band."""
        block, use = chunk.own_values, chunk.own_use
        pixels = as_pixels(block).astype(np.promote_types(block.dtype, np.float32), copy=False)
        missing = ~np.isfinite(pixels)
        is_seen = ~np.logical_and.reduce(missing if having is None else missing[having])
        if use is not None:
            is_seen &= use.ravel() > 0
        weights = None if use is None or use.dtype == bool else use.ravel()
        patterns, seen = Patterns.of(missing, is_seen), np.flatnonzero(is_seen)
        incomplete = len(patterns.pixels)
        return cls(
            len(seen),
            incomplete,
            incomplete if weights is None else weights[patterns.pixels].sum(dtype=float),
            patterns.together + (len(seen) - incomplete),
            PatternMoments.of(pixels, patterns, weights),
            PixelSample.of(chunk, pixels, seen),
            Windows.of(chunk, is_seen.reshape(block.shape[1:])),
        )

    def merge(self, other: GapStatistics) -> GapStatistics:
        return GapStatistics(
            self.pixels + other.pixels,
            self.incomplete + other.incomplete,
            self.incomplete_weight + other.incomplete_weight,
            self.together + other.together,
            self.patterns and other.patterns and self.patterns.merge(other.patterns),
            self.sample.merge(other.sample),
            self.windows.merge(other.windows),
        )

    def finished(self) -> GapStatistics:
        """The statistics of a whole scene, ready to be merged with another scene's."""
        return replace(self, windows=self.windows.finished())

    def taking(self, bands: Sequence[int]) -> GapStatistics:
        return replace(
            self,
            together=self.together[np.ix_(bands, bands)],
            patterns=self.patterns and self.patterns.taking(bands),
            sample=self.sample.taking(bands),
            windows=self.windows.taking(bands),
        )

    @property
    def largest_squares(self) -> Array:
        """For each band, a number that is not finite if its values overflow when squared."""
        if self.patterns:
            return np.einsum("pbb->b", self.patterns.scatter) + np.square(self.patterns.mean).sum(0)
        values = self.sample.values
        return np.square(values, dtype=float).sum(axis=1, where=np.isfinite(values))

    def as_pixels(self, read: Read | None, among: Array | None = None) -> tuple[Array, Array]:
        """Values and weights that stand for the incomplete pixels; exact if there are `patterns`.

        If some bands `among` the given ones are rare in the sample, `read` makes a pass to sample
        the pixels that have them.
        """
        if self.patterns:
            return self.patterns.as_pixels()
        valid = np.isfinite(self.sample.values)
        among = np.ones(len(valid), bool) if among is None else among
        met = valid.sum(axis=1)
        rare = among & (met < RARE * valid.shape[1]) & (met < self.together.diagonal())
        chosen, weight, parts = ~valid.all(axis=0), self.incomplete_weight, []
        if read and 0 < rare.sum() < among.sum():
            found = read(
                Reduction(partial(GapStatistics.of_chunk, having=rare), GapStatistics.merge)
            )
            parts.append(found.as_pixels(read, rare))
            chosen &= ~valid[rare].any(axis=0)
            weight = max(0, weight - found.incomplete_weight)
        parts.append(
            (self.sample.values[:, chosen], _summing_to(weight, self.sample.weights[chosen]))
        )
        values, weights = (np.hstack(part, dtype=float) for part in zip(*parts, strict=True))
        return values, _summing_to(self.incomplete_weight, weights)


def _summing_to(total: float, weights: Array) -> Array:
    return weights * (total / (weights.sum() or 1))


def _outer(rows: Array, weights: Array) -> Array:
    return (rows * weights[:, None])[:, :, None] * rows[:, None, :]
