"""Mahalanobis distances, and a few coordinates that stand for many bands."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.eigen import SINGULAR, correlation_of, principal_axes
from rasterpca.core.moments import Moments
from rasterpca.core.sampling import thinned
from rasterpca.core.strips import Array, as_pixels, centre_into, strip_buffer, strips

FARTHEST = 1e9  # standard deviations. Squares of more would overflow float32
STRAY = 1000  # times the range of the middle 98 % of a band


def whitening(moments: Moments, least_variance: float = SINGULAR) -> AffineMap:
    """The map to uncorrelated coordinates of variance 1, whose length is the Mahalanobis distance.

    No direction counts as having under `least_variance` of a band's variance, so constant and
    copied bands add nothing to a distance.
    """
    correlation, unit = correlation_of(moments)
    variances, axes = principal_axes(correlation)
    matrix = axes / np.sqrt(variances.clip(least_variance))[:, None] / unit
    return AffineMap(matrix, moments.mean, np.zeros(len(matrix)))


def squared_lengths(vectors: Array) -> Array:
    """The sum of squares along the first axis, in order, so that no shape changes its rounding."""
    with np.errstate(over="ignore"):
        total = np.square(vectors[0])
        for row in vectors[1:]:
            total += row * row
    return total


def are_ordinary(pixels: Array) -> Array:
    """A mask of (band, pixel) values: false for NaN, and for strays such as -3.4e38."""
    some = thinned(pixels, 5_000)
    some = some[:, np.isfinite(some).all(axis=0)]
    low, high = np.quantile(some, (0.01, 0.99), axis=1) if some.size else np.zeros((2, len(pixels)))
    reach = np.where(high > low, STRAY * (high - low), FARTHEST * np.maximum(abs(high), 1))
    return np.logical_and.reduce(
        (pixels >= (low - reach)[:, None]) & (pixels <= (high + reach)[:, None])
    )


@dataclass(frozen=True, eq=False)
class Subspace:
    """Reduces many bands to their leading principal components and the length of the remainder.

    If the bands are few, they are only centred and scaled. `axes` are orthonormal rows, which
    apply to the bands divided by `unit`.
    """

    mean: Array
    unit: Array
    axes: Array

    @classmethod
    def of(cls, pixels: Array, components: int, standardize: bool) -> Subspace:
        moments = Moments.of(pixels, are_ordinary(pixels))
        unit = np.where(moments.std > 0, moments.std, moments.std.max() or 1)
        if len(pixels) <= components + 1:
            return cls(moments.mean, unit, np.eye(len(pixels)))
        unit = unit if standardize else np.full_like(unit, unit.max())
        axes = principal_axes(moments.covariance / np.outer(unit, unit))[1]
        return cls(moments.mean, unit, axes[:components])

    def coordinates(self, block: Array) -> Array:
        """The float32 coordinates of a (band, ...) block. A pixel that lacks a band is NaN."""
        pixels, count = as_pixels(block), len(self.axes)
        result = np.empty((min(count + 1, len(pixels)), pixels.shape[1]), np.float32)
        buffer, matrix = strip_buffer(pixels, len(pixels)), self.axes / self.unit
        with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
            for strip in strips(pixels):
                centred = buffer[:, : strip.stop - strip.start]
                centre_into(centred, pixels[:, strip], self.mean[:, None])
                result[:count, strip] = scores = matrix @ centred
                if count < len(pixels):
                    rest = self.unit**-2.0 @ np.square(centred, out=centred)
                    rest -= squared_lengths(scores)
                    result[count, strip] = np.sqrt(np.maximum(rest, SINGULAR))
        return result.clip(-FARTHEST, FARTHEST, out=result).reshape(-1, *block.shape[1:])
