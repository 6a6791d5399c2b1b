"""Count, mean and scatter of a set of pixels, with an exact merge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array, as_pixels, centre_into, strip_buffer, strips

# BLAS's symmetric product does half the work of the general one, but only wins from here on.
SYMMETRIC_PRODUCT_BANDS = 16
OUTER_ROWS = 32


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean of `count` pixels, and their scatter: the sum of w (x - mean)(x - mean)'.

    `weight` is the sum of the weights w. It equals `count` unless the pixels were weighted.
    """

    count: int
    mean: Array
    scatter: Array
    weight: float = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", self.weight or self.count)

    @classmethod
    def empty(cls, bands: int) -> Moments:
        return cls(0, np.zeros(bands), np.zeros((bands, bands)))

    @classmethod
    def of(cls, block: Array, use: Array | None = None) -> Moments:
        """Moments of the pixels of a (band, ...) block that are finite in every band.

        `use`, shaped like one band, leaves out the pixels where it is false. If it holds
        numbers, they are the pixels' weights.

        >>> Moments.of(np.array([[1, 3, np.nan], [2, 6, 7]])).covariance.tolist()
        [[2.0, 4.0], [4.0, 8.0]]
        >>> Moments.of(np.array([[0.0, 4.0, 9.0]]), np.array([9, 1, 0])).mean.tolist()
        [0.4]
        """
        bands = len(block)
        with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
            parts = _strip_products(as_pixels(block), use)
            if (first := next(parts, None)) is None:
                return cls.empty(bands)
            count, weight, origin, products = first
            for found, weighs, _, product in parts:
                count += found
                weight += weighs
                products += product
            sums, scatter = products[:bands, bands], products[:bands, :bands]
            _add_outer(scatter, sums, -1 / weight)
        return cls(count, origin[:, 0] + sums / weight, scatter, weight)

    def merge(self, other: Moments) -> Moments:
        """Moments of both sets of pixels together (Chan, Golub and LeVeque's update)."""
        if not (self.count and other.count):
            return self if self.count else other
        weight = self.weight + other.weight
        with np.errstate(over="ignore", invalid="ignore"):
            step = other.mean - self.mean
            scatter = self.scatter + other.scatter
            _add_outer(scatter, step, self.weight * other.weight / weight)
            mean = self.mean + step * (other.weight / weight)
        return Moments(self.count + other.count, mean, scatter, weight)

    def taking(self, bands: Sequence[int]) -> Moments:
        """The moments of these bands alone, in this order."""
        return replace(
            self, mean=self.mean[list(bands)], scatter=self.scatter[np.ix_(bands, bands)]
        )

    @property
    def covariance(self) -> Array:
        return self.scatter / self._divisor

    @property
    def std(self) -> Array:
        """Each band's standard deviation."""
        return np.sqrt(self.scatter.diagonal().clip(0) / self._divisor)

    @property
    def _divisor(self) -> float:
        """n - 1, times the mean weight."""
        return (self.count - 1) * (self.weight / self.count if self.count else 1)


def _strip_products(pixels: Array, use: Array | None) -> Iterator[tuple[int, float, Array, Array]]:
    """For each strip with valid pixels: their count and weight, an origin that all strips share,
    and the products of the bands less that origin. A last column holds their sums.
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
            product = _product(padded, rows)
            if np.isfinite(product[:, bands]).all():
                yield length, length, origin, product
                continue
        valid: Array = np.logical_and.reduce(np.isfinite(values))
        if wanted is not None:
            valid &= wanted[strip] > 0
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
        if wanted is None or wanted.dtype == bool:
            yield found, found, origin, _product(padded, rows)
        else:
            weights = np.multiply(wanted[strip], valid, dtype=float)
            np.sqrt(weights, out=padded[bands])
            padded[:bands] *= padded[bands]
            yield found, float(weights.sum()), origin, _product(padded, rows)


def _product(padded: Array, rows: int) -> Array:
    """`np.dot` lets other threads run. `@` would hold Python's lock, as its result is small."""
    return np.dot(padded[:rows], padded.T)


def _add_outer(matrix: Array, vector: Array, weight: float) -> None:
    """A few rows at a time, as a second matrix of 2,048 bands would take 32 MiB."""
    for start in range(0, len(vector), OUTER_ROWS):
        rows = slice(start, start + OUTER_ROWS)
        matrix[rows] += np.outer(vector[rows], vector) * weight


def _of_chunk(chunk: Chunk) -> Moments:
    return Moments.of(chunk.own_values, chunk.own_use)


MOMENTS = Reduction(_of_chunk, Moments.merge)
