"""Spreads the residuals of observed pixels into the gaps beside them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.strips import Array

LAGS = (1, 2, 4, 8)  # pixels; also the sides of the cells in each level of the pyramid
LONG_REACH_BANDS = 128  # with more, chunks are too small for the margin of the coarsest level
LEAST_CORRELATION = 0.15  # beyond chance, for neighbours to be worth reading
LEAST_VARIANCE = 1e-10  # of the band's own: smaller residuals are rounding errors
TOGETHER = 0.7  # the correlation of two bands' gaps above which they form a group
# How far a level leans on the coarser one: always, and for each unit of noise over signal.
LEAST_DAMPING, NOISE_DAMPING = 0.02, 0.03


@dataclass(frozen=True, eq=False)
class Spreading:
    """The spatial autocorrelation of residuals, by which neighbours improve a filled value.

    Bands that are missing together, such as those of one date, have the same number in `groups`.
    A residual is what a band differs by from its prediction by the bands of other groups.
    `correlations`, shaped (band, lag), are those of residuals that lie `LAGS` apart.
    """

    groups: Array
    correlations: Array

    @classmethod
    def measured(cls, groups: Array, residuals: Array) -> Spreading | None:
        """From (band, ..., y, x) residuals with NaN for gaps. None if they are only noise."""
        correlations = np.zeros((len(groups), len(LAGS)))
        for band, images in zip(correlations, residuals, strict=True):
            for number, lag in enumerate(LAGS):
                correlation, pairs = _correlation(images, lag)
                if not number and correlation < LEAST_CORRELATION + 4 / np.sqrt(max(pairs, 1)):
                    break
                band[number] = correlation
        correlations = np.minimum.accumulate(correlations.clip(0, 1), axis=1).round(4)
        return cls(groups, correlations) if correlations.any() and np.ptp(groups) else None

    @property
    def cell(self) -> int:
        """The side of the coarsest cells. A pixel's result depends on two of them to each side."""
        longest = len(LAGS) - (1 if len(self.groups) <= LONG_REACH_BANDS else 2)
        return LAGS[min(int(np.count_nonzero(self.correlations.any(axis=0))), longest)]

    def taking(self, bands: Array) -> Spreading:
        return Spreading(self.groups[bands], self.correlations[bands])

    def spread(self, band: int, residuals: Array, known: Array, corner: tuple[int, ...]) -> Array:
        """Interpolate a band's (..., y, x) residuals from where they are `known`.

        This is normalised convolution on a pyramid, from coarse to fine: each level is
        (blurred sums + d * coarser level) / (blurred weights + d). The damping d is large where the
        level holds little of the variance. The `corner` aligns the cells with the whole raster.
        """
        cell, shape = self.cell, residuals.shape[-2:]
        starts = [place % cell for place in corner[-2:]]
        stops = np.add(starts, shape)
        inner, sizes = (..., *map(slice, starts, stops)), stops + -stops % cell
        both = np.zeros((2, *residuals.shape[:-2], *sizes), np.float32)
        both[0][inner], both[1][inner] = residuals, known
        keep_only(both[0][inner], known)
        pyramid = [both]
        for _ in range(LAGS.index(cell)):
            pyramid.append(_halved(pyramid[-1]))
        estimate = np.zeros_like(pyramid[-1][0])
        dampings = _dampings(self.correlations[band], len(pyramid))
        for level in reversed(range(len(pyramid))):
            sums, weights = blurred(pyramid[level])
            estimate *= dampings[level]
            estimate += sums
            weights += dampings[level]
            estimate /= weights
            estimate = _doubled(estimate) if level else estimate
        return estimate[inner]


def groups_of(together: Array, pixels: int) -> Array:
    """Each band's group: the first band whose gaps mostly coincide with its own.

    `together` and `pixels` are those of `GapStatistics`.
    """
    shares = together.diagonal() / pixels
    covariance = together / pixels - np.outer(shares, shares)
    deviations = np.sqrt(covariance.diagonal().clip(0))
    is_alike = covariance > TOGETHER * np.outer(deviations, deviations) + 1e-15
    return np.argmax(is_alike | np.eye(len(shares), dtype=bool), axis=1)


def blurred(images: Array) -> Array:
    """Convolve rows and columns with (1, 2, 1) / 4. All beyond the edges counts as 0."""
    for _ in range(2):
        result = images + images
        result[..., 1:, :] += images[..., :-1, :]
        result[..., :-1, :] += images[..., 1:, :]
        images = result.mT
    images *= 1 / 16
    return images


def _halved(images: Array) -> Array:
    """The means of 2 x 2 pixels."""
    rows = images[..., ::2, :] + images[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) * np.float32(1 / 4)


def _doubled(images: Array) -> Array:
    """Bilinear interpolation to twice the rows and columns."""
    for axis in (-1, -2):
        shape = list(images.shape)
        shape[axis] *= 2
        result = np.empty(shape, images.dtype)
        source, target = images.swapaxes(axis, -1), result.swapaxes(axis, -1)
        steps = np.diff(source) / 4
        np.subtract(source[..., 1:], steps, out=target[..., 2::2])
        np.add(source[..., :-1], steps, out=target[..., 1:-1:2])
        target[..., 0], target[..., -1] = source[..., 0], source[..., -1]
        images = result
    return images


def _dampings(correlations: Array, levels: int) -> list[float]:
    """How far each level of the pyramid leans on the coarser one.

    The fall in correlation from one lag to the next is the variance at that scale. To a level, all
    finer scales are noise, of which each halving leaves a quarter.
    """
    # A cell holds what lasts for between half its side and its side.
    lasting = np.append(correlations[0], (correlations[:-1] + correlations[1:]) / 2)
    variances = -np.diff([1, *lasting[:levels], 0])
    dampings, noise = [], 0
    for finer, own in pairwise(variances):
        noise = noise / 4 + finer
        dampings.append(float(LEAST_DAMPING + NOISE_DAMPING * noise / (own + 1e-6)))
    return dampings


def _correlation(images: Array, lag: int) -> tuple[float, int]:
    """The correlation of pixels `lag` apart along rows or columns, and the number of pairs."""
    products, squares, pairs = 0.0, 0.0, 0
    for turned in (images, images.mT):
        here, there = turned[..., lag:], turned[..., :-lag]
        both = np.isfinite(here + there)
        here, there = here[both].astype(float), there[both].astype(float)
        products += (here * there).sum()
        squares += (here * here + there * there).sum() / 2
        pairs += len(here)
    return products / squares if squares > LEAST_VARIANCE * pairs else 0, pairs
