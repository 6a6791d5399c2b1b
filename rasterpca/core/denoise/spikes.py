"""Spikes: values that neither the pixel's other bands nor its neighbours bear out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rasterpca.core.denoise.variance import MANY_BANDS
from rasterpca.core.noise_floor import white_noise_edge
from rasterpca.core.strips import Array

MOST_FACTORS, MOST_SPIKED_BANDS = 16, 8
LEAST_PIXELS = 200
# In standard deviations. Where spikes are known to be common, less evidence will do.
RARE_LIMIT, COMMON_LIMIT, SURVEY_LIMIT = 12.0, 4.5, 7.0
COMMON_SHARE = 2e-4  # of all values
ISOLATION = 4  # how many times as far off a rare spike is as any of its neighbours
FITTING_ROUNDS = 5
LARGEST = 1e12  # in standard deviations: float32 holds its square


class Found(NamedTuple):
    """The spikes of a (band, ..., y, x) array: their indices, and the values that replace them."""

    where: tuple[Array, ...]
    values: Array


@dataclass(frozen=True, eq=False)
class Spikes:
    """A Gaussian model of a pixel's contrast, by which each band is predicted from the others.

    The contrast is the pixel less the median of its four neighbours or, with many bands, less
    `centre`. Divided by `unit`, it has the inverse covariance I - factors factors'.
    """

    centre: Array
    unit: Array
    factors: Array
    are_common: bool = False

    @classmethod
    def fit(cls, patches: Array) -> Spikes | None:
        """Fit to (band, patch, y, x) pixels. None if too few of them have every band."""
        if np.isfinite(patches).all(axis=0).sum() < LEAST_PIXELS:
            return None
        spikes = cls._fit_once(patches)
        found = spikes._find(patches, SURVEY_LIMIT, isolation=2)
        if len(found.values) < max(COMMON_SHARE * patches.size, 10):
            return spikes
        # The largest spikes inflate the covariance and hide the smaller, so peel them off.
        for _ in range(FITTING_ROUNDS):
            repaired = patches.copy()
            repaired[found.where] = found.values
            spikes = replace(cls._fit_once(repaired), are_common=True)
            earlier, found = found, spikes.find(patches)
            if len(found.values) < 1.02 * len(earlier.values):
                break
        return spikes

    @classmethod
    def _fit_once(cls, patches: Array) -> Spikes:
        is_whole = np.isfinite(patches).all(axis=0)
        centre = np.median(patches[:, is_whole], axis=1)
        contrast = (patches - _expected(patches, centre))[:, is_whole]
        return cls(centre, *_factor_analysis(contrast[:, np.isfinite(contrast[0])]))

    def find(self, values: Array) -> Found:
        """The spikes in (band, ..., y, x) values. The result at a pixel reaches two pixels."""
        if self.are_common:
            return self._find(values, COMMON_LIMIT, isolation=0)
        return self._find(values, RARE_LIMIT, ISOLATION)

    def _find(self, values: Array, limit: float, isolation: float) -> Found:
        roots = self._roots[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            contrast = (values - _expected(values, self.centre)).reshape(len(values), -1)
            contrast *= (1 / (self.unit[:, None] * roots)).astype(contrast.dtype)
            contrast = contrast.astype(np.float32, copy=False)
            shared = (self.factors * roots).T @ contrast
            # How far each value is from what the pixel's other bands predict, in deviations.
            surprise = contrast
            surprise -= self.factors / roots @ shared
            highest = np.maximum(surprise.max(axis=0), -surprise.min(axis=0))
        pixels = np.flatnonzero((highest > limit) & (highest < LARGEST))
        if not pixels.size:
            return Found((pixels,) * values.ndim, highest[:0])
        candidates = np.ascontiguousarray(surprise.take(pixels, axis=1).T)
        rows, bands, sizes, scores = self._pursue(candidates, shared.T[pixels], limit)
        index = (bands, *np.unravel_index(pixels[rows], values.shape[1:]))
        given = values[index]
        repaired = given - sizes * self.unit[bands]
        # Busy ground is harder to predict, and what neighbours share is on the ground.
        around = np.sort(np.fmax(np.abs(neighbours(surprise.reshape(values.shape), index)), 0))
        is_spike = scores > np.maximum(limit * around[:, 3], isolation * around[:, -1])
        if len(values) < MANY_BANDS:  # a pixel between two spikes has a contrast too
            near = neighbours(values, index)
            votes = np.abs(near - given[:, None]) - np.abs(near - repaired[:, None])
            is_spike &= np.nansum(np.sign(votes), axis=1) > (3 if isolation else 0)
        return Found(tuple(axis[is_spike] for axis in index), repaired[is_spike])

    def _pursue(self, surprise: Array, shared: Array, limit: float) -> tuple[Array, ...]:
        """Explain each pixel's `surprise` by spikes in a few bands: orthogonal matching pursuit.

        `shared` are the pixels' products with the factors. Returns each spike's pixel, band, size,
        and size in standard deviations.
        """
        pixels, count = surprise.shape
        most, roots = min((count + 2) // 3, MOST_SPIKED_BANDS), self._roots
        rows, bands, parts = np.arange(pixels), np.empty((pixels, 0), int), []
        spread, worst = (self.factors / roots[:, None]).T, np.abs(surprise).argmax(axis=1)
        signal = 1 - np.square(self.factors).sum(axis=0)
        for step in range(1, most + 1):
            bands = np.column_stack([bands, worst])
            chosen = self.factors[bands].astype(float)
            errors = _inverse(np.eye(step) * (1 + 1e-6) - chosen @ chosen.mT)
            sizes = np.vecdot(errors, (surprise[rows[:, None], bands] * roots[bands])[:, None])
            moved = np.vecdot(sizes[:, None], chosen.mT).astype(np.float32)
            left = moved @ spread
            left += surprise[rows]
            np.put_along_axis(left, bands, 0, 1)
            # A target is odd in its other bands too, which makes each band's error larger.
            distance = np.square(left) @ roots**2 + np.square(shared[rows] - moved) @ signal
            oddness = np.sqrt(distance / (count - step)).clip(1)[:, None]
            scores = np.abs(sizes) / np.sqrt(np.linalg.diagonal(errors))
            worst = np.abs(left, out=left).argmax(axis=1)
            goes_on = (left[np.arange(len(rows)), worst] > limit) & (step < most)
            stands = ~goes_on[:, None] & (scores > limit * oddness)
            parts.append((rows[stands.nonzero()[0]], bands[stands], sizes[stands], scores[stands]))
            rows, bands, worst = rows[goes_on], bands[goes_on], worst[goes_on]
            if not rows.size:
                break
        return tuple(np.concatenate(part) for part in zip(*parts, strict=True))

    @property
    def _roots(self) -> Array:
        """The roots of the inverse covariance's diagonal."""
        return np.sqrt((1 - np.square(self.factors).sum(axis=1)).clip(1e-6))


