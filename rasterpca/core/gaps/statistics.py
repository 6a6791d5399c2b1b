"""Statistics of the incomplete pixels, from which EM can fit a model with no further pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.patterns import Patterns, by_pixel, distinct, packed
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array, as_pixels

Read = Callable[[Reduction[Any]], Any]  # makes a pass over all the pixels

RARE = 0.05  # a band that is valid in less of the sample gets a sample of its own
PATTERN_VALUES = 1_000_000  # in the scatter matrices of all patterns: any 12 bands fit
SAMPLE_VALUES, LEAST_SAMPLE, MOST_SAMPLE = 1_000_000, 2000, 12_000


@dataclass(frozen=True, eq=False)
class PatternMoments:
    """The count, mean and scatter of the pixels of each pattern of `missing` bands.

    The first axis runs over patterns. Missing values count as 0.
    """

    missing: Array
    count: Array
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, pixels: Array, patterns: Patterns) -> PatternMoments | None:
        """Measure each pattern. Returns None if there are too many to keep."""
        (kinds, bands), counts = patterns.missing.shape, patterns.counts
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
                centred.sum(axis=1, out=mean[number])
                np.matmul(centred, centred.T, out=scatter[number])
            mean /= counts[:, None]
            scatter -= _outer(mean, counts)
        return cls(patterns.missing, counts, mean + values.T[patterns.starts[:-1]], scatter)

    def merge(self, other: PatternMoments) -> PatternMoments | None:
        missing = np.concatenate([self.missing, other.missing])
        order, is_new = distinct(packed(missing.T))
        if is_new.sum() * missing.shape[1] ** 2 > PATTERN_VALUES:
            return None
        count, mean, scatter = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("count", "mean", "scatter")
        )
        # A pattern occurs once, or twice in a row.
        first, second = order[:-1][~is_new[1:]], order[1:][~is_new[1:]]
        total, step = count[first] + count[second], mean[second] - mean[first]
        with np.errstate(over="ignore", invalid="ignore"):
            scatter[first] += scatter[second] + _outer(step, count[first] * (count[second] / total))
        mean[first] += step * (count[second] / total)[:, None]
        count[first] = total
        return PatternMoments(*(part[order[is_new]] for part in (missing, count, mean, scatter)))

    def taking(self, bands: Sequence[int]) -> PatternMoments:
        scatter = self.scatter[:, bands][:, :, bands]
        return PatternMoments(self.missing[:, bands], self.count, self.mean[:, bands], scatter)

    def as_pixels(self) -> tuple[Array, Array]:
        """Weighted (band, pixel) points that have exactly each pattern's moments (sigma points)."""
        bands = self.missing.shape[1]
        # In units of each band, or a band of large values would drown the others.
        unit = np.sqrt(np.einsum("pbb->pb", self.scatter).clip(0))
        divisor = np.where(unit > 0, unit, 1)
        with one_blas_thread:
            values, axes = np.linalg.eigh(self.scatter / _outer(divisor, np.ones(len(unit))))
        steps = axes.mT * np.sqrt(values.clip(0) * bands / self.count[:, None])[..., None]
        points = self.mean[:, None] + np.hstack([steps, -steps]) * unit[:, None]
        points = np.where(self.missing[:, None], np.nan, points).reshape(-1, bands)
        return points.T.copy(), (self.count / (2 * bands)).repeat(2 * bands)


