"""The conditional mean of the bands that a pixel lacks, given those that it has."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.patterns import Batch, Patterns, by_pixel
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Chunk
from rasterpca.core.strips import Array, as_pixels

SMALL = 24  # rows: up to here, a LAPACK or BLAS call costs more than its arithmetic
RIDGE = 1e-9  # of each band's variance, so that copied and constant bands have an inverse


@dataclass(frozen=True, eq=False)
class Filler:
    """Fills a pixel's missing bands with their conditional mean under a Gaussian model.

    `whitening` is a matrix W with W'W = P, the inverse of the bands' correlation matrix. In units
    of `std`, the missing bands m are -inv(P_mm) P_mo x_o, given the observed bands o, and inv(P_mm)
    is their covariance.
    """

    mean: Array
    std: Array
    whitening: Array

    @classmethod
    def of(cls, moments: Moments) -> Filler:
        std = np.sqrt(moments.scatter.diagonal().clip(0) / moments.count)
        correlation = moments.scatter * np.outer(*[inverse(std)] * 2) / moments.count
        np.fill_diagonal(correlation, 1)
        with one_blas_thread:
            values, columns = np.linalg.eigh(correlation)
        return cls(moments.mean, std, columns.T / np.sqrt(values.clip(0) + RIDGE)[:, None])

    @cached_property
    def precision(self) -> Array:
        with one_blas_thread:
            return self.whitening.T @ self.whitening

    def taking(self, order: list[int]) -> Filler:
        """The same filler for an input whose band `order[i]` is our band i."""
        back = np.argsort(order)
        return Filler(self.mean[back], self.std[back], self.whitening[:, back])

    def fill(self, block: Array) -> Array:
        """A (band, ...) block of floats with its gaps filled. Pixels with no band stay NaN."""
        pixels = as_pixels(block)
        patterns = Patterns.of(~np.isfinite(pixels))
        if not patterns.pixels.size:
            return block
        filled = pixels.copy("K")
        self.fill_batches(filled, patterns.batches())
        return filled.reshape(block.shape)

    def fill_chunk(self, chunk: Chunk) -> Chunk:
        return replace(chunk, values=self.fill(chunk.values))

    def expected(self, chunk: Chunk) -> Moments:
        """The expected moments of a chunk's incomplete pixels: the E step of EM."""
        pixels, use = as_pixels(chunk.own_values), chunk.own_use
        patterns = Patterns.of(~np.isfinite(pixels), None if use is None else use.ravel())
        values = by_pixel(pixels).take(patterns.pixels, axis=0).T.astype(float)
        batches = replace(patterns, pixels=np.arange(values.shape[1])).batches()
        gap_covariance = self.fill_batches(values, batches, np.ones(values.shape[1]))
        found = Moments.of(values)
        return replace(found, scatter=found.scatter + gap_covariance)

    def fill_batches(
        self, pixels: Array, batches: Iterable[Batch], weights: Array | None = None
    ) -> Array:
        """Fill a (band, pixel) array in place.

        Returns the sum of the filled values' conditional covariances, weighted by `weights`; zeros
        if there are no weights.
        """
        count, gap_covariance = len(pixels), np.zeros(self.precision.size)
        weighted = self.precision * -inverse(self.std)
        table = by_pixel(pixels)
        with one_blas_thread:
            for batch in batches:
                places = batch.bands[:, None] * count + batch.bands
                roots = _roots(self.precision.take(places))
                centred = table.take(batch.pixels, axis=0).T.astype(float, order="C")
                centred -= self.mean[:, None]
                self._fill_batch(pixels, centred, batch, weighted, roots)
                if weights is not None:
                    roots *= np.sqrt(np.bincount(batch.which, weights[batch.pixels]))
                    covariances = _squares(roots)
                    gap_covariance += np.bincount(places.ravel(), covariances.ravel(), count**2)
        return gap_covariance.reshape(count, count) * np.outer(self.std, self.std)

    def _fill_batch(
        self, pixels: Array, centred: Array, batch: Batch, weighted: Array, roots: Array
    ) -> None:
        if batch.bands.shape[1] == 1:
            bands = batch.bands[:, 0]
            centred[bands] = 0
            gaps = roots[..., 0].T @ (roots[..., 0] @ (weighted[bands] @ centred))
            for band, values in zip(bands, gaps, strict=True):
                pixels[band][batch.pixels] = values * self.std[band] + self.mean[band]
            return
        bands = batch.bands.take(batch.which, axis=1)
        places = bands * len(batch.pixels) + np.arange(len(batch.pixels))
        centred.ravel()[places] = 0
        gradients = (weighted @ centred).take(places)
        pixel_roots = roots.take(batch.which, axis=2)
        gaps = np.einsum("kmp,kp->mp", pixel_roots, np.einsum("kmp,mp->kp", pixel_roots, gradients))
        pixels[bands, batch.pixels] = gaps * self.std[bands] + self.mean[bands]


def _roots(matrices: Array) -> Array:
    """For each matrix M of a (row, column, matrix) array, the lower triangular R: R'R = inv(M)."""
    size, _, count = matrices.shape
    if count < size or size > SMALL:
        return np.moveaxis(np.linalg.inv(np.linalg.cholesky(matrices.T)), 0, -1)
    # Growing them all together, a row at a time, is several times faster than a call for each.
    roots = np.zeros_like(matrices)
    for last in range(size):
        known = roots[:last, :last]
        row = np.einsum("ijp,jp->ip", known, matrices[last, :last])
        rest = matrices[last, last] - np.einsum("ip,ip->p", row, row)
        roots[last, last] = corner = 1 / np.sqrt(rest)
        row *= -corner
        np.einsum("ip,ijp->jp", row, known, out=roots[last, :last])
    return roots


def _squares(roots: Array) -> Array:
    """R'R for each matrix R of a (row, column, matrix) array."""
    if len(roots) <= SMALL:
        return np.einsum("kip,kjp->ijp", roots, roots)
    stacked = np.moveaxis(roots, -1, 0)
    return np.moveaxis(stacked.mT @ stacked, 0, -1)


def inverse(values: Array) -> Array:
    """1 / x where x is positive, and 0 elsewhere."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
