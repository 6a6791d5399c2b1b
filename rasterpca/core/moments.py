"""Count, mean and scatter of a set of pixels, with an exact merge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.strips import Array, as_pixels, centre_into, strip_buffer, strips

# BLAS's symmetric product does half the work of the general one, but only wins from here on.
SYMMETRIC_PRODUCT_BANDS = 16
OUTER_ROWS = 32


@dataclass(frozen=True, eq=False)
class Moments:
    """`scatter` is the sum of (x - mean)(x - mean)' over `count` pixels."""

    count: int
    mean: Array
    scatter: Array

    @classmethod
    def empty(cls, bands: int) -> Moments:
        return cls(0, np.zeros(bands), np.zeros((bands, bands)))

    @classmethod
    def of(cls, block: Array, use: Array | None = None) -> Moments:
        """Moments of the pixels of a (band, ...) block that are finite in every band.

        `use`, shaped like one band, leaves out the pixels where it is false.

        >>> Moments.of(np.array([[1, 3, np.nan], [2, 6, 7]])).covariance.tolist()
        [[2.0, 4.0], [4.0, 8.0]]
        """
        bands = len(block)
        with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
            parts = _strip_products(as_pixels(block), use)
            if (first := next(parts, None)) is None:
                return cls.empty(bands)
            count, origin, products = first
            for found, _, product in parts:
                count += found
                products += product
            sums, scatter = products[:bands, bands], products[:bands, :bands]
            _add_outer(scatter, sums, -1 / count)
        return cls(count, origin[:, 0] + sums / count, scatter)

    def merge(self, other: Moments) -> Moments:
        """Moments of both sets of pixels together (Chan, Golub and LeVeque's update)."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        with np.errstate(over="ignore", invalid="ignore"):
            step = other.mean - self.mean
            scatter = self.scatter + other.scatter
            _add_outer(scatter, step, self.count * other.count / count)
            return Moments(count, self.mean + step * (other.count / count), scatter)

    def taking(self, bands: Sequence[int]) -> Moments:
        return Moments(self.count, self.mean[list(bands)], self.scatter[np.ix_(bands, bands)])

    @property
    def covariance(self) -> Array:
        return self.scatter / (self.count - 1)

    @property
    def std(self) -> Array:
        """Each band's standard deviation, with divisor n - 1."""
        return np.sqrt(self.scatter.diagonal().clip(0) / (self.count - 1))


def _strip_products(pixels: Array, use: Array | None) -> Iterator[tuple[int, Array, Array]]:
    """For each strip with valid pixels: their count, an origin that all strips share, and the
    products of the bands less that origin. A last column holds their sums.
    """
    bands, wanted = len(pixels), None if use is None else use.reshape(-1)
    buffer = strip_buffer(pixels, bands + 1)
    buffer[bands] = 1
    rows = bands + 1 if bands >= SYMMETRIC_PRODUCT_BANDS else bands
    origin, is_clean = None, False
    for strip in strips(pixels):
        values = pixels[:, strip]
        length = values.shape[1]
        padded = buffer[:, :length]
        if is_clean and origin is not None:
            # After a strip with no gap, expect none: the sums will show if there is one.
            centre_into(padded[:bands], values, origin)
            product = padded[:rows] @ padded.T
            if np.isfinite(product[:, bands]).all():
                yield length, origin, product
                continue
        valid: Array = np.logical_and.reduce(np.isfinite(values))
        if wanted is not None:
            valid &= wanted[strip]
        found = int(np.count_nonzero(valid))
        is_clean = found == length and wanted is None
        if not found:
            continue
        if origin is None:
            # Measuring from a real pixel keeps a large offset from drowning the variance.
            origin = values[:, valid.argmax(), None].astype(np.float64)
        centre_into(padded[:bands], values, origin)
        if found < length:
            keep_only(padded[:bands], valid)
        yield found, origin, padded[:rows] @ padded.T


def _add_outer(matrix: Array, vector: Array, weight: float) -> None:
    """A few rows at a time, as a second matrix of 2,048 bands would take 32 MiB."""
    for start in range(0, len(vector), OUTER_ROWS):
        rows = slice(start, start + OUTER_ROWS)
        matrix[rows] += np.outer(vector[rows], vector) * weight
