"""Factor analysis: a covariance of low rank plus a diagonal, which makes filling fast."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rasterpca.core.blanking import blank, keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.moments import Moments
from rasterpca.core.noise_floor import white_noise_edge
from rasterpca.core.strips import Array

MOST_FACTORS, BANDS_PER_FACTOR = 32, 3
LEAST_NOISE = 1e-8  # of a band's variance
TINY = 1e-300  # a divisor for a band that has no value, or no variance
STRIP_PIXELS = 256
NOISE_ROUNDS = 5
MOST_ITERATIONS = 60
# The mean relative change of the bands' noise at which to drop weak factors, and at which to stop.
SETTLED, TOLERANCE = 0.05, 3e-3


@dataclass(frozen=True, eq=False)
class Factors:
    """The factor model x = mean + L z + e.

    The k factors z are independent with variance 1, the `loadings` L are (band, k), and e is
    independent between the bands, with the variances in `noise`. Given the observed bands o, z has
    the covariance V = inv(I + L_o' L_o / noise_o) and the mean V L_o' (x_o - mean_o) / noise_o.
    """

    mean: Array
    loadings: Array
    noise: Array

    @classmethod
    def of(cls, moments: Moments, rank: int, rounds: int = NOISE_ROUNDS) -> Factors:
        """The factors that best explain some moments. Each round refines the bands' noise."""
        covariance = moments.scatter / moments.weight
        variances = covariance.diagonal().clip(0)
        noise = variances
        for _ in range(rounds):
            unit = np.sqrt(np.where(noise > 0, noise, 1))
            with one_blas_thread:
                values, axes = np.linalg.eigh(covariance / np.outer(unit, unit))
            level = values[:-rank].mean()  # of the noise, in these units
            loadings = axes[:, -rank:] * np.sqrt((values[-rank:] - level).clip(0)) * unit[:, None]
            noise = np.maximum(variances - np.square(loadings).sum(axis=1), LEAST_NOISE * variances)
        return cls(moments.mean, loadings, noise)

    @classmethod
    def fitted(cls, values: Array, weights: Array) -> tuple[Factors, int, bool]:
        """Fit (band, pixel) values with gaps by EM.

        Returns the factors, the number of iterations, and whether they converged.
        """
        seen, weights = np.isfinite(values), weights / weights.mean()
        totals = np.maximum(seen @ weights, TINY)
        # From a real value, so that a constant band's variance is exactly 0.
        origin = np.where(seen.any(axis=1), values[np.arange(len(values)), seen.argmax(axis=1)], 0)
        centred = np.where(seen, values - origin[:, None], 0)
        shift = np.vecdot(centred, weights) / totals
        centred -= shift[:, None] * seen
        # Start from each pair's own covariance. Filling with means would make factors of clouds.
        with one_blas_thread:
            pairs = seen * weights @ seen.T.astype(float)
            covariance = centred * weights @ centred.T / np.maximum(pairs, TINY)
        found = cls.of(Moments(1, 0 * shift, covariance), most_factors(len(values)), rounds=1)
        found = replace(found, noise=np.maximum(found.noise, covariance.diagonal() / 10))
        blank(centred, ~seen)
        converged, done = False, 0
        while done < MOST_ITERATIONS and not converged:
            found, old, done = found._improved(centred, weights), found, done + 1
            change = abs(found.noise - old.noise) / np.where(old.noise > 0, old.noise, 1)
            if change.mean() < SETTLED:
                found = found._pruned(seen.mean(axis=1), len(weights))
            converged = bool(change.mean() < TOLERANCE) and found.rank == old.rank
        return replace(found, mean=found.mean + origin + shift), done, converged

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    @property
    def covariance(self) -> Array:
        with one_blas_thread:
            return self.loadings @ self.loadings.T + np.diag(self.noise)

    def taking(self, bands: Array) -> Factors:
        return Factors(self.mean[bands], self.loadings[bands], self.noise[bands])

    def fill(self, pixels: Array) -> None:
        """Fill a (band, pixel) array in place. Pixels with no band stay as they are."""
        with one_blas_thread:
            for strip, seen, precisions, evidence in self._posteriors(pixels):
                factors = np.linalg.solve(precisions, evidence[..., None])[..., 0]
                predicted = self.loadings @ factors.T + self.mean[:, None]
                np.copyto(pixels[:, strip], predicted, where=~seen & seen.any(axis=0))

    def gap_covariance(self, pixels: Array, weights: Array) -> Array:
        """The weighted sum of the gaps' covariances, L_m V L_m' + noise_m.

        One average V stands for all pixels: the exact sum would cost k times as much.
        """
        shared, average, total = np.zeros((len(pixels),) * 2), np.zeros((self.rank,) * 2), TINY
        with one_blas_thread:
            for strip, seen, precisions, _ in self._posteriors(pixels):
                missing = (~seen).astype(float)
                shared += missing * weights[strip] @ missing.T
                entries = weights[strip] * missing.sum(axis=0) ** 2
                average += np.tensordot(entries, np.linalg.inv(precisions), 1)
                total += entries.sum()
            return shared * (
                self.loadings @ (average / total) @ self.loadings.T + np.diag(self.noise)
            )

    @cached_property
    def _weighted(self) -> Array:
        """L / noise, and 0 for a constant band."""
        return self.loadings / np.where(self.noise > 0, self.noise, np.inf)[:, None]

    def _posteriors(self, pixels: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """For each strip: its mask of observed values, and each pixel's inv(V) and inv(V) z."""
        rank = self.rank
        rows, columns = np.triu_indices(rank)
        products = self._weighted[:, rows] * self.loadings[:, columns]
        places = np.empty((rank, rank), int)
        places[rows, columns] = places[columns, rows] = np.arange(len(rows))
        for start in range(0, pixels.shape[1], STRIP_PIXELS):
            strip = slice(start, start + STRIP_PIXELS)
            centred = np.subtract(pixels[:, strip], self.mean[:, None], dtype=float)
            seen = np.isfinite(centred)
            if not seen.any():
                continue
            keep_only(centred, seen)
            triangles = seen.T.astype(float) @ products + (rows == columns)
            yield strip, seen, triangles.take(places, axis=1), centred.T @ self._weighted

    def _improved(self, values: Array, weights: Array) -> Factors:
        """One EM step: regress each band, where it is observed, on the factors and a constant."""
        bands, size = len(values), self.rank + 1
        grams, crosses = np.zeros((bands, size * size)), np.zeros((bands, size))
        overall, energy, counts = np.zeros(size * size), np.zeros(bands), np.zeros(bands)
        with one_blas_thread:
            for strip, seen, precisions, evidence in self._posteriors(values):
                covariances = np.linalg.inv(precisions)
                factors = np.ones((len(evidence), size))
                factors[:, 1:] = np.vecdot(covariances, evidence[:, None])
                squares = factors[:, :, None] * factors[:, None]
                squares[:, 1:, 1:] += covariances
                squares = squares.reshape(len(squares), -1)
                grams += seen * weights[strip] @ squares
                known = np.where(seen, values[:, strip], 0)
                crosses += known * weights[strip] @ factors
                energy += np.square(known) @ weights[strip]
                counts += seen.sum(axis=1)
                overall += weights[strip] @ squares
            totals = np.maximum(grams[:, 0], TINY)
            # A prior that keeps the loadings of a band with few values no larger than the band.
            ridge = (self.rank * self.noise + TINY) / (energy + TINY) * totals**2 / counts.clip(1)
            ridged = (
                grams.reshape(bands, size, size) + np.eye(size) * (ridge + 1e-12)[:, None, None]
            )
            slopes = np.linalg.solve(ridged, crosses[..., None])[..., 0]
            noise = (energy - np.vecdot(slopes, crosses)) * counts / (counts - size).clip(1)
            noise = np.clip(noise, LEAST_NOISE * energy, energy) / totals
            # Moving the factors' own mean and covariance into the model saves most iterations.
            overall = overall.reshape(size, size) / overall[0]
            model = slopes @ np.linalg.cholesky(overall)
            return Factors(model[:, 0], model[:, 1:], noise)

    def _pruned(self, shares: Array, pixels: int) -> Factors:
        """Without the factors that the bands' observed values cannot tell from noise.

        `shares` holds, for each band, the share of the `pixels` in which it is observed.
        """
        strengths, axes = np.linalg.eigh(self._weighted.T * shares @ self.loadings)
        by_chance = white_noise_edge(len(shares), pixels) - 1
        kept = max(1, int(np.count_nonzero(strengths > max(1, 2 * by_chance))))
        return replace(self, loadings=self.loadings @ axes[:, -kept:])


def most_factors(bands: int) -> int:
    return min(MOST_FACTORS, bands // BANDS_PER_FACTOR)