@dataclass(frozen=True, eq=False)
class GapStatistics:
    """Counts, moments and a sample of the pixels of a raster with gaps.

    `pixels` counts those with any valid band, and `incomplete` those of them that lack a band.
    `together[i, j]` counts those that have both bands i and j. `patterns` is None if there are too
    many. `sample`, shaped (band, pixel), is a random sample of all `pixels`.
    """

    pixels: int
    incomplete: int
    together: Array
    patterns: PatternMoments | None
    sample: Array

    @classmethod
    def of(cls, block: Array, use: Array | None) -> GapStatistics:
        pixels = as_pixels(block).astype(np.promote_types(block.dtype, np.float32), copy=False)
        missing, wanted = ~np.isfinite(pixels), None if use is None else use.ravel()
        patterns = Patterns.of(missing, wanted)
        is_seen = ~np.logical_and.reduce(missing)
        seen = np.flatnonzero(is_seen if wanted is None else is_seen & wanted)
        incomplete, observed = len(patterns.pixels), (~patterns.missing).astype(float)
        with one_blas_thread:
            together = observed.T * patterns.counts @ observed + (len(seen) - incomplete)
        chosen = seen[_chosen(len(seen), min(len(seen), _sample_size(len(pixels))), len(seen))]
        sample = pixels.take(chosen, axis=1)
        return cls(len(seen), incomplete, together, PatternMoments.of(pixels, patterns), sample)

    @classmethod
    def of_chunk(cls, chunk: Chunk, having: Array | None = None) -> GapStatistics:
        """Measure a chunk's pixels or, given the band mask `having`, those with one such band."""
        use = chunk.own_use
        if having is not None:
            has_one = np.logical_or.reduce(np.isfinite(chunk.own_values[having]))
            use = has_one if use is None else use & has_one
        return cls.of(chunk.own_values, use)

    def merge(self, other: GapStatistics) -> GapStatistics:
        pixels = self.pixels + other.pixels
        share = min(1, _sample_size(len(self.together)) / max(pixels, 1))
        chance = np.random.default_rng(pixels).random()  # so that no part is always rounded away
        parts = []
        for one, offset in ((self, chance), (other, 1 - chance)):
            held = one.sample.shape[1]
            wanted = min(held, int(one.pixels * share + offset))
            parts.append(one.sample.take(_chosen(held, wanted, pixels), axis=1))
        return GapStatistics(
            pixels,
            self.incomplete + other.incomplete,
            self.together + other.together,
            self.patterns and other.patterns and self.patterns.merge(other.patterns),
            np.hstack(parts),
        )

    def taking(self, bands: Sequence[int]) -> GapStatistics:
        patterns = self.patterns and self.patterns.taking(bands)
        together = self.together[np.ix_(bands, bands)]
        return GapStatistics(
            self.pixels, self.incomplete, together, patterns, self.sample[list(bands)]
        )

    @property
    def largest_squares(self) -> Array:
        """For each band, a number that is not finite if its values overflow when squared."""
        if self.patterns:
            return np.einsum("pbb->b", self.patterns.scatter) + np.square(self.patterns.mean).sum(0)
        return np.square(self.sample, dtype=float).sum(axis=1, where=np.isfinite(self.sample))

    def as_pixels(self, read: Read | None, among: Array | None = None) -> tuple[Array, Array]:
        """Values and weights that stand for the incomplete pixels; exact if there are `patterns`.

        If some bands `among` the given ones are rare in the sample, `read` makes a pass to sample
        the pixels that have them.
        """
        if self.patterns:
            return self.patterns.as_pixels()
        valid = np.isfinite(self.sample)
        among = np.ones(len(valid), bool) if among is None else among
        met = valid.sum(axis=1)
        rare = among & (met < RARE * valid.shape[1]) & (met < self.together.diagonal())
        chosen, count, parts = ~valid.all(axis=0), self.incomplete, []
        if read and 0 < rare.sum() < among.sum():
            found = read(
                Reduction(partial(GapStatistics.of_chunk, having=rare), GapStatistics.merge)
            )
            parts.append(found.as_pixels(read, rare))
            chosen, count = chosen & ~valid[rare].any(axis=0), count - found.incomplete
        parts.append((self.sample[:, chosen], np.full(chosen.sum(), count / max(chosen.sum(), 1))))
        values, weights = (np.hstack(part, dtype=float) for part in zip(*parts, strict=True))
        return values, weights * (self.incomplete / (weights.sum() or 1))


def _sample_size(bands: int) -> int:
    return min(max(SAMPLE_VALUES // bands, LEAST_SAMPLE), MOST_SAMPLE)


def _chosen(total: int, count: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).choice(total, count, replace=False, shuffle=False))


def _outer(rows: Array, weights: Array) -> Array:
    return (rows * weights[:, None])[:, :, None] * rows[:, None, :]
