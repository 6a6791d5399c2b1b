"""Predicts the bands that a pixel lacks, from those that it has and from its neighbours."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.blanking import blank, keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.factors import Factors
from rasterpca.core.gaps.patterns import Batch, Patterns, by_pixel
from rasterpca.core.gaps.spreading import Spreading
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
    is their covariance. With `factors`, the model is theirs, and they do that work far faster.
    `spreading` is None if neighbours tell nothing more.
    """

    mean: Array
    std: Array
    whitening: Array
    factors: Factors | None = None
    spreading: Spreading | None = None

    @classmethod
    def of(cls, moments: Moments, rank: int = 0, spreading: Spreading | None = None) -> Filler:
        """With a `rank`, the covariance is approximated by that many factors."""
        factors = Factors.of(moments, rank) if rank else None
        covariance = factors.covariance if factors else moments.scatter / moments.weight
        std = np.sqrt(covariance.diagonal().clip(0))
        correlation = covariance * np.outer(*[inverse(std)] * 2)
        np.fill_diagonal(correlation, 1)
        with one_blas_thread:
            values, columns = np.linalg.eigh(correlation)
        whitening = columns.T / np.sqrt(values.clip(0) + RIDGE)[:, None]
        return cls(moments.mean, std, whitening, factors, spreading)

    @cached_property
    def precision(self) -> Array:
        with one_blas_thread:
            return self.whitening.T @ self.whitening

    def taking(self, order: list[int]) -> Filler:
        """The same filler for an input whose band `order[i]` is our band i."""
        back = np.argsort(order)
        return Filler(
            self.mean[back],
            self.std[back],
            self.whitening[:, back],
            self.factors and self.factors.taking(back),
            self.spreading and self.spreading.taking(back),
        )

    def fill(self, block: Array) -> Array:
        """A (band, ...) block of floats with each pixel filled from its own bands alone.

        Pixels with no band stay NaN.
        """
        pixels = as_pixels(block)
        missing = ~np.isfinite(pixels)
        if not missing.any():
            return block
        filled = pixels.copy("K")
        if self.factors:
            self.factors.fill(filled)
        else:
            self.fill_batches(filled, Patterns.of(missing).batches())
        return filled.reshape(block.shape)

    def fill_images(self, chunk: Chunk) -> Array:
        """A chunk's own pixels, filled from their bands and then from their neighbours.

        Pixels that the chunk does not `use`, such as clouds, are filled but fill no others.
        """
        if not (spreading := self.spreading):
            return self.fill(chunk.own_values)
        own_seen = np.isfinite(chunk.own_values)
        targets: dict[int, Array] = {}
        has_a_band = own_seen.any(axis=0)
        for group in np.unique(spreading.groups):
            # Where some of a group is observed, that already tells what the neighbours would.
            members = spreading.groups == group
            if (gaps := has_a_band & ~own_seen[members].any(axis=0)).any():
                bands = np.flatnonzero(members & spreading.correlations.any(axis=1))
                targets |= dict.fromkeys(bands.tolist(), gaps)
        if not targets:
            return self.fill(chunk.own_values)
        filled = self.fill(chunk.values)
        result = filled[:, *chunk.own].copy()
        residuals = self._residuals(filled, spreading.groups, list(targets))
        for (band, gaps), images in zip(targets.items(), residuals, strict=True):
            known = np.isfinite(chunk.values[band])
            known = known if chunk.use is None else known & (chunk.use > 0)
            change = spreading.spread(band, images, known, chunk.corner)[chunk.own]
            keep_only(change, gaps)
            result[band] += change * result.dtype.type(self.std[band])
        return result

    def spreading_in(self, images: Array, groups: Array) -> Spreading | None:
        """Measure the spatial autocorrelation of the residuals of (band, ..., y, x) images."""
        residuals = self._residuals(self.fill(images).copy(), groups, list(range(len(images))))
        blank(residuals, ~np.isfinite(images))
        return Spreading.measured(groups, residuals)

    def _residuals(self, filled: Array, groups: Array, bands: list[int]) -> Array:
        """These `bands` less their conditional mean given the other groups, in units of `std`.

        For a group g that is inv(P_gg) P_g x. Overwrites `filled`, to save a copy of a chunk.
        """
        matrix = self.precision * inverse(self.std)
        with one_blas_thread:
            for group in np.unique(groups[bands]):
                members = np.flatnonzero(groups == group)
                within = self.precision[np.ix_(members, members)]
                matrix[members] = np.linalg.solve(within, matrix[members])
        pixels = as_pixels(filled)
        residuals = pixels[: len(bands)]
        AffineMap(matrix[bands], self.mean, np.zeros(len(bands))).apply_into(residuals, pixels)
        return residuals.reshape(len(bands), *filled.shape[1:])

    def expected(self, chunk: Chunk) -> Moments:
        """The expected moments of a chunk's incomplete pixels: the E step of EM."""
        pixels, use = as_pixels(chunk.own_values), chunk.own_use
        patterns = Patterns.of(~np.isfinite(pixels), None if use is None else use.ravel() > 0)
        values = by_pixel(pixels).take(patterns.pixels, axis=0).T.astype(float)
        weights = np.ones(values.shape[1]) if use is None else use.ravel()[patterns.pixels] * 1.0
        batches = replace(patterns, pixels=np.arange(values.shape[1])).batches()
        gap_covariance = self.fill_batches(values, batches, weights)
        found = Moments.of(values, weights)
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