def _inverse(matrices: Array) -> Array:
    """Invert a stack of matrices. Most are 1 x 1, for which LAPACK is slow."""
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)


def _expected(values: Array, centre: Array) -> Array:
    """The median of each pixel's four neighbours or, with many bands, the `centre`."""
    if len(values) >= MANY_BANDS:
        return centre.astype(values.dtype).reshape(-1, *[1] * (values.ndim - 1))
    padded = np.pad(values, [(0, 0)] * (values.ndim - 2) + [(1, 1)] * 2, constant_values=np.nan)
    up, down = padded[..., :-2, 1:-1], padded[..., 2:, 1:-1]
    left, right = padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]
    # The middle two of four: the higher of the two lows, and the lower of the two highs.
    low, high = np.fmin(up, down), np.fmax(up, down)
    np.fmax(low, np.fmin(left, right), out=low)
    np.fmin(high, np.fmax(left, right), out=high)
    low += high
    low *= 0.5
    return low


def neighbours(images: Array, index: tuple[Array, ...]) -> Array:
    """The eight values around each of these, in a row. Those beyond the edge are NaN."""
    *_, row, column = index
    *_, height, width = images.shape
    down, across = np.delete(np.indices((3, 3)).reshape(2, -1) - 1, 4, axis=1)
    places = np.add.outer(np.ravel_multi_index(index, images.shape), down * width + across)
    values = images.take(places, mode="clip")
    values[row == 0, :3] = values[row == height - 1, 5:] = np.nan
    values[np.ix_(column == 0, across < 0)] = np.nan
    values[np.ix_(column == width - 1, across > 0)] = np.nan
    return values


def _factor_analysis(contrast: Array) -> tuple[Array, Array]:
    """The `unit` and `factors` of (band, pixel) values, without a matrix of bands by bands."""
    bands, count = contrast.shape
    usual = np.quantile(np.abs(contrast[:, :: count // 2000 + 1]), 0.9, axis=1).astype(float)
    unit = np.where(usual > 0, usual, np.abs(contrast).max(axis=1))
    unit[unit == 0] = 1
    scaled = contrast / unit[:, None]
    scaled = scaled[:, np.abs(scaled).max(axis=0) < 1e4]  # wild pixels would hide all the rest
    total = np.square(scaled).mean(axis=1).clip(1e-2)
    rank = min(bands - 1, MOST_FACTORS, count // 50)
    axes, own = np.random.default_rng(0).normal(size=(bands, rank)), total
    for _ in range(3):
        deviation = np.sqrt(own)
        white = scaled / deviation[:, None]
        for _ in range(2):
            axes = np.linalg.qr(white @ (axes.T @ white).T)[0]
        scores = axes.T @ white
        variances, turn = np.linalg.eigh(scores @ scores.T / count)
        axes = axes @ turn
        floor = max(((total / own).sum() - variances.sum()) / (bands - rank), 1e-4)
        factors = axes * np.sqrt((1 - floor / variances.clip(floor)).clip(max=1 - 1e-5))
        errors = np.square(white - factors @ (factors.T @ white)).mean(axis=1)
        own = (own * errors / (1 - np.square(factors).sum(axis=1)) ** 2).clip(1e-6 * total)
    if bands >= MANY_BANDS:
        factors = factors[:, variances > 1.2 * floor * white_noise_edge(bands, count)]
    return unit * deviation * np.sqrt(floor), factors.astype(np.float32)
