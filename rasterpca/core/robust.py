"""The one robust fit: fit the pixels that lie closest, measure all of them again, and repeat.

These are the concentration steps of the minimum covariance determinant (Rousseeuw and Van
Driessen, 1999). They run on a sample.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.distances import STRAY, Subspace, squared_lengths, whitening
from rasterpca.core.moments import Moments
from rasterpca.core.sampling import thinned
from rasterpca.core.strips import Array

Distances = Callable[[Moments, Array], Array]  # from a fit's moments, each pixel's distance

MOST_PIXELS, MOST_STEPS = 40_000, 30
SETTLED = 0.001  # the share of the pixels that may still change sides
LEAST_VARIANCE = 1e-6  # as a share of a band's, since most pixels may lie exactly in a plane
MAJORITY = 0.55
INLIER_PROBABILITY = 0.9999  # of a Gaussian pixel. Its eigenvalues then shrink by under 0.1 %
SCREENED_COMPONENTS = 12


def concentrated(
    pixels: Array,
    distances: Distances,
    limit: Callable[[Array], float],
    kept: Array | None = None,
) -> tuple[Moments, Array]:
    """The moments of the pixels whose distance is within the `limit`, and which those are.

    `limit` is a function of all the distances. The first fit is of the `kept` pixels, or of all.
    """
    kept = np.ones(pixels.shape[1], bool) if kept is None else kept
    for _ in range(MOST_STEPS):
        found = distances(Moments.of(pixels, kept), pixels)
        earlier, kept = kept, found <= limit(found)
        if kept.sum() <= min(len(pixels), 2 * SCREENED_COMPONENTS):  # too few for a covariance
            kept = earlier
        if np.mean(kept != earlier) <= SETTLED:
            break
    return Moments.of(pixels, kept), kept


def closest(share: float) -> Callable[[Array], float]:
    """The limit that keeps this share of the pixels."""
    return partial(np.quantile, q=share)


def mahalanobis(moments: Moments, pixels: Array) -> Array:
    """Squared distances from the mean, in standard deviations."""
    return squared_lengths(whitening(moments, LEAST_VARIANCE).apply(pixels, "float32"))


def trimmed_whitening(pixels: Array, share: float) -> AffineMap:
    """The `whitening` of this share of the pixels, the least outlying."""
    moments, _ = concentrated(thinned(pixels, MOST_PIXELS), mahalanobis, closest(share))
    return whitening(moments, LEAST_VARIANCE)


@dataclass(frozen=True, eq=False)
class Screen:
    """Tells the pixels that a robust fit uses from the outliers."""

    subspace: Subspace
    whitening: AffineMap
    limit: float

    @classmethod
    def fit(cls, sample: Array) -> Screen:
        """Find the tightest majority, then take in every pixel that a Gaussian would explain."""
        from scipy.special import chdtr, chdtri

        sample = thinned(sample, MOST_PIXELS)
        subspace = Subspace.of(sample, SCREENED_COMPONENTS, standardize=True)
        if np.mean((sample == np.median(sample, axis=1, keepdims=True)).all(axis=0)) > MAJORITY:
            # Most pixels have one value. All others would be outliers, so none is.
            return cls(subspace, whitening(Moments.of(subspace.coordinates(sample))), np.inf)
        pixels = subspace.coordinates(_dithered(sample))
        # Medians give a start that no cluster of outliers can pull.
        apart = abs(pixels - np.median(pixels, axis=1, keepdims=True))
        spread = np.median(apart, axis=1, keepdims=True)
        first = squared_lengths(apart / np.where(spread > 0, spread, 1))
        limit = closest(MAJORITY)
        core, kept = concentrated(pixels, mahalanobis, limit, first <= limit(first))
        freedom = max(1, round(float(mahalanobis(core, pixels)[kept].mean())))
        cutoff = chdtri(freedom, 1 - INLIER_PROBABILITY)
        # The covariance of a Gaussian's core is smaller than its own by this factor.
        shrinkage = chdtr(freedom + 2, chdtri(freedom, 1 - MAJORITY)) / MAJORITY
        kept = mahalanobis(core, pixels) * shrinkage <= cutoff
        inliers, _ = concentrated(pixels, mahalanobis, lambda _: cutoff, kept)
        return cls(subspace, whitening(inliers, LEAST_VARIANCE), cutoff)

    def is_outlier(self, block: Array) -> Array:
        """A mask of the outliers in a (band, ...) block. A pixel that lacks a band is none."""
        coordinates = self.subspace.coordinates(block)
        return squared_lengths(self.whitening.apply(coordinates, "float32")) > self.limit


def _dithered(pixels: Array) -> Array:
    """Add noise of one quantisation step, or coarse steps would put most pixels on one line."""
    steps = np.diff(np.sort(thinned(pixels, 5_000), axis=1), axis=1)
    step = np.nan_to_num(np.min(steps, axis=1, where=steps > 0, initial=np.inf), posinf=0)
    levels = 1 + np.count_nonzero(steps, axis=1)
    step[(levels < 3) & (step > STRAY * np.median(step))] = 0  # a constant band with stray values
    return pixels + step[:, None] * (np.random.default_rng(0).random(pixels.shape) - 0.5)
